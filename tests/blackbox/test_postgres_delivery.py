"""The `postgres` sink stores each row once, whatever fails; and the `sql` capability under it."""

import base64
import json
import signal

import pytest

from blackbox.stages import (
    PRINTED_LETTERS,
    assert_each_once,
    from_json,
    from_topic,
    ids,
    send_events,
    stored,
    to_files,
    to_postgres,
)
from blackbox.strangers import REPOSITORY
from harness.certificates import Certificates
from harness.postgres import PASSWORD, USERNAME
from harness.proxy import running_proxy

QUICK = {"retry": {"first_wait": "20ms", "max_wait": "200ms"}}
COMMIT = b"SELECT; COMMIT"


@pytest.fixture
def proxy(postgres):
    with running_proxy(postgres.address) as running:
        yield running


def found(database, table="t"):
    return ids(database.rows(f"SELECT id FROM {table}"))


@pytest.mark.parametrize("mode", ["append", "upsert"])
@pytest.mark.parametrize(
    ("rule", "bad", "column", "reason"),
    [
        ("", {"text": "a\0b"}, "text", "NUL"),
        ("ALTER TABLE t ALTER text SET NOT NULL", {"text": None}, "text", "NOT NULL"),
        ("ALTER TABLE t ADD CHECK (text <> 'bad')", {"text": "bad"}, None, "t_text_check"),
        ("ALTER TABLE t ADD UNIQUE (text)", {"text": "3"}, "text", "already exists"),
        (
            "ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES t INITIALLY DEFERRED",
            {"parent": -1},
            "parent",
            "foreign key",
        ),
    ],
    ids=["nul", "null", "check", "unique", "deferred"],
)
def test_one_bad_row_in_a_thousand_is_one_dead_letter(
    cofferdam, database, tmp_path, mode, rule, bad, column, reason
):
    database.sql(f"CREATE TABLE t (id int PRIMARY KEY, text text, parent int); {rule}")
    rows = [{"id": n, "text": str(n), "parent": 0} | (bad if n == 617 else {}) for n in range(1000)]
    pipeline = {**from_json(tmp_path, rows), "sinks": to_postgres(database, mode=mode)}
    cofferdam.run(pipeline, status=1).says("line 618")
    assert found(database) == []
    run = cofferdam.run({**pipeline, **PRINTED_LETTERS})
    [letter] = run.rows
    assert (letter["line"], letter["column"]) == (618, column)
    assert reason in letter["reason"]
    assert json.loads(base64.b64decode(letter["value"])) == rows[617]
    assert_each_once(found(database), set(range(1000)) - {617})


def test_many_refused_rows_are_each_found_and_too_many_stop_the_run(cofferdam, database, tmp_path):
    database.sql("CREATE TABLE t (id int CHECK (id % 7 <> 0 AND id >= 0))")
    pipeline = {"sinks": to_postgres(database), **PRINTED_LETTERS}
    letters = cofferdam.run({**from_json(tmp_path, [{"id": n} for n in range(700)]), **pipeline}).rows
    assert [letter["offset"] for letter in letters] == list(range(0, 700, 7))
    run = cofferdam.run({**from_json(tmp_path, [{"id": -1}] * 2001, name="bad.jsonl"), **pipeline}, status=1)
    run.says("more than 2000 rows", "t_id_check")
    assert_each_once(found(database), [n for n in range(700) if n % 7])


def test_kill_9_neither_loses_nor_doubles_a_files_rows(cofferdam, database, tmp_path, proxy):
    source = from_json(tmp_path, [{"id": n, "pad": "x" * 200} for n in range(30_000)])
    sinks = to_postgres(
        database, {"batch": {"max_rows": 1}}, url=database.through(proxy.address), create_table=True
    )
    proxy.delay = 0.02
    for _ in range(3):
        before, run = database.count("t"), cofferdam.start({**source, "sinks": sinks})
        run.until(lambda before=before: database.count("t") > before, "a commit")
        run.kill()
    assert 0 < database.count("t") < 30_000
    proxy.delay = 0
    # Nothing but the database knows the position.
    assert not list((tmp_path / ".cofferdam").rglob("*.json"))
    cofferdam.run({**source, "sinks": sinks})
    cofferdam.run({**source, "sinks": sinks}).says("nothing new")
    assert_each_once(found(database), range(30_000))


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
@pytest.mark.parametrize(
    "request_", [COMMIT, b'INSERT INTO "cofferdam_positions"', b"RELEASE"], ids=["commit", "position", "rows"]
)
def test_a_lost_reply_gives_one_copy_and_no_dead_letter(cofferdam, database, tmp_path, proxy, key, request_):
    database.sql(f"CREATE TABLE t (id int {key})")
    proxy.lose_replies_to.append(request_)
    source = from_json(tmp_path, [{"id": n} for n in range(100)])
    run = cofferdam.run(
        {
            **source,
            **PRINTED_LETTERS,
            **QUICK,
            "sinks": to_postgres(database, url=database.through(proxy.address)),
        }
    )
    assert not proxy.lose_replies_to
    assert run.says("trying again").rows == []
    assert run.summary["sinks"]["db"]["written"] == 100
    assert_each_once(found(database), range(100))


