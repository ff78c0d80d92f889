#!/usr/bin/env bash
# Packs a built program with its shell completions and the licences, and writes the archive's checksum beside it.
# Usage: archive.sh PROGRAM NOTICES TARGET FOLDER
set -euo pipefail

program=$1 notices=$2 target=$3 out=$4
version=$("$program" --version)
name="cofferdam-${version##* }-$target"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir -p "$scratch/$name/completions" "$out"
install -m 755 "$program" "$scratch/$name/cofferdam"
install -m 644 "$(dirname "$0")/../LICENSE" "$scratch/$name/"
install -m 644 "$notices" "$scratch/$name/THIRD-PARTY-NOTICES"
"$program" completions bash >"$scratch/$name/completions/cofferdam.bash"
"$program" completions zsh >"$scratch/$name/completions/_cofferdam"
"$program" completions fish >"$scratch/$name/completions/cofferdam.fish"

tar --create --gzip --owner=0 --group=0 --file "$out/$name.tar.gz" --directory "$scratch" "$name"
cd "$out"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
