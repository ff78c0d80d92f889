"""One set of rows in every format, as other programs write and read it."""

import csv
import io
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass

import fastavro
import flatbuffers
import pyarrow
import pyarrow.parquet
from flatbuffers.number_types import Int32Flags, Int64Flags
from google.protobuf import proto

from blackbox.warehouse import record
from harness.protobuf_schemas import descriptor_set, message_class

NAMES = ["plain", "Åsa Öberg", 'a, "b"; c', "007", "née\\n"]
ROWS = [
    {"id": (2**53 + number) * (-1) ** number, "name": NAMES[number % 5], "till": number - 40}
    for number in range(300)
]
COLUMNS = {"id": "int64", "name": "text", "till": "int32"}
AVRO = record(id="long", name="string", till="int")
SCHEMAS = {
    "row.avsc": json.dumps(AVRO),
    "row.proto": 'syntax = "proto3"; message Row { int64 id = 1; string name = 2; sint32 till = 3; }',
    "row.fbs": "table Row { id: long; name: string; till: int; } root_type Row;",
    "layout.avsc": json.dumps(
        record(
            id={"type": "long", "len": 20}, name={"type": "string", "len": 12}, till={"type": "int", "len": 5}
        )
    ),
    "row.cpy": """\
       01  A-ROW.
           05  ID-NO PIC S9(18) COMP.
           05  NAME  PIC X(12).
           05  TILL  PIC S9(5) COMP-3.
""",
}
JOINED = "id || '|' || name || '|' || till"


@dataclass(frozen=True)
class Format:
    """`after` makes the three columns of its decoder's, and `before` makes its encoder's of them."""

    decode: dict
    encode: dict
    to_message: Callable | None
    from_message: Callable | None
    to_file: Callable | None
    from_file: Callable | None
    after: str = "SELECT id, name, till FROM input"
    before: str = "SELECT * FROM input"
    # Where messages need other options than files.
    decode_messages: dict | None = None
    encode_messages: dict | None = None


def typed(cells):
    return {"id": int(cells[0]), "name": cells[1], "till": int(cells[2])}


def of_lines(to_message, from_message):
    return (
        to_message,
        from_message,
        lambda rows: b"".join(to_message(row) + b"\n" for row in rows),
        lambda file: [from_message(line) for line in file.splitlines()],
    )


def written(write):
    write(out := io.BytesIO())
    return out.getvalue()


def avro():
    bare = {"avro": {"schema": "row.avsc"}}
    return Format(
        {"avro": {}},
        {"avro": {}},
        lambda row: written(lambda out: fastavro.schemaless_writer(out, AVRO, row)),
        lambda message: fastavro.schemaless_reader(io.BytesIO(message), AVRO),
        lambda rows: written(lambda out: fastavro.writer(out, AVRO, rows)),
        lambda file: list(fastavro.reader(io.BytesIO(file))),
        decode_messages=bare,
        encode_messages=bare,
    )


def parquet():
    return Format(
        {"parquet": {}},
        {"parquet": {}},
        None,
        None,
        lambda rows: written(lambda out: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), out)),
        lambda file: pyarrow.parquet.read_table(io.BytesIO(file)).to_pylist(),
    )


def comma_separated():
    def table(*records):
        csv.writer(out := io.StringIO()).writerows(records)
        return out.getvalue().encode()

    return Format(
        {"csv": {}},
        {"csv": {}},
        lambda row: table(row.values()),
        lambda message: typed(next(csv.reader([message.decode()]))),
        lambda rows: table(COLUMNS, *(row.values() for row in rows)),
        lambda file: [
            typed([row[name] for name in COLUMNS]) for row in csv.DictReader(io.StringIO(file.decode()))
        ],
        decode_messages={"csv": {"columns": COLUMNS}},
    )


def protobuf(folder):
    message = message_class(descriptor_set(folder, "row.proto"), "Row")

    def plain(parsed):
        return {name: getattr(parsed, name) for name in COLUMNS}

    def from_file(file):
        stream = io.BytesIO(file)
        return [plain(parsed) for parsed in iter(lambda: proto.parse_length_prefixed(message, stream), None)]

    stage = {"protobuf": {"schema": "row.proto", "message": "Row"}}
    return Format(
        stage,
        stage,
        lambda row: message(**row).SerializeToString(),
        lambda data: plain(message.FromString(data)),
        lambda rows: written(
            lambda out: [proto.serialize_length_prefixed(message(**row), out) for row in rows]
        ),
        from_file,
    )


