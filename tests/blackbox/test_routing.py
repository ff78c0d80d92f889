"""`when`, a sink's own transform, the source's metadata, and expressions in keys and folders."""

import base64
import json
from urllib.parse import unquote

import pytest

from blackbox.stages import (
    EVENT,
    JSON,
    STDOUT,
    events,
    from_rows,
    from_topic,
    from_weblog,
    ids,
    send_events,
    stored,
    to_files,
    to_topic,
)
from harness import avro_files


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "namespace": "shop",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def into(folder, **beside):
    return {**to_files(folder)["lake"], **beside}


def partitioned(folder, *expressions):
    return {"lake": {"object_store": {"url": folder, "format": "avro", "partition_by": expressions}}}


def test_when_comes_before_the_sinks_own_transform(cofferdam, tmp_path):
    sinks = {
        "even": into("even", when="id % 2 = 0", transform=[{"sql": "SELECT id + 1 AS id FROM input"}]),
        "null": into("null", when="CASE WHEN id < 3 THEN true END"),
        "all": into("all"),
    }

    run = cofferdam.run({**from_rows(tmp_path, EVENT, events(range(10))), "sinks": sinks})

    assert stored(tmp_path / "even") == [{"id": n} for n in (1, 3, 5, 7, 9)]
    assert (ids(stored(tmp_path / "null")), len(stored(tmp_path / "all"))) == ([0, 1, 2], 10)
    assert {name: sink["filtered"] for name, sink in run.summary["sinks"].items()} == {
        "even": 5,
        "null": 7,
        "all": 0,
    }


def test_a_condition_is_checked_before_any_row_moves(cofferdam, tmp_path, weblog):
    source = from_weblog(weblog)
    cofferdam.run({**source, "sinks": {"out": into("out", when="Idnrr > 1")}}, status=2).says("Idnrr", "line")
    assert stored(tmp_path) == []


def test_a_transform_reads_the_metadata_and_star_leaves_it_out(cofferdam, kafka, registry, serdes):
    topic = kafka.create(2)
    values = serdes.encode(topic.name, EVENT, events(range(3)))
    topic.send(
        {"value": value, "key": b"k%d" % n, "headers": [("h", b"v")], "timestamp": 10**12, "partition": 1}
        for n, value in enumerate(values)
    )
    first = "SELECT * EXCLUDE (text) FROM input, UNNEST([1, 2]) AS t(copy) WHERE _offset > 0"
    names = "_topic, _partition, _offset, _key, _timestamp, _headers, _file, _line"
    second = f"SELECT *, {names} FROM input WHERE id = 2"
    pipeline = {
        **from_topic(topic, registry),
        "transform": [{"sql": first}, {"sql": second}],
        "sinks": STDOUT,
    }

    rows = cofferdam.run(pipeline, "--until-end").rows

    metadata = {
        "_topic": topic.name,
        "_partition": 1,
        "_offset": 2,
        "_key": base64.b64encode(b"k2").decode(),
        "_timestamp": "2001-09-09T01:46:40.000Z",
        "_headers": {"h": "dg=="},
        "_file": None,
        "_line": None,
    }
    assert rows == [{"id": 2, "copy": copy, **metadata} for copy in (1, 2)]


def test_a_file_gives_its_name_and_lines(cofferdam, weblog):
    source = from_weblog(weblog)
    query = "SELECT Idnr, _line, _topic FROM input WHERE _file LIKE '%.txt' AND _line % 2000 = 0"

    rows = cofferdam.run({**source, "transform": [{"sql": query}], "sinks": STDOUT}).rows

    assert rows == [{"Idnr": line - 1, "_line": line, "_topic": None} for line in (2000, 4000)]


def test_undecoded_messages_are_routed_by_a_header(cofferdam, kafka):
    topic, target = kafka.create(), kafka.create()
    topic.send({"value": b"%d" % n, "headers": [("kind", b"a" if n % 2 else b"b")]} for n in range(6))
    sink = {
        **to_topic(target, key="_topic || ':' || _offset")["log"],
        "when": "decode(_headers['kind']) = 'a'",
    }

    cofferdam.run({**from_topic(topic), "sinks": {"log": sink}}, "--until-end")

    assert [(m.key().decode(), m.value()) for m in target.read()] == [
        (f"{topic.name}:{n}", b"%d" % n) for n in (1, 3, 5)
    ]


