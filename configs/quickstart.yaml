# Takes a fixed-width file through SQL to an Iceberg table, with no server. To see the result:
#   cargo run --release -- cat configs/out/lake
source:
  file: { path: data/orders.txt }
decode:
  fixed_width: { layout: data/orders.avsc }
transform:
  - sql: SELECT *, quantity * price AS total FROM input
sinks:
  lake:
    object_store: { url: out/lake, format: iceberg, table: shop.orders, partition_by: [month(placed_at)] }
