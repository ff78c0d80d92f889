"""Avro layouts in EBCDIC and through the encoder, against Python's codecs and formatting."""

import json
import struct
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from blackbox.stages import STDOUT, from_rows, from_topic, from_weblog, stored, to_files, to_topic

PAGES = [273, 277, 280, 284, 297, 500, 1025, 1047, 1112, *range(1140, 1150), 1153]
PRINTABLE = bytes(range(0x41, 0xFF))


def layout(folder, *fields, name="layout.avsc"):
    (folder / name).write_text(json.dumps({"type": "record", "name": "r", "fields": fields}))
    return name


def from_file(folder, content, **options):
    (folder / "input.dat").write_bytes(content)
    return {"source": {"file": {"path": "input.dat"}}, "decode": {"fixed_width": options}}


def to_file(**options):
    return {"copy": {"object_store": {"url": "copy"}, "encode": {"fixed_width": options}}}


def written(cofferdam):
    [file] = (cofferdam.folder / "copy").glob("*.fixed_width")
    return file.read_bytes()


def read_page(cofferdam, page, content, copy=False):
    options = {"layout": layout(cofferdam.folder, {"name": "t", "type": "string", "len": len(content)})}
    options |= {"encoding": f"cp{page:03}", "records": "fixed"}
    pipeline = from_file(cofferdam.folder, content, **options)
    [row] = cofferdam.run({**pipeline, "sinks": STDOUT | (to_file(**options) if copy else {})}).rows
    return row["t"]


@pytest.mark.parametrize("page", [37, 273, 500, 1026, 1140])
def test_code_pages_agree_with_python(cofferdam, page):
    content = bytes(reversed(range(256)))
    expected = content.decode(f"cp{page:03}")
    # Python alone has an overline here, where IBM's table has a macron.
    expected = expected.replace("\N{OVERLINE}", "\N{MACRON}") if page == 273 else expected
    assert read_page(cofferdam, page, content, copy=True) == expected
    assert written(cofferdam) == content


@pytest.mark.parametrize("page", [page for page in PAGES if page not in (273, 500, 1140)])
def test_other_code_pages_agree_with_iconv(cofferdam, page):
    iconv = subprocess.run(["iconv", "-f", f"IBM{page}", "-t", "UTF-8"], input=PRINTABLE, capture_output=True)
    assert read_page(cofferdam, page, PRINTABLE) == iconv.stdout.decode()


@pytest.mark.parametrize(("page", "with_euro"), [(278, 1143), (285, 1146), (871, 1149)])
def test_pages_differ_from_their_successors_only_by_the_euro(cofferdam, page, with_euro):
    iconv = subprocess.run(
        ["iconv", "-f", f"IBM{with_euro}", "-t", "UTF-8"], input=PRINTABLE, capture_output=True
    )
    assert read_page(cofferdam, page, PRINTABLE) == iconv.stdout.decode().replace("€", "¤")


MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "name", "type": "string", "len": 8},
        {"name": "id", "type": "long", "len": 6},
        {"name": "total", "type": MONEY, "implied_point": True, "len": 9},
        {
            "name": "due",
            "type": ["null", {"type": "int", "logicalType": "date"}],
            "pattern": "%d.%m.%Y",
            "len": 10,
        },
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}, "len": 24},
    ],
}
AT = datetime(2024, 2, 29, 23, 59, 58, 125_000, UTC)
ORDERS = [
    {
        "name": f"Åsa {n % 97}",
        "id": n,
        "total": Decimal(n - 500) / 4,
        "due": date(2024, 1, 1 + n % 31) if n % 3 else None,
        "at": AT,
    }
    for n in range(30_000)
]


def line(order):
    due = f"{order['due']:%d.%m.%Y}" if order["due"] else ""
    return f"{order['name']:8}{order['id']:06}{int(order['total'] * 100):09}{due:10}2024-02-29T23:59:58.125Z"


def with_rdw(text):
    return struct.pack(">HH", len(text) + 4, 0) + text.encode("cp037")


