"""Parquet in both directions, against pyarrow and DuckDB; `cat`, `convert` and `shred --format parquet`."""

import gzip
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blackbox.lakes import duck, parquet_rows
from blackbox.stages import EVENT, STDOUT, assert_each_once, events, from_rows, from_weblog, ids
from harness import avro_files
from harness.weblog import Totals

CODECS = ["none", "snappy", "zstd", "gzip", "lz4"]
FLAT = {
    "bool": (pa.bool_(), [True, False]),
    "i8": (pa.int8(), [-128, 127]),
    "i16": (pa.int16(), [-32768, 32767]),
    "i32": (pa.int32(), [-(2**31), 2**31 - 1]),
    "i64": (pa.int64(), [-(2**63), 2**63 - 1]),
    "u8": (pa.uint8(), [0, 255]),
    "u16": (pa.uint16(), [0, 65535]),
    "u32": (pa.uint32(), [0, 2**32 - 1]),
    "u64": (pa.uint64(), [0, 2**64 - 1]),
    "f32": (pa.float32(), [-1.5, float("inf")]),
    "f64": (pa.float64(), [-5e-324, 1e308]),
    "d9": (pa.decimal128(9, 2), [Decimal("-9999999.99"), Decimal("0.01")]),
    "d18": (pa.decimal128(18, 0), [Decimal(-1), Decimal(10**18 - 1)]),
    "d19": (pa.decimal128(19, 4), [Decimal("-999999999999999.9999"), Decimal("1.0000")]),
    "d38": (pa.decimal128(38, 0), [Decimal(1 - 10**38), Decimal(10**38 - 1)]),
    "d76": (pa.decimal256(76, 0), [Decimal(1 - 10**76), Decimal(10**76 - 1)]),
    "text": (pa.string(), ["", "Åsa 😀"]),
    "bytes": (pa.binary(), [b"", b"\xff\x00"]),
    "fixed": (pa.binary(3), [b"\x00\x00\x00", b"\xff\xfe\xfd"]),
    "date": (pa.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
    "time_ms": (pa.time32("ms"), [time(0), time(23, 59, 59, 999000)]),
    "time_us": (pa.time64("us"), [time(0), time(23, 59, 59, 999999)]),
    "instant_ms": (
        pa.timestamp("ms", "UTC"),
        [datetime(1900, 1, 1, tzinfo=UTC), datetime(2262, 1, 1, tzinfo=UTC)],
    ),
    "instant_ns": (pa.timestamp("ns", "UTC"), [-1, 2**62 + 1]),
    "local_us": (pa.timestamp("us"), [datetime(1, 1, 1), datetime(9999, 12, 31, 1, 2, 3, 4)]),
}


def from_parquet(cofferdam, table, decode=None, **options):
    pq.write_table(table, cofferdam.folder / "input.parquet", **options)
    return {"source": {"file": {"path": "input.parquet"}}, "decode": {"parquet": decode or {}}}


def copy(cofferdam, *flags):
    cofferdam.spawn("convert", "input.parquet", "output.parquet", *flags).exits(0)
    return pq.ParquetFile(cofferdam.folder / "output.parquet")


def random_field(rng, name, depth):
    kinds = ["flat"] + ["list", "map", "struct"] * (depth > 0)
    match rng.choice(kinds):
        case "list":
            kind = pa.list_(random_field(rng, "element", depth - 1))
        case "map":
            kind = pa.map_(pa.string(), random_field(rng, "value", depth - 1))
        case "struct":
            kind = pa.struct([random_field(rng, f"f{n}", depth - 1) for n in range(rng.randint(1, 3))])
        case _:
            kind = rng.choice([kind for name, (kind, _) in FLAT.items() if name != "instant_ns"])
    return pa.field(name, kind, nullable=rng.random() < 0.6)


def random_value(rng, field):
    kind, length = field.type, rng.choice([0, 1, 1, 3])
    if field.nullable and rng.random() < 0.25:
        return None
    if pa.types.is_map(kind):
        return [(f"k{n}", random_value(rng, kind.item_field)) for n in range(length)]
    if pa.types.is_list(kind):
        return [random_value(rng, kind.value_field) for _ in range(length)]
    if pa.types.is_struct(kind):
        return {child.name: random_value(rng, child) for child in kind}
    return rng.choice(next(values for each, values in FLAT.values() if each == kind))


@pytest.mark.parametrize("codec", CODECS)
def test_every_flat_type_at_its_limits_with_its_statistics(cofferdam, codec):
    table = pa.table({name: pa.array([high, None, low], kind) for name, (kind, (low, high)) in FLAT.items()})
    from_parquet(cofferdam, table, compression=codec)
    written = copy(cofferdam, "--compression", codec)

    assert written.read().equals(table)
    theirs, ours = (
        file.metadata.row_group(0) for file in (pq.ParquetFile(cofferdam.folder / "input.parquet"), written)
    )
    for index, name in enumerate(FLAT):
        one, other = theirs.column(index), ours.column(index)
        assert other.compression == one.compression
        assert (other.statistics.min, other.statistics.max, other.statistics.null_count) == (
            one.statistics.min,
            one.statistics.max,
            1,
        ), name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "data_page_version": "2.0",
            "use_dictionary": False,
            "data_page_size": 64,
            "write_batch_size": 7,
            "row_group_size": 211,
            "compression": "zstd",
        },
    ],
    ids=["usual", "small-pages"],
)
def test_random_nested_rows(cofferdam, request, options):
    rng = random.Random(request.config.getoption("seed"))
    schema = pa.schema([random_field(rng, f"c{n}", 4) for n in range(40)])
    table = pa.Table.from_pylist(
        [{field.name: random_value(rng, field) for field in schema} for _ in range(600)], schema
    )
    from_parquet(cofferdam, table, **options)

    assert copy(cofferdam).read().to_pylist() == table.to_pylist()


