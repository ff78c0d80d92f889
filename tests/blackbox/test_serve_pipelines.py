"""A daemon's pipelines: changing, pausing and watching them."""

import io
import json

import fastavro

from blackbox.daemon import AS_JSON, DISCARD, from_file, numbered, send_numbers, until_logged, until_written
from blackbox.stages import assert_each_once, from_iggy, from_topic, ids, stored, to_files
from blackbox.strangers import PROBE, UNRULY
from harness.http_front import Reply
from harness.system import wait_until

LETTERS = {"dead_letter": {"object_store": {"url": "letters", "format": "avro"}}}


def as_small(kind):
    return [{"sql": f"SELECT CAST(id AS {kind}) AS id FROM input"}]


def test_a_file_goes_to_a_lake_whose_files_can_be_fetched(any_daemon):
    acme = any_daemon.tenant("acme")
    acme.upload("in/a b.jsonl", numbered(range(100)))
    acme.put("load", {**from_file("in/*.jsonl"), "transform": as_small("INT"), "sinks": to_files("lake")})
    assert acme.until("load", "done")["written"]["lake"]["total"] == 100
    stages = [
        (stage["kind"], stage["connector"], stage["payload"])
        for stage in acme.get("/pipelines/load")["stages"]
    ]
    assert stages[:3] == [
        ("source", "file", "raw"),
        ("decoder", "json", "rows(id: int64?)"),
        ("transform", "sql", "rows(id: int32?)"),
    ]

    # A new file that it names starts it again.
    assert [each["action"] for each in acme.upload("in/c.jsonl", numbered(range(100, 150)))] == [
        "restart",
        "create",
    ]
    until_written(acme, "load", 150, "lake")
    acme.until("load", "done")
    outputs = [each["path"] for each in acme.get("/outputs") if each["path"].endswith(".avro")]
    rows = [
        row
        for path in outputs
        for row in fastavro.reader(io.BytesIO(acme.call("GET", f"/outputs/{path}").body))
    ]
    assert_each_once(ids(rows), range(150))

    [hour, *earlier] = acme.get("/usage")
    wait_until(lambda: sum(each["records_written"] for each in acme.get("/usage")) == 150, "the meter", 0.2)
    assert sum(each["cpu_seconds"] for each in [hour, *earlier]) > 0
    acme.call("DELETE", "/outputs/in").refuses(409)
    acme.call("DELETE", "/outputs/lake").ok()
    assert acme.get("/outputs") == []


