"""Decodes logfmt, such as `at=2026-03-01T09:30:00Z level=warn msg="disk is full" free=0`."""

import json
import re
from collections.abc import Iterator
from datetime import datetime

from cofferdam_sdk import Decoder, Reject, Row, option

PAIR = re.compile(r'\s*([^\s="]+)(?:=("(?:[^"\\]|\\.)*"|[^\s"]*))?(?=\s|$)\s*')


class Logfmt(Decoder):
    name, version, summary = "logfmt", "1.0.0", "Reads lines of key=value pairs"
    takes = {"time_key": option("string", "The key whose value is the line's time.", default="at")}
    columns = {"at": "timestamp", "level": "text", "msg": "text", "rest": "map<text, text> not null"}
    filters = True
    example = {"messages": ['at=2026-03-01T09:30:00Z level=warn msg="disk is full" free=0', "msg=bye debug"]}

    def decode(self, message: bytes) -> Iterator[Row]:
        try:
            if pairs := read_pairs(message.decode().strip()):
                time = pairs.pop(self.options["time_key"], None)
                at = datetime.fromisoformat(time) if time else None
                yield {
                    "at": at,
                    "level": pairs.pop("level", None),
                    "msg": pairs.pop("msg", None),
                    "rest": pairs,
                }
        except ValueError as error:
            raise Reject(str(error)) from None


def read_pairs(line: str) -> dict[str, str | None]:
    pairs: dict[str, str | None] = {}
    start = 0
    while start < len(line):
        if not (found := PAIR.match(line, start)):
            raise ValueError(f"expected key=value at {line[start:][:40]!r}")
        (key, value), start = found.groups(), found.end()
        if key in pairs:
            raise ValueError(f"the key {key!r} is repeated")
        pairs[key] = json.loads(value) if value and value.startswith('"') else value
    return pairs
