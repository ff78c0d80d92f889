"""Columns by name, tables that are created and altered, and tables that change under a running pipeline."""

import json
import struct
from base64 import b64decode
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest

from blackbox.stages import EVENT, events, from_iggy, from_topic, send_events, send_iggy_events
from blackbox.warehouse import TO_STDOUT, create, decimal, load, one_by_one, record, stored_ids
from harness.clickhouse import Fault, identifier


def from_messages(cofferdam, schemas, messages):
    """Each message is the index of its schema, and a record."""
    for number, schema in enumerate(schemas):
        (cofferdam.folder / f"{number}.avsc").write_text(json.dumps(schema))
    with (cofferdam.folder / "input.bin").open("wb") as file:
        for number, row in messages:
            body = BytesIO()
            fastavro.schemaless_writer(body, schemas[number], row)
            file.write(struct.pack(">IBI", body.tell() + 5, 0, number + 1) + body.getvalue())
    return {
        "source": {"file": {"path": "input.bin", "framing": "length_prefixed"}},
        "decode": {"avro": {"schemas": {number + 1: f"{number}.avsc" for number in range(len(schemas))}}},
    }


def check(cofferdam, pipeline, *flags):
    (cofferdam.folder / "checked.yaml").write_text(json.dumps(pipeline))
    return cofferdam.spawn("check", "checked.yaml", *flags)


def test_columns_go_by_name_and_the_server_fills_its_own(cofferdam, clickhouse):
    create(
        clickhouse,
        "twice Int64 MATERIALIZED id * 2, size UInt8 DEFAULT length(text), text String EPHEMERAL, "
        "later Int64 ALIAS id + 1, spare Dynamic, id UInt16",
    )
    schema = record(id="long", twice="long", text="string")
    run = cofferdam.run(
        load(cofferdam, schema, [{"id": 3, "twice": 0, "text": "four"}], clickhouse.sink("t"))
    )
    run.says("the server computes its own, for `twice`")
    wanted = {"id": 3, "twice": 6, "size": 4, "later": 4, "spare": None}
    assert clickhouse.rows("SELECT id, twice, size, later, spare FROM t") == [wanted]


def test_an_unknown_column_fails_or_is_ignored_or_added(cofferdam, clickhouse):
    create(clickhouse, "id Int64, Text String DEFAULT 'x'")

    def run(number, status=0, **options):
        pipeline = load(cofferdam, EVENT, events([number]), clickhouse.sink("t", **options))
        return cofferdam.run({**pipeline, "name": f"run{number}"}, status=status)

    run(0, status=(1, 2)).says("no column `text`", "it has `Text`", "schema_changes")
    run(1, schema_changes="ignore").says("left out", "`text`")
    run(2, schema_changes="add_columns")
    assert clickhouse.columns("t") == {"id": "Int64", "Text": "String", "text": "Nullable(String)"}
    assert clickhouse.rows("SELECT id, text FROM t ORDER BY id") == [{"id": 1, "text": None}, *events([2])]


def test_a_table_is_created_as_the_options_say(cofferdam, clickhouse):
    creation = {
        "engine": "ReplacingMergeTree(id)",
        "order_by": ["text", "id"],
        "partition_by": "id % 2",
        "settings": {"index_granularity": 1024},
    }
    cofferdam.run(load(cofferdam, EVENT, events(range(4)), clickhouse.sink("t", create_table=creation)))
    assert clickhouse.rows("SELECT * FROM t ORDER BY id") == events(range(4))
    [table] = clickhouse.rows("SELECT * FROM system.tables WHERE database = 'default' AND name = 't'")
    assert (table["engine"], table["sorting_key"]) == ("ReplacingMergeTree", "text, id")
    assert "id % 2" in table["partition_key"]
    assert "index_granularity = 1024, non_replicated_deduplication_window = 1000" in table["engine_full"]


def test_a_creation_that_the_server_refuses_stops_the_run(cofferdam, clickhouse):
    sink = clickhouse.sink("t", create_table={"order_by": ["nothing"]})
    run = cofferdam.run(load(cofferdam, EVENT, events([1]), sink), status=1)
    assert run.says("cannot create", "nothing").rows == []


def test_instances_race_to_create_and_widen_a_table_for_several_schemas(cofferdam, clickhouse):
    schemas = [record("A", id="long", a="string"), record("B", b="double", id="long")]
    messages = [(n % 2, {"id": n, "a": str(n), "b": n / 2}) for n in range(200)]
    sink = clickhouse.sink("t", create_table=True, schema_changes="add_columns")
    clickhouse.inject(Fault.slow(0.3, on="^(CREATE|ALTER)", times=None), Fault.lost_reply(after=1, times=2))
    pipeline = {
        **from_messages(cofferdam, schemas, messages),
        "sinks": {"db": {**sink, "batch": {"max_rows": 25}}},
    }
    cofferdam.run(pipeline)
    assert sum(request.query.startswith("CREATE") for request in clickhouse.requests) > 1
    found = clickhouse.rows("SELECT id, if(id % 2 = 1, toString(b * 2), a) AS value FROM t ORDER BY id")
    assert found == [{"id": n, "value": str(n)} for n in range(200)]
    assert len({request.token for request in clickhouse.inserts}) == 8 * 2


