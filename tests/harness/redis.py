"""A Redis server with a plain port and one for TLS, and its own client to read it with."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.certificates import Certificates
from harness.conda import conda_prefix
from harness.system import LOOPBACK, PATIENCE, free_ports, running_server, wait_until

PASSWORD = "redis-password-77ab"


class Redis:
    def __init__(self, folder: Path) -> None:
        self._bin, self._folder = conda_prefix("redis-server", "8.8.0") / "bin", folder
        self._port, self._tls_port = free_ports(2)
        self.certificates = Certificates.issue(folder)
        self.address, self.tls_address = (
            f"tcp://{LOOPBACK}:{self._port}",
            f"tls://{LOOPBACK}:{self._tls_port}",
        )

    @contextmanager
    def running(self) -> Iterator["Redis"]:
        """Ends with a kill. What it had synced is there when it runs again."""
        settings = {
            "bind": LOOPBACK,
            "port": self._port,
            "dir": self._folder,
            "requirepass": PASSWORD,
            "appendonly": "yes",
            "tls-port": self._tls_port,
            "tls-cert-file": self.certificates.server_key_and_cert,
            "tls-key-file": self.certificates.server_key_and_cert,
            "tls-ca-cert-file": self.certificates.ca,
        }
        flags = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        with running_server([str(self._bin / "redis-server"), *flags], self._folder / "log", self._port):
            wait_until(lambda: "PONG" in self.text("PING"), "Redis to load its data")
            yield self

    def text(self, *words: str) -> str:
        client = [
            str(self._bin / "redis-cli"),
            "-h",
            LOOPBACK,
            "-p",
            str(self._port),
            "-a",
            PASSWORD,
            "--json",
        ]
        return subprocess.run([*client, *words], capture_output=True, text=True, timeout=PATIENCE).stdout

    def call(self, *words: str) -> Any:
        return json.loads(self.text(*words))

    def entries(self, stream: str) -> list[dict[str, str]]:
        found = self.call("XRANGE", stream, "-", "+")
        return [dict(zip(fields[::2], fields[1::2], strict=True)) for _, fields in found]
