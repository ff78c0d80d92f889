"""Pipelines, tables and topics that are changed under `delivery: exactly_once`."""

import time

import pytest

from blackbox.stages import EVENT, ONCE, QUICK_SESSIONS, assert_each_once, events, from_json, to_topic
from blackbox.warehouse import create, load, stored_ids
from harness.clickhouse import Fault
from harness.http_front import running_front
from harness.topics import Topic


@pytest.mark.parametrize("source", ["file", "generate"])
def test_turning_it_on_repeats_nothing(cofferdam, clickhouse, tmp_path, source):
    create(clickhouse, "id Int64")
    reading = from_json(tmp_path, [{"id": n} for n in range(100)])
    if source == "generate":
        reading = {"source": {"generate": {"count": 100}}, "decode": "json"}
    pipeline = {**reading, "sinks": {"db": clickhouse.sink("t", schema_changes="ignore")}}
    cofferdam.run(pipeline, "--until-end")
    cofferdam.run({**pipeline, **ONCE}, "--until-end").says("goes on at the pipeline's")
    assert clickhouse.count("t") == 100
    cofferdam.run({**pipeline, **ONCE}, "--until-end", "--from-start", "--append")
    assert clickhouse.count("t") == 200


def test_no_run_goes_on_without_the_sink_that_has_a_block_to_send(cofferdam, clickhouse):
    create(clickhouse, "id Int64, text String")
    clickhouse.inject(Fault.exception(48, "Not implemented"))
    pipeline = load(cofferdam, EVENT, events(range(10)), clickhouse.sink("t"), **ONCE)
    cofferdam.run(pipeline, status=1)
    for change in [{"delivery": "at_least_once"}, {"sinks": {"renamed": clickhouse.sink("t")}}]:
        cofferdam.run({**pipeline, **change}, status=2).says("the sink `db` may not have stored")
    cofferdam.run(pipeline)
    assert stored_ids(clickhouse) == [*range(10)]
    cofferdam.run({**pipeline, "delivery": "at_least_once"})


def test_writes_beside_one_that_is_rejected_are_finished_before_the_table_is_mended(
    cofferdam, clickhouse, tmp_path
):
    create(clickhouse, "id UInt16")
    wanted = [70_000 + n if n % 100 == 99 else n for n in range(400)]
    for first in range(0, 400, 100):
        reading = from_json(
            tmp_path, [{"id": n} for n in wanted[first : first + 100]], name=f"{first:03}.jsonl"
        )
    with running_front(clickhouse.url) as front:
        delays = iter([0.5, 1.5, 1.5, 1.5])

        def hook(request):
            reply = request.forward()
            time.sleep(next(delays, 0) if "INSERT" in request.path else 0)
            return reply

        front.hook = hook
        sinks = {"db": {**clickhouse.sink("t", url=front.url), "batch": {"max_rows": 100}}}
        pipeline = {**reading, "source": {"file": {"path": "*.jsonl"}}, "sinks": sinks, **ONCE}
        cofferdam.run(pipeline, status=1)
        clickhouse.sql("ALTER TABLE t MODIFY COLUMN id Int64")
        cofferdam.run(pipeline)
    assert_each_once(stored_ids(clickhouse), wanted)


def test_upserts_need_versions_of_their_own(cofferdam, clickhouse):
    sink = clickhouse.sink("t", mode="upsert", key="id", create_table=True)
    pipeline = load(cofferdam, EVENT, events([1, 1]), sink, **ONCE)
    cofferdam.run(pipeline, status=(1, 2)).says("need a `_version`")
    cofferdam.run({**pipeline, "transform": [{"sql": "SELECT *, _offset AS _version FROM input"}]})
    assert clickhouse.value("SELECT max(_version) FROM t FINAL") == 1


def test_a_topic_of_positions_that_is_deleted_is_made_again(cofferdam, kafka):
    source, copy = kafka.create(), kafka.create()
    reading = {"brokers": kafka.address, "topics": [source.name], "properties": QUICK_SESSIONS}
    positions = Topic(kafka, f"positions-of-{copy.name}", 1, {})
    sinks = to_topic(copy, positions_topic=positions.name, properties={"transaction.timeout.ms": 5000})
    run = cofferdam.start({"name": copy.name, "source": {"kafka": reading}, "sinks": sinks, **ONCE})
    for number in (0, 1):
        source.send([{"key": str(number), "value": "x"}])
        run.until(lambda number=number: source.committed(copy.name) == [number + 1], "the message")
        if number == 0:
            positions.delete()
    run.stop()
    assert [message.key() for message in copy.read()] == [b"0", b"1"]
