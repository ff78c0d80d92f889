# First run `python3 server.py`.
connectors:
  my_connector: { path: my_connector.wasm }
source:
  file: { path: input.jsonl, remember: false }
decode: json
sinks:
  out:
    my_connector: { url: "http://127.0.0.1:${PORT:-8000}/rows" }
    allow:
      hosts: ["http://127.0.0.1:${PORT:-8000}"]
