"""What the tests of the Elasticsearch, Meilisearch and InfluxDB sinks share."""

import itertools
import json
import random
import threading
from decimal import Decimal

from blackbox.stages import from_json
from harness.http_front import Reply
from harness.system import PATIENCE

UNCHANGED = "__debezium_unavailable_value"
TEXT = 'Å "x",y=z \\ \r\n\t{"delete":{}}\n\U0001f980\\'
# Each column's type, and a value as JSON Lines spell it.
EVERY_TYPE = {
    "nothing": ("null", None),
    "flag": ("boolean", True),
    "tiny": ("int8", -128),
    "small": ("uint16", 65535),
    "medium": ("uint32", 2**32 - 1),
    "long": ("int64", -(2**63)),
    "unsigned": ("uint64", 2**63 - 1),
    "single": ("float32", Decimal("0.1")),
    "double": ("float64", Decimal("-1.5E-7")),
    "price": ("decimal(12,2)", Decimal("1234567890.12")),
    "text": ("text", TEXT),
    "document": ("json", {"a": [1, 2]}),
    "bytes": ("bytes", "AP8K"),
    "fixed": ("fixed_bytes(3)", "AP8K"),
    "uuid": ("uuid", "123e4567-e89b-12d3-a456-426614174000"),
    "day": ("date", "2020-07-09"),
    "clock": ("time(us)", "09:59:59.993750"),
    "instant": ("timestamp(ns)", "2020-07-09T09:59:59.123456789Z"),
    "local": ("local_timestamp(ms)", "2020-07-09T09:59:59.123"),
    "list": ("list<int32>", [1, None, 3]),
    "map": ("map<text, int64>", {"k": 1}),
    "struct": ("struct<x: int32, y: text>", {"x": 1, "y": "b"}),
}
CHANGE_COLUMNS = {
    "id": "int64",
    "step": "int64",
    "essay": "text",
    "labels": "map<text, int64>",
    "_op": "text",
    "_deleted": "boolean",
    "_version": "uint64",
}


def to_sink(connector, options, max_rows):
    return {"sinks": {"out": {connector: options} | ({"batch": {"max_rows": max_rows}} if max_rows else {})}}


def every_type(folder):
    """A row of values and one of nulls, with the ids 1 and 2."""
    columns = {"id": "int64"} | {name: kind for name, (kind, _) in EVERY_TYPE.items()}
    rows = [{"id": 1} | {name: value for name, (_, value) in EVERY_TYPE.items()}]
    rows.append({"id": 2} | dict.fromkeys(EVERY_TYPE))
    return from_json(folder, rows, columns), rows


def numbered(count):
    return [{"id": number, "text": f"händelse {number}"} for number in range(count)]


def changes(count, keys):
    """Inserts, updates and deletes, and the table that they leave."""
    chance, table, events = random.Random(8), {}, []
    for step in range(count):
        key = chance.randrange(keys)
        row = {"id": key, "step": step, "essay": f"essay {step}", "labels": {f"label{step % 5}": step}}
        op = chance.choice("uuud") if key in table else "c"
        event = row | {"_op": op, "_deleted": op == "d", "_version": step}
        if op == "u" and chance.random() < 0.5:
            event["essay"], row["essay"] = UNCHANGED, table[key]["essay"]
        table[key] = row
        if op == "d":
            del table[key]
        events.append(event)
    return events, table


def one_letter(run, column, *words):
    (letter,) = run.rows
    assert letter["column"] == column
    assert all(word in letter["reason"] for word in words), letter["reason"]
    return json.loads(letter["row"])


def meet_faults(front, is_write):
    """Every other write meets the next fault. Gives those that are left."""

    def lose_the_reply(request):
        request.forward()

    faults = [
        lambda _: None,
        lose_the_reply,
        lambda _: Reply(503, b"away"),
        lambda _: Reply(401, b"{}"),
        lambda _: Reply(200, b"<html>Please sign in</html>"),
    ]
    turns, lock = itertools.count(), threading.Lock()

    def hook(request):
        with lock:
            fault = faults.pop(0) if is_write(request) and faults and next(turns) % 2 else None
        return fault(request) if fault else request.forward()

    front.hook = hook
    return faults


def hang_up_on_large_requests(front):
    """Gives rows that fill several of the largest that pass."""
    front.hook = lambda request: None if len(request.body) > 150_000 else request.forward()
    return [{"id": number, "text": "x" * 10_000} for number in range(45)]


def kill_and_rerun(cofferdam, front, is_write, pipeline):
    """Kills the run while its fourth write, and all later ones, are held before the server."""
    turns, held, killed = itertools.count(), threading.Event(), threading.Event()

    def hook(request):
        if is_write(request) and not killed.is_set() and next(turns) >= 3:
            held.set()
            killed.wait(PATIENCE)
            return None
        return request.forward()

    front.hook = hook
    run = cofferdam.start(pipeline)
    run.until(held.is_set, "the fourth write")
    assert run.kill()
    killed.set()
    cofferdam.run(pipeline)
