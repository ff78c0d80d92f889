"""The `socket` capability, through the built-in `redis` and a real server."""

import json
import re

import pytest

from blackbox.stages import from_rows
from blackbox.strangers import REPOSITORY, from_lines
from harness.http_front import Reply
from harness.redis import PASSWORD, Redis

SCHEMA = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": "id", "type": "long"}, {"name": "text", "type": ["null", "string"]}],
}


@pytest.fixture
def stopped(tmp_path_factory):
    return Redis(tmp_path_factory.mktemp("redis"))


@pytest.fixture
def redis(stopped):
    with stopped.running():
        yield stopped


def sink(redis, beside=None, **options):
    options = {"address": redis.address, "stream": "events", "password": PASSWORD, **options}
    return {"sinks": {"out": {"redis": options, **(beside or {})}}}


def test_rows_become_entries_in_order_over_one_connection(cofferdam, redis, tmp_path):
    rows = [{"id": n, "text": None if n % 7 == 0 else f"Å\r\nFLUSHALL\r\n{n}"} for n in range(5000)]
    cofferdam.run({**from_rows(tmp_path, SCHEMA, rows), **sink(redis, {"batch": {"max_rows": 100}})})
    wanted = [{name: str(value) for name, value in row.items() if value is not None} for row in rows]
    assert redis.entries("events") == wanted
    # The tests' own client makes a few too, and there were 50 writes.
    assert int(re.findall(r"connections_received:(\d+)", redis.text("INFO", "stats"))[0]) < 20


def test_tls_checks_the_server_and_shows_a_client_certificate(cofferdam, redis, tmp_path):
    files, source = redis.certificates, from_lines(tmp_path, ["one"])
    identity = {"cert": files.client_cert, "key": files.client_key}
    cofferdam.run({**source, **sink(redis, address=redis.tls_address, tls=identity)}, status=2).says(
        "certificate"
    )
    cofferdam.run({**source, **sink(redis, address=redis.tls_address, tls={"ca": files.ca, **identity})})
    assert redis.entries("events") == [{"value": "one"}]


def test_a_wrong_password_or_key_is_refused_before_data_moves(cofferdam, redis, tmp_path):
    source = from_lines(tmp_path, ["one"])
    run = cofferdam.run({**source, **sink(redis, password="not-the-password")}, status=2)
    run.says("WRONGPASS").hides("not-the-password")
    redis.call("SET", "events", "text")
    cofferdam.run({**source, **sink(redis)}, status=2).says("something other than a stream").hides(PASSWORD)


def test_nothing_is_lost_when_the_server_is_killed(cofferdam, stopped, service):
    items = [0]
    service.answer = lambda _: Reply(200, json.dumps(items).encode())
    source = {"source": {"http": {"url": service.url}, "poll_interval": "20ms"}}
    with stopped.running() as redis:
        run = cofferdam.start({**source, **sink(redis, wait_for_disk=True)}, "--listen", "127.0.0.1:0")
        run.until(lambda: run.metric("cofferdam_sink_records_written_total") == 1, "the first write")
    items += [1, 2]
    run.until(lambda: "trying again" in run.stderr, "an outage")
    with stopped.running() as redis:
        run.until(lambda: len(redis.entries("events")) >= 3, "the rest")
        run.stop()
        assert redis.entries("events") == [{"value": "0"}, {"value": "1"}, {"value": "2"}]


def test_as_a_stranger_it_gets_its_host_and_password_only_by_consent(cofferdam, redis, tmp_path):
    copy = {"connectors": {"redis": {"path": REPOSITORY / "host/builtin/redis.wasm"}}}
    pipeline, hosts = {**from_lines(tmp_path, ["one"]), **copy}, {"hosts": [redis.address]}
    cofferdam.run({**pipeline, **sink(redis)}, status=2).says(f'hosts: ["{redis.address}"]')
    run = cofferdam.run({**pipeline, **sink(redis, {"allow": hosts})}, status=2)
    run.says("reveal: [password]").hides(PASSWORD)
    cofferdam.run({**pipeline, **sink(redis, {"allow": {**hosts, "reveal": ["password"]}})})
    assert redis.entries("events") == [{"value": "one"}]
    shown = cofferdam.spawn("connector", "inspect", copy["connectors"]["redis"]["path"]).exits(0).stdout
    assert "allow:\n  hosts: []   # add the address that you give in `address`\n" in shown
    assert 'reveal: ["password"]' in shown