def test_an_outage_holds_the_group_back_and_the_table_outranks_it(
    cofferdam, database, kafka, registry, serdes, proxy
):
    topic = kafka.create(2)
    sinks = to_postgres(
        database, {"batch": {"max_wait": "20ms"}}, url=database.through(proxy.address), create_table=True
    )
    pipeline = {**from_topic(topic, registry), **QUICK, "sinks": sinks}
    run = cofferdam.start(pipeline)
    send_events(topic, serdes, range(100))
    run.until(lambda: topic.committed(topic.name) == [50, 50], "the first rows")
    with proxy.outage():
        send_events(topic, serdes, range(100, 200))
        run.until(lambda: proxy.turned_away > 3, "attempts")
        assert topic.committed(topic.name) == [50, 50]
    run.until(lambda: database.count("t") >= 200, "the rest")
    database.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'cofferdam'"
    )
    send_events(topic, serdes, range(200, 300))
    run.until(lambda: database.count("t") >= 300, "rows after the server hung up")
    run.stop().hides(PASSWORD)
    # A new group would start from the beginning.
    cofferdam.run({**pipeline, **from_topic(topic, registry, group=f"{topic.name}-new")}, "--until-end")
    assert_each_once(found(database), range(300))

    shown = json.loads(cofferdam.start(pipeline, "--json", command="positions show").exits(0).stdout)
    assert [entry["position"] for entry in shown["positions"] if entry["sink"] == "db"] == [150, 150]
    cofferdam.start(pipeline, "--to", "149", command="positions set").exits(0)
    cofferdam.run(pipeline, "--until-end")
    assert_each_once(found(database), [*range(300), 298, 299])


def test_two_instances_share_a_table_and_a_frozen_one_is_fenced(cofferdam, database, kafka, registry, serdes):
    topic = kafka.create(4)
    sinks = to_postgres(database, {"batch": {"max_wait": "10ms"}}, create_table=True)
    pipeline = {**from_topic(topic, registry), **QUICK, "sinks": sinks}
    runs, producer = [cofferdam.start(pipeline) for _ in range(2)], kafka.producer()
    runs[1].until(lambda: kafka.assignments(topic.name) == [2, 2], "an even assignment", 0.1)
    for start in range(0, 1200, 40):
        send_events(topic, serdes, range(start, start + 40), producer)
    runs[0].until(lambda: database.count("t") >= 1200, "both instances' rows")
    # With the table locked, both hold rows that they cannot commit.
    with database.transaction("LOCK t IN SHARE MODE"):
        send_events(topic, serdes, range(1200, 1600), producer)
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 't'::regclass"
        runs[0].until(lambda: database.sql(waiting) == "2", "two waiting writes")
        runs[0].signal(signal.SIGSTOP)
    runs[1].until(lambda: database.count("t") >= 1600, "the other instance to take over", 0.1)
    runs[0].signal(signal.SIGCONT)
    runs[0].until(lambda: kafka.assignments(topic.name) == [2, 2], "the frozen instance to join again", 0.1)
    send_events(topic, serdes, range(1600, 2000), producer)
    runs[0].until(lambda: topic.committed(topic.name) == topic.ends(), "the last commit")
    for run in runs:
        run.stop()
    assert_each_once(found(database), range(2000))


