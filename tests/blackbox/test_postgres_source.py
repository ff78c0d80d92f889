"""The `postgres` source misses no row, and without a crash sends none twice."""

import json
import subprocess
from decimal import Decimal

import pytest

from blackbox.stages import STDOUT, assert_each_once, ids, to_postgres
from harness.postgres import PASSWORD, USERNAME
from harness.proxy import running_proxy

TABLE = "CREATE TABLE s (id bigserial PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), note text)"
CURSORS = pytest.mark.parametrize(
    "cursor",
    [{}, {"cursor": "id", "lookback": 0}, {"cursor": "at", "lookback": "0s"}],
    ids=["none", "id", "time"],
)


def source(database, **options):
    return {"source": {"postgres": {"url": database.url, "table": "s", **options}, "poll_interval": "10ms"}}


@pytest.fixture
def poll(cofferdam, database):
    """Runs to the end, and gives what is new."""
    return lambda **options: (
        cofferdam.run({**source(database, **options), "sinks": STDOUT}, "--until-end").rows
    )


def insert(count):
    return f"INSERT INTO s (note) SELECT 'n' FROM generate_series(1, {count})"


def test_a_row_is_exact_json_with_its_key(cofferdam, database):
    database.sql(
        'CREATE TABLE s ("a""b" text, r int, price numeric, data bytea, tags int[], doc jsonb,'
        ' day date, hidden int, PRIMARY KEY ("a""b", r));'
        "INSERT INTO s VALUES (E'Å\\'', 1, 12345678901234567890.10, repeat('x', 60)::bytea,"
        " '{1,NULL}', '{\"k\": []}', '2020-07-09', 1),"
        "('left out', 2, 0, '', '{}', '0', '2020-07-09', 2),"
        "('next page', 3, NULL, NULL, NULL, NULL, NULL, 1)"
    )
    columns = {
        'a"b': "text",
        "price": "decimal(22,2)",
        "data": "bytes",
        "tags": "list<int32>",
        "doc": "json",
        "day": "date",
    }
    options = {"columns": list(columns), "where": "hidden = 1 -- a comment", "page_rows": 1}
    pipeline = {**source(database, **options), "decode": {"json": {"columns": columns}}, "sinks": STDOUT}
    pipeline["transform"] = [{"sql": "SELECT *, decode(_key) AS key FROM input"}]
    empty, full = cofferdam.run(pipeline, "--until-end").rows
    assert (empty['a"b'], empty["price"]) == ("next page", None)
    assert json.loads(full.pop("key")) == {'a"b': "Å'", "r": 1}
    assert list(full.values()) == [
        "Å'",
        Decimal("12345678901234567890.10"),
        "eHh4" * 20,
        [1, None],
        {"k": []},
        "2020-07-09",
    ]


def test_ties_are_kept_across_pages_and_across_runs(database, poll):
    tied = "INSERT INTO s (id, at) SELECT n, '2020-01-01' FROM generate_series({}, {}) n"
    options = {"cursor": "at", "lookback": "0s", "page_rows": 3}
    database.sql(f"{TABLE}; {tied.format(10, 19)}")
    assert [row["id"] for row in poll(**options)] == list(range(10, 20))
    # They sort before the last row that was sent.
    database.sql(tied.format(1, 4))
    assert [row["id"] for row in poll(**options)] == [1, 2, 3, 4]
    assert poll(**options) == []


@CURSORS
@pytest.mark.parametrize(
    "late", [insert(1), f"SAVEPOINT inner_one; {insert(1)}; RELEASE inner_one"], ids=["plain", "savepoint"]
)
def test_a_late_commit_is_sent_and_holds_no_other_row_up(database, poll, cursor, late):
    database.sql(f"{TABLE}; {insert(1)}")
    with database.transaction(late):
        database.sql(insert(2))
        assert ids(poll(**cursor)) == [1, 3, 4]
        database.sql(insert(1))
        assert ids(poll(**cursor)) == [5]
    assert ids(poll(**cursor)) == [2]
    assert poll(**cursor) == []


def test_a_transaction_that_has_written_nothing_yet_holds_the_floor(cofferdam, database, poll):
    database.sql(f"{TABLE}; {insert(1)}")
    options = {"cursor": "id", "lookback": 0}

    def floor():
        shown = cofferdam.start(
            {**source(database, **options), "sinks": STDOUT}, "--json", command="positions show"
        )
        return json.loads(json.loads(shown.exits(0).stdout)["positions"][0]["note"])["done"]["floor"]

    assert (ids(poll(**options)), floor()) == ([1], "1")
    with database.transaction("SELECT nextval('s_id_seq')"):
        database.sql(insert(3))
        assert (ids(poll(**options)), floor()) == ([3, 4, 5], "1")
        database.sql("INSERT INTO s (id) VALUES (2)")
    assert (ids(poll(**options)), floor()) == ([2], "5")


