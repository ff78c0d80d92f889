# Loads the topic that file-to-iggy.yaml fills into a table, which it creates.
# It runs until it is stopped; add --until-end to stop at the topic's present end.
source:
  iggy:
    address: ${IGGY_ADDRESS:-localhost:8090}
    username: ${IGGY_USERNAME:-iggy}
    password: ${IGGY_PASSWORD:-iggy}
    stream: shop
    topics: [orders]
decode:
  avro: { registry: "${REGISTRY_URL:-http://localhost:8081}" }
sinks:
  warehouse:
    clickhouse: { url: "${CLICKHOUSE_URL:-http://localhost:8123}", table: orders, create_table: true }
    batch: { max_wait: 500ms }
