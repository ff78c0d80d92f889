connectors:
  my_connector: { path: my_connector.wasm }
source:
  file: { path: input.txt }
decode:
  my_connector: { separator: "," }
sinks:
  out:
    stdout: {}
