source:
  file: { path: input.bin }
decode:
  raw: {}
sinks:
  out:
    stdout: {}
