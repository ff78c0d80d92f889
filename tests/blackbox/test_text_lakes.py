"""JSON Lines and CSV as backends of the object-store sink, read back by DuckDB."""

import json
import tempfile
from pathlib import Path

import pytest

from blackbox import test_lake_conformance as conformance
from blackbox.lakes import Lake, duck
from blackbox.stages import EVENT, assert_each_once, events, from_events, from_rows, ids
from blackbox.warehouse import TO_STDOUT, record

BACKENDS = ["csv-local", "csv-s3", "json-local", "json-s3"]
LOCAL = ["csv-local", "json-local"]
READERS = {
    "csv": "read_csv(?, header = true, delim = ',', quote = '\"', escape = '\"', allow_quoted_nulls = false)",
    "json": "read_json(?, format = 'newline_delimited')",
}

killer = conformance.killer


class TextLake(Lake):
    def data_files(self):
        return [path for path in self.paths() if path.endswith(".csv" if self.format == "csv" else ".jsonl")]

    def _rows(self, paths):
        with tempfile.TemporaryDirectory() as folder, duck() as database:
            rows = []
            for number, path in enumerate(paths):
                (copy := Path(folder, str(number))).write_bytes(self.read(path))
                read = database.sql(f"FROM {READERS[self.format]}", params=[str(copy)])
                rows += read.to_arrow_table().to_pylist()
            return rows


@pytest.fixture
def lakes(request):
    return lambda backend: TextLake(backend.split("-")[0], request.getfixturevalue, backend.endswith("s3"))


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_file_of_many_blocks_has_one_header_and_a_second_run_adds_nothing(cofferdam, lakes, backend):
    """6 MB, which in S3 is two parts."""
    lake, rows = lakes(backend), events(range(3000), 2000)
    rows[1]["text"] = 'a, "b"\r\nid,text\n'
    pipeline = {**from_rows(cofferdam.folder, EVENT, rows), "sinks": lake.sinks()}
    cofferdam.run(pipeline)
    cofferdam.run(pipeline).says("nothing new")

    [path] = lake.data_files()
    assert lake.read(path).startswith(b"id,text\n0," if lake.format == "csv" else b'{"id":0,')
    assert lake.rows() == rows


@pytest.mark.parametrize("backend", LOCAL)
def test_each_rolled_file_stands_alone(cofferdam, lakes, backend):
    lake = lakes(backend)
    cofferdam.run({**from_events(cofferdam, 2500), "sinks": lake.sinks(max_file_rows=1000)})
    assert sorted(map(len, lake.rows_by_file().values())) == [500, 1000, 1000]
    assert by_id(lake.rows()) == events(range(2500))


@pytest.mark.parametrize("backend", LOCAL)
def test_overwrite_replaces_and_append_adds(cofferdam, lakes, backend):
    conformance.test_overwrite_replaces_and_append_adds(cofferdam, lakes(backend))


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_partition_value_leaves_its_folder(cofferdam, lakes, backend):
    conformance.test_no_partition_value_leaves_its_folder(cofferdam, lakes(backend))


@pytest.mark.parametrize("backend", ["csv-local", "json-s3"])
def test_kill_9_at_every_step_gives_each_row_once(cofferdam, lakes, killer, backend):
    conformance.test_kill_9_at_every_step_of_the_commit_protocol(cofferdam, lakes, killer, backend)


@pytest.mark.parametrize("backend", LOCAL)
def test_each_schema_has_files_of_its_own(cofferdam, lakes, tmp_path, backend):
    lake = lakes(backend)
    rows = [{"id": 0, "a": "x"}, {"b": 5, "id": 1, "a": "y"}, {"id": 2, "a": "z"}]
    for row in rows:
        (tmp_path / f"{row['id']}.in").write_text(json.dumps(row))
    cofferdam.run({"source": {"file": {"path": "*.in"}}, "decode": "json", "sinks": lake.sinks()})
    assert sorted(lake.rows_by_file().values(), key=len) == [[rows[1]], [rows[0], rows[2]]]


@pytest.mark.parametrize("backend", LOCAL)
def test_one_bad_row_in_1000_is_one_dead_letter(cofferdam, lakes, backend):
    lake, rows = lakes(backend), [{"id": n, "shop": "x" * (300 if n == 617 else 1)} for n in range(1000)]
    source = from_rows(cofferdam.folder, record(id="long", shop="string"), rows)
    run = cofferdam.run({**source, "sinks": lake.sinks(partition_by=["shop"]), "on_error": TO_STDOUT})
    assert [letter["offset"] for letter in run.rows] == [617]
    assert_each_once(ids(lake.rows()), set(range(1000)) - {617})


def test_a_row_that_the_csv_encoder_rejects_leaves_nothing_in_the_file(cofferdam, lakes):
    lake, rows = lakes("csv-local"), events(range(3))
    rows[1]["text"] = "x" * (17 << 20)
    run = cofferdam.run(
        {**from_rows(cofferdam.folder, EVENT, rows), "sinks": lake.sinks(), "on_error": "skip"}
    )
    run.says("16 MiB")
    assert lake.rows() == events([0, 2])


def test_csv_guards_formulas_unless_its_encoder_is_told_not_to(cofferdam, lakes):
    guarded, plain = lakes("csv-local"), lakes("csv-local")
    del plain.options["format"]
    sinks = {"one": guarded.sink(), "other": {**plain.sink(), "encode": {"csv": {"formula_guard": False}}}}
    cofferdam.run({**from_rows(cofferdam.folder, EVENT, [{"id": -1, "text": "=A1"}]), "sinks": sinks})
    assert guarded.rows() + plain.rows() == [{"id": -1, "text": "'=A1"}, {"id": -1, "text": "=A1"}]


@pytest.mark.parametrize("backend", LOCAL)
def test_compression_is_refused(cofferdam, lakes, backend):
    lake = lakes(backend)
    pipeline = {**from_events(cofferdam, 1), "sinks": lake.sinks(compression="gzip")}
    cofferdam.run(pipeline, status=2).says("`compression`")
    assert not lake.data_files()


def test_jsonl_is_another_name_for_json(cofferdam, lakes):
    lake = lakes("json-local")
    cofferdam.run({**from_events(cofferdam, 2), "sinks": lake.sinks(format="jsonl")})
    assert lake.rows() == events(range(2))
