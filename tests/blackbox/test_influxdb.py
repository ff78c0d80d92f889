"""The `influxdb` sink, against InfluxDB 1.6. The later APIs are tried against a stand-in."""

import json
import random
import time
import uuid
from decimal import Decimal

import pytest

from blackbox.bulk_sinks import (
    every_type,
    hang_up_on_large_requests,
    kill_and_rerun,
    meet_faults,
    numbered,
    one_letter,
    to_sink,
)
from blackbox.stages import PRINTED_LETTERS, assert_same_rows, from_json, ids
from harness.http_front import Reply
from harness.influxdb import MAX_REQUEST_BYTES, PASSWORD, USERNAME, running_influxdb

BY_ID = {"measurement": "m", "time": "id", "time_unit": "ns"}


@pytest.fixture(scope="module")
def server():
    with running_influxdb() as running:
        yield running


@pytest.fixture
def database(server):
    name = f"test & {uuid.uuid4().hex}"
    server.query(f'CREATE DATABASE "{name}"')
    return name


def stage(options, max_rows=None):
    """An option that is None is left out."""
    given = {name: value for name, value in (BY_ID | options).items() if value is not None}
    return to_sink("influxdb", given, max_rows)


def sink(server, database, max_rows=None, **options):
    access = {"url": server.url, "username": USERNAME, "password": PASSWORD, "database": database}
    return stage(access | options, max_rows)


def as_rows(server, database):
    """Of points whose time is their id."""
    return [
        {"id": point["time"]}
        | {name: value for name, value in point.items() if name not in ("time", "_name")}
        for point in server.points(database)
    ]


def is_write(request):
    return bool(request.body)


def test_rows_of_every_type_become_fields(cofferdam, server, database, tmp_path):
    source, (row, _) = every_type(tmp_path)
    run = cofferdam.run({**source, **sink(server, database), **PRINTED_LETTERS})
    assert one_letter(run, None, "none of its fields")["id"] == 2
    nested = {name: json.dumps(row[name], separators=",:") for name in ("document", "list", "map", "struct")}
    del row["nothing"]
    assert as_rows(server, database) == [row | nested]
    kinds = dict(server.query("SHOW FIELD KEYS", database)[0]["values"])
    wanted = {"flag": "boolean", "tiny": "integer", "unsigned": "integer", "price": "float", "day": "string"}
    assert wanted.items() <= kinds.items()


def test_any_text_comes_back_the_same_or_is_rejected(cofferdam, server, database, tmp_path):
    chance = random.Random(5)

    def text(alphabet):
        return "".join(chance.choices(alphabet, k=chance.randint(1, 5)))

    bare = [*'aaaaåå  ,,==""' * 3, *"'#\\\\\\\n\t"]
    tag, field = 't a,g="\\x', 'f i,e="\\x'
    rows = [
        {
            "id": n,
            "name": f"m{n % 3}" if n % 10 else text(bare),
            tag: text(bare),
            field: text('a ,="\\\n\r#\0'),
        }
        | {"last": text('a ,="\\\n')}
        for n in range(3000)
    ]
    options = {"measurement": None, "measurement_column": "name", "tags": [tag]}
    run = cofferdam.run({**from_json(tmp_path, rows), **sink(server, database, **options), **PRINTED_LETTERS})
    for letter in run.rows:
        value = json.loads(letter["row"])[letter["column"]]
        assert value.startswith("#") or set(value) & set("\\\n\t"), letter
    rejected = {json.loads(letter["row"])["id"] for letter in run.rows}
    found = [
        {"id": point.pop("time"), "name": point.pop("_name"), **point} for point in server.points(database)
    ]
    assert_same_rows(found, [row for row in rows if row["id"] not in rejected], "id")
    assert 0 < len(rejected) < 1000


def test_a_row_in_1000_beyond_retention_is_one_dead_letter(cofferdam, server, database, tmp_path):
    server.query(f'CREATE RETENTION POLICY week ON "{database}" DURATION 7d REPLICATION 1')
    now = int(time.time())
    rows = [{"id": number, "at": 1 if number == 617 else now - number} for number in range(1000)]
    options = {"retention_policy": "week", "time": "at", "time_unit": "s"}
    run = cofferdam.run({**from_json(tmp_path, rows), **sink(server, database, **options), **PRINTED_LETTERS})
    assert one_letter(run, None, "beyond retention policy") == rows.pop(617)
    assert ids(server.points(database, "week.m")) == ids(rows)


