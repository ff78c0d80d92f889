"""The Iggy source, one instance at a time."""

import json
import struct
import time
from datetime import UTC, datetime

import pytest
from xxhash import xxh32_hexdigest

from blackbox.stages import (
    EVENT,
    STDOUT,
    assert_each_once,
    events,
    from_iggy,
    ids,
    send_iggy_events,
    stored,
    to_files,
    to_iggy,
    until_printed,
)
from harness.iggy_wire import BOOL, FLOAT64, INT32, UINT64, Message, Refusal
from harness.proxy import running_proxy


@pytest.fixture
def printing(iggy, registry):
    return lambda topic, **options: {**from_iggy(iggy, topic, registry, **options), "sinks": STDOUT}


def test_each_run_goes_on_where_the_last_ended(cofferdam, iggy, serdes, printing):
    topic = iggy.create(3)
    assert cofferdam.run(printing(topic), "--until-end").rows == []
    # One message and none look alike in the server's last offset.
    send_iggy_events(topic, serdes, [0])
    assert cofferdam.run(printing(topic), "--until-end").rows == events([0])
    assert topic.committed(topic.name) == [1, 0, 0]

    send_iggy_events(topic, serdes, range(1, 3001), text_length=500)
    found = [row["id"] for row in cofferdam.run(printing(topic), "--until-end").rows]
    for partition in range(3):
        assert [number for number in found if number % 3 == (partition + 1) % 3] == [
            *range(partition + 1, 3001, 3)
        ]
    assert topic.committed(topic.name) == topic.ends()


def test_a_preview_stores_nothing_and_from_start_reads_all_again(cofferdam, iggy, serdes, printing, lake):
    topic = iggy.create(2)
    send_iggy_events(topic, serdes, range(20))
    assert len(cofferdam.run(printing(topic), "--preview", 5).rows) == 5
    assert topic.committed(topic.name) == [0, 0]

    pipeline = {**printing(topic), "sinks": STDOUT | to_files(lake)}
    cofferdam.run(pipeline, "--until-end")
    again = cofferdam.run(pipeline, "--until-end", "--from-start", "--overwrite")
    assert_each_once(ids(again.rows), range(20))
    assert_each_once(ids(stored(lake)), range(20))


def test_latest_is_remembered_even_for_a_partition_that_was_empty(cofferdam, iggy, serdes, printing):
    topic = iggy.create(2)
    send_iggy_events(topic, serdes, range(5), partition=0)
    run = cofferdam.start(printing(topic, start="latest"))
    run.until(lambda: topic.committed(topic.name) == [5, 0], "the start to be stored")
    run.kill()

    send_iggy_events(topic, serdes, range(5, 15))
    assert_each_once(ids(cofferdam.run(printing(topic, start="latest"), "--until-end").rows), range(5, 15))


def test_latest_skips_nothing_after_a_kill_while_the_group_was_made_again(cofferdam, iggy, serdes, printing):
    topic = iggy.create()
    send_iggy_events(topic, serdes, range(5))
    # All that such a kill leaves behind.
    topic.create_group(f"cofferdam-remaking-{xxh32_hexdigest(topic.name.encode())}")
    assert ids(cofferdam.run(printing(topic, start="latest"), "--until-end").rows) == [*range(5)]


def test_a_sinks_own_position_beats_the_groups(cofferdam, iggy, registry, serdes, lake):
    topic = iggy.create(2)
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": to_files(lake)}
    send_iggy_events(topic, serdes, range(10))
    cofferdam.run(pipeline, "--until-end")
    topic.delete_group(topic.name)
    send_iggy_events(topic, serdes, range(10, 20))

    cofferdam.run(pipeline, "--until-end")
    assert_each_once(ids(stored(lake)), range(20))
    assert topic.committed(topic.name) == [10, 10]


def test_several_streams(cofferdam, iggy, serdes, printing):
    one, two = iggy.create(name="same"), iggy.create(2, name="same")
    three = iggy.create(stream=two.stream, name="a:b/ü")
    for number, topic in enumerate([one, two, three]):
        topic.send(serdes.encode("any", EVENT, events(range(10 * number, 10 * number + 10))))

    listed = printing(one, stream=[one.stream, two.stream], group="first")
    assert_each_once(ids(cofferdam.run(listed, "--until-end").rows), range(20))
    streams = {one.stream: "same", two.stream: ["same", three.name]}
    mapped = printing(one, stream=None, topics=None, streams=streams, group="second")
    assert_each_once(ids(cofferdam.run(mapped, "--until-end").rows), range(30))