def test_record_types_of_one_topic_reach_their_own_tables(cofferdam, kafka, registry, serdes, clickhouse):
    topic = kafka.create()
    orders = serdes.encode(
        "orders", record("Order", id="long", amount="int"), [{"id": n, "amount": n} for n in range(200)]
    )
    refunds = serdes.encode(
        "refunds", record("Refund", id="long", why="string"), [{"id": n, "why": "late"} for n in range(200)]
    )
    topic.send({"value": value} for pair in zip(orders, refunds, strict=True) for value in pair)
    sinks = {
        "orders": {
            **clickhouse.sink("orders", create_table=True),
            "when": "_type = 'shop.Order' AND amount >= 50",
        },
        "refunds": {
            **clickhouse.sink("refunds", create_table=True),
            "when": "_type = 'shop.Refund'",
            "transform": [{"sql": "SELECT id, upper(why) AS why FROM input"}],
        },
    }

    cofferdam.run({**from_topic(topic, registry), "sinks": sinks}, "--until-end")

    assert (clickhouse.count("orders"), list(clickhouse.columns("orders"))) == (150, ["id", "amount"])
    assert clickhouse.rows("SELECT why, toInt32(count()) AS n FROM refunds GROUP BY why") == [
        {"why": "LATE", "n": 200}
    ]


def test_keys_headers_and_partitions_may_be_expressions(cofferdam, kafka, registry, serdes):
    topic, target = kafka.create(), kafka.create(3)
    send_events(topic, serdes, [1, 500, 2, 5])
    options = {
        "key": "'k' || CAST(id AS TINYINT)",
        "headers": {"at": "_offset", "text": "text"},
        "partition": "id % 4",
    }
    send_events(topic, serdes, [3])
    pipeline = {**from_topic(topic, registry), "sinks": to_topic(target, JSON, **options), "on_error": "skip"}

    # One key overflows, and one row names a partition that the topic lacks.
    cofferdam.run(pipeline, "--until-end").says("offset 1", "500", "offset 4", "3 is not a partition")

    found = {json.loads(m.value())["id"]: (m.key(), m.partition(), m.headers()[0]) for m in target.read()}
    assert found == {1: (b"k1", 1, ("at", b"0")), 2: (b"k2", 2, ("at", b"2")), 5: (b"k5", 1, ("at", b"3"))}


def test_no_value_leaves_its_partitions_folder(cofferdam, tmp_path, lake):
    texts = [
        "plain",
        "../../up",
        "a/b=c",
        "",
        "..",
        "å 100%",
        "x.avro",
        "__HIVE_DEFAULT_PARTITION__",
        None,
        "z" * 300,
    ]
    schema = record("Row", id="long", text=["null", "string"])
    rows = [{"id": n, "text": texts[n % 10]} for n in range(40)]
    pipeline = {
        **from_rows(tmp_path, schema, rows),
        "sinks": partitioned(lake, "text", "id // 20 AS half"),
        "on_error": "skip",
    }

    run = cofferdam.run(pipeline).says("longer than 255 bytes")

    for path in avro_files.data_files(lake):
        text, half, _ = path.relative_to(lake).parts
        value = None if text == "text=__HIVE_DEFAULT_PARTITION__" else unquote(text.removeprefix("text="))
        assert {(row["text"], f"half={row['id'] // 20}") for row in avro_files.read([path])} == {
            (value, half)
        }
    assert ids(stored(lake)) == [n for n in range(40) if n % 10 != 9]
    assert run.summary["sinks"]["lake"]["rejected"] == 4


def test_overwrite_replaces_the_files_of_many_partitions(cofferdam, tmp_path, lake):
    source = from_rows(tmp_path, EVENT, events(range(1000)))
    cofferdam.run({**source, "sinks": partitioned(lake, "id % 120 AS part")})
    assert (len(list(lake.glob("part=*"))), ids(stored(lake))) == (120, list(range(1000)))

    cofferdam.run({**source, "sinks": partitioned(lake, "id % 2 AS odd")}, "--from-start", "--overwrite")

    assert ids(stored(lake)) == list(range(1000))
    assert {path.parent.name for path in avro_files.data_files(lake)} == {"odd=0", "odd=1"}


@pytest.mark.parametrize(
    ("expression", "phrase"), [("Idnr % 2", "with `AS`"), ("[Idnr] AS all_ids", "is a list")]
)
def test_what_cannot_name_a_folder_is_refused(cofferdam, weblog, lake, expression, phrase):
    source = from_weblog(weblog)
    cofferdam.run({**source, "sinks": partitioned(lake, expression)}, status=2).says(phrase)
