"""Writing to a log, as confluent-kafka then reads it."""

import json

import pytest

from blackbox.stages import (
    EVENT,
    JSON,
    assert_same_rows,
    events,
    from_rows,
    from_topic,
    from_weblog,
    to_topic,
)
from blackbox.strangers import UNRULY
from harness.messages import schema_id
from harness.weblog import Totals

ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "customer", "type": ["null", "string"]},
        {"name": "shard", "type": "int"},
    ],
}
ORDERS = [{"id": n, "customer": None if n == 7 else f"kund-å{n % 10}", "shard": n % 3} for n in range(100)]


def send_orders(cofferdam, topic, **options):
    """Returns each order's message, in the order of ORDERS."""
    cofferdam.run({**from_rows(cofferdam.folder, ORDER, ORDERS), "sinks": to_topic(topic, JSON, **options)})
    messages = sorted(topic.read(), key=lambda message: json.loads(message.value())["id"])
    assert [json.loads(message.value()) for message in messages] == ORDERS
    return messages


def utf8(value):
    return None if value is None else str(value).encode()


def test_the_deserializer_reads_our_messages(cofferdam, kafka, registry, serdes, weblog, weblog_rows):
    topic = kafka.create(3)
    run = cofferdam.run(
        {**from_weblog(weblog), "sinks": to_topic(topic, {"avro": {"registry": registry.url}})}
    )

    messages = topic.read()
    rows = [serdes.value(message) for message in messages]
    assert Totals.of(rows) == weblog.totals
    assert_same_rows(rows, weblog_rows, "Idnr")
    assert registry.schemas.subjects == {f"{topic.name}-value": [schema_id(messages[0].value())]}
    assert {message.key() for message in messages} == {None}
    assert run.summary["sinks"]["log"]["written"] == weblog.totals.rows


def test_one_partition_keeps_the_files_order(cofferdam, kafka, weblog):
    topic = kafka.create()
    cofferdam.run({**from_weblog(weblog), "sinks": to_topic(topic, JSON)}, "--threads", 4)
    assert [json.loads(message.value())["Idnr"] for message in topic.read()] == list(
        range(weblog.totals.rows)
    )


@pytest.mark.parametrize("column", ["customer", "id"])
def test_a_key_from_a_column_is_partitioned_as_java_would(cofferdam, kafka, column):
    topic, reference = kafka.create(5), kafka.create(5)
    messages = send_orders(cofferdam, topic, key=column)
    keys = [utf8(order[column]) for order in ORDERS]
    assert [message.key() for message in messages] == keys

    java = kafka.producer({"partitioner": "murmur2_random"})
    reference.send(({"key": key, "partition": -1} for key in keys if key), java)
    placed = {(message.key(), message.partition()) for message in messages if message.key()}
    assert placed == {(message.key(), message.partition()) for message in reference.read()}


def test_a_literal_key(cofferdam, kafka):
    assert {message.key() for message in send_orders(cofferdam, kafka.create(), key="'id'")} == {b"id"}


def test_an_avro_key_from_several_columns(cofferdam, kafka, registry, serdes):
    topic = kafka.create(2)
    encode = {"avro": {"registry": registry.url}}
    messages = send_orders(cofferdam, topic, key=["shard", "customer"], key_encode=encode)

    assert list(map(serdes.key, messages)) == [
        {"shard": o["shard"], "customer": o["customer"]} for o in ORDERS
    ]
    assert list(registry.schemas.subjects) == [f"{topic.name}-key"]


def test_headers_and_partition_from_columns(cofferdam, kafka):
    messages = send_orders(
        cofferdam, kafka.create(3), headers={"who": "customer", "n": "id"}, partition="shard"
    )
    for message, order in zip(messages, ORDERS, strict=True):
        assert dict(message.headers()) == {"who": utf8(order["customer"]), "n": utf8(order["id"])}
        assert message.partition() == order["shard"]


