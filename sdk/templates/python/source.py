"""Follows a text file on a web server. Each line is a message, and the cursor counts the lines so far."""

from cofferdam_sdk import Fatal, Page, Source, endpoint, http


class MySource(Source):
    name, version, summary = "my_connector", "0.1.0", "Follows a text file on a web server"
    takes = {"url": endpoint("A text file that only grows.")}
    example = {"options": {"url": ["https://api.example/log"]}, "replies": [{"body": "a\nb\n"}]}

    def poll(self, cursor: str | None) -> Page:
        if not (cursor or "0").isdecimal():
            raise Fatal("the stored cursor is not a count of lines")
        sent = int(cursor or "0")
        # A line without its end may still be growing.
        lines = http("GET", self.options["url"][0]).require_success().body.split(b"\n")[sent:-1]
        return Page(lines, str(sent + len(lines)))
