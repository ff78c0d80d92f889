"""What a process holds, and whether that stays flat."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median

# How far the late median may lie above the early one.
_TOLERANCES = {"private MiB": 5, "file handles": 4, "threads": 4}

Sample = dict[str, float]


def sample(pid: int) -> Sample:
    process = Path(f"/proc/{pid}")
    status = dict(re.findall(r"^(\w+):\s+(\d+)", (process / "status").read_text(), re.MULTILINE))
    handles = len(list((process / "fd").iterdir()))
    return {
        # The system may take the program's own code out of memory, which would hide growth.
        "private MiB": int(status["RssAnon"]) / 1024,
        "file handles": handles,
        "threads": int(status["Threads"]),
    }


@dataclass(frozen=True)
class Trend:
    name: str
    early: float
    late: float
    allowed: float
    peak: float

    @property
    def is_flat(self) -> bool:
        return self.late <= self.allowed


def trends(samples: list[Sample]) -> list[Trend]:
    """The first sixth of the run is its warm-up, the second the early window, and the last the late one."""
    window, found = len(samples) // 6, []
    for name, amount in _TOLERANCES.items():
        values = [each[name] for each in samples]
        early, late = median(values[window : 2 * window]), median(values[-window:])
        found.append(Trend(name, early, late, early + amount, max(values)))
    return found


def table(found: list[Trend]) -> str:
    lines = ["| | median of the second sixth | median of the last sixth | allowed | peak |", "|---" * 5 + "|"]
    for each in found:
        cells = " | ".join(f"{value:.1f}" for value in (each.early, each.late, each.allowed, each.peak))
        lines.append(f"| {each.name} | {cells} |")
    return "\n".join(lines)
