"""Schemas in a registry, shared with confluent-kafka's serializers."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from blackbox.stages import (
    EVENT,
    STDOUT,
    assert_same_rows,
    events,
    from_rows,
    from_topic,
    send_events,
    stored,
    to_files,
    to_topic,
)
from blackbox.warehouse import record
from harness.messages import schema_id


def printed(cofferdam, topic, registry, **more):
    return cofferdam.run({**from_topic(topic, registry), "sinks": STDOUT, **more}, "--until-end")


def test_we_read_the_serializers_messages(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    send_events(topic, serdes, range(2000))
    assert printed(cofferdam, topic, registry).rows == events(range(2000))


def test_references_that_chain_and_form_a_diamond(cofferdam, kafka, registry, serdes, lake):
    def schema(definition, *uses):
        references = [SchemaReference(name, f"types/{name}", 1) for name in uses]
        return Schema(json.dumps(definition), "AVRO", references)

    serdes.client.register_schema("types/shop.Money", schema(record("shop.Money", cents="long")))
    for name in ("shop.Line", "shop.Fee"):
        serdes.client.register_schema(f"types/{name}", schema(record(name, cost="shop.Money"), "shop.Money"))
    order = schema(record("shop.Order", line="shop.Line", fee="shop.Fee"), "shop.Line", "shop.Fee")
    rows = [{"line": {"cost": {"cents": n}}, "fee": {"cost": {"cents": -n}}} for n in range(5)]
    topic = kafka.create()
    topic.send({"value": value} for value in serdes.encode(topic.name, order, rows))

    assert printed(cofferdam, topic, registry, sinks=STDOUT | to_files(lake)).rows == rows
    [file] = lake.glob("*.avro")
    assert (stored(lake), file.read_bytes().count(b'"cents"')) == (rows, 1)


@pytest.mark.parametrize(("first", "most_files"), [("newer", 1), ("older", 2)])
def test_two_alternating_versions_share_a_file(cofferdam, kafka, registry, serdes, lake, first, most_files):
    """The rows before the first of the newer version may have a file of their own."""
    topic = kafka.create()
    newer = {
        **EVENT,
        "fields": [*EVENT["fields"], {"name": "note", "type": ["null", "string"], "default": None}],
    }
    rows = [{**row, "note": "new" if row["id"] % 2 else None} for row in events(range(10_000))]
    old = serdes.encode(topic.name, EVENT, events(range(0, 10_000, 2)))
    new = serdes.encode(topic.name, newer, rows[1::2])
    pairs = zip(new, old, strict=True) if first == "newer" else zip(old, new, strict=True)
    topic.send({"value": value} for pair in pairs for value in pair)

    cofferdam.run({**from_topic(topic, registry), "sinks": to_files(lake)}, "--until-end")

    assert len(list(lake.glob("*.avro"))) <= most_files
    assert_same_rows([{"note": None, **row} for row in stored(lake)], rows, "id")


def test_an_id_that_the_registry_lacks_is_a_bad_record(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    first, last = serdes.encode(topic.name, EVENT, events(range(2)))
    topic.send({"value": value} for value in (first, b"\0" + (4711).to_bytes(4, "big") + first[5:], last))

    run = printed(cofferdam, topic, registry, on_error="skip").says("4711")

    assert (run.rows, run.summary["rejected"]) == (events(range(2)), 1)


def test_a_schema_named_in_a_header_is_an_error_that_names_the_framing(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    (framed,) = serdes.encode(topic.name, EVENT, events([1]))
    topic.send([{"value": framed[5:], "headers": {"__value_schema_id": b"\1" + bytes(range(16))}}])
    pipeline = {**from_topic(topic, registry), "sinks": STDOUT}
    cofferdam.run(pipeline, "--until-end", status=1).says("__value_schema_id")


def produce(cofferdam, topic, registry, status=0, **options):
    sinks = to_topic(topic, {"avro": {"registry": registry.url, **options}})
    return cofferdam.run(
        {**from_rows(cofferdam.folder, EVENT, events(range(5))), "sinks": sinks}, status=status
    )


def test_without_auto_register_the_schema_must_be_there(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    subject = f"{topic.name}-value"
    produce(cofferdam, topic, registry, status=(1, 2), auto_register=False).says(subject, "auto_register")
    assert (registry.schemas.subjects, topic.ends()) == ({}, [0])

    registry.register(subject, record("Older", id="long"))
    id = registry.register(subject, EVENT)
    produce(cofferdam, topic, registry, auto_register=False)

    assert [(schema_id(m.value()), serdes.value(m)) for m in topic.read()] == [
        (id, r) for r in events(range(5))
    ]


@pytest.mark.parametrize("use", ["latest", 2])
def test_rows_take_the_shape_of_a_registered_schema(cofferdam, kafka, registry, serdes, use):
    topic = kafka.create()
    registry.register("events", record("Event", id="long"))
    registry.register("events", record("Event", text=["null", "string"], id="long"))

    produce(cofferdam, topic, registry, subject="events", use=use)

    assert [(schema_id(m.value()), serdes.value(m)) for m in topic.read()] == [
        (2, r) for r in events(range(5))
    ]
    assert registry.schemas.subjects == {"events": [1, 2]}


def test_a_call_cannot_ask_the_registry_for_ever(cofferdam, registry, tmp_path):
    messages = [b"\0" + unknown.to_bytes(4, "big") + b"\0" for unknown in range(100, 110)]
    (tmp_path / "in.bin").write_bytes(b"".join(len(each).to_bytes(4, "big") + each for each in messages))
    decode = {
        "avro": {"registry": registry.url},
        "limits": {"requests_per_second": 10, "call_timeout": "300ms"},
    }
    source = {"file": {"path": "in.bin", "framing": "length_prefixed"}}
    pipeline = {"source": source, "decode": decode, "sinks": STDOUT, "on_error": "skip"}
    cofferdam.run(pipeline, status=1).says("decoder `avro` broke a rule", "limits.call_timeout")


def test_an_explicit_null_is_not_replaced_by_the_fields_default(cofferdam, kafka, registry, serdes, lake):
    topic, note = kafka.create(), {"name": "note", "type": ["string", "null"], "default": "usual"}
    newer = {**EVENT, "fields": [*EVENT["fields"], note]}
    rows = [{**row, "note": None} for row in events([0])]
    values = serdes.encode(topic.name, newer, rows) + serdes.encode(topic.name, EVENT, events([1]))
    topic.send({"value": value} for value in values)

    printed(cofferdam, topic, registry, sinks=to_files(lake))
    assert {row["id"]: row["note"] for row in stored(lake)} == {0: None, 1: "usual"}