@pytest.mark.parametrize(
    ("options", "frame"),
    [
        ({"line_ending": "crlf"}, lambda text: f"{text}\r\n".encode()),
        ({"encoding": "cp037"}, lambda text: text.encode("cp037") + b"\x15"),
        ({"encoding": "cp037", "records": "rdw"}, with_rdw),
    ],
    ids=["utf-8 lines", "ebcdic lines", "ebcdic rdw"],
)
def test_the_encoder_writes_what_python_formats_and_the_decoder_reads_it(cofferdam, options, frame):
    fields = [
        {"name": "rows", "type": "long", "len": 7},
        {"name": "sum", "type": MONEY | {"precision": 12}, "len": 14},
    ]
    trailer = {
        "layout": layout(cofferdam.folder, *fields, name="end.avsc"),
        "count": "rows",
        "sums": {"sum": "total"},
    }
    options = {"layout": layout(cofferdam.folder, *ORDER["fields"]), "trailer": trailer, **options}
    cofferdam.run(
        {"name": "write", **from_rows(cofferdam.folder, ORDER, ORDERS), "sinks": to_file(**options)}
    )
    last = f"{len(ORDERS):07}{sum(order['total'] for order in ORDERS):014.2f}"
    expected = b"".join(map(frame, [*map(line, ORDERS), last]))
    assert written(cofferdam) == expected

    rows = cofferdam.run({**from_file(cofferdam.folder, expected, **options), "sinks": STDOUT}).rows
    spelt = [
        order | {"due": order["due"] and str(order["due"]), "at": "2024-02-29T23:59:58.125Z"}
        for order in ORDERS
    ]
    assert rows == spelt


def test_a_value_that_does_not_fit_is_a_reject(cofferdam):
    orders = [ORDERS[0], ORDERS[1] | {"name": "Ms Åsa Berg"}, ORDERS[2]]
    sink = {"stdout": {}, "encode": {"fixed_width": {"layout": layout(cofferdam.folder, *ORDER["fields"])}}}
    pipeline = {**from_rows(cofferdam.folder, ORDER, orders), "sinks": {"out": sink}}
    cofferdam.run(pipeline, status=1).says("`name`", "Ms Åsa Berg", "width, 8")
    assert cofferdam.run({**pipeline, "on_error": "skip"}).stdout.splitlines() == [
        line(orders[0]),
        line(orders[2]),
    ]


def test_a_weblog_survives_the_encoder(cofferdam, weblog):
    sinks = STDOUT | to_file(layout=weblog.layout)
    rows = cofferdam.run({"name": "write", **from_weblog(weblog), "sinks": sinks}).rows
    pipeline = from_file(cofferdam.folder, written(cofferdam), layout=weblog.layout)
    assert cofferdam.run({**pipeline, "sinks": STDOUT}).rows == rows


def test_messages_in_both_directions(cofferdam, kafka):
    options = {"layout": layout(cofferdam.folder, *ORDER["fields"]), "encoding": "cp037"}
    topic = kafka.create()
    sinks = to_topic(topic, {"fixed_width": options})
    cofferdam.run({"name": "write", **from_rows(cofferdam.folder, ORDER, ORDERS[:50]), "sinks": sinks})
    assert sorted(message.value() for message in topic.read()) == sorted(
        line(order).encode("cp037") for order in ORDERS[:50]
    )
    rows = cofferdam.run(
        {**from_topic(topic), "decode": {"fixed_width": options}, "sinks": STDOUT}, "--until-end"
    ).rows
    assert sorted((row["id"], row["name"]) for row in rows) == [
        (order["id"], order["name"]) for order in ORDERS[:50]
    ]


def test_a_dead_letter_holds_the_record_without_its_rdw(cofferdam, lake):
    options = {
        "layout": layout(cofferdam.folder, {"name": "n", "type": "int", "len": 2}),
        "encoding": "cp037",
        "records": "rdw",
    }
    pipeline = from_file(cofferdam.folder, b"".join(map(with_rdw, ["01", "x2", "03"])), **options)
    on_error = {"dead_letter": to_files(lake)["lake"]}
    assert cofferdam.run({**pipeline, "sinks": STDOUT, "on_error": on_error}).rows == [{"n": 1}, {"n": 3}]
    assert [letter["value"] for letter in stored(lake)] == ["x2".encode("cp037")]
