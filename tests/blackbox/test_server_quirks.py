"""What servers and their libraries do by their own documents, though seldom."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from blackbox.stages import EVENT, ONCE, STDOUT, assert_each_once, events, from_rows, from_topic, ids
from blackbox.warehouse import TO_STDOUT, create, load, record, stored_ids
from harness.clickhouse import Fault
from harness.http_front import Reply


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
@pytest.mark.parametrize(("count", "size"), [(100, 10), (8, 600_000)], ids=["small", "large"])
def test_a_message_that_the_broker_finds_invalid_is_one_dead_letter(cofferdam, kafka, delivery, count, size):
    source, compacted = kafka.create(), kafka.create(config={"cleanup.policy": "compact"})
    source.send({"key": None if n == 2 else str(n), "value": b"x" * size} for n in range(count))
    pipeline = {
        "name": compacted.name,
        "source": {"kafka": {"brokers": kafka.address, "topics": [source.name]}},
        "sinks": {"out": {"kafka": {"brokers": kafka.address, "topic": compacted.name}}},
        "delivery": delivery,
        "on_error": TO_STDOUT,
    }
    assert [letter["offset"] for letter in cofferdam.run(pipeline, "--until-end").rows] == [2]
    assert_each_once([int(message.key()) for message in compacted.read()], set(range(count)) - {2})


def test_a_schema_id_past_the_registrys_range_is_a_bad_record(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    first, last = serdes.encode(topic.name, EVENT, events([0, 1]))
    topic.send({"value": value} for value in [first, b"\0\xff\xff\xff\xff\0", last])
    run = cofferdam.run({**from_topic(topic, registry), "sinks": STDOUT, "on_error": "skip"}, "--until-end")
    assert ids(run.says("offset 1").rows) == [0, 1]


def test_a_reference_that_was_deleted_softly_still_decodes(cofferdam, kafka, registry, serdes):
    serdes.client.register_schema("money", Schema(json.dumps(record("Money", cents="long")), "AVRO"))
    order = Schema(json.dumps(record("Order", cost="Money")), "AVRO", [SchemaReference("Money", "money", 1)])
    topic, rows = kafka.create(), [{"cost": {"cents": 5}}]
    topic.send({"value": value} for value in serdes.encode(topic.name, order, rows))
    registry.softly_deleted.add("money")
    assert cofferdam.run({**from_topic(topic, registry), "sinks": STDOUT}, "--until-end").rows == rows


@pytest.mark.parametrize("backend", ["parquet-s3", "iceberg-s3"])
def test_a_put_that_met_another_request_is_repeated_and_no_bulk_delete_is_needed(
    cofferdam, lakes, s3_front, backend
):
    lake, met = lakes(backend), set()

    def hook(request):
        if request.method == "PUT" and request.path not in met:
            met.add(request.path)
            return Reply(409, b"<Error><Code>OperationAborted</Code></Error>")
        return Reply(501) if "?delete" in request.path else request.forward()

    s3_front.hook = hook
    pipeline = {**from_rows(cofferdam.folder, EVENT, events(range(5))), "retry": {"first_wait": "1ms"}}
    cofferdam.run({**pipeline, "sinks": lake.sinks()})
    assert met
    assert ids(lake.rows()) == [*range(5)]


def test_halving_stops_before_it_overflows_the_deduplication_window(cofferdam, clickhouse):
    create(clickhouse, "id Int64, text String, CONSTRAINT c CHECK id % 100 != 7")
    clickhouse.sql("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 100")
    pipeline = load(cofferdam, EVENT, events(range(600)), clickhouse.sink("t"), **ONCE)
    for _ in range(2):
        cofferdam.run(pipeline, status=1).says("raise the window")
    clickhouse.sql("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 1000")
    assert [letter["offset"] for letter in cofferdam.run(pipeline).rows] == [*range(7, 600, 100)]
    assert stored_ids(clickhouse) == [n for n in range(600) if n % 100 != 7]


def test_a_column_that_is_widened_between_two_attempts_doubles_nothing(cofferdam, clickhouse):
    create(clickhouse, "id Int32, text String")
    clickhouse.inject(Fault.lost_reply())
    pipeline = load(cofferdam, EVENT, events(range(50)), clickhouse.sink("t"), **ONCE)
    run = cofferdam.start({**pipeline, "retry": {"first_wait": "1h", "max_wait": "1h"}})
    run.until(lambda: "trying again" in run.stderr, "the lost reply")
    assert run.kill()
    clickhouse.sql("ALTER TABLE t MODIFY COLUMN id Int64")
    cofferdam.run(pipeline)
    assert (len(clickhouse.inserts), stored_ids(clickhouse)) == (2, [*range(50)])


@pytest.mark.parametrize(
    ("columns", "mending"),
    [("id UInt8", "MODIFY COLUMN id Int64"), ("id Int64, CONSTRAINT c CHECK id < 256", "DROP CONSTRAINT c")],
    ids=["type", "constraint"],
)
def test_a_table_that_is_mended_after_a_rejection_gets_only_the_rejected_rows(
    cofferdam, clickhouse, columns, mending
):
    create(clickhouse, f"text String, {columns}")
    pipeline = load(cofferdam, EVENT, events(range(258)), clickhouse.sink("t"), on_error="fail", **ONCE)
    for _ in range(2):
        cofferdam.run(pipeline, status=1).says("record 257", "mend the table")
    clickhouse.sql(f"ALTER TABLE t {mending}")
    cofferdam.run(pipeline)
    assert stored_ids(clickhouse) == [*range(258)]


def test_an_insert_that_fails_in_its_last_partition_doubles_nothing(cofferdam, clickhouse):
    clickhouse.sql(
        "CREATE TABLE t (id Int64, text String) ENGINE = MergeTree PARTITION BY id % 4 "
        "ORDER BY toUInt32(text) SETTINGS non_replicated_deduplication_window = 1000"
    )
    rows = [{"id": n, "text": "x" if n == 7 else "1"} for n in range(8)]
    cofferdam.run(load(cofferdam, EVENT, rows, clickhouse.sink("t"), **ONCE))
    assert stored_ids(clickhouse) == [*range(7)]


def test_tables_that_would_not_know_a_repeated_insert_are_named(cofferdam, clickhouse):
    def check(status, **options):
        pipeline = load(cofferdam, EVENT, events([1]), clickhouse.sink("t", **options), **ONCE)
        return cofferdam.start(pipeline, "--connect", command="check").exits(status)

    clickhouse.sql(
        "CREATE TABLE t (id Int64, text String, at DateTime DEFAULT now()) ENGINE = MergeTree "
        "PARTITION BY toDate(at) ORDER BY id SETTINGS non_replicated_deduplication_window = 1000"
    )
    check(0).says("partitioned by `at`")
    check(2, url=[clickhouse.url, f"{clickhouse.url}/"]).says("several servers")
    clickhouse.sql("ALTER TABLE t MODIFY SETTING async_insert = 1")
    check(2).says("`async_insert` is on")
