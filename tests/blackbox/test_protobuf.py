"""Protobuf against protoc, Python's protobuf package and confluent-kafka's serializers."""

import base64
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
    protobuf_to_decimal,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import proto

from blackbox.stages import EVENT, STDOUT, events, from_rows, from_topic, to_files, to_topic
from harness import protobuf_schemas
from harness.messages import schema_id

PROTO3 = 'syntax = "proto3"; package shop;\n'
FILES = {
    "types/money.proto": PROTO3 + "message Money { sint64 cents = 1; }",
    "types/line.proto": PROTO3
    + 'import "types/money.proto"; message Line { string sku = 1; Money cost = 2; }',
    "types/fee.proto": PROTO3 + 'import "types/money.proto"; message Fee { Money cost = 1; }',
    "order.proto": PROTO3
    + """
    import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    import "types/fee.proto"; import "types/line.proto";
    message Order {
      enum State { NEW = 0; PAID = 1; }
      uint64 id = 1; State state = 2; optional string note = 3; bytes token = 4; float ratio = 5;
      repeated sfixed32 sizes = 6; repeated Line lines = 7; map<int32, string> labels = 8;
      oneof payment { Fee fee = 9; bool free = 10; }
      google.protobuf.Timestamp at = 11; google.protobuf.Duration took = 12;
      google.protobuf.Int32Value rank = 13; google.protobuf.Struct extra = 14;
    }""",
}
ORDER = {"schema": "protos/order.proto", "import_paths": ["protos"]}


class Protos:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return f"{self.folder.name}/{name}"

    def compile(self, name):
        return protobuf_schemas.descriptor_set(self.folder, name)

    def message(self, name, text=None, file="order.proto"):
        if text:
            self.write(file, text)
        return protobuf_schemas.message_class(self.compile(file), name)


@pytest.fixture
def protos(cofferdam):
    protos = Protos(cofferdam.folder / "protos")
    for name, text in FILES.items():
        protos.write(name, text)
    return protos


def orders(order, count):
    """Messages, and the rows that they stand for. Every other one is nearly empty."""
    messages, rows = [], []
    for n in range(count):
        message = order(id=n)
        row = {"id": n, "state": "NEW", "token": "", "ratio": 0, "sizes": [], "lines": [], "labels": {}}
        row |= dict.fromkeys(["note", "fee", "free", "at", "took", "rank", "extra"])
        if n % 2:
            line, extra = {"sku": f"å{n}", "cost": {"cents": -n}}, {"a": [1, "two", None, {"b": True}]}
            same = {"id": 2**64 - n, "note": "", "ratio": 0.5, "sizes": [-n, 0], "lines": [line]}
            same |= {"fee": {"cost": {"cents": 0}}} if n % 4 == 1 else {"free": False}
            message = order(**same, state=n % 3, token=b"\xff\0", labels={-n: "x"}, rank={}, extra=extra)
            message.at.FromNanoseconds(1_735_689_600 * 10**9 + n)
            message.took.FromMilliseconds(-1500)
            row |= same | {"state": ["NEW", "PAID", "2"][n % 3], "token": "/wA=", "labels": {str(-n): "x"}}
            row |= {"rank": 0, "extra": extra, "at": f"2025-01-01T00:00:00.{n:09}Z", "took": Decimal("-1.5")}
        messages.append(message)
        rows.append(row)
    return messages, rows


def from_stream(cofferdam, messages, options):
    with (cofferdam.folder / "input.pb").open("wb") as file:
        for message in messages:
            proto.serialize_length_prefixed(message, file)
    return {"source": {"file": {"path": "input.pb"}}, "decode": {"protobuf": options}}


def context(topic):
    return SerializationContext(topic.name, MessageField.VALUE)


