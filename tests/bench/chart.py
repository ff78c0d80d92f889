"""Draws docs/benchmarks.svg from the first table of docs/benchmarks.md: `python -m bench.chart`."""

import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"
CHART = PAGE.with_suffix(".svg")
# A job, its peer, the target if there is one, and the median with its range.
_ROW = re.compile(r"^\| ([^|]+) \| ([^|]+) \| ([\d.]*) ?\| ([\d.]+) \(([\d.]+)–([\d.]+)\) \|", re.MULTILINE)
_LEFT, _TOP, _UNIT, _PITCH = 370, 44, 64, 26


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}" stroke-width="{width}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def drawn() -> str:
    table = PAGE.read_text(encoding="utf-8").split("\n## Against the peers")[1].split("\n## ")[0]
    rows = _ROW.findall(table)
    most, bottom = int(max(float(row[5]) for row in rows)) + 1, _TOP + _PITCH * len(rows)
    right = _LEFT + _UNIT * most
    parts = [
        _text(12, 22, "Work per CPU-second, as a multiple of the peer's: median, range, and target in red")
    ]
    for times in range(most + 1):
        x = _LEFT + _UNIT * times
        parts += [_line(x, _TOP - 6, x, bottom, "#ddd"), _text(x, bottom + 16, f"{times}×", "middle")]
    for number, (job, peer, target, *figures) in enumerate(rows):
        y = _TOP + _PITCH * number + 10
        median, low, high = (_LEFT + _UNIT * float(figure) for figure in figures)
        parts.append(_text(_LEFT - 8, y + 4, f"{job}, beside {peer}".replace("`", ""), "end"))
        parts += [_line(_LEFT, y, median, y, "#6baed6", 16), _line(low, y, high, y, "#222")]
        aim = _LEFT + _UNIT * float(target or 0)
        parts += [_line(aim, y - 11, aim, y + 11, "#c00", 2)] if target else []
        # In a column of their own, where no line crosses them and none is taken for the target's.
        parts.append(_text(right + 12, y + 4, f"{figures[0]}×"))
    size = f'width="{right + 64}" height="{bottom + 28}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(drawn(), encoding="utf-8")