def test_a_pattern_picks_up_new_topics_and_partitions(cofferdam, iggy, registry, serdes, lake):
    first = iggy.create(name="shop.orders")
    send_iggy_events(first, serdes, range(5))
    source = from_iggy(iggy, first, registry, topics=None, topic_pattern=r"shop\.(?<t>.*)")
    run = cofferdam.start({**source, "sinks": STDOUT | to_files(f"{lake}/{{t}}")})
    until_printed([run], range(5))

    send_iggy_events(iggy.create(stream=first.stream, name="workshop.tools"), serdes, [99])
    send_iggy_events(iggy.create(2, stream=first.stream, name="shop.items"), serdes, range(5, 10))
    first.add_partitions(1)
    send_iggy_events(first, serdes, range(10, 15), partition=1)
    until_printed([run], range(15))

    assert_each_once(ids(run.stop().rows), range(15))
    assert ids(stored(lake / "orders")) == [*range(5), *range(10, 15)]
    assert ids(stored(lake / "items")) == [*range(5, 10)]


def test_a_topic_that_is_held_up_does_not_hold_up_another(cofferdam, iggy):
    slow = iggy.create(4, name="slow")
    quick = iggy.create(stream=slow.stream, name="quick")
    slow_copy = iggy.create(name="slow")
    quick_copy = iggy.create(stream=slow_copy.stream, name="quick")
    source = from_iggy(iggy, slow, topics=["slow", "quick"], connections=1, poll_size="4KiB")
    with running_proxy(iggy.address) as proxy:
        run = cofferdam.start(
            {**source, "sinks": to_iggy(iggy, slow_copy, topic="{_topic}", address=proxy.address)}
        )
        slow.send([b"first"])
        quick.send([b"first"])
        run.until(lambda: slow_copy.ends() == quick_copy.ends() == [1], "both to be copied")

        # Replies that are on their way keep the delay that they were given.
        proxy.delay = 3600
        slow.send([bytes(100_000)] * 240)
        run.until(lambda: slow_copy.ends()[0] > 1, "a request whose reply never comes")
        proxy.delay = 0
        for count in range(2, 5):
            quick.send([b"later"])
            run.until(lambda count=count: quick.committed("slow") == [count], "the other topic's commit")
        assert sum(slow.committed("slow")) == 1


def test_headers_and_times_are_passed_on(cofferdam, iggy):
    topic, copy = iggy.create(), iggy.create()
    typed = {
        "count": (INT32, struct.pack("<i", -7)),
        "large": (UINT64, struct.pack("<Q", 2**64 - 1)),
        "ratio": (FLOAT64, struct.pack("<d", 0.25)),
        "flag": (BOOL, b"\x01"),
    }
    topic.send([Message(b"a", {"city": "Malmö", "raw": b"\xff\x00", **typed}, 1_600_000_000_123_456)])
    # Further apart in time than one request can hold.
    topic.send([Message(b"b", time=1_700_000_000_000_000)])
    topic.send([Message(b"c", b"\x09 not headers", time=1_000)])

    run = cofferdam.run({**from_iggy(iggy, topic), "sinks": to_iggy(iggy, copy)}, "--until-end")

    as_text = {"count": "-7", "large": "18446744073709551615", "ratio": "0.25", "flag": "true"}
    assert copy.read() == [
        Message(b"a", {"city": "Malmö", "raw": b"\xff\x00", **as_text}, 1_600_000_000_123_000, offset=0),
        Message(b"b", {}, 1_700_000_000_000_000, offset=1),
        Message(b"c", {"iggy.headers": "\x09 not headers"}, 1_000, offset=2),
    ]
    run.says("offset 2", "iggy.headers")


def test_messages_larger_than_a_poll(cofferdam, iggy):
    topic, copy = iggy.create(), iggy.create()
    values = [b"small"] * 50 + [bytes([number]) * 1_500_000 for number in range(3)] + [b"small"] * 50
    topic.send(values)
    cofferdam.run({**from_iggy(iggy, topic), "sinks": to_iggy(iggy, copy)}, "--until-end")
    assert [message.value for message in copy.read()] == values


def test_trimmed_records_stop_the_run_and_are_named(cofferdam, iggy, registry, serdes, lake):
    topic = iggy.create(options={"segment_size": str(1 << 20), "messages_required_to_save": "1"})
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": to_files(lake)}
    send_iggy_events(topic, serdes, range(10))
    cofferdam.run(pipeline, "--until-end")
    # The server keeps what a group has yet to read.
    topic.delete_group(topic.name)
    send_iggy_events(topic, serdes, range(10, 150), text_length=10_000)
    oldest = topic.trim()

    cofferdam.run(pipeline, "--until-end", status=1).says(f"offsets 10 to {oldest - 1}", "on_gap: resume")
    cofferdam.run({**pipeline, **from_iggy(iggy, topic, registry, on_gap="resume")}, "--until-end")
    assert_each_once(ids(stored(lake)), [*range(10), *range(oldest, 150)])


