"""The totals of what a run wrote, as fastavro reads it."""

import io
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import fastavro

from harness.messages import schema_id
from harness.registry import Registry
from harness.topics import Topic
from harness.weblog import Totals


def _without_logical_types(schema: Any) -> Any:
    """Making datetimes, which no total needs, would take most of the time."""
    fields = [
        {**field, "type": field["type"]["type"] if isinstance(field["type"], dict) else field["type"]}
        for field in schema["fields"]
    ]
    return fastavro.parse_schema({**schema, "fields": fields})


def of_files(paths: list[Path]) -> Totals:
    shares = os.cpu_count() or 1
    with ProcessPoolExecutor(shares, multiprocessing.get_context("spawn")) as pool:
        return sum(pool.map(partial(_of_blocks, paths, shares), range(shares)), Totals())


def _of_blocks(paths: list[Path], shares: int, share: int) -> Totals:
    totals = Totals()
    for path in paths:
        with path.open("rb") as file:
            blocks = fastavro.block_reader(file)
            schema = _without_logical_types(blocks.writer_schema)
            for block in islice(blocks, share, None, shares):
                block.writer_schema = schema
                totals += Totals.of(block)
    return totals


def of_topic(topic: Topic, registry: Registry) -> Totals:
    schemas: dict[int, Any] = {}

    def decode(framed: bytes) -> Any:
        if (key := schema_id(framed)) not in schemas:
            schemas[key] = _without_logical_types(json.loads(registry.schemas.by_id(str(key))["schema"]))
        return fastavro.schemaless_reader(io.BytesIO(framed[5:]), schemas[key])

    return Totals.of(decode(message.value() or b"") for message in topic.stream())
