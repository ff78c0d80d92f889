"""Iggy's topics as a client sees them that shares no code with the `iggy` crate."""

import os
import socket
import ssl
import struct
import threading
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harness import iggy_wire as wire
from harness.iggy_wire import Batch, Code, Cursor, Message, Operation, Read, Refusal
from harness.system import LOOPBACK, PATIENCE, wait_until

_BATCH_BYTES = 64 << 10


class Client:
    """One connection, which threads may share."""

    def __init__(self, port: int, username: str, password: str, ca: Path | None = None) -> None:
        self._socket = socket.create_connection((LOOPBACK, port), PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if ca:
            context = ssl.create_default_context(cafile=ca)
            self._socket = context.wrap_socket(self._socket, server_hostname=LOOPBACK)
        self._replies = self._socket.makefile("rb")
        self._lock = threading.Lock()
        self._id, self._session, self._number = os.urandom(16), 0, 0
        versions = struct.pack("<I", wire.VERSION) + wire.name("cofferdam-tests") + wire.name("1")
        reply = self.call(Operation.LOGIN, versions + wire.name(username) + wire.name(password) + bytes(4))
        _, self._session, _ = reply.unpack("IQI")
        self.server_version = reply.name()

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def call(self, what: Operation | Read, body: bytes) -> Cursor:
        operation, code = (Operation.READ, what.value) if isinstance(what, Read) else (what, 0)
        deadline = time.monotonic() + PATIENCE
        with self._lock:
            self._number += operation != Operation.LOGIN
            fields = (self._id, self._number, operation, self._session, code)
            request = wire.REQUEST_HEADER.pack(wire.HEADER_SIZE + len(body), wire.REQUEST, *fields) + body
            while True:
                self._socket.sendall(request)
                header, data = wire.read_frame(self._replies)
                _, kind, _, status, reason = wire.REPLY_HEADER.unpack(header)
                if kind == wire.EVICTION:
                    raise ConnectionError(f"Iggy ended the session, for reason {reason}")
                reply = Cursor(data)
                if not status and operation.has_result and reply.number():
                    _, status = reply.unpack("II")
                if not status:
                    return reply
                if status not in (Code.TRY_AGAIN, Code.NOT_ACCEPTED) or time.monotonic() > deadline:
                    raise Refusal(status)
                time.sleep(0.05)

    def create_token(self) -> str:
        return self.call(Operation.CREATE_TOKEN, wire.name(uuid.uuid4().hex[:12]) + bytes(8)).name()


class Session:
    """Where a server keeps its client, which it replaces when it starts again."""

    client: Client


class Topic:
    def __init__(
        self, session: Session, stream: str, name: str, partitions: int, options: dict[str, str]
    ) -> None:
        self.stream, self.name, self.partitions = stream, name, partitions
        self._session, self._options = session, options
        self._path = wire.identifiers(stream, name)

    def _call(self, what: Operation | Read, body: bytes) -> Cursor:
        return self._session.client.call(what, body)

    def create(self) -> None:
        try:
            self._call(Operation.CREATE_STREAM, wire.name(self.stream))
        except Refusal as refusal:
            if refusal.code != Code.STREAM_EXISTS:
                raise
        head = wire.identifiers(self.stream) + struct.pack("<I", self.partitions) + wire.name(self.name)
        self._call(Operation.CREATE_TOPIC, head + wire.encode_headers(self._options))

    def delete(self) -> None:
        self._call(Operation.DELETE_TOPIC, self._path)

    def purge(self) -> None:
        """Deletes all messages and stored offsets. Offsets then begin at 0 again."""
        self._call(Operation.PURGE_TOPIC, self._path)
        wait_until(lambda: not any(self.ends()), "the purge")

    def add_partitions(self, count: int) -> None:
        self._call(Operation.CREATE_PARTITIONS, self._path + struct.pack("<I", count))
        self.partitions += count

    def trim(self) -> int:
        """Drops partition 0's first segment, as retention would, and gives the oldest offset that is left.

        The topic needs a small `segment_size`, and no stored offset within that segment.
        """
        self._call(Operation.DELETE_SEGMENTS, self._path + struct.pack("<II", 0, 1))
        wait_until(lambda: self._poll(0, 0, 1)[0].offset > 0, "the segment to be deleted")
        return self._poll(0, 0, 1)[0].offset

    def send(self, messages: Iterable[bytes | Message], partition: int | None = None) -> None:
        """Partitions take turns unless one is named."""
        waiting = [list[Message]() for _ in range(self.partitions)]
        sizes = [0] * self.partitions
        for number, each in enumerate(messages):
            message = each if isinstance(each, Message) else Message(each)
            index = number % self.partitions if partition is None else partition
            waiting[index].append(message if message.time else replace(message, time=time.time_ns() // 1000))
            sizes[index] += len(message.value) + 48
            if sizes[index] >= _BATCH_BYTES:
                self._send(index, waiting[index])
                waiting[index], sizes[index] = [], 0
        for index, batch in enumerate(waiting):
            if batch:
                self._send(index, batch)

    def _send(self, partition: int, messages: list[Message]) -> None:
        route = self._path + struct.pack("<BBII", 2, 4, partition, len(messages))
        self._call(Operation.SEND, struct.pack("<I", len(route)) + route + Batch.of(messages).encode())

    def ends(self) -> list[int]:
        reply = self._call(Read.TOPIC, self._path)
        count = reply.unpack("IQI33x")[2]
        reply.name()
        for _options in range(2):
            reply.take(reply.number())
        partitions = [reply.unpack("16xQ8xQ") for _ in range(count)]
        return [last + 1 if last or held else 0 for last, held in partitions]

    def committed(self, group: str) -> list[int]:
        """The next offset that the group would read in each partition; 0 where it has none."""
        replies = [
            self._call(Read.OFFSET, self._position(wire.GROUP, group, index))
            for index in range(self.partitions)
        ]
        return [reply.number("12xQ") + 1 if reply else 0 for reply in replies]

    def assignments(self, group: str) -> list[int]:
        """How many partitions each member of the group holds, in ascending order."""
        if not (reply := self._call(Read.GROUP, self._path + wire.identifiers(group))):
            return []
        members = reply.number("8xI")
        reply.name()
        return sorted(len(reply.take(4 * reply.number("4xI"))) // 4 for _ in range(members))

    def create_group(self, group: str) -> None:
        self._call(Operation.CREATE_GROUP, self._path + wire.name(group))

    def delete_group(self, group: str) -> None:
        self._call(Operation.DELETE_GROUP, self._path + wire.identifiers(group))

    def read(self) -> list[Message]:
        """Every message, partition by partition."""
        messages: list[Message] = []
        for index in range(self.partitions):
            offset = 0
            while polled := self._poll(index, offset, 1000):
                messages += polled
                offset = polled[-1].offset + 1
        return messages

    def _poll(self, partition: int, offset: int, count: int) -> list[Message]:
        wish = struct.pack("<BQIB", wire.BY_OFFSET, offset, count, 0)
        reply = self._call(Read.POLL, self._position(wire.CONSUMER, "reader", partition) + wish)
        reply.take(16)
        messages: list[Message] = []
        while reply:
            messages += Batch.decode(reply).messages()
        return messages

    def _position(self, kind: int, consumer: str, partition: int) -> bytes:
        return bytes([kind]) + wire.identifiers(consumer) + self._path + struct.pack("<BI", 1, partition)
