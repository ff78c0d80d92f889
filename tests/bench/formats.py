"""The JSON, CSV and Protobuf decoders beside native libraries: one thread, and the whole process's time."""

import json
import subprocess
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pyarrow.parquet

from bench.measure import BenchmarkFailed, Sample, measure, scratch
from bench.report import spread
from harness.events import COLUMNS, FLAT_COLUMNS, Events
from harness.system import say

PEERS = {"json": "arrow-json", "csv": "arrow-csv", "protobuf": "prost-reflect"}
COMPARED_ROWS = 20_000


def _run(
    binary: Path, events: Events, name: str, options: dict[str, Any], is_checked: bool = False
) -> Sample:
    sink = {"object_store": {"url": "out", "format": "parquet"}} if is_checked else "discard"
    pipeline = {
        "source": {"file": {"path": events.path(name)}},
        "decode": {name: options},
        "sinks": {"out": sink},
    }
    with scratch() as scratch_name:
        folder = Path(scratch_name)
        (folder / "events.yaml").write_text(json.dumps(pipeline, default=str))
        sample = measure([binary, "run", "events.yaml", "--threads", 1, "--summary-json", "summary"], folder)
        if json.loads((folder / "summary").read_text())["sinks"]["out"]["written"] != events.count:
            raise BenchmarkFailed(f"the {name} decoder lost rows")
        if is_checked:
            table = pyarrow.parquet.read_table(sorted((folder / "out").glob("*.parquet")))
            for ours, given in zip_longest(
                table[:COMPARED_ROWS].to_pylist(), islice(events.rows(), COMPARED_ROWS)
            ):
                if ours != {column: given[column] for column in (FLAT_COLUMNS if name == "csv" else COLUMNS)}:
                    raise BenchmarkFailed(f"the {name} decoder read {ours} for {given}")
    return sample


def compare(binary: Path, peers: Path, rows: int, repeats: int) -> str:
    say(f"preparing {rows:,} events")
    events = Events.cached(rows)
    lines = [
        f"\n### Decoders: {rows:,} events\n",
        "| decoder | MB | MB per CPU-second | peak MiB | peer | its MB per CPU-second | our CPU time ÷ its |",
        "|---|---|---|---|---|---|---|",
    ]
    jobs: list[tuple[str, str, dict[str, Any]]] = [
        ("json", "declared columns", {"columns": COLUMNS}),
        ("json", "inferred", {}),
        ("csv", "declared columns", {"columns": FLAT_COLUMNS}),
        ("csv", "inferred", {}),
        ("protobuf", "from .proto", {"schema": events.path("proto"), "message": "bench.Event"}),
    ]
    for name, manner, options in jobs:
        peer = [str(peers), name, str(events.path(name))] + [str(events.path("desc"))] * (name == "protobuf")
        if subprocess.check_output(peer, text=True).split() != [str(rows), str(sum(range(rows)))]:
            raise BenchmarkFailed(f"{PEERS[name]} gave the wrong totals")
        # This run also compiles the component.
        _run(binary, events, name, options, is_checked=bool(options))
        rounds = [(_run(binary, events, name, options), measure(peer, events.folder)) for _ in range(repeats)]
        megabytes = events.path(name).stat().st_size / 1e6
        cells = [
            f"`{name}`, {manner}",
            f"{megabytes:.0f}",
            spread((megabytes / ours.cpu_seconds for ours, _ in rounds), 0),
            spread((ours.peak_bytes / 2**20 for ours, _ in rounds), 0),
            PEERS[name],
            spread((megabytes / theirs.cpu_seconds for _, theirs in rounds), 0),
            spread((ours.cpu_seconds / theirs.cpu_seconds for ours, theirs in rounds), 2),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
