"""Between columns in Arrow's layout and lists of cells.

A cell is None, a bool, a number, bytes, or a list of cells: a list's items, a struct's fields, or a map's
pairs.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from ._types import TIMED, Field

CODES = {
    **dict(zip(["int8", "int16", "int32", "int64"], "bhiq", strict=True)),
    **dict(zip(["uint8", "uint16", "uint32", "uint64"], "BHIQ", strict=True)),
    **dict.fromkeys(TIMED, "q"),
    "float32": "f",
    "float64": "d",
    "date": "i",
    "dictionary": "I",
}


@dataclass
class Column:
    length: int
    validity: bytes | None
    offsets: list[int]
    values: bytes


def width(field: Field) -> int | None:
    """Of the types whose cells are bytes of one length."""
    if field.kind == "decimal":
        return 16 if field.arguments[0] <= 38 else 32
    return field.arguments[0] if field.kind == "fixed_bytes" else 16 if field.kind == "uuid" else None


def _bits(packed: bytes, count: int) -> list[bool]:
    return [bool(packed[index >> 3] >> (index & 7) & 1) for index in range(count)]


def _pack(bits: list[bool]) -> bytes:
    digits = "".join("1" if bit else "0" for bit in reversed(bits))
    return int(digits or "0", 2).to_bytes((len(bits) + 7) // 8, "little")


def read(field: Field, columns: Iterator[Column]) -> list[Any]:
    """Takes the field's own column, and then its children's."""
    column = next(columns)
    count, values, size = column.length, column.values, width(field)
    children = [read(child, columns) for child in field.children]
    cells: list[Any]
    if field.kind in CODES:
        cells = list(struct.unpack_from(f"<{count}{CODES[field.kind]}", values))
    elif size is not None:
        cells = [values[row * size : (row + 1) * size] for row in range(count)]
    elif field.kind == "boolean":
        cells = _bits(values, count)
    elif field.kind == "null":
        cells = [None] * count
    elif field.kind == "struct":
        cells = list(zip(*children, strict=True)) if children else [()] * count
    else:
        whole: Sequence[Any] = children[0] if children else values
        if field.kind == "map":
            whole = list(zip(*children, strict=True))
        cells = [whole[start:end] for start, end in pairwise(column.offsets)]
    if column.validity is not None:
        cells = [
            cell if has else None for cell, has in zip(cells, _bits(column.validity, count), strict=True)
        ]
    if field.kind == "dictionary":
        # Under a null struct, an index may point past the dictionary.
        entries = dict(enumerate(children[0]))
        cells = [entries.get(index) for index in cells]
    return cells


def write(field: Field, cells: Sequence[Any]) -> list[Column]:
    """The field's own column, and then its children's. Under a null, a field that cannot be null is zero."""
    has_nulls = field.nullable and field.kind != "null" and None in cells
    column = Column(len(cells), _pack([cell is not None for cell in cells]) if has_nulls else None, [], b"")
    inner: Sequence[Any] = ()
    if field.kind in CODES:
        column.values = struct.pack(
            f"<{len(cells)}{CODES[field.kind]}", *(0 if c is None else c for c in cells)
        )
    elif (size := width(field)) is not None:
        column.values = b"".join(cell or bytes(size) for cell in cells)
    elif field.kind == "boolean":
        column.values = _pack([bool(cell) for cell in cells])
    elif field.kind == "struct":
        inner = [cell or [None] * len(field.children) for cell in cells]
    elif field.kind != "null":
        blank = b"null" if field.kind == "json" and not field.nullable else b""
        parts = [blank if cell is None else cell for cell in cells]
        column.offsets = [0, *accumulate(map(len, parts))]
        if field.children:
            inner = [[item] if field.kind == "list" else item for part in parts for item in part]
        else:
            column.values = b"".join(parts)
    columns = [column]
    for index, child in enumerate(field.children):
        columns += write(child, [entry[index] for entry in inner])
    return columns
