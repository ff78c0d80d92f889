source:
  file: { path: input.bin }
decode:
  flatbuffers: { schema: note.fbs }
sinks:
  out:
    stdout: {}
