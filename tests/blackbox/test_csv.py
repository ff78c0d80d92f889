"""Python's csv, DuckDB, pandas and pyarrow write what Cofferdam reads, and the reverse."""

import csv
import datetime as dt
import io
import json
import random
import subprocess
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

from blackbox.program import json_lines
from blackbox.stages import STDOUT, from_rows, from_topic, stored, to_files, to_topic

PIECES = ["plain text", "å漢🦫", ",", ";", '"', "\n", "\r\n", " ", "\t", "\\", "'"]


def sample_table(count):
    """Many rows have a quoted line break, so some straddle any boundary between reads."""
    rng = random.Random(4180)

    def column(kind, make):
        return pa.array([make() if rng.random() < 0.9 else None for _ in range(count)], kind)

    start = dt.datetime(2001, 1, 1)
    return pa.table(
        {
            "id": pa.array(range(count), pa.int64()),
            "note": column(pa.string(), lambda: "x" + "".join(rng.choices(PIECES, k=rng.randrange(12)))),
            "big": column(pa.int64(), lambda: rng.randrange(-(2**63), 2**63)),
            "ratio": column(pa.float64(), lambda: rng.uniform(-1, 1) * 10 ** rng.randrange(-9, 12)),
            "flag": column(pa.bool_(), lambda: rng.random() < 0.5),
            "day": column(pa.date32(), lambda: start.date() + dt.timedelta(rng.randrange(9000))),
            "at": column(pa.timestamp("us"), lambda: start + dt.timedelta(0, 0, rng.randrange(10**15))),
        }
    )


TABLE = sample_table(8000)
ROWS = TABLE.to_pylist()
AVRO_TYPES = {
    "id": "long",
    "note": "string",
    "big": "long",
    "ratio": "double",
    "flag": "boolean",
    "day": {"type": "int", "logicalType": "date"},
    "at": {"type": "long", "logicalType": "local-timestamp-micros"},
}


def from_csv(path="input.csv", **options):
    return {"source": {"file": {"path": path}}, "decode": {"csv": options}}


def through_avro(cofferdam, lake, **options):
    cofferdam.run({**from_csv(**options), "sinks": to_files(lake)})
    return sorted(stored(lake), key=lambda row: row["id"])


def encoded(cofferdam, types, rows, **options):
    fields = [{"name": name, "type": ["null", kind]} for name, kind in types.items()]
    source = from_rows(cofferdam.folder, {"type": "record", "name": "Row", "fields": fields}, rows)
    run = cofferdam.run({**source, "sinks": {"out": {"stdout": {}, "encode": {"csv": options}}}})
    return run.stdout_bytes


def by_python(path, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, TABLE.column_names, **dialect)
        writer.writeheader()
        writer.writerows(ROWS)


