source:
  file: { path: input.bin }
decode:
  flatbuffers: { schema: order.fbs }
sinks:
  out:
    stdout: {}