@pytest.mark.parametrize("count", [4, 30])
def test_a_topic_created_again_between_runs(cofferdam, iggy, registry, serdes, lake, count):
    topic = iggy.create()
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": to_files(lake)}
    send_iggy_events(topic, serdes, range(10))
    cofferdam.run(pipeline, "--until-end")
    topic.delete()
    topic.create()
    send_iggy_events(topic, serdes, range(10, 10 + count))

    cofferdam.run(pipeline, "--until-end", status=1).says("created again")
    cofferdam.run({**pipeline, **from_iggy(iggy, topic, registry, on_gap="resume")}, "--until-end")
    assert_each_once(ids(stored(lake)), range(10 + count))


@pytest.mark.parametrize(
    ("change", "count", "on_gap"),
    [
        ("created again", 4, "resume"),
        ("created again", 60, "fail"),
        ("purged", 4, "fail"),
        ("purged", 60, "resume"),
    ],
)
def test_a_topic_replaced_during_the_run(cofferdam, iggy, registry, serdes, lake, change, count, on_gap):
    topic = iggy.create(2)
    send_iggy_events(topic, serdes, range(20))
    with running_proxy(iggy.address) as proxy:
        source = from_iggy(iggy, topic, registry, address=proxy.address, on_gap=on_gap)
        run = cofferdam.start({**source, "sinks": STDOUT | to_files(lake, max_wait="20ms")})
        run.until(lambda: topic.committed(topic.name) == [10, 10], "the first commit")
        # So the source never sees the topic gone or empty.
        with proxy.outage():
            if change == "purged":
                topic.purge()
            else:
                topic.delete()
                topic.create()
            send_iggy_events(topic, serdes, range(20, 20 + count))

        if on_gap == "fail":
            assert_each_once(ids(run.exits(1).says(change, "on_gap: resume").rows), range(20))
            assert topic.committed(topic.name) == [0, 0]
        else:
            until_printed([run], range(20 + count))
            assert_each_once(ids(run.stop().says(change).rows), range(20 + count))
            assert_each_once(ids(stored(lake)), range(20 + count))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"topics": ["absent"]}, "has no topic `absent`"),
        ({"stream": "absent"}, "in stream `absent`"),
        ({"topic_pattern": "a.*"}, "either `topics` or `topic_pattern`"),
        ({"streams": {"a": "b"}}, "no place beside it"),
        ({"topics": ["n" * 256]}, "at most 255 bytes"),
        ({"username": "iggy"}, "either `username` and `password`, or `token`"),
        ({"address": "iggy://iggy:swordfish@127.0.0.1"}, "`host:port` alone"),
        ({"connections": 65}, "at most 64"),
        ({"poll_size": "1GiB"}, "at most 16MiB"),
    ],
)
def test_wrong_options_are_refused(cofferdam, iggy, options, advice):
    pipeline = {**from_iggy(iggy, iggy.create(), **options), "sinks": STDOUT}
    cofferdam.run(pipeline, status=2).says(advice).hides("swordfish", iggy.access["token"])


def test_positions_are_shown_and_moved(cofferdam, iggy, serdes, printing):
    topic = iggy.create(2)
    send_iggy_events(topic, serdes, range(10))
    time.sleep(0.01)
    between = datetime.now(UTC).isoformat()
    send_iggy_events(topic, serdes, range(10, 20))
    # `latest` must not undo a move to the first offset, which Iggy stores as none.
    pipeline = printing(topic, start="latest")
    file = cofferdam.run(pipeline, "--until-end").command[2]

    for target, offsets, wanted in [(between, [5, 5], range(10, 20)), ("earliest", [0, 0], range(20))]:
        cofferdam.spawn("positions", "set", file, "--to", target).exits(0)
        assert topic.committed(topic.name) == offsets
        shown = cofferdam.spawn("positions", "show", file).exits(0).stdout.splitlines()[1:]
        assert [int(line.split()[-1]) for line in shown] == [10 - offset for offset in offsets]
        assert_each_once(ids(cofferdam.run(pipeline, "--until-end").rows), wanted)

    run = cofferdam.start(pipeline)
    send_iggy_events(topic, serdes, [20])
    run.until(lambda: topic.committed(topic.name) == [11, 10], "a commit")
    cofferdam.spawn("positions", "set", file, "--to", "earliest").exits(2)
    assert topic.committed(topic.name) == [11, 10]


def test_check_changes_nothing_and_a_loop_is_refused(cofferdam, iggy, tmp_path):
    topic, copy = iggy.create(), iggy.create()
    topic.send([b"unread"])
    source = from_iggy(iggy, topic)
    (tmp_path / "copy.yaml").write_text(json.dumps({**source, "sinks": to_iggy(iggy, copy)}))
    cofferdam.spawn("check", "copy.yaml", "--connect").exits(0)
    assert copy.read() == []
    with pytest.raises(Refusal):
        topic.delete_group(topic.name)

    cofferdam.run({**source, "sinks": to_iggy(iggy, topic)}, status=2).says("round without end")
