import os
from pathlib import Path

import pytest

from blackbox.program import Cofferdam
from harness.broker import running_broker
from harness.clickhouse import running_clickhouse
from harness.iggy import running_iggy
from harness.messages import Serdes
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


@pytest.fixture
def registry():
    with running_registry() as running:
        yield running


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
