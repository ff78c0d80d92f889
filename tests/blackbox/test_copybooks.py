"""Copybooks, against COBOL programs that GnuCOBOL compiles."""

import os
import random
import subprocess
from decimal import Decimal

import pytest

from blackbox.stages import STDOUT
from harness.conda import conda_prefix

# Each field's clauses, digits before and after the point, and whether it has a sign.
NUMBERS = [
    ("PIC 9(5)", 5, 0, False),
    ("PIC S9(5)V99", 5, 2, True),
    ("PIC S9(30)V9(8)", 30, 8, True),
    ("PIC S9(3) SIGN LEADING", 3, 0, True),
    ("PIC S9(3)V9 SIGN LEADING SEPARATE", 3, 1, True),
    ("PIC S9(3) SIGN TRAILING SEPARATE", 3, 0, True),
    ("PIC 99 BLANK WHEN ZERO", 2, 0, False),
    ("PIC S9(7)V99 COMP-3", 7, 2, True),
    ("PIC 9(6) PACKED-DECIMAL", 6, 0, False),
    ("PIC S9(25)V9(6) COMP-3", 25, 6, True),
    ("PIC 9(5) COMP-6", 5, 0, False),
    ("PIC S99 COMP", 2, 0, True),
    ("PIC S9(4) BINARY", 4, 0, True),
    ("PIC 9(5)V99 COMP-4", 5, 2, False),
    ("PIC S9(12) COMP", 12, 0, True),
    ("PIC S9(16)V99 COMP", 16, 2, True),
    ("PIC S9(9) COMP-5", 9, 0, True),
    ("PIC 9(7) COMP-X", 7, 0, False),
    ("BINARY-LONG", 9, 0, True),
    ("PIC ZZ,ZZ9.99-", 5, 2, True),
    ("PIC $$$,$$9.99CR", 5, 2, True),
    ("PIC +ZZZ9", 4, 0, True),
    ("PIC ---,--9.9", 5, 1, True),
    ("PIC $**,**9.99DB", 5, 2, True),
    ("PIC ZZZ.ZZ", 3, 2, False),
]
OTHERS = {
    "NAME-A": ("PIC X(8)", "Ada"),
    "NAME-B": ("PIC X(8) JUSTIFIED RIGHT", "Bo"),
    "THOUSANDS": ("PIC 99PPP", 12000),
    "TINY": ("PIC SVPP99", Decimal("-0.0034")),
    "SINGLE": ("COMP-1", Decimal("-118.625")),
    "DOUBLE-A": ("COMP-2", Decimal("0.15625")),
}

COPY = 'COPY "rec.cpy".'
PROGRAM = """
IDENTIFICATION DIVISION. PROGRAM-ID. sample.
ENVIRONMENT DIVISION.
CONFIGURATION SECTION. SPECIAL-NAMES. ALPHABET mainframe IS EBCDIC.
INPUT-OUTPUT SECTION. FILE-CONTROL.
SELECT f ASSIGN TO path ORGANIZATION {organization}.
DATA DIVISION. FILE SECTION.
FD f {description}.
{record}
WORKING-STORAGE SECTION.
01 path PIC X(200). 01 action PIC X(5).
{storage}
PROCEDURE DIVISION.
ACCEPT action FROM ARGUMENT-VALUE ACCEPT path FROM ARGUMENT-VALUE
IF action = "write" OPEN OUTPUT f
{write}
ELSE OPEN INPUT f
{read}
READ f AT END DISPLAY "end" END-READ
END-IF CLOSE f STOP RUN.
"""


class Cobol:
    """A program that writes a file of the copybook's records, or reads one."""

    def __init__(self, folder, copybook, write, read="", flags=(), **parts):
        prefix = conda_prefix("gnucobol", "3.2")
        self.folder = folder
        self.variables = os.environ | {
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "COB_CC": next(prefix.glob("bin/*-conda-*-cc")).name,
            "COB_CFLAGS": f"-I{prefix / 'include'} -w",
            "COB_LDFLAGS": f"-Wl,-rpath,{prefix / 'lib'}",
        }
        parts = {"organization": "SEQUENTIAL", "description": "", "record": COPY, "storage": "", **parts}
        (folder / "rec.cpy").write_text(copybook)
        (folder / "sample.cob").write_text(PROGRAM.format(write=write, read=read, **parts))
        self._call(prefix / "bin/cobc", "-x", "-free", "-O0", *flags, "sample.cob")

    def _call(self, *command, **variables):
        done = subprocess.run(
            command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, **variables):
        self._call("./sample", "write", "input.dat", **variables)
        return (self.folder / "input.dat").read_bytes()

    def read(self, path, **variables):
        return self._call("./sample", "read", str(path), **variables).split()


