"""Column types, as pipeline files spell them."""

import re
from dataclasses import dataclass, replace

from ._errors import Fatal
from ._roles import Columns

UNITS = ["s", "ms", "us", "ns"]
TIMED = ("time", "timestamp", "local_timestamp")
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_PLAIN = ["null", "boolean", *_INTEGERS, "float32", "float64", "text", "json", "bytes", "uuid", "date"]
_TOKEN = re.compile(r'"(?:[^"]|"")*"|\w+|\S')


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    nullable: bool = True
    # A decimal's precision and scale, a width in bytes, or an index into `UNITS`.
    arguments: tuple[int, ...] = ()
    children: tuple["Field", ...] = ()
    id: int | None = None
    metadata: tuple[tuple[str, str], ...] = ()

    def plain(self) -> "Field":
        """With each dictionary as its values."""
        if self.kind == "dictionary":
            values = self.children[0].plain()
            return replace(self, kind=values.kind, arguments=values.arguments, children=values.children)
        return replace(self, children=tuple(child.plain() for child in self.children))

    def spell(self) -> str:
        field = self.plain()
        text = field.kind
        if field.kind == "struct":
            names = ['"' + child.name.replace('"', '""') + '": ' for child in field.children]
            text += f"<{', '.join(name + c.spell() for name, c in zip(names, field.children, strict=True))}>"
        elif field.children:
            text += f"<{', '.join(child.spell() for child in field.children)}>"
        elif field.kind in TIMED:
            text += f"({UNITS[field.arguments[0]]})"
        elif field.arguments:
            text += f"({','.join(map(str, field.arguments))})"
        return text if field.nullable else f"{text} not null"


def spell(row: Field) -> Columns:
    return {field.name: field.spell() for field in row.children}


def parse(columns: Columns) -> Field:
    """A row is a struct."""
    fields = []
    for name, text in columns.items():
        tokens = ["", *reversed(_TOKEN.findall(text))]
        try:
            fields.append(_field(name, tokens))
            _require(tokens, "")
        except (ValueError, IndexError):
            raise Fatal(f"the column `{name}` has the type `{text}`, which is not valid") from None
    return Field("", "struct", False, children=tuple(fields))


def _take(tokens: list[str], token: str) -> bool:
    return tokens[-1].lower() == token and tokens.pop() is not None


def _require(tokens: list[str], token: str) -> None:
    if not _take(tokens, token):
        raise ValueError(token)


def _field(name: str, tokens: list[str]) -> Field:
    kind = tokens.pop().lower()
    arguments: list[int] = []
    children: list[Field] = []
    if kind in TIMED:
        arguments = [UNITS.index("us")]
    if kind in (*TIMED, "decimal", "fixed_bytes") and _take(tokens, "("):
        arguments = [UNITS.index(tokens.pop()) if kind in TIMED else int(tokens.pop())]
        if kind == "decimal":
            arguments.append(int(tokens.pop()) if _take(tokens, ",") else 0)
        _require(tokens, ")")
    elif kind in ("list", "map", "struct"):
        _require(tokens, "<")
        children = _children(kind, tokens)
        _require(tokens, ">")
    elif kind not in (*_PLAIN, *TIMED):
        raise ValueError(kind)
    if is_required := _take(tokens, "not"):
        _require(tokens, "null")
    return Field(name, kind, not is_required, tuple(arguments), tuple(children))


def _children(kind: str, tokens: list[str]) -> list[Field]:
    if kind == "list":
        return [_field("item", tokens)]
    if kind == "map":
        key = replace(_field("key", tokens), nullable=False)
        _require(tokens, ",")
        return [key, _field("value", tokens)]
    children: list[Field] = []
    while tokens[-1] != ">" and (not children or _take(tokens, ",")):
        name = tokens.pop()
        _take(tokens, ":")
        children.append(_field(name[1:-1].replace('""', '"') if name.startswith('"') else name, tokens))
    return children
