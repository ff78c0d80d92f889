source:
  file: { path: input.bin }
decode:
  flatbuffers: { schema: order.bfbs }
sinks:
  out:
    stdout: {}
