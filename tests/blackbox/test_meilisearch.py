"""The `meilisearch` sink, against a real server."""

import json
import random
from decimal import Decimal

import pytest

from blackbox.bulk_sinks import (
    CHANGE_COLUMNS,
    changes,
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
from harness.meilisearch import MASTER_KEY, MAX_REQUEST_BYTES, running_meilisearch


@pytest.fixture(scope="module")
def server():
    with running_meilisearch() as running:
        yield running


def sink(server, index, max_rows=None, **options):
    options = {"url": server.url, "api_key": MASTER_KEY, "index": index, "create_index": True, **options}
    return to_sink("meilisearch", options, max_rows)


def is_write(request):
    return "/documents" in request.path


def test_rows_of_every_type_are_stored_as_they_are(cofferdam, server, index, tmp_path):
    source, rows = every_type(tmp_path)
    cofferdam.run({**source, **sink(server, index)})
    assert_same_rows(server.documents(index), rows, "id")


def test_a_bad_id_in_1000_is_one_dead_letter_and_fails_no_task(cofferdam, server, index, tmp_path):
    rows = [{"sku": "a b" if number == 617 else f"sku-{number:04}"} for number in range(1000)]
    run = cofferdam.run(
        {**from_json(tmp_path, rows), **sink(server, index, primary_key="sku"), **PRINTED_LETTERS}
    )
    assert one_letter(run, "sku", "only ASCII letters") == rows.pop(617)
    assert_same_rows(server.documents(index), rows, "sku")
    assert [task["status"] for task in server.call("GET", f"/tasks?indexUids={index}")["results"]] == [
        "succeeded"
    ]


def test_a_document_in_1000_that_fails_its_task_is_one_dead_letter(cofferdam, server, index, tmp_path):
    server.change("PUT", f"/indexes/{index}/settings/filterable-attributes", ["_geo"])
    rows = [{"id": n, "_geo": {"lat": "north" if n == 617 else "59", "lng": "18"}} for n in range(1000)]
    run = cofferdam.run({**from_json(tmp_path, rows), **sink(server, index), **PRINTED_LETTERS})
    assert one_letter(run, "_geo", "invalid_document_geo_field", "north") == rows.pop(617)
    assert_same_rows(server.documents(index), rows, "id")


def test_only_a_task_that_has_succeeded_counts(cofferdam, server, front, index, tmp_path):
    def failed(code):
        return {"status": "failed", "error": {"code": code, "message": "the document with the id: `other`"}}

    waiting = [{"status": "enqueued"}, {"status": "processing"}]
    states = [*waiting, failed("internal"), {"status": "canceled"}, failed("invalid_document_geo_field")]

    def pretend(request):
        if states and is_write(request):
            return Reply(202, b'{"taskUid": 0}')
        if states and request.path.startswith("/tasks/"):
            return Reply(200, json.dumps(states.pop(0)).encode())
        return request.forward()

    front.hook = pretend
    run = cofferdam.run({**from_json(tmp_path, numbered(1)), **sink(front, index), **PRINTED_LETTERS})
    assert (states, run.rows, server.documents(index)) == ([], [], numbered(1))


@pytest.mark.parametrize("step", ["/documents", "/tasks/"])
def test_outages_and_lost_replies_leave_each_row_once(cofferdam, server, front, index, tmp_path, step):
    rows, faults = numbered(600), meet_faults(front, lambda request: step in request.path)
    options = {"primary_key": "made_up", "generate_ids": True, "max_rows": 100}
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, index, **options)})
    assert not faults
    assert ids(server.documents(index)) == ids(rows)


def test_kill_9_loses_nothing(cofferdam, server, front, index, tmp_path):
    rows = numbered(600)
    kill_and_rerun(
        cofferdam, front, is_write, {**from_json(tmp_path, rows), **sink(front, index, max_rows=100)}
    )
    assert_same_rows(server.documents(index), rows, "id")


def test_changes_end_as_the_table_in_few_tasks(cofferdam, server, index, tmp_path):
    events, table = changes(900, keys=150)
    source = from_json(tmp_path, events, CHANGE_COLUMNS)
    cofferdam.run({**source, **sink(server, index, mode="upsert", max_rows=300)})
    assert {row["id"]: row for row in server.documents(index)} == table
    assert server.call("GET", f"/tasks?indexUids={index}")["total"] < 30


@pytest.mark.parametrize(("documents", "kept"), [("replace", {}), ("merge", {"stock": 5})])
def test_a_row_replaces_its_document_or_merges_into_it(cofferdam, server, index, tmp_path, documents, kept):
    server.change("POST", f"/indexes/{index}/documents", [{"id": 0, "stock": 5, "text": "old"}])
    cofferdam.run({**from_json(tmp_path, numbered(1)), **sink(server, index, documents=documents)})
    assert server.documents(index) == [numbered(1)[0] | kept]


