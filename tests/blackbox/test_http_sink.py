"""The built-in sink `http`, against an endpoint that honours idempotency keys."""

import base64
import gzip
import json
import threading
import time
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from email.utils import formatdate

import pytest

from blackbox.formats import ROWS, all_formats
from blackbox.stages import STDOUT, assert_each_once, events, from_events, from_rows, ids
from blackbox.strangers import from_lines
from blackbox.warehouse import TO_STDOUT, array, decimal, logical, map_of, record
from harness.http_front import Reply
from harness.system import PATIENCE

BODIES = ["record", "json_lines", "json_array"]
QUICK_RETRIES = {"retry": {"first_wait": "10ms", "max_wait": "50ms"}}


def records(request):
    body = gzip.decompress(request.body) if "content-encoding" in request.headers else request.body
    if request.headers["content-type"] == "application/x-ndjson":
        assert body.endswith(b"\n")
        return [json.loads(line, parse_float=Decimal) for line in body.splitlines()]
    parsed = json.loads(body, parse_float=Decimal)
    return parsed if isinstance(parsed, list) else [parsed]


class Endpoint:
    """Stores a request's records, unless it has stored that key before."""

    def __init__(self, service):
        self.service, self.by_key = service, {}
        service.answer = self.store

    def store(self, request):
        self.by_key.setdefault(request.headers["idempotency-key"], records(request))
        return Reply(204)

    @property
    def rows(self):
        return [row for rows in list(self.by_key.values()) for row in rows]

    def sink(self, beside=None, **options):
        return {"sinks": {"out": {"http": {"url": f"{self.service.url}/in", **options}, **(beside or {})}}}


@pytest.fixture
def endpoint(service):
    return Endpoint(service)


@pytest.mark.parametrize("body", BODIES)
def test_one_bad_row_in_1000_is_one_dead_letter(cofferdam, service, endpoint, body):
    service.answer = lambda request: (
        Reply(422, b"617 is taken") if 617 in ids(records(request)) else endpoint.store(request)
    )
    run = cofferdam.run({**from_events(cofferdam, 1000), **endpoint.sink(body=body), "on_error": TO_STDOUT})

    assert sorted(endpoint.rows, key=lambda row: row["id"]) == events(n for n in range(1000) if n != 617)
    [letter] = run.rows
    assert (json.loads(letter["row"])["id"], letter["reason"]) == (617, "the server answers 422 617 is taken")
    assert len(service.seen) == 1000 if body == "record" else len(service.seen) <= 20


def test_more_records_than_one_call_may_send_go_one_by_one(cofferdam, endpoint):
    limits = {"limits": {"requests_per_call": 500}}
    cofferdam.run({**from_events(cofferdam, 1200), **endpoint.sink(limits)})
    assert_each_once(ids(endpoint.rows), range(1200))


def test_rows_of_every_type_arrive_as_json(cofferdam, endpoint, tmp_path):
    key, at = uuid.UUID(int=5), datetime(2020, 7, 9, 9, 59, 59, 993750, UTC)
    columns = {
        "flag": ("boolean", True, True),
        "big": ("long", 2**63 - 1, 2**63 - 1),
        "odd": ("double", float("nan"), "NaN"),
        "exact": (decimal(38, 2), Decimal("9" * 26 + ".01"), Decimal("9" * 26 + ".01")),
        "text": ("string", 'Å\r\n"\0', 'Å\r\n"\0'),
        "blob": ("bytes", b"\xff\0", "/wA="),
        "key": (logical("string", "uuid"), key, str(key)),
        "day": (logical("int", "date"), date(2020, 7, 9), "2020-07-09"),
        "time": (logical("long", "time-micros"), at.time(), "09:59:59.993750"),
        "at": (logical("long", "timestamp-micros"), at, "2020-07-09T09:59:59.993750Z"),
        "absent": (["null", "int"], None, None),
        "list": (array(["null", "int"]), [1, None], [1, None]),
        "map": (map_of("int"), {"a": 1}, {"a": 1}),
        "inner": (record("Inner", x="int"), {"x": 1}, {"x": 1}),
    }
    types, given, wanted = ({name: parts[n] for name, parts in columns.items()} for n in range(3))
    cofferdam.run({**from_rows(tmp_path, record(**types), [given]), **endpoint.sink(body="json_lines")})
    assert endpoint.rows == [wanted]


