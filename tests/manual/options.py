"""One connector's options as a Markdown table. Those that the host sets are not in the schema."""

import json
import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

Schema = dict[str, Any]
Definitions = dict[str, Schema]

# Shared definitions that have one word here, and no rows for what is inside them.
_WORDS = {
    "text": "text",
    "duration": "duration",
    "size": "size",
    "encoder": "encoder",
    "tls": "object",
    "registry": "[registry](avro.md#the-registry)",
}
# The schema has a default only where Rust can serialize it. The others are in the descriptions.
_CLOSING_DEFAULT = re.compile(r"(?<=\.) (?:Default:|The default is) ((?:`[^`]*`|[^`.;])+)\.$")
_MENTIONED_DEFAULT = re.compile(r"(`[^`]+`) \(the default[);]|The default is (`[^`]+`)[.;]")


def connectors(definitions: Definitions) -> list[str]:
    """The `ROLE.NAME` of all that have options."""
    return [name for name, schema in definitions.items() if "." in name and schema.get("properties")]


def table(connector: str, definitions: Definitions) -> str:
    rows = [["option", "type", "default", "meaning"], *_rows("", definitions[connector], definitions)]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows]
    return "".join([lines[0], "|---|---|---|---|\n", *lines[1:]])


def _rows(prefix: str, parent: Schema, definitions: Definitions) -> Iterator[list[str]]:
    described: dict[str, str] = {}
    for name, option in parent["properties"].items():
        path = prefix + name
        default, meaning = _default_and_meaning(option)
        is_required = name in parent.get("required", [])
        yield [f"`{path}`", _type(option, definitions), "required" if is_required else default, meaning]
        for inner_prefix, inner in _objects(path, option, definitions):
            first = described.setdefault(json.dumps(inner["properties"]), inner_prefix)
            if first == inner_prefix:
                yield from _rows(inner_prefix, inner, definitions)
            else:
                yield [f"`{inner_prefix}*`", "", "", f"As `{first}*`."]


def _default_and_meaning(option: Schema) -> tuple[str, str]:
    meaning = " ".join(option.get("description", "").split())
    if closing := _CLOSING_DEFAULT.search(meaning):
        return closing[1], meaning[: closing.start()]
    if (value := option.get("default")) not in (None, "", [], {}):
        return _code(value), meaning
    if mentioned := _MENTIONED_DEFAULT.search(meaning):
        return mentioned[1] or mentioned[2], meaning
    return "", meaning


def _forms(schema: Schema, definitions: Definitions) -> Iterator[Schema | str]:
    """Each way to write a value: a schema without branches, or the word for a shared definition."""
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/definitions/")
        if name in _WORDS:
            yield _WORDS[name]
        elif name != "variable":
            yield from _forms(reduce(getitem, name.split("/"), definitions), definitions)
    elif branches := schema.get("anyOf") or schema.get("allOf"):
        for branch in branches:
            yield from _forms(branch, definitions)
    else:
        yield schema


def _objects(path: str, schema: Schema, definitions: Definitions) -> Iterator[tuple[str, Schema]]:
    """The forms that have keys of their own, each with what stands before those keys."""
    for form in _forms(schema, definitions):
        if isinstance(form, str):
            continue
        if form.get("properties"):
            yield f"{path}.", form
        if "items" in form:
            yield from _objects(f"{path}[]", form["items"], definitions)


def _type(schema: Schema, definitions: Definitions) -> str:
    choices: list[str] = []
    words: list[str] = []
    for form in _forms(schema, definitions):
        if isinstance(form, str):
            words.append(form)
        elif "enum" in form:
            choices += [_code(choice) for choice in form["enum"] if isinstance(choice, str)]
        else:
            words += _type_names(form, definitions)
    return " or ".join(dict.fromkeys(filter(None, [", ".join(dict.fromkeys(choices)), *words])))


def _type_names(form: Schema, definitions: Definitions) -> list[str]:
    listed = form.get("type", [])
    types = [listed] if isinstance(listed, str) else listed
    # For editors, the schema lets a quoted number or boolean pass by a pattern, and any scalar pass for text.
    spellings = {"string"} if "pattern" in form else {"number", "boolean"} if "string" in types else set()
    items = _type(form["items"], definitions) if "items" in form else ""
    names = {
        "string": "text",
        "array": f"list of {items}" if items else "list",
        "object": "object" if form.get("properties") else "map",
    }
    return [names.get(name, name) for name in types if name != "null" and name not in spellings]


def _code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
