"""What the `postgres` sink stores, as psql reads it back."""

import json
import random
from decimal import Decimal

import pytest

from blackbox.stages import PRINTED_LETTERS, from_json, from_weblog, to_postgres

# The rows' type, a value as JSON, the column that is created, and the server's text for the value.
CREATED = [
    ("boolean", "true", "boolean", "true"),
    ("int8", "-128", "smallint", "-128"),
    ("uint16", "65535", "integer", "65535"),
    ("int64", "-9223372036854775808", "bigint", "-9223372036854775808"),
    ("uint64", "18446744073709551615", "numeric(20,0)", "18446744073709551615"),
    ("float32", "0.1", "real", "0.1"),
    ("float64", '"-Infinity"', "double precision", "-Infinity"),
    ("decimal(9,4)", "-0.0012", "numeric(9,4)", "-0.0012"),
    ("decimal(76,38)", "9" * 38 + "." + "9" * 38, "numeric(76,38)", "9" * 38 + "." + "9" * 38),
    ("text", r'"\\. \t\"Å\" ;--"', "text", '\\. \t"Å" ;--'),
    ("bytes", '"AP8="', "bytea", r"\x00ff"),
    ("uuid", '"123e4567-e89b-12d3-a456-426614174000"', "uuid", "123e4567-e89b-12d3-a456-426614174000"),
    ("date", '"1066-10-14"', "date", "1066-10-14"),
    ("time(ms)", '"23:59:59.999"', "time without time zone", "23:59:59.999"),
    (
        "timestamp(ns)",
        '"1969-12-31T23:59:59.999999Z"',
        "timestamp with time zone",
        "1969-12-31 23:59:59.999999+00",
    ),
    ("local_timestamp(s)", '"2026-03-29T02:30:00"', "timestamp without time zone", "2026-03-29 02:30:00"),
    ("json", '{"n":123456789012345678901234567890.10}', "jsonb", '{"n": 123456789012345678901234567890.10}'),
    ("list<text>", '["a,b",null,"NULL",""]', "text[]", '{"a,b",NULL,"NULL",""}'),
    ("list<decimal(5,2)>", "[]", "numeric(5,2)[]", "{}"),
    ("list<list<int32>>", "[[1],[2,3]]", "jsonb", "[[1], [2, 3]]"),
    ("struct<a: int64, b: date>", '{"a":1,"b":"2020-07-09"}', "jsonb", '{"a": 1, "b": "2020-07-09"}'),
    ("map<text, int64>", '{"k":1}', "jsonb", '{"k": 1}'),
]

# The rows' type, the table's, a value that fits with the server's text for it, and values to reject.
CONVERTED = [
    ("int64", "smallint", ("-32768", "-32768"), ["32768"]),
    ("float64", "integer", ("1e3", "1000"), ["1.5", "1e300", '"NaN"']),
    ("float64", "numeric(5,2)", ("0.1", "0.10"), ["0.125", "1000", '"Infinity"']),
    ("float64", "real", ("0.1", "0.1"), ["0.123456789012", "1e300"]),
    ("int64", "double precision", ("1152921504606846976", "1.152921504606847e+18"), ["9007199254740993"]),
    ("int64", "numeric(3,-2)", ("12300", "12300"), ["12340", "123000"]),
    ("decimal(30,10)", "numeric(10,2)", ("12.5", "12.50"), ["0.001", "100000000"]),
    ("text", "numeric", ('"-1.2300e-20"', "-0.000000000000000000012300"), ['"1,5"', '"1e999999"', '""']),
    ("text", "varchar(3)", ('"åäö"', "åäö"), ['"abc "', r'"a\u0000"']),
    ("text", "boolean", ('"false"', "false"), ['"perhaps"']),
    (
        "text",
        "timestamptz(3)",
        ('"2020-07-09T12:00:00.5+02:00"', "2020-07-09 10:00:00.5+00"),
        ['"2020-07-09T12:00:00.0001Z"', '"today"'],
    ),
    ("text", "date", ('"-infinity"', "-infinity"), ['"2021-02-29"']),
    (
        "timestamp(ns)",
        "timestamp",
        ('"2020-07-09T10:00:00.000001Z"', "2020-07-09 10:00:00.000001"),
        ['"2020-07-09T10:00:00.000000001Z"'],
    ),
    ("text", "jsonb", ('"[1]"', "[1]"), ['"[1"', r'"\"\\u0000\""']),
    ("text", "mood", ('"glad"', "glad"), ['"sad"']),
    ("text", "inet", ('"10.0.0.1/8"', "10.0.0.1/8"), ['"10.0.0.256"']),
    ("text", "bit(3)", ('"101"', "101"), ['"1010"']),
    ("list<text>", "interval[]", ('["1 day",null]', '{"1 day",NULL}'), ['["soon"]']),
    ("list<text>", "mood[]", ('["glad"]', "{glad}"), ['["sad"]']),
    ("list<float64>", "price[]", ("[1.5]", "{1.50}"), ["[1.555]", "[-1]"]),
    (
        "list<list<int64>>",
        "int[]",
        ("[[1,2],[3,null]]", "{{1,2},{3,NULL}}"),
        ["[[1],[2,3]]", "[[]]", "[null]"],
    ),
    ("bytes", "text", ('"w4U="', "Å"), ['"/w=="']),
]