def test_a_row_in_1000_with_a_conflicting_field_is_one_dead_letter(cofferdam, server, database, tmp_path):
    cofferdam.run({**from_json(tmp_path, [{"id": 1000, "level": 1}], name="first"), **sink(server, database)})
    rows = [row | {"level": "high" if row["id"] == 617 else None} for row in numbered(1000)]
    run = cofferdam.run({**from_json(tmp_path, rows), **sink(server, database), **PRINTED_LETTERS})
    assert one_letter(run, "level", "field type conflict") == rows.pop(617)
    assert ids(as_rows(server, database)) == [*ids(rows), 1000]


def test_a_conflict_in_every_row_takes_one_request(cofferdam, server, front, database, tmp_path):
    cofferdam.run({**from_json(tmp_path, [{"id": 1000, "text": 1}], name="first"), **sink(server, database)})
    bodies = []
    front.hook = lambda request: bodies.append(request.body) or request.forward()
    run = cofferdam.run({**from_json(tmp_path, numbered(200)), **sink(front, database), **PRINTED_LETTERS})
    assert [letter["column"] for letter in run.rows] == ["text"] * 200
    assert len([body for body in bodies if body]) == 1


def test_outages_and_lost_replies_lose_nothing(cofferdam, server, front, database, tmp_path):
    rows, faults = numbered(1000), meet_faults(front, is_write)
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, database, max_rows=100)})
    assert not faults
    assert_same_rows(as_rows(server, database), rows, "id")


def test_kill_9_leaves_each_row_once(cofferdam, server, front, database, tmp_path):
    rows = numbered(1000)
    kill_and_rerun(
        cofferdam, front, is_write, {**from_json(tmp_path, rows), **sink(front, database, max_rows=100)}
    )
    assert_same_rows(as_rows(server, database), rows, "id")


def test_requests_are_halved_to_the_servers_limit(cofferdam, server, database, tmp_path):
    rows = [{"id": n, "text": "x" * (MAX_REQUEST_BYTES if n == 7 else 30_000)} for n in range(40)]
    run = cofferdam.run({**from_json(tmp_path, rows), **sink(server, database), **PRINTED_LETTERS})
    assert one_letter(run, None, "larger than a request") == rows.pop(7)
    assert_same_rows(as_rows(server, database), rows, "id")


@pytest.mark.parametrize(("duplicates", "kept", "letters"), [(None, 1, 1), ("overwrite", 3, 0)])
def test_a_point_is_overwritten_only_on_request(
    cofferdam, server, database, tmp_path, duplicates, kept, letters
):
    rows = [
        {"id": 5, "site": site, "value": value} for site, value in [("a", 1), ("b", 2), ("a", 1), ("a", 3)]
    ]
    pipeline = {**from_json(tmp_path, rows), **sink(server, database, tags=["site"], duplicates=duplicates)}
    assert len(cofferdam.run(pipeline | PRINTED_LETTERS).rows) == letters
    assert {row["site"]: row["value"] for row in as_rows(server, database)} == {"a": kept, "b": 2}


def test_requests_shrink_for_a_server_that_hangs_up_on_them(cofferdam, server, front, database, tmp_path):
    rows = hang_up_on_large_requests(front)
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, database)})
    assert_same_rows(as_rows(server, database), rows, "id")


def test_numbers_that_do_not_fit_are_rejected_unless_allowed(cofferdam, server, database, tmp_path):
    columns = {
        "id": "int64",
        "ok": "boolean",
        "float": "float64",
        "decimal": "decimal(38,20)",
        "big": "uint64",
    }
    odd = [{"float": "NaN"}, {"float": "-Infinity"}, {"decimal": "0.12345678901234567890"}, {"big": 2**63}]
    rows = [{"id": number, "ok": True, **values} for number, values in enumerate(odd)]
    run = cofferdam.run({**from_json(tmp_path, rows, columns), **sink(server, database), **PRINTED_LETTERS})
    assert [letter["column"] for letter in run.rows] == ["float", "float", "decimal", "big"]
    lenient = sink(server, database, non_finite="omit", inexact_numbers="allow")
    one_letter(
        cofferdam.run({**from_json(tmp_path, rows, columns, "again"), **lenient, **PRINTED_LETTERS}), "big"
    )
    rounded = {"id": 2, "ok": True, "decimal": Decimal("0.12345678901234568")}
    assert as_rows(server, database) == [{"id": 0, "ok": True}, {"id": 1, "ok": True}, rounded]


