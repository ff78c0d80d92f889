"""The sensors job at full speed: a backlog in Kafka or Iggy, through SQL, into ClickHouse."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import kafka_engine
from bench.jobs import NATIVE
from bench.measure import BenchmarkFailed, Sample, measure, scratch
from bench.report import spread
from bench.services import BLOCK_ROWS, TABLE, Services, Topic, new_group
from harness.iggy import which_iggy
from harness.sensors import SQL, Sensors
from harness.system import say

COFFERDAM, ENGINE = "cofferdam", "Kafka engine"
# Spate does best with a thread for each partition.
PARTITIONS = 2
THREADS = (1, 2)
# Long enough for the slowest entrant's blocks to fill, with the servers on the same cores.
MAX_WAIT_MS = 2000
INSERTS_IN_FLIGHT = 4


@dataclass
class Job:
    """One configuration, and its samples so far."""

    program: str
    binary: Path
    topic: Topic
    threads: int
    delivery: str = "at_least_once"
    table_settings: str = ""
    until_end: bool = False
    samples: list[Sample] = field(default_factory=list)
    inserts: list[int] = field(default_factory=list)
    server_seconds: list[float] = field(default_factory=list)

    def sample(self, services: Services, data: Sensors) -> None:
        if self.program == ENGINE:
            with scratch() as name:
                whole = kafka_engine.run(services, self.topic.name, data, MAX_WAIT_MS, Path(name))
            self.samples.append(replace(whole, cpu_seconds=0))
            self.server_seconds.append(whole.cpu_seconds)
            return
        services.empty_table(self.table_settings)
        before = services.server_seconds()
        with scratch() as name:
            sample = self._run(services, data, Path(name))
        self.server_seconds.append(services.server_seconds() - before)
        if (found := services.totals()) != data.totals:
            raise BenchmarkFailed(f"{self.program}: the table has {found}, and the input {data.totals}")
        inserts = services.clickhouse.inserts
        self.samples.append(
            replace(sample, wall_seconds=max(each.answered for each in inserts) - sample.began)
        )
        self.inserts.append(len(inserts))

    def _run(self, services: Services, data: Sensors, folder: Path) -> Sample:
        """Without `until_end`, which Spate lacks, a program is stopped once the table has all the rows."""
        answered, rows = 0, 0

        def is_done() -> bool:
            # Counting the rows takes the server's time, so it is done only after an insert.
            nonlocal answered, rows
            if (now := len(services.clickhouse.inserts)) > answered:
                answered, rows = now, services.rows()
            return rows >= data.totals.rows

        if self.program == NATIVE:
            source = services.kafka.address, services.registry.url, self.topic.name
            sink = f"{services.clickhouse.url}/", TABLE, BLOCK_ROWS
            return measure([self.binary, "sensors", *source, SQL, *sink], folder)
        if self.program != COFFERDAM:
            return measure([self.binary], folder, self._spate_settings(services), is_done)
        pipeline = services.pipeline(folder, self.topic, MAX_WAIT_MS, self.delivery)
        command: list[object] = [self.binary, "run", pipeline, "--threads", self.threads]
        if self.until_end:
            return measure([*command, "--until-end"], folder)
        return measure(command, folder, None, is_done)

    def total_seconds(self) -> list[float]:
        """The program's and the server's processor time together."""
        return [own.cpu_seconds + its for own, its in zip(self.samples, self.server_seconds, strict=True)]

    def _spate_settings(self, services: Services) -> dict[str, object]:
        return {
            "BOOTSTRAP": services.kafka.address,
            "REGISTRY_URL": services.registry.url,
            "CLICKHOUSE_URL": services.clickhouse.url,
            "CLICKHOUSE_PASSWORD": "",
            "TOPIC": self.topic.name,
            "GROUP_ID": new_group(),
            "OFFSET_RESET": "earliest",
            "FORMAT": "native",
            "THREADS": self.threads,
            "SHARDS": 1,
            "INFLIGHT": INSERTS_IN_FLIGHT,
            "LINGER_MS": MAX_WAIT_MS,
            "MAX_ROWS": BLOCK_ROWS,
        }


def compare(
    services: Services, binary: Path, peers: list[Path], data: Sensors, repeats: int, threads: tuple[int, ...]
) -> str:
    """All from Kafka. The first of `threads` also has the Kafka engine beside it."""

    def jobs_for(data: Sensors, threads: tuple[int, ...]) -> list[Job]:
        topic = kafka_backlog(services, data)
        entrants = [(COFFERDAM, binary), *((peer.name, peer) for peer in peers)]
        jobs = [Job(*entrant, topic, count) for count in threads for entrant in entrants]
        return [*jobs, Job(ENGINE, Path(), topic, threads[0])]

    jobs = _measured(services, jobs_for, data, repeats, threads)
    alone = _table(jobs[:-1], data.totals.rows)
    return f"\n### Sensors: {_describe(data)}\n\n{alone}\n\n{_with_server(jobs, data)}"


def from_iggy(services: Services, binary: Path, data: Sensors, repeats: int) -> str:
    def jobs_for(data: Sensors, threads: tuple[int, ...]) -> list[Job]:
        topic = services.iggy.create(PARTITIONS)
        topic.send(data.messages())
        return [Job(COFFERDAM, binary, topic, count) for count in threads]

    table = _table(_measured(services, jobs_for, data, repeats, THREADS), data.totals.rows)
    return f"\n### Sensors from Iggy: {_describe(data)}\n\n{table}\n\nIggy is {which_iggy()}."


def _measured(
    services: Services,
    jobs_for: Callable[[Sensors, tuple[int, ...]], list[Job]],
    data: Sensors,
    repeats: int,
    threads: tuple[int, ...],
) -> list[Job]:
    say("warming the servers and the cache of compiled components")
    for warming in jobs_for(small := Sensors.cached(2_000), (2,)):
        warming.sample(services, small)
    say(f"preparing {data.count:,} messages")
    jobs = jobs_for(data, threads)
    for repeat in range(1, repeats + 1):
        for job in jobs:
            job.sample(services, data)
            took = f"{job.samples[-1].cpu_seconds:.2f} + {job.server_seconds[-1]:.2f} CPU-seconds"
            say(f"round {repeat}: {job.program}, threads {job.threads}: {took}")
    return jobs


def _describe(data: Sensors) -> str:
    return f"{data.count:,} messages, {data.file.stat().st_size / 1e6:,.0f} MB, {data.totals.rows:,} rows"


def _with_server(jobs: list[Job], data: Sensors) -> str:
    engine = jobs[-1]
    lines = [["program and server", "million rows per CPU-second", "× Kafka engine", "the server's share, %"]]
    lines.append(["---"] * 4)
    for job in (job for job in jobs if job.threads == engine.threads):
        totals = job.total_seconds()
        ratios = (theirs / ours for theirs, ours in zip(engine.total_seconds(), totals, strict=True))
        shares = (100 * its / both for its, both in zip(job.server_seconds, totals, strict=True))
        rate = spread((data.totals.rows / 1e6 / seconds for seconds in totals), 2)
        lines.append([job.program, rate, "" if job is engine else spread(ratios, 2), spread(shares, 0)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def kafka_backlog(services: Services, data: Sensors) -> Topic:
    topic = services.kafka.create(PARTITIONS)
    topic.send(({"value": each} for each in data.messages()), services.kafka.producer(_roomy_queue(data)))
    return topic


def _roomy_queue(data: Sensors) -> dict[str, int]:
    return {
        "queue.buffering.max.messages": data.count + 1,
        "queue.buffering.max.kbytes": data.file.stat().st_size // 1000 + 1024,
    }


def _table(jobs: list[Job], rows: int) -> str:
    """Ratios are taken within each round, where the machine's noise is most alike."""
    peers = list(dict.fromkeys(job.program for job in jobs if job.program != COFFERDAM))
    by_key = {(job.program, job.threads): job for job in jobs}
    headings = [
        "program",
        "threads",
        "million rows per CPU-second",
        *(f"× {peer}" for peer in peers),
    ]
    headings += ["wall seconds", "peak MiB", "inserts"]
    lines = [headings, ["---"] * len(headings)]
    for job in jobs:
        cells = [job.program, str(job.threads)]
        cells.append(spread((rows / 1e6 / sample.cpu_seconds for sample in job.samples), 2))
        for peer in peers:
            pairs = zip(by_key[peer, job.threads].samples, job.samples, strict=True)
            ratios = (theirs.cpu_seconds / ours.cpu_seconds for theirs, ours in pairs)
            cells.append(spread(ratios, 2) if job.program == COFFERDAM else "")
        cells.append(spread((sample.wall_seconds for sample in job.samples), 1))
        cells.append(spread((sample.peak_bytes / 2**20 for sample in job.samples), 0))
        lines.append([*cells, spread(job.inserts, 0)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
