# Turns each batch of sensor events into rows of a ClickHouse table. sensors-to-kafka.yaml fills the topic.
# It runs until it is stopped; add --until-end to stop at the topic's present end.
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [sensor-batches]
decode:
  avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
transform:
  - sql: |
      SELECT batch_id, e.seq AS event_seq, sensor, coalesce(region, '') AS region,
             upper(e.name) AS name_upper, e.unit, e.value,
             e.value * 1000 // (e.seq + 1) AS value_scaled, e.quality, e.tags,
             epoch_ms(batch_ts_ms) AS batch_ts, make_timestamp(send_ts_us) AS send_ts
      FROM input, UNNEST(events) AS t(e)
      WHERE e.unit <> 'drop' AND (e.quality IS NULL OR e.quality >= 0.2)
sinks:
  warehouse:
    clickhouse:
      url: ${CLICKHOUSE_URL:-http://localhost:8123}
      table: sensor_events
      create_table:
        order_by: [sensor, batch_ts, batch_id, event_seq]
    batch: { max_rows: 262144, max_wait: 500ms }
