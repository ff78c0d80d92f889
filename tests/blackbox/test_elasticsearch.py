"""The `elasticsearch` sink, against OpenSearch."""

import json
import random
from decimal import Decimal

import pytest

from blackbox.bulk_sinks import (
    CHANGE_COLUMNS,
    UNCHANGED,
    changes,
    every_type,
    hang_up_on_large_requests,
    kill_and_rerun,
    meet_faults,
    numbered,
    one_letter,
    to_sink,
)
from blackbox.stages import PRINTED_LETTERS, assert_each_once, assert_same_rows, from_json, from_rows, ids
from harness.http_front import Reply
from harness.opensearch import MAX_REQUEST_BYTES, running_opensearch

UNINDEXED = {"mappings": {"dynamic": False}}


@pytest.fixture(scope="module")
def server():
    with running_opensearch() as running:
        yield running


def sink(server, index, max_rows=None, **options):
    return to_sink(
        "elasticsearch", {"url": server.url, "index": index, "create_index": True, **options}, max_rows
    )


def is_bulk(request):
    return "/_bulk" in request.path


def actions(request):
    """Each as its lines."""
    lines = iter(request.body.splitlines(keepends=True))
    return [line if line.startswith(b'{"delete"') else line + next(lines) for line in lines]


def test_rows_of_every_type_are_stored_as_they_are(cofferdam, server, index, tmp_path):
    source, rows = every_type(tmp_path)
    cofferdam.run({**source, **sink(server, index, id="id")})
    assert server.documents(index) == {"1": rows[0], "2": rows[1]}


def test_an_avro_enum_is_an_id_and_a_long_decimal_is_exact(cofferdam, server, index, tmp_path):
    suit = {"type": "enum", "name": "Suit", "symbols": ["CLUBS", "HEARTS"]}
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 8}
    fields = [{"name": "suit", "type": suit}, {"name": "amount", "type": amount}]
    row = {"suit": "HEARTS", "amount": Decimal("12345678901234567890.12345678")}
    source = from_rows(tmp_path, {"type": "record", "name": "Card", "fields": fields}, [row])
    cofferdam.run({**source, **sink(server, index, id="suit")})
    assert server.documents(index) == {"HEARTS": row}


def test_one_bad_row_in_1000_is_one_dead_letter(cofferdam, server, index, tmp_path):
    rows = [{"id": number, "count": "many" if number == 617 else str(number)} for number in range(1000)]
    creation = {"mappings": {"properties": {"count": {"type": "integer"}}}}
    pipeline = {**from_json(tmp_path, rows), **sink(server, index, create_index=creation), **PRINTED_LETTERS}
    assert one_letter(cofferdam.run(pipeline), "count", "mapper_parsing_exception", "many") == rows.pop(617)
    assert_same_rows(server.documents(index).values(), rows, "id")


def test_outages_and_lost_replies_leave_each_row_once(cofferdam, server, front, index, tmp_path):
    rows, faults = numbered(1000), meet_faults(front, is_bulk)
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, index, max_rows=100)})
    assert not faults
    assert_same_rows(server.documents(index).values(), rows, "id")


@pytest.mark.parametrize("options", [{}, {"id": "id"}], ids=["made-up ids", "own ids"])
def test_kill_9_loses_nothing(cofferdam, server, front, index, tmp_path, options):
    pipeline = {**from_json(tmp_path, numbered(1000)), **sink(front, index, max_rows=100, **options)}
    kill_and_rerun(cofferdam, front, is_bulk, pipeline)
    found = ids(server.documents(index).values())
    assert_each_once(found if options else set(found), range(1000))


def test_changes_end_as_the_table_though_items_are_put_off(cofferdam, server, front, index, tmp_path):
    chance, sizes = random.Random(1), []
    busy = {"index": {"status": 429, "error": {"type": "rejected_execution_exception", "reason": "full"}}}

    def put_off_some(request):
        if not is_bulk(request):
            return request.forward()
        all_actions = actions(request)
        sizes.append(len(all_actions))
        late = [len(sizes) <= 3 and chance.random() < 0.1 for _ in all_actions]
        request.body = b"".join(
            lines for lines, is_late in zip(all_actions, late, strict=True) if not is_late
        )
        request.headers["content-length"] = str(len(request.body))
        done = iter(json.loads(request.forward().body)["items"])
        items = [busy if is_late else next(done) for is_late in late]
        return Reply(200, json.dumps({"errors": any(late), "items": items}).encode())

    front.hook = put_off_some
    events, table = changes(600, keys=100)
    cofferdam.run(
        {**from_json(tmp_path, events, CHANGE_COLUMNS), **sink(front, index, id="id", mode="upsert")}
    )
    assert server.documents(index) == {str(key): row for key, row in table.items()}
    assert sizes[0] == 600 > sizes[1] > sizes[2] > sizes[3]


def test_a_blocked_or_closed_index_is_waited_for(cofferdam, server, index, tmp_path):
    server.call("PUT", f"/{index}", {"settings": {"index.blocks.write": True}})
    run = cofferdam.start({**from_json(tmp_path, numbered(10)), **sink(server, index), **PRINTED_LETTERS})
    run.until(lambda: "cluster_block_exception" in run.stderr, "the block")
    server.call("POST", f"/{index}/_close")
    server.call("PUT", f"/{index}/_settings", {"index.blocks.write": False})
    run.until(lambda: "index_closed_exception" in run.stderr, "the closed index")
    server.call("POST", f"/{index}/_open")
    assert run.exits(0).rows == []
    assert_same_rows(server.documents(index).values(), numbered(10), "id")


