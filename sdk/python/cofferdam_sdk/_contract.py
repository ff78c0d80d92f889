"""Between the SDK's types and the contract's. It can be imported only while a component is built."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from pathlib import PurePosixPath
from typing import Any

from componentize_py_types import Err
from wit_world import imports
from wit_world.imports import log, schemas, types

from . import _columns, _values
from ._drive import Outcome
from ._errors import BadOption, Fatal, Reject, Retry
from ._roles import Row
from ._types import TIMED, Field
from .host import Request, Response

BYTES = Field("value", "bytes")


def guarded(call: Callable[..., Any]) -> Callable[..., Any]:
    """Turns exceptions into the contract's errors, or into a crash with a backtrace."""

    @wraps(call)
    def guard(*arguments: object) -> object:
        try:
            return call(*arguments)
        except Err:
            raise
        except Retry as error:
            raise Err(types.Error_Retry(str(error))) from None
        except Fatal as error:
            raise Err(types.Error_Fatal(str(error))) from None
        except Reject as error:
            advice = "this `Reject` names no record; a sink returns its rejects by index"
            raise Err(types.Error_Fatal(f"{error} ({advice})")) from None
        except BadOption as error:
            raise Err(types.Error_BadOption(types.OptionError([error.name], str(error)))) from None
        except Exception as error:
            walked = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            frames = [
                f"\nin {code.co_qualname} ({PurePosixPath(code.co_filename).name}, line {line})"
                for code, line in walked
                if "cofferdam_sdk" not in code.co_filename
            ]
            hint = "; import it at the top of the module" if isinstance(error, ImportError) else ""
            backtrace = "".join(reversed(frames)) or "\nin the SDK, with what the connector gave it"
            log.log(log.Level.PANIC, f"{type(error).__name__}: {error}{hint}{backtrace}")
            raise

    return guard


def _call(capability: str, function: str, *arguments: object) -> Any:
    try:
        return getattr(_capability(capability), function)(*arguments)
    except Err as error:
        raise (Retry if isinstance(error.value, types.Error_Retry) else Fatal)(error.value.value) from None


def _capability(name: str) -> Any:
    if not hasattr(imports, name):
        raise Fatal(f"add `{name}` to `capabilities` in connector.yaml")
    return getattr(imports, name)


class RealHost:
    def http(self, request: Request) -> Response:
        sent = _capability("http").Request(
            request.method, request.url, [*request.headers.items()], request.body
        )
        reply, headers = _call("http", "send", sent), dict[str, str]()
        for name, value in reply.headers:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return Response(reply.status, reply.body, headers)

    def connect(self, address: str) -> tuple[int, bool]:
        connection = _call("socket", "connect", address)
        return connection.id, connection.reused

    def write(self, connection: int, data: bytes) -> None:
        _call("socket", "write", connection, data)

    def read(self, connection: int) -> bytes:
        return bytes(_call("socket", "read", connection))

    def close(self, connection: int, reuse: bool) -> None:
        _call("socket", "close", connection, reuse)


_KINDS = {"FixedBytes": "fixed_bytes", "LocalTimestamp": "local_timestamp"}


@cache
def resolve(tag: int) -> Field:
    """A row is a struct."""
    flat = schemas.resolve(tag).value.fields
    children: dict[int | None, list[Field]] = {}
    for index, field in reversed(list(enumerate(flat))):
        case = type(field.data_type).__name__.removeprefix("DataType_")
        kind, detail = _KINDS.get(case, case.lower()), getattr(field.data_type, "value", None)
        arguments: tuple[int, ...] = ()
        if detail is not None:
            is_decimal = kind == "decimal"
            arguments = (
                (detail.precision, detail.scale) if is_decimal else (getattr(detail, "value", detail),)
            )
        own = tuple(reversed(children.get(index, [])))
        lifted = Field(field.name, kind, field.nullable, arguments, own, field.id, tuple(field.metadata))
        children.setdefault(field.parent, []).append(lifted)
    return Field("", "struct", False, children=tuple(reversed(children.get(None, []))))


def intern(row: Field) -> int:
    flat: list[Any] = []

    def add(field: Field, parent: int | None) -> None:
        case = getattr(types, "DataType_" + field.kind.title().replace("_", ""))
        if field.kind == "decimal":
            data_type = case(types.DecimalType(*field.arguments))
        else:
            data_type = case(*map(types.TimeUnit if field.kind in TIMED else int, field.arguments))
        index = len(flat)
        flat.append(
            types.Field(field.name, data_type, field.nullable, parent, field.id, list(field.metadata))
        )
        for child in field.children:
            add(child, index)

    for column in row.children:
        add(column, None)
    return int(schemas.intern(schemas.Schema_Rows(types.RowSchema(flat, []))))


def rows_in(rows: Any) -> Iterator[Row]:
    row, whole = resolve(rows.schema), _columns.Column(rows.count, None, [], b"")
    return map(_values.reader(row), _columns.read(row, iter([whole, *rows.columns])))


def _column_out(column: _columns.Column) -> Any:
    return types.Column(column.length, column.validity, column.offsets, column.values)


def messages_out(messages: list[bytes]) -> Any:
    return types.Messages(_column_out(_columns.write(BYTES, messages)[0]), None, None, None)


def rows_out(row: Field, tag: int, outcome: Outcome) -> Any:
    columns = [_column_out(column) for column in _columns.write(row, outcome.output)[1:]]
    return outcome_out(types.Payload_Rows(types.Rows(tag, len(outcome.output), columns)), outcome)


def outcome_out(payload: object, outcome: Outcome) -> Any:
    return types.Outcome(
        [types.Batch(payload, outcome.origins)], rejects_out(outcome.rejects), outcome.skipped
    )


def rejects_out(rejects: Mapping[int, Reject]) -> list[Any]:
    def whole(text: str) -> str:
        return text.encode(errors="backslashreplace").decode()

    ordered = sorted(rejects.items(), key=lambda entry: entry[0])
    return [
        types.Reject(index, why.column and whole(why.column), whole(why.reason)) for index, why in ordered
    ]