WRITERS = {
    "python": by_python,
    "python_quoting_all": lambda path: by_python(path, "utf-8-sig", delimiter="|", quoting=csv.QUOTE_ALL),
    "python_utf16_tabs": lambda path: by_python(path, "utf-16", delimiter="\t"),
    "python_backslashes": lambda path: by_python(
        path, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL
    ),
    "duckdb": lambda path: duckdb.from_arrow(TABLE).write_csv(str(path)),
    "pyarrow": lambda path: pyarrow.csv.write_csv(TABLE, path),
    "pandas_decimal_comma": lambda path: TABLE.to_pandas(integer_object_nulls=True).to_csv(
        path, sep=";", decimal=",", index=False
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_another_writers_file_is_inferred(cofferdam, lake, writer):
    WRITERS[writer](cofferdam.folder / "input.csv")
    assert through_avro(cofferdam, lake) == ROWS


def test_declared_columns_are_exact(cofferdam, lake):
    rows = [{"id": 2**64 - 1, "price": Decimal("-" + "9" * 30 + ".00000001"), "city": "Łódź"}]
    (cofferdam.folder / "input.csv").write_text(
        "city;ID;price\n{city};{id};{price}\n".format(**rows[0]), "cp1250"
    )
    columns = {"id": "uint64", "price": "decimal(38,8)", "city": "text"}
    assert through_avro(cofferdam, lake, columns=columns, encoding="windows-1250") == rows


def test_other_readers_read_the_output(cofferdam):
    path = cofferdam.folder / "output.csv"
    path.write_bytes(encoded(cofferdam, AVRO_TYPES, ROWS))
    assert duckdb.read_csv(str(path)).to_arrow_table().to_pylist() == ROWS
    parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
    convert = pyarrow.csv.ConvertOptions(column_types=TABLE.schema, strings_can_be_null=True)
    assert pyarrow.csv.read_csv(path, parse_options=parse, convert_options=convert).to_pylist() == ROWS
    with path.open(newline="", encoding="utf-8") as file:
        assert [row["note"] for row in csv.DictReader(file)] == [row["note"] or "" for row in ROWS]


def test_pandas_reads_a_continental_file(cofferdam):
    output = encoded(
        cofferdam, AVRO_TYPES, ROWS, separator=";", decimal_mark=",", line_ending="crlf", bom=True
    )
    assert output.startswith(b"\xef\xbb\xbfid;note;big;ratio;flag;day;at\r\n")
    frame = pd.read_csv(io.BytesIO(output), sep=";", decimal=",")
    assert pa.array(frame["ratio"]).to_pylist() == TABLE["ratio"].to_pylist()


def test_awkward_values_pass_the_read_back(cofferdam):
    tags = {"type": "array", "items": {"type": "map", "values": "string"}}
    types = {
        "text": "string",
        "n": "int",
        "nan": "double",
        "far": AVRO_TYPES["day"],
        "raw": "bytes",
        "tags": tags,
    }
    values = [
        ["=1+1", -1, -float("nan"), 2**31 - 1, b"\xf8", [{"k": "a,b"}]],
        ["", 0, float("-inf"), -(2**31), b"", []],
        [None] * 6,
    ]
    rows = [dict(zip(types, row, strict=True)) for row in values]
    _, first, second, third = csv.reader(io.StringIO(encoded(cofferdam, types, rows).decode()))
    assert first[:5] == ["'=1+1", "-1", "NaN", "+5881580-07-11", "'+A=="]
    assert [json.loads(first[5]), json.loads(second[5])] == [[{"k": "a,b"}], []]
    assert third == [""] * 6
    assert encoded(cofferdam, {"text": "string"}, rows, formula_guard=False) == b'text\n=1+1\n""\n""\n'


def test_ragged_rows_reach_the_dead_letters_whole(cofferdam, lake):
    (cofferdam.folder / "input.csv").write_bytes(b'a,b\n1,"x\ny"\n2,"p\nq",r\n\n3,z\n')
    dead = {"dead_letter": to_files(lake)["lake"]}
    run = cofferdam.run({**from_csv(), "sinks": STDOUT, "on_error": dead})
    assert run.rows == [{"a": 1, "b": "x\ny"}, {"a": 3, "b": "z"}]
    [letter] = stored(lake)
    assert (letter["line"], letter["value"]) == (4, b'2,"p\nq",r')


def test_a_pipe_rejects_what_its_start_did_not_foretell(binary, cofferdam):
    text = "id,note\n" + f"1,{'x' * 200}\n" * 6000 + "007,late\n"
    (cofferdam.folder / "input.csv").write_text(text)
    assert cofferdam.run({**from_csv(), "sinks": STDOUT}).rows[-1] == {"id": "007", "note": "late"}

    pipeline = cofferdam.folder / "pipe.yaml"
    pipeline.write_text(json.dumps({**from_csv("-"), "sinks": STDOUT, "on_error": "skip"}))
    piped = subprocess.run([binary, "run", pipeline], input=text, capture_output=True, text=True, check=True)
    assert [row["id"] for row in json_lines(piped.stdout)] == [1] * 6000
    assert "line 6002" in piped.stderr
    assert "`columns`" in piped.stderr


def test_messages_are_one_row_each(cofferdam, kafka):
    source, sink = kafka.create(), kafka.create()
    source.send({"value": value} for value in [b'1,"a,\nb"\r\n', b"2,", b"-3,=c"])
    decode = {"csv": {"columns": {"id": "int64", "note": "text"}}}
    sinks = to_topic(sink, {"csv": {"separator": ";"}}, key="id", key_encode={"csv": {}})
    cofferdam.run({**from_topic(source), "decode": decode, "sinks": sinks}, "--until-end")
    sent = [(message.key(), message.value()) for message in sink.read()]
    assert sent == [(b"1", b'1;"a,\nb"'), (b"2", b"2;"), (b"-3", b"-3;'=c")]


def test_dead_letters_are_replayed_only_with_what_their_file_had_settled(cofferdam, tmp_path):
    (tmp_path / "a.csv").write_text("qty;id\n1;10\n300;11\n")
    pipeline = {
        "source": {"file": {"path": "a.csv"}},
        "sinks": {"out": "stdout"},
        "on_error": {"dead_letter": {"object_store": {"url": "letters", "format": "avro"}}},
    }

    def replay(**options):
        return cofferdam.start({**pipeline, "decode": {"csv": options}}, "--dead-letters", command="replay")

    cofferdam.run({**pipeline, "decode": {"csv": {"columns": {"id": "int64", "qty": "int8"}}}})
    replay(columns={"id": "int64", "qty": "int32"}).exits(2).says("`header: false`", "`separator`")
    dialect = {"header": False, "separator": ";", "decimal_mark": ",", "encoding": "utf-8"}
    assert replay(columns={"qty": "int32", "id": "int64"}, **dialect).exits(0).rows == [
        {"qty": 300, "id": 11}
    ]
