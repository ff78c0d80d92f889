"""Debian's ClickHouse server. It is old, but its HTTP interface is the real one."""

import re
import shutil
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.system import (
    LOOPBACK,
    PATIENCE,
    MissingService,
    cache_dir,
    free_ports,
    place_in_cache,
    say,
    wait_until,
)

USERNAME = "tester"
READER = "reader"
PASSWORD = "clickhouse-password-91c4"

_PACKAGES = ["clickhouse-server", "clickhouse-common"]
_CONFIG = """<yandex>
  <listen_host>{host}</listen_host>
  <http_port>{port}</http_port>
  <path>{folder}/data/</path>
  <tmp_path>{folder}/tmp/</tmp_path>
  <timezone>UTC</timezone>
  <mark_cache_size>10000000</mark_cache_size>
  <logger><console>1</console><level>information</level></logger>
  <profiles><default/><read><readonly>2</readonly></read></profiles>
  <quotas><default/></quotas>
  <users>{users}</users>
</yandex>"""
_USER = """<{name}>
  <password>{password}</password><profile>{profile}</profile><quota>default</quota>
  <networks><ip>{host}</ip></networks>
</{name}>"""


def _unpacked() -> Path:
    """Installs nothing: the server, and any libraries that are missing, are unpacked into the cache."""
    folder = cache_dir() / "clickhouse-debian"
    if folder.is_dir():
        return folder
    if shutil.which("apt-get") is None:
        raise MissingService("the `clickhouse-server` package is fetched with `apt-get`: use Debian 12")
    say("downloading Debian's ClickHouse server")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:

        def run(*command: str) -> str:
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=900)
            if done.returncode != 0:
                raise MissingService(f"cannot fetch Debian's clickhouse-server:\n{done.stdout}{done.stderr}")
            return done.stdout

        # Lists of its own need no root, and are never stale.
        Path(scratch, "lists", "partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        run(*apt, "update")
        plan = run(*apt, "install", "--simulate", "--no-install-recommends", *_PACKAGES)
        run(*apt, "download", *{*_PACKAGES, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)})
        for package in Path(scratch).glob("*.deb"):
            run("dpkg", "-x", package.name, "root")
        place_in_cache(Path(scratch, "root"), folder)
    return folder


class DebianClickHouse:
    def __init__(self, port: int) -> None:
        self.url = f"http://{LOOPBACK}:{port}"

    def sql(self, statement: str) -> str:
        address = f"{self.url}/?{urlencode({'user': USERNAME, 'password': PASSWORD})}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(address, statement.encode(), timeout=PATIENCE) as reply:
            return str(reply.read().decode())

    def sink(self, table: str, **options: object) -> dict[str, Any]:
        access = {"url": self.url, "username": USERNAME, "password": PASSWORD}
        return {"clickhouse": {**access, "table": table, **options}}


@contextmanager
def running_debian_clickhouse() -> Iterator[DebianClickHouse]:
    root, [port] = _unpacked(), free_ports(1)
    libraries = {str(library.parent) for library in root.rglob("lib*.so*")}
    with tempfile.TemporaryDirectory(prefix="cofferdam-clickhouse-") as folder:
        config, log = Path(folder, "config.xml"), Path(folder, "server.log")
        users = "".join(
            _USER.format(name=name, password=PASSWORD, profile=profile, host=LOOPBACK)
            for name, profile in [("default", "default"), (USERNAME, "default"), (READER, "read")]
        )
        config.write_text(_CONFIG.format(host=LOOPBACK, port=port, folder=folder, users=users))
        with log.open("wb") as output:
            process = subprocess.Popen(
                [root / "usr/sbin/clickhouse-server", f"--config-file={config}"],
                cwd=folder,
                env={"LD_LIBRARY_PATH": ":".join(sorted(libraries))},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def started() -> bool:
            text = log.read_text(errors="replace")
            if process.poll() is not None:
                raise MissingService(f"Debian's ClickHouse exited while starting:\n{text[-4000:]}")
            return "Ready for connections" in text

        try:
            wait_until(started, "ClickHouse to start", interval=0.1)
            yield DebianClickHouse(port)
        finally:
            process.kill()
            process.wait()