def send(topic, registry, messages):
    client = SchemaRegistryClient({"url": registry.url})
    settings = {"subject.name.strategy.type": "RECORD"}
    serializers = {
        kind: ProtobufSerializer(kind, client, settings) for kind in dict.fromkeys(map(type, messages))
    }
    topic.send({"value": serializers[type(message)](message, context(topic))} for message in messages)


def receive(topic, registry, kind):
    deserializer = ProtobufDeserializer(kind, {}, SchemaRegistryClient({"url": registry.url}))
    return [deserializer(message.value(), context(topic)) for message in topic.read()]


def consume(cofferdam, topic, registry, status=0, **more):
    pipeline = {**from_topic(topic), "decode": {"protobuf": {"registry": registry.url}}, "sinks": STDOUT}
    return cofferdam.run(pipeline | more, "--until-end", status=status)


def test_we_read_a_delimited_file_of_several_chunks(cofferdam, protos):
    messages, rows = orders(protos.message("shop.Order"), 6000)
    assert cofferdam.run({**from_stream(cofferdam, messages, ORDER), "sinks": STDOUT}).rows == rows


def test_a_descriptor_set_from_protoc_reads_the_same(cofferdam, protos):
    (cofferdam.folder / "order.desc").write_bytes(protos.compile("order.proto"))
    messages, rows = orders(protos.message("shop.Order"), 8)
    pipeline = from_stream(cofferdam, messages, {"schema": "order.desc"})
    assert cofferdam.run({**pipeline, "sinks": STDOUT}).rows == rows


def test_proto2_has_defaults_groups_and_extensions(cofferdam, protos):
    text = """syntax = "proto2";
        message Old {
          required int32 id = 1; optional string unit = 2 [default = "kg"]; optional bytes raw = 3;
          repeated group Part = 4 { optional double share = 1; }
          extensions 100 to 199;
        }
        extend Old { optional sint32 offset = 100; }"""
    old = protos.message("Old", text, "old.proto")
    full = old(id=1, unit="", raw=b"a", part=[{"share": 0.25}, {}])
    full.Extensions[old.DESCRIPTOR.file.extensions_by_name["offset"]] = -9
    pipeline = from_stream(cofferdam, [full, old(id=2)], {"schema": "protos/old.proto"})
    assert cofferdam.run({**pipeline, "sinks": STDOUT}).rows == [
        {"id": 1, "unit": "", "raw": "YQ==", "part": [{"share": 0.25}, {"share": None}], "offset": -9},
        {"id": 2, "unit": "kg", "raw": None, "part": [], "offset": None},
    ]


@pytest.mark.parametrize("form", ["new.proto", "new.desc"])
def test_editions_are_refused_by_name(cofferdam, protos, form):
    protos.write("new.proto", 'edition = "2023"; message New { int32 n = 1; }')
    (protos.folder / "new.desc").write_bytes(protos.compile("new.proto"))
    pipeline = from_stream(cofferdam, [], {"schema": f"protos/{form}"})
    cofferdam.run({**pipeline, "sinks": STDOUT}, status=2).says("editions are not supported")


def test_unknown_fields_warn_or_are_kept(cofferdam, protos):
    message = protos.message("shop.Order")(id=1, note="new")
    older = {"schema": protos.write("older.proto", PROTO3 + "message Order { uint64 id = 1; }")}
    run = cofferdam.run({**from_stream(cofferdam, [message], older), "sinks": STDOUT})
    assert run.says("field 3 of `shop.Order` is not in the schema").rows == [{"id": 1}]
    run = cofferdam.run(
        {**from_stream(cofferdam, [message], {**older, "unknown_fields": "keep"}), "sinks": STDOUT}
    )
    assert run.rows == [{"id": 1, "_unknown_fields": base64.b64encode(b"\x1a\x03new").decode()}]


