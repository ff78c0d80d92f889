# Sends a fixed-width file to Iggy as Confluent-framed Avro, partitioned by city.
# `cargo xtask services` starts a server that has this topic, and prints the variables.
source:
  file: { path: data/orders.txt }
decode:
  fixed_width: { layout: data/orders.avsc }
sinks:
  orders:
    iggy:
      address: ${IGGY_ADDRESS:-localhost:8090}
      username: ${IGGY_USERNAME:-iggy}
      password: ${IGGY_PASSWORD:-iggy}
      stream: shop
      topic: orders
      key: city
      headers: { paid: paid }
    encode:
      avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
