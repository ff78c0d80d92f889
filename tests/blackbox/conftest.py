import os
import random
import uuid
from pathlib import Path

import pytest

from blackbox.daemon import Daemon
from blackbox.lakes import BACKENDS, make_lake
from blackbox.program import Cofferdam
from harness.broker import running_broker
from harness.clickhouse import running_clickhouse
from harness.http_front import Service, running_front, serving
from harness.iceberg_catalog import running_catalog
from harness.iggy import running_iggy
from harness.messages import Serdes
from harness.minio import running_minio
from harness.postgres import Database, running_postgres
from harness.registry import running_registry
from harness.system import unwind_on_sigterm
from harness.topics import Cluster
from harness.weblog import Weblog


def pytest_configure():
    unwind_on_sigterm()


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("COFFERDAM_BIN", "")).resolve()
    if not path.is_file():
        pytest.exit("COFFERDAM_BIN must name the cofferdam binary; `cargo xtask test pytest` sets it", 1)
    return path


@pytest.fixture
def cofferdam(binary, tmp_path, tmp_path_factory):
    program = Cofferdam(binary, tmp_path, tmp_path_factory.mktemp("logs"))
    yield program
    for run in program.runs:
        run.kill()
        # pytest shows this only for a test that failed.
        print("$", *run.command, "\n", run.stderr[-3000:])


@pytest.fixture
def daemon(cofferdam):
    started = Daemon(cofferdam)
    yield started
    assert "panicked at" not in started.run.stderr


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as running:
        yield running


@pytest.fixture
def database(postgres):
    return Database(postgres)


@pytest.fixture(params=["sqlite", "postgres"])
def any_daemon(request, cofferdam):
    if request.param == "sqlite":
        return request.getfixturevalue("daemon")
    return Daemon(cofferdam, "--database", request.getfixturevalue("postgres").new_database())


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture(scope="session")
def broker():
    with running_broker() as running:
        yield running


@pytest.fixture
def kafka(broker):
    return Cluster(broker.address)


@pytest.fixture(scope="session")
def iggy():
    with running_iggy() as running:
        yield running


@pytest.fixture(scope="session")
def clickhouse_server():
    with running_clickhouse() as running:
        yield running


@pytest.fixture
def clickhouse(clickhouse_server):
    clickhouse_server.reset()
    return clickhouse_server


@pytest.fixture(scope="session")
def minio():
    with running_minio() as running:
        yield running


@pytest.fixture
def s3_front(minio):
    with running_front(minio.url) as front:
        yield front


@pytest.fixture(scope="session")
def catalog():
    with running_catalog() as url:
        yield url


@pytest.fixture
def catalog_front(catalog):
    with running_front(catalog) as front:
        yield front


@pytest.fixture
def lakes(request):
    """Makes an empty lake of a backend, and starts only the servers that it needs."""
    return lambda backend: make_lake(backend, request.getfixturevalue)


@pytest.fixture(params=BACKENDS)
def any_lake(request, lakes):
    return lakes(request.param)


@pytest.fixture
def registry():
    with running_registry() as running:
        yield running


@pytest.fixture
def service():
    with serving(Service()) as running:
        yield running


@pytest.fixture
def front(server):
    """Before the `server` of the test's own module."""
    with running_front(server.url) as running:
        yield running


@pytest.fixture
def index():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def rng(request):
    return random.Random(f"{request.config.getoption('seed')} {request.node.name}")


@pytest.fixture
def serdes(registry):
    return Serdes(registry.url)


@pytest.fixture(scope="session")
def weblog():
    """2.6 MB, which is several chunks."""
    return Weblog.cached(5_000)


@pytest.fixture(scope="session")
def weblog_rows(weblog):
    return list(weblog.rows())
