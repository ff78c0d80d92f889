"""Python's flatbuffers package and flatc write what Cofferdam reads, and the reverse."""

import base64
import importlib
import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import flatbuffers
import pytest
from pyarrow import parquet

from blackbox.stages import EVENT, STDOUT, events, from_json, from_rows, from_topic, to_topic
from harness.conda import conda_prefix
from harness.system import require

COMMON = """
namespace fleet.common;
enum Fuel : byte { Unknown = -1, Diesel, Electric = 7 }
struct Point { tag: byte; x: double; y: float; }
struct Leg (force_align: 16) { fuel: Fuel; start: Point; marks: [short:3]; }
"""
TRIP = """
include "parts/common.fbs";
namespace fleet;
table Refuel { litres: float = 1.5; }
table Delay { reason: string (required); }
union Incident { Refuel, Delay }
table Trip {
  id: ulong (id: 0);
  incident: Incident (id: 12);
  driver: string (id: 1);
  old: int (id: 2, deprecated);
  seats: short = 4 (id: 3);
  rating: ubyte = null (id: 4);
  loaded: bool = true (id: 5);
  fuel: common.Fuel = Electric (id: 6);
  leg: common.Leg (id: 7);
  stops: [common.Point] (id: 8);
  names: [string] (id: 9);
  photo: [ubyte] (id: 10);
  previous: Trip (id: 13);
}
root_type Trip;
file_identifier "TRIP";
"""
TRIP_OPTIONS = {"schema": "trip.fbs", "import_paths": ["."]}
FUELS = {-1: "Unknown", 0: "Diesel", 7: "Electric", 3: "3"}


@pytest.fixture(scope="module")
def toolkit():
    return conda_prefix("flatbuffers", "25.12.19")