def test_names_stay_names(cofferdam, clickhouse):
    table, database = "pg.public.a`b\\'; DROP TABLE t; -- &query=å\n", "my.data`base"
    create(clickhouse, "id Int64")
    clickhouse.sql(f"CREATE DATABASE IF NOT EXISTS {identifier(database)}")
    odd = "a`b, c) FORMAT\\"
    sink = clickhouse.sink(table, database=database, create_table={"order_by": [odd]})
    query = f'SELECT id AS "{odd}" FROM input'
    cofferdam.run(load(cofferdam, EVENT, events([7]), sink, transform=[{"sql": query}]))
    assert clickhouse.tables() == ["t"]
    clickhouse.database = database
    assert clickhouse.tables() == [table]
    assert clickhouse.rows(f"SELECT * FROM {identifier(table)}") == [{odd: 7}]


@pytest.mark.parametrize("compression", ["lz4", "gzip"])
def test_a_statement_too_long_for_a_url_goes_into_the_body(cofferdam, clickhouse, compression):
    row = {f"a_rather_long_column_name_{number}": number for number in range(100)}
    sink = clickhouse.sink("t", create_table=True, compression=compression)
    cofferdam.run(load(cofferdam, record(**dict.fromkeys(row, "int")), [row], sink))
    assert clickhouse.rows("SELECT * FROM t") == [row]
    assert ["query" in request.parameters for request in clickhouse.inserts] == [False]