def test_ids_stay_apart_and_unusable_ones_are_rejected(cofferdam, server, index, tmp_path):
    keys = [("a:b", "c"), ("a", "b:c"), ("a%3Ab", "c"), ('"\n', "/../"), (None, "c"), ("x" * 512, "c")]
    source = from_json(tmp_path, [{"left": left, "right": right} for left, right in keys])
    run = cofferdam.run({**source, **sink(server, index, id=["left", "right"]), **PRINTED_LETTERS})
    assert set(server.documents(index)) == {"a%3Ab:c", "a:b%3Ac", "a%253Ab:c", '"\n:/../'}
    assert [letter["column"] for letter in run.rows] == ["left", "left, right"]


def test_requests_are_halved_to_the_servers_limit(cofferdam, server, index, tmp_path):
    rows = [{"id": n, "text": "x" * (MAX_REQUEST_BYTES if n == 7 else 50_000)} for n in range(40)]
    source = from_json(tmp_path, rows)
    run = cofferdam.run({**source, **sink(server, index, create_index=UNINDEXED), **PRINTED_LETTERS})
    assert one_letter(run, None, "larger than a request") == rows.pop(7)
    assert_same_rows(server.documents(index).values(), rows, "id")


def test_requests_shrink_for_a_server_that_hangs_up_on_them(cofferdam, server, front, index, tmp_path):
    rows = hang_up_on_large_requests(front)
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, index)})
    assert_same_rows(server.documents(index).values(), rows, "id")


def test_a_data_stream_keeps_one_copy_after_a_lost_reply(cofferdam, server, front, index, tmp_path):
    server.call("PUT", f"/_index_template/{index}", {"index_patterns": [index], "data_stream": {}})
    rows = [{"id": number, "@timestamp": "2024-01-01T00:00:00Z"} for number in range(600)]
    faults = meet_faults(front, is_bulk)
    cofferdam.run({**from_json(tmp_path, rows), **sink(front, index, max_rows=100, data_stream=True)})
    assert not faults
    assert_same_rows(server.documents(index).values(), rows, "id")
    run = cofferdam.start(
        {**from_json(tmp_path, rows, name="more"), **sink(server, index), **PRINTED_LETTERS}
    )
    run.until(lambda: "set `data_stream: true`" in run.stderr, "the advice")
    assert run.rows == []


def test_an_ingest_pipelines_failures_find_their_rows(cofferdam, server, index, tmp_path):
    steps = [
        {"fail": {"if": "ctx.id == 1", "message": "not this one"}},
        {"convert": {"field": "count", "type": "integer"}},
    ]
    server.call("PUT", f"/_ingest/pipeline/{index}", {"processors": steps})
    rows = [{"id": n, "count": "many" if n == 2 else "7", "amount": "0.5"} for n in range(5)]
    rows[3]["amount"] = "0.12345678901234567890"
    source = from_json(tmp_path, rows, {"id": "int64", "count": "text", "amount": "decimal(38,20)"})
    run = cofferdam.run({**source, **sink(server, index, id="id", pipeline=index), **PRINTED_LETTERS})
    reasons = {json.loads(letter["row"])["id"]: letter["reason"] for letter in run.rows}
    assert len(reasons) == 3
    assert "not this one" in reasons[1]
    assert "unable to convert [many]" in reasons[2]
    assert "inexact_numbers" in reasons[3]
    assert server.documents(index) == {
        str(n): {"id": n, "count": 7, "amount": Decimal("0.5")} for n in (0, 4)
    }


def test_a_partial_change_is_not_rounded_in_silence(cofferdam, server, index, tmp_path):
    long = Decimal("0.12345678901234567890")
    rows = [{"id": 1, "essay": "kept", "amount": long}, {"id": 1, "essay": UNCHANGED, "amount": -long}]
    source = from_json(tmp_path, rows, {"id": "int64", "essay": "text", "amount": "decimal(38,20)"})
    run = cofferdam.run({**source, **sink(server, index, id="id", mode="upsert"), **PRINTED_LETTERS})
    one_letter(run, "amount", "would round")
    assert server.documents(index) == {"1": rows[0]}


def test_a_dead_node_is_passed_over(cofferdam, server, service, index, tmp_path):
    service.answer = lambda _: None
    cofferdam.run({**from_json(tmp_path, numbered(3)), **sink(server, index, url=[service.url, server.url])})
    assert service.seen
    assert len(server.documents(index)) == 3


def test_credentials_are_sent_and_a_refusal_stops_the_start(cofferdam, server, front, index, tmp_path):
    def guard(request):
        given = request.headers.get("authorization", "")
        is_known = given in ("ApiKey right-key", "Basic ZXRsOnB3")
        return request.forward() if is_known else Reply(401, f"unknown: {given}".encode())

    front.hook = guard
    source = from_json(tmp_path, numbered(1))
    cofferdam.run({**source, **sink(front, index, api_key="wrong-key")}, status=2).says("401").hides(
        "wrong-key"
    )
    cofferdam.start(
        {**source, **sink(front, index, api_key="right-key")}, "--connect", command="check"
    ).exits(0)
    assert not server.has(index)
    cofferdam.run({**source, **sink(front, index, username="etl", password="pw")})
    assert len(server.documents(index)) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"create_index": False}, "there is no index"),
        ({"index": "a,b"}, "give one name"),
        ({"pipeline": "missing"}, "there is no ingest pipeline"),
        ({"id": "missing"}, "no column `missing`"),
        ({"id": "labels"}, "cannot be an id"),
        ({"mode": "upsert"}, "needs `id`"),
        ({}, "keeps the name `_version`"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(cofferdam, server, index, tmp_path, options, words):
    source = from_json(tmp_path, changes(1, keys=1)[0], CHANGE_COLUMNS)
    cofferdam.run({**source, **sink(server, **{"index": index, **options})}, status=2).says(words)
    assert not server.has(index)
