"""Topics as an independent client, confluent-kafka, sees them."""

import logging
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from time import monotonic
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from harness.system import PATIENCE, wait_until

_LOG = logging.getLogger("librdkafka")
_LOG.addHandler(logging.NullHandler())
_COORDINATOR_STARTING = (KafkaError.COORDINATOR_LOAD_IN_PROGRESS, KafkaError.NOT_COORDINATOR)


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        self.settings: dict[str, Any] = {
            "bootstrap.servers": address,
            "logger": _LOG,
            "reconnect.backoff.max.ms": 500,
        }
        self.admin = AdminClient(self.settings)

    def create(self, partitions: int = 1, config: dict[str, str] | None = None, name: str = "") -> "Topic":
        topic = Topic(self, name or f"topic-{uuid.uuid4().hex[:8]}", partitions, config or {})
        topic.create()
        return topic

    def producer(self, settings: dict[str, Any] | None = None) -> Producer:
        return Producer({**self.settings, "enable.idempotence": True, **(settings or {})})

    def assignments(self, group: str) -> list[int]:
        """How many partitions each member of the group holds, in ascending order."""
        described = self.admin.describe_consumer_groups([group])[group].result(PATIENCE)
        return sorted(len(member.assignment.topic_partitions) for member in described.members)


class Topic:
    def __init__(self, cluster: Cluster, name: str, partitions: int, config: dict[str, str]) -> None:
        self.cluster, self.name, self.partitions, self._config = cluster, name, partitions, config
        self._admin = cluster.admin

    def create(self) -> None:
        request = NewTopic(self.name, self.partitions, 1, config=self._config)
        self._admin.create_topics([request])[self.name].result(PATIENCE)
        wait_until(self.is_served, f"{self.name} to have leaders")

    def is_served(self) -> bool:
        try:
            # After a restart the admin client keeps the old leader's epoch until it is made to ask again.
            self._admin.list_topics(self.name, timeout=PATIENCE)
            self.ends()
        except KafkaException:
            return False
        return True

    def delete(self) -> None:
        self._admin.delete_topics([self.name])[self.name].result(PATIENCE)
        wait_until(lambda: self.name not in self._admin.list_topics(timeout=PATIENCE).topics, "the deletion")

    def trim(self, before: int) -> None:
        """Drops partition 0's first messages, as retention would."""
        for reply in self._admin.delete_records([TopicPartition(self.name, 0, before)]).values():
            reply.result(PATIENCE)

    def send(self, messages: Iterable[dict[str, Any]], producer: Producer | None = None) -> None:
        """Each message is the arguments of `Producer.produce`. Partitions take turns unless one is named."""
        producer = self.cluster.producer() if producer is None else producer
        errors: list[KafkaError | None] = []
        for index, message in enumerate(messages):
            arguments: dict[str, Any] = {"partition": index % self.partitions, **message}
            producer.produce(self.name, on_delivery=lambda error, _: errors.append(error), **arguments)
        if producer.flush(PATIENCE) or any(errors):
            raise RuntimeError(f"could not produce to {self.name}: {next(filter(None, errors), 'timed out')}")

    def ends(self) -> list[int]:
        wanted = {TopicPartition(self.name, index): OffsetSpec.latest() for index in range(self.partitions)}
        replies = self._admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED)
        ends = {key.partition: reply.result(PATIENCE).offset for key, reply in replies.items()}
        return [ends[index] for index in range(self.partitions)]

    def committed(self, group: str) -> list[int]:
        """The group's offset in each partition; 0 where it has none."""
        partitions = [TopicPartition(self.name, index) for index in range(self.partitions)]
        offsets: dict[int, int] = {}

        def answered() -> bool:
            # librdkafka's admin client crashes on a coordinator that is still starting. A consumer does
            # not, and one that subscribes to nothing does not join the group.
            settings = {**self.cluster.settings, "group.id": group, "enable.auto.commit": False}
            with closing(Consumer(settings)) as consumer:
                try:
                    replies = consumer.committed(partitions, PATIENCE)
                    if error := next(filter(None, (each.error for each in replies)), None):
                        raise KafkaException(error)
                except KafkaException as failure:
                    if failure.args[0].code() not in _COORDINATOR_STARTING:
                        raise
                else:
                    offsets.update((each.partition, each.offset) for each in replies)
            return bool(offsets)

        wait_until(answered, "the group's coordinator", 0.1)
        return [max(offsets[index], 0) for index in range(self.partitions)]

    def stream(self) -> Iterator[Message]:
        """Every message, up to the end of each partition."""
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        waits = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        with closing(Consumer({**self.cluster.settings, **settings, **waits})) as consumer:
            unfinished = set(range(self.partitions))
            consumer.assign([TopicPartition(self.name, index, -2) for index in unfinished])
            deadline = monotonic() + PATIENCE
            while unfinished:
                if (message := consumer.poll(1)) is None:
                    if monotonic() > deadline:
                        raise TimeoutError(f"{self.name} gave no message for {PATIENCE:.0f} s")
                    continue
                deadline = monotonic() + PATIENCE
                if (error := message.error()) is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished -= {message.partition()}
                else:
                    raise KafkaException(error)

    def read(self) -> list[Message]:
        return list(self.stream())
