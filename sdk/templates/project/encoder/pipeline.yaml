connectors:
  my_connector: { path: my_connector.wasm }
source:
  file: { path: input.jsonl, remember: false }
decode: json
sinks:
  out:
    stdout: {}
    encode:
      my_connector: { separator: "," }
