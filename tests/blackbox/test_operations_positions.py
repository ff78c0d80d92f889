"""`positions show` and `positions set`."""

import json
import time
from datetime import UTC, datetime

import pytest

from blackbox.stages import (
    EVENT,
    STDOUT,
    events,
    from_iggy,
    from_topic,
    ids,
    send_events,
    stored,
    to_files,
    to_topic,
)
from harness import avro_files
from harness.registry import UNAVAILABLE

# 2026-03-01T00:00:00Z
MARCH_MS = 1_772_323_200_000


@pytest.fixture
def positions(cofferdam):
    def command(pipeline, *arguments, status=0):
        (cofferdam.folder / "test.yaml").write_text(json.dumps(pipeline, default=str))
        return cofferdam.spawn("positions", arguments[0], "test.yaml", *arguments[1:]).exits(status)

    return command


def entries(run, *keys):
    report = json.loads(run.stdout)
    assert report["version"] == 1
    return [tuple(entry[key] for key in keys) for entry in report["positions"]]


def epoch(lake):
    return json.loads(max(lake.glob("_cofferdam/*/commits/*.json")).read_text())["epoch"]


def test_show_gives_each_places_position_and_lag(cofferdam, positions, kafka, registry, serdes, lake):
    topic = kafka.create(2)
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake)}
    send_events(topic, serdes, range(10))
    assert entries(positions(pipeline, "show", "--json"), "position", "lag") == [(None, 5)] * 4
    assert not lake.exists()

    cofferdam.run(pipeline, "--until-end")
    send_events(topic, serdes, range(10, 13))

    assert [line.split() for line in positions(pipeline, "show").stdout.splitlines()] == [
        ["TOPIC", "PARTITION", "STORED", "IN", "POSITION", "OLDEST", "END", "LAG"],
        [topic.name, "0", "group", "5", "0", "7", "2"],
        [topic.name, "0", "sink", "lake", "5", "0", "7", "2"],
        [topic.name, "1", "group", "5", "0", "6", "1"],
        [topic.name, "1", "sink", "lake", "5", "0", "6", "1"],
    ]


def test_set_moves_the_group_and_the_sink_of_one_partition(
    cofferdam, positions, kafka, registry, serdes, lake
):
    topic = kafka.create(2)
    pipeline = {**from_topic(topic, registry), "sinks": STDOUT | to_files(lake)}
    send_events(topic, serdes, range(10))
    cofferdam.run(pipeline, "--until-end")
    before, move = epoch(lake), ["set", "--to", 3, "--topic", topic.name, "--partition", 1, "--json"]

    assert entries(positions(pipeline, *move, "--dry-run"), "was", "position") == [(5, 3)] * 2
    assert (topic.committed(topic.name), epoch(lake)) == ([5, 5], before)
    assert entries(positions(pipeline, *move), "sink", "position", "lag") == [(None, 3, 2), ("lake", 3, 2)]
    assert (topic.committed(topic.name), epoch(lake)) == ([5, 3], before + 1)
    assert entries(positions(pipeline, "show", "--json"), "position") == [(5,), (5,), (3,), (3,)]

    assert ids(cofferdam.run(pipeline, "--until-end").rows) == [7, 9]
    assert ids(stored(lake)) == sorted([*range(10), 7, 9])


def test_set_finds_a_time_and_both_ends(cofferdam, positions, kafka, registry, serdes):
    topic = kafka.create(config={"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**62)})
    values = serdes.encode(topic.name, EVENT, events(range(5)))
    topic.send(
        {"value": value, "timestamp": MARCH_MS + hour * 3_600_000} for hour, value in enumerate(values)
    )
    topic.trim(1)
    pipeline = {**from_topic(topic, registry), "sinks": STDOUT}

    for target, offset in [
        ("latest", 5),
        ("earliest", 1),
        ("2026-03-02", 5),
        ("2020-01-01", 1),
        ("2026-03-01T02:00:00Z", 2),
        ("2026-03-01T03:00:00.001+01:00", 3),
    ]:
        positions(pipeline, "set", "--to", target)
        assert topic.committed(topic.name) == [offset], target
    assert ids(cofferdam.run(pipeline, "--until-end").rows) == [3, 4]


def test_set_refuses_what_it_cannot_do_and_moves_nothing(cofferdam, positions, kafka, registry, serdes, lake):
    topic = kafka.create(2)
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake, max_wait="50ms")}
    send_events(topic, serdes, range(7))
    run = cofferdam.start(pipeline)
    run.until(lambda: topic.committed(topic.name) == [4, 3], "the commit", 0.1)
    before = epoch(lake)

    positions(pipeline, "set", "--to", "earliest", status=2).says("1 live member")
    assert entries(positions(pipeline, "show", "--json"), "lag") == [(0,)] * 4
    run.stop()
    positions(pipeline, "set", "--to", 4, status=2).says("partition 1 has no offset 4", "from 0 to 3")
    positions(pipeline, "set", "--to", 0, "--topic", "other", status=2).says("no topic `other`")
    positions(pipeline, "set", "--to", 0, "--partition", 2, status=2).says("no partition `2`")
    positions(pipeline, "set", "--to", "2026-03-01T09:30:00", status=2).says("with its zone")

    assert (topic.committed(topic.name), epoch(lake)) == ([4, 3], before)


