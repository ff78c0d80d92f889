"""Sends one message over Kafka's wire protocol, with a header name that client libraries will not send."""

import socket
import struct
import time

PRODUCE, VERSION, MAGIC = 0, 3, 2


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def _short(data: bytes) -> bytes:
    """Up to 63 bytes behind their length, which then is a varint of one byte."""
    return struct.pack("b", 2 * len(data)) + data


def _sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def send_raw(address: str, topic: str, value: bytes, header_name: bytes) -> None:
    """To partition 0, without a key."""
    # No attributes, no deltas, a null key; after the value, one header.
    record = _short(b"\0\0\0\1" + _short(value) + b"\2" + _short(header_name) + _short(b""))
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">q", 0) + _sized(struct.pack(">ibI", -1, MAGIC, _crc32c(checked)) + checked)
    head = struct.pack(">hhih", PRODUCE, VERSION, 1, 0) + struct.pack(">hhi", -1, -1, 10_000)
    target = struct.pack(">ih", 1, len(topic)) + topic.encode() + struct.pack(">ii", 1, 0)
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(_sized(head + target + _sized(batch)))
        connection.recv(1024)
