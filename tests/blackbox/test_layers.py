"""The host's modules depend on each other only as the table in docs/architecture.md says."""

import re
import subprocess
from collections import deque
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SOURCE = REPOSITORY / "host/src"
# The root declares it under `cfg(test)`, so the compiler keeps its hooks out of the product.
ONLY_IN_TESTS = "simulation"
# Every module returns the one error type, and one of its cases shows a line of a pipeline file.
EXCEPTIONS = ["error.rs uses spec::Diagnostic"]
TOKEN = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/
    | "(?P<quoted_path>(?:crate|super)(?:::\w+)+)"  # as in serde's attributes
    | b?r(?P<fence>\#*)".*?"(?P=fence) | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
    | (?P<code>\w+ | :: | \S)
    """,
    re.VERBOSE | re.DOTALL,
)


def tokens(text):
    """Words and punctuation, without comments and literals."""
    for match in TOKEN.finditer(text):
        if match["code"]:
            yield match["code"]
        elif match["quoted_path"]:
            yield from re.split("(::)", match["quoted_path"])


def take_paths(rest):
    """Consumes a path, and gives one for each leaf of a tree such as `a::{b, c::d}`."""
    word = rest.popleft()
    if word == "{":
        paths = []
        while rest[0] != "}":
            paths += take_paths(rest)
            while rest[0] not in (",", "}"):
                rest.popleft()
            if rest[0] == ",":
                rest.popleft()
        rest.popleft()
        return paths
    if rest and rest[0] == "::":
        rest.popleft()
        return [(word, *path) for path in take_paths(rest)]
    return [(word,)]


def paths_from_root(text, module):
    """Each path that starts with `crate` or `super` in a module's file, as the root would write it."""
    rest = deque(tokens(text))
    # For each open brace, the module that its content is in.
    scopes = [module]
    while rest:
        if rest[0] in ("crate", "super") and rest[1] == "::":
            for path in take_paths(rest):
                place = scopes[-1]
                for word in path:
                    place = () if word == "crate" else place[:-1] if word == "super" else (*place, word)
                yield place
            continue
        word = rest.popleft()
        if word == "mod" and rest[1] == "{":
            scopes.append((*scopes[-1], rest.popleft()))
            rest.popleft()
        elif word == "{":
            scopes.append(scopes[-1])
        elif word == "}":
            scopes.pop()


def read_sources():
    files = sorted(SOURCE.rglob("*.rs"))
    return {str(file.relative_to(SOURCE)): file.read_text() for file in files if file != SOURCE / "main.rs"}


def read_rows():
    """Each module's row in the table."""
    page = (REPOSITORY / "docs/architecture.md").read_text()
    [table] = re.findall(r"^\| module \|.*\n.*\n((?:\|.*\n?)+)", page, re.MULTILINE)
    cells = [line.split("|")[1] for line in table.splitlines()]
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)`", cell)}


def module_of(file):
    return tuple(part for part in file.removesuffix(".rs").split("/") if part != "mod")


def upward_uses(sources, rows):
    # A name that the root exports again belongs to the module that it comes from.
    exports = re.findall(r"^(?:pub\S* )?use (?:crate::)?([^;]+);", sources["lib.rs"], re.MULTILINE)
    homes = {path[-1]: path[0] for tree in exports for path in take_paths(deque(tokens(tree)))}
    found = set()
    for file, text in sources.items():
        module = module_of(file)
        if module[0] not in rows:
            continue
        for path in paths_from_root(text, module):
            used = homes.get(path[0], path[0])
            if used not in (module[0], ONLY_IN_TESTS) and rows.get(used, len(rows)) >= rows[module[0]]:
                found.add(f"{file} uses {'::'.join(path[:2])}")
    return sorted(found)


def test_the_table_names_each_module():
    assert {module_of(file)[0] for file in read_sources()} - {"lib"} == read_rows().keys()


def test_each_module_uses_only_those_above_it():
    sources = read_sources()
    assert f"#[cfg(test)]\nmod {ONLY_IN_TESTS};" in sources["lib.rs"]
    assert upward_uses(sources, read_rows()) == EXCEPTIONS


@pytest.mark.parametrize(
    ("file", "code", "used"),
    [
        ("spec/planted.rs", "use crate::serve::Daemon;", "serve::Daemon"),
        (
            "spec/planted.rs",
            "use crate::{\n Result as R,\n tenancy::{a, b},\n lake::{self},\n};",
            "lake::self",
        ),
        ("spec/planted.rs", "use crate::Engine;", "Engine"),
        ("spec/planted.rs", "use crate::*;", "*"),
        ("spec/planted.rs", "fn f() { super::super::flow::g::<u8>() }", "flow::g"),
        ("spec/planted/mod.rs", "use super::{Node, super::flow};", "flow"),
        ("spec/planted.rs", "mod a { use super::super::Node; } use super::super::flow;", "flow"),
        ("spec/planted.rs", "mod a { const C: char = '}'; use super::super::super::cli; }", "cli"),
        ("spec/planted.rs", 'const U: &str = "a://b"; use crate::cli; // crate::serve', "cli"),
        ("spec/planted.rs", '#[serde(with = "crate::cli::sizes")] struct S;', "cli::sizes"),
    ],
)
def test_a_planted_import_is_found(file, code, used):
    sources = {"lib.rs": (SOURCE / "lib.rs").read_text(), file: code}
    assert upward_uses(sources, read_rows()) == [f"{file} uses {used}"]


def test_the_host_links_no_guest():
    command = ["cargo", "tree", "--locked", "--package=cofferdam", "--edges=normal,build", "--prefix=none"]
    tree = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True, check=True).stdout
    folders = re.findall(rf"\({re.escape(str(REPOSITORY.resolve()))}/(.*?)\)", tree)
    assert set(folders) == {"host", "host/import", "sdk/data"}
