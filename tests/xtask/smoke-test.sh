#!/usr/bin/env bash
# Takes a new user's first steps with a built program, in an empty folder.
# Usage: smoke-test.sh PROGRAM [CACHE]    The cache of compiled connectors is an empty one by default.
set -euo pipefail

fail() {
    echo "smoke test: $1" >&2
    exit 1
}

program=$(realpath "$1")
records=$(wc -l <"$(dirname "$0")/../../configs/data/orders.txt")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
COFFERDAM_CACHE_DIR=$(realpath "${2:-$scratch/cache}")
export COFFERDAM_CACHE_DIR
mkdir "$scratch/work"
cd "$scratch/work"

"$program" init
"$program" run pipeline.yaml
"$program" cat out/lake >rows.jsonl
rows=$(wc -l <rows.jsonl)
((rows == records)) || fail "the quickstart's table has $rows rows, not $records"

"$program" connector new people --kind decoder
for file in connector.yaml pipeline.yaml Cargo.toml src/lib.rs cofferdam-sdk/rust/wit/0.1.0/worlds.wit; do
    [[ -s people/$file ]] || fail "the new connector lacks $file"
done
echo "smoke test: ok, $rows rows"
