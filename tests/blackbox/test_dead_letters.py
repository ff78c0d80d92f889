import base64
import io
import json
import uuid

import fastavro
import pytest

from blackbox.stages import (
    EVENT,
    STDOUT,
    assert_each_once,
    events,
    from_rows,
    from_topic,
    ids,
    send_events,
    stored,
    to_files,
    to_iggy,
    to_topic,
)

LAYOUT = {
    "type": "record",
    "name": "row",
    "fields": [
        {"name": "id", "type": {"type": "long", "len": 4}},
        {"name": "text", "type": {"type": "string", "len": 4}},
    ],
}
# Ids from 128 on do not fit.
NARROW = [{"sql": "SELECT CAST(id AS TINYINT) AS id FROM input"}]


@pytest.fixture
def letters(tmp_path):
    return tmp_path / "letters"


def dead_letter(sinks):
    (sink,) = sinks.values()
    return {"on_error": {"dead_letter": sink}}


def from_lines(folder, content, **options):
    (folder / "in.txt").write_bytes(content)
    (folder / "layout.avsc").write_text(json.dumps(LAYOUT))
    return {
        "source": {"file": {"path": "in.txt"}},
        "decode": {"fixed_width": {"layout": "layout.avsc", **options}},
    }


def test_a_decoder_a_transform_and_a_sink_each_leave_a_letter(
    cofferdam, kafka, registry, serdes, clickhouse, letters
):
    topic = kafka.create()
    clickhouse.sql("CREATE TABLE narrow (id UInt8) ENGINE = MergeTree ORDER BY id")
    values = serdes.encode(topic.name, EVENT, events([1, 70_000, 300, 2]))
    values.insert(1, b"\xff not Avro")
    topic.send(
        {"value": value, "key": f"k{n}", "headers": [("h", b"\x00"), ("none", None)], "timestamp": 10**12 + n}
        for n, value in enumerate(values)
    )
    pipeline = {
        **from_topic(topic, registry),
        "transform": [{"sql": "SELECT CAST(id AS SMALLINT) AS id FROM input"}],
        "sinks": {"table": clickhouse.sink("narrow"), "bad": to_files(letters)["lake"]},
        "on_error": {"dead_letter": "bad"},
    }

    run = cofferdam.run(pipeline, "--until-end")

    assert ids(clickhouse.rows("SELECT toInt32(id) AS id FROM narrow")) == [1, 2]
    found = sorted(stored(letters), key=lambda letter: letter["offset"])
    assert [(letter["offset"], letter["value"], letter["key"]) for letter in found] == [
        (n, values[n], b"k%d" % n) for n in (1, 2, 3)
    ]
    assert [letter["stage"] for letter in found] == [
        "decoder `avro`",
        "transform `sql`",
        "sink `table` (`clickhouse`)",
    ]
    assert [letter["column"] for letter in found] == [None, "id", "id"]
    assert "70000" in found[1]["reason"]
    assert "300" in found[2]["reason"]
    assert json.loads(found[2]["row"]) == {"id": 300}
    for letter in found:
        assert (letter["version"], letter["pipeline"], letter["topic"], letter["partition"]) == (
            1,
            "test",
            topic.name,
            0,
        )
        assert letter["headers"] == {"h": b"\x00", "none": None}
        assert round(letter["timestamp"].timestamp() * 1000) == 10**12 + letter["offset"]
    assert topic.committed(topic.name) == [5]
    assert run.summary["sinks"]["bad"]["written"] == 3


def test_one_row_in_a_thousand_goes_to_a_table_of_letters(cofferdam, tmp_path, clickhouse):
    clickhouse.sql("CREATE TABLE t (id UInt16, text String) ENGINE = MergeTree ORDER BY id")
    rows = events([*range(500), -1, *range(500, 999)])
    table = {**clickhouse.sink("t"), **dead_letter({"": clickhouse.sink("letters", create_table=True)})}

    cofferdam.run({**from_rows(tmp_path, EVENT, rows, "deflate"), "sinks": {"table": table}})

    assert clickhouse.count("t") == 999
    (letter,) = clickhouse.rows(
        "SELECT hex(value) AS hex, toInt32(offset) AS record, file, column FROM letters"
    )
    assert fastavro.schemaless_reader(io.BytesIO(bytes.fromhex(letter.pop("hex"))), EVENT) == rows[500]
    assert letter == {"record": 500, "file": "input.avro", "column": "id"}


