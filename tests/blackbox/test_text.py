"""The `text` and `raw` connectors, against Python's codecs and Kafka's own client."""

import base64
import datetime as dt
import random

import pytest

from blackbox.stages import EVENT, STDOUT, from_rows, from_topic, to_topic

# Several chunks, in any encoding.
LINES = [f" Växjö {number}\t€" if number % 7 else "" for number in range(50_000)]


def from_file(connector, **options):
    return {"source": {"file": {"path": "input"}}, "decode": {connector: options}}


def to_stdout(connector, **options):
    return {"out": {"stdout": {}, "encode": {connector: options}}}


@pytest.mark.parametrize(
    ("codec", "ending", "options"),
    [
        ("utf-8", "\n", {}),
        ("utf-8-sig", "\r\n", {}),
        ("utf-16", "\r\n", {}),
        ("utf-16-be", "\n", {"encoding": "utf-16be"}),
        ("cp1252", "\r\n", {"encoding": "windows-1252"}),
    ],
)
def test_lines_in_any_encoding_become_utf8(cofferdam, codec, ending, options):
    (cofferdam.folder / "input").write_bytes(ending.join(LINES).encode(codec))
    run = cofferdam.run({**from_file("text", **options), "sinks": to_stdout("text")})
    assert run.stdout_bytes.decode().split("\n") == [*LINES, ""]


def test_a_bad_line_is_named_by_its_number(cofferdam):
    (cofferdam.folder / "input").write_bytes("\n".join(LINES).encode() + b"\n\xe5\nlast\n")
    run = cofferdam.run({**from_file("text"), "sinks": STDOUT, "on_error": "skip"})
    assert run.rows == [{"text": line} for line in [*LINES, "last"]]
    run.says("line 50001", "`encoding`")


def test_a_line_break_in_a_value_cannot_forge_a_line(cofferdam):
    source = from_rows(cofferdam.folder, EVENT, [{"id": 1, "text": "a\nb"}, {"id": 2, "text": "c"}])
    cofferdam.run({**source, "sinks": to_stdout("text")}, status=(1, 2)).says("`column`")
    run = cofferdam.run({**source, "sinks": to_stdout("text", column="text"), "on_error": "skip"})
    assert run.says("line break").stdout_bytes == b"c\n"


def test_other_types_are_spelt_as_in_json(cofferdam):
    day = {"name": "day", "type": {"type": "int", "logicalType": "date"}}
    source = from_rows(cofferdam.folder, {**EVENT, "fields": [day]}, [{"day": dt.date(2020, 7, 9)}])
    assert cofferdam.run({**source, "sinks": to_stdout("text")}).stdout_bytes == b"2020-07-09\n"


@pytest.mark.parametrize(
    ("connector", "values"), [("text", ["två\r\nrader\n".encode(), b""]), ("raw", [bytes(range(256)), b""])]
)
def test_messages_pass_through_a_column_unchanged(cofferdam, kafka, connector, values):
    source, mirror = kafka.create(), kafka.create()
    source.send({"value": value} for value in values)
    stage = {connector: {}}
    cofferdam.run({**from_topic(source), "decode": stage, "sinks": to_topic(mirror, stage)}, "--until-end")
    assert [message.value() for message in mirror.read()] == values


def test_a_whole_file_is_one_raw_record(cofferdam):
    data = random.Random(1).randbytes(1_500_000)
    (cofferdam.folder / "input").write_bytes(data)
    run = cofferdam.run({**from_file("raw", column="body"), "sinks": STDOUT})
    assert run.rows == [{"body": base64.b64encode(data).decode()}]
    assert cofferdam.run({**from_file("raw"), "sinks": to_stdout("raw")}).stdout_bytes == data
