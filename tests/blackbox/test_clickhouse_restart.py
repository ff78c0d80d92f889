"""A ClickHouse server that dies during an insert, and may remember its token without its rows."""

import shutil
from collections import Counter

import pytest

from blackbox.warehouse import WINDOW, array, load, record
from harness.clickhouse import Fault, running_clickhouse
from harness.http_front import running_front

ROW = record(id="long", text=["null", "string"], ratio="double", tags=array("string"))
COLUMNS = "id Int64, text Nullable(String), ratio Float64, tags Array(LowCardinality(String))"
ONCE = "exactly_once"


def rows(numbers, text="it's"):
    return [
        {
            "id": n,
            "text": text if n % 3 else None,
            "ratio": float("nan") if n % 5 else n / 7,
            "tags": ["a"] * (n % 3),
        }
        for n in numbers
    ]


@pytest.fixture(scope="module")
def own_server():
    with running_clickhouse() as clickhouse:
        yield clickhouse


@pytest.fixture
def server(own_server):
    own_server.reset()
    return own_server


def create(server, clauses, columns=COLUMNS, engine="MergeTree"):
    server.sql(f"CREATE TABLE t ({columns}) ENGINE = {engine} {clauses} {WINDOW}")
    server.sql("SYSTEM STOP MERGES t")


def run_through_crashes(cofferdam, server, records, torn, delivery=ONCE):
    """The server dies after each of the first inserts, and loses its last part where `torn` says so."""
    crashes = list(torn)

    def hook(request):
        reply = request.forward()
        if "insert_deduplication_token" not in request.path or not crashes or reply.status != 200:
            return reply
        parts = server.rows("SELECT name, path FROM system.parts WHERE table = 't' ORDER BY max_block_number")
        if {part["name"] for part in parts} <= known:
            return reply
        server.kill()
        if crashes.pop(0):
            shutil.rmtree(parts.pop()["path"])
        known.update(part["name"] for part in parts)
        return server.start()

    known = {part["name"] for part in server.rows("SELECT name FROM system.parts WHERE table = 't'")}
    with running_front(server.url) as front:
        front.hook = hook
        sink = {**server.sink("t", url=front.url), "batch": {"max_wait": "30s"}}
        run = cofferdam.run(
            load(cofferdam, ROW, records, sink, delivery=delivery, retry={"first_wait": "2s"})
        )
    assert crashes == []
    return run


def stored(server):
    return Counter(row["id"] for row in server.rows("SELECT id FROM t"))


@pytest.mark.parametrize(
    "clauses",
    [
        "ORDER BY tuple()",
        "PARTITION BY id % 3 ORDER BY (id, ratio)",
        "ORDER BY id TTL toDate('2100-01-01') + id",
    ],
    ids=["plain", "partitioned", "expiring"],
)
@pytest.mark.parametrize("torn", [[False], [True]], ids=["stored", "torn"])
def test_exactly_once_outlasts_it(cofferdam, server, clauses, torn):
    create(server, clauses)
    run = run_through_crashes(cofferdam, server, rows(range(30)), torn)
    assert stored(server) == Counter(range(30))
    assert ("inserting them again" in run.stderr) == any(torn)
    assert "check them" not in run.stderr


def test_it_may_die_again_while_the_rows_are_restored(cofferdam, server):
    create(server, "ORDER BY id")
    run_through_crashes(cofferdam, server, rows(range(30)), [True, True])
    assert stored(server) == Counter(range(30))


def test_equal_rows_of_an_earlier_insert_do_not_pass_for_the_lost_ones(cofferdam, server):
    create(server, "ORDER BY id")
    server.sql("INSERT INTO t VALUES (0, NULL, 0, [])")
    run_through_crashes(cofferdam, server, rows([0, 0, 1]), [True])
    assert stored(server) == Counter([0, 0, 0, 1])


def test_columns_that_the_server_fills_are_no_hindrance(cofferdam, server):
    columns = "id Int64, text String DEFAULT 'none', ratio Float64, tags Array(String)"
    create(server, "PARTITION BY p ORDER BY text", f"{columns}, p Int64 MATERIALIZED id % 2")
    run_through_crashes(cofferdam, server, rows(range(30)), [True]).says("cannot show that all")
    assert stored(server) == Counter(range(30))
    assert server.value("SELECT countIf(text = 'none') FROM t") == 10


def test_a_large_write_is_restored_without_its_refused_row(cofferdam, server):
    create(server, "ORDER BY id", f"{COLUMNS}, CONSTRAINT late CHECK id != 19998")
    run = run_through_crashes(cofferdam, server, rows(range(20_000), "x" * 1000), [True])
    assert stored(server) == Counter(range(20_000)) - Counter([19_998])
    assert len(run.rows) == 1


def test_only_the_half_that_was_dropped_is_restored(cofferdam, server):
    create(server, "ORDER BY id", f"{COLUMNS}, CONSTRAINT late CHECK id != 20")
    run_through_crashes(cofferdam, server, rows(range(30)), [False, True])
    assert stored(server) == Counter(range(30)) - Counter([20])


def test_where_merges_change_rows_the_records_are_named(cofferdam, server):
    create(server, "ORDER BY id", engine="SummingMergeTree")
    run = run_through_crashes(cofferdam, server, rows(range(1, 4)), [True])
    run.says("restarted during a write", "from 0 to before 3")


@pytest.mark.parametrize(("torn", "copies"), [(False, 2), (True, 1)], ids=["stored", "torn"])
def test_at_least_once_takes_a_new_token(cofferdam, server, torn, copies):
    create(server, "ORDER BY id")
    run_through_crashes(cofferdam, server, rows([1]), [torn], "at_least_once")
    assert stored(server) == {1: copies}


def test_exactly_once_needs_the_right_to_read(cofferdam, server):
    create(server, "ORDER BY id")
    server.inject(Fault.exception(497, "Not enough privileges", 403, on="ignore", times=None))
    pipeline = load(cofferdam, ROW, rows([1]), server.sink("t"), delivery=ONCE)
    cofferdam.run(pipeline, status=2).says("Grant SELECT")


def test_a_password_that_is_being_changed_is_no_missing_right(cofferdam, server):
    create(server, "ORDER BY id")
    server.inject(Fault.exception(516, "Authentication failed", 403, on="ignore"))
    cofferdam.run(load(cofferdam, ROW, rows([1]), server.sink("t"), delivery=ONCE))
    assert stored(server) == {1: 1}
