"""A stand-in for a single Iggy server, in memory. It has one user, and offsets for groups only."""

import secrets
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count as counter

from harness import iggy_wire as wire
from harness.certificates import Certificates
from harness.iggy_state import Group, Partition, Topic
from harness.iggy_wire import Batch, Code, Cursor, Operation, Read, Refusal
from harness.system import LOOPBACK

_NO_SESSION, _WRONG_CREDENTIALS = 1, 9


class StandIn:
    def __init__(self, port: int, username: str, password: str, certificates: Certificates | None) -> None:
        self._port, self._user = port, [username, password]
        self._tls = None
        if certificates:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificates.server_key_and_cert)
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._streams: dict[str, dict[str, Topic]] = {}
        self._tokens: set[str] = set()
        self._clients: dict[int, object] = {}
        self._client_numbers = counter()

    @contextmanager
    def alive(self) -> Iterator[None]:
        listener = socket.create_server((LOOPBACK, self._port))
        self._sockets.add(listener)
        accepting = threading.Thread(target=self._accept, args=[listener], daemon=True)
        accepting.start()
        try:
            yield
        finally:
            self._crash()
            accepting.join()

    def _crash(self) -> None:
        with self._lock:
            self._clients.clear()
            for topics in self._streams.values():
                for topic in topics.values():
                    topic.crash()
        for each in list(self._sockets):
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[listener.accept()[0]], daemon=True).start()
        self._sockets.discard(listener)

    def _serve(self, connection: socket.socket) -> None:
        number = next(self._client_numbers)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._sockets.add(connection)
            with self._lock:
                self._clients[number] = connection
            self._converse(connection)
        except OSError:
            pass
        finally:
            self._sockets.discard(connection)
            connection.close()
            with self._lock:
                for topic, group in self._memberships(self._clients.pop(number, None)):
                    del group.members[connection]
                    group.deal(len(topic.partitions))

    def _memberships(self, client: object) -> list[tuple[Topic, Group]]:
        topics = [topic for stream in self._streams.values() for topic in stream.values()]
        return [
            (topic, group) for topic in topics for group in topic.groups.values() if client in group.members
        ]

    def _converse(self, connection: socket.socket) -> None:
        signed_in = False
        with connection.makefile("rb") as requests:
            while True:
                # A request begins with a checksum that clients leave at zero; a TLS greeting does not.
                if requests.peek(1)[:1] != b"\0":
                    return
                header, body = wire.read_frame(requests)
                _, _, _, _, number, _, code = wire.REQUEST_HEADER.unpack(header)
                operation, status, reply = Operation(number), 0, b""
                if operation == Operation.LOGIN:
                    signed_in = self._knows(Cursor(body))
                if not signed_in:
                    reason = _WRONG_CREDENTIALS if operation == Operation.LOGIN else _NO_SESSION
                    connection.sendall(wire.REPLY_HEADER.pack(wire.HEADER_SIZE, wire.EVICTION, 0, 0, reason))
                    continue
                what = Read(code) if operation == Operation.READ else operation
                answer: Callable[[Cursor, object], bytes | None] = getattr(self, f"_on_{what.name.lower()}")
                try:
                    with self._lock:
                        reply = bytes(4 * operation.has_result) + (answer(Cursor(body), connection) or b"")
                except Refusal as refusal:
                    status = refusal.code
                size = wire.HEADER_SIZE + len(reply)
                connection.sendall(wire.REPLY_HEADER.pack(size, wire.REPLY, operation, status, 0) + reply)

    def _knows(self, login: Cursor) -> bool:
        login.number(), login.name(), login.name()
        first = login.name()
        return first in self._tokens or [first, login.name()] == self._user

    def _topic(self, request: Cursor) -> Topic:
        stream, name = request.identifier(), request.identifier()
        if name not in self._streams.get(stream, {}):
            raise Refusal(Code.NO_TOPIC if stream in self._streams else Code.NO_STREAM)
        return self._streams[stream][name]

    def _position(self, request: Cursor) -> tuple[Group | None, Partition, int]:
        """No group stands for a consumer on its own. A group that does not exist has no members."""
        kind, name, topic = request.number("B"), request.identifier(), self._topic(request)
        if (index := request.number("xI")) >= len(topic.partitions):
            raise Refusal(Code.NO_PARTITION)
        return topic.groups.get(name, Group()) if kind == wire.GROUP else None, topic.partitions[index], index

    def _held(self, request: Cursor, member: object) -> tuple[Group, Partition, int]:
        with suppress(Refusal):
            group, partition, index = self._position(request)
            if group and index in group.members.get(member, []):
                return group, partition, index
        raise Refusal(Code.RESOURCE_NOT_FOUND)

    def _group(self, request: Cursor) -> tuple[Topic, Group, str]:
        topic, name = self._topic(request), request.identifier()
        name = next((known for known, group in topic.groups.items() if name == f"#{group.number}"), name)
        if name not in topic.groups:
            raise Refusal(Code.NO_GROUP)
        topic.groups[name].hand_over()
        return topic, topic.groups[name], name

    def _on_login(self, _: Cursor, __: object) -> bytes:
        return struct.pack("<IQI", 0, 1, wire.VERSION) + wire.name("stand-in")

    def _on_ping(self, _: Cursor, __: object) -> None:
        pass

    def _on_cluster(self, _: Cursor, __: object) -> bytes:
        name, host = (struct.pack("<I", len(text)) + text.encode() for text in ("stand-in", LOOPBACK))
        return name + struct.pack("<I", 1) + name + host + struct.pack("<H8x", self._port)

    def _on_clients(self, _: Cursor, __: object) -> bytes:
        counts = {number: len(self._memberships(client)) for number, client in self._clients.items()}
        return b"".join(struct.pack("<I4xB4xI", number, 1, groups) for number, groups in counts.items())

    def _on_client(self, request: Cursor, _: object) -> bytes:
        if (number := request.number()) not in self._clients:
            return b""
        # Here every stream and topic has the number 0, and each group has its own.
        groups = [struct.pack("<8xI", group.number) for _, group in self._memberships(self._clients[number])]
        return struct.pack("<I4xB4xI", number, 1, len(groups)) + b"".join(groups)

    def _on_stream(self, request: Cursor, _: object) -> bytes:
        if (topics := self._streams.get(name := request.identifier())) is None:
            return b""
        head = struct.pack("<12xI16x", len(topics)) + wire.name(name) + bytes(4)
        return head + b"".join(map(_describe, topics.values()))

    def _on_create_token(self, _: Cursor, __: object) -> bytes:
        self._tokens.add(token := secrets.token_urlsafe(36))
        return wire.name(token)

    def _on_create_stream(self, request: Cursor, _: object) -> None:
        if (name := request.name()) in self._streams:
            raise Refusal(Code.STREAM_EXISTS)
        self._streams[name] = {}

    def _on_create_topic(self, request: Cursor, _: object) -> None:
        topics, count, name = self._streams[request.identifier()], request.number(), request.name()
        if name in topics:
            raise Refusal(Code.TOPIC_EXISTS)
        options = wire.decode_headers(request.rest())
        segment_size = int(str(options.get("segment_size", 1 << 30)))
        save_every = int(str(options.get("messages_required_to_save", 1024)))
        topics[name] = Topic(name, [Partition() for _ in range(count)], segment_size, save_every)

    def _on_delete_topic(self, request: Cursor, _: object) -> None:
        del self._streams[request.identifier()][request.identifier()]

    def _on_purge_topic(self, request: Cursor, _: object) -> None:
        topic = self._topic(request)
        topic.partitions = [Partition(old.created) for old in topic.partitions]
        for group in topic.groups.values():
            group.stored, group.polled = {}, {}

    def _on_create_partitions(self, request: Cursor, _: object) -> None:
        topic = self._topic(request)
        topic.partitions += [Partition() for _ in range(request.number())]
        for group in topic.groups.values():
            group.deal(len(topic.partitions))

    def _on_delete_segments(self, request: Cursor, _: object) -> None:
        topic, index = self._topic(request), request.number()
        stored = [group.stored[index] for group in topic.groups.values() if index in group.stored]
        for _segment in range(request.number()):
            topic.partitions[index].drop_segment(topic.segment_size, min(stored, default=1 << 64))

    def _on_topic(self, request: Cursor, _: object) -> bytes:
        try:
            topic = self._topic(request)
        except Refusal:
            return b""
        return _describe(topic) + b"".join(
            struct.pack("<IQIQQQ", index, each.created, 1, each.last, each.size, each.count)
            for index, each in enumerate(topic.partitions)
        )

    def _on_topics(self, request: Cursor, _: object) -> bytes:
        topics = self._streams.get(request.identifier(), {})
        return struct.pack("<I", len(topics)) + b"".join(map(_describe, topics.values()))

    def _on_create_group(self, request: Cursor, _: object) -> bytes:
        topic, name = self._topic(request), request.name()
        if name in topic.groups:
            raise Refusal(Code.GROUP_EXISTS)
        topic.groups[name] = Group()
        return struct.pack("<3I", topic.groups[name].number, len(topic.partitions), 0) + wire.name(name)

    def _on_delete_group(self, request: Cursor, _: object) -> None:
        topic, _, name = self._group(request)
        del topic.groups[name]

    def _on_join_group(self, request: Cursor, member: object) -> None:
        topic, group, _ = self._group(request)
        group.join(member, len(topic.partitions))

    def _on_group(self, request: Cursor, _: object) -> bytes:
        try:
            topic, group, name = self._group(request)
        except Refusal as refusal:
            if refusal.code == Code.NO_GROUP:
                return b""
            raise
        shares = [struct.pack(f"<4xI{len(share)}I", len(share), *share) for share in group.members.values()]
        return (
            struct.pack("<3I", group.number, len(topic.partitions), len(shares))
            + wire.name(name)
            + b"".join(shares)
        )

    def _on_sync_group(self, request: Cursor, member: object) -> bytes:
        with suppress(Refusal):
            _, group, _ = self._group(request)
            if member in group.members:
                share = group.pollable(member)
                return struct.pack(f"<QI{len(share)}I", group.generation, len(share), *share)
        return b""

    def _on_send(self, request: Cursor, _: object) -> bytes:
        request.number()
        with suppress(Refusal, IndexError):
            topic, index = self._topic(request), request.number("2xI4x")
            partition = topic.partitions[index]
            partition.append(replace(Batch.decode(request), partition=index), topic.save_every)
            return struct.pack("<I8xIQ", 1, index, partition.batches[-1].offset)
        raise Refusal(Code.RESOURCE_NOT_FOUND)

    def _on_poll(self, request: Cursor, member: object) -> bytes:
        group, partition, index = self._position(request)
        if group and index not in group.pollable(member):
            return struct.pack("<I12x", wire.NOT_OWNED)
        strategy, value, count, commits = request.unpack("BQIB")
        if strategy not in (wire.BY_OFFSET, wire.BY_TIME):
            raise Refusal(Code.INVALID_COMMAND)
        batches, last = partition.poll(
            partition.offset_at(value) if strategy == wire.BY_TIME else value, count
        )
        if group and last is not None:
            group.polled[index] = max(last, group.polled.get(index, 0))
            if commits:
                group.stored[index] = max(last, group.stored.get(index, 0))
        head = struct.pack("<IQI", index, partition.last, sum(len(batch.frames) for batch in batches))
        return head + b"".join(batch.encode() for batch in batches)

    def _on_offset(self, request: Cursor, _: object) -> bytes:
        with suppress(Refusal):
            group, partition, index = self._position(request)
            if group and index in group.stored:
                return struct.pack("<IQQ", index, partition.last, group.stored[index])
        return b""

    def _on_store_offset(self, request: Cursor, member: object) -> None:
        group, partition, index = self._held(request, member)
        if (offset := request.number("Q")) >= partition.end:
            raise Refusal(Code.INVALID_OFFSET)
        group.stored[index] = offset

    def _on_delete_offset(self, request: Cursor, member: object) -> None:
        group, _, index = self._held(request, member)
        if group.stored.pop(index, None) is None:
            raise Refusal(Code.NO_OFFSET)


def _describe(topic: Topic) -> bytes:
    size, count = (sum(getattr(each, what) for each in topic.partitions) for what in ("size", "count"))
    never = (1 << 64) - 1
    head = struct.pack("<IQIQBQQQ", 0, topic.created, len(topic.partitions), never, 1, never, size, count)
    return head + wire.name(topic.name) + bytes(8)
