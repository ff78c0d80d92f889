"""The sensors workload: Confluent-framed Avro messages of 100 events each, the same on every machine."""

import json
import struct
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness.system import cache_dir

# The id in every message's frame: register the schema first in an empty registry.
SCHEMA_ID = 1
EVENTS = 100
SQL = """\
SELECT batch_id, e.seq AS event_seq, sensor, coalesce(region, '') AS region,
       upper(e.name) AS name_upper, e.unit, e.value,
       e.value * 1000 // (e.seq + 1) AS value_scaled, e.quality, e.tags,
       epoch_ms(batch_ts_ms) AS batch_ts, make_timestamp(send_ts_us) AS send_ts
FROM input, UNNEST(events) AS t(e)
WHERE e.unit <> 'drop' AND (e.quality IS NULL OR e.quality >= 0.2)
"""

_UNITS = ["count", "bytes", "ms", "drop", "ratio", "celsius", "volts", "rpm"]
_BASE_MS = 1_772_000_000_000
# All of an event but its value repeats after this many messages.
_PERIOD = 800
# Part of the cached folder's name: raise it when the data changes.
_VERSION = 1


def schema() -> dict[str, Any]:
    def record(name: str, /, **fields: Any) -> dict[str, Any]:
        return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}

    tags = {"type": "array", "items": "string"}
    event = record(
        "Event", seq="int", name="string", unit="string", value="long", quality=["null", "double"], tags=tags
    )
    return record(
        "SensorBatch",
        batch_id="long",
        sensor="string",
        region=["null", "string"],
        batch_ts_ms="long",
        send_ts_us="long",
        events={"type": "array", "items": event},
    )


def create_table(table: str) -> str:
    return f"""CREATE TABLE {table} (
    batch_id UInt64,
    event_seq UInt16,
    sensor LowCardinality(String),
    region LowCardinality(String),
    name_upper LowCardinality(String),
    unit LowCardinality(String),
    value Int64,
    value_scaled Int64,
    quality Nullable(Float64),
    tags Array(LowCardinality(String)),
    batch_ts DateTime64(3),
    send_ts DateTime64(6),
    ingest_ts DateTime64(6) MATERIALIZED now64(6)
) ENGINE = MergeTree ORDER BY (sensor, batch_ts, batch_id, event_seq)
SETTINGS non_replicated_deduplication_window = 1000"""


@dataclass(frozen=True)
class Totals:
    """Of the rows that the workload's filter leaves."""

    rows: int
    sum_value_scaled: int
    count_tags: int

    @staticmethod
    def query(table: str, distinct: bool = False) -> str:
        """Gives the three fields in order. With `distinct`, a row that was delivered again counts once."""
        rows = (
            f"(SELECT DISTINCT batch_id, event_seq, value_scaled, tags FROM {table})" if distinct else table
        )
        return f"SELECT count(), sum(toInt128(value_scaled)), sum(length(tags)) FROM {rows}"

    @classmethod
    def of(cls, batches: range, events: int = EVENTS) -> "Totals":
        rows = scaled = tags = 0
        for batch in batches:
            kept = [event for event in _events(batch % _PERIOD)[:events] if event.is_kept]
            rows += len(kept)
            scaled += sum(_value(batch, event.seq) * 1000 // (event.seq + 1) for event in kept)
            tags += sum(event.tags for event in kept)
        return cls(rows, scaled, tags)


@dataclass(frozen=True)
class Sensors:
    """`file` holds each message behind its length, as `framing: length_prefixed` reads it."""

    schema: Path
    file: Path
    count: int
    totals: Totals

    @classmethod
    def cached(cls, count: int, events: int = EVENTS) -> "Sensors":
        folder = (
            cache_dir() / "data" / f"sensors-v{_VERSION}-{count}{'' if events == EVENTS else f'x{events}'}"
        )
        avsc, file, totals = folder / "sensors.avsc", folder / "sensors.bin", folder / "totals.json"
        # The totals come last, so an interrupted generator starts again.
        if not totals.exists():
            folder.mkdir(parents=True, exist_ok=True)
            avsc.write_text(json.dumps(schema(), indent=1))
            with file.open("wb") as out:
                messages = (message(batch, events=events) for batch in range(count))
                out.writelines(struct.pack(">I", len(each)) + each for each in messages)
            totals.write_text(json.dumps(asdict(Totals.of(range(count), events))))
        return cls(avsc, file, count, Totals(**json.loads(totals.read_text())))

    def messages(self) -> Iterator[bytes]:
        with self.file.open("rb") as file:
            while length := file.read(4):
                yield file.read(int.from_bytes(length, "big"))


def message(batch: int, send_ts_us: int | None = None, events: int = EVENTS) -> bytes:
    batch_ts_ms = _BASE_MS + batch
    own = _events(batch % _PERIOD)[:events]
    parts = [
        struct.pack(">BI", 0, SCHEMA_ID),
        _long(batch),
        _string(f"sensor-{batch % 1024}"),
        b"\0" if batch % 10 == 0 else b"\2" + _string(f"region-{batch % 7}"),
        _long(batch_ts_ms),
        _long(batch_ts_ms * 1000 if send_ts_us is None else send_ts_us),
        _array([e.before_value + _long(_value(batch, e.seq)) + e.after_value for e in own]),
    ]
    return b"".join(parts)


@dataclass(frozen=True)
class _Event:
    seq: int
    before_value: bytes
    after_value: bytes
    tags: int
    is_kept: bool


@cache
def _events(batch: int) -> list[_Event]:
    def event(seq: int) -> _Event:
        unit = _UNITS[(batch * 7 + seq) % 8]
        quality = None if (batch + seq) % 5 == 0 else (batch * 13 + seq * 7) % 100 / 100
        tags = [_string(f"tag-{(batch + seq + n) % 16}") for n in range((batch + seq) % 4)]
        before = _long(seq) + _string(f"metric_{(batch * 31 + seq) % 32}") + _string(unit)
        after = (b"\0" if quality is None else b"\2" + struct.pack("<d", quality)) + _array(tags)
        return _Event(seq, before, after, len(tags), unit != "drop" and (quality is None or quality >= 0.2))

    return [event(seq) for seq in range(EVENTS)]


def _value(batch: int, seq: int) -> int:
    return (batch * 1_000_003 + seq * 97) % 2_147_483_647


def _long(number: int) -> bytes:
    rest, out = (number << 1) ^ (number >> 63), bytearray()
    while rest > 127:
        out.append(rest & 127 | 128)
        rest >>= 7
    out.append(rest)
    return bytes(out)


def _string(text: str) -> bytes:
    return _long(len(text.encode())) + text.encode()


def _array(items: list[bytes]) -> bytes:
    return (_long(len(items)) + b"".join(items) if items else b"") + b"\0"
