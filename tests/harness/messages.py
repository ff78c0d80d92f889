"""Confluent-framed Avro, as confluent-kafka's serializers write and read it."""

import json
from collections.abc import Iterable
from typing import Any

from confluent_kafka import Message
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


class Serdes:
    def __init__(self, url: str, settings: dict[str, Any] | None = None) -> None:
        self.client = SchemaRegistryClient({"url": url, **(settings or {})})
        self._deserializer = AvroDeserializer(self.client)

    def encode(self, topic: str, schema: Any, rows: Iterable[Any]) -> list[bytes]:
        """Registers the schema under TOPIC-value."""
        serializer = AvroSerializer(self.client, schema if isinstance(schema, Schema) else json.dumps(schema))
        context = SerializationContext(topic, MessageField.VALUE)
        return [serializer(row, context) for row in rows]

    def value(self, message: Message) -> Any:
        context = SerializationContext(str(message.topic()), MessageField.VALUE)
        return self._deserializer(message.value(), context)

    def key(self, message: Message) -> Any:
        context = SerializationContext(str(message.topic()), MessageField.KEY)
        return self._deserializer(message.key(), context)


def schema_id(framed: bytes) -> int:
    if framed[0] != 0:
        raise ValueError(f"{framed[:5]!r} is not Confluent's framing")
    return int.from_bytes(framed[1:5], "big")
