"""The servers of the sensors job, and its pipeline file."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import iggy_client, sensors, topics
from harness.broker import running_broker
from harness.clickhouse import ClickHouse, running_clickhouse
from harness.iggy import Iggy, running_iggy
from harness.registry import Registry, running_registry

# The name that Spate's entrant has built in.
TABLE = "sensor_events"
BLOCK_ROWS = 262_144

Topic = topics.Topic | iggy_client.Topic


@dataclass(frozen=True)
class Services:
    kafka: topics.Cluster
    iggy: Iggy
    registry: Registry
    clickhouse: ClickHouse

    def empty_table(self, settings: str = "") -> None:
        self.clickhouse.reset()
        self.clickhouse.sql(sensors.create_table(TABLE))
        if settings:
            self.clickhouse.sql(f"ALTER TABLE {TABLE} MODIFY SETTING {settings}")

    def rows(self) -> int:
        return int(self.clickhouse.value(f"SELECT count() FROM {TABLE}"))

    def server_seconds(self) -> float:
        """The processor time that ClickHouse's process has used so far."""
        fields = Path(f"/proc/{self.clickhouse.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def totals(self) -> sensors.Totals:
        return sensors.Totals(*map(int, self.clickhouse.sql(sensors.Totals.query(TABLE)).split()))

    def pipeline(self, folder: Path, topic: Topic, max_wait_ms: int, delivery: str = "at_least_once") -> Path:
        """In a new group, so that it reads the topic from its start."""
        reading = {"topics": [topic.name], "group": new_group()}
        source: dict[str, object] = (
            {"iggy": {**self.iggy.access, "stream": topic.stream, **reading}}
            if isinstance(topic, iggy_client.Topic)
            else {"kafka": {"brokers": self.kafka.address, **reading}}
        )
        batch = {"max_rows": BLOCK_ROWS, "max_wait": f"{max_wait_ms}ms"}
        pipeline = {
            "delivery": delivery,
            "state_dir": "state",
            "source": source,
            "decode": {"avro": {"registry": self.registry.url}},
            "transform": [{"sql": sensors.SQL}],
            "sinks": {"warehouse": {**self.clickhouse.sink(TABLE, compression="lz4"), "batch": batch}},
        }
        file = folder / "sensors.yaml"
        file.write_text(json.dumps(pipeline))
        return file


def new_group() -> str:
    return f"bench-{uuid.uuid4().hex[:8]}"


def source_name(topic: Topic) -> str:
    return "Iggy" if isinstance(topic, iggy_client.Topic) else "Kafka"


@contextmanager
def running_services() -> Iterator[Services]:
    with (
        running_broker() as broker,
        running_iggy() as iggy,
        running_registry() as registry,
        running_clickhouse() as clickhouse,
    ):
        registry.register("sensor-batches-value", sensors.schema())
        yield Services(topics.Cluster(broker.address), iggy, registry, clickhouse)