@pytest.fixture
def flatc(toolkit, tmp_path):
    def run(*arguments):
        command = [toolkit / "bin/flatc", "--no-warnings", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture
def fleet(flatc, tmp_path, monkeypatch):
    """Writes the schema in both forms. Gives a function from a type's name to its generated class."""
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/common.fbs").write_text(COMMON)
    (tmp_path / "trip.fbs").write_text(TRIP)
    flatc("--binary", "--schema", "trip.fbs")
    flatc("--python", "--gen-object-api", "-o", "generated", "trip.fbs", "parts/common.fbs")
    monkeypatch.syspath_prepend(tmp_path / "generated")
    yield lambda name: getattr(importlib.import_module(f"fleet.{name}"), name.split(".")[-1] + "T")
    for module in [name for name in sys.modules if name.split(".")[0] == "fleet"]:
        del sys.modules[module]


def trip(chance, levels):
    """A row as it is printed. Its floats are exact in 32 bits."""

    def maybe(value):
        return chance.choice([None, value, value])

    def point():
        return {"tag": chance.randint(-128, 127), "x": chance.random(), "y": chance.randint(-99, 99) / 4}

    fuels = list(FUELS.values())
    leg = {"fuel": chance.choice(fuels), "start": point(), "marks": chance.sample(range(-32768, 32768), 3)}
    incident = chance.choice(
        [{"Refuel": {"litres": 1.5}}, {"Refuel": {"litres": 0.0}}, {"Delay": {"reason": "snö"}}]
    )
    return {
        "id": chance.choice([0, 2**64 - 1, chance.getrandbits(64)]),
        "driver": maybe(chance.choice(["", "Åsa 🦫", "a\0b"])),
        "seats": chance.choice([0, 4, -32768]),
        "rating": maybe(chance.choice([0, 255])),
        "loaded": chance.random() < 0.5,
        "fuel": chance.choice(fuels),
        "leg": maybe(leg),
        "stops": maybe([point() for _ in range(chance.randrange(3))]),
        "names": maybe(["x" * length for length in range(chance.randrange(6))]),
        "photo": maybe(base64.b64encode(chance.randbytes(chance.randrange(5))).decode()),
        "incident": maybe(incident),
        "previous": maybe(trip(chance, levels - 1)) if levels else None,
    }


TRIPS = [trip(random.Random(seed), 5) for seed in range(200)]


def without_nulls(value):
    match value:
        case dict():
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        case list():
            return [without_nulls(item) for item in value]
    return value


def to_object(fleet, name, row):
    """Fills a class of the generated object API."""
    made = fleet(name)()
    inner = {"leg": "common.Leg", "start": "common.Point", "previous": "Trip"}
    for key, value in without_nulls(row).items():
        if key in inner:
            value = to_object(fleet, inner[key], value)
        elif key == "stops":
            value = [to_object(fleet, "common.Point", point) for point in value]
        elif key == "fuel":
            (value,) = (number for number, fuel in FUELS.items() if fuel == value)
        elif key == "photo":
            value = list(base64.b64decode(value))
        elif key == "incident":
            ((variant, fields),) = value.items()
            made.incidentType = ["NONE", "Refuel", "Delay"].index(variant)
            value = to_object(fleet, variant, fields)
        setattr(made, key, value)
    return made


def pack(made, size_prefixed=False):
    builder = flatbuffers.Builder(0)
    (builder.FinishSizePrefixed if size_prefixed else builder.Finish)(made.Pack(builder), b"TRIP")
    return bytes(builder.Output())


def content(value):
    """What an object of the generated API holds, in a form that compares."""
    if hasattr(value, "Pack"):
        return {key: content(item) for key, item in vars(value).items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list):
        return [content(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def from_file(path="input.bin", **options):
    return {"source": {"file": {"path": path}}, "decode": {"flatbuffers": options}}


def to_stdout(**options):
    return {"out": {"stdout": {}, "encode": {"flatbuffers": options}}}


def printed_rows(run):
    return without_nulls([json.loads(line) for line in run.stdout.split("\n")[:-1]])


def printed_buffers(run):
    """Each with its size prefix."""
    data, buffers = run.stdout_bytes, []
    while data:
        size = 4 + struct.unpack_from("<I", data)[0]
        buffers.append(data[:size])
        data = data[size:]
    return buffers


def write_trips(fleet, folder):
    (folder / "input.bin").write_bytes(b"".join(pack(to_object(fleet, "Trip", row), True) for row in TRIPS))


@pytest.mark.parametrize("options", [TRIP_OPTIONS, {"schema": "trip.bfbs"}], ids=["fbs", "bfbs"])
def test_pythons_file_decodes_to_the_values_put_in(cofferdam, fleet, options):
    write_trips(fleet, cofferdam.folder)
    run = cofferdam.run({**from_file(**options, unknown_fields="reject"), "sinks": STDOUT})
    assert printed_rows(run) == without_nulls(TRIPS)


def test_python_reads_the_messages_that_we_mirror(cofferdam, fleet, kafka):
    source, mirror = kafka.create(), kafka.create()
    originals = [to_object(fleet, "Trip", row) for row in TRIPS]
    source.send({"value": pack(made, size_prefixed=index % 2)} for index, made in enumerate(originals))

    decode, encode = {"flatbuffers": TRIP_OPTIONS}, {"flatbuffers": {"schema": "trip.bfbs"}}
    cofferdam.run({**from_topic(source), "decode": decode, "sinks": to_topic(mirror, encode)}, "--until-end")

    messages = [message.value() for message in mirror.read()]
    assert all(flatbuffers.util.BufferHasIdentifier(message, 0, b"TRIP") for message in messages)
    read = [fleet("Trip").InitFromPackedBuf(message) for message in messages]
    assert content(read) == content(originals)


def test_nested_columns_reach_parquet(cofferdam, fleet, lake):
    write_trips(fleet, cofferdam.folder)
    cofferdam.run(
        {**from_file(**TRIP_OPTIONS), "sinks": {"lake": {"object_store": {"url": lake, "format": "parquet"}}}}
    )
    rows = parquet.read_table(list(lake.rglob("*.parquet"))).to_pylist()
    for column in ("id", "fuel", "leg", "stops", "incident"):
        assert without_nulls([row[column] for row in rows]) == without_nulls([row[column] for row in TRIPS])


def test_fields_of_a_newer_schema_do_not_vanish_silently(cofferdam, fleet):
    buffers = [pack(to_object(fleet, "Trip", row)) for row in TRIPS]
    (cofferdam.folder / "input.bin").write_bytes(
        b"".join(struct.pack(">I", len(each)) + each for each in buffers)
    )
    source = {"file": {"path": "input.bin", "framing": "length_prefixed"}}
    (cofferdam.folder / "old.fbs").write_text("table Trip { id: ulong; } root_type Trip;")

    run = cofferdam.run({**from_file(schema="old.fbs"), "source": source, "sinks": STDOUT}, "--threads", 1)
    assert run.rows == [{"id": row["id"]} for row in TRIPS]
    assert run.stderr.count("which the schema lacks") == 1
    strict = from_file(schema="old.fbs", unknown_fields="reject")
    cofferdam.run({**strict, "source": source, "sinks": STDOUT}, status=1).says("input.bin", "unknown_fields")


def test_a_missing_include_names_the_line_and_the_option(cofferdam, fleet):
    write_trips(fleet, cofferdam.folder)
    run = cofferdam.run({**from_file(schema="trip.fbs"), "sinks": STDOUT}, status=2)
    run.says("trip.fbs, line 2", "parts/common.fbs", "import_paths")


def test_a_binary_schema_without_a_strings_default_does_not_guess(cofferdam, flatc):
    (cofferdam.folder / "t.fbs").write_text('table T { s: string = "x"; v: [int] = []; } root_type T;')
    (cofferdam.folder / "given.json").write_text('{s: "y"}')
    (cofferdam.folder / "absent.json").write_text("{}")
    flatc("--binary", "t.fbs", "given.json", "absent.json")
    flatc("--binary", "--schema", "--size-prefixed", "t.fbs")
    assert cofferdam.run({**from_file("given.bin", schema="t.bfbs"), "sinks": STDOUT}).rows == [
        {"s": "y", "v": []}
    ]
    cofferdam.run({**from_file("absent.bin", schema="t.bfbs"), "sinks": STDOUT}, status=1).says(
        "use the .fbs"
    )


def test_a_value_that_does_not_fit_rejects_only_its_row(cofferdam):
    (cofferdam.folder / "event.fbs").write_text("table Event { text: string; id: byte; } root_type Event;")
    source = from_rows(cofferdam.folder, EVENT, events([127, 128, -128]))
    run = cofferdam.run({**source, "sinks": to_stdout(schema="event.fbs"), "on_error": "skip"})
    run.says('"128" does not fit')

    tables = [
        flatbuffers.Table(each, 4 + struct.unpack_from("<I", each, 4)[0]) for each in printed_buffers(run)
    ]
    assert [table.GetSlot(6, 0, flatbuffers.number_types.Int8Flags) for table in tables] == [127, -128]


class RandomSchema:
    """Types of every layout. Each maker of values gives one as flatc spells it, and as a row does."""

    def __init__(self, chance):
        self.chance = chance
        self.text = "enum Wide : ulong { Low, Top = 18446744073709551615 }\n"
        self.text += "enum Flags : ushort (bit_flags) { A, B, C = 15 }\n"
        self.inline = {
            "bool": self.among(False, True),
            "byte": self.among(-128, 0, 127),
            "short": self.among(-32768, 0, 9),
            "ushort": self.among(0, 65535),
            "int": self.among(-(2**31), 0, 9),
            "uint": self.among(0, 2**32 - 1),
            "long": self.among(-(2**63), 0, 2**63 - 1),
            "float": self.among(-1.25, 0.0, 3.5),
            "double": self.among(-0.125, 0.0, 1e15),
            "Wide": self.among("Low", "Top"),
        }
        self.structs, self.tables = {}, {}
        for number in range(8):
            self.add_struct(f"S{number}")
        self.inline |= {"Flags": self.among("A", "B C", "A B C")}
        for number in range(6):
            self.add_table(f"T{number}", self.chance.sample([*self.inline, "string", *self.tables], 4))
        self.add_table("Root", [*self.inline, "string", *self.tables])
        self.text += 'root_type Root; file_identifier "ROOT";\n'

    def among(self, *values):
        return lambda: (self.chance.choice(values),) * 2

    def several(self, maker, lengths):
        def make():
            pairs = [maker() for _ in range(self.chance.choice(lengths))]
            return [theirs for theirs, _ in pairs], [ours for _, ours in pairs]

        return make

    def maker(self, name):
        return (self.inline | self.tables | {"string": self.among("", "abc", "Växjö")})[name]

    def add_struct(self, name):
        fields, makers = "", {}
        for number, item in enumerate(self.chance.sample(list(self.inline), 3)):
            length = self.chance.choice([None, None, 1, 3])
            fields += f"f{number}: [{item}:{length}]; " if length else f"f{number}: {item}; "
            makers[f"f{number}"] = self.several(self.inline[item], [length]) if length else self.inline[item]
        self.text += f"struct {name} {self.chance.choice(['', '', '(force_align: 16)'])} {{ {fields}}}\n"

        def make():
            pairs = {key: maker() for key, maker in makers.items()}
            return tuple({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))

        self.structs[name] = self.inline[name] = make

    def add_table(self, name, items):
        variants = self.chance.sample([*self.structs, *self.tables], 3)
        self.text += f"union U{name} {{ text: string, {', '.join(variants)} }}\n"
        fields, makers = f"one: U{name}; many: [U{name}]; ", {}
        for number, item in enumerate(items):
            is_scalar = item not in {"string", *self.structs, *self.tables}
            fields += f"f{number}: {item}{' = null' if is_scalar else ''}; v{number}: [{item}]; "
            makers |= {f"f{number}": self.maker(item), f"v{number}": self.several(self.maker(item), range(3))}
        self.text += f"table {name} {{ {fields}}}\n"

        def choice():
            variant = self.chance.choice(["text", *variants])
            theirs, ours = self.maker("string" if variant == "text" else variant)()
            return variant, theirs, {variant: ours}

        def make():
            pairs = {key: maker() for key, maker in makers.items() if self.chance.random() < 0.6}
            theirs, ours = ({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))
            if self.chance.random() < 0.5:
                theirs["one_type"], theirs["one"], ours["one"] = choice()
                many = zip(choice(), choice(), strict=True)
                theirs["many_type"], theirs["many"], ours["many"] = map(list, many)
            return theirs, ours

        self.tables[name] = make


VERIFIER = """
#include <fstream>
#include <iterator>
#include "random_generated.h"

int main(int count, char **paths) {
  for (int index = 1; index < count; index++) {
    std::ifstream file(paths[index], std::ios::binary);
    std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    flatbuffers::Verifier verifier(bytes.data(), bytes.size());
    if (!VerifySizePrefixedRootBuffer(verifier)) return index;
  }
}
"""


def test_flatc_agrees_on_every_layout_and_verifies_our_output(cofferdam, flatc, toolkit):
    folder, schema = cofferdam.folder, RandomSchema(random.Random(1))
    (folder / "random.fbs").write_text(schema.text)
    theirs, ours = map(list, zip(*(schema.tables["Root"]() for _ in range(40)), strict=True))
    names = [Path(f"{number}.json") for number in range(len(theirs))]
    for name, value in zip(names, theirs, strict=True):
        (folder / name).write_text(json.dumps(value))
    flatc("--binary", "--size-prefixed", "random.fbs", *names)
    flatc("--binary", "--schema", "--bfbs-builtins", "random.fbs")
    binaries = [name.with_suffix(".bin") for name in names]
    (folder / "input.bin").write_bytes(b"".join((folder / name).read_bytes() for name in binaries))

    for form in ("random.fbs", "random.bfbs"):
        assert printed_rows(cofferdam.run({**from_file(schema=form), "sinks": STDOUT})) == ours

    run = cofferdam.run({**from_file(schema="random.bfbs"), "sinks": to_stdout(schema="random.fbs")})
    for name, buffer in zip(binaries, printed_buffers(run), strict=True):
        (folder / name).write_bytes(buffer)
    flatc("--json", "--strict-json", "--size-prefixed", "-o", "read", "random.fbs", "--", *binaries)
    assert [json.loads((folder / "read" / name).read_text()) for name in names] == theirs

    # `flatc --json` trusts its input. The verifier, which also checks alignment, is in the code it generates.
    require("c++", "a C++ compiler")
    flatc("--cpp", "--scoped-enums", "random.fbs")
    (folder / "verify.cpp").write_text(VERIFIER)
    subprocess.run(
        ["c++", "-w", "-I", toolkit / "include", "-o", "verify", "verify.cpp"], cwd=folder, check=True
    )
    assert subprocess.run([folder / "verify", *binaries], cwd=folder).returncode == 0
    (folder / "cut.bin").write_bytes(printed_buffers(run)[0][:-20])
    assert subprocess.run([folder / "verify", "cut.bin"], cwd=folder).returncode == 1


def test_minus_zero_keeps_its_sign_in_a_float(cofferdam):
    (cofferdam.folder / "zero.fbs").write_text("""
        table Zeros { narrow: float; wide: double; whole: int = 1; absent: double = -0; plus: double = -0; }
        table Row { zeros: Zeros; }
        root_type Row;
    """)
    line = '{"zeros": {"narrow": -0, "wide": -0, "whole": -0, "plus": 0}}'
    source = from_json(cofferdam.folder, [line], {"zeros": "json"})
    written = cofferdam.run({**source, "sinks": to_stdout(schema="zero.fbs")}).stdout_bytes
    (cofferdam.folder / "input.bin").write_bytes(written)

    (row,) = cofferdam.run({**from_file(schema="zero.fbs"), "sinks": STDOUT}).rows
    spelt = {name: str(value) for name, value in row["zeros"].items()}
    assert spelt == {"narrow": "-0.0", "wide": "-0.0", "whole": "0", "absent": "-0.0", "plus": "0.0"}