def test_a_partition_that_the_topic_lacks_is_a_bad_record(cofferdam, kafka):
    topic = kafka.create(2)
    pipeline = {
        **from_rows(cofferdam.folder, ORDER, ORDERS),
        "sinks": to_topic(topic, JSON, partition="shard"),
    }
    cofferdam.run(pipeline, status=1).says("2 is not a partition")

    run = cofferdam.run({**pipeline, "on_error": "skip"})
    assert {json.loads(m.value())["id"] for m in topic.read()} == {o["id"] for o in ORDERS if o["shard"] != 2}
    assert run.summary["sinks"]["log"]["rejected"] == 33


@pytest.mark.parametrize(
    "option", [{"key": "nope"}, {"partition": "nope"}, {"headers": {"h": "nope"}}], ids=str
)
def test_an_unknown_column_is_refused(cofferdam, kafka, weblog, option):
    topic = kafka.create()
    cofferdam.run({**from_weblog(weblog), "sinks": to_topic(topic, JSON, **option)}, status=2).says("nope")
    assert topic.ends() == [0]


@pytest.mark.parametrize(
    ("name", "value"), [("acks", 1), ("request.required.acks", 0), ("enable.idempotence", False)]
)
def test_properties_that_weaken_delivery_are_refused(cofferdam, kafka, weblog, name, value):
    sinks = to_topic(kafka.create(), JSON, properties={name: value})
    cofferdam.run({**from_weblog(weblog), "sinks": sinks}, status=2).says(name)


def test_undecoded_messages_pass_through_unchanged(cofferdam, kafka):
    source, target = kafka.create(), kafka.create()
    headers = [("twice", b"1"), ("twice", b"\xff"), ("empty", b""), ("null", None)]
    source.send(
        [
            {"key": b"k", "value": bytes(range(256)), "headers": headers, "timestamp": 1_600_000_000_123},
            {"key": b"k", "value": None},
            {"key": b"k", "value": b""},
            {"key": b"", "value": b"empty key"},
            {"key": None, "value": b"no key"},
        ]
    )

    cofferdam.run({**from_topic(source), "sinks": to_topic(target)}, "--until-end")

    def contents(topic):
        return [(m.key(), m.value(), m.headers(), m.timestamp()) for m in topic.read()]

    assert contents(target) == contents(source)


@pytest.mark.parametrize(
    ("length", "config"), [(2_000_000, {}), (50_000, {"max.message.bytes": "20000"})], ids=["client", "topic"]
)
def test_a_message_over_the_size_limit(cofferdam, kafka, length, config):
    topic = kafka.create(config=config)
    rows = [*events(range(5)), *events([5], length), *events(range(6, 10))]
    pipeline = {**from_rows(cofferdam.folder, EVENT, rows), "sinks": to_topic(topic, JSON)}
    cofferdam.run(pipeline, status=1).says("input.avro", "large")

    run = cofferdam.run({**pipeline, "on_error": "skip"})

    assert {json.loads(message.value())["id"] for message in topic.read()} == set(range(10)) - {5}
    assert run.summary["sinks"]["log"]["rejected"] == 1


def test_small_messages_pass_a_limit_that_their_batch_exceeds(cofferdam, kafka):
    topic = kafka.create(config={"max.message.bytes": "20000"})
    rows = events(range(300), text_length=1000)
    cofferdam.run({**from_rows(cofferdam.folder, EVENT, rows), "sinks": to_topic(topic, JSON)})
    assert_same_rows([json.loads(message.value()) for message in topic.read()], rows, "id")


def test_an_encoder_cannot_turn_a_row_into_a_tombstone(cofferdam, kafka, tmp_path):
    topic = kafka.create()
    unruly = {"unruly": {"path": UNRULY}}
    sinks = to_topic(topic, encode={"unruly": {"fault": "tombstone"}})
    pipeline = {
        **from_rows(
            tmp_path,
            {"type": "record", "name": "Line", "fields": [{"name": "line", "type": "string"}]},
            [{"line": "one"}],
        ),
        "connectors": unruly,
        "sinks": sinks,
    }
    cofferdam.run(pipeline, status=1).says("tombstone of a row")
    assert topic.ends() == [0]
