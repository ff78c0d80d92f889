"""`run --listen` and `--log-format json`."""

import json
import socket
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from blackbox.stages import EVENT, STDOUT, events, from_iggy, from_rows, from_topic, send_events, to_files
from harness.registry import UNAVAILABLE
from harness.system import LOOPBACK

LISTEN = ("--listen", f"{LOOPBACK}:0")


def until_ready(run):
    run.until(lambda: run.get("/readyz") == (200, "ready\n"), "readiness", 0.1)


def test_metrics_count_what_the_run_did(cofferdam, kafka, registry, serdes):
    topic, name = kafka.create(2), 'an "odd" \\ name'
    values = [*serdes.encode(topic.name, EVENT, events(range(100))), b"not Avro", None]
    topic.send({"value": value} for value in values)
    pipeline = {"name": name, **from_topic(topic, registry), "sinks": STDOUT, "on_error": "skip"}
    run = cofferdam.start(pipeline, *LISTEN)
    run.until(lambda: topic.committed(topic.name) == topic.ends(), "the last commit", 0.1)

    assert run.metric("cofferdam_records_read_total", pipeline=name) == 102
    assert run.metric("cofferdam_read_bytes_total") >= sum(len(value or b"") for value in values)
    assert run.metric("cofferdam_records_rejected_total") == run.metric("cofferdam_tombstones_total") == 1
    assert run.metric("cofferdam_sink_records_written_total", sink="out") == 100
    assert run.metric("cofferdam_batch_latency_seconds_count", pipeline=name) >= 2
    assert run.metric("cofferdam_batch_latency_seconds_sum") > 0
    for stage in [{"role": "decoder", "connector": "avro"}, {"role": "encoder", "sink": "out"}]:
        guest = run.metric("cofferdam_guest_cpu_seconds_total", **stage)
        assert 0 < guest < run.metric("process_cpu_seconds_total")
        assert run.metric("cofferdam_guest_memory_bytes", **stage) >= 1 << 16
    assert run.metric("process_resident_memory_bytes") > 1 << 20
    assert (run.metric("cofferdam_ready"), run.metric("cofferdam_retries_total")) == (1, 0)
    families = list(text_string_to_metric_families(run.get("/metrics")[1]))
    assert all(family.documentation and family.type != "unknown" for family in families)
    assert run.stop().summary["read"] == 102


def test_lag_is_what_the_sinks_do_not_hold_yet(cofferdam, kafka, registry, serdes):
    topic = kafka.create(2)
    send_events(topic, serdes, range(11))
    registry.fail(UNAVAILABLE, under="/schemas/ids/1")
    run = cofferdam.start({**from_topic(topic, registry), "sinks": STDOUT}, *LISTEN)

    def lags():
        return [run.metric("cofferdam_lag_records", topic=topic.name, partition=index) for index in "01"]

    run.until(lambda: lags() == [6, 5], "the lag", 0.1)
    topic.send([{"value": None, "partition": 1}])
    run.until(lambda: lags() == [6, 6], "the lag to grow", 0.1)
    registry.recover()
    run.until(lambda: lags() == [0, 0], "the lag to go", 0.1)
    assert len(run.rows) == 11


def test_the_probes_answer_from_the_start_and_name_an_outage(cofferdam, kafka, registry, serdes):
    topic = kafka.create()
    # It listens and never answers, so the start waits for it.
    with socket.create_server((LOOPBACK, 0)) as silent:
        decode = {"avro": {"registry": f"http://{LOOPBACK}:{silent.getsockname()[1]}"}}
        starting = cofferdam.start({**from_topic(topic), "decode": decode, "sinks": STDOUT}, *LISTEN)
        status, reason = starting.get("/readyz")
        assert (status, reason.split(":")[0]) == (503, "starting")
        assert starting.get("/healthz")[0] == 200
        assert (starting.metric("cofferdam_build_info"), starting.metric("cofferdam_ready")) == (1, 0)
        starting.kill()

    run = cofferdam.start({**from_topic(topic, registry), "sinks": STDOUT}, *LISTEN)
    until_ready(run)
    values = serdes.encode(topic.name, EVENT, events(range(3)))
    registry.fail(UNAVAILABLE)
    topic.send({"value": value} for value in values)
    run.until(lambda: run.get("/readyz")[0] == 503, "the outage to show", 0.1)
    assert registry.address in run.get("/readyz")[1]
    assert run.get("/healthz")[0] == 200
    assert run.metric("cofferdam_waiting") >= 1
    run.until(lambda: run.metric("cofferdam_retries_total") >= 2, "retries", 0.1)

    registry.recover()
    until_ready(run)
    assert run.stop().rows == events(range(3))


