"""Calls a connector record by record, and keeps the account that the host asks for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ._errors import Reject
from ._roles import Encoder, Row
from ._values import Convert


@dataclass
class Outcome:
    output: list[Any] = field(default_factory=list)
    # For each of the output, the index of the record that gave it.
    origins: list[int] = field(default_factory=list)
    rejects: dict[int, Reject] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)


def each(records: Iterable[Any], process: Callable[[Any], Iterable[Any]], convert: Convert) -> Outcome:
    """A record that is rejected gives nothing, whatever it gave before that."""
    outcome = Outcome()
    for index, record in enumerate(records):
        try:
            given = process(record)
            if given is None or isinstance(given, dict):
                raise TypeError("give rows with `yield`, or as a list")
            output = [convert(item) for item in given]
        except Reject as reject:
            outcome.rejects[index] = Reject(reject.reason, reject.column)
            continue
        outcome.output += output
        outcome.origins += [index] * len(output)
        if not output:
            outcome.skipped.append(index)
    return outcome


def as_bytes(message: bytes | str) -> bytes:
    return message.encode() if isinstance(message, str) else bytes(memoryview(message))


def encode(encoder: Encoder, rows: Iterable[Row], as_lines: bool) -> Outcome:
    def finish(encoded: bytes | str) -> bytes:
        message = as_bytes(encoded)
        if as_lines and (b"\n" in message or message.endswith(b"\r")):
            raise Reject("it has a line break, which a line of a file cannot hold")
        return message + b"\n" if as_lines else message

    return each(rows, lambda row: [encoder.encode(row)], finish)
