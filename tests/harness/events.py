"""The "events" workload: the same web requests as JSON Lines, CSV and delimited Protobuf."""

import csv
import json
import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from google.protobuf import proto

from harness.protobuf_schemas import descriptor_set, message_class
from harness.system import cache_dir, place_in_cache

FLAT_COLUMNS = {
    "id": "int64",
    "at": "timestamp",
    "user": "int64",
    "method": "text",
    "path": "text",
    "status": "int32",
    "bytes": "int64",
    "seconds": "float64",
    "cached": "boolean",
    "agent": "text",
    "city": "text",
    "score": "float64",
}
COLUMNS = FLAT_COLUMNS | {
    "place": "struct<lat: float64, lon: float64>",
    "tags": "list<text>",
    "hops": "list<int32>",
}
_PROTO = """syntax = "proto3";
package bench;
import "google/protobuf/timestamp.proto";
message Event {
  message Place { double lat = 1; double lon = 2; }
  int64 id = 1; google.protobuf.Timestamp at = 2; int64 user = 3; string method = 4; string path = 5;
  int32 status = 6; int64 bytes = 7; double seconds = 8; bool cached = 9; string agent = 10; string city = 11;
  optional double score = 12; Place place = 13; repeated string tags = 14; repeated int32 hops = 15;
}
"""
_AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:121.0) Gecko/20100101 Firefox/121.0",
    "curl/8.5.0",
    'probe "edge" 2.1',
]
_CITIES = ["Oslo", "Malmö", "São Paulo", "New York", "Kraków", "Lagos", "東京", "Paris"]
_WORDS = ["api", "v2", "orders", "users", "search", "static", "img", "checkout", "cart", "help"]


def _rows(count: int) -> Iterator[dict[str, Any]]:
    chance, at = random.Random(5), datetime(2024, 3, 1, tzinfo=UTC)
    for number in range(count):
        at += timedelta(microseconds=chance.randrange(1, 90_000))
        yield {
            "id": number,
            "at": at,
            "user": chance.randrange(10**12),
            "method": chance.choice(["GET", "GET", "GET", "POST", "DELETE"]),
            "path": "/" + "/".join(chance.choices(_WORDS, k=chance.randrange(1, 6))),
            "status": chance.choice([200, 200, 200, 304, 404, 500]),
            "bytes": int(chance.expovariate(1 / 40_000)),
            "seconds": round(chance.expovariate(8), 4),
            "cached": chance.random() < 0.3,
            "agent": chance.choice(_AGENTS),
            "city": chance.choice(_CITIES),
            "score": chance.random() if chance.random() < 0.8 else None,
            "place": {"lat": round(chance.uniform(-90, 90), 5), "lon": round(chance.uniform(-180, 180), 5)},
            "tags": chance.choices(_WORDS, k=chance.randrange(4)),
            "hops": [chance.randrange(2000) for _ in range(chance.randrange(6))],
        }


@dataclass(frozen=True)
class Events:
    """The folder has events.json, .csv, .protobuf, .proto and .desc."""

    folder: Path
    count: int

    @classmethod
    def cached(cls, count: int) -> "Events":
        folder = cache_dir() / f"events-1-{count}"
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache_dir()) as parent:
                (draft := Path(parent, "draft")).mkdir()
                cls(draft, count)._write()
                place_in_cache(draft, folder)
        return cls(folder, count)

    def path(self, extension: str) -> Path:
        return self.folder / f"events.{extension}"

    def rows(self) -> Iterator[dict[str, Any]]:
        return _rows(self.count)

    def _write(self) -> None:
        self.path("proto").write_text(_PROTO)
        self.path("desc").write_bytes(descriptor_set(self.folder, "events.proto"))
        event = message_class(self.path("desc").read_bytes(), "bench.Event")
        with (
            self.path("json").open("w", encoding="utf-8") as lines,
            self.path("csv").open("w", encoding="utf-8", newline="") as table,
            self.path("protobuf").open("wb") as messages,
        ):
            cells = csv.DictWriter(table, list(FLAT_COLUMNS), extrasaction="ignore", lineterminator="\n")
            cells.writeheader()
            for row in self.rows():
                proto.serialize_length_prefixed(event(**row), messages)  # type: ignore[arg-type]
                row["at"] = row["at"].strftime("%Y-%m-%dT%H:%M:%S.%fZ")
                lines.write(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n")
                cells.writerow(row | {"cached": str(row["cached"]).lower()})
