# Sends ten batches of sensor events to the topic that kafka-to-clickhouse.yaml reads, again on each run.
source:
  file: { path: data/sensors.avro, remember: false }
decode:
  avro: {}
sinks:
  log:
    kafka:
      brokers: ${KAFKA_BROKERS:-localhost:9092}
      topic: sensor-batches
    encode:
      avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