def test_rows_wait_for_their_dead_letters(cofferdam, database, tmp_path, proxy):
    database.sql("CREATE TABLE t (id int CHECK (id <> 5))")
    letters = to_postgres(database, url=database.through(proxy.address), table="letters", create_table=True)[
        "db"
    ]
    pipeline = {
        **from_json(tmp_path, [{"id": n} for n in range(10)]),
        **QUICK,
        "on_error": {"dead_letter": letters},
    }
    proxy.lose_replies_to += [b"SAVEPOINT"] * 1000
    run = cofferdam.start({**pipeline, "sinks": to_postgres(database)})
    run.until(lambda: len(proxy.lose_replies_to) < 997, "attempts at the letter")
    assert found(database) == []
    proxy.lose_replies_to.clear()
    run.exits(0)
    assert (len(found(database)), database.rows("SELECT line FROM letters")) == (9, [{"line": 6}])


def test_a_raw_lane_does_not_wait_for_the_database(cofferdam, database, kafka, registry, serdes, proxy, lake):
    topic = kafka.create()
    send_events(topic, serdes, range(100))
    sinks = to_postgres(
        database, {"batch": {"max_wait": "20ms"}}, url=database.through(proxy.address), create_table=True
    )
    sinks["raw"] = {**to_files(lake, max_wait="20ms")["lake"], "role": "primary_raw"}
    with proxy.outage():
        run = cofferdam.start({**from_topic(topic, registry), **QUICK, "sinks": sinks})
        run.until(lambda: topic.committed(topic.name) == [100], "the lane's commit")
    run.until(lambda: database.count("t") >= 100, "the table to catch up")
    run.stop()
    assert len(stored(lake)) == 100
    assert_each_once(found(database), range(100))


def test_a_user_with_few_rights_writes_under_a_policy_without_storing_positions(
    cofferdam, database, tmp_path
):
    user = f"u{database.sql('SELECT current_database()')}"
    database.sql(
        f"CREATE USER {user} PASSWORD 'p@ss/word'; CREATE TABLE t (id int); GRANT INSERT ON t TO {user};"
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY anyone ON t WITH CHECK (true)"
    )
    login = {
        "url": database.url.replace(f"{USERNAME}:{PASSWORD}@", ""),
        "username": user,
        "password": "p@ss/word",
    }
    source = from_json(tmp_path, [{"id": 1}])
    cofferdam.run({**source, "sinks": to_postgres(database, **login)}, status=2).says(
        "store_positions: false"
    )
    for _ in range(2):
        cofferdam.run({**source, "sinks": to_postgres(database, {"store_positions": False}, **login)})
    assert found(database) == [1]


def test_tls_follows_sslmode(cofferdam, database, tmp_path):
    database.sql(
        "CREATE FUNCTION is_encrypted() RETURNS boolean "
        "RETURN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid());"
        "CREATE TABLE t (id int, encrypted boolean DEFAULT is_encrypted())"
    )
    own, other = {"ca": database.server.certificates.ca}, {"ca": Certificates.issue(tmp_path / "other").ca}
    cases = [("", {}), ("?sslmode=disable", {}), ("?sslmode=require", {}), ("?sslmode=verify-full", own)]
    refused = [("?sslmode=verify-full", {}), ("", other), ("?sslmode=require", other)]

    def start(number, query, tls):
        sinks = to_postgres(database, url=database.url.replace("?sslmode=disable", query), tls=tls)
        return cofferdam.start(
            {
                "name": f"p{number}",
                **from_json(tmp_path, [{"id": number}], name=f"{number}.jsonl"),
                "sinks": sinks,
            }
        )

    runs = [start(number, *case) for number, case in enumerate(cases + refused)]
    for number, run in enumerate(runs):
        run.exits(0) if number < len(cases) else run.exits(2).says("certificate")
    assert [row["encrypted"] for row in database.rows("SELECT * FROM t ORDER BY id")] == [
        True,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (PASSWORD, "not-the-password", "password authentication failed"),
        (f"{USERNAME}:{PASSWORD}@", "", "needs a user"),
        ("?sslmode=disable", "x", "does not exist"),
        ("sslmode=disable", "password=not-the-password", "only `sslmode`"),
    ],
)
def test_a_bad_login_is_refused_and_no_password_is_shown(cofferdam, database, tmp_path, old, new, words):
    sinks = to_postgres(database, url=database.url.replace(old, new), create_table=True)
    run = cofferdam.run({**from_json(tmp_path, [{"id": 1}]), "sinks": sinks}, status=2)
    run.says(words).hides(PASSWORD, "not-the-password")


