"""Several instances in one consumer group, writing to one folder."""

import signal

import pytest

from blackbox.stages import (
    STDOUT,
    assert_each_once,
    from_topic,
    ids,
    send_events,
    stored,
    to_files,
    to_topic,
    until_printed,
)


@pytest.fixture
def topic(kafka):
    return kafka.create(4)


def until_assigned(run, topic, shares):
    run.until(lambda: topic.cluster.assignments(topic.name) == shares, f"the assignment {shares}", 0.1)


def test_an_instance_joins_and_leaves_while_batches_are_half_full(cofferdam, topic, registry, serdes, lake):
    # What stdout shows has been read, and the files' batch never fills.
    pipeline = {**from_topic(topic, registry), "sinks": STDOUT | to_files(lake, max_wait="1h")}
    first = cofferdam.start(pipeline)
    send_events(topic, serdes, range(400))
    until_printed([first], range(400))

    second = cofferdam.start(pipeline)
    until_assigned(second, topic, [2, 2])
    send_events(topic, serdes, range(400, 800))
    until_printed([first, second], range(800))
    assert second.rows

    second.stop()
    until_assigned(first, topic, [4])
    send_events(topic, serdes, range(800, 1200))
    until_printed([second, first], range(1200))
    first.stop()

    assert_each_once(ids(stored(lake)), range(1200))
    assert topic.committed(topic.name) == topic.ends()


def test_two_instances_commit_to_one_folder_at_once(cofferdam, topic, registry, serdes, lake):
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake, max_rows=20, max_wait="20ms")}
    runs = [cofferdam.start(pipeline) for _ in range(2)]
    until_assigned(runs[1], topic, [2, 2])
    producer = topic.cluster.producer()
    for start in range(0, 4000, 40):
        send_events(topic, serdes, range(start, start + 40), producer)
    runs[0].until(lambda: topic.committed(topic.name) == topic.ends(), "the last commit")

    assert all(run.stop().summary["sinks"]["lake"]["written"] for run in runs)
    assert_each_once(ids(stored(lake)), range(4000))


@pytest.mark.parametrize("on_waking", ["carries on", "drains"])
def test_a_frozen_writer_adds_nothing_after_another_took_over(
    cofferdam, topic, registry, serdes, lake, on_waking
):
    source = from_topic(topic, registry)
    send_events(topic, serdes, range(400))
    frozen = cofferdam.start({**source, "sinks": STDOUT | to_files(lake, max_wait="3s")})
    until_printed([frozen], range(400))
    frozen.signal(signal.SIGSTOP)
    assert not stored(lake), "the writer should have frozen with its rows uncommitted"

    send_events(topic, serdes, range(400, 800))
    successor = cofferdam.start({**source, "sinks": STDOUT | to_files(lake, max_wait="100ms")})
    successor.until(lambda: len(stored(lake)) >= 800, "the takeover")
    successor.stop()

    # Its batch is overdue when it wakes, so it tries to commit before it learns that it was replaced.
    if on_waking == "drains":
        frozen.signal(signal.SIGTERM)
        frozen.signal(signal.SIGCONT)
        frozen.exits(0)
        total = 800
    else:
        frozen.signal(signal.SIGCONT)
        send_events(topic, serdes, range(800, 1200))
        until_printed([frozen], range(800, 1200))
        frozen.stop()
        total = 1200
    assert_each_once(ids(stored(lake)), range(total))
    assert topic.committed(topic.name) == topic.ends()


def test_stored_positions_beat_the_groups(cofferdam, topic, registry, serdes, lake):
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake)}
    send_events(topic, serdes, range(100))
    cofferdam.run(pipeline, "--until-end")
    send_events(topic, serdes, range(100, 200))
    # Another pipeline in the same group moves its offsets to the end.
    other = {"name": "other", **from_topic(topic), "sinks": to_topic(topic.cluster.create())}
    cofferdam.run(other, "--until-end")
    assert topic.committed(topic.name) == topic.ends()

    cofferdam.run(pipeline, "--until-end")

    assert_each_once(ids(stored(lake)), range(200))
