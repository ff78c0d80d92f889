source:
  file: { path: input.txt }
decode:
  text: { column: line }
sinks:
  out:
    stdout: {}