def test_field_ids_uuids_json_and_dictionaries_are_kept(cofferdam):
    def field(name, kind, number):
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})

    inner = pa.struct([field("tags", pa.list_(field("element", pa.string(), 12)), 11)])
    schema = pa.schema([field("id", pa.uuid(), 7), field("doc", pa.json_(), 8), field("inner", inner, 9)])
    columns = [
        pa.array([uuid.UUID(int=5).bytes] * 999, pa.binary(16)),
        pa.array(['{"a": 1}'] * 999),
        pa.array([{"tags": ["x"]}] * 999),
    ]
    table = pa.table(
        [column.cast(field.type) for column, field in zip(columns, schema, strict=True)], schema=schema
    )
    from_parquet(cofferdam, table, store_schema=False)
    written = copy(cofferdam)

    assert written.read().equals(table)
    assert [
        line.split("field_id=")[1].split()[0]
        for line in str(written.schema).splitlines()
        if "field_id" in line
    ] == ["-1", "7", "8", "9", "11", "-1", "12"]
    assert "RLE_DICTIONARY" in written.metadata.row_group(0).column(1).encodings


def test_what_other_writers_do(cofferdam):
    moment = datetime(9999, 12, 31, 23, 59, 59, 999999)
    table = pa.table(
        {
            "spark": pa.array([moment], pa.timestamp("us")),
            "half": pa.array([1.5]).cast(pa.float16()),
            "nothing": [None],
        }
    )
    pipeline = from_parquet(cofferdam, table, use_deprecated_int96_timestamps=True, write_page_checksum=True)
    assert cofferdam.run({**pipeline, "sinks": STDOUT}).rows == [
        {"spark": "9999-12-31T23:59:59.999999Z", "half": 1.5, "nothing": None}
    ]

    query = "SELECT i, i / 4 AS f, 'row ' || i AS s, [i, NULL] AS l, MAP {'k': i} AS m FROM range(5000) t(i)"
    duck().execute(
        f"COPY ({query}) TO '{cofferdam.folder}/duck.parquet' (PARQUET_VERSION v2, ROW_GROUP_SIZE 2048)"
    )
    wanted = [
        {"i": i, "f": Decimal(i) / 4, "s": f"row {i}", "l": [i, None], "m": {"k": i}} for i in range(5000)
    ]
    assert cofferdam.spawn("cat", "duck.parquet").exits(0).rows == wanted