def test_the_deepest_message_fits_the_sandboxs_stack(cofferdam, protos):
    schema = protos.write("chain.proto", PROTO3 + "message Link { Link next = 1; }")
    messages = [b""]
    for _ in range(201):
        size = len(messages[-1])
        messages.append(
            b"\x0a" + bytes([size] if size < 128 else [size & 127 | 128, size >> 7]) + messages[-1]
        )
    framed = (len(message).to_bytes(4, "big") + message for message in messages[-2:])
    (cofferdam.folder / "input.bin").write_bytes(b"".join(framed))
    source = {"file": {"path": "input.bin", "framing": "length_prefixed"}}
    sinks = {**STDOUT, "again": {"object_store": {"url": "out", "format": "avro"}}}
    run = cofferdam.run(
        {"source": source, "decode": {"protobuf": {"schema": schema}}, "sinks": sinks, "on_error": "skip"}
    )
    assert [json.dumps(row).count("next") for row in run.says("nested over 200 deep").rows] == [201]


def test_python_reads_the_file_that_we_write(cofferdam, protos):
    order = protos.message("shop.Order")
    messages, _ = orders(order, 500)
    sinks = {"out": {"stdout": {}, "encode": {"protobuf": ORDER}}}
    run = cofferdam.run({**from_stream(cofferdam, messages, ORDER), "sinks": sinks})
    file = io.BytesIO(run.stdout_bytes)
    assert list(iter(lambda: proto.parse_length_prefixed(order, file), None)) == messages


def test_we_read_the_serializers_messages_with_a_diamond_of_references(cofferdam, protos, kafka, registry):
    topic, (messages, rows) = kafka.create(), orders(protos.message("shop.Order"), 500)
    send(topic, registry, messages)
    assert "types/money.proto" in registry.schemas.subjects
    assert consume(cofferdam, topic, registry).rows == rows


def test_indexes_name_one_of_several_types_in_a_topic(cofferdam, protos, kafka, registry):
    inner = "map<int32, int32> m = 2; message A { int32 n = 1; } message B { int32 n = 1; }"
    protos.write(
        "many.proto", PROTO3 + "".join(f"message T{n} {{ int32 n = 1; {inner} }}" for n in range(70))
    )
    names, topic = ["shop.T0", "shop.T2", "shop.T1.A", "shop.T64", "shop.T69.B"], kafka.create()
    send(topic, registry, [protos.message(name, file="many.proto")(n=n) for n, name in enumerate(names)])
    run = consume(cofferdam, topic, registry, transform=[{"sql": "SELECT _type AS name, n FROM input"}])
    assert run.rows == [{"name": name, "n": n} for n, name in enumerate(names)]


def test_two_alternating_versions_share_a_file(cofferdam, protos, kafka, registry, lake):
    old = protos.message("shop.E", PROTO3 + "message E { int32 id = 1; }", "e.proto")
    new = protos.message("shop.E", PROTO3 + "message E { int32 id = 1; string note = 2; }", "e.proto")
    topic = kafka.create()
    send(topic, registry, [new(id=n, note="new") if n % 2 else old(id=n) for n in range(2000)])
    run = consume(cofferdam, topic, registry, sinks={**STDOUT, **to_files(lake)})
    assert [(row["id"], row.get("note")) for row in run.rows] == [
        (n, "new" if n % 2 else None) for n in range(2000)
    ]
    # The rows before the first of the newer version may have a file of their own.
    assert len(list(lake.glob("*.avro"))) in (1, 2)


def test_a_schema_named_in_a_header_is_an_error_that_names_the_framing(cofferdam, kafka, registry):
    topic = kafka.create()
    topic.send([{"value": b"\x08\x01", "headers": {"__value_schema_id": b"\1" + bytes(range(17))}}])
    consume(cofferdam, topic, registry, status=1).says("__value_schema_id")


def test_the_deserializer_reads_what_we_write_with_the_latest_schema(cofferdam, protos, kafka, registry):
    order, topic = protos.message("shop.Order"), kafka.create()
    messages, _ = orders(order, 100)
    send(kafka.create(), registry, messages[:1])
    encode = {"protobuf": {"registry": registry.url, "use": "latest", "subject_strategy": "record"}}
    cofferdam.run({**from_stream(cofferdam, messages, ORDER), "sinks": to_topic(topic, encode)})
    assert receive(topic, registry, order) == messages


