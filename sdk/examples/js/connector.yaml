version: 1
name: mask
language: js
roles: [transform]
