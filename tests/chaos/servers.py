"""The servers, each behind a proxy that only the instances use."""

import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from chaos.clickhouse_kill import kill_as_it_logs_a_token
from harness.broker import Broker, running_broker
from harness.clickhouse import ClickHouse, running_clickhouse
from harness.minio import Minio, running_minio
from harness.postgres import Database, running_postgres
from harness.proxy import Proxy, running_proxy
from harness.registry import Registry, running_registry
from harness.system import LOOPBACK, free_ports
from harness.topics import Cluster

KAFKA, CLICKHOUSE, POSTGRES, MINIO = SERVICES = ("Kafka", "ClickHouse", "Postgres", "MinIO")
WRITER = "writer"


@dataclass(frozen=True)
class Servers:
    broker: Broker
    kafka: Cluster
    registry: Registry
    clickhouse: ClickHouse
    database: Database
    minio: Minio
    proxies: dict[str, Proxy]
    folder: Path
    # For each kill of ClickHouse, whether it left a token without its rows.
    tears: list[bool] = field(default_factory=list)

    def outage(self, service: str) -> AbstractContextManager[None]:
        """A kill spares the page cache, so what a server has written survives without a sync."""
        if service == CLICKHOUSE:
            self.tears.append(kill_as_it_logs_a_token(self.clickhouse))
        return {
            KAFKA: self.broker.outage,
            CLICKHOUSE: self.clickhouse.outage,
            POSTGRES: self.database.server.outage,
            MINIO: self.minio.outage,
        }[service]()

    def kafka_settings(self, properties: dict[str, int]) -> dict[str, object]:
        """For a pipeline file."""
        properties = {"reconnect.backoff.max.ms": 500, **properties}
        return {"brokers": self.proxies[KAFKA].address, "properties": properties}

    def password_file(self, service: str) -> Path:
        return self.folder / f"{service.lower()}.password"

    @contextmanager
    def stale_password(self, service: str) -> Iterator[None]:
        """The server has a new password when the block begins, and the file when it ends."""
        password = secrets.token_hex(12)
        if service == CLICKHOUSE:
            self.clickhouse.require_basic_auth(WRITER, password)
        else:
            self.database.sql(f"ALTER ROLE {WRITER} PASSWORD '{password}'")
            # An open session would never be asked for it.
            self.database.sql(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{WRITER}'"
            )
        try:
            yield
        finally:
            draft = self.password_file(service).with_suffix(".new")
            draft.write_text(password)
            draft.replace(self.password_file(service))


@contextmanager
def running_servers(folder: Path) -> Iterator[Servers]:
    with ExitStack() as stack:
        proxies = {KAFKA: stack.enter_context(running_proxy(f"{LOOPBACK}:{free_ports(1)[0]}"))}
        with ThreadPoolExecutor() as pool:
            broker = pool.submit(lambda: stack.enter_context(running_broker(proxy=proxies[KAFKA])))
            clickhouse = stack.enter_context(running_clickhouse())
            database = Database(stack.enter_context(running_postgres()))
            minio = stack.enter_context(running_minio())
        targets = {CLICKHOUSE: clickhouse.address, POSTGRES: database.server.address, MINIO: minio.address}
        proxies |= {name: stack.enter_context(running_proxy(target)) for name, target in targets.items()}
        kafka, registry = Cluster(broker.result().address), stack.enter_context(running_registry())
        servers = Servers(broker.result(), kafka, registry, clickhouse, database, minio, proxies, folder)
        database.sql(f"CREATE ROLE {WRITER} LOGIN; GRANT ALL ON SCHEMA public TO {WRITER}")
        with servers.stale_password(CLICKHOUSE), servers.stale_password(POSTGRES):
            pass
        yield servers