@pytest.mark.parametrize("name", ["csv", "json", "parquet", "protobuf", "flatbuffers", "copybook"])
def test_it_takes_any_decoders_rows(cofferdam, endpoint, tmp_path, name):
    given = all_formats(tmp_path)[name]
    (tmp_path / "input").write_bytes(given.to_file(ROWS))
    reading = {"source": {"file": {"path": "input"}}, "decode": given.decode}
    cofferdam.run({**reading, "transform": [{"sql": given.after}], **endpoint.sink(body="json_array")})
    assert sorted(endpoint.rows, key=lambda row: row["till"]) == ROWS


def test_undecoded_messages_keep_their_bytes(cofferdam, service, endpoint, tmp_path):
    messages, service.answer = [b"\xff\0\r\n", b"", b'{ "a": 1.10 }', b""], lambda _: Reply(200)
    (tmp_path / "input").write_bytes(b"".join(len(one).to_bytes(4) + one for one in messages))
    source = {"source": {"file": {"path": "input", "framing": "length_prefixed"}}}
    cofferdam.run({**source, **endpoint.sink()})

    assert [request.body for request in service.seen] == messages
    assert {request.headers["content-type"] for request in service.seen} == {"application/octet-stream"}
    assert len({uuid.UUID(request.headers["idempotency-key"]) for request in service.seen}) == 4


def test_a_message_that_is_not_one_json_document_joins_no_array(cofferdam, service, endpoint, tmp_path):
    source = from_lines(tmp_path, ['{"id": 1.10}', '{"id":2},{"id":3}', "4"])
    run = cofferdam.run({**source, **endpoint.sink(body="json_array"), "on_error": TO_STDOUT})
    assert [request.body for request in service.seen] == [b'[{"id": 1.10},4]']
    assert [(letter["line"], letter["reason"][:14]) for letter in run.rows] == [(2, "it is not JSON")]


def test_a_request_has_what_the_options_say(cofferdam, service, endpoint):
    service.answer = lambda _: Reply(200)
    options = {
        "method": "PUT",
        "query": {"to": "a&b=c"},
        "headers": {"X-Shop": "north", "Content-Type": "application/vnd.orders+json"},
        "username": "etl",
        "password": "open sesame",
        "body": "json_array",
        "max_records": 4,
        "compression": "gzip",
        "idempotency_header": "X-Request-Id",
    }
    cofferdam.run({**from_events(cofferdam, 10), **endpoint.sink(**options)}).hides("open sesame")

    assert [ids(records(request)) for request in service.seen] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    first = service.seen[0]
    assert (first.method, first.path) == ("PUT", "/in?to=a%26b%3Dc")
    assert first.headers.items() >= {
        ("x-shop", "north"),
        ("content-type", "application/vnd.orders+json"),
        ("content-encoding", "gzip"),
        ("authorization", "Basic " + base64.b64encode(b"etl:open sesame").decode()),
    }
    assert {"x-request-id", "idempotency-key"} & set(first.headers) == {"x-request-id"}


def test_a_body_keeps_to_max_bytes_and_a_413_halves_it(cofferdam, service, endpoint):
    service.answer = lambda request: Reply(413) if len(request.body) > 700 else endpoint.store(request)
    cofferdam.run({**from_events(cofferdam, 300), **endpoint.sink(body="json_lines", max_bytes="2KiB")})
    assert 2000 < max(len(request.body) for request in service.seen) <= 2048
    assert_each_once(ids(endpoint.rows), range(300))


def test_lost_replies_and_outages_give_each_record_once_and_in_order(cofferdam, service, endpoint):
    def flaky(request):
        match len(service.seen) % 10:
            case 3:
                endpoint.store(request)
                return None
            case 4 | 7:
                return Reply(502, b"<html>Bad gateway</html>")
        return endpoint.store(request)

    service.answer = flaky
    sink = endpoint.sink({"batch": {"max_rows": 20}}, ordered=True, retries=0)
    cofferdam.run({**from_events(cofferdam, 60), **sink, **QUICK_RETRIES}).says("trying again")
    assert endpoint.rows == events(range(60))


def test_a_quota_smaller_than_a_write_does_not_stall_it(cofferdam, service, endpoint):
    service.answer = lambda request: Reply(429) if len(service.seen) % 10 == 0 else endpoint.store(request)
    sink = endpoint.sink({"batch": {"max_rows": 50}}, retries=0)
    cofferdam.run({**from_events(cofferdam, 200), **sink, **QUICK_RETRIES})
    assert_each_once(ids(endpoint.rows), range(200))