def flat():
    def build(row, finish=flatbuffers.Builder.Finish):
        builder = flatbuffers.Builder()
        name = builder.CreateString(row["name"])
        builder.StartObject(3)
        builder.PrependInt64Slot(0, row["id"], 0)
        builder.PrependUOffsetTRelativeSlot(1, name, 0)
        builder.PrependInt32Slot(2, row["till"], 0)
        finish(builder, builder.EndObject())
        return bytes(builder.Output())

    def read(data, start=0):
        table = flatbuffers.Table(bytearray(data), start + struct.unpack_from("<I", data, start)[0])
        name = table.String(table.Pos + table.Offset(6)).decode()
        return {"id": table.GetSlot(4, 0, Int64Flags), "name": name, "till": table.GetSlot(8, 0, Int32Flags)}

    def from_file(file):
        while file:
            yield read(file, 4)
            file = file[4 + struct.unpack_from("<I", file)[0] :]

    def to_file(rows):
        return b"".join(build(row, flatbuffers.Builder.FinishSizePrefixed) for row in rows)

    stage = {"flatbuffers": {"schema": "row.fbs"}}
    return Format(stage, stage, build, read, to_file, lambda file: list(from_file(file)))


def fixed_width():
    def read(line):
        text = line.decode()
        assert len(text) == 37
        return typed([text[:20], text[20:32].rstrip(), text[32:]])

    stage = {"fixed_width": {"layout": "layout.avsc"}}
    return Format(
        stage, stage, *of_lines(lambda row: "{id:20}{name:12}{till:5}".format(**row).encode(), read)
    )


def copybook():
    def write(row):
        packed = bytes.fromhex(f"{abs(row['till']):05}{'d' if row['till'] < 0 else 'c'}")
        return struct.pack(">q", row["id"]) + row["name"].ljust(12).encode("cp037") + packed

    def read(data):
        number, name, packed = struct.unpack(">q12s3s", data)
        return typed(
            [number, name.decode("cp037").rstrip(), {"c": "+", "d": "-"}[packed.hex()[5]] + packed.hex()[:5]]
        )

    stage = {"fixed_width": {"copybook": "row.cpy", "encoding": "cp037", "records": "fixed"}}
    return Format(
        stage,
        stage,
        write,
        read,
        lambda rows: b"".join(map(write, rows)),
        lambda file: [read(file[start : start + 23]) for start in range(0, len(file), 23)],
        after="SELECT ID_NO::BIGINT AS id, NAME AS name, TILL::INTEGER AS till FROM input",
        before='SELECT id AS "ID_NO", name AS "NAME", till AS "TILL" FROM input',
    )


def one_column(name, as_text, before):
    def part(number):
        return f"split_part({as_text}, '|', {number})"

    lines = of_lines(
        lambda row: "{id}|{name}|{till}".format(**row).encode(), lambda line: typed(line.decode().split("|"))
    )
    return Format(
        {name: {}},
        {name: {}},
        # A raw file is one record.
        *(lines if name == "text" else (*lines[:2], None, None)),
        after=f"SELECT {part(1)}::BIGINT AS id, {part(2)} AS name, {part(3)}::INTEGER AS till FROM input",
        before=f"SELECT {before} AS joined FROM input",
    )


def all_formats(folder):
    """Writes the schemas into the folder."""
    for name, text in SCHEMAS.items():
        (folder / name).write_text(text)
    return {
        "avro": avro(),
        "parquet": parquet(),
        "json": Format(
            {"json": {}}, {"json": {}}, *of_lines(lambda row: json.dumps(row).encode(), json.loads)
        ),
        "csv": comma_separated(),
        "protobuf": protobuf(folder),
        "flatbuffers": flat(),
        "fixed_width": fixed_width(),
        "copybook": copybook(),
        "text": one_column("text", "text", JOINED),
        "raw": one_column("raw", "decode(value)", f"encode({JOINED})"),
    }
