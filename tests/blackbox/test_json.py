"""JSON, shared with Python's json module, DuckDB, pyarrow and confluent-kafka's JSON Schema serializers."""

import datetime
import json
import os
import random
import uuid
from decimal import Decimal

import jsonschema
import pyarrow
import pyarrow.json
import pyarrow.parquet
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from blackbox.lakes import duck, parquet_rows
from blackbox.program import json_lines
from blackbox.stages import STDOUT, from_topic, stored, to_files, to_topic

TYPED = pyarrow.table(
    {
        "id": pyarrow.array([2**63 - 1, -1], pyarrow.int64()),
        "big": pyarrow.array([2**64 - 1, None], pyarrow.uint64()),
        "ratio": [0.1 + 0.2, float("-inf")],
        "price": pyarrow.array([Decimal("9" * 30 + ".12345678"), None], pyarrow.decimal128(38, 8)),
        "name": ['Å "😀"\n\x00', ""],
        "raw": [b"\x00\xff", None],
        "day": [datetime.date(1, 1, 1), datetime.date(9999, 12, 31)],
        "clock": [datetime.time(9, 59, 59, 993750), None],
        "at": [datetime.datetime(2020, 7, 9, 1, 2, 3, 4, datetime.UTC), None],
        "tags": [[{"x": True}, None], []],
        "counts": pyarrow.array([[(1, "a")], None], pyarrow.map_(pyarrow.int32(), pyarrow.string())),
    }
)


def from_json(cofferdam, content, **options):
    (cofferdam.folder / "input.json").write_bytes(content.encode() if isinstance(content, str) else content)
    return {"source": {"file": {"path": "input.json"}}, "decode": {"json": options}}


def from_json_topic(topic, **options):
    return {**from_topic(topic), "decode": {"json": options}}


def from_typed(cofferdam):
    pyarrow.parquet.write_table(TYPED, cofferdam.folder / "typed.parquet")
    return {"source": {"file": {"path": "typed.parquet"}}, "decode": {"parquet": {}}}


def to_parquet(folder):
    return {"lake": {"object_store": {"url": folder, "format": "parquet"}}}


def lines(records, **style):
    return "".join(json.dumps(record, **style) + "\n" for record in records)


def orders(count):
    """3,000 of them are several chunks."""
    choose = random.Random(count)
    return [
        {
            "id": 2**53 + number,
            "ratio": choose.random() * 10 ** choose.randint(-9, 9),
            "note": "".join(choose.choices('aå😀"\\\n}], ', k=choose.randint(0, 60))),
            "paid": choose.choice([True, False, None]),
            "items": [{"sku": f"{sku:03}", "n": sku} for sku in range(choose.randint(0, 3))],
        }
        for number in range(count)
    ]


