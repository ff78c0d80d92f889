"""What a connector can ask of the host. `print` goes to the host's log."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from ._errors import Fatal, Retry


@dataclass
class Request:
    method: str
    url: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Response:
    status: int
    body: bytes = b""
    # Names are in lower case. The values of a repeated one are joined by commas.
    headers: dict[str, str] = field(default_factory=dict)

    def json(self) -> Any:
        return json.loads(self.body)

    def require_success(self) -> Self:
        """Passes a 2xx. A status that waiting may mend raises `Retry`, and any other `Fatal`."""
        if 200 <= self.status < 300:
            return self
        complaint = f"the server answers {self.status} {self.body[:300].decode(errors='replace')}".strip()
        if self.status in (401, 403):
            complaint += "; check the stage's `allow.auth`"
        raise (Retry if self.status in (408, 425, 429) or self.status >= 500 else Fatal)(complaint)


class Host(Protocol):
    def http(self, request: Request) -> Response: ...
    def connect(self, address: str) -> tuple[int, bool]: ...
    def write(self, connection: int, data: bytes) -> None: ...
    def read(self, connection: int) -> bytes: ...
    def close(self, connection: int, reuse: bool) -> None: ...


_installed: Host | None = None


def install(host: Host) -> None:
    global _installed
    _installed = host


def _host() -> Host:
    if _installed is None:
        raise Fatal("there is no host; in a test, make a `testing.FakeHost`")
    return _installed


def http(
    method: str, url: str, body: bytes | str = b"", headers: Mapping[str, str] | None = None
) -> Response:
    """Any status is a response. The address must be in the stage's `allow.hosts`."""
    content = body.encode() if isinstance(body, str) else body
    return _host().http(Request(method, url, dict(headers or {}), content))


class Socket:
    """A byte stream to `tcp://HOST:PORT` or `tls://HOST:PORT`, for a `with` block.

    If the block ends without an exception the connection goes to the pool, so no reply may be outstanding.
    """

    def __init__(self, address: str) -> None:
        # One that is reused has had its greeting.
        self._id, self.is_reused = _host().connect(address)

    def write(self, data: bytes) -> None:
        _host().write(self._id, data)

    def read(self) -> bytes:
        """Waits for at least one byte. None means that the peer has closed the stream."""
        return _host().read(self._id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        _host().close(self._id, failure is None)
