"""The manual's tables of options, and its JSON Schema, are what the binary gives."""

import json

import pytest

from manual.options import connectors, table
from manual.pages import BadMarker, generated_files, marked, printed_schema, with_tables

# These have no page of their own. The reference for pipeline files describes them.
WITHOUT_A_PAGE = {"source.file", "sink.files"}
TEXT = {"$ref": "#/definitions/text"}
NULL = {"type": "null"}
BOOLEAN = {"type": ["boolean", "string"], "pattern": "^(true|false)$"}
EDGE = {"type": ["object"], "required": ["at"], "properties": {"at": {"description": "Where.", **TEXT}}}
ACME = {
    "required": ["url"],
    "properties": {
        "url": {"description": "One address,\nor `a|b`.", "anyOf": [TEXT, {"type": "array", "items": TEXT}]},
        "mode": {
            "description": "How. Default: `a.b`.",
            "anyOf": [{"enum": ["a.b", "1", 1, None]}, {"$ref": "#/definitions/variable"}],
        },
        "strict": {"description": "Whether.", "default": False, **BOOLEAN},
        "nulls": {"description": "`keep` (the default) or `drop`.", "anyOf": [TEXT, NULL]},
        "first": {"description": "An edge.", "anyOf": [{"anyOf": [EDGE, BOOLEAN]}, NULL]},
        "others": {"description": "More.", "default": [], "type": ["array"], "items": EDGE},
    },
}
ACME_TABLE = r"""| option | type | default | meaning |
|---|---|---|---|
| `url` | text or list of text | required | One address, or `a\|b`. |
| `mode` | `a.b`, `1` | `a.b` | How. |
| `strict` | boolean | `false` | Whether. |
| `nulls` | text | `keep` | `keep` (the default) or `drop`. |
| `first` | object or boolean |  | An edge. |
| `first.at` | text | required | Where. |
| `others` | list of object |  | More. |
| `others[].*` |  |  | As `first.*`. |
"""
OPEN, CLOSE = "<!-- options: sink.acme -->\n", "<!-- /options -->\n"


@pytest.fixture(scope="module")
def schema(binary):
    return printed_schema(binary)


@pytest.fixture(scope="module")
def definitions(schema):
    return json.loads(schema)["definitions"]


def test_the_manual_is_what_the_binary_gives(schema):
    stale = [
        path.name
        for path, text in generated_files(schema).items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    ]
    assert not stale, "run `cargo xtask docs`"


def test_each_role_with_options_has_a_table(schema, definitions):
    def shown_as(connector):
        """Two roles of one connector may share a table."""
        return connector.partition(".")[2], table(connector, definitions)

    shown = {shown_as(connector) for text in generated_files(schema).values() for connector in marked(text)}
    assert {"decoder.avro", "sink.kafka"} <= set(connectors(definitions))
    assert {each for each in connectors(definitions) if shown_as(each) not in shown} <= WITHOUT_A_PAGE


def test_each_option_has_a_meaning(definitions):
    rows = [(each, row) for each in connectors(definitions) for row in table(each, definitions).splitlines()]
    assert [(each, row) for each, row in rows if row.endswith("|  |")] == []


def test_a_table_has_nested_options_but_none_that_the_host_sets(definitions):
    clickhouse = table("sink.clickhouse", definitions)
    assert "| `create_table.engine` | text |" in clickhouse
    assert "| `exactly_once` |" not in clickhouse


def test_only_what_lies_between_the_markers_is_rewritten():
    page = with_tables(f"Before.\n\n{OPEN}| stale |\n{CLOSE}\nAfter.\n", {"sink.acme": ACME})
    assert page == f"Before.\n\n{OPEN}\n{ACME_TABLE}\n{CLOSE}\nAfter.\n"
    assert with_tables(page, {"sink.acme": ACME}) == page


@pytest.mark.parametrize(
    "page",
    [OPEN, CLOSE, f"{OPEN}Prose.\n{CLOSE}", OPEN + OPEN + CLOSE, OPEN.replace("sink", "source") + CLOSE],
    ids=["not closed", "not opened", "around prose", "opened twice", "another role"],
)
def test_a_bad_marker_is_refused(page):
    with pytest.raises(BadMarker):
        with_tables(page, {"sink.acme": ACME})
