"""One Apache Kafka node in KRaft mode, on free loopback ports."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from harness.certificates import Certificates
from harness.java import java_with
from harness.proxy import Proxy
from harness.restartable import Restartable
from harness.system import LOOPBACK, MissingService, free_ports, running_process

USERNAME = "tester"
PASSWORD = "broker-password-7f3a"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

_POM = Path(__file__).with_name("kafka-pom.xml")
_CLUSTER_ID = "Y29mZmVyZGFtLXRlc3RzIQ"


class Broker(Restartable):
    """`address` is plain text, `sasl_address` SASL over TLS, and `tls_address` wants a client certificate.

    With `proxy`, it also listens at that one's target, and tells the clients there to keep to the proxy.
    """

    def __init__(self, folder: Path, creates_topics: bool, proxy: Proxy | None = None) -> None:
        super().__init__()
        addresses = [f"{LOOPBACK}:{port}" for port in free_ports(4)]
        self.address, self.sasl_address, self.tls_address, self._controller = addresses
        self.certificates = Certificates.issue(folder / "certificates")
        self._folder = folder
        self._creates_topics = creates_topics
        self._proxy = proxy
        self._settings = folder / "server.properties"
        self._log = folder / "broker.log"
        self._java = java_with(_POM, folder)
        self._format()

    def _format(self) -> None:
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in self._properties().items()))
        command = [*self._java, "kafka.tools.StorageTool", "format", "--cluster-id", _CLUSTER_ID]
        command += ["--config", str(self._settings)]
        for mechanism in MECHANISMS[1:]:
            command += ["--add-scram", f"{mechanism}=[name={USERNAME},password={PASSWORD}]"]
        tool = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if tool.returncode != 0:
            raise MissingService(f"Kafka, which needs Java 17 or later, failed:\n{tool.stdout}{tool.stderr}")

    def _properties(self) -> dict[str, object]:
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.sasl_address},SSL://{self.tls_address}"
        plain = (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        )
        protocols = "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT"
        advertised = listeners
        if self._proxy:
            listeners += f",PROXIED://{self._proxy.target}"
            advertised += f",PROXIED://{self._proxy.address}"
            protocols += ",PROXIED:PLAINTEXT"
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self._folder / "data",
            "controller.quorum.voters": f"1@{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": protocols,
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificates.server_key_and_cert,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.ca,
            "auto.create.topics.enable": self._creates_topics,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            # Short waits, so that rebalances, restarts and compaction take seconds.
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.segment.delete.delay.ms": 1000,
            "log.initial.task.delay.ms": 1000,
        }

    def _alive(self) -> AbstractContextManager[None]:
        command = [*self._java, "kafka.Kafka", str(self._settings)]
        return running_process(command, self._log, lambda: b"Kafka Server started" in self._log.read_bytes())


@contextmanager
def running_broker(creates_topics: bool = False, proxy: Proxy | None = None) -> Iterator[Broker]:
    with (
        tempfile.TemporaryDirectory(prefix="cofferdam-kafka-") as folder,
        Broker(Path(folder), creates_topics, proxy).running() as broker,
    ):
        yield broker
