"""The contract's roles, on top of an author's classes."""

# A component has no files, so what the standard library would load later must be loaded while it is built.
import _strptime  # noqa: F401
import encodings.ascii
import encodings.cp1252
import encodings.latin_1
import encodings.utf_8_sig
import encodings.utf_16  # noqa: F401
import inspect
import json
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from wit_world import exports
from wit_world.imports import types

from . import _columns, _contract, _drive, _lines, _options, _roles, _types, _values, host
from ._errors import Fatal, Reject


class _Role:
    authored: type[Any]
    accepts, produces = ["ROWS"], ["ROWS"]

    def describe(self) -> Any:
        own, schema = self.authored, _options.schema(self.authored.takes)
        schema |= {"x-cofferdam-hosts": own.hosts, "x-cofferdam-example": own.example}
        kinds = [[types.Kind[kind] for kind in side] for side in (self.accepts, self.produces)]
        traits = own.filters, False, getattr(own, "ordered", False), False
        return types.Manifest(own.name, own.version, own.summary, json.dumps(schema), *kinds, *traits)

    def open(self, options: str, _target: object = None) -> Any:
        self.connector = self.authored(_options.resolve(self.authored.takes, json.loads(options)))


class _Source(_Role):
    accepts, produces = [], ["RAW"]

    def poll(self, cursor: str | None) -> Any:
        page = self.connector.poll(cursor)
        if not isinstance(page.cursor, str):
            raise TypeError("a page's cursor must be a str")
        messages = _contract.messages_out([_drive.as_bytes(message) for message in page.messages])
        return exports.source.Page(messages, page.cursor, bool(page.more))


class _Decoder(_Role):
    accepts = ["RAW"]

    def open(self, options: str, _target: object = None) -> int:
        super().open(options)
        self.row = _types.parse(self.connector.columns)
        self.tag, self.write = _contract.intern(self.row), _values.writer(self.row)
        return self.tag

    def _decode(self, messages: list[bytes]) -> Any:
        return _contract.rows_out(
            self.row, self.tag, _drive.each(messages, self.connector.decode, self.write)
        )

    def decode(self, messages: Any) -> Any:
        return self._decode(_columns.read(_contract.BYTES, iter([messages.values])))

    def begin_file(self, chunk_bytes: int) -> Any:
        self.splitter = _lines.Splitter(chunk_bytes)
        return exports.decoder.Foresight.NONE

    def look_ahead(self, _data: bytes, _last: bool) -> bool:
        return False

    def split(self, data: bytes, last: bool) -> list[Any]:
        return [exports.decoder.Chunk(*chunk, [], b"") for chunk in self.splitter.split(data, last)]

    def decode_chunk(self, chunk: Any, data: bytes) -> Any:
        return self._decode(_lines.of_chunk(data, chunk.records, chunk.first_line))

    def originals(self, chunk: Any, data: bytes, records: list[int]) -> list[bytes]:
        lines = _lines.of_chunk(data, chunk.records, chunk.first_line)
        return [lines[record] for record in records]

    def open_file(self, *_: object) -> None:
        raise Fatal("this decoder's files have no index")

    read_piece = open_file


class _Transform(_Role):
    def open(self, options: str, _target: object = None) -> list[str]:
        super().open(options)
        self.last_plan: tuple[int, _types.Field, int] | None = None
        return list(self.connector.source_columns)

    def _plan(self, input_tag: int) -> tuple[_types.Field, int]:
        """Asks again when the schema changes, so that what `plan` has noted fits the rows that follow."""
        if self.last_plan is None or self.last_plan[0] != input_tag:
            self.last_plan, given = None, _contract.resolve(input_tag)
            row = _types.parse(self.connector.plan(_types.spell(given)))
            # A column that passes through keeps its id and metadata.
            own = [field for field in given.children if "cofferdam.source" not in dict(field.metadata)]
            kept = {(field.name, field.spell()): field.plain() for field in own}
            row = replace(row, children=tuple(kept.get((new.name, new.spell()), new) for new in row.children))
            self.last_plan = input_tag, row, _contract.intern(row)
        return self.last_plan[1:]

    def plan(self, shape: Any) -> Any:
        return types.Shape(types.Kind.ROWS, self._plan(shape.schema)[1])

    def apply(self, payload: Any) -> Any:
        row, tag = self._plan(payload.value.schema)
        outcome = _drive.each(_contract.rows_in(payload.value), self.connector.apply, _values.writer(row))
        return _contract.rows_out(row, tag, outcome)


