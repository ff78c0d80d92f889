"""The weblog file into Parquet and Iceberg: speed beside Polars, the cost of a commit, many partitions."""

import json
import sys
import uuid
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

import duckdb
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from bench.jobs import NATIVE
from bench.measure import BenchmarkFailed, Sample, measure, scratch
from bench.report import spread
from harness.iceberg_catalog import running_catalog
from harness.minio import BUCKET, running_minio
from harness.system import say
from harness.weblog import Totals, Weblog

POLARS = "Polars"
SINKS = {
    "cofferdam, Parquet": {"format": "parquet"},
    "cofferdam, Iceberg": {"format": "iceberg", "table": "weblog"},
}
PARTITIONS = 5000
BUDGET = "256MiB"
# A single commit's time is mostly noise, so each figure is the mean of the middle half of this many.
NEIGHBOURS = 20


def _run(
    binary: Path, folder: Path, weblog: Weblog, sink: dict[str, Any], threads: int, sql: str | None = None
) -> Sample:
    pipeline = {
        "source": {"file": {"path": weblog.text}},
        "decode": {"fixed_width": {"layout": weblog.layout}},
        "transform": [{"sql": sql}] if sql else [],
        "sinks": {"out": sink},
    }
    (folder / "weblog.yaml").write_text(json.dumps(pipeline, default=str))
    return measure([binary, "run", "weblog.yaml", "--threads", threads], folder)


def _checked_files(folder: Path, weblog: Weblog) -> list[Path]:
    files = sorted(folder.rglob("*.parquet"))
    query = "SELECT count(*), sum(Idnr), sum(Idnr2), count_if(Ok) FROM read_parquet(?)"
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as reader:
        [row] = reader.execute(query, [[str(file) for file in files]]).fetchall()
    if Totals(*row) != weblog.totals:
        raise BenchmarkFailed(f"the output has {Totals(*row)}, and the input {weblog.totals}")
    return files


@dataclass
class Job:
    program: str
    threads: int
    samples: list[Sample] = field(default_factory=list)
    output_bytes: int = 0

    def sample(self, binary: Path, weblog: Weblog) -> None:
        with scratch() as name:
            folder = Path(name)
            if self.program == POLARS:
                command = [sys.executable, "-m", "bench.polars_weblog", weblog.text, "out.parquet"]
                self.samples.append(measure(command, folder, {"POLARS_MAX_THREADS": self.threads}))
            elif self.program == NATIVE:
                self.samples.append(
                    measure([binary, "parquet", weblog.text, weblog.layout, "out.parquet"], folder)
                )
            else:
                sink = {"object_store": {"url": "lake", "compression": "snappy", **SINKS[self.program]}}
                self.samples.append(_run(binary, folder, weblog, sink, self.threads))
            self.output_bytes = sum(file.stat().st_size for file in _checked_files(folder, weblog))


