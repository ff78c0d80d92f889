"""One class for each role. The host runs several instances, and may drop one between any two calls."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import Reject
from ._options import Option

Row = dict[str, Any]
# Each column's name and type, such as `{"id": "int64 not null", "tags": "list<text>"}`.
Columns = Mapping[str, str]


class Connector:
    name: str
    version: str
    summary: str
    takes: Mapping[str, Option] = {}
    # The addresses that it always needs. `connector inspect` shows them, and they grant nothing.
    hosts: Sequence[str] = ()
    # The options, input and replies that `connector test` tries it with.
    example: Mapping[str, Any] | None = None
    # Whether a record may give no row.
    filters = False

    def __init__(self, options: Mapping[str, Any]) -> None:
        """Must not use the network. Raises `BadOption` for a value that it cannot take."""
        self.options = options


@dataclass
class Page:
    messages: Sequence[bytes | str]
    # Stands for the place after these messages. At most 64 KiB, and new if there are any messages.
    cursor: str
    # Whether to poll again at once.
    more: bool = False


class Source(Connector, ABC):
    @abstractmethod
    def poll(self, cursor: str | None) -> Page:
        """A cursor may come again, so polling must not consume anything in the service."""


class Decoder(Connector, ABC):
    """A file is taken to have one message a line."""

    # Set it in the class, or in `__init__`.
    columns: Columns

    @abstractmethod
    def decode(self, message: bytes) -> Iterable[Row]:
        """Raises `Reject` for a bad message."""


class Transform(Connector, ABC):
    # The source's metadata that its rows should have too, such as `_key`.
    source_columns: Sequence[str] = ()

    def plan(self, columns: Columns) -> Columns:
        """The output's columns for such an input. Raises `Fatal` to refuse it."""
        return columns

    @abstractmethod
    def apply(self, row: Row) -> Iterable[Row]:
        """Raises `Reject` for a bad row."""


class Encoder(Connector, ABC):
    """In a file, each message is a line."""

    def plan(self, columns: Columns) -> None:
        """Raises `Fatal` to refuse such an input."""

    def header(self, columns: Columns) -> bytes:
        """What a file begins with."""
        return b""

    @abstractmethod
    def encode(self, row: Row) -> bytes | str:
        """Raises `Reject` for a bad row."""


class Sink(Connector, ABC):
    # The most rows that `write` is given.
    max_rows = 5000
    # Whether each write must finish before the next begins.
    ordered = False

    def connect(self) -> None:
        """Reaches the service before any data moves, and changes nothing there."""

    def plan(self, columns: Columns) -> None:
        """Raises `Fatal` to refuse such an input."""

    @abstractmethod
    def write(self, rows: list[Row], token: str) -> Mapping[int, Reject] | None:
        """Returns once the rows are durable, with any that were refused, by their index.

        After an outage the same rows come again, with the same token.
        """
