"""Between cells and the values that authors see. What a column cannot hold exactly is rejected."""

import json
import struct
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._columns import CODES, width
from ._errors import Reject
from ._json import to_json
from ._types import TIMED, Field

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MAX_DIGITS = 76


def reader(field: Field) -> Convert:
    convert = _reader(field)
    return (lambda cell: None if cell is None else convert(cell)) if field.nullable else convert


def _reader(field: Field) -> Convert:
    children, names = [reader(child) for child in field.children], [child.name for child in field.children]
    match field.kind:
        case "text" | "json":
            return bytes.decode
        case "uuid":
            return lambda cell: UUID(bytes=cell)
        case "decimal":
            return lambda cell: Decimal(
                f"{int.from_bytes(cell, 'little', signed=True)}e-{field.arguments[1]}"
            )
        case "date" | "time" | "timestamp" | "local_timestamp":
            return lambda cell: _moment(field, cell)
        case "dictionary":
            return children[0]
        case "list":
            return lambda cell: list(map(children[0], cell))
        case "map":
            return lambda cell: _mapping([(children[0](key), children[1](value)) for key, value in cell])
        case "struct":
            return lambda cell: {name: read(c) for name, read, c in zip(names, children, cell, strict=True)}
    return lambda cell: cell


def _mapping(pairs: list[tuple[Any, Any]]) -> object:
    """Stays a list of pairs if a dict would lose any."""
    try:
        mapping = dict(pairs)
    except TypeError:
        return pairs
    return mapping if len(mapping) == len(pairs) else pairs


def _moment(field: Field, count: int) -> object:
    """Stays a count if `datetime` cannot hold it, as with nanoseconds."""
    try:
        if field.kind == "date":
            return _EPOCH.date() + timedelta(days=count)
        if field.arguments[0] == 3:
            return count
        moment = _EPOCH + _MICROSECOND * (count * 1000 ** (2 - field.arguments[0]))
    except OverflowError:
        return count
    if field.kind == "time":
        return moment.time()
    return moment.replace(tzinfo=UTC) if field.kind == "timestamp" else moment


def writer(field: Field) -> Convert:
    convert = _writer(field)

    def write(value: object) -> object:
        try:
            if value is None and field.nullable:
                return None
            return convert(value)
        except Reject as inner:
            raise Reject(inner.reason, ".".join(filter(None, [field.name, inner.column])) or None) from None
        except (TypeError, ValueError, ArithmeticError, struct.error):
            wanted = field.spell() if field.name else "a row, which is a dict"
            raise Reject(f"{value!r:.200} does not fit {wanted}", field.name or None) from None

    return write


def _expect(value: Any, *types: type, holds: bool = True) -> Any:
    if not holds or not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        raise TypeError
    return value


def _writer(field: Field) -> Convert:
    children, names = [writer(child) for child in field.children], [child.name for child in field.children]
    match field.kind:
        case "boolean":
            return lambda value: _expect(value, bool)
        case "text":
            return str.encode
        case "json":
            return _document
        case "bytes":
            return lambda value: bytes(_expect(value, bytes, bytearray))
        case "fixed_bytes":
            return lambda value: bytes(_expect(value, bytes, bytearray, holds=len(value) == width(field)))
        case "uuid":
            return lambda value: UUID(str(_expect(value, UUID, str))).bytes
        case "decimal":
            return lambda value: _unscaled(field, Decimal(_expect(value, Decimal, int, str)))
        case "list":
            return lambda value: list(map(children[0], _expect(value, list, tuple)))
        case "map":
            return lambda value: [
                (children[0](key), children[1](item))
                for pair in (value.items() if isinstance(value, Mapping) else _expect(value, list))
                for key, item in [_expect(pair, tuple, list)]
            ]
        case "struct":
            known = set(names)

            def cells(value: Any) -> list[Any]:
                if not known.issuperset(_expect(value, dict)):
                    raise Reject("it is not among the declared columns", min(map(str, value.keys() - known)))
                return [write(value.get(name)) for name, write in zip(names, children, strict=True)]

            return cells
        case "null":
            return _expect
    return _number(field)


def _number(field: Field) -> Convert:
    layout, is_moment = struct.Struct(f"<{CODES[field.kind]}"), field.kind in (*TIMED, "date")
    types = (int, float) if field.kind.startswith("float") else (int,)

    def convert(value: Any) -> Any:
        number = _count(field, value) if is_moment and not isinstance(value, int) else value
        stored = layout.unpack(layout.pack(_expect(number, *types)))[0]
        if isinstance(number, int) and stored != number:
            raise ValueError
        if field.kind == "time" and not 0 <= number < 86_400 * 1000 ** field.arguments[0]:
            raise ValueError
        return number

    return convert


def _count(field: Field, value: Any) -> int:
    if field.kind == "date":
        return int((_expect(value, date, holds=not isinstance(value, datetime)) - _EPOCH.date()).days)
    if field.kind == "time":
        value = datetime.combine(_EPOCH, _expect(value, time))
    # A time with a zone and one without cannot be subtracted, which refuses the wrong kind.
    since = _expect(value, datetime) - (_EPOCH.replace(tzinfo=UTC) if field.kind == "timestamp" else _EPOCH)
    count, rest = divmod(since // _MICROSECOND * 1000 ** field.arguments[0], 10**6)
    return int(_expect(count, int, holds=rest == 0))


def _unscaled(field: Field, value: Decimal) -> bytes:
    (precision, scale), size = field.arguments, width(field) or 0
    numerator, denominator = _expect(
        value, Decimal, holds=abs(value.adjusted()) <= _MAX_DIGITS
    ).as_integer_ratio()
    unscaled, rest = divmod(numerator * 10**scale, denominator)
    _expect(unscaled, int, holds=rest == 0 and abs(unscaled) < 10**precision)
    return int(unscaled).to_bytes(size, "little", signed=True)


def _document(value: object) -> bytes:
    """Text is the document itself."""
    text = value if isinstance(value, str) else to_json(_expect(value, object, bool, holds=value is not None))
    json.loads(text, parse_constant=_expect, parse_int=str)
    return text.encode()