def against_polars(binary: Path, weblog: Weblog, repeats: int) -> str:
    programs = [*SINKS, POLARS]
    for program in programs:
        Job(program, 2).sample(binary, Weblog.cached(5_000))
    jobs = {(program, threads): Job(program, threads) for threads in (1, 2) for program in programs}
    for repeat in range(1, repeats + 1):
        for job in jobs.values():
            job.sample(binary, weblog)
            say(f"round {repeat}: {job.program}, threads {job.threads}: {job.samples[-1].wall_seconds:.2f} s")
    megabytes = weblog.text.stat().st_size / 1e6
    lines = [
        f"\n### To Parquet: {weblog.totals.rows:,} rows, {megabytes:,.0f} MB\n",
        "| program | threads | MB per CPU-second | × Polars | wall seconds | peak MiB | MB written |",
        "|---|---|---|---|---|---|---|",
    ]
    for job in jobs.values():
        pairs = zip(jobs[POLARS, job.threads].samples, job.samples, strict=True)
        ratio = spread((theirs.cpu_seconds / ours.cpu_seconds for theirs, ours in pairs), 2)
        cells = [
            job.program,
            str(job.threads),
            spread((megabytes / sample.cpu_seconds for sample in job.samples), 0),
            "" if job.program == POLARS else ratio,
            spread((sample.wall_seconds for sample in job.samples), 2),
            spread((sample.peak_bytes / 2**20 for sample in job.samples), 0),
            f"{job.output_bytes / 1e6:.1f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


@dataclass
class CommitTimes:
    early_ms: float
    late_ms: float
    run: Sample


def _commit_times(
    binary: Path, folder: Path, weblog: Weblog, options: dict[str, Any], catalog: Catalog
) -> CommitTimes:
    """Each batch is a commit, and the next is ready before it ends, so snapshots lie one commit apart."""
    table = f"n{uuid.uuid4().hex[:8]}.weblog"
    sink = {"object_store": {"format": "iceberg", "table": table, **options}, "batch": {"max_rows": 1}}
    run = _run(binary, folder, weblog, sink, 2, "SELECT Idnr, Event_time, Code1 FROM input")
    snapshots = sorted(catalog.load_table(table).snapshots(), key=lambda each: each.sequence_number or 0)
    millis = [later.timestamp_ms - earlier.timestamp_ms for earlier, later in pairwise(snapshots)]
    if len(millis) < 1000:
        raise BenchmarkFailed(f"the input made only {len(snapshots)} commits; raise `--rows`")
    early, late = (mean(sorted(millis[last - NEIGHBOURS : last])[5:-5]) for last in (100, 1000))
    return CommitTimes(early, late, run)


def _commit_row(catalog: str, rounds: list[CommitTimes]) -> str:
    cells = [
        catalog,
        spread((times.early_ms for times in rounds), 1),
        spread((times.late_ms for times in rounds), 1),
        spread((times.late_ms / times.early_ms for times in rounds), 2),
        spread((100 * times.run.cpu_seconds / times.run.wall_seconds for times in rounds), 0),
    ]
    return f"| {' | '.join(cells)} |"


def commits(binary: Path, weblog: Weblog, repeats: int) -> str:
    lines = [
        "\n### Iceberg commits\n",
        "| catalog | 100th, ms | 1,000th, ms | ratio | Cofferdam's CPU, % of the wall time |",
        "|---|---|---|---|---|",
    ]
    with scratch() as name:
        embedded = SqlCatalog("default", uri=f"sqlite:///{name}/catalog.db")
        rounds = [_commit_times(binary, Path(name), weblog, {"url": "."}, embedded) for _ in range(repeats)]
        lines.append(_commit_row("embedded", rounds))
    with scratch() as name, running_minio() as minio, running_catalog() as url:
        options = {"url": f"s3://{BUCKET}/t", "properties": minio.properties(), "catalog": {"rest": url}}
        rest = RestCatalog("bench", uri=url, **minio.for_iceberg())
        # A Java server is slow at first, which would flatter the ratio.
        _commit_times(binary, Path(name), weblog, options, rest)
        lines.append(
            _commit_row("REST, on MinIO", [_commit_times(binary, Path(name), weblog, options, rest)])
        )
    return "\n".join(lines)


def partitions(binary: Path, weblog: Weblog) -> str:
    """Neighbouring rows never share a day, which is the worst order."""
    sql = f"SELECT *, DATE '2000-01-01' + CAST(Idnr % {PARTITIONS} AS INTEGER) AS day FROM input"
    lines = [
        f"\n### {PARTITIONS:,} partitions under `memory: {BUDGET}`\n",
        "| program | peak MiB | files | wall seconds |",
        "|---|---|---|---|",
    ]
    for program, options in SINKS.items():
        with scratch() as name:
            sink = {"object_store": {"url": "lake", "partition_by": ["day"], "memory": BUDGET, **options}}
            _run(binary, Path(name), Weblog.cached(5_000), {"stdout": {}, "when": "false"}, 2, sql)
            sample = _run(binary, Path(name), weblog, sink, 2, sql)
            files = len(_checked_files(Path(name), weblog))
        lines.append(
            f"| {program} | {sample.peak_bytes / 2**20:.0f} | {files:,} | {sample.wall_seconds:.1f} |"
        )
    return "\n".join(lines)