def test_a_topic_of_letters_gets_the_message_itself(cofferdam, kafka, registry):
    topic = kafka.create()
    target = kafka.create(name=f"{topic.name}.dlq")
    topic.send([{"value": b"junk", "key": b"k", "headers": [("trace", b"7")]}])
    sink = {"kafka": {"brokers": kafka.address, "topic": "{_topic}.dlq"}}

    cofferdam.run({**from_topic(topic, registry), "sinks": STDOUT, **dead_letter({"": sink})}, "--until-end")

    (message,) = target.read()
    headers = dict(message.headers())
    assert (message.value(), message.key(), headers["trace"]) == (b"junk", b"k", b"7")
    assert (headers["cofferdam.topic"], headers["cofferdam.offset"]) == (topic.name.encode(), b"0")
    assert headers["cofferdam.stage"] == b"decoder `avro`"
    assert headers["cofferdam.reason"]


@pytest.mark.parametrize(
    ("encoding", "ending", "options"),
    [
        ("utf-8", "\r\n", {}),
        ("utf-16-le", "\n", {"encoding": "utf-16le"}),
        ("utf-8", "", {"records": "fixed"}),
    ],
    ids=["lines", "utf-16", "fixed"],
)
def test_a_letter_from_a_file_holds_its_record(cofferdam, tmp_path, letters, encoding, ending, options):
    records = [f"{n:04}åäöü" if n % 700 else f"x{n % 1000:03}\u010a\u0a01öü" for n in range(1, 3000)]
    source = from_lines(tmp_path, "".join(record + ending for record in records).encode(encoding), **options)

    run = cofferdam.run({**source, "sinks": STDOUT, **dead_letter(to_files(letters))})

    bad = [700, 1400, 2100, 2800]
    found = sorted(stored(letters), key=lambda letter: letter["offset"])
    assert [letter["value"] for letter in found] == [records[n - 1].encode(encoding) for n in bad]
    assert [letter["line"] for letter in found] == (bad if ending else [None] * 4)
    assert len(run.rows) == 2995


def test_no_position_passes_a_letter_that_is_not_durable(
    cofferdam, kafka, registry, serdes, clickhouse, lake
):
    topic = kafka.create()
    pipeline = {
        **from_topic(topic, registry),
        "transform": NARROW,
        "sinks": to_files(lake, max_wait="100ms"),
        **dead_letter({"": clickhouse.sink("letters", create_table=True)}),
    }
    run = cofferdam.start(pipeline)
    send_events(topic, serdes, [0])
    run.until(lambda: topic.committed(topic.name) == [1], "the first commit")

    with clickhouse.outage():
        send_events(topic, serdes, [1000, 1])
        run.until(lambda: run.stderr.count("trying again") >= 5, "retries")
        assert (ids(stored(lake)), topic.committed(topic.name)) == ([0], [1])
        assert run.kill()
    cofferdam.run(pipeline, "--until-end")

    assert ids(stored(lake)) == [0, 1]
    assert clickhouse.count("letters") == 1


def test_iggy_takes_the_letter_of_a_message_that_it_could_not_hold(cofferdam, kafka, registry, iggy):
    topic, target = kafka.create(), iggy.create(1)
    topic.send([{"value": b"", "key": b"k", "headers": [("long", b"x" * 999)]}])

    cofferdam.run(
        {**from_topic(topic, registry), "sinks": STDOUT, **dead_letter(to_iggy(iggy, target))}, "--until-end"
    )

    (letter,) = [json.loads(message.value) for message in target.read()]
    parts = [base64.b64decode(part) for part in (letter["value"], letter["key"], letter["headers"]["long"])]
    assert parts == [b"", b"k", b"x" * 999]


def test_the_originals_that_a_write_keeps_count_as_its_bytes(
    cofferdam, kafka, registry, serdes, clickhouse, letters
):
    topic = kafka.create()
    send_events(topic, serdes, range(400), text_length=20_000)
    sinks = {
        "table": {**clickhouse.sink("t", create_table=True), "batch": {"max_bytes": "1MB", "max_wait": "1h"}}
    }
    pipeline = {**from_topic(topic, registry), "transform": [{"sql": "SELECT id FROM input"}], "sinks": sinks}

    cofferdam.run({**pipeline, **dead_letter(to_files(letters))}, "--until-end")

    assert clickhouse.count("t") == 400
    assert len(clickhouse.inserts) >= 6