def decoding(**options):
    return {
        "source": {"file": {"path": "input.dat"}},
        "decode": {"fixed_width": {"copybook": "rec.cpy", **options}},
    }


def copy_through(cofferdam, name="copy", **options):
    """The rows of the input, and the file that the encoder makes of them."""
    encode = {"fixed_width": {"copybook": "rec.cpy", **options}}
    sinks = {**STDOUT, "copy": {"object_store": {"url": name}, "encode": encode}}
    rows = cofferdam.run({"name": name, **decoding(**options), "sinks": sinks}).rows
    [copy] = (cofferdam.folder / name).glob("*.fixed_width")
    return rows, copy


def literal(value):
    return f'"{value}"' if isinstance(value, str) else f"{Decimal(value):f}"


def samples(fields):
    """Zero, the extremes, and numbers of every length between."""
    chance = random.Random(5)

    def number(row, whole, scale, signed):
        most = 10 ** (whole + scale) - 1
        unscaled = (
            [0, most, most, 1][row]
            if row < 4
            else chance.randint(0, most) // 10 ** chance.randrange(whole + scale)
        )
        return Decimal(f"{-unscaled if signed and row % 2 else unscaled}E-{scale}")

    return [{f"N-{at}": number(row, *digits) for at, (_, *digits) in enumerate(fields)} for row in range(8)]


def flat_program(folder, numbers, others, **parts):
    """Returns the program and the rows that it writes, and expects to read."""
    clauses = {f"N-{at}": field[0] for at, field in enumerate(numbers)}
    clauses |= {name: field[0] for name, field in others.items()}
    rows = [row | {name: field[1] for name, field in others.items()} for row in samples(numbers)]
    copybook = "01 REC.\n" + "".join(f"   05 {name} {clause}.\n" for name, clause in clauses.items())
    write = read = ""
    for row in rows:
        write += "".join(f"MOVE {literal(value)} TO {name}\n" for name, value in row.items()) + "WRITE REC\n"
        read += "READ f\n"
        for name, value in row.items():
            # Moving it to a plain field undoes any editing, except that GnuCOBOL overlooks DB.
            if clauses[name].endswith("DB"):
                continue
            plain = f"FUNCTION TRIM({name})" if isinstance(value, str) else "plain"
            read += "" if isinstance(value, str) else f"MOVE {name} TO plain "
            read += f'IF {plain} NOT = {literal(value)} DISPLAY "{name}" END-IF\n'
    program = Cobol(folder, copybook, write, read, storage="01 plain PIC S9(30)V9(8).", **parts)
    return program, [{name.replace("-", "_"): value for name, value in row.items()} for row in rows]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["-fbinary-size=2-4-8", "-fsign=EBCDIC"], {"binary_sizes": "2-4-8", "signs": "overpunch"}),
        (
            ["-fbinary-size=1--8", "-fbinary-byteorder=native"],
            {"compiler": "micro_focus", "byte_order": "little"},
        ),
    ],
    ids=["default", "mainframe sizes and signs", "least sizes"],
)
def test_every_form_of_field_in_both_directions(cofferdam, flags, options):
    program, expected = flat_program(cofferdam.folder, NUMBERS, OTHERS, flags=flags)
    written = program.write()
    rows, copy = copy_through(cofferdam, **{"records": "fixed", "compiler": "gnucobol", **options})
    assert rows == expected
    assert program.read(copy) == ["end"]
    assert copy.read_bytes() == written


def test_lines_that_lost_their_trailing_spaces(cofferdam):
    numbers = [field for field in NUMBERS if "SIGN" in field[0] or "CR" in field[0]]
    others = {"NAME-A": OTHERS["NAME-A"]}
    program, expected = flat_program(cofferdam.folder, numbers, others, organization="LINE SEQUENTIAL")
    assert program.write().endswith(b"Ada\n")
    rows, copy = copy_through(cofferdam, compiler="gnucobol")
    assert rows == expected
    assert program.read(copy) == ["end"]


