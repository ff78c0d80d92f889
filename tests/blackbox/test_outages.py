"""The broker or the registry goes away."""

import json
import socket
import time

import pytest

from blackbox.stages import (
    EVENT,
    JSON,
    STDOUT,
    assert_each_once,
    events,
    from_topic,
    from_weblog,
    ids,
    send_events,
    stored,
    to_files,
    to_topic,
)
from blackbox.warehouse import TO_STDOUT
from harness.registry import UNAVAILABLE, html_page
from harness.system import LOOPBACK, wait_until
from harness.weblog import Totals

IMPATIENT_PRODUCER = {"message.timeout.ms": 1000}


def test_a_broker_outage_longer_than_the_producers_timeout(cofferdam, broker, kafka, registry, serdes, lake):
    source, target = kafka.create(2), kafka.create()
    send_events(source, serdes, range(1000))
    # The registry holds the rows back until the broker is gone, so they are sent into the outage.
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    sinks = to_topic(target, JSON, properties=IMPATIENT_PRODUCER) | to_files(lake, max_wait="200ms")
    run = cofferdam.start({**from_topic(source, registry), "sinks": sinks})
    run.until(lambda: registry.faults_served, "a request for the schema")

    with broker.outage():
        registry.recover()
        run.until(lambda: stored(lake), "rows in the sink that is still up")
        time.sleep(3)
        assert run.alive
    wait_until(source.is_served, "the broker's return")
    send_events(source, serdes, range(1000, 2000))

    run.until(lambda: source.committed(source.name) == source.ends(), "the last commit", 0.2)
    assert run.stop().summary["sinks"]["log"]["rejected"] == 0
    assert_each_once({json.loads(message.value())["id"] for message in target.read()}, range(2000))
    assert_each_once(ids(stored(lake)), range(2000))


def test_giving_up_on_the_broker_loses_nothing(cofferdam, broker, kafka, registry, serdes):
    source, target = kafka.create(), kafka.create()
    send_events(source, serdes, range(100))
    pipeline = {
        **from_topic(source, registry),
        "sinks": to_topic(target, JSON, properties=IMPATIENT_PRODUCER),
    }
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    run = cofferdam.start({**pipeline, "retry": {"give_up_after": "3s"}})
    run.until(lambda: registry.faults_served, "a request for the schema")

    with broker.outage():
        registry.recover()
        assert run.exits(1).summary["status"] == "failed"
    wait_until(source.is_served, "the broker's return")
    cofferdam.run(pipeline, "--until-end")

    assert_each_once({json.loads(message.value())["id"] for message in target.read()}, range(100))


def test_a_service_that_is_unreachable_at_the_start_is_refused(cofferdam, kafka, weblog):
    topic = kafka.create()
    # Bound and not listening: the port refuses connections, and nothing else can take it.
    with socket.socket() as reserved:
        reserved.bind((LOOPBACK, 0))
        down = f"{LOOPBACK}:{reserved.getsockname()[1]}"
        avro = {"avro": {"registry": f"http://{down}"}}
        pipelines = [
            {**from_topic(topic, brokers=down), "sinks": to_topic(topic)},
            {**from_topic(topic), "decode": avro, "sinks": STDOUT},
            {**from_weblog(weblog), "sinks": to_topic(topic, JSON, brokers=down)},
            {**from_weblog(weblog), "sinks": to_topic(topic, avro)},
        ]
        # Each waits for some seconds, so they run side by side.
        for run in [cofferdam.start({**each, "name": f"p{n}"}) for n, each in enumerate(pipelines)]:
            run.exits(2).says(down)
    assert topic.ends() == [0]


def test_an_encoder_waits_for_a_registry_that_answers_503(cofferdam, kafka, registry, serdes, weblog):
    topic = kafka.create()
    registry.fail(UNAVAILABLE)
    sinks = to_topic(topic, {"avro": {"registry": registry.url}})
    run = cofferdam.start({**from_weblog(weblog), "sinks": sinks, "on_error": "skip"})
    run.until(lambda: registry.faults_served >= 4, "retries")
    registry.recover()

    run.exits(0).says("503")
    assert Totals.of(map(serdes.value, topic.read())) == weblog.totals


@pytest.mark.parametrize(
    "reply", [UNAVAILABLE, html_page(200), html_page(404)], ids=["503", "page", "404-page"]
)
def test_a_registry_outage_condemns_no_record(cofferdam, kafka, registry, serdes, reply):
    topic = kafka.create()
    send_events(topic, serdes, range(10))
    run = cofferdam.start({**from_topic(topic, registry), "sinks": STDOUT, "on_error": "skip"})
    run.until(lambda: topic.committed(topic.name) == [10], "the first commit")

    # A new version of the schema makes the run ask again.
    newer = serdes.encode(topic.name, {**EVENT, "doc": "newer"}, events(range(10, 20)))
    registry.fail(reply)
    topic.send({"value": value} for value in newer)
    run.until(lambda: registry.faults_served >= 3, "retries")
    assert topic.committed(topic.name) == [10]
    registry.recover()

    run.until(lambda: len(run.rows) >= 20, "the remaining rows")
    assert run.stop().rows == events(range(20))
    assert run.summary["rejected"] == 0


def test_giving_up_on_the_registry_commits_nothing(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    send_events(topic, serdes, range(10))
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    pipeline = {**from_topic(topic, registry), "sinks": STDOUT, "on_error": "skip"}

    cofferdam.run({**pipeline, "retry": {"give_up_after": "1s"}}, "--until-end", status=1).says("503")

    assert topic.committed(topic.name) == [0]


def test_thirty_seconds_without_the_registry_make_no_dead_letter(cofferdam, kafka, registry, serdes, lake):
    topic = kafka.create()
    send_events(topic, serdes, range(10))
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    pipeline = {**from_topic(topic, registry), "sinks": to_files(lake), "on_error": TO_STDOUT}
    run = cofferdam.start(pipeline, "--until-end")
    run.until(lambda: registry.faults_served, "a request for the schema")
    time.sleep(5)
    registry.fail(html_page(200), under="/schemas/ids/1")
    served = registry.faults_served
    time.sleep(25)
    run.until(lambda: registry.faults_served > served, "a request that gets the page")
    assert (run.alive, topic.committed(topic.name)) == (True, [0])

    registry.recover()
    assert run.exits(0).rows == []
    assert stored(lake) == events(range(10))
