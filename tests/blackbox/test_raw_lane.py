"""`role: primary_raw`, catching up from the lane, `replay`, and `verify_via`."""

import base64
import json
import signal
import threading
import time
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blackbox.stages import (
    EVENT,
    STDOUT,
    assert_each_once,
    events,
    from_iggy,
    from_topic,
    from_weblog,
    ids,
    send_events,
    send_iggy_events,
    to_topic,
)
from blackbox.strangers import PROBE
from blackbox.warehouse import create, stored_ids
from harness.http_front import Reply, running_front
from harness.proxy import running_proxy

HTTP_PROBE = {"http_probe": {"path": PROBE}}


def lane(lake, **batch):
    return {"raw": {**lake.sink({"max_wait": "200ms", **batch}), "role": "primary_raw"}}


def to_clickhouse(url, table="t"):
    return {"db": {"clickhouse": {"url": url, "table": table}, "batch": {"max_wait": "100ms"}}}


def replay(cofferdam, pipeline, *flags, status=0):
    return cofferdam.start(pipeline, *flags, command="replay").exits(status)


@pytest.fixture
def database(clickhouse):
    """ClickHouse with a table for events, behind a proxy that can take it away."""
    create(clickhouse, "id Int64, text String")
    with running_proxy(clickhouse.address) as proxy:
        yield proxy


def test_messages_are_stored_and_replayed_unchanged(cofferdam, any_lake, kafka):
    source, target = kafka.create(), kafka.create()
    headers = [("h", b"1"), ("h", None), ("empty", b"")]
    sent = [
        {"key": b"\xff", "value": b"\x00\xfe", "headers": headers, "timestamp": 1},
        {"key": b"", "value": None, "timestamp": 1_700_000_000_000},
        {"key": None, "value": b"", "timestamp": 3},
    ]
    source.send(sent)
    cofferdam.run({**from_topic(source), "sinks": lane(any_lake)}, "--until-end")
    run = replay(cofferdam, {**from_topic(source), "sinks": {**lane(any_lake), **to_topic(target)}})
    assert run.says("in 3 B").summary["bytes_read"] == 3

    wanted = [(each["key"], each["value"], each.get("headers", []), each["timestamp"]) for each in sent]
    rows = sorted(any_lake.rows(), key=lambda row: row["offset"])
    assert [(row["topic"], row["partition"], row["offset"]) for row in rows] == [
        (source.name, 0, n) for n in range(3)
    ]
    assert [
        (
            row["key"],
            row["value"],
            [(each["name"], each["value"]) for each in row["headers"]],
            row["timestamp"],
        )
        for row in rows
    ] == wanted
    assert [
        (each.key(), each.value(), each.headers() or [], each.timestamp()[1]) for each in target.read()
    ] == wanted


def test_a_run_ends_only_once_a_slow_lane_has_all_that_was_read(cofferdam, lakes, catalog_front, kafka):
    lake, topic = lakes("iceberg-s3"), kafka.create()
    topic.send([{"value": b"one"}])

    def hook(request):
        time.sleep(2 if request.path.endswith("/tables") else 0)
        return request.forward()

    catalog_front.hook = hook
    run = cofferdam.run({**from_topic(topic), "sinks": lane(lake)}, "--until-end")

    assert run.summary["sinks"]["raw"]["written"] == len(lake.rows()) == 1


@pytest.mark.parametrize("backend", ["parquet-local", "avro-s3", "iceberg-s3"])
def test_clickhouse_is_complete_after_an_outage_in_which_retention_deleted_the_data(
    cofferdam, lakes, kafka, registry, serdes, clickhouse, database, backend
):
    lake, topic = lakes(backend), kafka.create(config={"retention.ms": "-1"})
    pipeline = {
        **from_topic(topic, registry),
        "sinks": {**to_clickhouse(database.url), **lane(lake)},
        "retry": {"max_wait": "300ms"},
    }
    pipeline["sinks"]["db"]["batch"]["max_rows"] = 500
    run = cofferdam.start(pipeline)
    send_events(topic, serdes, range(100))
    run.until(lambda: len(stored_ids(clickhouse)) == 100, "the first rows")
    with database.outage():
        send_events(topic, serdes, range(100, 12_000), text_length=400)
        run.until(lambda: topic.committed(topic.name) == [12_000], "the lane to go on alone")
        topic.trim(12_000)
        assert topic.read() == []
        assert len(stored_ids(clickhouse)) == 100
    for start in range(12_000, 13_000, 100):
        send_events(topic, serdes, range(start, start + 100))
    run.until(lambda: len(stored_ids(clickhouse)) >= 13_000, "ClickHouse to catch up", 0.2)
    send_events(topic, serdes, [13_000])
    run.until(lambda: stored_ids(clickhouse)[-1] == 13_000, "a live row")
    run.stop().says("fallen behind")

    assert_each_once(stored_ids(clickhouse), range(13_001))
    assert_each_once(ids(lake.rows(), "offset"), range(13_001))
    assert 0 < run.summary["sinks"]["db"]["caught_up"] < 13_000


