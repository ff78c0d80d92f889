"""An Iggy server: the binary that `IGGY_SERVER` names, or else the stand-in."""

import os
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.certificates import Certificates
from harness.iggy_client import Client, Session, Topic
from harness.iggy_stand_in import StandIn
from harness.system import LOOPBACK, MissingService, free_ports, wait_until

USERNAME, PASSWORD = "iggy", "secret-of-iggy"
# Without these options, a killed server loses messages that it has acknowledged.
DURABLE = {"messages_required_to_save": "1", "enforce_fsync": "true"}


def which_iggy() -> str:
    binary = os.environ.get("IGGY_SERVER")
    return f"the real server, {binary}" if binary else "a stand-in; set IGGY_SERVER to use a real server"


class _Process:
    def __init__(self, binary: Path, folder: Path, port: int, certificates: Certificates | None) -> None:
        if not binary.is_file():
            raise MissingService(f"IGGY_SERVER names {binary}, which is not a file")
        self._binary, self._folder, self._port = binary.resolve(), folder, port
        self._process: subprocess.Popen[bytes] | None = None
        self._settings: dict[str, object] = {
            "ROOT_USERNAME": USERNAME,
            "ROOT_PASSWORD": PASSWORD,
            "SYSTEM_PATH": folder / "data",
            "TCP_ADDRESS": f"{LOOPBACK}:{port}",
            "SYSTEM_SHARDING_CPU_ALLOCATION": 1,
            "SYSTEM_SHARDING_PIN_CORES": "false",
            "SYSTEM_LOGGING_LEVEL": "warn",
        }
        for part in ("HTTP", "QUIC", "WEBSOCKET", "TELEMETRY", "SYSTEM_MEMORY_POOL"):
            self._settings[f"{part}_ENABLED"] = "false"
        if certificates:
            pem = certificates.server_key_and_cert
            tls = {"ENABLED": "true", "SELF_SIGNED": "false", "CERT_FILE": pem, "KEY_FILE": pem}
            self._settings |= {f"TCP_TLS_{name}": value for name, value in tls.items()}

    def start(self) -> None:
        log = self._folder / "server.log"
        # The server refuses variables that begin with IGGY_ and that it does not know.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("IGGY_")}
        settings = inherited | {f"IGGY_{name}": str(value) for name, value in self._settings.items()}
        with log.open("ab") as out:
            process = self._process = subprocess.Popen(
                [self._binary],
                cwd=self._folder,
                env=settings,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            )

        def listens() -> bool:
            if process.poll() is not None:
                raise MissingService(
                    f"Iggy exited while starting:\n{log.read_text(errors='replace')[-4000:]}"
                )
            return self._port_is_open()

        wait_until(listens, "Iggy to start", interval=0.1)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            # The kernel closes the sockets of an io_uring some time after their process has ended.
            wait_until(lambda: not self._port_is_open(), "Iggy's port to close")

    def _port_is_open(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self._port)) == 0


class Iggy(Session):
    def __init__(self, folder: Path, tls: bool) -> None:
        [self._port] = free_ports(1)
        self.address = f"{LOOPBACK}:{self._port}"
        self.certificates = Certificates.issue(folder / "tls") if tls else None
        self._server = (
            _Process(Path(binary), folder, self._port, self.certificates)
            if (binary := os.environ.get("IGGY_SERVER"))
            else StandIn(self._port, USERNAME, PASSWORD, self.certificates)
        )
        self._token = ""

    @property
    def access(self) -> dict[str, object]:
        """Options of a source or a sink. A token spares the server the hashing of a password."""
        self._token = self._token or self.client.create_token()
        tls = {"tls": {"ca": str(self.certificates.ca)}} if self.certificates else {}
        return {"address": self.address, "token": self._token, **tls}

    def create(
        self, partitions: int = 1, options: dict[str, str] | None = None, stream: str = "", name: str = ""
    ) -> Topic:
        """By default, in a stream of its own."""
        tag = uuid.uuid4().hex[:8]
        topic = Topic(self, stream or f"stream-{tag}", name or f"topic-{tag}", partitions, options or {})
        topic.create()
        return topic

    def start(self) -> None:
        self._server.start()
        self.client = Client(
            self._port, USERNAME, PASSWORD, self.certificates.ca if self.certificates else None
        )

    def kill(self) -> None:
        if hasattr(self, "client"):
            self.client.close()
        self._server.stop()

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Kills the server, and afterwards starts it again on the same data and port."""
        self.kill()
        try:
            yield
        finally:
            self.start()


@contextmanager
def running_iggy(tls: bool = False) -> Iterator[Iggy]:
    with tempfile.TemporaryDirectory(prefix="cofferdam-iggy-") as folder:
        iggy = Iggy(Path(folder), tls)
        try:
            iggy.start()
            yield iggy
        finally:
            iggy.kill()
