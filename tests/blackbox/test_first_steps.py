"""What a stranger meets first: `init`, the help and the completions."""

import re
import subprocess
from pathlib import Path

import pytest

ORDERS = len((Path(__file__).parents[2] / "configs/data/orders.txt").read_bytes().splitlines())


def test_init_writes_a_pipeline_that_runs_as_it_says(cofferdam):
    advice = cofferdam.spawn("init").exits(0).stdout
    *_, last = (
        cofferdam.spawn(*line.split()).exits(0) for line in re.findall(r"^  cofferdam (.*)", advice, re.M)
    )
    assert len(last.rows) == ORDERS
    assert all(row["total"] == row["quantity"] * row["price"] for row in last.rows)


def test_init_makes_its_folder_and_replaces_nothing(cofferdam):
    cofferdam.spawn("init", "new/demo").exits(0)
    cofferdam.spawn("check", "new/demo/pipeline.yaml").exits(0)

    (cofferdam.folder / "data").mkdir()
    (cofferdam.folder / "data/orders.avsc").write_text("mine")
    cofferdam.spawn("init").exits(2).says("orders.avsc exists")
    assert (cofferdam.folder / "data/orders.avsc").read_text() == "mine"
    assert not (cofferdam.folder / "pipeline.yaml").exists()


@pytest.mark.parametrize("command", ["run", "positions set", "connector new", "status"])
def test_the_help_has_examples(cofferdam, command):
    shown = cofferdam.spawn(*command.split(), "--help").exits(0).stdout
    assert f"Examples:\n  cofferdam {command}" in shown


@pytest.mark.parametrize(("typed", "offered"), [("pos", "positions"), ("run --unt", "--until-end")])
def test_bash_completes(cofferdam, typed, offered):
    script = cofferdam.spawn("completions", "bash").exits(0).stdout
    words = ["cofferdam", *typed.split()]
    ask = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
    ask += f"; _cofferdam cofferdam {words[-1]} {words[-2]}"
    shell = subprocess.run(
        ["bash"], input=f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"', text=True, capture_output=True
    )
    assert shell.stdout.split() == [offered]


def test_cat_fails_and_does_not_refuse_once_rows_are_out(cofferdam):
    (cofferdam.folder / "good.csv").write_text("id\n1\n")
    assert cofferdam.spawn("cat", "good.csv", "missing.csv").exits(1).rows == [{"id": 1}]
    cofferdam.spawn("cat", "missing.csv", "good.csv").exits(2)


def test_shred_refuses_a_format_that_it_does_not_write(cofferdam):
    arguments = "out", "-", "layout.avsc", 0, "-", 1, "input.txt"
    cofferdam.spawn("shred", *arguments, "--format", "csv").exits(2).says("Avro or Parquet")
