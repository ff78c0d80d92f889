"""ClickHouse's HTTP interface in front of chdb. `harness.clickhouse` runs it in a process of its own."""

import base64
import gzip
import hashlib
import json
import re
import ssl
import struct
import sys
import tempfile
import threading
import time
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import lz4.block
import lz4.frame
import zstandard
from chdb.state import connect
from clickhouse_cityhash.cityhash import CityHash128

from harness.clickhouse import CONTROL_PATH, Fault, Request, literal
from harness.system import LOOPBACK

# Parameters that are not settings.
_RESERVED = {"query", "database", "default_format", "compress", "decompress", "user", "password"}
_RESERVED |= {"query_id", "quota_key", "session_id", "wait_end_of_query", "buffer_size", "stacktrace"}
_INSERT = re.compile(
    rb"""\s*(INSERT\s+INTO\s(?:`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|[^`"'])+?)"""
    rb"""(\sSETTINGS\s(?:'(?:[^'\\]|\\.)*'|[^'])+?)?\s*\bFORMAT\s+(\w+)[ \t]*\r?\n?""",
    re.IGNORECASE | re.DOTALL,
)
_NOT_DATA = re.compile(rb"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|\b(SELECT|VALUES)\b""", re.IGNORECASE)
# The HTTP status of an exception's code, where it is not 500.
_STATUS = {
    **dict.fromkeys((6, 26, 27, 38, 41, 53, 62, 72, 117), 400),
    **dict.fromkeys((46, 47, 50, 56, 60, 73, 81, 115), 404),
    194: 401,
    516: 403,
    497: 403,
}
_LZ4, _ZSTD, _STORED = 0x82, 0x90, 0x02


def _exception(code: int, text: str) -> Exception:
    return RuntimeError(f"Code: {code}. DB::Exception: {text}")


def _checksum(frame: bytes) -> bytes:
    return struct.pack("<QQ", *divmod(CityHash128(frame), 1 << 64))


def _unpack_frames(data: bytes) -> bytes:
    parts, at = [], 0
    while at < len(data):
        method, packed, size = struct.unpack_from("<BII", data, at + 16)
        frame = data[at + 16 : at + 16 + packed]
        if _checksum(frame) != data[at : at + 16]:
            raise _exception(40, "Checksum doesn't match: corrupted data. (CHECKSUM_DOESNT_MATCH)")
        if method == _LZ4:
            parts.append(lz4.block.decompress(frame[9:], uncompressed_size=size))
        elif method == _ZSTD:
            parts.append(zstandard.decompress(frame[9:], size))
        elif method == _STORED:
            parts.append(frame[9:])
        else:
            raise _exception(89, f"Unknown codec family code: {method}. (UNKNOWN_COMPRESSION_METHOD)")
        if len(parts[-1]) != size:
            raise _exception(271, "Cannot decompress: wrong size. (CANNOT_DECOMPRESS)")
        at += 16 + packed
    return b"".join(parts)


def _pack_frames(data: bytes) -> bytes:
    frames = []
    for at in range(0, len(data), 1 << 20):
        part = data[at : at + (1 << 20)]
        packed = lz4.block.compress(part, store_size=False)
        frame = struct.pack("<BII", _LZ4, len(packed) + 9, len(part)) + packed
        frames += [_checksum(frame), frame]
    return b"".join(frames)


