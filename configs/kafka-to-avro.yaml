# Archives the topic that file-to-kafka.yaml fills, each message exactly once.
# It runs until it is stopped; add --until-end to stop at the topic's present end.
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [orders]
decode:
  avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
sinks:
  archive:
    object_store: { url: out/archive, format: avro, compression: zstd }
    batch: { max_wait: 10s }
