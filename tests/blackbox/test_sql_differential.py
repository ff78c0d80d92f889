"""The `sql` transform against DuckDB, on random tables, expressions and queries. `--seed` chooses them."""

import base64
import json
import math
import re
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from blackbox.sql_grammar import EVERY_FORM, fill
from blackbox.sql_table import SCHEMA, TYPED, in_duckdb, random_rows
from blackbox.stages import STDOUT, from_rows

ROWS = 24
EXPRESSIONS_IN_A_RUN = 50
REJECTED = "rejected"
ROW_ERRORS = (duckdb.ConversionException, duckdb.OutOfRangeException, duckdb.InvalidInputException)


def transform(cofferdam, schema, rows, query):
    pipeline = {**from_rows(cofferdam.folder, schema, rows), "transform": [{"sql": query}]}
    return cofferdam.run({**pipeline, "sinks": STDOUT, "on_error": "skip"})


def duckdb_results(duck, expression):
    """Its type, and its text in each row. None if DuckDB does not take the expression."""
    attempt = f"try({{'text': ({expression})::VARCHAR}})"
    try:
        sql_type = duck.execute(
            f"SELECT typeof(CASE WHEN false THEN {expression} END) FROM typed"
        ).fetchone()[0]
        sql_type = sql_type.replace('"', "")
        if not re.search(r"error\(|ANY \(|ALL \(", expression):
            results = duck.execute(f"SELECT {attempt} FROM typed").fetchall()
            return sql_type, [result["text"] if result else REJECTED for (result,) in results]
    except (duckdb.BinderException, *ROW_ERRORS):
        return None
    # `try` takes neither `error` nor a subquery, which ANY and ALL are to DuckDB.
    each = [
        rows_of(duck, f"SELECT ({expression})::VARCHAR AS text FROM typed WHERE id = {id}")
        for id in range(ROWS)
    ]
    return sql_type, [rows if rows == REJECTED else rows[0]["text"] for rows in each]


def draw(duck, rng, template, depth):
    """An expression of this form that DuckDB takes, with its type and its results."""
    for _ in range(20):
        expression = fill(rng, template, depth)
        if known := duckdb_results(duck, expression):
            return expression, *known
    raise AssertionError(f"DuckDB takes nothing like {expression}")


def rows_of(duck, query):
    try:
        result = duck.execute(query)
        return [
            dict(zip([column[0] for column in result.description], row, strict=True))
            for row in result.fetchall()
        ]
    except ROW_ERRORS:
        return REJECTED


def an_argument_raises(duck, expression, id):
    """Where one argument is null, DuckDB may leave the others unevaluated."""
    opened, arguments = [], []
    for bracket in re.finditer(r"'[^']*'|\w*\(|\)", expression):
        if bracket[0].endswith("("):
            opened.append(bracket)
        elif bracket[0] == ")" and (start := opened.pop())[0] == "(":
            arguments.append(expression[start.start() : bracket.end()])
    return any(rows_of(duck, f"SELECT {part} FROM typed WHERE id = {id}") == REJECTED for part in arguments)


def same_text(ours, theirs, sql_type):
    if ours == theirs or sql_type not in ("FLOAT", "DOUBLE") or {ours, theirs} & {None, REJECTED}:
        return ours == theirs
    a, b = float(ours), float(theirs)
    near = (a != b or a == 0) and math.isclose(
        a, b, rel_tol=1e-6 if sql_type == "FLOAT" else 1e-14, abs_tol=1e-15
    )
    return near or (math.isnan(a) and math.isnan(b))


def compare_expressions(cofferdam, rng, templates, depth):
    """The input has each row once for each expression, so that a rejection tells of one expression alone."""
    schema = {**SCHEMA, "fields": [*SCHEMA["fields"], {"name": "which", "type": "int"}]}
    rows = random_rows(rng, ROWS)
    duck = in_duckdb(rows)
    duck.execute(f"CREATE TABLE typed AS {TYPED} FROM typed")
    cases = [draw(duck, rng, template, depth) for template in templates]

    differences, rejections = [], 0
    for start in range(0, len(cases), EXPRESSIONS_IN_A_RUN):
        some = cases[start : start + EXPRESSIONS_IN_A_RUN]
        texts = [f"WHEN {at} THEN [typeof({case[0]}), ({case[0]})::VARCHAR]" for at, case in enumerate(some)]
        # The host checks these against the types and the nullability that the plan declared.
        stored = [
            f"CASE which WHEN {at} THEN {{'v': {case[0]}}} END AS c{at}"
            for at, case in enumerate(some)
            if "INTERVAL" not in case[1]
        ]
        pairs = [{**row, "which": which} for which in range(len(some)) for row in rows]
        columns = ", ".join(["which", "id", f"CASE which {' '.join(texts)} END AS result", *stored])
        run = transform(cofferdam, schema, pairs, f"{TYPED} SELECT {columns} FROM typed")
        found = {(row["which"], row["id"]): row["result"] for row in run.rows}
        assert run.summary["rejected"] == len(pairs) - len(found)
        rejections += run.summary["rejected"]
        for which, (expression, sql_type, wanted) in enumerate(some):
            for row, theirs in zip(rows, wanted, strict=True):
                our_type, ours = found.get((which, row["id"]), (sql_type, REJECTED))
                if (ours, theirs) == (REJECTED, None) and an_argument_raises(duck, expression, row["id"]):
                    continue
                if our_type != sql_type or not same_text(ours, theirs, sql_type):
                    used = {
                        name: value for name, value in row.items() if re.search(rf"\b{name}\b", expression)
                    }
                    differences.append(
                        f"{expression} is {ours!r} {our_type}, not {theirs!r} {sql_type}, for {used}"
                    )
                    break
    assert not differences, "\n".join(differences)
    assert 0 < rejections < len(cases) * ROWS / 4


