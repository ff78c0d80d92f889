"""Finds the markers in the pages, and puts a table between each pair."""

import json
import re
import subprocess
from pathlib import Path

from manual.options import Definitions, connectors, table

DOCS = Path(__file__).parents[2] / "docs"
_MARKER = re.compile(r"^<!-- */?options\b", re.MULTILINE)
# Only a table may lie between the two, so that a forgotten marker cannot cost a page its prose.
_PAIR = re.compile(r"^<!-- options: (\S+) -->\n(?:\|.*\n|\n)*<!-- /options -->$", re.MULTILINE)


class BadMarker(Exception):
    """A page's marker has no partner, or names no connector."""


def printed_schema(binary: Path) -> str:
    return subprocess.run([binary, "schema"], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def generated_files(schema: str) -> dict[Path, str]:
    """What each file should hold."""
    definitions = json.loads(schema)["definitions"]
    files = {DOCS / "pipeline.schema.json": schema}
    for page in sorted(DOCS.glob("*.md")):
        try:
            files[page] = with_tables(page.read_text(encoding="utf-8"), definitions)
        except BadMarker as error:
            raise BadMarker(f"docs/{page.name}: {error}") from None
    return files


def marked(page: str) -> list[str]:
    """The `ROLE.NAME` of each pair of markers."""
    return [pair[1] for pair in _PAIR.finditer(page)]


def with_tables(page: str, definitions: Definitions) -> str:
    def filled(pair: re.Match[str]) -> str:
        if pair[1] not in connectors(definitions):
            raise BadMarker(f"`{pair[1]}` is not the ROLE.NAME of a connector that has options")
        return f"<!-- options: {pair[1]} -->\n\n{table(pair[1], definitions)}\n<!-- /options -->"

    if len(_MARKER.findall(page)) != 2 * len(marked(page)):
        raise BadMarker("`<!-- options: ROLE.NAME -->` and `<!-- /options -->` must enclose only a table")
    return _PAIR.sub(filled, page)