def test_an_outage_makes_no_letter(cofferdam, kafka, registry, serdes, clickhouse, letters):
    topic = kafka.create()
    sinks = {"table": {**clickhouse.sink("t", create_table=True), "batch": {"max_wait": "50ms"}}}
    run = cofferdam.start({**from_topic(topic, registry), "sinks": sinks, **dead_letter(to_files(letters))})
    send_events(topic, serdes, [0])
    run.until(lambda: topic.committed(topic.name) == [1], "the first commit")

    with clickhouse.outage():
        send_events(topic, serdes, range(1, 50))
        run.until(lambda: run.stderr.count("trying again") >= 3, "retries")
    run.until(lambda: topic.committed(topic.name) == [50], "the rest")

    assert run.stop().summary["sinks"]["dead_letters"]["written"] == 0
    assert (clickhouse.count("t"), stored(letters)) == (50, [])


def test_a_letter_that_its_sink_rejects_stops_the_run(cofferdam, kafka, registry):
    topic, small = kafka.create(), kafka.create(config={"max.message.bytes": "2000"})
    topic.send([{"value": b"".join(uuid.uuid4().bytes for _ in range(500))}])
    pipeline = {**from_topic(topic, registry), "sinks": STDOUT, **dead_letter(to_topic(small))}

    cofferdam.run(pipeline, "--until-end", status=1).says("a dead letter was itself rejected")

    assert topic.committed(topic.name) == [0]


def test_a_transform_cannot_drop_a_letter(cofferdam, tmp_path, letters):
    sink = {**to_files(letters)["lake"], "transform": [{"sql": "SELECT * FROM input WHERE line > 1"}]}
    pipeline = {**from_lines(tmp_path, b"oopsoops\n" * 3), "sinks": STDOUT, **dead_letter({"": sink})}
    cofferdam.run(pipeline, status=1).says("must take every one")


def test_letters_of_several_runs_share_a_folder(cofferdam, kafka, registry, serdes, letters):
    topic = kafka.create(2)
    pipeline = {
        **from_topic(topic, registry),
        "transform": NARROW,
        "sinks": STDOUT,
        **dead_letter(to_files(letters)),
    }
    for first in (100, 1000):
        send_events(topic, serdes, range(first, first + 100))
        cofferdam.run(pipeline, "--until-end")

    rejected = [json.loads(letter["row"])["id"] for letter in stored(letters)]
    assert_each_once(rejected, [*range(128, 200), *range(1000, 1100)])


@pytest.mark.parametrize(
    ("rate", "good", "bad", "status"),
    [("1%", 5000, 40, 0), (0.01, 5000, 60, 1), (0.5, 4, 6, 1), (0, 300, 1, 1), (0.01, 30_000, 150, 1)],
    ids=["under", "over", "short", "zero", "bad-turn"],
)
def test_max_error_rate(cofferdam, tmp_path, rate, good, bad, status):
    source = from_lines(tmp_path, b"0001good\n" * good + b"oopsoops\n" * bad)

    run = cofferdam.run(
        {**source, "sinks": STDOUT, "on_error": "skip", "max_error_rate": rate}, status=status
    )

    assert ("max_error_rate" in run.stderr) == bool(status)


def test_too_many_rejects_stop_a_stream_before_it_commits_them(cofferdam, kafka, registry, serdes, letters):
    topic = kafka.create()
    send_events(topic, serdes, range(2000))
    pipeline = {**from_topic(topic, registry), "transform": NARROW, "sinks": STDOUT, "max_error_rate": "5%"}

    cofferdam.run({**pipeline, **dead_letter(to_files(letters))}, status=1).says("max_error_rate", "offset")

    assert topic.committed(topic.name)[0] <= 128 + len(stored(letters)) < 2000


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({"on_error": "dead_letter"}, "say where they go"),
        ({"on_error": {"dead_letter": "otu"}}, "did you mean `out`"),
        ({"on_error": {"dead_letter": "out"}}, "is the only sink"),
        ({"on_error": {"dead_letter": {"stdout": {}, "when": "true"}}}, "must take every letter"),
        ({"on_error": {"dead_letter": {"stdout": {}, "on_error": "skip"}}}, "cannot have `on_error`"),
        ({"max_error_rate": "5"}, "from 0 to 1"),
    ],
)
def test_a_wrong_policy_is_refused(cofferdam, tmp_path, keys, phrase):
    cofferdam.run({**from_lines(tmp_path, b""), "sinks": STDOUT, **keys}, status=2).says(phrase, "line")