def test_200_401_200_commits_nothing_over_the_failure(cofferdam, service, endpoint):
    service.answer = lambda request: Reply(401) if ids(records(request)) == [1] else endpoint.store(request)
    source = {"source": {"generate": {"count": 3}}, "on_error": "skip", **QUICK_RETRIES}
    pipeline = {**source, **endpoint.sink({"batch": {"max_rows": 1}}, body="json_lines")}
    run = cofferdam.start(pipeline, "--until-end")
    run.until(lambda: ids(endpoint.rows) == [0, 2] and "answers 401" in run.stderr, "the other two")
    assert run.kill()

    run, asked = cofferdam.start(pipeline, "--until-end"), len(service.seen)
    run.until(lambda: "answers 401" in run.stderr and len(service.seen) > asked, "the same refusal")
    service.answer = endpoint.store
    run.exits(0)
    assert set(ids(endpoint.rows)) == {0, 1, 2}


@pytest.mark.parametrize("key", ["request", "body"])
def test_kill_9_loses_nothing_and_a_key_of_the_body_outlives_it(cofferdam, service, endpoint, key):
    killed = threading.Event()

    def stall(request):
        reply = endpoint.store(request)
        return reply if ids(records(request)) != [150] or killed.wait(PATIENCE) else None

    service.answer = stall
    sink = endpoint.sink({"batch": {"max_rows": 40}}, idempotency_key=key)
    pipeline = {**from_events(cofferdam, 300), **sink}
    run = cofferdam.start(pipeline)
    run.until(lambda: 150 in ids(endpoint.rows), "a write in flight")
    assert run.kill()
    killed.set()
    cofferdam.run(pipeline)

    found = ids(endpoint.rows)
    assert set(found) == set(range(300))
    assert len(found) == 300 if key == "body" else found.count(150) == 2


@pytest.mark.parametrize(
    ("status", "words"),
    [(404, "check `url`"), (405, "`method`"), (409, "reject_statuses"), (302, "correct `url`")],
)
def test_a_wrong_address_stops_the_run_and_skips_nothing(cofferdam, service, endpoint, status, words):
    service.answer = lambda _: Reply(status, headers={"location": "/login"})
    pipeline = {**from_events(cofferdam, 5), **endpoint.sink(), "on_error": "skip"}
    cofferdam.run(pipeline, status=1).says(f"answers {status}", words)
    assert len(service.seen) == 1
    service.answer = endpoint.store
    cofferdam.run(pipeline)
    assert_each_once(ids(endpoint.rows), range(5))


def test_a_server_that_refuses_everything_stops_the_run(cofferdam, service, endpoint):
    service.answer = lambda _: Reply(400, b"expected an object")
    pipeline = {**from_events(cofferdam, 500), **endpoint.sink(body="json_array"), "on_error": TO_STDOUT}
    run = cofferdam.run(pipeline, status=1).says("over 100 records", "expected an object", "max_rejects")
    assert not run.rows
    assert len(service.seen) < 220


def test_a_health_check_refuses_wrong_credentials_before_data_moves(cofferdam, service, endpoint):
    right = "Basic " + base64.b64encode(b"etl:right-password").decode()

    def guarded(request):
        if request.headers["authorization"] != right:
            return Reply(401)
        return Reply(405) if request.method == "HEAD" else endpoint.store(request)

    def pipeline(password):
        return {**source, **endpoint.sink(health_check="HEAD", username="etl", password=password)}

    service.answer, source = guarded, from_events(cofferdam, 1)
    cofferdam.run(pipeline("wrong-password"), status=2).says("401", "`password`").hides("wrong-password")
    cofferdam.run(pipeline("right-password"))
    assert [request.method for request in service.seen] == ["HEAD", "HEAD", "POST"]


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
@pytest.mark.parametrize("role", ["source", "sink"])
def test_retry_after_is_waited_for(cofferdam, service, endpoint, role, status, as_date):
    """The source is turned away at its second page, and the sink at its second record."""
    times, wait = [], 2

    def answer(request):
        times.append(time.time())
        if len(times) == 2:
            # A date has whole seconds, so it is rounded up.
            after = formatdate(int(times[1]) + wait + 1, usegmt=True) if as_date else str(wait)
            return Reply(status, headers={"retry-after": after})
        if role == "sink":
            return endpoint.store(request)
        link = {"link": '<?page=2>; rel="next"'} if len(times) == 1 else {}
        return Reply(200, json.dumps(events([int("page" in request.path)])).encode(), link)

    service.answer = answer
    if role == "sink":
        cofferdam.run({**from_events(cofferdam, 2), **endpoint.sink()})
        assert service.seen[1].headers["idempotency-key"] == service.seen[2].headers["idempotency-key"]
        rows = endpoint.rows
    else:
        rows = cofferdam.run({"source": {"http": {"url": service.url}}, "sinks": STDOUT}, "--until-end").rows
    assert (rows, len(times)) == (events(range(2)), 3)
    assert times[2] - times[1] >= wait
