"""Avro container files, as fastavro reads and writes them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import fastavro


def data_files(folder: Path) -> list[Path]:
    """What a reader's glob finds, in any subfolder: a staged file with this ending would be a fault."""
    return sorted(folder.rglob("*.avro"))


def read(paths: Iterable[Path]) -> list[Any]:
    rows: list[Any] = []
    for path in paths:
        with path.open("rb") as file:
            rows += fastavro.reader(file)
    return rows


def codec(path: Path) -> str:
    with path.open("rb") as file:
        return str(fastavro.reader(file).codec)


def write(path: Path, schema: Any, rows: Iterable[Any], codec: str = "null") -> None:
    with path.open("wb") as file:
        fastavro.writer(file, schema, rows, codec=codec)
