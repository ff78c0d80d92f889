"""Debian's ClickHouse server. It is old, but its HTTP interface is the real one."""

import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.debian import debian_root
from harness.system import LOOPBACK, PATIENCE, free_ports, running_process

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
    root, [port] = debian_root("clickhouse", _PACKAGES), free_ports(1)
    libraries = {str(library.parent) for library in root.rglob("lib*.so*")}
    with tempfile.TemporaryDirectory(prefix="cofferdam-clickhouse-") as folder:
        config, log = Path(folder, "config.xml"), Path(folder, "server.log")
        users = "".join(
            _USER.format(name=name, password=PASSWORD, profile=profile, host=LOOPBACK)
            for name, profile in [("default", "default"), (USERNAME, "default"), (READER, "read")]
        )
        config.write_text(_CONFIG.format(host=LOOPBACK, port=port, folder=folder, users=users))
        with running_process(
            [str(root / "usr/sbin/clickhouse-server"), f"--config-file={config}"],
            log,
            lambda: b"Ready for connections" in log.read_bytes(),
            cwd=folder,
            env={"LD_LIBRARY_PATH": ":".join(sorted(libraries))},
        ):
            yield DebianClickHouse(port)
