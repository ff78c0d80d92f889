"""What a stranger meets first: `init`, the help and the completions."""

import re
import shutil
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


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pos", "positions"),
        ("run --unt", "--until-end"),
        ("connector b", "build"),
        ("connector c", ""),
        ("shred --format p", "parquet"),
        ("shred --format c", ""),
    ],
)
def test_bash_completes(cofferdam, typed, offered):
    script = cofferdam.spawn("completions", "bash").exits(0).stdout
    words = ["cofferdam", *typed.split()]
    ask = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
    ask += f"; _cofferdam cofferdam {words[-1]} {words[-2]}"
    shell = subprocess.run(
        ["bash"], input=f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"', text=True, capture_output=True
    )
    assert shell.stdout.split() == offered.split()


def test_cat_fails_and_does_not_refuse_once_rows_are_out(cofferdam):
    (cofferdam.folder / "good.csv").write_text("id\n1\n")
    assert cofferdam.spawn("cat", "good.csv", "missing.csv").exits(1).rows == [{"id": 1}]
    cofferdam.spawn("cat", "missing.csv", "good.csv").exits(2)


def test_shred_refuses_a_format_that_it_does_not_write(cofferdam):
    arguments = "out", "-", "layout.avsc", 0, "-", 1, "input.txt"
    cofferdam.spawn("shred", *arguments, "--format", "csv").exits(2).says("Avro or Parquet")


def test_the_help_makes_the_folders_of_completions(cofferdam):
    shown = cofferdam.spawn("completions", "--help").exits(0).stdout
    assert len(re.findall(r"mkdir -p (\S+)\n  cofferdam completions \w+ > \1/", shown)) == 2


@pytest.mark.parametrize("command", ["check --connect", "run"])
def test_a_folder_that_cannot_hold_a_table_is_refused_before_reading(cofferdam, command):
    cofferdam.spawn("init", "x#y").exits(0)
    cofferdam.spawn(*command.split(), "x#y/pipeline.yaml").exits(2).says("without `?` or `#`")
    assert not (cofferdam.folder / "x#y/out").exists()


def test_a_renamed_demo_is_told_its_ways_out(cofferdam):
    cofferdam.spawn("init", "old").exits(0)
    cofferdam.spawn("run", "old/pipeline.yaml").exits(0)
    (cofferdam.folder / "old").rename(cofferdam.folder / "new")
    cofferdam.spawn("cat", "new/out/lake").exits(2).says("move it back", "delete")
    cofferdam.spawn("run", "new/pipeline.yaml").exits(2).says("move it back", "delete")

    shutil.rmtree(cofferdam.folder / "new/out/lake")
    cofferdam.spawn("run", "new/pipeline.yaml").exits(0)
    assert len(cofferdam.spawn("cat", "new/out/lake").exits(0).rows) == ORDERS


@pytest.mark.parametrize(("name", "first_line"), [("a.avsc", "Orders:"), ("a", "// a"), ("a", "```json")])
def test_a_layout_under_other_text_is_not_taken_for_a_copybook(cofferdam, name, first_line):
    cofferdam.spawn("init").exits(0)
    layout = (cofferdam.folder / "data/orders.avsc").read_text()
    (cofferdam.folder / name).write_text(f"{first_line}\n{layout}")
    cofferdam.spawn("cat", "data/orders.txt", "--layout", name).exits(2).says("which is JSON")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("sql: ", "sql:\u00a0", "no-break space (U+00A0)"),
        ("format: ", "format:\u00a0", "no-break space (U+00A0)"),
        ("layout: ", "layout\u200b: ", "invisible character (U+200B)"),
        ("sinks:", "on_error:\nsinks:", "`fail`, `skip` or `{ dead_letter: SINK }`"),
        ("sinks:", "connectors: { sql: { path: mine.wasm } }\nsinks:", "`cofferdam connector build`"),
    ],
)
def test_a_slip_in_the_first_pipeline_is_named(cofferdam, right, wrong, message):
    cofferdam.spawn("init").exits(0)
    file = cofferdam.folder / "pipeline.yaml"
    file.write_text(file.read_text().replace(right, wrong), encoding="utf-8")
    cofferdam.spawn("check", file).exits(2).says(message)


def test_cat_refuses_a_file_in_another_format(cofferdam):
    cofferdam.spawn("init").exits(0)
    cofferdam.spawn("cat", "data/orders.txt").exits(2).says("`--layout`").hides("--encode")


def test_cat_does_not_advise_a_flag_that_was_given(cofferdam):
    cofferdam.spawn("init").exits(0)
    (cofferdam.folder / "bad.txt").write_text("bad\n")
    run = cofferdam.spawn("cat", "bad.txt", "--layout", "data/orders.avsc")
    run.exits(1).says("--decode").hides("--layout")