@pytest.mark.parametrize(
    "dump",
    [
        lambda records: lines(records),
        lambda records: lines(records, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-16"),
        lambda records: json.dumps(records, separators=(",", ":")),
        lambda records: json.dumps(records, indent="\t", ensure_ascii=False).encode("utf-8-sig"),
    ],
    ids=["lines", "documents", "array", "pretty-array"],
)
def test_we_read_what_python_writes_and_python_reads_us(cofferdam, dump):
    run = cofferdam.run({**from_json(cofferdam, dump(orders(3000))), "sinks": STDOUT})
    assert [json.loads(line) for line in run.stdout.split("\n")[:-1]] == orders(3000)


def test_pyarrow_infers_the_same_table(cofferdam, lake):
    cofferdam.run({**from_json(cofferdam, lines(orders(500))), "sinks": to_parquet(lake)})
    theirs = pyarrow.json.read_json(cofferdam.folder / "input.json")
    assert pyarrow.parquet.read_table(*lake.glob("*.parquet")).to_pylist() == theirs.to_pylist()


@pytest.mark.parametrize("array", ["false", "true"])
def test_we_read_what_duckdb_writes(cofferdam, lake, array):
    query = """SELECT (18446744073709551615 - i)::UBIGINT AS big, (i / 8)::DECIMAL(18, 3) AS price,
        DATE '2020-02-28' + i::INT AS day, TIMESTAMP '1969-12-31 23:59:59.5' + to_milliseconds(i) AS seen,
        md5(i::TEXT)::UUID AS token, {'a': [i, NULL]} AS nested, MAP {i: 'å'} AS names FROM range(999) t(i)"""
    columns = {
        "big": "uint64",
        "price": "decimal(18,3)",
        "day": "date",
        "seen": "local_timestamp",
        "token": "uuid",
        "nested": "struct<a: list<int64>>",
        "names": "map<int64, text>",
    }
    pipeline = {**from_json(cofferdam, "", columns=columns), "sinks": to_parquet(lake)}
    duck().sql(f"COPY ({query}) TO '{cofferdam.folder}/input.json' (FORMAT json, ARRAY {array})")

    cofferdam.run(pipeline)

    ours = duck().sql(f"FROM '{lake}/*.parquet'").fetchall()
    assert ours == duck().sql(query).fetchall()
    assert isinstance(ours[0][4], uuid.UUID)


def test_a_late_field_and_big_numbers_share_the_files_one_schema(cofferdam, lake):
    late = '{"id": 1, "late": 123456789012345678901234567890.12345678, "big": 18446744073709551616}\n'
    cofferdam.run({**from_json(cofferdam, lines(orders(3000)) + late), "sinks": to_parquet(lake)})
    (file,) = lake.glob("*.parquet")
    last = pyarrow.parquet.read_table(file).to_pylist()[-1]
    assert (last["late"], last["big"]) == (Decimal("123456789012345678901234567890.12345678"), 2**64)


def test_a_pipe_widens_as_its_records_come(cofferdam):
    os.mkfifo(pipe := cofferdam.folder / "pipe")
    run = cofferdam.start({"source": {"file": {"path": "pipe"}}, "decode": {"json": {}}, "sinks": STDOUT})
    with pipe.open("w") as writer:
        print('{"b": 1}', file=writer, flush=True)
        run.until(lambda: run.rows, "the first row")
        print('{"a": "late", "b": [2]}', file=writer)
    assert run.exits(0).stdout == '{"b":1}\n{"b":[2],"a":"late"}\n'


def test_fields_that_are_always_null_or_empty_can_be_stored(cofferdam, tmp_path):
    sinks = {
        f"to_{format}": {"object_store": {"url": tmp_path / format, "format": format, **more}}
        for format, more in [("avro", {}), ("parquet", {}), ("iceberg", {"table": "db.empty"})]
    }
    record = {"id": 1, "none": None, "list": [], "object": {}, "inner": {"none": None}}

    cofferdam.run({**from_json(cofferdam, lines([record])), "sinks": sinks})

    expected = [{**record, "object": "{}"}]
    assert stored(tmp_path / "avro") == expected
    for format in ("parquet", "iceberg"):
        assert parquet_rows(list((tmp_path / format).rglob("*.parquet"))) == expected


def test_a_broken_line_is_a_dead_letter_and_costs_nothing_else(cofferdam, lake):
    good, broken = lines(orders(3000)), '{"id": "cut sho'
    pipeline = {**from_json(cofferdam, f"{good}\n{broken}\r\n{good}"), "sinks": STDOUT}

    run = cofferdam.run({**pipeline, "on_error": {"dead_letter": to_files(lake)["lake"]}})

    assert run.rows == json_lines(good * 2)
    (letter,) = stored(lake)
    assert broken.encode() in letter.values()
    assert 3002 in letter.values()


def test_a_fault_deep_in_an_array_names_its_line(cofferdam):
    records = orders(3000)
    records[2900]["items"] = [{"sku": "x", "n": "many"}]
    text = json.dumps(records, indent=1)
    line = text[: text.index('"many"')].count("\n") + 1
    columns = {"items": "list<struct<n: int32>>"}
    pipeline = {**from_json(cofferdam, text, columns=columns, unknown_fields="ignore"), "sinks": STDOUT}
    cofferdam.run(pipeline, status=1).says(f"line {line},", "items.n", "many", "element 2901")


def test_an_array_cut_short_gives_no_row_whatever_on_error_says(cofferdam):
    source = from_json(cofferdam, json.dumps(orders(3000))[:-1], columns={"id": "int64"})
    run = cofferdam.run({**source, "sinks": STDOUT, "on_error": "skip"}, status=1)
    assert run.says("input.json", "cut short").rows == []


def test_a_field_that_the_schema_lacks_is_warned_of_or_kept(cofferdam):
    (cofferdam.folder / "types").mkdir()
    (cofferdam.folder / "types/id.json").write_text('{"type": "integer"}', encoding="utf-16")
    (cofferdam.folder / "row.json").write_text('{"properties": {"id": {"$ref": "types/id.json"}}}')
    text, options = '{"id": 1, "extra": [2]}\n' * 3, {"schema": "row.json", "import_paths": ["types"]}

    warned = cofferdam.run({**from_json(cofferdam, text, **options), "sinks": STDOUT})
    kept = cofferdam.run({**from_json(cofferdam, text, **options, unknown_fields="keep"), "sinks": STDOUT})

    assert (warned.rows[0], warned.stderr.count('"extra" is not declared')) == ({"id": 1}, 1)
    assert kept.rows[0] == {"id": 1, "_unknown": {"extra": [2]}}


def test_what_we_print_reads_back_with_declared_columns(cofferdam, lake):
    printed = cofferdam.run({**from_typed(cofferdam), "sinks": STDOUT}).stdout
    types = (
        "int64 uint64 float64 decimal(38,8) text bytes date time timestamp list<struct<x:bool>> map<int,text>"
    )
    columns = dict(zip(TYPED.column_names, types.split(), strict=True))
    cofferdam.run({**from_json(cofferdam, printed, columns=columns), "sinks": to_parquet(lake)})
    assert pyarrow.parquet.read_table(*lake.glob("*.parquet")).to_pylist() == TYPED.to_pylist()


def titled(title, **properties):
    return json.dumps({"title": title, "type": "object", "properties": properties})


def serialized(registry, topic, schema, records):
    serializer = JSONSerializer(schema, SchemaRegistryClient({"url": registry.url}))
    return [serializer(record, SerializationContext(topic.name, MessageField.VALUE)) for record in records]


def test_we_read_the_serializers_versions_and_references(cofferdam, kafka, registry, lake):
    topic, number = kafka.create(), {"type": "integer"}
    money = Schema(titled("Money", cents=number), "JSON")
    SchemaRegistryClient({"url": registry.url}).register_schema("money", money)
    references = [SchemaReference("money.json", "money", 1)]
    newer = Schema(titled("Order", id=number, cost={"$ref": "money.json"}), "JSON", references)
    rows = [{"id": n, "cost": {"cents": 2**53 + n} if n % 2 else None} for n in range(2000)]
    old = serialized(registry, topic, titled("Order", id=number), ({"id": row["id"]} for row in rows[::2]))
    new = serialized(registry, topic, newer, rows[1::2])
    topic.send({"value": value} for pair in zip(old, new, strict=True) for value in pair)

    cofferdam.run({**from_json_topic(topic, registry=registry.url), "sinks": to_files(lake)}, "--until-end")

    # The rows before the first of the newer version may have a file of their own.
    assert len(list(lake.glob("*.avro"))) <= 2
    assert sorted(({"cost": None, **row} for row in stored(lake)), key=lambda row: row["id"]) == rows


def test_a_schema_named_in_a_header_is_an_error_that_names_the_framing(cofferdam, kafka, registry):
    topic = kafka.create()
    topic.send([{"value": b"{}", "headers": {"__value_schema_id": b"\1" + bytes(range(16))}}])
    pipeline = {**from_json_topic(topic, registry=registry.url), "sinks": STDOUT}
    cofferdam.run(pipeline, "--until-end", status=1).says("__value_schema_id")


def test_messages_and_their_keys_are_inferred(cofferdam, kafka):
    topic = kafka.create()
    topic.send([{"key": b'"007"', "value": b'{"a": 1}'}, {"key": b'"8"', "value": b'{"a": 2, "b": true}'}])
    pipeline = {**from_json_topic(topic), "key_decode": {"json": {}}, "sinks": STDOUT}
    first, second = cofferdam.run(pipeline, "--until-end").rows
    assert (first["key"], second) == ("007", {"a": 2, "b": True, "key": "8"})


def test_the_deserializer_reads_our_messages_and_so_do_we(cofferdam, kafka, registry, lake):
    topic, encode = kafka.create(), {"json": {"registry": registry.url}}
    sinks = {**to_topic(topic, encode, key="id", key_encode=encode), **STDOUT}

    printed = cofferdam.run({**from_typed(cofferdam), "sinks": sinks}).stdout

    client = SchemaRegistryClient({"url": registry.url})
    deserialize, messages = JSONDeserializer(None, schema_registry_client=client), topic.read()
    values = [deserialize(m.value(), SerializationContext(topic.name, MessageField.VALUE)) for m in messages]
    keys = [deserialize(m.key(), SerializationContext(topic.name, MessageField.KEY)) for m in messages]
    assert values == [json.loads(line) for line in printed.split("\n")[:-1]]
    assert keys == TYPED["id"].to_pylist()

    schema = json.loads(client.get_latest_version(f"{topic.name}-value").schema.schema_str)
    jsonschema.Draft7Validator.check_schema(schema)
    assert not jsonschema.Draft7Validator(schema).is_valid({**values[0], "ratio": "half"})

    cofferdam.run({**from_json_topic(topic, registry=registry.url), "sinks": to_parquet(lake)}, "--until-end")
    assert pyarrow.parquet.read_table(*lake.glob("*.parquet")).to_pylist() == TYPED.to_pylist()
