version: 1
name: script
language: js
roles: [transform, sink]
capabilities: [socket]
