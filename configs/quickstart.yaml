# Turns a fixed-width file into Avro files. To see the result:
#   cargo run --release -- cat configs/out/orders
source:
  file: { path: data/orders.txt }
decode:
  fixed_width: { layout: data/orders.avsc }
sinks:
  avro_files:
    object_store: { url: out/orders, format: avro }
