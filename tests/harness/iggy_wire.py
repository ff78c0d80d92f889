"""Iggy's TCP protocol, version 0.11, as far as the tests' client and the stand-in need it."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from io import BufferedIOBase
from typing import Any

from xxhash import xxh3_64_intdigest

VERSION = 11 << 10
HEADER_SIZE = 256
REQUEST, REPLY, EVICTION = 5, 8, 13
CONSUMER, GROUP = 1, 2
BY_OFFSET, BY_TIME = 1, 2
RAW, STRING, BOOL, INT32, UINT64, FLOAT64 = 1, 2, 3, 6, 12, 15
# In place of a partition's number, in the reply to a poll by a member that does not hold the partition.
NOT_OWNED = 0xFFFF_FFFF

# Each skips the fields that a single node leaves at zero.
REQUEST_HEADER = struct.Struct(
    "<48xI8xB67x16s24xQB7xQ4xI56x"
)  # size kind client number operation session code
REPLY_HEADER = struct.Struct("<48xI8xB147xB7xI35xB")  # size kind operation status eviction-reason
_BATCH = struct.Struct("<6QI204x")  # partition offset time origin-time size checksum count
_FRAME = struct.Struct("<16s4I8x")  # id offset time header-size value-size


class Operation(IntEnum):
    LOGIN = 1
    READ = 2
    CREATE_STREAM = 128
    CREATE_TOPIC = 132
    DELETE_TOPIC = 134
    PURGE_TOPIC = 135
    CREATE_PARTITIONS = 136
    DELETE_SEGMENTS = 138
    CREATE_GROUP = 139
    DELETE_GROUP = 140
    CREATE_TOKEN = 146
    JOIN_GROUP = 148
    SEND = 160
    STORE_OFFSET = 161
    DELETE_OFFSET = 162

    @property
    def has_result(self) -> bool:
        """Whether the reply's body begins with a list of errors."""
        return self not in (Operation.READ, Operation.SEND, Operation.DELETE_SEGMENTS)


class Read(IntEnum):
    PING = 1
    CLUSTER = 12
    CLIENT = 21
    CLIENTS = 22
    POLL = 100
    OFFSET = 120
    STREAM = 200
    TOPIC = 300
    TOPICS = 301
    GROUP = 600
    SYNC_GROUP = 606


class Code(IntEnum):
    INVALID_COMMAND = 3
    RESOURCE_NOT_FOUND = 20
    UNAUTHENTICATED = 40
    TRY_AGAIN = 57
    NOT_ACCEPTED = 58
    NO_STREAM = 1009
    STREAM_EXISTS = 1012
    NO_TOPIC = 2010
    TOPIC_EXISTS = 2013
    NO_PARTITION = 3007
    NO_OFFSET = 3021
    INVALID_OFFSET = 4100
    NO_GROUP = 5000
    GROUP_EXISTS = 5004


class Refusal(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"Iggy's error {code}")
        self.code = code


@dataclass
class Message:
    value: bytes
    # A value is text, bytes, or a kind with its bytes. Bytes in place of the map are sent as they are.
    headers: dict[str, str | bytes | tuple[int, bytes]] | bytes = field(default_factory=dict)
    # The producer's clock, in microseconds.
    time: int = 0
    partition: int = 0
    offset: int = 0


class Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise ValueError("a frame ends early")
        return self._data[self._at - size : self._at]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def number(self, layout: str = "I") -> int:
        return int(self.unpack(layout)[0])

    def name(self) -> str:
        return self.take(self.number("B")).decode()

    def identifier(self) -> str:
        """A name, or `#` and a number."""
        kind, value = self.number("B"), self.take(self.number("B"))
        return value.decode() if kind == 2 else f"#{int.from_bytes(value, 'little')}"


def name(text: str) -> bytes:
    return bytes([len(text.encode())]) + text.encode()


def identifiers(*names: str) -> bytes:
    return b"".join(b"\x02" + name(each) for each in names)


def read_frame(source: BufferedIOBase) -> tuple[bytes, bytes]:
    header = source.read(HEADER_SIZE)
    size = int.from_bytes(header[48:52], "little") - HEADER_SIZE
    if len(header) < HEADER_SIZE or size < 0 or len(body := source.read(size)) < size:
        raise ConnectionError("the connection was closed")
    return header, body


def encode_headers(headers: dict[str, Any] | bytes) -> bytes:
    if isinstance(headers, bytes):
        return headers
    fields = []
    for key, value in headers.items():
        typed = (STRING, value.encode()) if isinstance(value, str) else value
        fields += [(STRING, key.encode()), (RAW, typed) if isinstance(typed, bytes) else typed]
    return b"".join(struct.pack("<BI", kind, len(data)) + data for kind, data in fields)


def decode_headers(data: bytes) -> dict[str, str | bytes | tuple[int, bytes]]:
    cursor, headers = Cursor(data), dict[str, str | bytes | tuple[int, bytes]]()
    while cursor:
        _, key = cursor.number("B"), cursor.take(cursor.number())
        kind, value = cursor.number("B"), cursor.take(cursor.number())
        headers[key.decode()] = value.decode() if kind == STRING else value if kind == RAW else (kind, value)
    return headers


@dataclass
class Batch:
    """Messages as they are sent, stored and polled. Each frame begins with its checksum."""

    frames: Sequence[bytes]
    origin_time: int
    partition: int = 0
    offset: int = 0
    time: int = 0

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Batch":
        origin, frames = min(message.time for message in messages), []
        for index, message in enumerate(messages):
            headers = encode_headers(message.headers)
            head = _FRAME.pack(os.urandom(16), index, message.time - origin, len(headers), len(message.value))
            frame = head + message.value + headers
            frames.append(struct.pack("<Q", xxh3_64_intdigest(frame)) + frame)
        return cls(frames, origin)

    @classmethod
    def decode(cls, cursor: Cursor) -> "Batch":
        partition, offset, time, origin, _, _, count = _BATCH.unpack(cursor.take(_BATCH.size))
        frames = []
        for _ in range(count):
            head = cursor.take(8 + _FRAME.size)
            frame = head + cursor.take(sum(_FRAME.unpack(head[8:])[3:]))
            if xxh3_64_intdigest(frame[8:]) != int.from_bytes(frame[:8], "little"):
                raise ValueError("a message does not match its checksum")
            frames.append(frame)
        return cls(frames, origin, partition, offset, time)

    def encode(self) -> bytes:
        body = b"".join(self.frames)
        fields = (self.partition, self.offset, self.time, self.origin_time, _BATCH.size + len(body))
        summed = struct.pack("<5QI", *fields, len(self.frames)) + b"".join(each[:8] for each in self.frames)
        return _BATCH.pack(*fields, xxh3_64_intdigest(summed), len(self.frames)) + body

    def messages(self) -> Iterator[Message]:
        for frame in self.frames:
            _, index, delay, _, size = _FRAME.unpack_from(frame, 8)
            body = frame[8 + _FRAME.size :]
            time, offset = self.origin_time + delay, self.offset + index
            yield Message(body[:size], decode_headers(body[size:]), time, self.partition, offset)
