"""`topic_pattern`, and sinks whose names it fills in."""

import json
import time
import uuid

import pytest

from blackbox.stages import (
    EVENT,
    QUICK_SESSIONS,
    STDOUT,
    assert_each_once,
    events,
    from_rows,
    ids,
    send_events,
    stored,
    to_files,
)
from harness.registry import UNAVAILABLE

TABLE = "CREATE TABLE {} (id Int64, text String) ENGINE = MergeTree ORDER BY id"


class Family:
    """Topics that one pattern matches."""

    def __init__(self, kafka, registry):
        self.kafka, self.group = kafka, f"pg{uuid.uuid4().hex[:8]}"
        source = {
            "brokers": kafka.address,
            "topic_pattern": self.group + r"\.public\.(?<t>.*)",
            "group": self.group,
            "properties": QUICK_SESSIONS,
        }
        self.source = {"source": {"kafka": source}, "decode": {"avro": {"registry": registry.url}}}

    def create(self, name):
        return self.kafka.create(name=f"{self.group}.public.{name}")


@pytest.fixture
def family(kafka, registry):
    return Family(kafka, registry)


def tables(clickhouse, **options):
    return {"tables": {**clickhouse.sink("{t}", **options), "batch": {"max_wait": "100ms"}}}


def test_forty_topics_reach_forty_tables(cofferdam, family, serdes, clickhouse):
    for n in range(40):
        # One name and compatible fields: a decoder that saw two of these would merge them.
        schema = {**EVENT, "fields": [{"name": f"c{n}", "type": ["null", "long"], "default": None}]}
        topic = family.create(f"t{n}")
        topic.send({"value": value} for value in serdes.encode(topic.name, schema, [{f"c{n}": n}] * (n + 1)))
    family.kafka.create(name=f"other.{family.group}.public.t0").send([{"value": b"matches only in part"}])

    run = cofferdam.run({**family.source, "sinks": tables(clickhouse, create_table=True)}, "--until-end")

    assert sorted(clickhouse.tables()) == sorted(f"t{n}" for n in range(40))
    for n in range(40):
        assert (list(clickhouse.columns(f"t{n}")), clickhouse.count(f"t{n}")) == ([f"c{n}"], n + 1)
    assert run.summary["sinks"]["tables"]["written"] == 820


def test_new_topics_are_picked_up_and_deleted_ones_let_go(cofferdam, family, serdes, clickhouse):
    run = cofferdam.start({**family.source, "sinks": tables(clickhouse, create_table=True)})
    run.until(lambda: "no topic yet" in run.stderr, "the start")

    first = family.create("a.b")
    send_events(first, serdes, range(5))
    run.until(lambda: first.committed(family.group) == [5], "the first topic", 0.2)
    first.delete()
    second = family.create("second")
    send_events(second, serdes, range(7))
    run.until(lambda: second.committed(family.group) == [7], "the second topic", 0.2)

    run.stop().says(f"{first.name} was deleted")
    assert (sorted(clickhouse.tables()), clickhouse.count("second")) == (["a.b", "second"], 7)


@pytest.mark.parametrize("fault", ["missing", "lacks a column"])
def test_a_failing_table_pauses_only_its_topic(cofferdam, family, serdes, clickhouse, lake, fault):
    good, bad = family.create("good"), family.create("bad")
    clickhouse.sql(TABLE.format("good"))
    if fault != "missing":
        clickhouse.sql(TABLE.format("bad").replace(", text String", ""))
    # Far more than the queues before a sink hold.
    send_events(bad, serdes, range(6000), text_length=5000)
    sinks = {**tables(clickhouse), **to_files(lake, max_wait="200ms")}
    sinks["tables"]["batch"]["max_rows"] = 100
    run = cofferdam.start({**family.source, "sinks": sinks, "retry": {"max_wait": "500ms"}})
    run.until(lambda: run.stderr.count(f"topic {bad.name} is paused") >= 12, "the pause")

    send_events(good, serdes, range(10_000, 10_100))
    run.until(lambda: good.committed(family.group) == [100], "the healthy topic", 0.2)
    assert (clickhouse.count("good"), bad.committed(family.group)) == (100, [0])

    clickhouse.sql(TABLE.format("bad") if fault == "missing" else "ALTER TABLE bad ADD COLUMN text String")
    run.until(lambda: bad.committed(family.group) == [6000], "the mended topic", 0.2)
    run.stop()
    assert clickhouse.count("bad") == 6000
    assert_each_once(ids(stored(lake)), [*range(6000), *range(10_000, 10_100)])


