"""Daemons that are killed, frozen or cut off from their database."""

import json
import signal
from dataclasses import replace

import fastavro
import pytest

from blackbox.daemon import (
    AS_JSON,
    DISCARD,
    Daemon,
    from_file,
    numbered,
    send_numbers,
    until_logged,
    until_written,
)
from blackbox.stages import assert_each_once, from_topic, ids, stored, to_files
from harness.http_front import Reply
from harness.postgres import PASSWORD
from harness.proxy import running_proxy
from harness.system import LOOPBACK, wait_until


def in_topic(topic):
    return [json.loads(message.value())["id"] for message in topic.read()]


def to_kafka(topic):
    return {"out": {"kafka": {"brokers": topic.cluster.address, "topic": topic.name}, "encode": "json"}}


def test_after_kill_9_everything_resumes_and_nothing_is_lost(daemon, kafka):
    source, copy, loaded = kafka.create(3), kafka.create(), kafka.create()
    acme, globex = daemon.tenant("acme"), daemon.tenant("globex", bytes_per_second=300_000)
    acme.secret("topic", "unused but kept")
    acme.put(
        "lake", {**from_topic(source, group="lake"), **AS_JSON, "sinks": to_files("lake", max_wait="100ms")}
    )
    acme.put("copy", {**from_topic(source, group="copy"), **AS_JSON, "sinks": to_kafka(copy)})
    acme.put("paused", {**from_topic(source, group="paused"), "sinks": DISCARD})
    acme.call("POST", "/pipelines/paused/pause").ok()
    for part in range(40):
        globex.upload(f"in/{part:02}.jsonl", numbered(range(part * 5000, (part + 1) * 5000)))
    globex.put("load", {**from_file("in/*.jsonl"), "sinks": to_kafka(loaded)})

    for turn in range(3):
        until_written(globex, "load", 1)
        send_numbers(source, range(turn * 3000, turn * 3000 + 1500))
        wait_until(lambda: acme.status("lake")["read"]["total"], "the lake to read")
        send_numbers(source, range(turn * 3000 + 1500, (turn + 1) * 3000))
        assert turn > 0 or globex.status("load")["state"] == "running"
        assert daemon.run.kill()
        daemon.start()
        if globex.until("load", "running", "done")["state"] == "done":
            break

    wanted, lake = range((turn + 1) * 3000), daemon.work(acme) / "lake"
    wait_until(
        lambda: sum(source.committed("acme.lake")) == sum(source.committed("acme.copy")) == len(wanted),
        "the end",
        0.3,
    )
    globex.until("load", "done")
    assert_each_once(ids(stored(lake)), wanted)
    assert set(in_topic(copy)) == set(wanted)
    assert set(in_topic(loaded)) == set(range(200_000))
    assert acme.status("paused")["state"] == "paused"
    assert [each["name"] for each in acme.get("/secrets")] == ["topic"]


