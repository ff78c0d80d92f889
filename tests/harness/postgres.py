"""Postgres from conda-forge, on a free loopback port."""

import json
import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness.certificates import Certificates
from harness.conda import conda_prefix, install
from harness.restartable import Restartable
from harness.system import LOOPBACK, PATIENCE, MissingService, free_ports, running_process

USERNAME = "tester"
PASSWORD = "database-password-91c4"
_VERSION = "18.6"


class Postgres(Restartable):
    """It offers TLS, with a certificate from `certificates.ca`."""

    def __init__(self, folder: Path, syncs: bool) -> None:
        super().__init__()
        self._folder, self._syncs = folder, syncs
        self.certificates = Certificates.issue(folder / "certificates")
        self.certificates.server_key_and_cert.chmod(0o600)
        (folder / "password").write_text(PASSWORD)
        self._programs, account = _programs(folder)
        self._how = {"cwd": folder, **account}
        [self.port] = free_ports(1)
        self.address = f"{LOOPBACK}:{self.port}"
        self._create_data()

    def _create_data(self) -> None:
        command = [str(self._programs / "initdb"), "-D", f"{self._folder}/data", "-U", USERNAME]
        command += ["--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **self._how)
        if done.returncode != 0:
            raise MissingService(f"initdb failed:\n{done.stdout}{done.stderr}")

    def _alive(self) -> AbstractContextManager[None]:
        """It ends with no checkpoint, so the next start recovers as from a crash."""
        settings = {
            "port": self.port,
            "listen_addresses": LOOPBACK,
            "unix_socket_directories": "",
            "fsync": "on" if self._syncs else "off",
            "ssl": "on",
            "ssl_cert_file": self.certificates.server_key_and_cert,
            "ssl_key_file": self.certificates.server_key_and_cert,
        }
        flags = [f"--{setting}={value}" for setting, value in settings.items()]
        command = [str(self._programs / "postgres"), "-D", f"{self._folder}/data", *flags]
        log = self._folder / "postgres.log"
        # Unlike SIGKILL, SIGQUIT also ends its children.
        return running_process(command, log, self._is_ready, signal.SIGQUIT, **self._how)

    def url(self, database: str = "postgres") -> str:
        return f"postgres://{USERNAME}:{PASSWORD}@{self.address}/{database}?sslmode=disable"

    def new_database(self) -> str:
        """Gives its URL."""
        name = f"d{uuid.uuid4().hex[:12]}"
        self.sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, url: str, statement: str) -> str:
        outcome = subprocess.run([*self.psql(url), "-c", statement], capture_output=True, text=True)
        if outcome.returncode != 0:
            raise RuntimeError(outcome.stderr)
        return outcome.stdout.strip()

    def psql(self, url: str) -> list[str]:
        return [str(self._programs / "psql"), url, "--no-psqlrc", "-At", "--set=ON_ERROR_STOP=1"]

    def _is_ready(self) -> bool:
        return subprocess.run([self._programs / "pg_isready", "-q", "-d", self.url()]).returncode == 0


class Database:
    """A new one, which is read and written with psql."""

    def __init__(self, server: Postgres) -> None:
        self.server, self.url = server, server.new_database()

    def sql(self, statement: str) -> str:
        return self.server.sql(self.url, statement)

    def rows(self, query: str) -> list[dict[str, Any]]:
        """Fractions stay exact."""
        text = self.sql(f"SELECT coalesce(json_agg(r), '[]') FROM ({query}) r")
        return list(json.loads(text, parse_float=Decimal))

    def count(self, table: str) -> int:
        """0 for a table that does not exist."""
        exists = self.sql(f"SELECT to_regclass('{table}')")
        return int(self.sql(f"SELECT count(*) FROM {table}")) if exists else 0

    def through(self, address: str) -> str:
        """Its URL by way of a proxy."""
        return self.url.replace(self.server.address, address)

    @contextmanager
    def transaction(self, statements: str) -> Iterator[None]:
        """It has run the statements when the block begins, and has committed when the block ends."""
        command = [*self.server.psql(self.url), "--quiet"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
            assert session.stdin
            assert session.stdout
            session.stdin.write(f"BEGIN; {statements}; SELECT 'begun';\n")
            session.stdin.flush()
            if "begun\n" not in iter(session.stdout.readline, ""):
                raise RuntimeError(f"psql could not run {statements}")
            yield
            session.communicate("COMMIT;\n", PATIENCE)


@contextmanager
def running_postgres(syncs: bool = False) -> Iterator[Postgres]:
    with (
        tempfile.TemporaryDirectory(prefix="cofferdam-postgres-") as folder,
        Postgres(Path(folder), syncs).running() as postgres,
    ):
        yield postgres


def _programs(folder: Path) -> tuple[Path, dict[str, Any]]:
    """With how to run them. Postgres refuses root, and no other user can read root's cache."""
    if os.geteuid() != 0:
        return conda_prefix("postgresql", _VERSION) / "bin", {}
    nobody = pwd.getpwnam("nobody")
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    install("postgresql", _VERSION, folder / "own")
    return folder / "own/bin", {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
