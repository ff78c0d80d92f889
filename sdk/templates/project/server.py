"""A service to try the connector against. A GET gives `input.jsonl`, and a POST is printed."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(Path(__file__).with_name("input.jsonl").read_bytes())

    def do_POST(self) -> None:
        print(self.rfile.read(int(self.headers["content-length"])).decode(), end="", flush=True)
        self.reply(b"")

    def reply(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Handler).serve_forever()
