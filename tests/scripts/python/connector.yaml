version: 1
name: script
language: python
roles: [transform, sink]
capabilities: [socket]
