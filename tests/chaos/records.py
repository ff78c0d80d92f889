"""The records, whose content follows from their ids, and the producer that feeds them to a topic."""

import hashlib
import io
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import fastavro
from confluent_kafka import KafkaError, Message

from harness.registry import Registry
from harness.system import PATIENCE
from harness.topics import Topic

# Without its nulls.
Row = dict[str, Any]
# Each text begins so, which lets a proxy know a request that carries records.
MARK = "record-"
_BAD_EVERY = 499


class RunFailed(Exception):
    pass


def is_bad(number: int) -> bool:
    return number % _BAD_EVERY == 7


def bad_message(number: int) -> bytes:
    return f"nonsense {number}".encode()


def plain_row(number: int) -> Row:
    """The columns that every version has."""
    digest = hashlib.sha256(b"%d" % number).hexdigest()
    return {"id": number, "text": f"{MARK}{number}-é{digest[: 8 + number % 56]}"}


@dataclass(frozen=True)
class Records:
    """Each even version adds a column and drops the earlier ones. Each odd one brings one back."""

    per_version: int
    # After so many new columns, the versions reuse them in turn.
    most_extras: int = sys.maxsize

    def version(self, number: int) -> int:
        return number // self.per_version

    def extras(self, version: int) -> list[int]:
        numbers = [version // 2, version // 4] if version % 2 else [version // 2]
        return sorted({number % self.most_extras for number in numbers})

    def schema(self, version: int) -> dict[str, Any]:
        fields: list[Row] = [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}]
        for extra in self.extras(version):
            fields.append({"name": f"extra_{extra}", "type": ["null", "long"], "default": None})
        return {"type": "record", "name": "Event", "doc": f"version {version}", "fields": fields}

    def row(self, number: int) -> Row:
        extras = {f"extra_{extra}": number * 1009 + extra for extra in self.extras(self.version(number))}
        return plain_row(number) | extras


class Feed:
    """Sends the ids from 0 up, to the partitions in turn. It reaches the broker by no proxy."""

    def __init__(self, topic: Topic, registry: Registry, records: Records, rate: int) -> None:
        self._topic, self._registry, self._records, self._rate = topic, registry, records, rate
        self._producer = topic.cluster.producer({"message.timeout.ms": 0, "linger.ms": 20})
        self._framing = cache(self._register)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self.sent = self._acknowledged = 0
        # Is told how many have been sent, and whether that is all.
        self.follower: Callable[[int, bool], None] = lambda *_: None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def finish(self) -> None:
        """Makes sure that the topic holds each id once, or the audit would blame the wrong party."""
        self.stop()
        self.follower(self.sent, True)
        self._producer.flush(PATIENCE)
        if not self.sent == self._acknowledged == (held := sum(self._topic.ends())):
            raise RunFailed(f"the feed sent {self.sent}, Kafka took {self._acknowledged} and holds {held}")

    def _register(self, version: int) -> tuple[bytes, Any]:
        schema = self._records.schema(version)
        schema_id = self._registry.register(f"{self._topic.name}-value", schema)
        return b"\0" + schema_id.to_bytes(4, "big"), fastavro.parse_schema(schema)

    def _message(self, number: int) -> bytes:
        if is_bad(number):
            return bad_message(number)
        (prefix, schema), body = self._framing(self._records.version(number)), io.BytesIO()
        fastavro.schemaless_writer(body, schema, self._records.row(number))
        return prefix + body.getvalue()

    def _count(self, error: KafkaError | None, _: Message) -> None:
        self._acknowledged += error is None

    def _send(self) -> None:
        began, topic = time.monotonic(), self._topic
        while not self._stopping.wait(0.1):
            for number in range(self.sent, int((time.monotonic() - began) * self._rate)):
                value, key, partition = self._message(number), b"%d" % number, number % topic.partitions
                self._producer.produce(topic.name, value, key, partition, on_delivery=self._count)
                self.sent += 1
            self._producer.poll(0)
            self.follower(self.sent, False)
