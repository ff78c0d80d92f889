connectors:
  my_connector: { path: my_connector.wasm }
source:
  file: { path: input.jsonl, remember: false }
decode: json
transform:
  - my_connector: { greeting: Hello }
sinks:
  out:
    stdout: {}
