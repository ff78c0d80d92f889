version: 1
name: logfmt
language: python
roles: [decoder]
