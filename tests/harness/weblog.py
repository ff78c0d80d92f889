"""The weblog workload: fixed-width text, 30 columns and 528 characters a row, the same on every machine."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from harness.system import cache_dir

Row = dict[str, Any]

# Name, kind, width.
COLUMNS = (
    [("Idnr", "long", 8), ("Event_time", "time", 26), ("Idnr2", "int", 6), ("Ok", "boolean", 1)]
    + [(f"Some_text{n}", "string", 30) for n in range(1, 13)]
    + [(f"Time{n}", "time", 26) for n in (1, 2)]
    + [(f"Amount{n}", "long", 10) for n in range(1, 5)]
    + [(f"Count{n}", "int", 6) for n in range(1, 5)]
    + [("Flag1", "boolean", 1), ("Flag2", "boolean", 1), ("Code1", "string", 4), ("Code2", "string", 5)]
)
_TIME_FORMAT = "%Y-%m-%d-%H.%M.%S.%f"
_FOOTER = "*" * 40
# Part of the cached folder's name: raise it when the data changes.
_VERSION = 1


@dataclass(frozen=True)
class Totals:
    rows: int = 0
    sum_idnr: int = 0
    sum_idnr2: int = 0
    count_ok: int = 0

    @classmethod
    def of(cls, rows: Iterable[Any]) -> "Totals":
        count = idnr = idnr2 = ok = 0
        for row in rows:
            count, idnr, idnr2, ok = count + 1, idnr + row["Idnr"], idnr2 + row["Idnr2"], ok + row["Ok"]
        return cls(count, idnr, idnr2, ok)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Weblog:
    layout: Path
    text: Path
    totals: Totals

    @classmethod
    def cached(cls, rows: int) -> "Weblog":
        folder = cache_dir() / "data" / f"weblog-v{_VERSION}-{rows}"
        layout, text, totals = folder / "weblog.avsc", folder / "weblog.txt", folder / "totals.json"
        # The totals come last, so an interrupted generator starts again.
        if not totals.exists():
            folder.mkdir(parents=True, exist_ok=True)
            layout.write_text(json.dumps(schema(), indent=1))
            totals.write_text(json.dumps(asdict(_generate(text, rows))))
        return cls(layout, text, Totals(**json.loads(totals.read_text())))

    def rows(self) -> Iterator[Row]:
        """What each line means, as fastavro would give it."""
        with self.text.open(encoding="utf-8") as lines:
            for line in lines:
                if line.startswith(_FOOTER):
                    return
                row, start = {}, 0
                for name, kind, width in COLUMNS:
                    row[name] = _value(kind, line[start : start + width])
                    start += width
                yield row


def schema() -> dict[str, Any]:
    def field(name: str, kind: str, width: int) -> dict[str, Any]:
        base = {"type": "long", "logicalType": "timestamp-micros"} if kind == "time" else {"type": kind}
        return {"name": name, "type": {**base, "name": name, "len": width}}

    return {"type": "record", "name": "weblog", "fields": [field(*column) for column in COLUMNS]}


def _value(kind: str, cell: str) -> object:
    match kind:
        case "string":
            return cell.rstrip(" ")
        case "time":
            return datetime.strptime(cell, _TIME_FORMAT).replace(tzinfo=UTC)
        case "boolean":
            return cell == "J"
    return int(cell)


def _generate(path: Path, rows: int) -> Totals:
    """One row in fifty holds non-ASCII text, so its length in bytes differs from its width."""
    rng = random.Random(528)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 9))) for _ in range(2000)]

    def cell(kind: str, width: int) -> str:
        match kind:
            case "string":
                return " ".join(rng.choices(words, k=rng.randint(1, 5)))[:width].ljust(width)
            case "time":
                moment = datetime(2020, 1, 1) + timedelta(microseconds=rng.randrange(10**14))
                return moment.strftime(_TIME_FORMAT)
            case "boolean":
                return rng.choice("JN")
        return str(rng.randrange(10**width)).zfill(width)

    pools = [[cell(kind, width) for _ in range(20_000)] for _, kind, width in COLUMNS]
    sum_idnr2 = count_ok = 0
    with path.open("w", encoding="utf-8", newline="") as out:
        for row in range(rows):
            cells = [rng.choice(pool) for pool in pools]
            cells[0] = str(row).zfill(8)
            if row % 50 == 49:
                cells[4] = "Åsa på Öland".ljust(30)
            sum_idnr2 += int(cells[2])
            count_ok += cells[3] == "J"
            out.write("".join(cells) + "\r\n")
        out.write(_FOOTER + "\r\n")
    return Totals(rows, rows * (rows - 1) // 2, sum_idnr2, count_ok)
