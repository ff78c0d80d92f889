source:
  file: { path: input.txt }
decode:
  text: {}
sinks:
  out:
    stdout: {}