class _Consumer(_Role):
    planned_tag: int | None = None

    def _plan(self, tag: int) -> None:
        if tag != self.planned_tag:
            self.planned_tag = None
            self.connector.plan(_types.spell(_contract.resolve(tag)))
            self.planned_tag = tag


class _Encoder(_Consumer):
    produces = ["RAW"]

    def plan(self, shape: Any) -> Any:
        self._plan(shape.schema)
        return exports.encoder.Planned(types.Shape(types.Kind.RAW, None), None, None)

    def _encode(self, payload: Any, as_lines: bool) -> _drive.Outcome:
        self._plan(payload.value.schema)
        return _drive.encode(self.connector, _contract.rows_in(payload.value), as_lines)

    def encode_messages(self, payload: Any) -> Any:
        outcome = self._encode(payload, as_lines=False)
        return _contract.outcome_out(types.Payload_Raw(_contract.messages_out(outcome.output)), outcome)

    def file_header(self, shape: Any, *_: object) -> bytes:
        self._plan(shape.schema)
        return _drive.as_bytes(self.connector.header(_types.spell(_contract.resolve(shape.schema))))

    def encode_block(self, payload: Any, _marker: bytes) -> Any:
        outcome = self._encode(payload, as_lines=True)
        rejects = _contract.rejects_out(outcome.rejects)
        return exports.encoder.Block(b"".join(outcome.output), len(outcome.output), rejects)

    def encode_group(self, *_: object) -> None:
        raise Fatal("this encoder makes no groups")

    file_footer = encode_group


class _Sink(_Consumer):
    produces = []

    def connect(self) -> None:
        self.connector.connect()

    def plan(self, shape: Any) -> None:
        self._plan(shape.schema)

    def begin(self, _ranges: object, token: str) -> None:
        self.token, self.sent = token, 0
        self.rows: list[_roles.Row] = []
        self.rejects: dict[int, Reject] = {}

    def push(self, payload: Any) -> None:
        if payload.value.schema != self.planned_tag:
            self._flush()
            self._plan(payload.value.schema)
        for row in _contract.rows_in(payload.value):
            self.rows.append(row)
            if len(self.rows) >= self.connector.max_rows:
                self._flush()

    def _flush(self) -> None:
        rows, self.rows, first = self.rows, [], self.sent
        self.sent += len(rows)
        rejects = (rows and self.connector.write(rows, f"{self.token}-{first}")) or {}
        if not isinstance(rejects, dict) or not all(isinstance(each, Reject) for each in rejects.values()):
            raise TypeError("`write` returns None, or a dict from a row's index to a `Reject`")
        for index, reject in rejects.items():
            self.rejects[range(first, self.sent)[index]] = reject

    def finish(self) -> Any:
        self._flush()
        return exports.sink.Receipt(self.sent - len(self.rejects), _contract.rejects_out(self.rejects))


def export(module: ModuleType, role: str) -> type:
    """The class that the toolchain looks for, around the module's one class of this role."""
    base, adapter = getattr(_roles, role.title()), globals()[f"_{role.title()}"]
    classes = {each for _, each in inspect.getmembers(module, inspect.isclass) if issubclass(each, base)}
    concrete = [each for each in classes if not inspect.isabstract(each)]
    if len(concrete) != 1:
        methods = ", ".join(sorted(base.__abstractmethods__))
        sys.exit(
            f"connector.py must have one subclass of {base.__name__} with `{methods}`; it has {len(concrete)}"
        )
    host.install(_contract.RealHost())
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # The toolchain makes an object for each call, so the state must live in another.
    opened = adapter()
    opened.authored = concrete[0]
    public = [(name, call) for name, call in inspect.getmembers(opened, inspect.ismethod) if name[0] != "_"]
    return type(base.__name__, (), {name: staticmethod(_contract.guarded(call)) for name, call in public})
