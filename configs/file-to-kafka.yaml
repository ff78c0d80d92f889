# Sends a fixed-width file to Kafka as Confluent-framed Avro, keyed by city.
# `cargo xtask services` starts a broker and a registry, and prints the two variables.
source:
  file: { path: data/orders.txt }
decode:
  fixed_width: { layout: data/orders.avsc }
sinks:
  orders:
    kafka:
      brokers: ${KAFKA_BROKERS:-localhost:9092}
      topic: orders
      key: city
      headers: { paid: paid }
    encode:
      avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