def test_a_stop_delivers_what_was_read(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create()
    send_numbers(topic, range(30))
    acme.put("lake", {**from_topic(topic), **AS_JSON, "sinks": to_files("lake", max_wait="1h")})
    wait_until(lambda: acme.status("lake")["read"]["total"] == 30, "it to read")
    daemon.run.stop()
    assert ids(stored(daemon.work(acme) / "lake")) == list(range(30))
    daemon.start()
    assert "stopped, with all that it read delivered" in acme.logs("lake")
    assert sum(hour["records_written"] for hour in acme.get("/usage")) == 30


@pytest.fixture
def replicas(cofferdam, postgres):
    one = Daemon(cofferdam, "--database", postgres.new_database(), "--replica", "one")
    two = one.replica("two")
    wait_until(
        lambda: one.metric("cofferdam_replicas") == two.metric("cofferdam_replicas") == 2,
        "both replicas",
        0.1,
    )
    return {"one": one, "two": two}


def polling(service, topic):
    """A source that cannot be shared. Each page has the next ten numbers, up to `service.end`."""

    def answer(request):
        start = int(request.path.partition("cursor=")[2] or 0)
        end = min(start + 10, service.end)
        page = {"data": [{"id": number} for number in range(start, end)], "next": str(end)}
        return Reply(200, json.dumps(page).encode())

    service.answer, service.end = answer, 0
    options = {
        "url": service.url,
        "records": "/data",
        "paginate": "token",
        "next": "/next",
        "parameter": "cursor",
    }
    return {"source": {"http": options, "poll_interval": "100ms"}, **AS_JSON, "sinks": to_kafka(topic)}


def test_killing_one_of_two_replicas_moves_its_work_to_the_other(replicas, kafka, minio, service):
    source, polled = kafka.create(4), kafka.create()
    acme = replicas["one"].tenant("acme")
    lake = {"url": f"s3://lake/{source.name}", "format": "avro", "properties": minio.properties()}
    acme.put(
        "shared",
        {
            **from_topic(source),
            **AS_JSON,
            "sinks": {"out": {"object_store": lake, "batch": {"max_wait": "200ms"}}},
        },
    )
    acme.put("leased", polling(service, polled))
    wait_until(lambda: acme.status("shared")["replicas"] == ["one", "two"], "both to run it")
    wait_until(lambda: kafka.assignments(f"acme.{source.name}") == [2, 2], "both to have partitions", 0.2)
    send_numbers(source, range(2000))
    service.end = 50
    assert until_written(acme, "shared", 2000) == 2000
    assert until_written(acme, "leased", 50) == 50

    [holder] = acme.status("leased")["replicas"]
    [(name, survivor)] = [(name, daemon) for name, daemon in replicas.items() if name != holder]
    acme = replace(acme, api=survivor)
    # It shows what the other replica sees, too.
    wait_until(lambda: '{"id":9}' in str(acme.get("/pipelines/leased/samples")), "the holder's samples", 0.2)
    until_logged(acme, "leased", f"on {holder}")
    send_numbers(source, range(2000, 4000))
    assert replicas[holder].run.kill()
    asked = len(service.seen)
    send_numbers(source, range(4000, 6000))
    service.end = 100

    wait_until(lambda: sum(source.committed(f"acme.{source.name}")) == 6000, "the survivor to catch up", 0.3)
    wait_until(lambda: set(in_topic(polled)) == set(range(100)), "the lease to move", 0.5)
    files = [key for key in minio.keys(source.name) if key.endswith(".avro")]
    assert_each_once(
        ids(row for key in files for row in fastavro.reader(minio.files.open_input_file(f"lake/{key}"))),
        range(6000),
    )
    assert all("cursor=" in request.path for request in service.seen[asked:])
    wait_until(lambda: [each["replicas"] for each in acme.get("/pipelines")] == [[name]] * 2, "the status")


def test_a_change_on_one_replica_holds_on_the_other_at_once(replicas):
    acme = replicas["one"].tenant("acme")
    there = replace(acme, api=replicas["two"])
    acme.upload("in.jsonl", numbered(range(5)))
    names = [f"load-{number}" for number in range(8)]
    for name in names:
        there.put(name, {**from_file("in.jsonl"), "sinks": to_files(name)})
    holders = {name: acme.until(name, "done")["replicas"] for name in names}
    assert sorted({holder for [holder] in holders.values()}) == ["one", "two"]
    assert [each["read"]["total"] for each in acme.get("/pipelines")] == [5] * 8

    [name, *_] = [name for name in names if holders[name] == ["two"]]
    acme.call("POST", f"/pipelines/{name}/reset", {"to": "earliest"}).refuses(409, "replica two")
    assert acme.call("POST", f"/pipelines/{name}/pause").ok()["state"] == "paused"
    acme.call("DELETE", f"/tokens/{acme.get('/tokens')[0]['id']}").ok()
    there.call("GET", "").refuses(401)
    replicas["one"].call("DELETE", "/tenants/acme?force=true").ok()
    wait_until(lambda: not list(replicas["two"].folder.glob("tenants/*")), "its folder to go")


def test_a_frozen_replica_loses_its_lease_and_lets_go_when_it_wakes(replicas, kafka, service):
    topic = kafka.create()
    acme = replicas["one"].tenant("acme")
    acme.put("leased", polling(service, topic))
    [holder] = acme.until("leased", "running")["replicas"]
    [(name, other)] = [(name, daemon) for name, daemon in replicas.items() if name != holder]
    acme = replace(acme, api=other)
    replicas[holder].run.signal(signal.SIGSTOP)
    wait_until(lambda: acme.status("leased")["replicas"] == [name], "the lease to move", 0.2)
    replicas[holder].run.signal(signal.SIGCONT)
    until_logged(acme, "leased", "could not renew its lease")
    service.end = 30
    wait_until(lambda: set(in_topic(topic)) == set(range(30)), "its records", 0.3)
    wait_until(lambda: other.metric("cofferdam_replicas") == 2, "it to join again", 0.2)
    assert acme.status("leased")["replicas"] == [name]


def test_without_the_database_a_log_is_still_read_and_a_lease_is_given_up(
    cofferdam, postgres, kafka, service
):
    source, copy, polled = kafka.create(), kafka.create(), kafka.create()
    with running_proxy(postgres.address) as front:
        daemon = Daemon(
            cofferdam, "--database", postgres.new_database().replace(postgres.address, front.address)
        )
        acme = daemon.tenant("acme")
        acme.put("shared", {**from_topic(source), **AS_JSON, "sinks": to_kafka(copy)})
        acme.put("leased", polling(service, polled))
        for name in ("shared", "leased"):
            acme.until(name, "running")
        with front.outage():
            daemon.run.until(lambda: "gave up this replica's leases" in daemon.run.stderr, "the lease to end")
            assert [daemon.run.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
            assert front.address not in acme.call("GET", "").refuses(503, "database is away").text
            send_numbers(source, range(10))
            wait_until(lambda: copy.ends() == [10], "the copy", 0.2)
        service.end = 10
        wait_until(lambda: set(in_topic(polled)) == set(range(10)), "the lease to come back", 0.3)
        daemon.run.until(lambda: daemon.run.get("/readyz")[0] == 200, "it to be ready")
        daemon.run.stop().hides(PASSWORD)


def test_postgres_is_reached_over_tls_and_replicas_need_one_key(cofferdam, postgres):
    def start(url):
        return (
            cofferdam.spawn("serve", "--listen", f"{LOOPBACK}:0", "--data-dir", "other", "--database", url)
            .exits(2)
            .hides(PASSWORD)
        )

    url = postgres.new_database().replace("sslmode=disable", "sslmode=verify-full")
    start(url).says("certificate")
    start(f"mysql://u:{PASSWORD}@{LOOPBACK}/x").says("postgres://USER")
    cofferdam.variables["SSL_CERT_FILE"] = str(postgres.certificates.ca)
    Daemon(cofferdam, "--database", url).tenant("acme")
    start(url).says("--key-file")


def test_a_write_that_fails_shows_in_the_status_and_is_made_after_the_restart(daemon, kafka, service):
    acme, topic, accepted, mended = daemon.tenant("acme"), kafka.create(), [], False

    def answer(request):
        number = json.loads(request.body)["id"]
        if number == 3 and not mended:
            return Reply(405)
        accepted.append(number)
        return Reply(200)

    service.answer = answer
    send_numbers(topic, range(6))
    sink = {"http": {"url": service.url, "body": "record"}, "batch": {"max_rows": 1}}
    acme.put("orders", {**from_topic(topic), "sinks": {"out": sink}})
    assert "405" in acme.until("orders", "failed")["error"]
    assert topic.committed(f"acme.{topic.name}")[0] <= 3

    mended = True
    wait_until(lambda: topic.committed(f"acme.{topic.name}") == [6], "the restart to finish", 0.2)
    assert set(accepted) == set(range(6))
    assert acme.status("orders")["error"] is None