def test_ebcdic_with_zoned_signs(cofferdam):
    parts = {"description": "CODE-SET mainframe", "flags": ["-fsign=EBCDIC"]}
    program, expected = flat_program(cofferdam.folder, NUMBERS[:7], {"NAME-A": OTHERS["NAME-A"]}, **parts)
    written = program.write()
    cofferdam.run({**decoding(records="fixed"), "sinks": STDOUT}, status=1).says("EBCDIC", "`encoding`")
    rows, copy = copy_through(cofferdam, records="fixed", encoding="cp500")
    assert rows == expected
    assert copy.read_bytes() == written


def test_sync_tables_and_views(cofferdam):
    copybook = """01 REC.
        05 KIND PIC X.
        05 BIG PIC S9(18) COMP SYNC.
        05 PART OCCURS 2.
           10 CODE-A PIC X.
           10 QTY PIC S9(9) COMP SYNC.
           10 UNIT-A PIC X(4).
        05 PRICE PIC S9(5) COMP-3.
        05 NOTE-A REDEFINES PRICE PIC XXX.
    """
    write = """MOVE SPACES TO REC MOVE -5 TO BIG MOVE "a" TO CODE-A(1) MOVE 1 TO QTY(1)
        MOVE "b" TO CODE-A(2) MOVE -2 TO QTY(2) MOVE "k" TO UNIT-A(2)
        MOVE "P" TO KIND MOVE -12 TO PRICE WRITE REC
        MOVE "N" TO KIND MOVE "hi" TO NOTE-A WRITE REC"""
    written = Cobol(cofferdam.folder, copybook, write).write()
    views = [{"field": "KIND", "values": {"P": "PRICE", "N": "NOTE-A"}}]
    rows, copy = copy_through(cofferdam, records="fixed", compiler="gnucobol", redefines=views)
    parts = [{"CODE_A": "a", "QTY": 1, "UNIT_A": ""}, {"CODE_A": "b", "QTY": -2, "UNIT_A": "k"}]
    assert rows == [
        {"KIND": "P", "BIG": -5, "PART": parts, "PRICE": -12, "NOTE_A": None},
        {"KIND": "N", "BIG": -5, "PART": parts, "PRICE": None, "NOTE_A": "hi"},
    ]
    assert copy.read_bytes() == written


@pytest.mark.parametrize(("flag", "compiler"), [("-fodoslide", "ibm"), ("-fcomplex-odo", "gnucobol")])
def test_a_field_after_a_table_of_varying_length(cofferdam, flag, compiler):
    copybook = "01 REC. 05 N PIC 9. 05 TAG PIC XX OCCURS 0 TO 3 DEPENDING ON N. 05 LAST-A PIC X.\n"
    write = """SET ADDRESS OF whole TO ADDRESS OF REC
        MOVE SPACES TO whole MOVE 1 TO N MOVE "t1" TO TAG(1) MOVE "z" TO LAST-A WRITE out FROM whole
        MOVE SPACES TO whole MOVE 0 TO N MOVE "y" TO LAST-A WRITE out FROM whole"""
    # GnuCOBOL miscounts the length of such a record, so its whole area is written.
    places = {"record": "01 out PIC X(8).", "storage": f"{COPY} 01 whole PIC X(8) BASED."}
    written = Cobol(cofferdam.folder, copybook, write, flags=[flag], **places).write()
    rows, copy = copy_through(cofferdam, records="fixed", compiler=compiler)
    assert rows == [{"N": 1, "TAG": ["t1"], "LAST_A": "z"}, {"N": 0, "TAG": [], "LAST_A": "y"}]
    assert copy.read_bytes() == written