def test_a_strangers_copy_reaches_only_the_database_that_it_is_allowed(cofferdam, database, tmp_path):
    plain = database.url.replace(f"{USERNAME}:{PASSWORD}@", "")
    pipeline = {
        **from_json(tmp_path, [{"id": 1}]),
        "connectors": {"theirs": {"path": REPOSITORY / "host/builtin/postgres.wasm"}},
    }

    def run(hosts, status):
        allow = {"hosts": hosts, "auth": {"basic": {"username": USERNAME, "password": PASSWORD}}}
        sink = {
            "theirs": {"url": plain, "table": "t", "create_table": True},
            "allow": allow,
            "store_positions": True,
        }
        return cofferdam.run({**pipeline, "sinks": {"db": sink}}, status=status)

    run([f"postgres://{database.server.address}/postgres"], 2).says("is not allowed")
    run([plain], 0)
    assert (found(database), database.count("cofferdam_positions")) == ([1], 1)
    redis = {"redis": {"address": f"tcp://{database.server.address}", "stream": "s"}, "store_positions": True}
    cofferdam.start({**pipeline, "sinks": {"db": redis}}, command="check").exits(2).says(
        "has no transactions"
    )


def test_the_strictest_sslmode_of_a_server_holds_for_all_its_databases(cofferdam, database, tmp_path):
    plain = database.url.replace(f"{USERNAME}:{PASSWORD}@", "").replace("?sslmode=disable", "")
    hosts = [plain, f"postgres://{database.server.address}/postgres?sslmode=verify-full"]
    allow = {"hosts": hosts, "auth": {"basic": {"username": USERNAME, "password": PASSWORD}}}
    pipeline = {
        **from_json(tmp_path, [{"id": 1}]),
        "connectors": {"theirs": {"path": REPOSITORY / "host/builtin/postgres.wasm"}},
        "sinks": {"db": {"theirs": {"url": plain, "table": "t", "create_table": True}, "allow": allow}},
    }
    cofferdam.run(pipeline, status=2).says("certificate")


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_a_bad_row_does_not_part_the_others_from_a_later_row_that_they_refer_to(
    cofferdam, database, tmp_path, mode
):
    database.sql("CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 10), parent int REFERENCES t)")
    rows = [{"id": n, "parent": -1 if n == 20 else 29} for n in range(30)]
    run = cofferdam.run(
        {**from_json(tmp_path, rows), **PRINTED_LETTERS, "sinks": to_postgres(database, mode=mode)}
    )
    assert [letter["offset"] for letter in run.rows] == [10, 20]
    assert_each_once(found(database), set(range(30)) - {10, 20})


def test_a_sequence_at_its_end_is_no_fault_of_the_rows(cofferdam, database, tmp_path):
    database.sql("CREATE TABLE t (n serial, id int); SELECT setval('t_n_seq', 2147483647)")
    pipeline = {**from_json(tmp_path, [{"id": 1}]), "on_error": "skip", "sinks": to_postgres(database)}
    cofferdam.run(pipeline, status=1).says("maximum value of sequence")


def test_a_delete_that_a_policy_forbids_stops_the_run(cofferdam, database, tmp_path):
    user = f"u{database.sql('SELECT current_database()')}"
    database.sql(
        f"CREATE USER {user} PASSWORD 'their-own';"
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);"
        f"GRANT ALL ON t TO {user}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY reads ON t FOR SELECT USING (true)"
    )
    url = database.url.replace(f"{USERNAME}:{PASSWORD}", f"{user}:their-own")
    sinks = to_postgres(database, {"store_positions": False}, mode="upsert", url=url)
    pipeline = {**from_json(tmp_path, [{"id": 1, "_deleted": True}]), "sinks": sinks}
    cofferdam.run(pipeline, status=1).says("policy")


def test_positions_that_could_not_be_read_back_are_not_stored(cofferdam, database, tmp_path):
    (tmp_path / "in").mkdir()
    for n in range(200):
        (tmp_path / f"in/{n}.jsonl").write_text(f'{{"id": {n}}}\n')

    def pipeline(limit):
        sinks = to_postgres(database, {"limits": {"max_response": limit}}, create_table=True)
        return {"source": {"file": {"path": "in/*.jsonl"}}, "decode": {"json": {}}, "sinks": sinks}

    cofferdam.run(pipeline("32KiB"), status=1).says("limits.max_response", "store_positions: false")
    cofferdam.run(pipeline("1MiB"))
    assert_each_once(found(database), range(200))
