"""For unit tests: a fake host, and calls that treat a connector's output as the real one does."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from . import _drive, _options, _types, _values, host
from ._drive import Outcome
from ._roles import Columns, Connector, Decoder, Encoder, Row, Source, Transform
from .host import Request, Response

C = TypeVar("C", bound=Connector)


class FakeHost:
    """Becomes the host as it is made. Set `on_http` and `on_socket` to answer."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.on_http: Callable[[Request], Response] = lambda _: Response(200)
        # Gives the reply to each write.
        self.on_socket: Callable[[bytes], bytes] = lambda _: b""
        self._unread: list[bytes] = []
        host.install(self)

    def http(self, request: Request) -> Response:
        self.requests.append(request)
        return self.on_http(request)

    def connect(self, address: str) -> tuple[int, bool]:
        self._unread.append(b"")
        return len(self._unread) - 1, False

    def write(self, connection: int, data: bytes) -> None:
        self._unread[connection] += self.on_socket(data)

    def read(self, connection: int) -> bytes:
        data, self._unread[connection] = self._unread[connection], b""
        return data

    def close(self, connection: int, reuse: bool) -> None:
        self._unread[connection] = b""


def start(connector: type[C], **options: Any) -> C:
    """Checks the options, and adds the defaults."""
    return connector(_options.resolve(connector.takes, options))


def _as_stored(columns: Columns) -> _values.Convert:
    row = _types.parse(columns)
    write, read = _values.writer(row), _values.reader(row)
    return lambda value: read(write(value))


def decode(decoder: Decoder, messages: Iterable[bytes | str]) -> Outcome:
    return _drive.each(map(_drive.as_bytes, messages), decoder.decode, _as_stored(decoder.columns))


def transform(stage: Transform, columns: Columns, rows: Iterable[Row]) -> Outcome:
    return _drive.each(map(_as_stored(columns), rows), stage.apply, _as_stored(stage.plan(columns)))


def encode(encoder: Encoder, columns: Columns, rows: Iterable[Row]) -> Outcome:
    encoder.plan(columns)
    return _drive.encode(encoder, map(_as_stored(columns), rows), as_lines=False)


def drain(source: Source, cursor: str | None = None) -> tuple[list[bytes], str]:
    """All the messages after the cursor, and the last cursor."""
    messages: list[bytes] = []
    while True:
        page = source.poll(cursor)
        messages += map(_drive.as_bytes, page.messages)
        cursor = page.cursor
        if not page.more:
            return messages, cursor