def test_show_names_a_gap_and_set_gets_past_it(cofferdam, positions, kafka, registry, serdes, lake):
    topic = kafka.create()
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake)}
    send_events(topic, serdes, range(3))
    cofferdam.run(pipeline, "--until-end")
    topic.delete()
    topic.create()
    send_events(topic, serdes, range(3, 10))

    shown = entries(positions(pipeline, "show", "--json"), "sink", "lag", "note")
    assert ("lake", 7, "the topic was created again") in shown
    positions(pipeline, "set", "--to", "earliest")
    cofferdam.run(pipeline, "--until-end")

    assert ids(stored(lake)) == list(range(10))


def test_each_topic_of_a_pattern_moves_in_its_own_folder(cofferdam, positions, kafka, registry, serdes, lake):
    one, other = kafka.create(), kafka.create()
    source = from_topic(one, registry, topic_pattern=f"{one.name}|{other.name}")
    del source["source"]["kafka"]["topics"]
    pipeline = {**source, "sinks": to_files(lake / "{_topic}")}
    for topic in (one, other):
        send_events(topic, serdes, range(3))
    cofferdam.run(pipeline, "--until-end")

    positions(pipeline, "set", "--to", 2, "--topic", other.name)
    cofferdam.run(pipeline, "--until-end")

    assert [ids(stored(lake / topic.name)) for topic in (one, other)] == [[0, 1, 2], [0, 1, 2, 2]]


def test_iggys_offsets_are_shown_and_moved(cofferdam, positions, iggy, registry, serdes, lake):
    topic = iggy.create(2)
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": STDOUT | to_files(lake, max_wait="50ms")}
    topic.send(serdes.encode(topic.name, EVENT, events(range(6))))
    time.sleep(0.01)
    between = datetime.now(UTC).isoformat()
    topic.send(serdes.encode(topic.name, EVENT, events(range(6, 10))))
    positions(pipeline, "set", "--to", 1)
    assert topic.committed(topic.name) == [1, 1]

    run = cofferdam.start(pipeline)
    run.until(lambda: topic.committed(topic.name) == [5, 5], "the commit", 0.1)
    positions(pipeline, "set", "--to", "earliest", status=2).says("1 live member")
    assert ids(run.stop().rows) == list(range(2, 10))

    positions(pipeline, "set", "--to", between)
    positions(
        pipeline, "set", "--to", "earliest", "--topic", f"{topic.stream}/{topic.name}", "--partition", 1
    )
    shown = entries(positions(pipeline, "show", "--json"), "stream", "partition", "lag")
    assert shown == [(topic.stream, 0, 2)] * 2 + [(topic.stream, 1, 5)] * 2
    assert ids(cofferdam.run(pipeline, "--until-end").rows) == [1, 3, 5, 6, 7, 8, 9]


def test_files_are_read_again_passed_over_or_begun_within(cofferdam, positions, kafka, tmp_path, lake):
    def write(name, numbers):
        avro_files.write(tmp_path / name, EVENT, events(numbers), "null")

    target = kafka.create()
    sinks = to_files(lake) | to_topic(target, {"json": {}})
    pipeline = {"source": {"file": {"path": "*.avro"}}, "decode": {"avro": {}}, "sinks": sinks}
    write("a.avro", range(3))
    write("b.avro", range(10, 13))
    positions(pipeline, "set", "--to", "latest", "--file", "a.avro")
    cofferdam.run(pipeline)
    assert ids(stored(lake)) == [10, 11, 12]

    write("c.avro", range(20, 23))
    write("d.avro", range(30, 33))
    positions(pipeline, "set", "--to", "earliest", "--file", "a.avro")
    positions(pipeline, "set", "--to", 2, "--file", "c.avro", "--file", "d.avro")
    # Another file under the same name must not lose its first two records.
    write("d.avro", range(40, 43))
    shown = entries(positions(pipeline, "show", "--json"), "file", "position", "note")
    states = [
        ("a.avro", 0, "unread"),
        ("b.avro", 3, "finished"),
        ("c.avro", 2, "begun"),
        ("d.avro", 2, "changed"),
    ]
    assert shown == [state for state in states for _place in range(2)]
    cofferdam.run(pipeline)

    expected = [0, 1, 2, 10, 11, 12, 22, 40, 41, 42]
    assert ids(stored(lake)) == ids(json.loads(message.value()) for message in target.read()) == expected
    positions(pipeline, "set", "--to", "1h ago", status=2).says("no time")
    positions({**pipeline, "sinks": STDOUT}, "show", status=2).says("stores no positions")


def test_a_file_pipeline_that_is_running_is_not_moved(cofferdam, positions, registry, tmp_path, lake):
    # A registry that is away keeps it running.
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    (tmp_path / "input.txt").write_bytes(b"\0\0\0\0\1\2\0\n")
    source = {"source": {"file": {"path": "input.txt", "framing": "lines"}}}
    pipeline = {**source, "decode": {"avro": {"registry": registry.url}}, "sinks": to_files(lake)}
    cofferdam.start(pipeline).until(lambda: registry.faults_served, "a request for the schema")

    positions(pipeline, "set", "--to", "latest", status=2).says("already running")

    assert entries(positions(pipeline, "show", "--json"), "note") == [("unread",)]
