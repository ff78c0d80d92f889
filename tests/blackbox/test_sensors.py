"""The sensors workload from Kafka and from Iggy into ClickHouse: its totals, and no row lost to a fault."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from blackbox.stages import from_iggy, from_topic
from harness import sensors
from harness.clickhouse import ClickHouse, Fault
from harness.sensors import Sensors, Totals
from harness.topics import Topic

CONFIGS = Path(__file__).parents[2] / "configs"
SOURCES = ["kafka", "iggy"]
PARTITIONS = 4
MESSAGES = 5_000
# Small blocks that take their time, so that a fault finds the run under way on a machine of any speed.
SMALL_BLOCKS = {"batch": {"max_rows": 2_000, "max_wait": "200ms"}, "limits": {"max_in_flight": 2}}
SLOW_INSERTS = Fault.slow(0.5, times=None)
OUTAGE_SECONDS = 30


@dataclass
class Job:
    """A topic that holds the workload, and a table for it. The table has the source's name."""

    table: str
    topic: Any
    pipeline: dict[str, Any]
    data: Sensors
    clickhouse: ClickHouse

    def totals(self, distinct: bool = False, where: str = "true") -> Totals:
        query = Totals.query(f"(SELECT * FROM {self.table} WHERE {where})", distinct)
        return Totals(*map(int, self.clickhouse.sql(query).split()))

    def committed(self) -> list[int]:
        return list(self.topic.committed(self.topic.name))

    def shares(self) -> list[int]:
        holder = self.topic.cluster if self.table == "kafka" else self.topic
        return list(holder.assignments(self.topic.name))

    def until_it_commits(self, run) -> None:
        before = sum(self.committed())
        run.until(lambda: sum(self.committed()) > before, "a commit", 0.1)

    def assert_under_way(self) -> None:
        """Also that the table has every row before the committed offsets."""
        committed = self.committed()
        assert 0 < self.totals(distinct=True).rows < self.data.totals.rows, "the fault must hit mid-run"
        for partition, offset in enumerate(committed):
            batches = range(partition, offset * PARTITIONS, PARTITIONS)
            before = f"batch_id % {PARTITIONS} = {partition} AND batch_id < {batches.stop}"
            assert self.totals(distinct=True, where=before) == Totals.of(batches)

    def finish(self, run) -> None:
        run.until(lambda: sum(self.committed()) == self.data.count, "the last commit", 0.2)
        summary = run.stop().summary
        assert summary["rejected"] == summary["sinks"]["warehouse"]["rejected"] == 0
        assert self.totals(distinct=True) == self.data.totals


@pytest.fixture
def load(request, registry, clickhouse):
    assert registry.register("sensor-batches-value", sensors.schema()) == sensors.SCHEMA_ID

    def job(source, messages=MESSAGES, sink=SMALL_BLOCKS):
        data, log = Sensors.cached(messages), request.getfixturevalue(source)
        topic = log.create(PARTITIONS)
        if source == "kafka":
            topic.send({"value": each} for each in data.messages())
            reading = from_topic(topic, registry)
        else:
            topic.send(data.messages())
            reading = from_iggy(log, topic, registry)
        clickhouse.sql(sensors.create_table(source))
        sinks = {"warehouse": {**clickhouse.sink(source), **sink}}
        pipeline = {"name": source, **reading, "transform": [{"sql": sensors.SQL}], "sinks": sinks}
        return Job(source, topic, pipeline, data, clickhouse)

    return job