@pytest.mark.parametrize("fault", ["missing", "lacks a column"])
def test_until_end_finishes_the_other_topics_and_then_fails(cofferdam, family, serdes, clickhouse, fault):
    bad, good = family.create("bad"), family.create("good")
    clickhouse.sql(TABLE.format("good"))
    if fault != "missing":
        clickhouse.sql(TABLE.format("bad").replace(", text String", ""))
    for topic in (bad, good):
        send_events(topic, serdes, range(2000), text_length=2000)

    cofferdam.run({**family.source, "sinks": tables(clickhouse)}, "--until-end", status=1).says(bad.name)

    assert (clickhouse.count("good"), good.committed(family.group), bad.committed(family.group)) == (
        2000,
        [2000],
        [0],
    )


def test_a_paused_topic_holds_up_neither_a_stop_nor_the_sources_error(
    cofferdam, family, serdes, clickhouse, lake
):
    good, bad = family.create("good"), family.create("bad")
    clickhouse.sql(TABLE.format("good"))
    clickhouse.sql(TABLE.format("bad").replace(", text String", ""))
    send_events(bad, serdes, range(2000), text_length=5000)
    send_events(good, serdes, range(10_000, 10_010))
    pipeline = {**family.source, "sinks": {**tables(clickhouse), **to_files(lake)}}
    pipeline["sinks"]["tables"]["batch"]["max_rows"] = 50

    run = cofferdam.start(pipeline)
    run.until(lambda: "is paused" in run.stderr and clickhouse.count("good") == 10, "the pause", 0.2)
    run.stop()
    assert (good.committed(family.group), bad.committed(family.group)) == ([10], [0])

    family.source["source"]["kafka"]["topics"] = [good.name]
    run = cofferdam.start(pipeline)
    run.until(lambda: "is paused" in run.stderr, "the pause")
    good.delete()
    good.create()
    run.exits(1).says("created again")


def test_a_write_that_was_stored_in_part_is_not_repeated(cofferdam, family, serdes, clickhouse):
    good, bad = family.create("good"), family.create("bad")
    for name in ("good", "bad"):
        clickhouse.sql(TABLE.format(name))
    clickhouse.sql(
        "CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n AS SELECT toInt64(text) n FROM bad"
    )
    send_events(bad, serdes, range(10))
    run = cofferdam.start({**family.source, "sinks": tables(clickhouse), "retry": {"max_wait": "20ms"}})
    run.until(lambda: "paused" in run.stderr, "the pause")

    send_events(good, serdes, range(5))
    run.until(lambda: good.committed(family.group) == [5], "the healthy topic", 0.2)

    run.stop().says("until the next run")
    assert clickhouse.count("bad") <= 10
    assert bad.committed(family.group) == [0]


def test_start_latest_reads_all_of_a_topic_that_returns(cofferdam, family, serdes):
    topic = family.create("t")
    send_events(topic, serdes, range(5))
    family.source["source"]["kafka"]["start"] = "latest"
    run = cofferdam.start({**family.source, "sinks": STDOUT})
    run.until(lambda: topic.committed(family.group) == [5], "the start", 0.2)

    topic.delete()
    run.until(lambda: "was deleted" in run.stderr, "the deletion")
    topic.create()
    send_events(topic, serdes, range(100, 110))

    run.until(lambda: run.rows[-1:] == events([109]), "the last row")
    assert run.stop().rows == events(range(100, 110))


