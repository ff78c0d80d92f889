"""Posts each write as JSON Lines. The host adds the credentials in the stage's `allow.auth`."""

from cofferdam_sdk import Row, Sink, endpoint, http, to_json


class MySink(Sink):
    name, version, summary = "my_connector", "0.1.0", "Posts rows as JSON Lines"
    takes = {"url": endpoint("Where the rows are posted.")}
    example = {"options": {"url": ["https://api.example/rows"]}}

    def write(self, rows: list[Row], token: str) -> None:
        """The source's position advances when this returns, so the rows must be safe by then."""
        body = "".join(to_json(row) + "\n" for row in rows)
        headers = {"content-type": "application/x-ndjson", "idempotency-key": token}
        http("POST", self.options["url"][0], body, headers).require_success()