def line(values):
    return "{" + ",".join(f'"c{index}":{value}' for index, value in values) + "}"


def texts(database, width):
    columns = ", ".join(f"c{index}::text" for index in range(width))
    database.sql(f"ALTER DATABASE {database.sql('SELECT current_database()')} SET timezone = 'UTC'")
    return [list(row.values()) for row in database.rows(f"SELECT {columns} FROM t ORDER BY c0 NULLS LAST")]


def types(database, table="t"):
    columns = "SELECT attname, format_type(atttypid, atttypmod) AS type FROM pg_attribute"
    where = f"attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"
    return {row["attname"]: row["type"] for row in database.rows(f"{columns} WHERE {where}")}


@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "key": "id"}], ids=["append", "upsert"])
def test_a_created_table_holds_every_type_exactly(cofferdam, database, tmp_path, mode):
    columns = {f"c{index}": case[0] for index, case in enumerate(CREATED)}
    full = line(enumerate(case[1] for case in CREATED))
    source = from_json(tmp_path, ['{"id":1,' + full[1:], {"id": 2}], {**columns, "id": "int32"})
    cofferdam.run({**source, "sinks": to_postgres(database, create_table=True, **mode)})
    assert list(types(database).values()) == [case[2] for case in CREATED] + ["integer"]
    assert texts(database, len(CREATED)) == [[case[3] for case in CREATED], [None] * len(CREATED)]


def test_a_value_is_converted_exactly_or_rejected_with_its_column(cofferdam, database, tmp_path):
    database.sql("CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(5,2) CHECK (VALUE > 0)")
    database.sql(
        f"CREATE TABLE t ({', '.join(f'c{index} {case[1]}' for index, case in enumerate(CONVERTED))})"
    )
    bad = [(index, value) for index, case in enumerate(CONVERTED) for value in case[3]]
    rows = [line([each]) for each in bad] + [line(enumerate(case[2][0] for case in CONVERTED))]
    source = from_json(tmp_path, rows, {f"c{index}": case[0] for index, case in enumerate(CONVERTED)})
    letters = cofferdam.run({**source, **PRINTED_LETTERS, "sinks": to_postgres(database)}).rows
    assert texts(database, len(CONVERTED)) == [[case[2][1] for case in CONVERTED]]
    assert [letter["line"] for letter in letters] == list(range(1, len(bad) + 1))
    for letter, (index, _) in zip(letters, bad, strict=True):
        # Of a value that it casts from text, the server does not say the column.
        assert letter["column"] == f"c{index}" or CONVERTED[index][1] in ("inet", "bit(3)", "interval[]")


def test_numerics_of_any_size_and_scale_equal_the_servers_own_reading(cofferdam, database, tmp_path):
    chance = random.Random(8)

    def digits():
        return "".join(chance.choices("0000123456789", k=chance.randint(1, 24)))

    spelt = [f"{chance.choice('+-')}{digits()}.{digits()}e{chance.randint(-30, 30)}" for _ in range(2000)]
    small = [Decimal(chance.randint(-(10**n), 10**n)).scaleb(-7) for n in range(30) for _ in range(20)]
    rows = [{"text": text, "parsed": text} for text in [*spelt, "0", "-0.000", "NaN"]]
    rows += [f'{{"text":"{number:.7f}","decimal":{number:.7f}}}' for number in small]
    database.sql('CREATE TABLE t (text text, parsed numeric, "decimal" numeric)')
    source = from_json(tmp_path, rows, {"text": "text", "parsed": "text", "decimal": "decimal(38,7)"})
    cofferdam.run({**source, "sinks": to_postgres(database)})
    assert database.count("t") == len(rows)
    assert (
        database.rows('SELECT * FROM t WHERE text::numeric::text <> coalesce(parsed, "decimal")::text') == []
    )