@pytest.mark.parametrize(
    ("kind", "value", "nanoseconds", "too_late"),
    [
        ("timestamp(ms)", "1970-01-01T00:00:01.5Z", 1_500_000_000, "2263-01-01T00:00:00Z"),
        ("local_timestamp(us)", "1969-12-31T23:59:59.999999", -1000, "2263-01-01T00:00:00"),
        ("date", "1970-01-02", 86_400 * 10**9, "2263-01-01"),
        ("text", "1970-01-01T01:00:00.000000007+01:00", 7, "some day"),
        ("uint64", 3, 3_000_000, 2**63),
    ],
)
def test_times_are_exact(cofferdam, server, database, tmp_path, kind, value, nanoseconds, too_late):
    rows = [{"time": at, "value": 1, "unwanted": 2} for at in (value, too_late, None)]
    source = from_json(tmp_path, rows, {"time": kind, "value": "int64", "unwanted": "int64"})
    options = {"time": "time", "time_unit": "ms", "fields": ["value"]}
    run = cofferdam.run({**source, **sink(server, database, **options), **PRINTED_LETTERS})
    assert [letter["column"] for letter in run.rows] == ["time", "time"]
    assert server.points(database) == [{"_name": "m", "time": nanoseconds, "value": 1}]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"password": "not-the-password"}, "authorization failed"),
        ({"database": "missing"}, "database not found"),
        ({"retention_policy": "missing"}, "retention policy not found"),
        ({"bucket": "b"}, "the v2 API takes no `database`"),
        ({"time": None}, "`time` is missing"),
        ({"time_unit": None}, "set `time_unit`"),
        ({"tags": ["missing"]}, "no column `missing`"),
        ({"measurement": "#m"}, "comment"),
        ({"fields": None}, "keeps the name `time`"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(cofferdam, server, database, tmp_path, options, words):
    source = from_json(tmp_path, numbered(1), {"id": "int64", "text": "text", "time": "text"})
    run = cofferdam.run(
        {**source, **sink(server, **{"database": database, "fields": ["text"], **options})}, status=2
    )
    run.says(words).hides(PASSWORD, "not-the-password")


V2_REFUSAL = {
    "code": "unprocessable entity",
    "message": "failure writing points to database: partial write: no",
}
V3_REFUSAL = {"error": "partial write of line protocol occurred", "data": [{"error_message": "bad type"}]}


@pytest.mark.parametrize(
    ("options", "path", "scheme", "status", "refusal"),
    [
        (
            {"org": "a&b", "bucket": "c"},
            "/api/v2/write?org=a%26b&bucket=c&precision=ns",
            "Token",
            422,
            V2_REFUSAL,
        ),
        (
            {"api": "v3", "database": "c"},
            "/api/v3/write_lp?db=c&precision=nanosecond",
            "Bearer",
            400,
            V3_REFUSAL,
        ),
    ],
    ids=["v2", "v3"],
)
def test_the_later_apis_get_their_own_requests(
    cofferdam, service, tmp_path, options, path, scheme, status, refusal
):
    def answer(request):
        if request.headers["authorization"] != f"{scheme} the-token":
            return Reply(401, b'{"message": "unauthorized access"}')
        if request.path == "/ping":
            return Reply(200, b"{}")
        return Reply(status, json.dumps(refusal).encode()) if b"=7u" in request.body else Reply(204)

    service.answer = answer
    rows = [{"id": 1, "count": 2**64 - 1}, {"id": 2, "count": 7}]
    source = from_json(tmp_path, rows, {"id": "int64", "count": "uint64"}) | PRINTED_LETTERS
    cofferdam.run(source | stage({"url": service.url, "token": "another", **options}), status=2).says("401")
    run = cofferdam.run(source | stage({"url": service.url, "token": "the-token", **options}))
    assert one_letter(run.hides("the-token"), None, "partial write") == rows[1]
    assert (service.seen[-2].path, service.seen[-2].body) == (path, b"m count=18446744073709551615u 1\n")