def test_a_value_that_would_change_is_a_bad_record(cofferdam):
    text = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    table = pa.table({"text": text, "at": pa.array([0, 1000, 1001], pa.timestamp("ns"))})
    pipeline = {
        **from_parquet(cofferdam, table, use_deprecated_int96_timestamps=True),
        "sinks": STDOUT,
        "on_error": "skip",
    }
    run = cofferdam.run(pipeline).says("record 2", "not UTF-8", "record 3", "`int96: nanos`")
    assert [row["text"] for row in run.rows] == ["a"]
    exact = cofferdam.run({**pipeline, "decode": {"parquet": {"int96": "nanos"}}})
    assert exact.rows[-1]["at"] == "1970-01-01T00:00:00.000001001Z"


@pytest.mark.parametrize("precision", [9, 50])
def test_a_decimal_without_bytes_is_a_bad_record(cofferdam, precision):
    table = pa.table({"amount": [b"\x00", b"", None, b"\xff"]})
    pipeline = {**from_parquet(cofferdam, table, store_schema=False), "sinks": STDOUT, "on_error": "skip"}
    # pyarrow writes no BYTE_ARRAY decimals, so the footer gets Thrift's fields for DECIMAL(precision, 2).
    annotation = bytes([0x25, 10, 0x15, 4, 0x15, 2 * precision])
    path = cofferdam.folder / "input.parquet"
    file = path.read_bytes()
    length = int.from_bytes(file[-8:-4], "little") + len(annotation)
    annotated = file[:-8].replace(b"amount\0", b"amount" + annotation + b"\0")
    path.write_bytes(annotated + length.to_bytes(4, "little") + b"PAR1")

    run = cofferdam.run(pipeline)
    assert [row["amount"] for row in run.rows] == [0, None, Decimal("-0.01")]
    run.says("record 2", "the decimal has no bytes")


def test_a_damaged_file_is_named_and_never_crashes_the_host(cofferdam):
    pipeline = {
        **from_parquet(cofferdam, pa.Table.from_pylist(events(range(300))), write_page_checksum=True),
        "sinks": STDOUT,
    }
    file = cofferdam.folder / "input.parquet"
    whole = file.read_bytes()
    for content, message in [
        (whole[:-9], "cut short"),
        (b"", "not a Parquet file"),
        (b"id,text\n1,a\n", "not a Parquet file"),
        (whole[:200] + bytes([whole[200] ^ 1]) + whole[201:], "checksum"),
        (whole[:-8] + b"\xff\xff\xff\x7fPAR1", "damaged"),
    ]:
        file.write_bytes(content)
        assert cofferdam.run(pipeline, status=1).says("input.parquet", message).rows == []
    from_parquet(cofferdam, pa.table({"a": [1]}), compression="brotli")
    cofferdam.run(pipeline, status=1).says("Brotli")


def test_a_stopped_run_goes_on_within_a_row_group(cofferdam, lakes):
    lake, table = (
        lakes("avro-local"),
        pa.Table.from_pylist([{"id": n, "l": [n] * (n % 3), "text": "x" * 100} for n in range(20_000)]),
    )
    pipeline = {**from_parquet(cofferdam, table, row_group_size=7000), "sinks": lake.sinks({"max_rows": 1})}
    fails_late = {"lake": {**pipeline["sinks"]["lake"], "when": "CAST(id + 14768 AS SMALLINT) > 0"}}
    cofferdam.run({**pipeline, "sinks": fails_late}, "--threads", "1", status=1)
    held = len(lake.rows())
    assert 7000 < held < 18_000

    assert cofferdam.run(pipeline).summary["read"] == 20_000 - held
    assert sorted(lake.rows(), key=lambda row: row["id"]) == table.to_pylist()


