"""The price of the sandbox: each job beside the same connectors' code, linked natively in `tests/native`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import jobs, lake, sensors
from bench.jobs import NATIVE, RUN
from bench.measure import BenchmarkFailed, Sample
from bench.report import spread
from bench.services import Services
from harness.sensors import Sensors
from harness.system import say
from harness.weblog import Weblog


@dataclass(frozen=True)
class Entrant:
    """`run` is told whether to read all of the output back, where that is slow."""

    run: Callable[[bool], None]
    samples: list[Sample]


def _to_avro(job: jobs.Job) -> Entrant:
    return Entrant(job.sample, job.samples)


def _to_parquet(job: lake.Job, binary: Path, weblog: Weblog) -> Entrant:
    return Entrant(lambda _: job.sample(binary, weblog), job.samples)


def _to_clickhouse(services: Services, data: Sensors, job: sensors.Job) -> Entrant:
    return Entrant(lambda _: job.sample(services, data), job.samples)


def compare(
    services: Services, binary: Path, native: Path, weblog: Weblog, backlogs: dict[str, Sensors], repeats: int
) -> str:
    both = (RUN, binary), (NATIVE, native)
    own_file, native_file = lake.Job("cofferdam, Parquet", 1), lake.Job(NATIVE, 1)
    pairs = {
        "weblog to Avro files": [_to_avro(jobs.Job(*each, 1, weblog)) for each in both],
        "weblog to Kafka": [_to_avro(jobs.Job(*each, 1, weblog, services.kafka)) for each in both],
        "weblog to Parquet": [
            _to_parquet(own_file, binary, weblog),
            _to_parquet(native_file, native, weblog),
        ],
    }
    for name, data in backlogs.items():
        job = partial(sensors.Job, topic=sensors.kafka_backlog(services, data), threads=1, until_end=True)
        made = job(sensors.COFFERDAM, binary), job(NATIVE, native)
        pairs[name] = [_to_clickhouse(services, data, each) for each in made]
    lines = [["job", "cofferdam, CPU-seconds", "native, CPU-seconds", "ratio"], ["---"] * 4]
    for name, pair in pairs.items():
        # The first round warms the caches and checks the output, and does not count.
        for repeat in range(repeats + 1):
            for entrant in pair:
                entrant.run(repeat == 0)
            say(f"{name}: {' and '.join(f'{each.samples[-1].cpu_seconds:.2f}' for each in pair)} CPU-seconds")
        ours, theirs = ([sample.cpu_seconds for sample in each.samples[1:]] for each in pair)
        ratios = (own / other for own, other in zip(ours, theirs, strict=True))
        lines.append([name, spread(ours, 2), spread(theirs, 2), spread(ratios, 2)])
    if not math.isclose(own_file.output_bytes, native_file.output_bytes, rel_tol=0.02):
        sizes = f"{own_file.output_bytes:,} and {native_file.output_bytes:,} bytes"
        raise BenchmarkFailed(f"the two did unequal work: their Parquet files have {sizes}")
    return "\n### The price of the sandbox\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
