"""An Iggy server: the binary that `IGGY_SERVER` names, or else the stand-in."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.certificates import Certificates
from harness.iggy_client import Client, Session, Topic
from harness.iggy_stand_in import StandIn
from harness.restartable import Restartable
from harness.system import LOOPBACK, MissingService, free_ports, is_listening, running_process, wait_until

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

    @contextmanager
    def alive(self) -> Iterator[None]:
        # The server refuses variables that begin with IGGY_ and that it does not know.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("IGGY_")}
        settings = inherited | {f"IGGY_{name}": str(value) for name, value in self._settings.items()}
        command, log = [str(self._binary)], self._folder / "server.log"
        with running_process(command, log, lambda: is_listening(self._port), cwd=self._folder, env=settings):
            yield
        # The kernel closes the sockets of an io_uring some time after their process has ended.
        wait_until(lambda: not is_listening(self._port), "Iggy's port to close")


class Iggy(Restartable, Session):
    def __init__(self, folder: Path, tls: bool) -> None:
        super().__init__()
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

    @contextmanager
    def _alive(self) -> Iterator[None]:
        ca = self.certificates.ca if self.certificates else None
        with self._server.alive(), closing(Client(self._port, USERNAME, PASSWORD, ca)) as self.client:
            yield


@contextmanager
def running_iggy(tls: bool = False) -> Iterator[Iggy]:
    with (
        tempfile.TemporaryDirectory(prefix="cofferdam-iggy-") as folder,
        Iggy(Path(folder), tls).running() as iggy,
    ):
        yield iggy