def test_several_row_groups_name_their_ranges_and_are_all_read_back(cofferdam, lakes, weblog, weblog_rows):
    lake = lakes("parquet-local")
    repeated = [{"sql": "SELECT input.* FROM input, UNNEST([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]) AS t(n)"}]
    sink = {**lake.sink(memory="64MiB"), "verify": "all"}
    cofferdam.run({**from_weblog(weblog), "transform": repeated, "sinks": {"lake": sink}})

    [path] = lake.data_files()
    metadata = pq.ParquetFile(lake.folder / path).metadata
    assert metadata.num_row_groups > 1
    assert [
        (each["start"], each["end"] >= 5000)
        for each in json.loads(metadata.metadata[b"cofferdam.ranges"])["ranges"]
    ] == [(0, True)]
    assert lake.rows()[::10] == weblog_rows


def test_shred_writes_parquet(cofferdam, weblog):
    cofferdam.spawn(
        "shred", "part", "none", weblog.layout, 1, "none", 3, weblog.text, "--format", "parquet"
    ).exits(0)
    files = [cofferdam.folder / f"part{number}" for number in range(3)]

    assert Totals.of(parquet_rows(files)) == weblog.totals
    assert ids(parquet_rows(files[:1]), "Idnr")[0] == 0


def test_convert_goes_between_all_formats_and_keeps_no_state(cofferdam, weblog, weblog_rows):
    query = "SELECT Idnr, Event_time, Some_text1 FROM input WHERE Idnr < 100"
    cofferdam.spawn("convert", weblog.text, "a.parquet", "--layout", weblog.layout, "--sql", query).exits(0)
    (cofferdam.folder / "a.parquet.gz").write_bytes(
        gzip.compress((cofferdam.folder / "a.parquet").read_bytes())
    )
    cofferdam.spawn("convert", "a.parquet.gz", "b.avro").exits(0)
    cofferdam.spawn("convert", "b.avro", "c.jsonl").exits(0)

    wanted = [{name: row[name] for name in ("Idnr", "Event_time", "Some_text1")} for row in weblog_rows[:100]]
    assert avro_files.read([cofferdam.folder / "b.avro"]) == wanted
    assert (cofferdam.folder / "c.jsonl").read_text() == cofferdam.spawn("cat", "a.parquet").exits(0).stdout
    assert sorted(path.name for path in cofferdam.folder.iterdir()) == [
        "a.parquet",
        "a.parquet.gz",
        "b.avro",
        "c.jsonl",
    ]
    cofferdam.spawn("convert", "b.avro", "b.avro").exits(2).says("is an input")
    cofferdam.spawn("convert", "b.avro", "d.xlsx").exits(2).says(".parquet")


def test_cat_reads_a_folder_of_partitions(cofferdam, lakes):
    lake = lakes("parquet-local")
    cofferdam.run(
        {
            **from_rows(cofferdam.folder, EVENT, events(range(30))),
            "sinks": lake.sinks(partition_by=["id % 3 AS third"]),
        }
    )

    assert_each_once(ids(cofferdam.spawn("cat", lake.folder).exits(0).rows), range(30))
    files = f"read_parquet('{lake.folder}/*/*.parquet', hive_partitioning = true)"
    query = f"SELECT count(*) FROM {files} WHERE third = id % 3"
    assert duck().execute(query).fetchall() == [(30,)]


def test_parquet_is_refused_where_there_is_no_file(cofferdam):
    pipeline = {
        **from_rows(cofferdam.folder, EVENT, events([1])),
        "sinks": {"out": {"stdout": {}, "encode": "parquet"}},
    }
    cofferdam.run(pipeline, status=(1, 2)).says("needs a file")


