"""Retries, tokens, failover, credentials, and rows that only the server can refuse."""

import json

import pytest

from blackbox.stages import EVENT, events
from blackbox.warehouse import create, load, one_by_one, record, stored_ids
from harness.certificates import Certificates
from harness.clickhouse import Fault, running_clickhouse
from harness.clickhouse_debian import PASSWORD, READER, running_debian_clickhouse
from harness.proxy import running_proxy
from harness.system import wait_until

COLUMNS = "id Int64, text LowCardinality(String)"
COMPRESSIONS = ["lz4", "zstd", "gzip", "none"]
TOO_MANY_PARTS = "Too many parts (3001). Merges are processing significantly slower than inserts."


def assert_one_block_was_repeated(inserts, times):
    assert len(inserts) == times
    assert len({(insert.token, insert.digest) for insert in inserts}) == 1
    assert inserts[0].token


def test_too_many_parts_backs_off_with_the_same_block_and_token(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    clickhouse.inject(Fault.exception(252, TOO_MANY_PARTS, times=3))
    run = cofferdam.run(load(cofferdam, EVENT, events(range(500)), clickhouse.sink("t")))
    inserts = clickhouse.inserts
    assert_one_block_was_repeated(inserts, 4)
    assert inserts[3].arrived - inserts[2].answered > 0.25
    assert (run.says("Too many parts").rows, stored_ids(clickhouse)) == ([], list(range(500)))


def test_a_lost_reply_leaves_one_copy(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    clickhouse.inject(Fault.lost_reply(times=2))
    cofferdam.run(load(cofferdam, EVENT, events(range(30_000)), clickhouse.sink("t")))
    assert_one_block_was_repeated(clickhouse.inserts, 3)
    assert stored_ids(clickhouse) == list(range(30_000))
    assert clickhouse.value("SELECT uniqExact(_part) FROM t") == 1


def test_equal_rows_in_different_writes_are_all_kept(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    cofferdam.run(load(cofferdam, EVENT, events([1] * 6), one_by_one(clickhouse.sink("t"), 2)))
    assert stored_ids(clickhouse) == [1] * 6


def test_outages_of_every_kind_are_waited_out_and_reject_nothing(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    exception = "Code: 241. DB::Exception: Memory limit (total) exceeded"
    faults = [
        Fault(status=200, code=241),
        Fault(status=200, body=f"\r\n__exception__\r\n{exception}\r\n"),
        Fault(status=200, body="<html>Back soon</html>"),
        Fault(status=502, body="<html>Bad gateway</html>"),
        Fault(status=404),
        Fault(status=429),
        Fault(hangs_up=True),
        Fault.exception(242, "Table is in readonly mode"),
        Fault.exception(9999, "Something that a later version may say"),
    ]
    # Each write fails once, which keeps the waits short.
    for successes, fault in enumerate(faults):
        fault.after = successes
    cut_short = Fault(on="^DESCRIBE", after=5, status=200, body='{"data": [["id", "Int64", "", ""]')
    clickhouse.inject(*faults, cut_short)
    run = cofferdam.run(load(cofferdam, EVENT, events(range(10)), one_by_one(clickhouse.sink("t"), 1)))
    assert (run.rows, stored_ids(clickhouse)) == ([], list(range(10)))
    assert len(clickhouse.inserts) == 10 + len(faults)


@pytest.mark.parametrize(
    "fault",
    [Fault(status=200, code=48), Fault(status=200, body="Code: 48. DB::Exception: Not implemented")],
    ids=["header", "body"],
)
def test_an_exception_behind_status_200_commits_nothing(cofferdam, clickhouse, fault):
    create(clickhouse, COLUMNS)
    clickhouse.inject(fault)
    pipeline = load(cofferdam, EVENT, events(range(5)), clickhouse.sink("t"))
    assert cofferdam.run(pipeline, status=1).says(" 48").rows == []
    assert stored_ids(clickhouse) == []
    cofferdam.run(pipeline)
    assert stored_ids(clickhouse) == list(range(5))


def test_a_later_success_does_not_commit_over_a_401(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    clickhouse.inject(Fault(on="^INSERT", after=1, times=None, status=401, same_token=True))
    sink = {**clickhouse.sink("t"), "batch": {"max_rows": 2}}
    pipeline = load(cofferdam, EVENT, events(range(6)), sink)
    run = cofferdam.start(pipeline)
    run.until(lambda: clickhouse.count("t") == 4 and len(clickhouse.inserts) > 4, "the other two writes")
    assert run.kill()
    assert run.says("401").rows == []
    clickhouse.recover()
    cofferdam.run(pipeline)
    assert set(stored_ids(clickhouse)) == set(range(6))


def test_credentials_are_a_refusal_at_first_and_an_outage_later(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    clickhouse.require_basic_auth("etl", "first-secret")

    def pipeline(password):
        sink = one_by_one(clickhouse.sink("t", username="etl", password=password), 1)
        return load(cofferdam, EVENT, events(range(3)), sink)

    refused = cofferdam.run(pipeline("wrong-secret"), status=2).says("Authentication failed", "`password`")
    assert "trying again" not in refused.hides("wrong-secret").stderr

    clickhouse.inject(Fault.slow(1, after=1))
    run = cofferdam.start(pipeline("first-secret"))
    run.until(lambda: clickhouse.held == 1, "the second write")
    clickhouse.require_basic_auth("etl", "second-secret")
    run.until(lambda: run.stderr.count("Authentication failed") >= 2, "two refusals")
    assert stored_ids(clickhouse) == [0]
    clickhouse.require_basic_auth("etl", "first-secret")
    assert (run.exits(0).hides("first-secret").rows, stored_ids(clickhouse)) == ([], [0, 1, 2])


def test_tls_is_verified(cofferdam, tmp_path):
    certificates = Certificates.issue(tmp_path / "trusted")
    with running_clickhouse(certificates) as clickhouse:
        sink = clickhouse.sink("t", create_table=True, tls={"ca": certificates.ca})
        cofferdam.run(load(cofferdam, EVENT, events([1]), sink))
        sink["clickhouse"]["tls"] = {"ca": Certificates.issue(tmp_path / "other").ca}
        run = cofferdam.start(load(cofferdam, EVENT, events([2]), sink))
        run.until(lambda: "certificate" in run.stderr, "a complaint")
        assert stored_ids(clickhouse) == [1]


def test_writes_fail_over_to_the_endpoint_that_is_up(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    with running_proxy(clickhouse.address) as first, running_proxy(clickhouse.address) as second:
        clickhouse.inject(Fault.slow(1, after=2))
        sink = one_by_one(clickhouse.sink("t", url=[first.url, second.url]), 1)
        run = cofferdam.start(load(cofferdam, EVENT, events(range(6)), sink))
        run.until(lambda: clickhouse.held == 1, "the third write")
        assert second.requests == 0
        with first.outage():
            run.exits(0).says(f"using {second.url}")
    wait_until(lambda: len(clickhouse.inserts) == 7, "the insert that was cut off")
    assert "trying again" not in run.stderr
    assert stored_ids(clickhouse) == list(range(6))


def test_several_inserts_are_in_flight(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    clickhouse.inject(Fault.slow(1.5, times=None))
    sink = {**clickhouse.sink("t"), "batch": {"max_rows": 1}, "limits": {"max_in_flight": 3}}
    cofferdam.run(load(cofferdam, EVENT, events(range(4)), sink))
    inserts = clickhouse.inserts
    assert (
        max(sum(other.arrived <= one.arrived < other.answered for other in inserts) for one in inserts) == 3
    )


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_rows_that_the_server_refuses_are_found_by_halving(cofferdam, clickhouse, compression):
    create(clickhouse, f"{COLUMNS}, CONSTRAINT lucky CHECK id NOT IN (13, 19999)")
    # The search is interrupted after some halves were stored, and starts over.
    clickhouse.inject(Fault.lost_reply(after=20))
    sink = clickhouse.sink("t", compression=compression)
    run = cofferdam.run(load(cofferdam, EVENT, events(range(20_000), 40), sink))
    assert [(json.loads(letter["row"])["id"], letter["column"]) for letter in run.rows] == [
        (13, "id"),
        (19999, "id"),
    ]
    assert all("`lucky`" in letter["reason"] for letter in run.rows)
    wanted = [row for row in events(range(19_999), 40) if row["id"] != 13]
    assert clickhouse.rows("SELECT * FROM t ORDER BY id") == wanted
    first = clickhouse.inserts[0]
    assert (first.size > 20_000 * 40) == (compression == "none")


def test_json_and_expressions_that_the_server_cannot_take_reject_their_rows(cofferdam, clickhouse):
    create(clickhouse, "id Int32, doc JSON(n UInt8), text String, number Int32 MATERIALIZED toInt32(text)")
    rows = [{"id": number, "doc": '{"n": 1}', "text": "1"} for number in range(8)]
    rows[1]["doc"], rows[4]["doc"], rows[6]["text"] = '{"a": 1, "a": 2}', '{"n": "many"}', "one"
    run = cofferdam.run(
        load(cofferdam, record(id="int", doc="string", text="string"), rows, clickhouse.sink("t"))
    )
    assert [json.loads(letter["row"])["id"] for letter in run.rows] == [1, 4, 6]
    assert stored_ids(clickhouse) == [0, 2, 3, 5, 7]


def test_a_failing_view_stops_the_run_and_is_not_halved(cofferdam, clickhouse):
    create(clickhouse, COLUMNS)
    clickhouse.sql("CREATE MATERIALIZED VIEW v ENGINE = Null AS SELECT throwIf(id = 2) AS x FROM t")
    run = cofferdam.run(load(cofferdam, EVENT, events(range(8)), clickhouse.sink("t")), status=1)
    assert (run.says("view").rows, len(clickhouse.inserts)) == ([], 1)


def test_too_many_partitions_names_the_setting_that_helps(cofferdam, clickhouse):
    def pipeline(limit):
        settings = {"max_partitions_per_insert_block": limit}
        sink = clickhouse.sink("t", create_table={"partition_by": ["id"]}, settings=settings)
        return load(cofferdam, EVENT, events(range(3)), sink)

    cofferdam.run(pipeline(2), status=1).says("max_partitions_per_insert_block")
    cofferdam.run(pipeline(3))
    assert stored_ids(clickhouse) == [0, 1, 2]


def test_a_write_too_large_for_one_request_is_split(cofferdam, clickhouse):
    create(clickhouse, "id Int64, text String")
    sink = {**clickhouse.sink("t", compression="none"), "batch": {"max_bytes": "100MiB", "max_wait": "60s"}}
    cofferdam.run(load(cofferdam, EVENT, events(range(34), 1 << 20), sink))
    assert stored_ids(clickhouse) == list(range(34))
    assert clickhouse.value("SELECT min(lengthUTF8(text)) FROM t") == 1 << 20
    first, second = (insert.token.split("-") for insert in clickhouse.inserts)
    assert first[0] == second[0]


@pytest.fixture(scope="module")
def debian():
    with running_debian_clickhouse() as running:
        yield running


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_the_real_http_server_reads_each_compression(cofferdam, debian, compression):
    sink = debian.sink(compression, compression=compression, create_table={"order_by": ["id"]})
    rows = events(range(30_000), 60)
    cofferdam.run(load(cofferdam, EVENT, rows, sink)).says("predates deduplication tokens")
    stored = debian.sql(f"SELECT * FROM `{compression}` ORDER BY id FORMAT TabSeparated")
    assert stored.splitlines() == [f"{row['id']}\t{row['text']}" for row in rows]


def test_the_real_http_server_reads_a_statement_from_a_compressed_body(cofferdam, debian):
    # A count of 32 columns is a space, which must not be taken for part of the statement.
    row = {f"{'long_' * 15}{number}": number for number in range(32)}
    cofferdam.run(
        load(cofferdam, record(**dict.fromkeys(row, "int")), [row], debian.sink("w", create_table=True))
    )
    assert json.loads(debian.sql("SELECT * FROM w FORMAT JSONEachRow")) == row


def test_the_real_http_server_refuses_with_its_own_words(cofferdam, debian):
    debian.sql("CREATE TABLE guarded (id Int64, text String) ENGINE = Memory")

    def pipeline(table="guarded", **options):
        return load(cofferdam, EVENT, events([1]), debian.sink(table, **options))

    cofferdam.run(pipeline(password="not-the-secret"), status=2).says("Wrong password").hides(
        "not-the-secret"
    )
    cofferdam.run(pipeline(username="nobody"), status=2).says("Unknown user").hides(PASSWORD)
    cofferdam.run(pipeline("absent"), status=2).says("`absent` does not exist")
    cofferdam.run(pipeline(database="absent"), status=2).says("Database absent")
    cofferdam.run(pipeline("new", create_table={"engine": "Nonsense"}), status=1).says("Unknown table engine")
    run = cofferdam.start(pipeline(username=READER))
    run.until(lambda: run.stderr.count("readonly mode") >= 2, "two refusals")
    assert (run.rows, debian.sql("SELECT count() FROM guarded")) == ([], "0\n")
