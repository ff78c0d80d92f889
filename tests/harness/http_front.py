"""A loopback HTTP proxy in which a test sees each request, and decides what becomes of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeVar

from harness.system import LOOPBACK, PATIENCE


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    method: str
    # With its query.
    path: str
    # Names are in lower case.
    headers: dict[str, str]
    body: bytes
    target: str

    def forward(self) -> Reply:
        """The `Host` header stays as it is, since S3's signatures cover it."""
        with closing(HTTPConnection(self.target, timeout=PATIENCE)) as connection:
            connection.request(self.method, self.path, self.body or None, self.headers)
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return Reply(reply.status, reply.read(), headers)


# None hangs up without a reply.
Hook = Callable[[Request], Reply | None]


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target_url: str) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.target = target_url.removeprefix("http://")
        if not self.target.startswith(f"{LOOPBACK}:"):
            raise ValueError(f"{target_url} is not on loopback")
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.hook: Hook = Request.forward

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed in the middle of requests on purpose."""


class Service(Front):
    """One with nothing behind it: `answer` gives every reply."""

    def __init__(self) -> None:
        super().__init__(f"http://{LOOPBACK}:0")
        self.seen: list[Request] = []
        self.answer: Hook = lambda _: Reply(200)
        self.hook = self._remember

    def _remember(self, request: Request) -> Reply | None:
        self.seen.append(request)
        return self.answer(request)


F = TypeVar("F", bound=ThreadingHTTPServer)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Front

    def serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(length := int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body, self.server.target)
        if len(body) < length or (reply := self.server.hook(request)) is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        if self.command != "HEAD" or "content-length" not in reply.headers:
            reply.headers["content-length"] = str(len(reply.body))
        for name, value in reply.headers.items():
            if name not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = serve


@contextmanager
def serving(server: F) -> Iterator[F]:
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def running_front(target_url: str) -> AbstractContextManager[Front]:
    return serving(Front(target_url))
