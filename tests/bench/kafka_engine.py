"""The sensors job inside ClickHouse, by its own Kafka engine."""

import time

from bench.measure import BenchmarkFailed, Sample
from bench.services import BLOCK_ROWS, TABLE, Services, new_group
from harness.clickhouse import literal
from harness.sensors import Sensors

_GIVE_UP_SECONDS = 600
_COLUMNS = """batch_id Int64, sensor String, region Nullable(String), batch_ts_ms Int64, send_ts_us Int64,
events Array(Tuple(
    seq Int32, name String, unit String, value Int64, quality Nullable(Float64), tags Array(String)
))"""
_QUERY = """
SELECT batch_id, e.seq AS event_seq, sensor, ifNull(region, '') AS region, upper(e.name) AS name_upper,
       e.unit AS unit, e.value AS value, intDiv(e.value * 1000, e.seq + 1) AS value_scaled,
       e.quality AS quality, e.tags AS tags, fromUnixTimestamp64Milli(batch_ts_ms) AS batch_ts,
       fromUnixTimestamp64Micro(send_ts_us) AS send_ts
FROM queue ARRAY JOIN events AS e
WHERE e.unit != 'drop' AND (e.quality IS NULL OR e.quality >= 0.2)
"""


def run(services: Services, topic: str, data: Sensors, max_wait_ms: int) -> Sample:
    """There is no process but the server, so the sample has only the wall time."""
    settings = {
        "kafka_broker_list": literal(services.kafka.address),
        "kafka_topic_list": literal(topic),
        "kafka_group_name": literal(new_group()),
        "kafka_format": literal("AvroConfluent"),
        "format_avro_schema_registry_url": literal(services.registry.url),
        # It counts messages. So many give an insert as large as the other entrants'.
        "kafka_max_block_size": BLOCK_ROWS * data.count // data.totals.rows,
        "kafka_flush_interval_ms": max_wait_ms,
    }
    listed = ", ".join(f"{name} = {value}" for name, value in settings.items())
    began, server = time.time(), services.clickhouse
    server.sql(f"CREATE TABLE queue ({_COLUMNS}) ENGINE = Kafka SETTINGS {listed}")
    server.sql(f"CREATE MATERIALIZED VIEW mover TO {TABLE} AS {_QUERY}")
    while services.rows() < data.totals.rows:
        if time.time() > began + _GIVE_UP_SECONDS:
            errors = server.sql("SELECT exceptions.text FROM system.kafka_consumers").decode()
            raise BenchmarkFailed(f"the Kafka engine did not finish: {errors[:2000]}")
        time.sleep(0.5)
    return Sample(time.time() - began, 0, 0, began)