def test_a_deleted_topics_offset_is_not_committed_to_its_successor(cofferdam, family, serdes, registry):
    topic = family.create("t")
    send_events(topic, serdes, range(5))
    # Rows in flight put off the partition's last commit until the topic is there again.
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    run = cofferdam.start({**family.source, "sinks": STDOUT, "retry": {"max_wait": "200ms"}})
    run.until(lambda: registry.faults_served, "a request for the schema")

    topic.delete()
    run.until(lambda: "not available" in run.stderr or "was deleted" in run.stderr, "word of the deletion")
    time.sleep(1)
    if "was deleted" not in run.stderr:
        # The group took the partition back first, and the run looks at no topic until the rows are done.
        registry.recover()
        run.until(lambda: "was deleted" in run.stderr, "the deletion")
    topic.create()
    registry.recover()
    send_events(topic, serdes, range(100, 110))

    run.until(lambda: topic.committed(family.group) == [10], "the new topic", 0.2)
    assert run.stop().rows[-10:] == events(range(100, 110))


def test_check_connect_names_each_topic_and_changes_nothing(cofferdam, family, clickhouse, tmp_path):
    topics = [family.create(name) for name in ("a", "b")]
    clickhouse.sql(TABLE.format("a"))

    def check(**options):
        (tmp_path / "p.yaml").write_text(
            json.dumps({**family.source, "sinks": tables(clickhouse, **options)})
        )
        return cofferdam.spawn("check", "p.yaml", "--connect")

    check().exits(2).says(topics[1].name)
    printed = check(create_table=True).exits(0).stdout

    assert all(topic.name in printed for topic in topics)
    assert clickhouse.tables() == ["a"]
    assert not (tmp_path / ".cofferdam").exists()
    assert family.group not in [
        group.group_id for group in family.kafka.admin.list_consumer_groups().result().valid
    ]


def test_a_run_is_refused_if_no_table_can_be_used(cofferdam, family, clickhouse):
    family.create("absent")
    cofferdam.run({**family.source, "sinks": tables(clickhouse)}, status=2).says("absent")


def test_each_folder_of_a_templated_url_keeps_its_own_positions(cofferdam, family, serdes, lake):
    topics = {name: family.create(name) for name in ("a", "b")}
    pipeline = {**family.source, "sinks": to_files(lake / "{t}")}
    for first in (0, 10):
        for topic in topics.values():
            send_events(topic, serdes, range(first, first + 10))
        # Each run is a new group, so only the folders know where to go on.
        pipeline["source"]["kafka"]["group"] = f"{family.group}-{first}"
        cofferdam.run(pipeline, "--until-end")

    for name in topics:
        assert stored(lake / name) == events(range(20))


def test_a_topics_name_cannot_lead_out_of_the_folder(cofferdam, family, lake):
    family.create("..")
    cofferdam.run({**family.source, "sinks": to_files(lake / "{t}")}, "--until-end", status=2).says(
        "part of a path"
    )


def test_a_pattern_that_matches_the_output_is_refused(cofferdam, family):
    topic = family.create("a")
    sink = {"kafka": {"brokers": family.kafka.address, "topic": "{_topic}.copy"}, "encode": {"json": {}}}
    cofferdam.run({**family.source, "sinks": {"copy": sink}}, status=2).says(
        f"{topic.name}.copy", "round without end"
    )


def test_wrong_templates_are_refused(cofferdam, family, tmp_path):
    cofferdam.run({**family.source, "sinks": to_files("out/{tt}")}, status=2).says("did you mean `t`")
    cofferdam.run({**from_rows(tmp_path, EVENT, []), "sinks": to_files("out/{_topic}")}, status=2).says(
        "has no topics"
    )
    family.source["source"]["kafka"]["topic_pattern"] = "a)|(b"
    cofferdam.run({**family.source, "sinks": STDOUT}, status=2).says("not a regular expression")
