# Keeps every message in a raw lane on S3, and their events in an Iceberg table under a REST catalog.
# `cargo xtask services` starts the servers, and sensors-to-kafka.yaml fills the topic.
source:
  kafka: { brokers: "${KAFKA_BROKERS:-localhost:9092}", topics: [sensor-batches] }
decode:
  avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
transform:
  - sql: SELECT sensor, batch_id, e.* FROM input, UNNEST(events) AS t(e)
sinks:
  raw:
    object_store:
      url: s3://lake/raw
      format: parquet
      properties: { endpoint: "${S3_ENDPOINT:-http://localhost:9000}" }
    role: primary_raw
  events:
    object_store:
      format: iceberg
      catalog: { rest: "${ICEBERG_REST_URL:-http://localhost:8181}" }
      table: sensors.events
      partition_by: ["bucket(4, sensor)"]
      expire_snapshots_after: 24h
      properties: { endpoint: "${S3_ENDPOINT:-http://localhost:9000}" }