def test_changed_rows_are_sent_again_and_a_truncated_table_is_noticed(database, poll):
    database.sql(f"{TABLE}; {insert(5)}")
    assert ids(poll(cursor="at")) == [1, 2, 3, 4, 5]
    database.sql("UPDATE s SET note = 'changed', at = now() WHERE id = 2")
    assert [(row["id"], row["note"]) for row in poll(cursor="at")] == [(2, "changed")]
    database.sql("TRUNCATE s RESTART IDENTITY; INSERT INTO s (at) VALUES ('2001-01-01'), (now())")
    assert ids(poll(cursor="at")) == [1, 2]
    database.sql(f"DROP TABLE s; {TABLE}; INSERT INTO s (at) VALUES ('2001-01-01')")
    assert ids(poll(cursor="at")) == [1]


def test_large_rows_make_short_pages_and_one_past_the_limit_stops_the_run(cofferdam, database, poll):
    database.sql(f"{TABLE}; INSERT INTO s (note) SELECT repeat('x', 900000) FROM generate_series(1, 25)")
    assert [row["id"] for row in poll(cursor="id", start=3)] == list(range(4, 26))
    database.sql("INSERT INTO s (note) VALUES (repeat('x', 20000000))")
    pipeline = {**source(database, cursor="id", start=3), "sinks": STDOUT}
    cofferdam.run(pipeline, "--until-end", status=2).says("limits.max_response")


@CURSORS
def test_under_writers_kills_and_outages_a_copy_gets_each_row_once(cofferdam, database, cursor):
    database.sql(TABLE)
    # Each transaction takes its values, and commits them a moment later.
    steps = ["BEGIN", insert(2), "SELECT pg_sleep(random() / 30)", "SAVEPOINT a", insert(1), "COMMIT"]
    script = " \\; ".join(steps) + " \\watch 0.001\n"
    command = database.server.psql(database.url)
    writers = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
        for _ in range(4)
    ]
    with running_proxy(database.server.address) as proxy:
        pipeline = {
            **source(database, url=database.through(proxy.address), page_rows=7, **cursor),
            "decode": {"json": {"columns": {"id": "int64", "at": "timestamp(us)", "note": "text"}}},
            "retry": {"first_wait": "10ms"},
            "sinks": to_postgres(database, {"batch": {"max_wait": "10ms"}}, create_table=True),
        }
        try:
            for writer in writers:
                writer.stdin.write(script)
                writer.stdin.close()
            for _ in range(3):
                run = cofferdam.start(pipeline)
                for _ in range(2):
                    before = database.count("t")
                    run.until(lambda before=before: database.count("t") > before + 50, "more rows")
                    proxy.cut()
                assert run.kill()
        finally:
            for writer in writers:
                writer.kill()
                writer.wait()
        database.sql("BEGIN; LOCK s; COMMIT")
        cofferdam.run(pipeline, "--until-end")
    assert_each_once(ids(database.rows("SELECT id FROM t")), ids(database.rows("SELECT id FROM s")))


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ("DROP TABLE s", {}, ["does not exist"]),
        ("ALTER TABLE s DROP CONSTRAINT s_pkey", {}, ["no primary key"]),
        ("ALTER TABLE s ADD n int", {"cursor": "n"}, ["null in some rows", "`where`"]),
        ("", {"cursor": "note"}, ["`note` is text"]),
        ("", {"cursor": "at", "lookback": 5}, ["duration"]),
        ("", {"columns": ["nope"]}, ["no column `nope`"]),
        ("", {"where": "nope = 1"}, ['"nope" does not exist']),
    ],
)
def test_what_would_miss_rows_is_refused(cofferdam, database, change, options, words):
    database.sql(f"{TABLE}; {insert(1)}; {change}")
    cofferdam.start({**source(database, **options), "sinks": STDOUT}, "--connect", command="check").exits(
        2
    ).says(*words)


def test_another_cursor_needs_from_start(cofferdam, database, poll):
    database.sql(f"{TABLE}; {insert(1)}")
    poll(cursor="id")
    pipeline = {**source(database, cursor="at"), "sinks": STDOUT}
    cofferdam.run(pipeline, "--until-end", status=2).says("--from-start")
    assert ids(cofferdam.run(pipeline, "--until-end", "--from-start", "--append").rows) == [1]


