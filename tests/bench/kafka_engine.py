"""The sensors job inside ClickHouse, by its own Kafka engine.

It has a process to itself: once any session of chdb has ended, no such table can be made.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from bench.measure import BenchmarkFailed, Sample
from bench.services import BLOCK_ROWS, TABLE, Services, new_group
from harness.clickhouse import literal
from harness.sensors import Sensors, Totals, create_table

_GIVE_UP_SECONDS = 240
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


def run(services: Services, topic: str, data: Sensors, max_wait_ms: int, folder: Path) -> Sample:
    """The sample leaves out the server's start, as it does for the other entrants."""
    settings = {
        "kafka_broker_list": literal(services.kafka.address),
        "kafka_topic_list": literal(topic),
        "kafka_format": literal("AvroConfluent"),
        "format_avro_schema_registry_url": literal(services.registry.url),
        # It counts messages. So many give an insert as large as the other entrants'.
        "kafka_max_block_size": BLOCK_ROWS * data.count // data.totals.rows,
        "kafka_flush_interval_ms": max_wait_ms,
    }
    listed = ", ".join(f"{name} = {value}" for name, value in settings.items())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_serve, listed, data.totals, folder).result()


def _bare_engine() -> ModuleType:
    """Importing the package around it would begin and end a session."""
    package = find_spec("chdb")
    if not (package and package.origin):
        raise BenchmarkFailed("chdb is not installed")
    [library] = Path(package.origin).parent.glob("_chdb*.so")
    spec = spec_from_file_location("_chdb", library)
    if not (spec and spec.loader):
        raise BenchmarkFailed(f"cannot load {library}")
    spec.loader.exec_module(engine := module_from_spec(spec))
    return engine


def _serve(settings: str, wanted: Totals, folder: Path) -> Sample:
    server = _bare_engine().connect(str(folder))

    def ask(query: str) -> bytes:
        return bytes(server.query(query, "TabSeparated").bytes())

    def move(rows: int) -> Sample:
        ask(create_table(TABLE))
        began, before = time.time(), time.process_time()
        group = f"kafka_group_name = {literal(new_group())}"
        ask(f"CREATE TABLE queue ({_COLUMNS}) ENGINE = Kafka SETTINGS {settings}, {group}")
        ask(f"CREATE MATERIALIZED VIEW mover TO {TABLE} AS {_QUERY}")
        while int(ask(f"SELECT count() FROM {TABLE}")) < rows and time.time() < began + _GIVE_UP_SECONDS:
            time.sleep(0.2)
        return Sample(time.time() - began, time.process_time() - before, 0, began)

    # The other entrants meet a server that is warm.
    move(1)
    for table in ("mover", "queue", TABLE):
        ask(f"DROP TABLE {table} SYNC")
    sample = move(wanted.rows)
    found = Totals(*map(int, ask(Totals.query(TABLE)).split()))
    errors = ask("SELECT exceptions.text FROM system.kafka_consumers").decode()
    server.close()
    if found != wanted:
        raise BenchmarkFailed(
            f"the Kafka engine's table has {found}, and the input {wanted}: {errors[:2000]}"
        )
    return sample
