"""Rewrites docs/pipeline.schema.json, and the tables of options in the pages under docs/."""

import argparse
import subprocess
import sys

from bench.__main__ import built, program
from bench.measure import BenchmarkFailed
from harness.system import say
from manual.pages import BadMarker, generated_files, printed_schema


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cargo xtask docs", description=__doc__)
    parser.add_argument("--binary", type=program, help="cofferdam; by default a debug build is made")
    return parser.parse_args()


def run(options: argparse.Namespace) -> None:
    schema = printed_schema(options.binary or built("--bin", "cofferdam"))
    for path, text in generated_files(schema).items():
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")
            say(f"wrote docs/{path.name}")


if __name__ == "__main__":
    try:
        run(parse_options())
    except (BadMarker, BenchmarkFailed, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