@pytest.mark.parametrize(
    ("condition", "word"),
    [
        ("at < NOW () - interval '1 second'", "now"),
        ("at::date < current_date", "current_date"),
        ("id IN (SELECT 1)", "select"),
    ],
)
def test_a_condition_that_a_row_could_meet_only_later_is_refused(cofferdam, database, poll, condition, word):
    pipeline = {**source(database, where=condition), "sinks": STDOUT}
    cofferdam.start(pipeline, command="check").exits(2).says(f"`{word}`", "never be sent")
    database.sql(f"{TABLE}; {insert(1)}")
    assert ids(poll(where="note <> 'select now()'")) == [1]


def test_a_poll_cannot_write(cofferdam, database):
    database.sql(f"{TABLE}; {insert(1)}")
    pipeline = {**source(database, where="nextval('s_id_seq') > 0"), "sinks": STDOUT}
    cofferdam.start(pipeline, "--connect", command="check").exits(2).says("read-only")
    assert database.sql("SELECT last_value FROM s_id_seq") == "1"


@pytest.mark.parametrize("cursor", [{}, {"cursor": "id", "lookback": 0}], ids=["none", "id"])
def test_the_rows_of_an_attached_partition_are_sent(database, poll, cursor):
    database.sql(
        "CREATE TABLE s (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE high PARTITION OF s FOR VALUES FROM (100) TO (200); INSERT INTO s VALUES (100);"
        "CREATE TABLE low (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE lowest PARTITION OF low DEFAULT; INSERT INTO low VALUES (1), (2)"
    )
    assert ids(poll(**cursor)) == [100]
    with database.transaction("ALTER TABLE s ATTACH PARTITION low FOR VALUES FROM (0) TO (100)"):
        database.sql("INSERT INTO high VALUES (101)")
        assert ids(poll(**cursor)) == [101]
    assert ids(poll(**cursor)) == [1, 2]
    assert poll(**cursor) == []


def test_on_another_timeline_all_is_sent_again(cofferdam, database):
    user = f"u{database.sql('SELECT current_database()')}"
    database.sql(
        f"{TABLE}; {insert(2)}; CREATE USER {user} PASSWORD 'their-own'; GRANT SELECT ON s TO {user}"
    )
    pipeline = {
        **source(database, url=database.url.replace(f"{USERNAME}:{PASSWORD}", f"{user}:their-own")),
        "decode": {"json": {}},
        "sinks": to_postgres(database, create_table=True),
    }
    cofferdam.run(pipeline, "--until-end")
    database.sql("UPDATE cofferdam_positions SET state = replace(state, 'timeline 1', 'timeline 0')")
    cofferdam.run(pipeline, "--until-end").says("read again")
    assert ids(database.rows("SELECT id FROM t")) == [1, 1, 2, 2]


def test_statements_that_time_out_leave_no_backends(cofferdam, database):
    database.sql(f"{TABLE}; {insert(1)}")
    pipeline = {**source(database), "retry": {"first_wait": "20ms", "max_wait": "20ms"}, "sinks": STDOUT}
    pipeline["source"]["limits"] = {"request_timeout": "500ms"}
    waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    run = cofferdam.start(pipeline)
    run.until(lambda: run.rows, "a row")
    with database.transaction("LOCK s"):
        run.until(lambda: database.rows(f"SELECT FROM {waiting}"), "a statement that waits")
        first = database.sql(f"SELECT min(pid) FROM {waiting}")
        run.until(lambda: not database.rows(f"SELECT FROM {waiting} AND pid = {first}"), "its backend to end")
    run.stop()


def test_a_source_that_cannot_be_read_costs_no_earlier_output(cofferdam, database):
    database.sql(f"{TABLE}; {insert(3)}")
    lake = {"sinks": {"out": {"object_store": {"url": "lake", "format": "parquet"}}}, "decode": "json"}
    cofferdam.run({**source(database), **lake}, "--until-end")
    locked_out = source(database, url=database.url.replace(PASSWORD, "wrong"))
    cofferdam.run({**locked_out, **lake}, "--until-end", status=2)
    cofferdam.run({**locked_out, **lake}, "--until-end", "--from-start", "--overwrite", status=2)
    assert len(cofferdam.spawn("cat", "lake").exits(0).rows) == 3