def test_the_deserializer_reads_what_we_write_with_a_derived_schema(cofferdam, protos, kafka, registry):
    types = {
        "net price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "day": {"type": "int", "logicalType": "date"},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "maybe": ["null", "long"],
        "grid": {"type": "array", "items": {"type": "array", "items": "int"}},
        "by_name": {"type": "map", "values": EVENT},
    }
    schema = {
        "type": "record",
        "name": "shop.Sale",
        "fields": [{"name": n, "type": t} for n, t in types.items()],
    }
    values = [Decimal("-1.28"), date(2024, 2, 29), datetime(1, 1, 1, 0, 0, 0, 5, UTC), None, [[1], []]]
    row, topic = dict(zip(types, [*values, {"k": events([3])[0]}], strict=True)), kafka.create()
    sinks = to_topic(topic, {"protobuf": {"registry": registry.url}})
    cofferdam.run({**from_rows(cofferdam.folder, schema, [row]), "sinks": sinks})

    text = registry.schemas.by_id(str(schema_id(topic.read()[0].value())))["schema"]
    (sale,) = receive(topic, registry, protos.message("shop.Sale", text, "sale.proto"))
    day, grid = date(sale.day.year, sale.day.month, sale.day.day), [list(inner.values) for inner in sale.grid]
    maybe = sale.maybe if sale.HasField("maybe") else None
    assert [protobuf_to_decimal(sale.net_price), day, sale.at.ToDatetime(UTC), maybe, grid] == values
    assert (sale.by_name["k"].id, sale.by_name["k"].text) == (3, "händelse 3")


def test_a_given_schema_is_registered_and_a_value_that_it_cannot_hold_is_rejected(
    cofferdam, protos, kafka, registry
):
    text = PROTO3 + "message First {} message Outer { message Event { string text = 1; uint32 id = 2; } }"
    event, topic = protos.message("shop.Outer.Event", text, "event.proto"), kafka.create()
    encode = {"protobuf": {"registry": registry.url, "schema": "protos/event.proto", "message": "Event"}}
    pipeline = {**from_rows(cofferdam.folder, EVENT, events([1, -2, 3])), "sinks": to_topic(topic, encode)}
    cofferdam.run({**pipeline, "on_error": "skip"}).says("cannot be held exactly by the type uint32")
    assert receive(topic, registry, event) == [event(**row) for row in events([1, 3])]


def test_messages_without_a_schema_are_refused(cofferdam, kafka):
    sinks = to_topic(kafka.create(), {"protobuf": {}})
    run = cofferdam.run({**from_rows(cofferdam.folder, EVENT, events([1])), "sinks": sinks}, status=2)
    run.says("`schema` or `registry` is needed")


def test_a_well_known_import_needs_no_reference_and_gives_a_timestamp_column(
    cofferdam, kafka, registry, lake
):
    text = (
        PROTO3 + 'import "google/protobuf/timestamp.proto"; message E { google.protobuf.Timestamp at = 1; }'
    )
    topic = kafka.create()
    prefix = b"\0" + registry.register(f"{topic.name}-value", text, "PROTOBUF").to_bytes(4, "big") + b"\0"
    # Five seconds and seven nanoseconds.
    topic.send([{"value": prefix + b"\x0a\x04\x08\x05\x10\x07"}])
    consume(cofferdam, topic, registry, sinks={"lake": {"object_store": {"url": lake, "format": "parquet"}}})

    [column] = pq.read_table(*lake.glob("*.parquet")).columns
    assert (column.type, column.cast(pa.int64()).to_pylist()) == (pa.timestamp("ns", "UTC"), [5_000_000_007])