def test_ids_made_from_columns_stay_apart(cofferdam, server, index, tmp_path):
    rows = [{"a": a, "b": b} for a, b in [("x-y", "z"), ("x", "y-z"), ("x_2Dy", "z"), ("å@", "")]]
    cofferdam.run({**from_json(tmp_path, rows), **sink(server, index, primary_key_from=["a", "b"])})
    assert set(ids(server.documents(index))) == {"x_2Dy-z", "x-y_2Dz", "x_5F2Dy-z", "_C3_A5_40-"}


def test_exactly_the_numbers_that_the_server_changes_are_rejected(cofferdam, server, index, tmp_path):
    chance = random.Random(3)
    floats = [Decimal(repr(chance.random() * 10 ** chance.randint(-30, 30))) for _ in range(1000)]
    rows = [{"id": number, "float": value, "wide": None} for number, value in enumerate(floats)]
    wide = [2**64 - 1, 2**64 + 1, -(2**63), -(2**63) - 1]
    rows += [{"id": 1000 + number, "float": None, "wide": value} for number, value in enumerate(wide)]
    columns = {"id": "int64", "float": "float64", "wide": "decimal(38,0)"}

    def exact(index):
        def value(row):
            return row["float"] and float(row["float"]), row["wide"]

        return sorted(row["id"] for row in server.documents(index) if value(row) == value(rows[row["id"]]))

    run = cofferdam.run({**from_json(tmp_path, rows, columns), **sink(server, index), **PRINTED_LETTERS})
    lenient = sink(server, f"{index}-all", inexact_numbers="allow")
    cofferdam.run({**from_json(tmp_path, rows, columns, "again"), **lenient})
    assert len(server.documents(f"{index}-all")) == len(rows)
    assert ids(server.documents(index)) == exact(index)
    assert len(run.rows) == len(rows) - len(exact(index)) > 0
    # A few that are misread once are misread back later.
    assert len(exact(f"{index}-all")) - len(exact(index)) < len(run.rows) / 10


def test_what_the_server_would_drop_or_cannot_take_is_rejected(cofferdam, server, index, tmp_path):
    values = ['{"k":1}', '{"k":1,"k":2}', "[" * 127 + "]" * 127, json.dumps("x" * MAX_REQUEST_BYTES), "[]"]
    source = from_json(tmp_path, [], {"id": "uint64", "value": "json"})
    source["decode"]["json"]["duplicate_keys"] = "keep"
    lines = [f'{{"id":{number},"value":{value}}}\n' for number, value in [*enumerate(values), (2**63, "1")]]
    (tmp_path / "input.jsonl").write_text("".join(lines))
    run = cofferdam.run({**source, **sink(server, index), **PRINTED_LETTERS})
    assert ids(server.documents(index)) == [0, 4]
    for letter, words in zip(
        run.rows, ["repeats", "recursion", "payload_too_large", "too large"], strict=True
    ):
        assert words in letter["reason"]


def test_requests_shrink_for_a_server_that_hangs_up_on_them(cofferdam, server, front, index, tmp_path):
    rows = hang_up_on_large_requests(front)
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, index)})
    assert_same_rows(server.documents(index), rows, "id")


def test_a_key_needs_only_the_stated_rights(cofferdam, server, index, tmp_path):
    def pipeline(*actions):
        key = server.call("POST", "/keys", {"actions": actions, "indexes": [index], "expiresAt": None})["key"]
        return {**from_json(tmp_path, numbered(1)), **sink(server, index, api_key=key)}

    rights = ["documents.add", "indexes.get", "indexes.create"]
    cofferdam.run(pipeline(*rights), status=2).says("tasks.get")
    cofferdam.start(pipeline(*rights, "tasks.get"), "--connect", command="check").exits(0)
    assert not server.has(index)
    cofferdam.run(pipeline(*rights, "tasks.get"))
    assert server.documents(index) == numbered(1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"api_key": "not-the-key"}, "API key is invalid"),
        ({"index": "missing", "create_index": False}, "there is no index"),
        ({"index": "a/b?c"}, "`a/b?c` is not a valid index uid"),
        ({"primary_key": "sku"}, "no column `sku`"),
        ({"primary_key_from": "text"}, "would overwrite the column `id`"),
        ({}, "the index's primary key is `text`"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(cofferdam, server, index, tmp_path, options, words):
    server.change("POST", "/indexes", {"uid": index, "primaryKey": "text"})
    source = from_json(tmp_path, numbered(1), {"id": "int64", "text": "text"})
    run = cofferdam.run({**source, **sink(server, **{"index": index, **options})}, status=2)
    run.says(words).hides("not-the-key", MASTER_KEY)
