"""The three faults that keep Iggy's own connector runtime from moving Avro to ClickHouse."""

import time

import pytest

from blackbox.stages import STDOUT, assert_each_once, events, from_iggy, ids, send_iggy_events, until_printed
from harness.clickhouse import Fault
from harness.proxy import running_proxy

TABLE = "CREATE TABLE events (id Int64, text String) ENGINE = MergeTree ORDER BY id"


def test_decoded_avro_reaches_clickhouse_as_rows(cofferdam, iggy, registry, serdes, clickhouse):
    topic = iggy.create(4)
    send_iggy_events(topic, serdes, range(1000))
    clickhouse.sql(TABLE)

    run = cofferdam.run(
        {**from_iggy(iggy, topic, registry), "sinks": {"table": clickhouse.sink("events")}}, "--until-end"
    )

    assert clickhouse.rows("SELECT * FROM events ORDER BY id") == events(range(1000))
    assert run.summary["sinks"]["table"]["written"] == 1000
    assert topic.committed(topic.name) == [250] * 4


def test_no_offset_is_stored_before_delivery(cofferdam, iggy, registry, serdes, clickhouse):
    topic = iggy.create(2)
    clickhouse.sql(TABLE)
    table = {**clickhouse.sink("events"), "batch": {"max_wait": "50ms"}}
    pipeline = {**from_iggy(iggy, topic, registry), "sinks": {"table": table, **STDOUT}}
    run = cofferdam.start(pipeline)
    send_iggy_events(topic, serdes, range(10))
    run.until(lambda: topic.committed(topic.name) == [5, 5], "the first commit")

    clickhouse.inject(Fault.exception(252, "Too many parts", times=10_000))
    for start in (10, 20):
        send_iggy_events(topic, serdes, range(start, start + 10))
        # What stdout shows was polled, so polling runs ahead of the stored offset.
        until_printed([run], range(start + 10))
    # Long enough for two rounds of commits.
    time.sleep(2.5)
    assert topic.committed(topic.name) == [5, 5]
    assert run.kill()
    assert clickhouse.count("events") == 10

    clickhouse.recover()
    cofferdam.run(pipeline, "--until-end")
    assert_each_once(ids(clickhouse.rows("SELECT id FROM events")), range(30))


@pytest.mark.parametrize("connections", [1, 8])
def test_polls_are_in_flight_on_several_connections_at_once(cofferdam, iggy, registry, serdes, connections):
    topic = iggy.create(8)
    # Beside those that poll, one connection is the group's member and one watches the topic.
    others = 2
    with running_proxy(iggy.address, delay=0.05) as proxy:
        options = {"address": proxy.address, "connections": connections, "poll_size": "1KiB"}
        run = cofferdam.start({**from_iggy(iggy, topic, registry, **options), "sinks": STDOUT})
        send_iggy_events(topic, serdes, range(8))
        until_printed([run], range(8))
        assert proxy.connections == connections + others

        # All have signed in, so from here on those of the pool only poll.
        proxy.most_in_flight = 0
        send_iggy_events(topic, serdes, range(8, 400))
        until_printed([run], range(400))
        assert connections <= proxy.most_in_flight <= connections + others
        assert_each_once(ids(run.stop().rows), range(400))
