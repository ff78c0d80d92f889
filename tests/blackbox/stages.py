"""Pieces of pipeline files, and a small record type, that many tests share."""

import json
from collections import Counter
from pathlib import Path

from harness import avro_files

EVENT = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}],
}
# The group notices a dead or frozen member after three seconds, not the default 45.
QUICK_SESSIONS = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300}
STDOUT: dict[str, object] = {"out": {"stdout": {}}}
PRINTED_LETTERS = {"on_error": {"dead_letter": STDOUT["out"]}}
ONCE = {"delivery": "exactly_once"}
JSON: dict[str, object] = {"json": {}}


def events(ids, text_length=0):
    return [{"id": number, "text": f"händelse {number}".ljust(text_length, ".")} for number in ids]


def send_events(topic, serdes, ids, producer=None, text_length=0):
    values = serdes.encode(topic.name, EVENT, events(ids, text_length))
    topic.send(({"value": value} for value in values), producer)


def send_iggy_events(topic, serdes, ids, partition=None, text_length=0):
    topic.send(serdes.encode(topic.name, EVENT, events(ids, text_length)), partition)


def until_printed(runs, wanted):
    runs[-1].until(lambda: {row["id"] for run in runs for row in run.rows} >= set(wanted), f"rows {wanted}")


def from_weblog(weblog):
    return {"source": {"file": {"path": weblog.text}}, "decode": {"fixed_width": {"layout": weblog.layout}}}


def from_rows(folder: Path, schema, rows, codec="null"):
    avro_files.write(folder / "input.avro", schema, rows, codec)
    return {"source": {"file": {"path": "input.avro"}}, "decode": {"avro": {}}}


def from_events(cofferdam, count, text_length=0):
    return from_rows(cofferdam.folder, EVENT, events(range(count), text_length))


def from_topic(topic, registry=None, **options):
    """The group has the topic's name. Without a registry the messages stay undecoded."""
    kafka = {"brokers": topic.cluster.address, "topics": [topic.name], "group": topic.name}
    source = {"source": {"kafka": {**kafka, "properties": QUICK_SESSIONS, **options}}}
    return {**source, "decode": {"avro": {"registry": registry.url}}} if registry else source


def from_iggy(iggy, topic, registry=None, **options):
    """Like `from_topic`. An option that is None is left out."""
    options = {**iggy.access, "stream": topic.stream, "topics": [topic.name], "group": topic.name, **options}
    source = {"source": {"iggy": {name: value for name, value in options.items() if value is not None}}}
    return {**source, "decode": {"avro": {"registry": registry.url}}} if registry else source


def to_iggy(iggy, topic, encode=None, /, **options):
    sink = {"iggy": {**iggy.access, "stream": topic.stream, "topic": topic.name, **options}}
    return {"log": {**sink, "encode": encode} if encode else sink}


def to_files(folder, compression="snappy", **batch):
    sink = {"object_store": {"url": folder, "format": "avro", "compression": compression}}
    return {"lake": {**sink, "batch": batch} if batch else sink}


def to_topic(topic, encode=None, **options):
    sink = {"kafka": {"brokers": topic.cluster.address, "topic": topic.name, **options}}
    return {"log": {**sink, "encode": encode} if encode else sink}


def stored(folder):
    return avro_files.read(avro_files.data_files(folder))


def ids(rows, column="id"):
    return sorted(row[column] for row in rows)


def assert_each_once(found, wanted):
    """Names the first few faults, where comparing long lists would bury them."""
    counts, expected = Counter(found), Counter(wanted)
    lost, extra = sorted(expected - counts), sorted(counts - expected)
    assert counts == expected, f"{len(lost)} lost {lost[:5]}, {len(extra)} doubled or foreign {extra[:5]}"


def assert_same_rows(found, wanted, key):
    found = sorted(found, key=lambda row: row[key])
    assert_each_once(ids(found, key), ids(wanted, key))
    for one, other in zip(found, wanted, strict=True):
        assert one == other


def from_json(folder: Path, rows, columns=None, name="input.jsonl"):
    """A row that is text is written as it is. A decimal gets quotes, and is a number if declared so."""
    lines = (row if isinstance(row, str) else json.dumps(row, default=str) for row in rows)
    (folder / name).write_text("".join(f"{line}\n" for line in lines))
    return {"source": {"file": {"path": name}}, "decode": {"json": {"columns": columns} if columns else {}}}


def to_postgres(database, beside=None, /, **options):
    return {"db": {"postgres": {"url": database.url, "table": "t", **options}, **(beside or {})}}
