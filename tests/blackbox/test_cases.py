"""Runs each folder of `tests/cases`: a pipeline, its input, and the rows or the error to expect."""

import re
import shutil
from pathlib import Path

import pytest

from blackbox.program import json_lines

CASES = sorted(path.parent for path in Path(__file__).parents[1].glob("cases/*/pipeline.yaml"))
CLOCK = re.compile(r"((?:\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d)(\.\d+)?(Z?)")


def by_value(value):
    """Null-valued keys and the trailing zeros of fractional seconds do not count. True is not 1."""
    match value:
        case dict():
            return {key: by_value(item) for key, item in value.items() if item is not None}
        case list():
            return [by_value(item) for item in value]
        case bool():
            return "boolean", value
        case str() if clock := CLOCK.fullmatch(value):
            return clock[1] + (clock[2] or "").rstrip("0").rstrip(".") + clock[3]
    return value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(cofferdam, case):
    shutil.copytree(case, cofferdam.folder, ignore=shutil.ignore_patterns("expected.*"), dirs_exist_ok=True)
    run = cofferdam.spawn("run", "pipeline.yaml")
    if (case / "expected.error").exists():
        run.exits(1, 2).says(*(case / "expected.error").read_text(encoding="utf-8").splitlines())
    else:
        expected = json_lines((case / "expected.jsonl").read_text(encoding="utf-8"))
        assert by_value(run.exits(0).rows) == by_value(expected)