def test_a_paused_topic_is_named_until_it_goes_on(cofferdam, kafka, registry, serdes, clickhouse):
    topic = kafka.create()
    clickhouse.sql(f"CREATE TABLE `{topic.name}` (id Int64, text String) ENGINE = MergeTree ORDER BY id")
    sinks = {"tables": {**clickhouse.sink("{_topic}"), "batch": {"max_wait": "50ms"}}}
    pipeline = {**from_topic(topic, registry), "sinks": sinks, "retry": {"max_wait": "200ms"}}
    run = cofferdam.start(pipeline, *LISTEN)
    until_ready(run)

    clickhouse.sql(f"RENAME TABLE `{topic.name}` TO away")
    send_events(topic, serdes, range(3))
    run.until(lambda: topic.name in run.get("/readyz")[1], "the pause to show", 0.1)
    assert run.get("/readyz")[0] == 503

    clickhouse.sql(f"RENAME TABLE away TO `{topic.name}`")
    run.until(lambda: clickhouse.count(topic.name) == 3, "the rows", 0.1)
    until_ready(run)


def test_idle_and_wrong_requests_do_not_keep_a_probe_out(cofferdam, kafka):
    run = cofferdam.start({**from_topic(kafka.create()), "sinks": STDOUT}, *LISTEN)
    until_ready(run)
    address = LOOPBACK, int(run.address.split(":")[1])
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(address)) for _ in range(100)]
        clients[-1].sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
        assert clients[-1].recv(12) == b"HTTP/1.1 400"
        assert run.get("/healthz?verbose") == (200, "alive\n")
    assert run.get("/healthz", "HEAD") == (200, "")
    assert (run.get("/metric")[0], run.get("/metrics", "POST")[0]) == (404, 405)
    run.stop()


def test_an_address_that_cannot_be_had_is_refused_before_data_moves(cofferdam, tmp_path, lake):
    pipeline = {**from_rows(tmp_path, EVENT, events(range(3))), "sinks": to_files(lake)}
    with socket.create_server((LOOPBACK, 0)) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        assert (
            cofferdam.run(pipeline, "--listen", address, status=2).says(address).summary["status"]
            == "refused"
        )
    cofferdam.run(pipeline, "--listen", "9464", status=2).says("HOST:PORT")
    assert not lake.exists()


@pytest.mark.parametrize("on_error", ["skip", "fail"])
def test_every_line_of_a_json_log_is_an_object(cofferdam, tmp_path, on_error):
    name = 'a"\\\n\x1b[2J\x9b\u2028\u202eå'
    (tmp_path / "input.txt").write_text("not Avro\n")
    (tmp_path / "event.avsc").write_text(json.dumps(EVENT))
    source = {"source": {"file": {"path": "input.txt", "framing": "lines"}}}
    decode = {"decode": {"avro": {"schemas": {"1": "event.avsc"}}}}
    pipeline = {"name": name, **source, **decode, "sinks": STDOUT, "on_error": on_error}

    run = cofferdam.run(pipeline, "--log-format", "json", status=int(on_error == "fail"))

    assert not set(run.stderr) & set("\x1b\x9b\u2028\u202e")
    lines = [json.loads(line) for line in run.stderr.splitlines()]
    ages = [abs(datetime.fromisoformat(line["time"]) - datetime.now(UTC)) for line in lines]
    assert max(ages).total_seconds() < 600
    assert [line["summary"] for line in lines if "summary" in line] == [run.summary]
    assert run.summary["pipeline"] == name
    [complaint] = [line for line in lines if line["level"] != "info"]
    assert complaint["level"] == {"skip": "warn", "fail": "error"}[on_error]
    assert "input.txt, line 1" in complaint["message"]


def test_a_refusal_is_json_too(cofferdam, monkeypatch):
    monkeypatch.setenv("COFFERDAM_LOG_FORMAT", "json")
    [line] = cofferdam.run({"sauce": {}}, status=2).stderr.splitlines()
    assert json.loads(line)["level"] == "error"
    assert "did you mean `source`?" in json.loads(line)["message"]


@pytest.mark.parametrize("source", ["kafka", "iggy"])
def test_a_source_that_is_away_shows_in_readiness(cofferdam, request, source):
    log = request.getfixturevalue(source)
    topic = log.create()
    reading = from_topic(topic) if source == "kafka" else from_iggy(log, topic)
    run = cofferdam.start({**reading, "sinks": STDOUT, "retry": {"max_wait": "200ms"}}, *LISTEN)
    topic.send([{"value": b"1"}] if source == "kafka" else [b"1"])
    run.until(lambda: topic.committed(topic.name) == [1], "the commit", 0.1)
    until_ready(run)

    with request.getfixturevalue("broker" if source == "kafka" else "iggy").outage():
        run.until(lambda: run.get("/readyz")[0] == 503, "the outage to show", 0.1)
        assert source in run.get("/readyz")[1].lower()
    until_ready(run)
