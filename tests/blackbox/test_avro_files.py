"""fastavro reads the files that Cofferdam writes, and the reverse."""

import datetime as dt
import json
from decimal import Decimal
from uuid import UUID

import pytest

from blackbox.stages import (
    EVENT,
    STDOUT,
    assert_same_rows,
    events,
    from_json,
    from_rows,
    from_weblog,
    stored,
    to_files,
)
from blackbox.warehouse import logical
from harness import avro_files
from harness.weblog import Totals

# Cofferdam's name, and the specification's.
CODECS = {
    "none": "null",
    "snappy": "snappy",
    "deflate": "deflate",
    "zstd": "zstandard",
    "bzip2": "bzip2",
    "xz": "xz",
}


POINT = {"type": "record", "name": "Point", "fields": [{"name": "x", "type": ["null", "int"]}]}
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
# A column's type, and two values at its edges.
COLUMNS = {
    "boolean": ("boolean", True, False),
    "int": ("int", -(2**31), 2**31 - 1),
    "long": ("long", -(2**63), 2**63 - 1),
    "float": ("float", -1.5, float("inf")),
    "double": ("double", 5e-324, 1.7976931348623157e308),
    "bytes": ("bytes", b"", bytes(range(256))),
    "string": ("string", "", "\0 å 漢 🦫"),
    "fixed": ({"type": "fixed", "name": "Four", "size": 4}, b"\0\0\0\0", b"\xffabc"),
    "enum": ({"type": "enum", "name": "Suit", "symbols": ["A", "B", "C"]}, "A", "C"),
    "null_first": (["null", "string"], None, ""),
    "null_last": (["long", "null"], 0, None),
    "array": ({"type": "array", "items": {"type": "array", "items": "long"}}, [], [[], [1, -1]]),
    "map": ({"type": "map", "values": POINT}, {}, {"": {"x": None}, "b": {"x": 1}}),
    "record": (["null", "Point"], None, {"x": 7}),
    "decimal": (logical("bytes", "decimal", precision=38, scale=8), Decimal("-0.00000001"), Decimal(10**27)),
    "uuid": (logical("string", "uuid"), UUID(int=0), UUID(int=2**128 - 1)),
    "date": (logical("int", "date"), dt.date(1, 1, 1), dt.date(9999, 12, 31)),
    "time_ms": (logical("int", "time-millis"), dt.time(0), dt.time(23, 59, 59, 999000)),
    "time_us": (logical("long", "time-micros"), dt.time(0), dt.time(23, 59, 59, 999999)),
    "instant_ms": (logical("long", "timestamp-millis"), EPOCH, EPOCH - dt.timedelta(milliseconds=1)),
    "instant_us": (logical("long", "timestamp-micros"), EPOCH, EPOCH + dt.timedelta(20_000, 1, 1)),
    "local_us": (logical("long", "local-timestamp-micros"), dt.datetime(1970, 1, 1), dt.datetime(2020, 7, 9)),
}


@pytest.mark.parametrize(("compression", "codec"), CODECS.items())
def test_fastavro_reads_our_files(cofferdam, lake, weblog, weblog_rows, compression, codec):
    run = cofferdam.run({**from_weblog(weblog), "sinks": to_files(lake, compression)})

    rows = stored(lake)
    assert Totals.of(rows) == weblog.totals
    assert_same_rows(rows, weblog_rows, "Idnr")
    assert {avro_files.codec(file) for file in avro_files.data_files(lake)} == {codec}
    assert run.summary["status"] == "done"
    assert run.summary["read"] == run.summary["sinks"]["lake"]["written"] == weblog.totals.rows


@pytest.mark.parametrize("codec", CODECS.values())
def test_we_read_fastavros_files(cofferdam, codec):
    rows = events(range(30_000))
    run = cofferdam.run({**from_rows(cofferdam.folder, EVENT, rows, codec), "sinks": STDOUT})
    assert run.rows == rows


def test_cat_prints_fastavros_file(cofferdam):
    avro_files.write(cofferdam.folder / "events.avro", EVENT, events(range(100)), "deflate")
    assert cofferdam.spawn("cat", "events.avro").exits(0).rows == events(range(100))


def test_every_type_survives_decoding_and_encoding(cofferdam, lake):
    fields = [{"name": name, "type": column[0]} for name, column in COLUMNS.items()]
    schema = {"type": "record", "name": "Everything", "fields": fields}
    rows = [{name: column[edge] for name, column in COLUMNS.items()} for edge in (1, 2)]

    cofferdam.run({**from_rows(cofferdam.folder, schema, rows), "sinks": to_files(lake)})

    assert stored(lake) == rows


def test_a_type_without_a_namespace_is_not_taken_for_its_namesake(cofferdam):
    types = {
        "outer": {"type": "enum", "name": "Side", "namespace": "", "symbols": ["LEFT", "RIGHT"]},
        "unshadowed": "Side",
        "inner": {"type": "enum", "name": "Side", "symbols": ["RIGHT", "LEFT"]},
        "shadowed": ".Side",
        "inner_again": "n.Side",
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = {"type": "record", "name": "R", "namespace": "n", "fields": fields}
    (cofferdam.folder / "sides.avsc").write_text(json.dumps(schema))
    rows = [dict.fromkeys(types, "LEFT")]
    sinks = {"out": {"stdout": {}, "encode": {"avro": {"schema": "sides.avsc"}}}}
    written = cofferdam.run({**from_json(cofferdam.folder, rows), "sinks": sinks}).stdout_bytes
    (cofferdam.folder / "sides.avro").write_bytes(written)

    assert cofferdam.spawn("cat", "sides.avro").exits(0).rows == rows
    assert b'"unshadowed","type":"Side"' in written
