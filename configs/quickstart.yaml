# Takes a fixed-width file through SQL to an Iceberg table, with no server.
# `cofferdam cat` prints the table, given the folder out/lake beside this file.
source:
  file: { path: data/orders.txt }
decode:
  fixed_width: { layout: data/orders.avsc }
transform:
  - sql: SELECT *, quantity * price AS total FROM input
sinks:
  lake:
    object_store: { url: out/lake, format: iceberg, table: shop.orders, partition_by: [month(placed_at)] }