def test_a_sink_that_is_down_through_a_kill_a_start_and_a_stop_catches_up_later(
    cofferdam, lakes, kafka, registry, serdes, clickhouse, database
):
    lake, healthy, topic = lakes("parquet-local"), lakes("iceberg-local"), kafka.create(3)
    pipeline = {
        **from_topic(topic, registry),
        "sinks": {**lane(lake), **to_clickhouse(database.url), **healthy.sinks()},
    }
    run = cofferdam.start(pipeline)
    send_events(topic, serdes, range(30))
    run.until(lambda: len(stored_ids(clickhouse)) == 30, "the first rows")
    with database.outage():
        send_events(topic, serdes, range(30, 300))
        run.until(lambda: topic.committed(topic.name) == topic.ends(), "the lane to go on alone")
        run.kill()
        run = cofferdam.start(pipeline)
        send_events(topic, serdes, range(300, 600))
        run.until(lambda: topic.committed(topic.name) == topic.ends(), "the lane to start alone")
        run.stop().says("will catch up", "the next run")
    topic.trim(topic.ends()[0])
    shown = cofferdam.start(pipeline, "--json", command="positions show").exits(0).rows[0]["positions"]
    assert sum(entry["lag"] for entry in shown if entry["sink"] == "db") >= 570
    cofferdam.run(pipeline, "--until-end")

    assert set(stored_ids(clickhouse)) == set(range(600))
    assert_each_once(ids(healthy.rows()), range(600))
    cofferdam.run(pipeline, "--until-end").says("nothing new")


