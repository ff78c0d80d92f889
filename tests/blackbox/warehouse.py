"""Pipelines from an Avro file into ClickHouse, for the tests of that sink."""

from blackbox.stages import from_rows

TO_STDOUT: dict[str, object] = {"dead_letter": {"stdout": {}}}
WINDOW = "SETTINGS non_replicated_deduplication_window = 1000"


def record(name="Row", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def array(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "map", "values": values}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def decimal(precision, scale):
    return logical("bytes", "decimal", precision=precision, scale=scale)


def create(clickhouse, columns, table="t"):
    clickhouse.sql(f"CREATE TABLE {table} ({columns}) ENGINE = MergeTree ORDER BY tuple() {WINDOW}")


def load(cofferdam, schema, rows, sink, **more):
    """A pipeline that prints its dead letters, unless `on_error` is given."""
    return {**from_rows(cofferdam.folder, schema, rows), "sinks": {"db": sink}, "on_error": TO_STDOUT, **more}


def one_by_one(sink, rows):
    """Writes of this many rows, each after the one before."""
    return {**sink, "batch": {"max_rows": rows}, "limits": {"max_in_flight": 1}}


def stored_ids(clickhouse, table="t"):
    return [row["id"] for row in clickhouse.rows(f"SELECT id FROM {table} ORDER BY id")]
