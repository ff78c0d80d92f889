"""Measures the "weblog", "sensors" and "events" jobs, and prints Markdown tables."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench import (
    exactly_once,
    formats,
    iggy,
    lake,
    languages,
    latency,
    native,
    postgres,
    report,
    sensors,
    tenants,
)
from bench.jobs import RUN, SHRED, SHREDDER, Job, first_row_seconds
from bench.measure import BenchmarkFailed
from bench.services import Services, running_services
from harness.broker import running_broker
from harness.sensors import Sensors
from harness.system import MissingService, say, unwind_on_sigterm
from harness.topics import Cluster
from harness.weblog import Weblog

WEBLOG_PARTS = ("start", "files", "kafka", "large")
SENSORS_PARTS = ("sensors", "small", "sensors-large", "sensors-iggy", "native", "exactly-once", "latency")
SERVE_PARTS = ("crowd", "neighbour")
PARTS = (
    *WEBLOG_PARTS,
    "parquet",
    "commits",
    "partitions",
    *SENSORS_PARTS,
    "postgres",
    "iggy",
    "formats",
    "languages",
    *SERVE_PARTS,
)
LARGE_FACTOR = 10
# `small` has one event a message, and this many times the messages.
SMALL_FACTOR = 20


def program(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    parser.add_argument("--binary", type=program, help="cofferdam; by default a release build is made")
    parser.add_argument("--shredder", type=program, help="the peer of the weblog parts")
    parser.add_argument(
        "--spate", type=program, nargs="+", default=[], help="the peer of `sensors`: one or more builds"
    )
    parser.add_argument("--native", type=program, help="the program in tests/native; by default it is built")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--repeats", type=positive, default=5, help="rounds of each part; default: 5")
    parser.add_argument("--rows", type=positive, default=500_000, help="`large` has ten times as many")
    parser.add_argument(
        "--messages", type=positive, default=50_000, help="of the sensors job; default: 50,000"
    )
    parser.add_argument(
        "--seconds",
        type=positive,
        default=20,
        help="of each measurement in `latency`, `crowd` and `neighbour`",
    )
    parser.add_argument("--unchecked", action="store_true", help="for tuning: do not read the output back")
    return parser.parse_args()


def built(*selection: str) -> Path:
    command = ["cargo", "build", *selection, "--message-format=json-render-diagnostics"]
    build = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)
    if build.returncode != 0:
        raise BenchmarkFailed(f"`{' '.join(command)}` failed")
    return next(
        Path(file) for line in build.stdout.splitlines() if (file := json.loads(line).get("executable"))
    )


def compare(
    options: argparse.Namespace, rows: int, entrants: list[tuple[str, int]], cluster: Cluster | None = None
) -> None:
    weblog = load(rows)
    binaries = {RUN: options.binary, SHRED: options.binary, SHREDDER: options.shredder}
    jobs = [
        Job(name, binaries[name], threads, weblog, cluster) for name, threads in entrants if binaries[name]
    ]
    if cluster:
        say("warming the broker")
        Job(RUN, options.binary, 2, weblog, cluster).sample(check=False)
    for repeat in range(1, options.repeats + 1):
        for job in jobs:
            # On the large file the peer alone would take longer than all the rest.
            if job.program == SHREDDER and rows > options.rows and repeat > 1:
                continue
            job.sample(check=repeat == 1 and not options.unchecked)
            say(f"round {repeat}: {job.program}, threads {job.threads}: {job.samples[-1].wall_seconds:.2f} s")
    title = f"To {'Kafka' if cluster else 'files'}: {rows:,} rows, {weblog.text.stat().st_size / 1e6:,.0f} MB"
    print(f"\n### {title}{', unchecked' if options.unchecked else ''}\n\n{report.table(jobs)}", flush=True)


def load(rows: int) -> Weblog:
    """Leaves the file in the page cache, so that the first entrant does not pay for the disk."""
    say(f"preparing {rows:,} rows")
    weblog = Weblog.cached(rows)
    with weblog.text.open("rb") as file:
        while file.read(1 << 20):
            pass
    return weblog


def run(options: argparse.Namespace) -> None:
    options.binary = options.binary or built("--release", "--bin", "cofferdam")
    print(report.machine(), flush=True)
    if set(WEBLOG_PARTS) & set(options.parts):
        run_weblog(options)
    if "parquet" in options.parts:
        print(lake.against_polars(options.binary, load(options.rows), options.repeats), flush=True)
    if "commits" in options.parts:
        print(lake.commits(options.binary, load(options.rows), options.repeats), flush=True)
    if "partitions" in options.parts:
        print(lake.partitions(options.binary, load(options.rows)), flush=True)
    if set(SENSORS_PARTS) & set(options.parts):
        with running_services() as services:
            run_sensors(options, services)
    if "postgres" in options.parts:
        print(postgres.against_psql(options.binary, load(options.rows), options.repeats), flush=True)
    if "iggy" in options.parts:
        iggy.run(options.binary, options.repeats)
    if "formats" in options.parts:
        peers_binary = built("--profile", "peer", "--package", "cofferdam-peers")
        print(formats.compare(options.binary, peers_binary, options.rows, options.repeats), flush=True)
    if "languages" in options.parts:
        print(languages.table(options.binary, options.repeats), flush=True)
    if "crowd" in options.parts:
        print(tenants.crowd(options.binary, options.seconds, options.repeats), flush=True)
    if "neighbour" in options.parts:
        print(tenants.neighbour(options.binary, options.seconds, options.repeats), flush=True)


def run_sensors(options: argparse.Namespace, services: Services) -> None:
    binary, messages, repeats = options.binary, options.messages, options.repeats

    def small() -> Sensors:
        return Sensors.cached(messages * SMALL_FACTOR, events=1)

    def beside_peers(data: Sensors, rounds: int, threads: tuple[int, ...]) -> str:
        return sensors.compare(services, binary, options.spate, data, rounds, threads)

    def beside_native() -> str:
        linked = options.native or built("--profile", "peer", "--package", "cofferdam-native")
        backlogs = {"sensors": Sensors.cached(messages), "sensors, one event a message": small()}
        return native.compare(services, binary, linked, load(options.rows), backlogs, repeats)

    parts: dict[str, Callable[[], str]] = {
        "sensors": lambda: beside_peers(Sensors.cached(messages), repeats, sensors.THREADS),
        "small": lambda: beside_peers(small(), repeats, (2,)),
        "sensors-large": lambda: beside_peers(Sensors.cached(messages * LARGE_FACTOR), 1, (2,)),
        "sensors-iggy": lambda: sensors.from_iggy(services, binary, Sensors.cached(messages), repeats),
        "native": beside_native,
        "exactly-once": lambda: exactly_once.compare(services, binary, messages, repeats),
        "latency": lambda: latency.table(services, binary, options.seconds),
    }
    for name in (name for name in SENSORS_PARTS if name in options.parts):
        print(parts[name](), flush=True)


def run_weblog(options: argparse.Namespace) -> None:
    # Fills the cache of compiled components.
    sample = Weblog.cached(5_000)
    first_row_seconds(options.binary, sample)
    Job(RUN, options.binary, 2, sample).sample(check=True)

    if "start" in options.parts:
        weblog = load(options.rows)
        times = [first_row_seconds(options.binary, weblog) * 1000 for _ in range(options.repeats)]
        print(f"\n### Warm start\n\nFirst row on stdout: {report.spread(times, 0)} ms", flush=True)
    if "files" in options.parts:
        compare(options, options.rows, [(name, n) for n in (1, 2) for name in (RUN, SHREDDER, SHRED)])
    if "kafka" in options.parts:
        with running_broker() as broker:
            compare(options, options.rows, [(RUN, 2), (SHREDDER, 2), (SHRED, 2)], Cluster(broker.address))
    if "large" in options.parts:
        compare(options, options.rows * LARGE_FACTOR, [(RUN, 1), (RUN, 2), (SHREDDER, 2)])


if __name__ == "__main__":
    unwind_on_sigterm()
    try:
        run(parse_options())
    except (BenchmarkFailed, MissingService) as error:
        sys.exit(f"error: {error}")
