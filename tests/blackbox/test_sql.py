"""The `sql` transform in the sandbox: its messages, and its limits on the sandbox's own stack."""

import pytest

from blackbox.stages import EVENT, STDOUT, events, from_rows


def pipeline(cofferdam, query, **more):
    return {
        **from_rows(cofferdam.folder, EVENT, events(range(3))),
        "transform": [{"sql": query}],
        "sinks": STDOUT,
        **more,
    }


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT count(*) FROM input", "aggregates such as `count` are not supported"),
        ("SELECT * FROM input JOIN other USING (id)", "joins are not supported"),
        ("SELECT id FROM input WHERE", "syntax error"),
        ("SELECT txet FROM input", "did you mean `text`"),
        ({"qeury": "SELECT id FROM input"}, "`query`"),
    ],
)
def test_a_refusal_shows_its_line(cofferdam, query, reason):
    run = cofferdam.run(pipeline(cofferdam, query), status=(1, 2)).says(reason, "pipeline-0.yaml, line")
    assert not run.rows


def test_an_overflow_names_its_column_and_values(cofferdam):
    query = "SELECT id * 9223372036854775807 AS product FROM input"
    cofferdam.run(pipeline(cofferdam, query), status=1).says("product", "2 * 9223372036854775807", "BIGINT")
    assert cofferdam.run(pipeline(cofferdam, query, on_error="skip")).rows == [
        {"product": 0},
        {"product": 2**63 - 1},
    ]


def test_huge_values_are_bad_records_and_the_largest_fit(cofferdam):
    query = "SELECT length(repeat(text[1], id * 16777216)) AS a, length(range(id * 1000000)) AS b FROM input"
    run = cofferdam.run(pipeline(cofferdam, query, on_error="skip")).says("over 16 MiB")
    assert run.rows == [{"a": 0, "b": 0}, {"a": 2**24, "b": 10**6}]


def test_rows_past_the_memory_limit_stop_the_run(cofferdam):
    query = "SELECT repeat(text, 100000) FROM input, UNNEST(range(1000))"
    run = cofferdam.run(pipeline(cofferdam, query, on_error="skip"), status=1).says("memory")
    assert run.summary["rejected"] == 0


def nested(before, after, depth, core="id"):
    return f"SELECT {before * depth}{core}{after * depth} AS x FROM input"


def aliases(count):
    return f"SELECT id AS a0{''.join(f', coalesce(a{n}, 0) AS a{n + 1}' for n in range(count))} FROM input"


DEEP = {
    "calls": (lambda depth: nested("abs(", ")", depth), 60),
    "cases": (lambda depth: nested("CASE WHEN id >= 0 THEN ", " END", depth), 60),
    "lists": (lambda depth: nested("[", "]", depth), 60),
    "sums": (lambda depth: nested("", " + 1", depth), 190),
    "casts": (lambda depth: nested("", "::INT::TEXT", depth), 45),
    "subqueries": (lambda depth: "SELECT * FROM (" * depth + "FROM input" + ")" * depth, 28),
    "aliases": (aliases, 390),
}


@pytest.mark.parametrize("shape", DEEP)
def test_deep_queries_run_or_are_refused(cofferdam, shape):
    query, depth = DEEP[shape]
    assert len(cofferdam.run(pipeline(cofferdam, query(depth))).rows) == 3
    cofferdam.run(pipeline(cofferdam, query(2 * depth)), status=(1, 2)).says("pipeline-1.yaml, line 13")


def test_the_longest_chain_can_end_in_an_error(cofferdam):
    """The parser then drops its tree, by recursion."""
    cofferdam.run(pipeline(cofferdam, nested("", " + 1", 2490) + " WHERE"), status=2).says("syntax error")