def test_fixed_width_rows_arrive_whole(cofferdam, database, weblog, weblog_rows):
    cofferdam.run({**from_weblog(weblog), "sinks": to_postgres(database, create_table=True)})
    found = database.rows('SELECT "Idnr", "Some_text1", "Amount4", "Ok" FROM t ORDER BY 1')
    assert found == [{name: row[name] for name in found[0]} for row in weblog_rows]


def test_names_and_values_stay_text(cofferdam, database, tmp_path):
    name, value = 'x"; DROP TABLE kept; --', "'); DROP TABLE kept; --"
    quoted = '"' + name.replace('"', '""') + '"'
    database.sql(f"CREATE TABLE kept (id int); INSERT INTO kept VALUES (1); CREATE SCHEMA {quoted}")
    options = {"schema": name, "table": name, "key": name, "mode": "upsert", "create_table": True}
    source = from_json(tmp_path, [{name: value, "$1": value}])
    cofferdam.run({**source, "sinks": to_postgres(database, **options)})
    assert database.rows(f"SELECT * FROM {quoted}.{quoted}") == [{name: value, "$1": value}]
    assert database.count("kept") == 1
    long = from_json(tmp_path, [{"n" * 64: 1}], name="long.jsonl")
    cofferdam.run({**long, "sinks": to_postgres(database, create_table=True)}, status=(1, 2)).says("63 bytes")


def test_a_new_column_follows_schema_changes(cofferdam, database, tmp_path):
    database.sql(
        "CREATE TABLE t (id int, serial bigint GENERATED ALWAYS AS IDENTITY, "
        "twice int GENERATED ALWAYS AS (id * 2) STORED, kind text NOT NULL DEFAULT 'plain')"
    )

    def run(number, status=0, **options):
        source = from_json(tmp_path, [{"id": number, "twice": 0, "Note": "n"}], name=f"{number}.jsonl")
        return cofferdam.run({**source, "sinks": to_postgres(database, **options)}, status=status)

    run(1, status=(1, 2)).says("no column `Note`", "add_columns")
    run(2, schema_changes="ignore").says("left out", "`Note`", "generates its own")
    run(3, schema_changes="add_columns")
    assert database.rows("SELECT * FROM t ORDER BY id") == [
        {"id": 2, "serial": 1, "twice": 4, "kind": "plain", "Note": None},
        {"id": 3, "serial": 2, "twice": 6, "kind": "plain", "Note": "n"},
    ]


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("", {}, ["does not exist", "create_table"]),
        ("", {"create_table": True, "schema": "nowhere"}, ['"nowhere" does not exist']),
        ("", {"create_table": True, "mode": "upsert"}, ["name its key"]),
        ("CREATE TABLE t (id int)", {"mode": "upsert"}, ["no primary key"]),
        ("CREATE TABLE t (id int, n int PRIMARY KEY)", {"mode": "upsert", "key": "id"}, ["unique index"]),
        ("CREATE TABLE t (id date)", {}, ["`id`", "int64", "date"]),
        ("CREATE TABLE t (id int, n int NOT NULL)", {}, ["`n`", "NOT NULL"]),
        ("CREATE VIEW t AS SELECT 1 AS id", {}, ["view"]),
    ],
)
def test_a_table_that_does_not_fit_is_refused_before_anything_changes(
    cofferdam, database, tmp_path, table, options, words
):
    database.sql(table or "SELECT")
    pipeline = {
        **from_json(tmp_path, [{"id": 1}], {"id": "int64"}),
        "sinks": to_postgres(database, **options),
    }
    cofferdam.start(pipeline, "--connect", command="check").exits(2).says(*words)
    cofferdam.run(pipeline, status=2).says(*words)
    assert database.sql("SELECT to_regclass('cofferdam_positions')") == ""