def test_check_reads_the_table_only_with_connect_and_changes_nothing(cofferdam, clickhouse):
    clickhouse.sql("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
    source = from_messages(cofferdam, [EVENT], [(0, events([1])[0])])

    def checked(*flags, table="t", **options):
        return check(cofferdam, {**source, "sinks": {"db": clickhouse.sink(table, **options)}}, *flags)

    checked().exits(0)
    assert clickhouse.requests == []
    checked("--connect").exits(2).says("no column `text`")
    checked("--connect", schema_changes="add_columns").exits(0).says("non_replicated_deduplication_window")
    checked("--connect", table="new", create_table=True).exits(0)
    checked("--connect", table="default.t", database=None).exits(2).says("does not exist", "`database`")
    checked("--connect", database="absent", create_table=True).exits(2).says("absent", "UNKNOWN_DATABASE")
    checked("--connect", settings={"max_thread": 1}).exits(2).says("max_thread", "UNKNOWN_SETTING")
    checked(settings={"wait_for_async_insert": False}).exits(2).says("decides `wait_for_async_insert` itself")
    checked(create_table={"order": "id"}).exits(2).says("order_by")
    assert {request.query.split()[0] for request in clickhouse.requests} == {"SELECT", "DESCRIBE"}
    assert (clickhouse.tables(), clickhouse.columns("t")) == (["t"], {"id": "Int64"})


def alter_during_second_write(cofferdam, clickhouse, schema, rows, change, moment):
    """Holds up a request of the second of three writes while the table changes."""
    reads_before = 3 if moment == "DESCRIBE" else 1
    clickhouse.inject(Fault.slow(1.5, on=f"^{moment}", after=reads_before))
    run = cofferdam.start(load(cofferdam, schema, rows, one_by_one(clickhouse.sink("t"), 1)))
    run.until(lambda: clickhouse.held == 1, "the second write")
    assert len(clickhouse.inserts) == 1
    clickhouse.sql(f"ALTER TABLE t {change}")
    return run


@pytest.mark.parametrize("moment", ["DESCRIBE", "INSERT"])
def test_a_column_added_mid_run_shifts_nothing(cofferdam, clickhouse, moment):
    create(clickhouse, "id Int64, text String")
    change = "ADD COLUMN extra Int64 DEFAULT -1 FIRST"
    alter_during_second_write(cofferdam, clickhouse, EVENT, events(range(3)), change, moment).exits(0)
    assert clickhouse.rows("SELECT * FROM t ORDER BY id") == [
        {**row, "extra": -1} for row in events(range(3))
    ]


def test_values_that_a_change_mid_run_leaves_out_are_reported(cofferdam, clickhouse):
    create(clickhouse, "id Int64, text String")
    change = "MODIFY COLUMN text String MATERIALIZED 'x'"
    run = alter_during_second_write(cofferdam, clickhouse, EVENT, events(range(3)), change, "INSERT")
    run.exits(0).says("the server computes its own, for `text`")
    assert stored_ids(clickhouse) == [0, 1, 2]


def test_a_column_dropped_mid_run_stops_the_run(cofferdam, clickhouse):
    create(clickhouse, "id Int64, text String")
    run = alter_during_second_write(
        cofferdam, clickhouse, EVENT, events(range(3)), "DROP COLUMN text", "INSERT"
    )
    assert run.exits(1).says("no column `text`").rows == []
    assert stored_ids(clickhouse) == [0]


@pytest.mark.parametrize(
    ("source", "values", "before", "after", "moment"),
    [
        ("long", [1, 300, 2], "Int64", "UInt8", "INSERT"),
        (decimal(9, 0), [1, 300, 2], "Decimal(9, 0)", "Decimal(2, 0)", "DESCRIBE"),
    ],
)
def test_a_column_retyped_mid_run_converts_nothing(
    cofferdam, clickhouse, source, values, before, after, moment
):
    create(clickhouse, f"id Int64, v {before}")
    rows = [{"id": n, "v": value if source == "long" else Decimal(value)} for n, value in enumerate(values)]
    schema, change = record(id="long", v=source), f"MODIFY COLUMN v {after}"
    run = alter_during_second_write(cofferdam, clickhouse, schema, rows, change, moment).exits(0)
    assert clickhouse.rows("SELECT * FROM t ORDER BY id") == [rows[0], rows[2]]
    assert [(letter["column"], letter["reason"]) for letter in run.rows] == [
        ("v", f"`300` is out of range for {after}")
    ]


def test_a_row_that_fits_only_on_the_second_attempt_is_not_lost_to_the_token(cofferdam, clickhouse):
    create(clickhouse, "id Int8")
    clickhouse.inject(Fault.lost_reply(), Fault.slow(1.5, on="^DESCRIBE", after=3))
    run = cofferdam.start(load(cofferdam, record(id="long"), [{"id": 1}, {"id": 300}], clickhouse.sink("t")))
    run.until(lambda: clickhouse.held == 1, "the second attempt")
    assert stored_ids(clickhouse) == [1]
    clickhouse.sql("ALTER TABLE t MODIFY COLUMN id Int64")
    assert run.exits(0).rows == []
    assert set(stored_ids(clickhouse)) == {1, 300}


@pytest.mark.parametrize("letters", ["stdout", "clickhouse"])
def test_one_row_in_a_thousand_does_not_fit(cofferdam, clickhouse, letters):
    create(clickhouse, "id UInt16, text String")
    rows = events([*range(400), 70_000, *range(400, 999)])
    source = from_messages(cofferdam, [EVENT], [(0, row) for row in rows])
    on_error = (
        TO_STDOUT if letters == "stdout" else {"dead_letter": clickhouse.sink("dead", create_table=True)}
    )
    run = cofferdam.run({**source, "sinks": {"db": clickhouse.sink("t")}, "on_error": on_error})

    assert clickhouse.rows("SELECT * FROM t ORDER BY id") == events(range(999))
    assert (run.summary["sinks"]["db"]["written"], run.summary["sinks"]["db"]["rejected"]) == (999, 1)
    [letter] = run.rows or clickhouse.rows("SELECT * REPLACE (base64Encode(value) AS value) FROM dead")
    assert (letter["column"], letter["reason"]) == ("id", "`70000` is out of range for UInt16")
    assert (letter["offset"], letter["file"][-9:]) == (400, "input.bin")
    assert fastavro.schemaless_reader(BytesIO(b64decode(letter["value"])[5:]), EVENT, None) == rows[400]


@pytest.mark.parametrize("log", ["kafka", "iggy"])
def test_check_connect_takes_the_schema_from_the_next_messages(
    cofferdam, request, clickhouse, registry, serdes, log
):
    server = request.getfixturevalue(log)
    topic = server.create()
    source = from_topic(topic, registry) if log == "kafka" else from_iggy(server, topic, registry)
    clickhouse.sql("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
    sink = clickhouse.sink("t")

    def checked(query, **beside):
        return check(
            cofferdam, {**source, "transform": [{"sql": query}], "sinks": {"db": sink | beside}}, "--connect"
        )

    checked("SELECT * FROM input").exits(0).says("no message is waiting")
    topic.send([{"value": b"not Avro"}] if log == "kafka" else [b"not Avro"])
    (send_events if log == "kafka" else send_iggy_events)(topic, serdes, range(3))

    checked("SELECT * FROM input").exits(2).says("no column `text`")
    checked("SELECT idd FROM input").exits(2).says("`idd`")
    checked("SELECT id FROM input", when="di > 1").exits(2).says("`di`")
    checked("SELECT * FROM input", when="id < 0").exits(0)
    assert f"next from {topic.name}" in checked("SELECT id FROM input").exits(0).stdout
    assert clickhouse.inserts == []
    pipeline = {
        **source,
        "on_error": "skip",
        "transform": [{"sql": "SELECT id FROM input"}],
        "sinks": {"db": sink},
    }
    cofferdam.run(pipeline, "--until-end")
    assert clickhouse.rows("SELECT id FROM t ORDER BY id") == [{"id": number} for number in range(3)]
