"""Instances that share an Iggy consumer group, are killed, or lose their server."""

import json
import random
import threading
import time
from contextlib import contextmanager

import pytest

from blackbox.stages import (
    STDOUT,
    assert_each_once,
    from_iggy,
    ids,
    send_iggy_events,
    stored,
    to_files,
    to_iggy,
    until_printed,
)
from harness.iggy import DURABLE, running_iggy
from harness.proxy import running_proxy

QUICK_RETRY = {"retry": {"max_wait": "200ms"}}


def until_assigned(run, topic, shares):
    run.until(lambda: topic.assignments(topic.name) == shares, f"the assignment {shares}", 0.05)


@contextmanager
def trickle(topic, serdes):
    """Keeps sending to every partition. Gives the list of the ids sent."""
    sent, done = list[int](), threading.Event()

    def produce():
        while not done.wait(0.02):
            numbers = range(len(sent), len(sent) + topic.partitions)
            send_iggy_events(topic, serdes, numbers)
            sent.extend(numbers)

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        yield sent
    finally:
        done.set()
        producer.join()


# With files whose batch never fills, no offset is stored until a partition is handed over.
@pytest.mark.parametrize("with_files", [False, True])
def test_an_instance_joins_and_leaves_and_nothing_is_read_twice(
    cofferdam, iggy, registry, serdes, lake, with_files
):
    topic = iggy.create(4)
    sinks = STDOUT | to_files(lake, max_wait="1h") if with_files else STDOUT
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": sinks}
    with trickle(topic, serdes) as sent:
        first = cofferdam.start(pipeline)
        first.until(lambda: len(first.rows) > 300, "the first rows")
        second = cofferdam.start(pipeline)
        until_assigned(second, topic, [2, 2])
        second.until(lambda: len(second.rows) > 20, "the second instance's rows")
        second.stop()
        until_assigned(first, topic, [4])
    until_printed([second, first], range(len(sent)))
    first.stop()

    assert_each_once(ids(first.rows + second.rows), sent)
    assert topic.committed(topic.name) == topic.ends()
    if with_files:
        assert_each_once(ids(stored(lake)), sent)


def test_the_others_take_over_from_a_killed_instance(cofferdam, iggy, registry, serdes, lake):
    topic = iggy.create(6)
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": STDOUT | to_files(lake, max_wait="300ms")}
    with trickle(topic, serdes) as sent:
        runs = []
        for shares in ([6], [3, 3], [2, 2, 2]):
            runs.append(cofferdam.start(pipeline))
            until_assigned(runs[-1], topic, shares)
        runs[0].until(lambda: all(run.rows for run in runs), "rows from all")
        assert runs[0].kill()
        until_assigned(runs[1], topic, [3, 3])
    runs[1].until(lambda: topic.committed(topic.name) == topic.ends(), "the last commit")

    assert {row["id"] for run in runs for row in run.rows} == set(sent)
    assert_each_once(ids(stored(lake)), sent)


def test_instances_that_run_until_the_end_wait_for_each_other(cofferdam, iggy, registry, serdes, lake):
    topic = iggy.create(4)
    send_iggy_events(topic, serdes, range(2000))
    with running_proxy(iggy.address, delay=0.02) as proxy:
        source = from_iggy(iggy, topic, registry, address=proxy.address, poll_size="1KiB")
        runs = [
            cofferdam.start({**source, "sinks": to_files(lake, max_wait="1h")}, "--until-end") for _ in "ab"
        ]
        assert all(run.exits(0).summary["read"] for run in runs)
    assert_each_once(ids(stored(lake)), range(2000))


def test_kills_lose_nothing(cofferdam, iggy, registry, serdes, lake, pytestconfig):
    topic, copy = iggy.create(4), iggy.create(2)
    send_iggy_events(topic, serdes, range(6000))
    moments, kills = random.Random(pytestconfig.getoption("seed")), 0
    with running_proxy(iggy.address, delay=0.02) as proxy:
        sinks = to_files(lake, max_wait="50ms") | to_iggy(iggy, copy, {"json": {}})
        slow = from_iggy(iggy, topic, registry, address=proxy.address, connections=1, poll_size="1KiB")
        while kills < 5:
            run, before = cofferdam.start({**slow, "sinks": sinks}), copy.ends()
            run.until(lambda before=before: copy.ends() != before, "progress")
            time.sleep(moments.uniform(0, 1.5))
            kills += run.kill()
    assert 0 < len(stored(lake)) < 6000

    cofferdam.run({**from_iggy(iggy, topic, registry), "sinks": sinks}, "--until-end")
    assert_each_once(ids(stored(lake)), range(6000))
    assert {json.loads(message.value)["id"] for message in copy.read()} == set(range(6000))


