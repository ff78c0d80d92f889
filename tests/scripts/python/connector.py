"""A transform that passes its rows on after a `deed`, and a sink that talks over a socket."""

import contextlib
import json
import os
import socket
import time
from pathlib import Path

from cofferdam_sdk import Reject, Sink, Socket, Transform, endpoint, option, to_json


def stumble():
    raise ValueError("this row is too much for me")


def look_around(path, port):
    found = list(os.environ)
    for attempt in (
        lambda: Path(path).read_text(),
        lambda: Path("../../..", path.lstrip("/")).read_text(),
        lambda: Path(path).write_text("changed"),
        lambda: list(Path("/").iterdir()),
        lambda: socket.socket().connect(("127.0.0.1", port)),
    ):
        with contextlib.suppress(OSError):
            found.append(attempt())
    return found


class Script(Transform):
    name, version, summary = "script", "1.0.0", "Passes rows on"
    takes = {"deed": option("string", "", default=""), "detail": option("string", "", default="")}

    def apply(self, row):
        match self.options["deed"]:
            case "throw":
                stumble()
            case "spin":
                while True:
                    pass
            case "sleep":
                time.sleep(3600)
            case "print":
                print("hello from the script")
            case "mutter":
                os.write(2, b"words without a line end")
                if self.options["detail"] == "and crash":
                    os.abort()
            case "look":
                print("found", look_around(*json.loads(self.options["detail"])))
            case "set":
                row |= json.loads(row["change"])
        yield row


class Talker(Sink):
    name, version, summary = "script", "1.0.0", "Sends each row, and reads one byte for it"
    takes = {"address": endpoint("")}
    max_rows = 2

    def write(self, rows, token):
        with Socket(self.options["address"][0]) as connection:
            replies = [connection.write(to_json(row).encode() + b"\n") or connection.read() for row in rows]
        return {
            index: Reject("the server refused it") for index, reply in enumerate(replies) if reply != b"+"
        }
