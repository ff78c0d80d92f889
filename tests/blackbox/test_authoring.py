"""From `connector new` to a running pipeline, in each language."""

import json
import shutil
import sys

import pytest

from blackbox import authors
from blackbox.authors import KINDS
from blackbox.program import json_lines
from blackbox.stages import STDOUT
from blackbox.strangers import REPOSITORY, UNRULY, from_lines
from harness.system import free_ports, running_server

ROWS = [{"id": 1, "name": "Ada"}, {"id": 2, "name": "Grace"}]
BUILT_INS = sorted(path.stem for path in (REPOSITORY / "host/builtin").glob("*.wasm"))


def runs_its_pipeline(cofferdam, project, kind):
    command = ["run", project / "pipeline.yaml", "--until-end"]
    if kind in ("source", "sink"):
        [port], log = free_ports(1), project / "server.log"
        cofferdam.variables["PORT"] = str(port)
        with running_server([sys.executable, str(project / "server.py")], log, port, cofferdam.variables):
            printed = cofferdam.spawn(*command).exits(0).stdout
        printed += "".join(line for line in log.read_text().splitlines(keepends=True) if line.startswith("{"))
    else:
        printed = cofferdam.spawn(*command).exits(0).stdout
    if kind == "encoder":
        assert printed == "1,Ada\n2,Grace\n"
    else:
        greeted = [{"id": row["id"], "text": f"Hello, {row['name']}"} for row in ROWS]
        assert json_lines(printed) == (greeted if kind == "transform" else ROWS)


def conforms(binary, component):
    report = authors.run(".", binary, "connector", "test", component)
    assert "0 failed" in report
    assert report.endswith("MB/s\n")
    return report


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_rust_project_passes_its_tests_and_runs(cofferdam, binary, tmp_path, kind):
    project = authors.new(binary, tmp_path, kind, "rust")
    assert "1 passed" in authors.run(project, *authors.TESTS["rust"])
    assert ", 0 skipped" in conforms(binary, authors.build(binary, project))
    runs_its_pipeline(cofferdam, project, kind)


@pytest.mark.parametrize(("language", "ending"), [("python", "py"), ("js", "js")])
def test_new_scripts_pass_their_tests_and_run(cofferdam, binary, tmp_path, language, ending):
    """Each build holds an interpreter, so the five projects' classes go into one."""
    projects = {kind: authors.new(binary, tmp_path, kind, language) for kind in KINDS}
    whole, entry = shutil.copytree(projects["sink"], tmp_path / "whole"), ""
    for kind, project in projects.items():
        report = authors.run(project, *authors.TESTS[language])
        assert "Ran 1 test" in report or "pass 1" in report
        shutil.copy(project / f"connector.{ending}", whole / f"my_{kind}.{ending}")
        entry += (
            f"from my_{kind} import *\n" if language == "python" else f'export * from "./my_{kind}.js";\n'
        )
    (whole / f"connector.{ending}").write_text(entry)
    settings = whole / "connector.yaml"
    settings.write_text(settings.read_text().replace("[sink]", json.dumps(KINDS)))
    component = authors.build(binary, whole)
    assert ", 0 skipped" in conforms(binary, component)
    for kind, project in projects.items():
        (project / f"my-{kind}.wasm").symlink_to(component)
        runs_its_pipeline(cofferdam, project, kind)


def example(binary, folder, language):
    component = authors.build(
        binary, shutil.copytree(REPOSITORY / "sdk/examples" / language, folder / language)
    )
    conforms(binary, component)
    return {"connectors": {component.stem: {"path": component}}, "sinks": STDOUT}


def test_the_python_example_decodes_logfmt(cofferdam, binary, tmp_path):
    lines = ['at=2026-03-01T10:30:00+01:00 msg="Å \\"b\\"" n=1 flag\r', "", "at=yesterday", "level=warn"]
    pipeline = {**example(binary, tmp_path, "python"), **from_lines(tmp_path, lines), "decode": "logfmt"}
    run = cofferdam.run({**pipeline, "on_error": "skip"}).says("line 3", "yesterday")
    assert run.rows == [
        {
            "at": "2026-03-01T09:30:00.000000Z",
            "level": None,
            "msg": 'Å "b"',
            "rest": {"n": "1", "flag": None},
        },
        {"at": None, "level": "warn", "msg": None, "rest": {}},
    ]


def test_the_javascript_example_masks_a_column(cofferdam, binary, tmp_path):
    source = {**from_lines(tmp_path, ['{"card": "1234 5678", "n": 9007199254740993}']), "decode": "json"}
    pipeline = {**example(binary, tmp_path, "js"), **source}
    run = cofferdam.run({**pipeline, "transform": [{"mask": {"columns": ["card"]}}]})
    assert run.rows == [{"card": "*****5678", "n": 9007199254740993}]
    cofferdam.run({**pipeline, "transform": [{"mask": {"columns": ["crad"]}}]}, status=1).says(
        "no text column `crad`"
    )


@pytest.mark.parametrize("name", BUILT_INS)
def test_every_built_in_conforms(binary, name):
    conforms(binary, name)


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("none", "sink: example: the sink broke the connector contract: it claims to have written"),
        ("drop_row", "transform: example: the transform broke the connector contract: 1 of 2 records"),
        ("wear_out", "transform: huge batch: the transform panicked"),
        ("reject_row", "transform: huge batch: record 1 of its example was rejected"),
    ],
)
def test_the_suite_finds_a_connectors_faults(cofferdam, tmp_path, fault, finding):
    (tmp_path / "example.json").write_text(json.dumps({"options": {"fault": fault}, "messages": ["a", "b"]}))
    assert (
        f"FAILED   {finding}"
        in cofferdam.spawn("connector", "test", UNRULY, "--example", "example.json").exits(1).stdout
    )


@pytest.mark.parametrize(
    ("language", "advice"), [("rust", "rustup target add"), ("python", "pip install"), ("js", "Node 20")]
)
def test_a_missing_toolchain_is_explained(cofferdam, binary, tmp_path, language, advice):
    project = authors.new(binary, tmp_path, "decoder", language)
    cofferdam.variables |= {"PATH": str(tmp_path / "nothing"), "COFFERDAM_CACHE_DIR": str(tmp_path / "cache")}
    cofferdam.spawn("connector", "build", project).exits(2).says(advice)


def test_a_name_cannot_lead_elsewhere_or_replace_anything(cofferdam, binary, tmp_path):
    project = authors.new(binary, tmp_path, "decoder", "js")
    for name, complaint in [
        ("my-decoder", "exists already"),
        ("json", "is taken"),
        ("a: b", "lower-case"),
        ("..", "lower-case"),
    ]:
        cofferdam.spawn("connector", "new", name, "--kind", "sink").exits(2).says(complaint)
    (project / "connector.yaml").write_text("version: 1\nname: ../escaped\nlanguage: js\nroles: [decoder]\n")
    cofferdam.spawn("connector", "build", project).exits(2).says("line 2", "lower-case")
    assert [path.name for path in tmp_path.iterdir()] == ["my-decoder"]
