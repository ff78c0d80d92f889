"""After `kill -9` at random moments and a last full run, no row is lost, and no file holds one twice."""

import gzip
import time

import pytest

from blackbox.stages import (
    assert_each_once,
    from_topic,
    from_weblog,
    ids,
    send_events,
    stored,
    to_files,
    to_topic,
)
from harness.weblog import Totals, Weblog

KILLS = 8
# Fewer kills than this in the middle of the work would prove too little.
KILLS_THAT_MUST_LAND = 4
MESSAGES = 60_000


@pytest.fixture(scope="module")
def long_weblog():
    return Weblog.cached(60_000)


def kill_repeatedly(start, progress, stride, unfinished, rng):
    """Kills each run before its progress is much over `stride`, so that no machine is too fast."""

    def linger(seconds, limit):
        deadline = time.monotonic() + rng.uniform(0, seconds)
        while time.monotonic() < deadline and progress() < limit:
            time.sleep(0.0002)

    landed = 0
    for _ in range(KILLS):
        # Some runs die while starting, when they recover from the kill before.
        if rng.random() < 0.4:
            before, run = progress(), start()
            linger(0.1, before + 1)
            run.kill()
        before, run = progress(), start()
        run.until(lambda: progress() > before or not run.alive, "progress", interval=0.001)  # noqa: B023
        linger(0.02, before + stride)
        if not run.kill():
            run.exits(0)
            break
        if not unfinished():
            break
        landed += 1
    assert landed >= KILLS_THAT_MUST_LAND


def kill_file_writer(start, lake, total, column, rng):
    def unfinished():
        """Also checks what a reader would find now: whole files, and no row twice."""
        found = ids(stored(lake), column)
        assert_each_once(found, set(found))
        return len(found) < total

    kill_repeatedly(start, lambda: len(list(lake.glob("*.avro"))), 4, unfinished, rng)
    start().exits(0)
    assert_each_once(ids(stored(lake), column), range(total))


def test_file_to_avro_files(cofferdam, lake, long_weblog, rng):
    pipeline = {**from_weblog(long_weblog), "sinks": to_files(lake, max_rows=500)}
    kill_file_writer(lambda: cofferdam.start(pipeline), lake, long_weblog.totals.rows, "Idnr", rng)

    assert Totals.of(stored(lake)) == long_weblog.totals
    assert cofferdam.runs[-1].summary["read"] < long_weblog.totals.rows, "the last run did not resume"


def test_compressed_files_to_two_folders(cofferdam, lake, long_weblog, rng):
    """The sinks commit at different places, so after a kill each must skip what it alone holds."""
    lines = long_weblog.text.read_bytes().splitlines(keepends=True)
    for start in range(0, len(lines), 25_000):
        part = b"".join(lines[start : start + 25_000])
        (cofferdam.folder / f"weblog-{start}.gz").write_bytes(gzip.compress(part, compresslevel=1))
    other = cofferdam.folder / "other"
    sinks = {**to_files(lake, max_rows=500), "other": to_files(other, max_rows=3700)["lake"]}
    pipeline = {**from_weblog(long_weblog), "source": {"file": {"path": "weblog-*.gz"}}, "sinks": sinks}
    kill_file_writer(lambda: cofferdam.start(pipeline), lake, long_weblog.totals.rows, "Idnr", rng)

    assert_each_once(ids(stored(other), "Idnr"), range(long_weblog.totals.rows))


def test_kafka_to_avro_files(cofferdam, kafka, registry, serdes, lake, rng):
    topic = kafka.create(3)
    send_events(topic, serdes, range(MESSAGES), text_length=300)
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake, max_rows=200)}
    kill_file_writer(lambda: cofferdam.start(pipeline, "--until-end"), lake, MESSAGES, "id", rng)

    assert topic.committed(topic.name) == topic.ends()


def test_file_to_kafka(cofferdam, kafka, registry, serdes, long_weblog, rng):
    topic = kafka.create(3)
    sink = to_topic(topic, {"avro": {"registry": registry.url}}, key="Idnr")
    pipeline = {**from_weblog(long_weblog), "sinks": {"log": {**sink["log"], "batch": {"max_rows": 500}}}}

    def unfinished():
        return len({message.key() for message in topic.stream()}) < long_weblog.totals.rows

    kill_repeatedly(lambda: cofferdam.start(pipeline), lambda: sum(topic.ends()), 2000, unfinished, rng)
    cofferdam.run(pipeline)

    distinct = {message.value(): message for message in topic.stream()}
    assert Totals.of(map(serdes.value, distinct.values())) == long_weblog.totals


def test_kafka_to_kafka(cofferdam, kafka, rng):
    source, target = kafka.create(3), kafka.create(2)
    values = [b"%0500d" % number for number in range(MESSAGES)]
    source.send({"value": value} for value in values)
    pipeline = {
        **from_topic(source),
        "sinks": {"log": {**to_topic(target)["log"], "batch": {"max_rows": 200}}},
    }

    def delivered():
        return {int(message.value()) for message in target.stream()}

    def start():
        return cofferdam.start(pipeline, "--until-end")

    kill_repeatedly(start, lambda: sum(target.ends()), 2000, lambda: len(delivered()) < MESSAGES, rng)
    start().exits(0)

    assert_each_once(delivered(), range(MESSAGES))
