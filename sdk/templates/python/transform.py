"""Greets each name, and leaves out the rows that have none."""

from collections.abc import Iterator

from cofferdam_sdk import Columns, Fatal, Row, Transform, option


class MyTransform(Transform):
    name, version, summary = "my_connector", "0.1.0", "Greets each name"
    takes = {"greeting": option("string", "What stands before each name.")}
    filters = True
    example = {"options": {"greeting": "Hello"}, "rows": [{"id": 1, "name": "Ada"}, {"id": 2}]}

    def plan(self, columns: Columns) -> Columns:
        if "id" not in columns or "name" not in columns:
            raise Fatal("it needs the columns `id` and `name`")
        return {"id": columns["id"], "text": "text not null"}

    def apply(self, row: Row) -> Iterator[Row]:
        if row["name"] is not None:
            yield {"id": row["id"], "text": f"{self.options['greeting']}, {row['name']}"}