@pytest.mark.parametrize("batch", [1, 100_000])
def test_upserts_and_deletes_end_as_if_applied_one_by_one(cofferdam, database, tmp_path, batch):
    """With a second unique column, whose clashes depend on the order too."""
    database.sql("CREATE TABLE t (a int, b text, body text, slot int UNIQUE, PRIMARY KEY (b, a))")
    chance, model, refused, rows = random.Random(batch), {}, [], []
    for number in range(1, 601):
        key, is_kept = (chance.randrange(12), chance.choice("xy")), chance.random() < 0.2
        row = {"a": key[0], "b": key[1], "body": f"body {number}", "slot": number}
        if chance.random() < 0.25:
            rows.append({"a": key[0], "b": key[1], "_deleted": True, "_op": "d"})
            model.pop(key, None)
            continue
        rows.append(
            {**row, "_deleted": False, **({"body": "__debezium_unavailable_value"} if is_kept else {})}
        )
        if is_kept and key not in model:
            refused.append(number)
        else:
            model[key] = {**row, "body": model[key]["body"]} if is_kept else row
    first, second = list(model.values())[:2]
    swap = [{**first, "slot": 0}, {**second, "slot": first["slot"]}, {**first, "slot": second["slot"]}]
    model |= {(row["a"], row["b"]): row for row in swap}
    for part, start in enumerate(range(0, 600, 50)):
        from_json(tmp_path, rows[start : start + 50], name=f"in-{part:02}.jsonl")
    columns = {
        "a": "int32",
        "b": "text",
        "body": "text",
        "slot": "int32",
        "_deleted": "boolean",
        "_op": "text",
    }
    source = {**from_json(tmp_path, swap, columns, "in-99.jsonl"), "source": {"file": {"path": "in-*.jsonl"}}}
    sinks = to_postgres(database, {"batch": {"max_rows": batch}}, mode="upsert")
    letters = cofferdam.run({**source, **PRINTED_LETTERS, "sinks": sinks}).rows
    assert database.rows("SELECT * FROM t ORDER BY a, b") == [model[key] for key in sorted(model)]
    # A change that a later one of its write replaces never reaches the server.
    assert {int(letter["file"][3:5]) * 50 + letter["line"] for letter in letters} <= set(refused)
    assert {letter["column"] for letter in letters} == {"body"}


def test_keys_that_are_equal_only_to_the_server_keep_their_order(cofferdam, database, tmp_path):
    database.sql("CREATE TABLE t (id numeric PRIMARY KEY, n int)")
    rows = [
        {"id": "1.0", "n": 1},
        {"id": "1.00", "_deleted": True},
        {"id": "2", "n": 2},
        {"id": "2.0", "n": 3},
    ]
    source = from_json(tmp_path, rows, {"id": "text", "n": "int32", "_deleted": "boolean"})
    cofferdam.run({**source, "sinks": to_postgres(database, mode="upsert")})
    assert database.rows("SELECT * FROM t") == [{"id": 2, "n": 3}]


def test_tombstones_delete_in_their_place_among_the_rows(cofferdam, database, kafka):
    topic = kafka.create()
    changes = [(9, None), (1, "a"), (2, "b"), (1, None), (3, "c"), (2, None), (2, "again")]
    messages = [
        {"key": json.dumps({"id": key}), "value": name and json.dumps({"id": key, "name": name})}
        for key, name in changes
    ]
    topic.send([*messages, {"key": None, "value": None}])
    pipeline = {
        "source": {"kafka": {"brokers": kafka.address, "topics": [topic.name], "group": topic.name}},
        "decode": "json",
        "key_decode": "json",
        "tombstones": "delete",
        "transform": [{"sql": "SELECT id, upper(name) AS name FROM input"}],
        "sinks": to_postgres(database, mode="upsert", key="id", create_table=True),
        **PRINTED_LETTERS,
    }
    [letter] = cofferdam.run(pipeline, "--until-end").rows
    assert "no key" in letter["reason"]
    assert database.rows("SELECT * FROM t ORDER BY id") == [
        {"id": 2, "name": "AGAIN"},
        {"id": 3, "name": "C"},
    ]
    cofferdam.run({**pipeline, "sinks": to_postgres(database)}, status=2).says("mode: upsert")
    del pipeline["key_decode"]
    cofferdam.run(pipeline, status=2).says("key_decode")


def test_a_delete_that_cascades_keeps_its_place(cofferdam, database, tmp_path):
    database.sql(
        "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t ON DELETE CASCADE);"
        "INSERT INTO t VALUES (1, NULL), (2, NULL), (3, 1), (4, 3)"
    )
    changes = [{"id": 3, "parent": 2, "_deleted": False}, {"id": 1, "parent": None, "_deleted": True}]
    cofferdam.run({**from_json(tmp_path, changes), "sinks": to_postgres(database, mode="upsert")})
    assert database.sql("SELECT string_agg(id::text, ' ' ORDER BY id) FROM t") == "2 3 4"
