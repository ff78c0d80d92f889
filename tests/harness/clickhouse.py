"""A current ClickHouse: its own embedded build, chdb, behind `clickhouse_front` on a free loopback port."""

import http.client
import json
import os
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness.certificates import Certificates
from harness.restartable import Restartable
from harness.system import LOOPBACK, PATIENCE, MissingService, free_ports

CONTROL_PATH = "/harness"


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def identifier(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


@dataclass
class Fault:
    """What happens to `times` requests (None: all) whose statement matches `on`, once `after` have passed."""

    on: str = "^INSERT"
    after: int = 0
    times: int | None = 1
    # Having struck once, it strikes only inserts with that deduplication token.
    same_token: bool = False
    delay: float = 0.0
    executes: bool = False
    hangs_up: bool = False
    # With a status, these replace the real reply. `code` goes into X-ClickHouse-Exception-Code.
    status: int | None = None
    code: int | None = None
    body: str = ""

    @classmethod
    def exception(cls, code: int, text: str, status: int = 500, **when: Any) -> "Fault":
        return cls(status=status, code=code, body=f"Code: {code}. DB::Exception: {text}\n", **when)

    @classmethod
    def lost_reply(cls, **when: Any) -> "Fault":
        return cls(executes=True, hangs_up=True, **when)

    @classmethod
    def slow(cls, seconds: float, **when: Any) -> "Fault":
        return cls(executes=True, delay=seconds, **when)


@dataclass(frozen=True)
class Request:
    """`size` and `digest` are of the body as it was sent. A `status` of 0 is a reply that was withheld."""

    query: str
    parameters: dict[str, str]
    encoding: str
    size: int
    digest: str
    status: int
    arrived: float
    answered: float

    @property
    def token(self) -> str | None:
        return self.parameters.get("insert_deduplication_token")


class QueryFailed(Exception):
    pass


class ClickHouse(Restartable):
    """The test's own statements (`sql`, `rows`, `value`) run in `database`, unrecorded and free of faults."""

    def __init__(self, folder: Path, certificates: Certificates | None) -> None:
        super().__init__()
        [self._port] = free_ports(1)
        self.address = f"{LOOPBACK}:{self._port}"
        self.url = f"{'https' if certificates else 'http'}://{self.address}"
        self.database, self.data = "default", folder / "data"
        self._folder, self._certificates = folder, certificates
        self._credentials: tuple[str, str] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._requests = folder / "requests.jsonl"
        self._requests.touch()

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    @contextmanager
    def _alive(self) -> Iterator[None]:
        options = {
            "folder": str(self._folder),
            "port": self._port,
            "certificate": self._certificates and str(self._certificates.server_key_and_cert),
            "credentials": self._credentials,
        }
        log = self._folder / "front.log"
        with log.open("wb") as errors:
            process = self._process = subprocess.Popen(
                [sys.executable, "-m", "harness.clickhouse_front", json.dumps(options)],
                env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "TZ": "UTC"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        try:
            assert process.stdout is not None
            if not process.stdout.readline():
                raise MissingService(
                    f"chdb exited while starting:\n{log.read_text(errors='replace')[-4000:]}"
                )
            yield
        finally:
            process.kill()
            process.communicate()
            self._process = None

    def _order(self, **order: object) -> bytes:
        connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=5 * PATIENCE)
        if self._certificates:
            trust = ssl.create_default_context(cafile=self._certificates.ca)
            connection = http.client.HTTPSConnection(LOOPBACK, self._port, timeout=PATIENCE, context=trust)
        try:
            connection.request("POST", CONTROL_PATH, json.dumps(order).encode())
            reply = connection.getresponse()
            body = reply.read()
        finally:
            connection.close()
        if reply.status != 200:
            raise QueryFailed(body.decode(errors="replace"))
        return body

    def sql(self, statement: str, output: str = "TabSeparated", **settings: object) -> bytes:
        parameters = {name: str(value) for name, value in settings.items()}
        parameters |= {"database": self.database, "default_format": output}
        return self._order(sql=statement, parameters=parameters)

    def rows(self, query: str) -> list[dict[str, Any]]:
        """Integers and fractions stay exact."""
        lines = self.sql(query, "JSONEachRow", output_format_json_quote_64bit_integers=0).split(b"\n")[:-1]
        return [json.loads(line, parse_float=Decimal) for line in lines]

    def value(self, query: str) -> Any:
        [row] = self.rows(query)
        [value] = row.values()
        return value

    def tables(self) -> list[str]:
        return [row["name"] for row in self.rows("SHOW TABLES")]

    def count(self, table: str) -> int:
        """0 for a table that does not exist yet."""
        return int(self.value(f"SELECT count() FROM {identifier(table)}")) if table in self.tables() else 0

    def columns(self, table: str) -> dict[str, str]:
        rows = self.rows(f"DESCRIBE {identifier(table)} SETTINGS print_pretty_type_names = 0")
        return {row["name"]: row["type"] for row in rows}

    def sink(self, table: str, **options: object) -> dict[str, Any]:
        """The `sink` of a pipeline file."""
        return {"clickhouse": {"url": self.url, "database": self.database, "table": table, **options}}

    def inject(self, *faults: Fault) -> None:
        """Replaces the faults; the first that applies to a request is used. A restart forgets them."""
        self._order(faults=[asdict(fault) for fault in faults])

    def recover(self) -> None:
        self.inject()

    def require_basic_auth(self, username: str, password: str) -> None:
        self._credentials = username, password
        self._order(credentials=self._credentials)

    @property
    def requests(self) -> list[Request]:
        """Those that have been answered, over restarts too."""
        return [Request(**json.loads(line)) for line in self._requests.read_text().split("\n")[:-1]]

    @property
    def held(self) -> int:
        """How many requests a fault is delaying at this moment."""
        return int(self._order(held=True))

    @property
    def inserts(self) -> list[Request]:
        return [request for request in self.requests if request.query.startswith("INSERT")]

    def reset(self) -> None:
        """Gives the next test a running server with an empty `default` database and no history."""
        if self._process is None:
            self.start()
        self._credentials, self.database = None, "default"
        self._order(credentials=None, faults=[])
        for table in self.tables():
            self.sql(f"DROP TABLE IF EXISTS {identifier(table)} SYNC")
        self._requests.write_text("")


@contextmanager
def running_clickhouse(certificates: Certificates | None = None) -> Iterator[ClickHouse]:
    with (
        tempfile.TemporaryDirectory(prefix="cofferdam-clickhouse-") as folder,
        ClickHouse(Path(folder), certificates).running() as server,
    ):
        yield server
