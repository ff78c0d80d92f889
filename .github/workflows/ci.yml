# Sets up what docs/testing.md lists, and leaves the rest to .ci/run.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    container:
      # Debian 12, whose packages the tests unpack, with Python 3.11 and the C and C++ compilers.
      image: rust:1.95-bookworm
      # The tests kill servers, whose children something must reap.
      options: --init
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: apt-get update && apt-get install --yes --no-install-recommends default-jdk-headless maven python3-venv
      - run: rustup component add clippy rustfmt
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
