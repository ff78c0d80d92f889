"""`delivery: exactly_once`: which sinks may have it, and that all of those keep it in one pipeline."""

import json
import random
import time
from collections import Counter

import pytest

from blackbox.stages import (
    JSON,
    ONCE,
    STDOUT,
    assert_each_once,
    from_json,
    from_topic,
    ids,
    stored,
    to_files,
    to_postgres,
    to_topic,
)
from blackbox.warehouse import create

# `check` connects to nothing.
ADDRESS = "127.0.0.1:1"
URL = f"http://{ADDRESS}"
POSTGRES = {"url": f"postgres://user@{ADDRESS}/db", "table": "t"}
NO_MEMORY = "neither stores positions"
REFUSED = {
    "stdout": (STDOUT["out"], "cannot be taken back"),
    "iggy": (
        {"iggy": {"address": ADDRESS, "token": "secret", "stream": "s", "topic": "t"}, "encode": JSON},
        "Iggy has no transactions",
    ),
    "postgres": ({"postgres": POSTGRES, "store_positions": False}, "`store_positions: true`"),
    "http": ({"http": {"url": URL}}, NO_MEMORY),
    "elasticsearch": ({"elasticsearch": {"url": URL, "index": "t"}}, NO_MEMORY),
    "meilisearch": ({"meilisearch": {"url": URL, "index": "t"}}, NO_MEMORY),
    "influxdb": ({"influxdb": {"url": URL, "database": "d", "measurement": "m", "time": "at"}}, NO_MEMORY),
}
KILLS_THAT_MUST_LAND = 3
MAX_KILLS = 12


def check(cofferdam, sinks, **more):
    reading = from_json(cofferdam.folder, [{"id": 1}], {"id": "int64", "at": "timestamp"})
    return cofferdam.start({**reading, "sinks": sinks, **more}, command="check")


@pytest.mark.parametrize("name", REFUSED)
def test_check_refuses_a_sink_that_cannot_give_it_and_says_why(cofferdam, name):
    sink, why = REFUSED[name]
    sinks = {**to_files("lake"), "weak": sink}
    check(cofferdam, sinks, delivery="at_least_once").exits(0)
    check(cofferdam, sinks, **ONCE).exits(2).says("the sink `weak` cannot give `delivery: exactly_once`", why)


def test_check_refuses_a_raw_lane_that_is_read_back_later(cofferdam):
    lane = {"http": {"url": URL}, "role": "primary_raw", "verify_via": {"rest": URL, "table": "n.t"}}
    source = {"kafka": {"brokers": ADDRESS, "topics": ["t"]}}
    pipeline = {**ONCE, "state_dir": "state", "source": source, "sinks": {"raw": lane}}
    cofferdam.start(pipeline, command="check").exits(2).says("`raw` cannot give", "is sent again")


@pytest.mark.parametrize(
    "file", [{"path": "-"}, {"path": "input.jsonl", "remember": False}], ids=["stdin", "file"]
)
def test_check_refuses_a_source_without_positions(cofferdam, file):
    check(cofferdam, to_files("lake"), **ONCE, source={"file": file}).exits(2).says("needs positions")


def test_check_passes_the_sinks_that_can_give_it(cofferdam):
    sinks = {
        **to_files("lake"),
        "table": {"object_store": {"url": "tables", "format": "iceberg", "table": "n.t"}},
        "warehouse": {"clickhouse": {"url": URL, "table": "t"}},
        "log": {"kafka": {"brokers": ADDRESS, "topic": "t"}, "encode": JSON},
        "db": {"postgres": POSTGRES},
    }
    check(cofferdam, sinks, **ONCE).exits(0)


def test_four_sinks_each_keep_every_record_once_through_kills(
    cofferdam, kafka, clickhouse, database, lake, request
):
    source, target, producer, sent = kafka.create(3), kafka.create(2), kafka.producer(), list[int]()
    rng = random.Random(request.config.getoption("seed"))
    create(clickhouse, "id Int64")
    database.sql("CREATE TABLE t (id bigint)")
    sinks = {
        "warehouse": clickhouse.sink("t"),
        **to_topic(target, JSON),
        **to_postgres(database),
        **to_files(lake),
    }
    readers = {
        "warehouse": lambda: clickhouse.rows("SELECT id FROM t"),
        "log": lambda: [json.loads(message.value()) for message in target.stream()],
        "db": lambda: database.rows("SELECT id FROM t"),
        "lake": lambda: stored(lake),
    }

    def start(*flags):
        """The sinks commit at different places, which also differ from those of the run before."""
        paced = {
            name: {**sink, "batch": {"max_wait": f"{rng.randrange(10, 150)}ms"}}
            for name, sink in sinks.items()
        }
        reading = {**from_topic(source), "decode": {"json": {"columns": {"id": "int64"}}}}
        return cofferdam.start(
            {**ONCE, "name": source.name, "state_dir": "state", **reading, "sinks": paced}, *flags
        )

    def send(count):
        numbers = range(len(sent), len(sent) + count)
        source.send(({"value": json.dumps({"id": number})} for number in numbers), producer)
        sent.extend(numbers)

    def count_rows():
        found = {name: ids(read()) for name, read in readers.items()}
        for numbers in found.values():
            assert_each_once(numbers, set(numbers))
        return {name: len(numbers) for name, numbers in found.items()}

    def all_have_grown(before):
        send(30)
        return all(count > before[name] for name, count in count_rows().items())

    caught_behind = Counter(dict.fromkeys(sinks, 0))
    while min(caught_behind.values()) < KILLS_THAT_MUST_LAND:
        assert len(cofferdam.runs) < MAX_KILLS, f"too few kills found work unfinished: {caught_behind}"
        before, run = count_rows(), start()
        run.until(lambda: all_have_grown(before), "rows in every sink", 0.2)  # noqa: B023
        for _ in range(rng.randrange(5, 30)):
            time.sleep(0.005)
            send(30)
        assert run.kill()
        caught_behind.update(name for name, count in count_rows().items() if count < len(sent))

    start("--until-end").exits(0)
    for read in readers.values():
        assert_each_once(ids(read()), sent)
    assert source.committed(source.name) == source.ends()