def test_a_change_drains_the_old_pipeline_before_the_new_one_starts(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create(2)
    pipeline = {**from_topic(topic), **AS_JSON, "sinks": to_files("lake", max_wait="1h")}
    send_numbers(topic, range(50))
    acme.put("orders", pipeline)
    wait_until(lambda: acme.status("orders")["read"]["total"] == 50, "the first records")
    assert stored(daemon.work(acme) / "lake") == []
    wait_until(lambda: acme.status("orders")["lag"] == 50, "their lag")

    negated = [{"sql": "SELECT -id AS id FROM input"}]
    acme.put("orders", {**pipeline, "transform": negated, "sinks": to_files("lake", max_wait="100ms")})
    assert acme.until("orders", "running")["revision"] == 2
    send_numbers(topic, range(50, 60))
    until_written(acme, "orders", 60, "lake")
    assert_each_once(ids(stored(daemon.work(acme) / "lake")), [*range(50), *range(-59, -49)])


def test_a_rejected_change_leaves_the_old_pipeline_running(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create()
    schema = {"type": "record", "name": "R", "fields": [{"name": "id", "type": "long"}]}
    acme.upload("r.avsc", json.dumps(schema))
    pipeline = {
        **from_topic(topic),
        "decode": {"avro": {"schema": "r.avsc"}},
        "transform": as_small("INT"),
        "sinks": DISCARD,
    }
    acme.put("orders", pipeline)
    acme.until("orders", "running")

    reply = acme.offer("orders", {**pipeline, "transform": [{"sql": "SELECT idd FROM input"}]})
    assert reply.refuses(422, "orders.yaml, line", "idd").json["line"] > 1
    acme.offer("orders", {**pipeline, **from_topic(topic, topics=["no-such-topic"])}).refuses(
        422, "no-such-topic"
    )
    acme.call("PUT", "/files/r.avsc", json.dumps(schema).replace('"id"', '"key"').encode()).refuses(
        422, "orders.yaml"
    )
    acme.call("DELETE", "/files/r.avsc").refuses(422, "r.avsc")
    # All of a change is made, or none.
    both = {"another": {"text": json.dumps(pipeline)}, "broken": {"text": "source: ["}}
    acme.call("POST", "/apply", {"pipelines": both, "prune": True}).refuses(422, "broken.yaml")

    topic.send([{"value": b"\x0e"}])
    until_written(acme, "orders", 1)
    assert [(each["name"], each["revision"]) for each in acme.get("/pipelines")] == [("orders", 1)]
    until_logged(acme, "orders", "starting")
    assert acme.logs("orders").count("starting revision") == 1
    assert [json.loads(each["text"]) for each in acme.get("/pipelines/orders/samples")] == [{"id": 7}]


def test_pause_resume_and_reset_move_nothing_but_what_they_say(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create()
    group = f"acme.{topic.name}"
    acme.put("orders", {**from_topic(topic), "sinks": DISCARD})
    send_numbers(topic, range(10))
    until_written(acme, "orders", 10)
    assert acme.call("POST", "/pipelines/orders/pause").ok()["state"] == "paused"
    assert topic.committed(group) == [10]
    assert kafka.assignments(group) == []

    send_numbers(topic, range(5))
    daemon.run.stop()
    daemon.start()
    assert acme.until("orders", "paused")["paused"]
    assert acme.call("POST", "/pipelines/orders/reset", {"to": "12", "partitions": [0]}).ok()["paused"]
    acme.call("POST", "/pipelines/orders/resume").ok()
    assert until_written(acme, "orders", 3) == 3

    acme.call("POST", "/pipelines/orders/reset", {"to": "soon"}).refuses(422, "`earliest`")
    acme.call("POST", "/pipelines/orders/reset", {"to": "999"}).refuses(422)
    assert not acme.status("orders")["paused"]
    assert not acme.call("POST", "/pipelines/orders/reset", {"to": "earliest"}).ok()["paused"]
    assert until_written(acme, "orders", 18) == 18


def test_a_files_position_is_in_the_database_and_can_be_reset(any_daemon, kafka):
    acme, topic = any_daemon.tenant("acme"), kafka.create()
    acme.upload("in.jsonl", numbered(range(4)))
    sinks = {"out": {"kafka": {"brokers": kafka.address, "topic": topic.name}, "encode": "json"}}
    acme.put("load", {**from_file("in.jsonl"), "sinks": sinks})
    acme.until("load", "done")
    any_daemon.run.stop()
    any_daemon.start()
    for action in ("pause", "resume"):
        acme.call("POST", f"/pipelines/load/{action}").ok()
    assert acme.until("load", "done")["read"]["total"] == 0
    acme.call("POST", "/pipelines/load/reset", {"to": "earliest"}).ok()
    until_written(acme, "load", 4)
    assert topic.ends() == [8]


def test_a_pipeline_that_is_done_does_not_run_again_with_the_daemon(any_daemon):
    acme, source = any_daemon.tenant("acme"), {"source": {"file": {"path": "in.jsonl", "remember": False}}}
    acme.offer("load", {**source, **AS_JSON, "sinks": DISCARD}).refuses(422, "in.jsonl")
    acme.upload("in.jsonl", numbered(range(4)))
    acme.put("load", {**source, **AS_JSON, "sinks": DISCARD})
    assert acme.until("load", "done")["read"]["total"] == 4
    any_daemon.run.stop()
    any_daemon.start()
    assert acme.until("load", "done")["read"]["total"] == 0
    for action in ("pause", "resume"):
        acme.call("POST", f"/pipelines/load/{action}").ok()
    assert acme.until("load", "done")["read"]["total"] == 4


def test_a_changed_transform_of_files_says_how_to_go_on(daemon):
    acme, pipeline = daemon.tenant("acme"), {**from_file("in.jsonl"), "sinks": to_files("lake")}
    acme.upload("in.jsonl", numbered(range(4)))
    acme.put("load", pipeline)
    acme.until("load", "done")
    acme.put("load", {**pipeline, "transform": [{"sql": "SELECT id + 4 AS id FROM input"}]})
    assert "`cofferdam pipeline reset NAME --to earliest`" in acme.until("load", "failed")["error"]
    acme.call("POST", "/pipelines/load/reset", {"to": "earliest"}).ok()
    acme.until("load", "done")
    assert ids(stored(daemon.work(acme) / "lake")) == list(range(8))


def test_a_failed_pipeline_starts_again_after_longer_and_longer_waits(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create()
    topic.delete()
    acme.put("orders", {**from_topic(topic), "sinks": DISCARD})
    failures = {}

    def note_failure():
        if (status := acme.status("orders"))["state"] == "failed":
            failures[status["restarts"]] = status
        return 2 in failures

    wait_until(note_failure, "three failures")
    assert topic.name in failures[2]["error"]
    until_logged(acme, "orders", "no topic")
    wait_until(
        lambda: len([line for line in acme.get("/pipelines/orders/logs") if line["level"] == "error"]) > 2,
        "the log",
    )
    failed_at = [line["time"] for line in acme.get("/pipelines/orders/logs") if line["level"] == "error"]
    # What it planned, and not how long it took.
    assert 2900 < failures[2]["restart_at"] - failed_at[2] < 5100
    assert daemon.metric("cofferdam_pipeline_restarts_total", tenant="acme", pipeline="orders") >= 2

    topic.create()
    send_numbers(topic, range(3))
    until_written(acme, "orders", 3)
    assert acme.status("orders")["error"] is None


def test_dead_letters_are_shown_and_replayed_once_the_pipeline_is_mended(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create()
    pipeline = {**from_topic(topic), **AS_JSON, "sinks": DISCARD, "on_error": LETTERS}
    send_numbers(topic, [1, 300, 2, 400])
    acme.put("orders", {**pipeline, "transform": as_small("TINYINT")})
    until_written(acme, "orders", 2)
    acme.put("orders", {**pipeline, "transform": as_small("SMALLINT")})
    acme.until("orders", "running")
    found = acme.get("/pipelines/orders/dead-letters")
    assert found["stored"]
    assert [each["value"] for each in found["letters"]] == ['{"id": 400}', '{"id": 300}']
    assert "offset 3" in found["letters"][0]["place"]
    assert "400" in found["letters"][0]["reason"]
    replayed = acme.call("POST", "/pipelines/orders/replay", {"from": "2"}).ok()
    assert (replayed["read"], replayed["rejected"], replayed["written"]["out"]) == (1, 0, 1)
    acme.call("POST", "/pipelines/orders/replay", {"raw_lane": True}).refuses(422, "primary_raw")


def test_a_secret_reaches_its_service_and_a_new_value_restarts_its_users(daemon, service):
    acme = daemon.tenant("acme")
    service.answer = lambda request: Reply(400, request.headers["x-key"].encode())
    auth = {"header": {"name": "x-key", "value": "${secret:key}"}}
    pipeline = {"source": {"http": {"url": service.url}, "allow": {"auth": auth}}, "sinks": DISCARD}
    acme.offer("poll", pipeline).refuses(422, "no secret `key`")
    acme.secret("key", "first-value")
    acme.put("poll", pipeline)
    assert "first-value" not in acme.until("poll", "failed")["error"]
    acme.call("DELETE", "/secrets/key").refuses(409, "`poll`")

    service.answer = lambda _: Reply(200, b'[{"id": 1}]')
    acme.secret("key", "second-value")
    until_written(acme, "poll", 1)
    assert [service.seen[index].headers["x-key"] for index in (0, -1)] == ["first-value", "second-value"]
    assert "-value" not in acme.logs("poll")


def test_a_read_only_token_sees_no_password_that_a_file_holds(daemon, service):
    acme = daemon.tenant("acme")
    auth = {"basic": {"username": "${USER}", "password": "in-the-file"}}
    difference = acme.put(
        "poll",
        {"source": {"http": {"url": service.url}, "allow": {"auth": auth}}, "sinks": DISCARD},
        USER="its-name",
    )
    assert "in-the-file" not in str(difference)
    assert "in-the-file" in acme.get("/pipelines/poll")["text"]
    acme.token = acme.new_token("read_only")
    shown = acme.call("GET", "/pipelines/poll").text
    assert service.url in shown
    assert "in-the-file" not in shown
    assert "its-name" not in shown


def test_an_uploaded_connector_is_described_and_is_only_its_tenants(daemon):
    acme, globex = daemon.tenant("acme"), daemon.tenant("globex")
    described = acme.call("POST", "/inspect", PROBE.read_bytes()).ok()
    assert "http" in described["capabilities"]
    assert acme.get("/connectors") == []
    acme.call("PUT", "/connectors/unruly", UNRULY.read_bytes()).ok()
    assert len(acme.get("/connectors/unruly")["roles"]) == 5
    pipeline = {"source": {"file": {"path": "in.txt"}}, "decode": "unruly", "sinks": {"out": {"stdout": {}}}}
    for tenant in (acme, globex):
        tenant.upload("in.txt", "first line\n")
    globex.offer("own", pipeline).refuses(422, "no connector is named `unruly`")
    acme.put("own", pipeline)
    until_logged(acme, "own", '{"line":"first line"}')
    assert daemon.run.stdout == ""
    acme.call("DELETE", "/connectors/unruly").refuses(422, "own.yaml")


def test_iggy_is_read_in_a_group_that_has_the_tenants_name(daemon, iggy):
    topic = iggy.create(2)
    topic.send([b"one", b"two", b"three"])
    for name in ("acme", "globex"):
        tenant = daemon.tenant(name)
        tenant.put("orders", {**from_iggy(iggy, topic), "sinks": DISCARD})
        assert until_written(tenant, "orders", 3) == 3