def test_two_instances_and_iggy_topics_with_a_table_each(cofferdam, lakes, iggy, registry, serdes):
    lake, table = lakes("avro-local"), lakes("parquet-local")
    topics = [iggy.create(2, stream=f"s{lake.name}", name=name) for name in ("a", "b")]
    templated = table.sinks({"max_wait": "300ms"}, url=f"{table.folder}/{{_topic}}")
    pipeline = {
        **from_iggy(iggy, topics[0], registry, topics=["a", "b"], group="g"),
        "sinks": {**lane(lake), **templated},
    }
    runs = [cofferdam.start(pipeline)]
    for start in range(0, 2000, 100):
        send_iggy_events(topics[start // 100 % 2], serdes, range(start, start + 100))
        runs += [cofferdam.start(pipeline)] if start == 500 else []
        time.sleep(0.2)
    runs[0].kill()
    runs[1].until(lambda: len(table.rows()) >= 2000, "every row", 0.3)
    runs[1].stop()

    assert_each_once(ids(table.rows()), range(2000))
    assert {path.split("/")[0] for path in table.data_files()} == {"a", "b"}
    assert {row["stream"] for row in lake.rows()} == {topics[0].stream}


def test_a_rebalance_doubles_nothing_in_a_table_whose_commit_is_late(
    cofferdam, lakes, catalog_front, kafka, registry, serdes
):
    lake, table, topic, late = lakes("avro-local"), lakes("iceberg-s3"), kafka.create(), []
    pipeline = {**from_topic(topic, registry), "sinks": {**lane(lake), **table.sinks()}}

    def hook(request):
        if b"add-snapshot" in request.body and b"added-records" in request.body and not late:
            late.append(request)
            time.sleep(3)
        return request.forward()

    catalog_front.hook, runs = hook, [cofferdam.start(pipeline)]
    send_events(topic, serdes, range(10))
    runs[0].until(lambda: topic.committed(topic.name) == [10], "the lane's commit")
    runs.append(cofferdam.start(pipeline))
    runs[0].until(lambda: late and sorted(kafka.assignments(topic.name)) == [0, 1], "the rebalance")
    runs[1].stop()
    send_events(topic, serdes, range(10, 20))
    runs[0].until(lambda: topic.committed(topic.name) == [20], "the rest")
    runs[0].stop()
    cofferdam.run(pipeline, "--until-end")

    assert_each_once(ids(table.rows()), range(20))


def test_a_replay_says_when_the_lane_holds_offsets_out_of_order(cofferdam, lakes, kafka, registry, serdes):
    topic, raw = kafka.create(), lane(lakes("avro-local"))
    for start, sinks in [(0, STDOUT), (10, raw)]:
        send_events(topic, serdes, range(start, start + 10))
        cofferdam.run({**from_topic(topic, registry), "sinks": sinks}, "--until-end")
    cofferdam.run({**from_topic(topic, registry), "sinks": raw}, "--until-end", "--from-start", "--append")
    pipeline = {**from_topic(topic, registry), "sinks": {**raw, **STDOUT}}

    replay(cofferdam, pipeline, status=1).says("`--to 10`")
    parts = [ids(replay(cofferdam, pipeline, flag, 10).rows) for flag in ("--to", "--from")]
    assert parts == [[*range(10)], [*range(10, 20)]]


@pytest.mark.parametrize("damage", ["file", "segment", "value"])
def test_a_gap_in_the_lane_is_an_error(cofferdam, lakes, kafka, registry, serdes, damage):
    lake, topic = lakes("parquet-local"), kafka.create()
    reading = from_topic(topic, registry)
    for start, sinks in [(0, STDOUT), (10, {}), (20, {})]:
        before = set(lake.paths())
        send_events(topic, serdes, range(start, start + 10))
        cofferdam.run({**reading, "sinks": {**lane(lake), **sinks}}, "--until-end")
        if start == 10:
            [file], [segment] = (
                [path for path in set(lake.paths()) - before if mark in path]
                for mark in (".parquet", "/lane/")
            )
    if damage == "value":
        rows = pq.read_table(lake.folder / file)
        pq.write_table(rows.set_column(5, "key", pa.array([b"changed"] * 10)), lake.folder / file)
    else:
        lake.delete(file if damage == "file" else segment)

    pipeline = {**reading, "sinks": {**lane(lake), **STDOUT}}
    assert cofferdam.run(pipeline, "--until-end", status=1).says("offsets 10 to 19").rows == []
    replay(cofferdam, pipeline, status=1).says(
        "offsets 0 to 19" if damage == "segment" else "offsets 10 to 19"
    )
    assert ids(replay(cofferdam, pipeline, "--from", 20).rows) == [*range(20, 30)]
    if damage != "value":
        resuming = {**pipeline, **from_topic(topic, registry, on_gap="resume")}
        assert ids(cofferdam.run(resuming, "--until-end").says("goes on without them").rows) == [
            *range(20, 30)
        ]


def test_only_a_replayable_sink_may_hold_the_lane(cofferdam, lakes, weblog):
    source = {"source": {"kafka": {"brokers": "127.0.0.1:1", "topics": ["t"]}}}
    raw, role = lane(lakes("avro-local")), {"role": "primary_raw"}
    for pipeline, message in [
        (
            {**source, "sinks": {"db": {"clickhouse": {"url": "http://127.0.0.1:1", "table": "t"}, **role}}},
            "no replayable sink",
        ),
        ({**source, "sinks": {"out": {"stdout": {}, **role}}}, "no replayable sink"),
        (
            {**source, "sinks": {"log": {"kafka": {"brokers": "127.0.0.1:1", "topic": "u"}, **role}}},
            "no replayable sink",
        ),
        ({**source, "sinks": {**raw, "second": raw["raw"]}}, "only one"),
        ({**source, "sinks": {"raw": {**raw["raw"], "when": "true"}}}, "cannot have `when`"),
        (
            {**source, "sinks": {"raw": {**lakes("iceberg-local").sink(schema_changes="ignore"), **role}}},
            "all of",
        ),
        ({**from_weblog(weblog), "sinks": raw}, "for Kafka or Iggy"),
    ]:
        cofferdam.start(pipeline, command="check").exits(2).says(message)
    cofferdam.start({**source, "sinks": raw}, command="check").exits(0)
    cofferdam.run({**source, "sinks": raw}, "--from-start", "--overwrite", status=2).says("only copy")


def test_replay_by_offset_and_time_into_chosen_sinks_moves_no_position(
    cofferdam, lakes, kafka, registry, serdes
):
    lake, live, added, topic = (
        lakes("iceberg-local"),
        lakes("avro-local"),
        lakes("parquet-local"),
        kafka.create(2),
    )
    for start in (0, 100):
        values = serdes.encode(topic.name, EVENT, events(range(start, start + 100)))
        topic.send({"value": value, "timestamp": (start + n + 1) * 1000} for n, value in enumerate(values))
        cofferdam.run({**from_topic(topic, registry), "sinks": {**lane(lake), **live.sinks()}}, "--until-end")
    pipeline = {
        **from_topic(topic, registry),
        "sinks": {**lane(lake), **live.sinks(), "added": added.sink(), **STDOUT},
    }

    def positions():
        return cofferdam.start(pipeline, "--json", command="positions show").exits(0).stdout

    before = positions()
    by_offset = replay(cofferdam, pipeline, "--sink", "out", "--from", 40, "--to", 60, "--partition", 1)
    by_time = replay(
        cofferdam, pipeline, "--sink", "out", "--from", "1970-01-01T00:01:31Z", "--to", "1970-01-01T00:01:51Z"
    )
    assert ids(by_offset.rows) == [*range(81, 121, 2)]
    assert ids(by_time.rows) == [*range(90, 110)]
    replay(cofferdam, pipeline, "--sink", "added")
    replay(cofferdam, pipeline, "--sink", "added").says("--again")
    assert_each_once(ids(added.rows()), range(200))
    replay(cofferdam, pipeline, "--sink", "added", "--to", 1, "--again")
    assert_each_once(ids(added.rows()), [*range(200), 0, 1])
    replay(cofferdam, pipeline, "--sink", "raw", status=2).says("no sink that a replay can write to")
    replay(cofferdam, pipeline, "--topic", "other", status=2).says("no such messages")

    assert positions() == before
    assert_each_once(ids(live.rows()), range(200))


@pytest.mark.parametrize("backend", ["avro-local", "iceberg-local"])
def test_replayed_dead_letters_go_where_they_are_missing(cofferdam, lakes, kafka, registry, serdes, backend):
    letters, picky, other, topic = (
        lakes(backend),
        lakes("parquet-local"),
        lakes("avro-local"),
        kafka.create(2),
    )
    send_events(topic, serdes, range(100, 300))

    def pipeline(shared, own):
        def only_below(limit):
            return [{"sql": f"SELECT * FROM input WHERE CAST(id + 32768 - {limit} AS SMALLINT) > 0"}]

        sinks = {"picky": {**picky.sink(), "transform": only_below(own)}, "other": other.sink()}
        return {
            **from_topic(topic, registry),
            "transform": only_below(shared),
            "sinks": sinks,
            "on_error": {"dead_letter": letters.sink()},
        }

    cofferdam.run(pipeline(250, 200), "--until-end")
    assert (len(picky.rows()), len(other.rows()), len(letters.rows())) == (100, 150, 100)
    run = replay(cofferdam, pipeline(1000, 1000), "--dead-letters")

    assert run.summary["read"] == 100
    assert_each_once(ids(picky.rows()), range(100, 300))
    assert_each_once(ids(other.rows()), range(100, 300))


def test_the_dead_letters_of_a_file_are_replayed_with_a_mended_layout(cofferdam, lakes):
    def pipeline(kind):
        layout = {
            "type": "record",
            "name": "r",
            "fields": [{"name": "id", "type": {"type": kind, "len": 11}}],
        }
        (cofferdam.folder / "layout.avsc").write_text(json.dumps(layout))
        reading = {
            "source": {"file": {"path": "in.txt"}},
            "decode": {"fixed_width": {"layout": "layout.avsc"}},
        }
        return {
            **reading,
            "transform": [{"sql": "SELECT id, _line FROM input"}],
            "sinks": STDOUT,
            "on_error": {"dead_letter": letters.sink()},
        }

    letters = lakes("parquet-local")
    (cofferdam.folder / "in.txt").write_text("00000000001\n99999999998\n00000000003\n99999999999\n")
    assert ids(cofferdam.run(pipeline("int")).rows) == [1, 3]
    run = replay(cofferdam, pipeline("long"), "--dead-letters")
    assert run.rows == [{"id": 99999999998, "_line": 2}, {"id": 99999999999, "_line": 4}]
    assert run.summary["bytes_read"] == sum(len(letter["value"]) for letter in letters.rows())


class Service:
    """Stands in for a service that writes Delta: it acknowledges at once, and its metadata follows later."""

    def __init__(self, table):
        header = pa.struct([("name", pa.string()), ("value", pa.binary())])
        names = {
            "value": pa.binary(),
            "key": pa.binary(),
            "topic": pa.string(),
            "partition": pa.int64(),
            "offset": pa.int64(),
        }
        more = {"timestamp": pa.int64(), "headers": pa.list_(header), "read_at": pa.timestamp("us", "UTC")}
        self._table = table.create(pa.schema({**names, **more}))
        self._lock = threading.Lock()
        self.unpublished, self.received = [], 0
        self.publishes_at_once = True
        self.mangle = lambda value: value

    def take(self, request):
        def decoded(text):
            return None if text is None else base64.b64decode(text)

        rows = [json.loads(line) for line in request.body.splitlines()]
        for row in rows:
            row["headers"] = [{**each, "value": decoded(each["value"])} for each in row["headers"]]
            row |= {
                "key": decoded(row["key"]),
                "value": self.mangle(decoded(row["value"])),
                "read_at": datetime.fromisoformat(row["read_at"]),
            }
        with self._lock:
            self.unpublished += rows
            self.received += len(rows)
        if self.publishes_at_once:
            self.publish()
        return Reply(200)

    def publish(self, count=None):
        """Backwards, and each row twice, as a service may."""
        with self._lock:
            rows, self.unpublished = self.unpublished[:count], self.unpublished[count:] if count else []
            self._table.append(pa.Table.from_pylist(rows[::-1] * 2, self._table.schema().as_arrow()))


@pytest.fixture
def served(lakes, minio, catalog, kafka, registry):
    table, topic = lakes("iceberg-s3"), kafka.create()
    service = Service(table)
    with running_front(catalog) as front:
        front.hook = service.take

        def pipeline(timeout="60s", **sinks):
            via = {
                "rest": catalog,
                "table": table.identifier,
                "properties": minio.properties(),
                "timeout": timeout,
            }
            raw = {
                "http_probe": {"url": front.url},
                "allow": {"hosts": [front.url]},
                "batch": {"max_wait": "100ms"},
            }
            return {
                **from_topic(topic, registry),
                "connectors": HTTP_PROBE,
                "state_dir": "state",
                "sinks": {"raw": {**raw, "role": "primary_raw", "verify_via": via}, **sinks},
            }

        yield service, topic, pipeline


def test_the_position_follows_only_what_has_been_read_back(cofferdam, served, serdes):
    service, topic, pipeline = served
    run = cofferdam.start(pipeline(**STDOUT), "--listen", "127.0.0.1:0")
    run.until(lambda: run.get("/readyz")[0] == 200, "the probe to be read back")
    service.publishes_at_once = False
    for start in (0, 10):
        send_events(topic, serdes, range(start, start + 10))
        run.until(lambda: service.received == start + 11, "a write")  # noqa: B023
    service.publish(15)
    run.until(lambda: topic.committed(topic.name) == [10], "the first write's position")
    time.sleep(2)
    assert topic.committed(topic.name) == [10]
    service.publish()
    run.until(lambda: topic.committed(topic.name) == [20], "the second write's position")
    run.stop()

    assert ids(run.rows) == [*range(20)]
    assert [row["id"] for row in replay(cofferdam, pipeline(**STDOUT)).rows] == [*range(20)]


def test_a_write_that_never_appears_is_never_committed_and_is_sent_again(cofferdam, served, serdes):
    service, topic, pipeline = served
    run = cofferdam.start(pipeline("2s"), "--listen", "127.0.0.1:0")
    run.until(lambda: run.get("/readyz")[0] == 200, "the probe to be read back")
    service.publishes_at_once = False
    send_events(topic, serdes, range(10))
    run.until(lambda: service.received > 11, "the write to be repeated")
    assert topic.committed(topic.name) == [0]
    service.unpublished.clear()
    service.publishes_at_once = True
    run.until(lambda: topic.committed(topic.name) == [10], "a write that does appear")
    run.signal(signal.SIGTERM)
    run.exits(0).says("does not show after 2s")


def test_a_service_whose_probe_never_appears_or_is_changed_is_refused(cofferdam, served, serdes):
    service, topic, pipeline = served
    send_events(topic, serdes, range(10))
    cofferdam.start(pipeline(), "--connect", command="check").exits(0)
    assert service.received == 0
    service.mangle = lambda value: value.decode(errors="replace").encode()
    cofferdam.run(pipeline(), status=2).says("not those that were written")
    service.publishes_at_once = False
    cofferdam.run(pipeline("1s"), status=2).says("does not show after 1s", "`verify_via`")

    assert service.received == 2
    assert topic.committed(topic.name) == [0]
