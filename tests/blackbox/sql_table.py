"""A random table with nulls and edge values, as an Avro file and as a table in DuckDB."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import duckdb

from blackbox.warehouse import array, logical

Draw = Callable[[random.Random], Any]

TEXTS = [
    *["", " ", "a", "abc", "ABC", "a,b,,c", " padded\t", "hello world", "aaa", "a%b_c", "it's", "null"],
    *["straße", "Ünï cödé", "日本語", "🦫 dam", "x\ny", "a\\b", "x=1&y=%20", "b" * 40, "(b)", "\u00a0nb "],
]
NUMERALS = [
    *["0", "1", "-7", " 42 ", "+5", "127", "128", "256", "2.5", "-0.5", ".75", "1e3", "1.5E-2", "1_000"],
    *["2147483648", "9223372036854775808", "99999.995", "", "abc", "1 2", "--1", "true", "F", "yes"],
]
MOMENTS = [
    *["2020-02-29", "2021-02-29", "2020-1-2", "1999/12/31", "2020-13-01", "1700-01-01", "tomorrow", ""],
    *["2020-07-09 09:59:59.99375", "2020-07-09T23:00:00Z", "2020-07-09 01:02", "1969-12-31 23:59:59.5"],
    *["2020-07-09 12:00:00+05:30", "2020-07-09 12:00:00-08", " 2020-07-09 12:00:00 ", "2020-07-09 12:61:00"],
]
DOCUMENTS = [
    {"a": 1, "b": {"c": [1, 2.5, "x"], "d": None}, "e": "é\n"},
    {"a": "7", "b": [], "list": [{"k": 1}, {"k": -2}, {}]},
    {"a": None, "a b": True, "b": {"c": []}},
    {"a": 18446744073709551615, "e": 1e30},
    [1, [2, 3], {"a": 4}],
    [1, 2, None],
    *[{}, [], "text", 12, -1.5, None, False],
]


def integer(low: int, high: int) -> Draw:
    def draw(rng):
        edges = [low, high, low + 1, high - 1, 0, 1, max(low, -1)]
        return rng.choice([rng.choice(edges), rng.randint(low, high), *2 * [rng.randint(max(low, -20), 100)]])

    return draw


def floating(rng):
    edges = [0.0, -0.0, 0.5, 1.5, 2.5, -2.5, 2.0**-20, 2.0**31, 2.0**63, 2.0**100, float("inf"), float("nan")]
    return rng.choice(edges) if rng.random() < 0.4 else rng.randint(-4000, 4000) / 16


def decimal(precision: int, scale: int) -> Draw:
    def draw(rng):
        most, half = 10**precision - 1, 5 * 10 ** (scale - 1)
        unscaled = rng.choice([most, -most, 0, half, -3 * half, *4 * [rng.randint(-200 * half, 200 * half)]])
        return Decimal(f"{unscaled}e-{scale}")

    return draw


def moment(rng):
    days = [
        (1970, 1, 1),
        (1969, 12, 31),
        (2000, 2, 29),
        (2021, 1, 3),
        (2024, 12, 30),
        (2020, 1, 31),
        (1900, 3, 1),
    ]
    day = datetime(*rng.choice(days)) + timedelta(rng.choice([0, 0, rng.randint(-20_000, 20_000)]))
    micros = rng.choice([0, 86_399_999_999, 43_200_000_500, rng.randrange(86_400_000_000)])
    return day + timedelta(microseconds=micros)


def one_of(values: list[Any]) -> Draw:
    return lambda rng: rng.choice(values)


def or_null(draw: Draw) -> Draw:
    return lambda rng: None if rng.random() < 0.12 else draw(rng)


def several(draw: Draw) -> Draw:
    return lambda rng: [draw(rng) for _ in range(rng.choice([0, 1, 2, 3, 6]))]


def event(rng):
    return {"n": or_null(integer(-5, 500))(rng), "s": rng.choice(TEXTS), "tags": several(one_of(TEXTS))(rng)}


@dataclass(frozen=True)
class Column:
    name: str
    avro: Any
    sql: str
    draw: Draw
    nullable: bool = True
    # Avro has no such type, so queries cast the column to it.
    cast: str | None = None


EVENT = {
    "type": "record",
    "name": "Event",
    "fields": [
        {"name": "n", "type": ["null", "int"]},
        {"name": "s", "type": "string"},
        {"name": "tags", "type": array("string")},
    ],
}
EVENT_SQL = "STRUCT(n INTEGER, s VARCHAR, tags VARCHAR[])"
COLORS = ["red", "green", "blue"]
COLUMNS = [
    Column("b", "boolean", "BOOLEAN", one_of([True, False])),
    Column("b2", "boolean", "BOOLEAN", one_of([True, False]), nullable=False),
    Column("n", "int", "INTEGER", lambda rng: rng.randint(-6, 8), nullable=False),
    Column("i8", "int", "INTEGER", integer(-128, 127), cast="TINYINT"),
    Column("i16", "int", "INTEGER", integer(-(2**15), 2**15 - 1), cast="SMALLINT"),
    Column("i32", "int", "INTEGER", integer(-(2**31), 2**31 - 1)),
    Column("i64", "long", "BIGINT", integer(-(2**63), 2**63 - 1)),
    Column("u8", "int", "INTEGER", integer(0, 255), cast="UTINYINT"),
    Column("u16", "int", "INTEGER", integer(0, 2**16 - 1), cast="USMALLINT"),
    Column("u32", "long", "BIGINT", integer(0, 2**32 - 1), cast="UINTEGER"),
    Column("u64", "string", "VARCHAR", lambda rng: str(integer(0, 2**64 - 1)(rng)), cast="UBIGINT"),
    Column("f32", "float", "FLOAT", floating),
    Column("f64", "double", "DOUBLE", floating),
    Column(
        "g64", "double", "DOUBLE", lambda rng: rng.uniform(-1, 1) * 10 ** rng.randint(-7, 7), nullable=False
    ),
    Column("d9", logical("bytes", "decimal", precision=9, scale=2), "DECIMAL(9,2)", decimal(9, 2)),
    Column("d18", logical("bytes", "decimal", precision=18, scale=4), "DECIMAL(18,4)", decimal(18, 4)),
    Column("d38", logical("bytes", "decimal", precision=38, scale=6), "DECIMAL(38,6)", decimal(38, 6)),
    Column("s", "string", "VARCHAR", one_of(TEXTS)),
    Column("s2", "string", "VARCHAR", one_of(TEXTS), nullable=False),
    Column("color", {"type": "enum", "name": "Color", "symbols": COLORS}, "VARCHAR", one_of(COLORS)),
    Column("numeral", "string", "VARCHAR", one_of(NUMERALS)),
    Column("dated", "string", "VARCHAR", one_of(MOMENTS)),
    Column("bl", "bytes", "BLOB", one_of([b"", b"abc", b"\x00\xff'\\", "é".encode(), bytes(range(16))])),
    Column("fx", {"type": "fixed", "name": "Three", "size": 3}, "BLOB", lambda rng: rng.randbytes(3)),
    Column("u", logical("string", "uuid"), "UUID", lambda rng: UUID(int=rng.getrandbits(128))),
    Column("d", logical("int", "date"), "DATE", lambda rng: moment(rng).date()),
    Column("tm", logical("long", "time-micros"), "TIME", lambda rng: moment(rng).time()),
    Column("ts", logical("long", "local-timestamp-micros"), "TIMESTAMP", moment),
    Column(
        "tms",
        logical("long", "local-timestamp-millis"),
        "TIMESTAMP_MS",
        lambda rng: moment(rng).replace(microsecond=rng.choice([0, 5000, 999_000])),
    ),
    Column(
        "tz", logical("long", "timestamp-micros"), "TIMESTAMPTZ", lambda rng: moment(rng).replace(tzinfo=UTC)
    ),
    Column("j", "string", "VARCHAR", lambda rng: json.dumps(rng.choice(DOCUMENTS)), cast="JSON"),
    Column("li", array(["null", "int"]), "INTEGER[]", several(or_null(integer(-3, 2**31 - 1)))),
    Column("ls", array("string"), "VARCHAR[]", several(one_of(TEXTS)), nullable=False),
    Column(
        "m",
        {"type": "map", "values": ["null", "int"]},
        "MAP(VARCHAR, INTEGER)",
        lambda rng: {key: or_null(integer(0, 100))(rng) for key in several(one_of(TEXTS[:5]))(rng)},
    ),
    Column("st", EVENT, EVENT_SQL, event),
    Column("events", array(["null", "Event"]), f"{EVENT_SQL}[]", several(or_null(event))),
]
SCHEMA = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "id", "type": "int"},
        *({"name": c.name, "type": ["null", c.avro] if c.nullable else c.avro} for c in COLUMNS),
    ],
}
CASTS = ", ".join(f"{column.name}::{column.cast} AS {column.name}" for column in COLUMNS if column.cast)
# Begins each query, and gives it the table `typed`.
TYPED = f"WITH typed AS (SELECT * REPLACE ({CASTS}) FROM input)"


def random_rows(rng: random.Random, count: int) -> list[dict[str, Any]]:
    draws = {column.name: or_null(column.draw) if column.nullable else column.draw for column in COLUMNS}
    return [{"id": number, **{name: draw(rng) for name, draw in draws.items()}} for number in range(count)]


def literal(value: Any, is_map: bool = False) -> str:
    match value:
        case None:
            return "NULL"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            entries = ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items())
            return f"{'MAP' if is_map else ''}{{{entries}}}"
        case bytes():
            return f"unhex('{value.hex()}')"
        case int():
            return str(value)
        case date() | time():
            return f"'{value.isoformat()}'"
    return "'" + str(value).replace("'", "''") + "'"


def in_duckdb(rows: list[dict[str, Any]]) -> duckdb.DuckDBPyConnection:
    """Without its optimizer, which would skip some of the errors that a query has as it is written."""
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    duck.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")
    duck.execute(f"CREATE TABLE input (id INTEGER, {', '.join(f'{c.name} {c.sql}' for c in COLUMNS)})")
    for row in rows:
        values = (f"CAST({literal(row[c.name], c.sql.startswith('MAP'))} AS {c.sql})" for c in COLUMNS)
        duck.execute(f"INSERT INTO input VALUES ({row['id']}, {', '.join(values)})")
    return duck