def _decode(body: bytes, encoding: str) -> bytes:
    match encoding:
        case "" | "identity":
            return body
        case "gzip":
            return gzip.decompress(body)
        case "zstd":
            return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read()
        case "lz4":
            return bytes(lz4.frame.decompress(body))
    raise _exception(48, f"Unknown compression method '{encoding}'. (NOT_IMPLEMENTED)")


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder: Path, port: int, certificate: str | None) -> None:
        self.folder = folder
        # The engine lives as long as one connection to it does.
        self._anchor = connect(str(folder / "data"))
        self._lock = threading.Lock()
        self._faults: list[Fault] = []
        self._struck: dict[int, str | None] = {}
        self.held: set[int] = set()
        self.credentials: list[str] | None = None
        super().__init__((LOOPBACK, port), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def control(self, order: dict[str, Any]) -> None:
        with self._lock:
            if "credentials" in order:
                self.credentials = order["credentials"]
            if "faults" in order:
                self._faults = [Fault(**fault) for fault in order["faults"]]
                self._struck.clear()

    def fault_for(self, query: str, token: str | None) -> Fault | None:
        with self._lock:
            for number, fault in enumerate(self._faults):
                if fault.times == 0 or not re.search(fault.on, query):
                    continue
                if fault.after > 0:
                    fault.after -= 1
                    continue
                if fault.same_token and self._struck.setdefault(number, token) != token:
                    continue
                if fault.times is not None:
                    fault.times -= 1
                return fault
        return None

    def record(self, request: Request) -> None:
        with self._lock, (self.folder / "requests.jsonl").open("a") as log:
            log.write(json.dumps(asdict(request)) + "\n")

    def execute(self, query: str, data: bytes | None, parameters: dict[str, str], read_only: bool) -> bytes:
        bound = {name[6:]: value for name, value in parameters.items() if name.startswith("param_")}
        settings = [
            f"`{name}` = {literal(value)}"
            for name, value in parameters.items()
            if name not in _RESERVED and not name.startswith("param_")
        ]
        if read_only and "readonly" not in parameters:
            settings.append("readonly = 2")
        # A connection is a session, so one request's settings do not reach the next.
        session = connect(str(self.folder / "data"))
        try:
            if database := parameters.get("database"):
                session.query("USE {name:Identifier}", params={"name": database})
            if settings:
                session.query(f"SET {', '.join(settings)}")
            if data is None:
                result = session.query(query, parameters.get("default_format", "TabSeparated"), params=bound)
                return bytes(result.bytes())
            # chdb's `send_insert` reports success for rows that the table refused. INFILE raises the error.
            with tempfile.NamedTemporaryFile(dir=self.folder) as file:
                file.write(data)
                file.flush()
                head, _, tail = query.rpartition("\0")
                session.query(f"{head} FROM INFILE {literal(file.name)} {tail}", params=bound)
            return b""
        finally:
            session.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients that are killed are part of the tests."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def _split(text: bytes) -> tuple[str, bytes | None]:
    """A statement, and the data that follows it. A NUL marks the place where INFILE belongs."""
    insert = _INSERT.match(text)
    if insert is None or any(word[1] for word in _NOT_DATA.finditer(insert[1])):
        return text.decode().rstrip(), None
    return (insert[1] + b"\0" + (insert[2] or b"") + b" FORMAT " + insert[3]).decode(), text[insert.end() :]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Front

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        parameters = dict(parse_qsl(url.query, keep_blank_values=True))
        body = self._body()
        if url.path == CONTROL_PATH:
            self._control(json.loads(body))
        elif url.path == "/ping" or not (body or "query" in parameters):
            self._reply(200, b"Ok.\n")
        else:
            self._query(parameters, body)

    do_GET = do_POST

    def _control(self, order: dict[str, Any]) -> None:
        self.server.control(order)
        if "held" in order:
            self._reply(200, str(len(self.server.held)).encode())
            return
        try:
            sql = order.get("sql")
            self._reply(200, self.server.execute(sql, None, order["parameters"], False) if sql else b"")
        except Exception as error:
            self._reply(500, str(error).encode())

    def _query(self, parameters: dict[str, str], body: bytes) -> None:
        arrived, encoding = time.time(), self.headers.get("Content-Encoding", "")
        query, fault, status, code, answer = parameters.get("query", ""), None, 200, None, b""
        try:
            plain = _decode(body, encoding)
            if parameters.get("decompress") == "1":
                plain = _unpack_frames(plain)
            statement, data = _split(query.encode() + b"\n" + plain if query else plain)
            query = statement.replace("\0", "")
            fault = self.server.fault_for(query, parameters.get("insert_deduplication_token"))
            if fault and fault.delay:
                self.server.held.add(threading.get_ident())
                time.sleep(fault.delay)
                self.server.held.remove(threading.get_ident())
            if fault is None or fault.executes:
                self._authenticate(parameters)
                answer = self.server.execute(statement, data, parameters, self.command == "GET")
            if parameters.get("compress") == "1":
                answer = _pack_frames(answer)
        except Exception as error:
            found = re.search(r"Code: (\d+)\..*", str(error), re.DOTALL)
            code = int(found[1]) if found else 1001
            answer = f"{found[0] if found else _exception(code, repr(error))}\n".encode()
            status = _STATUS.get(code, 500)
        if fault and fault.status is not None:
            status, code, answer = fault.status, fault.code, fault.body.encode()
        lost = fault is not None and fault.hangs_up
        digest = hashlib.sha256(body).hexdigest()
        self.server.record(
            Request(
                query, parameters, encoding, len(body), digest, 0 if lost else status, arrived, time.time()
            )
        )
        if lost:
            self.close_connection = True
        else:
            self._reply(status, answer, code)

    def _authenticate(self, parameters: dict[str, str]) -> None:
        user = self.headers.get("X-ClickHouse-User") or parameters.get("user", "default")
        password = self.headers.get("X-ClickHouse-Key") or parameters.get("password", "")
        if (header := self.headers.get("Authorization", "")).startswith("Basic "):
            user, _, password = base64.b64decode(header[6:]).decode().partition(":")
        if self.server.credentials not in (None, [user, password]):
            raise _exception(516, f"{user}: Authentication failed. (AUTHENTICATION_FAILED)")

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while True:
            if not (line := self.rfile.readline()):
                raise ConnectionError("the request was cut short")
            size = int(line.split(b";")[0], 16)
            chunks.append(self._exactly(size))
            self._exactly(2)
            if size == 0:
                return b"".join(chunks)

    def _exactly(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) != size:
            raise ConnectionError("the request was cut short")
        return data

    def _reply(self, status: int, body: bytes, code: int | None = None) -> None:
        self.send_response(status)
        if code is not None:
            self.send_header("X-ClickHouse-Exception-Code", str(code))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    options = json.loads(sys.argv[1])
    front = Front(Path(options["folder"]), options["port"], options["certificate"])
    front.control(options)
    threading.Thread(target=front.serve_forever, daemon=True).start()
    print("listening", flush=True)
    # Ends with the process that started it, however that ends.
    sys.stdin.read()