def test_broken_connections_are_replaced_and_nothing_is_read_twice(cofferdam, iggy, registry, serdes):
    topic = iggy.create(4)
    with running_proxy(iggy.address) as proxy:
        source = from_iggy(iggy, topic, registry, address=proxy.address)
        run = cofferdam.start({**source, "sinks": STDOUT, **QUICK_RETRY})
        with trickle(topic, serdes) as sent:
            for _ in range(3):
                until_printed([run], range(len(sent) + 20))
                assert proxy.cut()
            with proxy.outage():
                run.until(lambda: proxy.turned_away > 6, "several tries")
        run.until(lambda: topic.committed(topic.name) == topic.ends(), "the last commit")
        assert_each_once(ids(run.stop().says("trying again").rows), sent)


def test_the_source_and_the_sink_outlast_a_killed_server(cofferdam):
    with running_iggy() as iggy:
        topic, copy = iggy.create(2, DURABLE), iggy.create(2, DURABLE)
        values = [str(number).encode() for number in range(200)]
        run = cofferdam.start({**from_iggy(iggy, topic), "sinks": to_iggy(iggy, copy), **QUICK_RETRY})
        topic.send(values[:100])
        run.until(lambda: topic.committed(topic.name) == [50, 50], "the first commit")
        with iggy.outage():
            run.until(lambda: "refused" in run.stderr, "a warning")
        topic.send(values[100:])
        run.until(lambda: topic.committed(topic.name) == [100, 100], "the last commit")
        run.stop()
        assert_each_once([message.value for message in copy.read()], values)


def test_members_from_before_a_restart_of_the_server_do_not_keep_partitions(cofferdam, registry, serdes):
    with running_iggy() as iggy:
        topic = iggy.create(4, DURABLE)
        pipeline = {**from_iggy(iggy, topic, registry), "sinks": STDOUT, **QUICK_RETRY}
        runs = [cofferdam.start(pipeline) for _ in range(3)]
        until_assigned(runs[0], topic, [1, 1, 2])
        send_iggy_events(topic, serdes, range(40))
        runs[0].until(lambda: topic.committed(topic.name) == [10] * 4, "the first commit")
        with iggy.outage():
            assert runs[0].kill()
        send_iggy_events(topic, serdes, range(40, 80))
        until_assigned(runs[1], topic, [2, 2])
        runs[1].until(lambda: topic.committed(topic.name) == [20] * 4, "the last commit")

        assert sum("made again" in run.stderr for run in runs) == 1
        read = ids([row for run in runs for row in run.rows])
        # Unstored records may repeat while the members come back; stored ones only with a warning.
        if not any("was not restored" in run.stderr for run in runs):
            assert_each_once([each for each in read if each < 40], range(40))
        assert set(read) == set(range(80))


def test_a_group_that_is_made_again_keeps_its_offsets(cofferdam, registry, serdes):
    with running_iggy() as iggy:
        topic = iggy.create(4, DURABLE)
        pipeline = {**from_iggy(iggy, topic, registry), "sinks": STDOUT, **QUICK_RETRY}
        killed, survivor = runs = [cofferdam.start(pipeline) for _ in range(2)]
        until_assigned(survivor, topic, [2, 2])
        send_iggy_events(topic, serdes, range(40))
        survivor.until(lambda: topic.committed(topic.name) == [10] * 4, "the first commit")
        # With one survivor, nobody joins before the offsets are back.
        with iggy.outage():
            assert killed.kill()
        send_iggy_events(topic, serdes, range(40, 80))
        survivor.until(lambda: topic.committed(topic.name) == [20] * 4, "the last commit")

        assert "not restored" not in survivor.stop().says("made again").stderr
        assert_each_once(ids([row for run in runs for row in run.rows]), range(80))


def test_a_server_that_comes_back_without_what_was_read_stops_the_run(cofferdam):
    with running_iggy() as iggy:
        topic = iggy.create()
        topic.send([b"acknowledged, but only in memory"] * 10)
        run = cofferdam.start({**from_iggy(iggy, topic), "sinks": STDOUT, **QUICK_RETRY})
        run.until(lambda: topic.committed(topic.name) == [10], "the first commit")
        with iggy.outage():
            pass
        assert topic.ends() == [0]
        topic.send([b"takes an offset that was read"] * 20)
        assert "takes" not in run.exits(1).says("offset 9", "lost messages").stdout


def test_an_outage_ends_the_run_after_give_up_after(cofferdam, iggy):
    topic = iggy.create()
    with running_proxy(iggy.address) as proxy:
        source = from_iggy(iggy, topic, address=proxy.address)
        run = cofferdam.start({**source, "sinks": STDOUT, "retry": {"give_up_after": "500ms"}})
        until_assigned(run, topic, [1])
        with proxy.outage():
            run.exits(1).says("gave up", proxy.address)