def test_text_in_runs_and_past_the_dictionary_with_long_bounds(cofferdam):
    rng, count = random.Random(3), 120_000
    columns = {
        "unique": [
            f"{'ö' * 40}{rng.random()}" if n % 1000 == 0 else f"{n:x}-{rng.random()}" for n in range(count)
        ],
        "runs": [text for n in range(2000) for text in [str(n % 300)] * rng.choice([1, 1, 7, 9, 600])][
            :count
        ],
        "late": [None if n < 70_000 or n % 5 == 0 else "x" * (n % 19) for n in range(count)],
        "never": pa.nulls(count, pa.string()),
        "lists": [[b"\xff" * 70, None, b""][: n % 4] for n in range(count)],
    }
    from_parquet(cofferdam, table := pa.table(columns))
    output = copy(cofferdam)

    assert output.read().to_pydict() == table.to_pydict()
    assert parquet_rows([cofferdam.folder / "output.parquet"]) == table.to_pylist()
    unique, _, late, never, _ = (output.metadata.row_group(0).column(n).statistics for n in range(5))
    assert unique.min == min(columns["unique"])
    assert unique.max > max(columns["unique"])
    assert len(unique.max.encode()) <= 64
    assert (late.min, late.max, late.null_count) == ("", "x" * 18, columns["late"].count(None))
    assert (never.has_min_max, never.null_count) == (False, count)


def test_cat_tells_the_format_of_a_glob_by_its_first_file(cofferdam):
    pq.write_table(pa.table({"id": [1]}), cofferdam.folder / "part0")
    pq.write_table(pa.table({"id": [2]}), cofferdam.folder / "part1")

    assert ids(cofferdam.spawn("cat", "part*").exits(0).rows) == [1, 2]


def test_convert_does_not_pass_an_old_file_off_as_an_empty_result(cofferdam):
    pq.write_table(pa.table({"id": [1]}), cofferdam.folder / "in.parquet")
    nothing = ("convert", "in.parquet", "out.avro", "--sql", "SELECT * FROM input WHERE id < 0")

    cofferdam.spawn(*nothing).exits(0).says("no file was written")
    cofferdam.spawn("convert", "in.parquet", "out.avro").exits(0)
    cofferdam.spawn(*nothing).exits(1).says("out.avro still has its earlier content")


def test_strings_that_differ_in_one_byte_or_only_in_length_stay_apart(cofferdam):
    zeros = [bytes(length) for length in range(70)]
    values = zeros + [
        text[:at] + byte + text[at + 1 :]
        for text in zeros
        for at in range(len(text))
        for byte in (b"\1", b"\xff")
    ]
    column = random.Random(7).choices(values, k=50_000)
    from_parquet(cofferdam, pa.table({"bytes": column}))
    output = copy(cofferdam)

    assert output.read()["bytes"].to_pylist() == column
    [indexed] = pq.read_table(cofferdam.folder / "output.parquet", read_dictionary=["bytes"])["bytes"].chunks
    assert indexed.to_pylist() == column


def test_integers_past_the_dictionary_keep_their_values_and_bounds(cofferdam):
    rng, count = random.Random(9), 400_000
    # The sample sees the runs, so each begins with a dictionary.
    wide = [number for _ in range(count // 2) for number in [rng.getrandbits(64)] * 2]
    columns = {
        "u64": pa.array(wide, pa.uint64()),
        "i64": pa.array([None if number % 9 == 0 else number - 2**63 for number in wide], pa.int64()),
        "u32": pa.array([number >> 32 for number in wide], pa.uint32()),
        "i32": pa.array([(number >> 32) - 2**31 for number in wide], pa.int32()),
    }
    from_parquet(cofferdam, table := pa.table(columns))
    output = copy(cofferdam)

    assert output.read().to_pydict() == table.to_pydict()
    assert output.metadata.num_row_groups == 1
    for index, column in enumerate(columns.values()):
        chunk, values = output.metadata.row_group(0).column(index), column.drop_null().to_pylist()
        assert chunk.has_dictionary_page
        assert (chunk.statistics.min, chunk.statistics.max) == (min(values), max(values))
        assert chunk.statistics.null_count == column.null_count


def test_numbers_have_a_dictionary_only_where_they_repeat(cofferdam):
    rng, rows = random.Random(5), range(60_000)
    columns = {
        "unique": list(rows),
        "random": [rng.random() for _ in rows],
        "runs": [n // 10 for n in rows],
        "cycle": [n % 5000 for n in rows],
        "few": [rng.randrange(5000) for _ in rows],
    }
    from_parquet(cofferdam, table := pa.table(columns))
    output = copy(cofferdam)

    assert output.read().to_pydict() == table.to_pydict()
    group = output.metadata.row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(5)] == [False, False, True, True, True]
