"""`key_decode`: a message's key as a column."""

import json

import pytest

from blackbox.stages import EVENT, STDOUT, events, from_topic, to_topic
from harness.protobuf_schemas import descriptor_set, message_class

ORDER_KEY = {"type": "record", "name": "OrderKey", "fields": [{"name": "shop", "type": "string"}]}


def with_keys(cofferdam, kafka, keys, key_decode, **more):
    topic = kafka.create()
    topic.send({"key": key, "value": json.dumps({"id": number})} for number, key in enumerate(keys))
    decode = {"json": {"columns": {"id": "int64"}}}
    pipeline = {**from_topic(topic), "decode": decode, "key_decode": key_decode, "sinks": STDOUT, **more}
    return cofferdam.start(pipeline, "--until-end")


def keys_of(run):
    return [row["key"] for row in run.exits(0).rows]


def test_avro_keys_come_from_the_registry_and_serve_sql(cofferdam, kafka, registry, serdes):
    topic, copy = kafka.create(), kafka.create()
    keys = [None, *serdes.encode("keys", ORDER_KEY, [{"shop": "a"}, {"shop": "b"}])]
    values = serdes.encode(topic.name, EVENT, events(range(3)))
    topic.send({"key": key, "value": value} for key, value in zip(keys, values, strict=True))
    pipeline = {
        **from_topic(topic, registry),
        "key_decode": {"avro": {"registry": registry.url}},
        "transform": [{"sql": "SELECT id, key.shop FROM input"}],
        "sinks": STDOUT | to_topic(copy, "json", key="_key"),
    }
    rows = cofferdam.run(pipeline, "--until-end").rows
    assert rows == [{"id": 0, "shop": None}, {"id": 1, "shop": "a"}, {"id": 2, "shop": "b"}]
    assert [message.key() for message in copy.read()] == keys


def test_a_key_that_is_no_record_is_the_column_itself(cofferdam, kafka, registry, serdes):
    avro = {"avro": {"registry": registry.url}}
    assert keys_of(with_keys(cofferdam, kafka, serdes.encode("k", "long", [7, -1]), avro)) == [7, -1]
    assert keys_of(with_keys(cofferdam, kafka, ["é", None, ""], "text")) == ["é", None, ""]
    assert keys_of(with_keys(cofferdam, kafka, [b"\xff"], "raw")) == ["/w=="]
    assert keys_of(with_keys(cofferdam, kafka, ["12", "13"], "json")) == [12, 13]


def test_protobuf_keys(cofferdam, kafka, tmp_path):
    (tmp_path / "key.proto").write_text(
        'syntax = "proto3"; message Key { string shop = 1; sint32 till = 2; }'
    )
    key = message_class(descriptor_set(tmp_path, "key.proto"), "Key")
    keys = [key(shop="a", till=-2).SerializeToString(), key().SerializeToString()]
    run = with_keys(cofferdam, kafka, keys, {"protobuf": {"schema": "key.proto"}})
    assert keys_of(run) == [{"shop": "a", "till": -2}, {"shop": "", "till": 0}]


def test_keys_of_several_schemas_keep_their_messages(cofferdam, kafka, registry, serdes):
    [record], [number] = serdes.encode("a", ORDER_KEY, [{"shop": "a"}]), serdes.encode("b", "long", [5])
    run = with_keys(cofferdam, kafka, [record, None, number, record], {"avro": {"registry": registry.url}})
    assert keys_of(run) == [{"shop": "a"}, None, 5, {"shop": "a"}]
    assert [row["id"] for row in run.rows] == [0, 1, 2, 3]


def test_a_bad_key_rejects_its_message(cofferdam, kafka, tmp_path):
    keys, key_decode = ['{"n": 1}', '{"n": "x"}', '{"n": 3}'], {"json": {"columns": {"n": "int8"}}}
    with_keys(cofferdam, kafka, keys, key_decode).exits(1).says("offset 1, column `key.n`: in the key")

    letters = {"dead_letter": {"object_store": {"url": "letters", "format": "json"}}}
    assert keys_of(with_keys(cofferdam, kafka, keys, key_decode, on_error=letters)) == [{"n": 1}, {"n": 3}]
    [letter] = [json.loads(path.read_text()) for path in (tmp_path / "letters").glob("*.jsonl")]
    assert (letter["offset"], letter["column"]) == (1, "key.n")


def test_the_column_can_be_named_but_not_as_one_of_the_values(cofferdam, kafka):
    run = with_keys(cofferdam, kafka, ["a"], {"text": {}, "column": "shop"})
    assert run.exits(0).rows == [{"id": 0, "shop": "a"}]
    with_keys(cofferdam, kafka, ["a"], {"text": {}, "column": "id"}).exits(2).says("another name in `column`")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"file": {"path": "a"}}, "have no keys"),
        ({"kafka": {"brokers": "127.0.0.1:1", "topics": ["t"]}}, "needs `decode`"),
    ],
)
def test_keys_need_a_log_and_a_decoder(cofferdam, source, said):
    cofferdam.start({"source": source, "key_decode": "text", "sinks": STDOUT}, command="check").exits(2).says(
        said
    )
