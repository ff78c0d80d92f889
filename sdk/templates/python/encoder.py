"""Writes rows as lines such as `1,Ada`."""

from cofferdam_sdk import Columns, Encoder, Fatal, Reject, Row, option


class MyEncoder(Encoder):
    name, version, summary = "my_connector", "0.1.0", "Writes an id and a name on each line"
    takes = {"separator": option("string", "What stands between the id and the name.")}
    example = {"options": {"separator": ","}, "rows": [{"id": 1, "name": "Ada"}]}

    def plan(self, columns: Columns) -> None:
        if "id" not in columns or "name" not in columns:
            raise Fatal("it needs the columns `id` and `name`")

    def encode(self, row: Row) -> str:
        for column in ("id", "name"):
            if row[column] is None:
                raise Reject("a line cannot hold a null", column)
        return f"{row['id']}{self.options['separator']}{row['name']}"