@pytest.mark.parametrize("source", SOURCES)
def test_the_table_has_the_generators_totals(cofferdam, load, clickhouse, source):
    job = load(source, 10_000, {"batch": {"max_rows": 262_144, "max_wait": "500ms"}})

    summary = cofferdam.run(job.pipeline, "--until-end").summary

    assert job.totals() == job.data.totals == Totals(735_000, 38_944_791_163_270_195, 1_050_000)
    assert (summary["read"], summary["sinks"]["warehouse"]["written"]) == (10_000, 735_000)
    assert job.committed() == job.topic.ends()
    columns = (
        "sensor, region, name_upper, unit, value, toString(quality) AS quality_text, tags, batch_ts, send_ts"
    )
    assert clickhouse.rows(f"SELECT {columns} FROM {source} WHERE batch_id = 1025 AND event_seq = 1") == [
        {
            "sensor": "sensor-1",
            "region": "region-3",
            "name_upper": "METRIC_0",
            "unit": "count",
            "value": 1_025_003_172,
            "quality_text": "0.32",
            "tags": ["tag-2", "tag-3"],
            "batch_ts": "2026-02-25 06:13:21.025",
            "send_ts": "2026-02-25 06:13:21.025000",
        }
    ]


@pytest.mark.parametrize("source", SOURCES)
def test_kills_lose_no_row(cofferdam, load, clickhouse, source):
    job = load(source)
    clickhouse.inject(SLOW_INSERTS)
    for _ in range(2):
        run = cofferdam.start(job.pipeline)
        job.until_it_commits(run)
        assert run.kill()
        job.assert_under_way()

    clickhouse.recover()
    job.finish(cofferdam.start(job.pipeline))


@pytest.mark.parametrize("source", SOURCES)
def test_an_instance_that_joins_and_leaves_loses_no_row(cofferdam, load, clickhouse, source):
    job = load(source, 10_000)
    clickhouse.inject(SLOW_INSERTS)
    first = cofferdam.start(job.pipeline)
    job.until_it_commits(first)

    second = cofferdam.start(job.pipeline, "--listen", "127.0.0.1:0")
    second.until(lambda: job.shares() == [2, 2], "half of the partitions", 0.1)
    second.until(lambda: second.metric("cofferdam_sink_records_written_total"), "its first insert", 0.1)
    assert second.stop().summary["sinks"]["warehouse"]["written"] > 0
    job.assert_under_way()

    clickhouse.recover()
    job.finish(first)


def test_an_outage_of_thirty_seconds_loses_no_row(cofferdam, load, clickhouse):
    """Both sources sit out one outage. With `on_error: skip`, a row that was blamed for it would be lost."""
    jobs = [load(source) for source in SOURCES]
    clickhouse.inject(SLOW_INSERTS)
    runs = [cofferdam.start({**job.pipeline, "on_error": "skip"}, "--listen", "127.0.0.1:0") for job in jobs]
    for job, run in zip(jobs, runs, strict=True):
        job.until_it_commits(run)

    with clickhouse.outage():
        time.sleep(OUTAGE_SECONDS)
        for job, run in zip(jobs, runs, strict=True):
            assert 0 < sum(job.committed()) < MESSAGES, "the outage must hit mid-run"
            assert 0 < run.metric("cofferdam_sink_records_written_total") < job.data.totals.rows
            assert run.metric("cofferdam_retries_total") > 0
            assert run.get("/readyz")[0] == 503

    for job, run in zip(jobs, runs, strict=True):
        job.finish(run)


def test_the_sample_pipelines_fill_the_table(cofferdam, kafka, registry, clickhouse, monkeypatch):
    Topic(kafka, "sensor-batches", 1, {}).create()
    monkeypatch.setenv("KAFKA_BROKERS", kafka.address)
    monkeypatch.setenv("REGISTRY_URL", registry.url)
    monkeypatch.setenv("CLICKHOUSE_URL", clickhouse.url)

    cofferdam.spawn("run", CONFIGS / "sensors-to-kafka.yaml").exits(0)
    cofferdam.spawn("run", CONFIGS / "kafka-to-clickhouse.yaml", "--until-end").exits(0)

    assert Totals(*map(int, clickhouse.sql(Totals.query("sensor_events")).split())) == Totals.of(range(10))