LEDGER = """
01 HEAD-REC. 05 H-KIND PIC X. 05 FEED PIC X(6).
01 SALE. 05 KIND PIC X. 05 SALE-NO PIC 9(9) COMP. 05 AMOUNT PIC S9(7)V99 COMP-3.
01 REFUND. 05 R-KIND PIC X. 05 AMOUNT PIC S9(5)V99. 05 N PIC 9. 05 WHY PIC X OCCURS 0 TO 3 DEPENDING ON N.
01 TAIL-REC. 05 T-KIND PIC X. 05 RECS PIC 9(7). 05 TOTAL PIC S9(13)V99 COMP-3.
"""
PAIRS = 20_000
CHECKED = {
    "record_types": {"field": "KIND", "values": {"S": "SALE", "R": "REFUND"}},
    "header": {"record": "HEAD-REC", "values": {"H-KIND": "H", "FEED": "LEDGER"}},
    "trailer": {
        "record": "TAIL-REC",
        "values": {"T-KIND": "T"},
        "count": "RECS",
        "sums": {"TOTAL": "AMOUNT"},
    },
}


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    write = f"""MOVE "HLEDGER" TO HEAD-REC WRITE HEAD-REC
        PERFORM VARYING i FROM 1 BY 1 UNTIL i > {PAIRS}
          MOVE "S" TO KIND MOVE i TO SALE-NO COMPUTE AMOUNT OF SALE = i * 1.01
          ADD AMOUNT OF SALE TO running WRITE SALE
          MOVE "R" TO R-KIND MOVE -0.07 TO AMOUNT OF REFUND MOVE "x" TO WHY(1) MOVE FUNCTION MOD(i, 2) TO N
          ADD AMOUNT OF REFUND TO running WRITE REFUND
        END-PERFORM
        MOVE "T" TO T-KIND MOVE {2 * PAIRS} TO RECS MOVE running TO TOTAL WRITE TAIL-REC"""
    read = f"""READ f PERFORM {2 * PAIRS} TIMES READ f
          IF KIND = "S" ADD AMOUNT OF SALE TO running ELSE ADD AMOUNT OF REFUND TO running END-IF
        END-PERFORM READ f IF TOTAL = running DISPLAY RECS END-IF"""
    storage = "01 i PIC 9(9). 01 running PIC S9(13)V99 VALUE 0."
    return Cobol(tmp_path_factory.mktemp("ledger"), LEDGER, write, read, storage=storage)


def deliver(cofferdam, content):
    (cofferdam.folder / "rec.cpy").write_text(LEDGER)
    (cofferdam.folder / "input.dat").write_bytes(content)


@pytest.mark.parametrize(
    ("form", "records"), list(enumerate(["rdw_exclusive", "u32_be", "u32_le", "u16_be"]))
)
def test_records_of_several_types_between_header_and_trailer(cofferdam, ledger, form, records):
    written = ledger.write(COB_VARSEQ_FORMAT=str(form))
    deliver(cofferdam, written)
    rows, copy = copy_through(cofferdam, records=records, compiler="gnucobol", **CHECKED)
    sales = [{"KIND": "S", "SALE_NO": at, "AMOUNT": at * Decimal("1.01")} for at in range(1, PAIRS + 1)]
    assert [row["SALE"] for row in rows[::2]] == sales
    refund = {"R_KIND": "R", "AMOUNT": Decimal("-0.07"), "N": 1, "WHY": ["x"]}
    assert rows[1] == {"_type": "REFUND", "SALE": None, "REFUND": refund}
    assert ledger.read(copy, COB_VARSEQ_FORMAT=str(form)) == [f"{2 * PAIRS:07}", "end"]


@pytest.mark.parametrize(
    ("damage", "phrases"),
    [
        (lambda file: file[:-20], ["cut short", "not the trailer"]),
        (lambda file: file[:11] + file[25:], ["`RECS` is 40000", "39999 rows"]),
        (lambda file: file[:-1] + b"\x9c", ["`TOTAL`", "the sum of `AMOUNT`"]),
    ],
    ids=["no trailer", "a record is missing", "another sum"],
)
def test_a_file_that_disagrees_with_its_trailer_sends_no_row(cofferdam, ledger, damage, phrases):
    deliver(cofferdam, damage(ledger.write()))
    pipeline = {**decoding(records="rdw_exclusive", **CHECKED), "sinks": STDOUT, "on_error": "skip"}
    assert cofferdam.run(pipeline, status=1).says("input.dat", *phrases).rows == []


@pytest.mark.parametrize(("types_as", "columns"), [("structs", "SALE.SALE_NO"), ("schemas", "SALE_NO")])
def test_when_routes_by_record_type(cofferdam, ledger, types_as, columns):
    written = ledger.write()
    deliver(cofferdam, written[:11] + written[11:][: 10 * (14 + 14 + 14 + 13)])
    options = {**CHECKED, "records": "rdw_exclusive", "trailer": None, "types_as": types_as}
    sink = {
        "stdout": {},
        "when": "_type = 'SALE'",
        "transform": [{"sql": f"SELECT {columns} AS n FROM input"}],
    }
    assert cofferdam.run({**decoding(**options), "sinks": {"sales": sink}}).rows == [
        {"n": n} for n in range(1, 21)
    ]