def test_each_function_and_operator_on_columns(cofferdam, rng):
    compare_expressions(cofferdam, rng, EVERY_FORM, depth=0)


def test_random_trees(cofferdam, rng):
    compare_expressions(cofferdam, rng, rng.sample(EVERY_FORM, 400), depth=2)


def test_the_templates_call_every_function_in_the_manual():
    """A test of the transform's own holds the manual's list equal to the functions that exist."""
    manual = (Path(__file__).parents[2] / "docs/sql.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`([a-z][a-z0-9_]*)`", manual.split("## Functions")[1].split("\n#")[0]))
    called = set(re.findall(r"(\w+)\(", " ".join(EVERY_FORM)))
    assert len(listed) > 200
    assert listed <= called


QUERIES = [
    "SELECT * FROM typed WHERE $bool",
    "SELECT * EXCLUDE (s, events) REPLACE ($long AS i32) RENAME (b AS flag) FROM typed AS t WHERE t.n <> 0",
    "SELECT id, st.*, $text AS label, length(label) AS size FROM typed WHERE id % 3 <> 0",
    "SELECT id, e, e.n + n AS sum, upper(color) AS c FROM typed, UNNEST(events) AS t(e) WHERE e.s <> 'a'",
    "SELECT id, e.* EXCLUDE (tags), tag FROM typed CROSS JOIN UNNEST(events) t(e), UNNEST(e.tags) v(tag)",
    "SELECT id, x, place, $long AS y FROM typed, UNNEST($ints) WITH ORDINALITY AS t(x, place)",
    "SELECT id, x * 2 AS doubled FROM typed, UNNEST(li) AS t(x) WHERE x IS NULL OR x > 0",
    "SELECT id, e.s, e.tags, color, fx FROM typed LEFT JOIN UNNEST(events) AS t(e) ON true",
    "SELECT id, unnest($texts) AS a, unnest(li) + 1 AS b FROM typed WHERE b2",
    "SELECT id, unnest(events, recursive := true) FROM typed",
    "SELECT id, unnest(st), unnest(map_entries(m)) AS entry FROM typed",
    "SELECT id, v FROM (SELECT id, $decimal AS v FROM typed WHERE $bool) WHERE v > 0",
    "SELECT id, n + 1, upper(s), st.n, li[1], s IS NULL, i32::VARCHAR, S2 FROM typed",
    "SELECT id, coalesce(s, ''), n IN (1, 2), -n, NOT b, CASE WHEN b THEN 1 END FROM typed",
]


def as_json(value):
    """What is comparable between DuckDB's Python values and rows as JSON."""
    match value:
        case dict():
            return {key: as_json(item) for key, item in value.items()}
        case list():
            return [as_json(item) for item in value]
        case None | bool() | int() | Decimal():
            return value
        case float():
            return Decimal(repr(value)) if math.isfinite(value) else json.dumps(value)
        case bytes():
            return base64.b64encode(value).decode()
        case datetime():
            return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return value.isoformat(timespec="microseconds") if hasattr(value, "hour") else str(value)


@pytest.mark.parametrize("template", QUERIES, ids=range(len(QUERIES)))
def test_queries(cofferdam, rng, template):
    rows = random_rows(rng, ROWS)
    duck, query = in_duckdb(rows), f"{TYPED} {fill(rng, template, 1)}"
    duck.execute("ALTER TABLE input RENAME TO whole")
    wanted = {}
    for row in rows:
        duck.execute(f"CREATE OR REPLACE TABLE input AS FROM whole WHERE id = {row['id']}")
        wanted[row["id"]] = rows_of(duck, query)

    run, found = transform(cofferdam, SCHEMA, rows, query), defaultdict(list)
    for row in run.rows:
        found[row["id"]].append(row)
    for id, theirs in wanted.items():
        expected = [] if theirs == REJECTED else [comparable(as_json(row), theirs=True) for row in theirs]
        assert sorted(map(comparable, found[id]), key=repr) == sorted(expected, key=repr), query
    assert run.summary["rejected"] == list(wanted.values()).count(REJECTED), query
    assert run.summary["filtered"] == list(wanted.values()).count([]), query


def comparable(row, theirs=False):
    """A row's columns in order, with those that the two sides spell differently in one spelling."""
    spellings = {
        "f32": lambda value: f"{float(value):.6g}",
        "f64": lambda value: repr(float(value)),
        "g64": lambda value: repr(float(value)),
        "tms": datetime.fromisoformat,
        "j": lambda value: json.loads(value, parse_float=Decimal) if theirs else value,
    }
    return [
        (name, spellings[name](value) if name in spellings and value is not None else value)
        for name, value in row.items()
    ]
