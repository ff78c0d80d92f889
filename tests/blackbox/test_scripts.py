"""What the Python and JavaScript SDKs make of rows, faults and the world outside."""

import functools
import json
import shutil
import socketserver
import threading

import pytest

from blackbox import authors
from blackbox.stages import STDOUT, from_json, from_rows
from blackbox.strangers import REPOSITORY
from harness.system import LOOPBACK

# Each column's type, and values at its limits.
LIMITS = {
    "boolean": [True, False],
    "int8": [-128, 127],
    "uint32": [0, 2**32 - 1],
    "int64": [-(2**63), 2**63 - 1],
    "uint64": [0, 2**64 - 1],
    "float32": [0.1, "-Infinity"],
    "float64": [5e-324, "NaN"],
    "decimal(38,8)": ["-" + "9" * 30 + ".99999999", "0.00000001"],
    "decimal(76,0)": ["9" * 76, "-1"],
    "text": ["", "\ufeffÅ\x00\U0001f600"],
    "json": [{"n": 2**70}, "text"],
    "bytes": ["", "AP8="],
    "fixed_bytes(2)": ["AP8=", "AAA="],
    "uuid": ["00000000-0000-0000-0000-000000000000", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"],
    "date": ["0001-01-01", "9999-12-31"],
    "time(us)": ["00:00:00", "23:59:59.999999"],
    "time(ns)": ["00:00:00.000000001", "23:59:59.999999999"],
    "timestamp(ms)": ["1969-12-31T23:59:59.999Z", "9999-01-01T00:00:00Z"],
    "timestamp(ns)": ["1969-12-31T23:59:59.999999999Z", "2262-01-01T00:00:00.000000001Z"],
    "local_timestamp(s)": ["0001-01-02T00:00:00", "2026-03-29T02:30:00"],
    "list<list<int16>>": [[], [[1, None], None, []]],
    "map<text, bytes>": [{}, {"__proto__": "AP8=", "b": None}],
    'struct<a: int32 not null, "b ""c""": struct<d: json not null>>': [
        {"a": 1},
        {"a": 2, 'b "c"': {"d": []}},
    ],
}


@pytest.fixture(scope="module")
def built(binary, tmp_path_factory):
    @functools.cache
    def build(language):
        folder = tmp_path_factory.mktemp("script") / language
        component = authors.build(binary, shutil.copytree(REPOSITORY / "tests/scripts" / language, folder))
        return {"connectors": {"script": {"path": component}}, "sinks": STDOUT}

    return build


@pytest.fixture(params=["python", "js"])
def script(request, built):
    return built(request.param)


def doing(script, folder, deed, limits=None, **options):
    transform = {"script": {"deed": deed, **options}, "limits": limits or {}}
    return {**script, **from_json(folder, [{"id": 1}], {"id": "int64"}), "transform": [transform]}


def test_every_type_comes_back_unchanged(cofferdam, script, tmp_path):
    names = ["__proto__", *(f"column {index}" for index in range(1, len(LIMITS)))]
    rows = [dict(zip(names, values, strict=True)) for values in zip(*LIMITS.values(), strict=True)]
    pipeline = {**script, **from_json(tmp_path, [*rows, {}] * 3, dict(zip(names, LIMITS, strict=True)))}
    assert cofferdam.run({**pipeline, "transform": ["script"]}).stdout == cofferdam.run(pipeline).stdout


def test_a_dictionary_is_seen_as_its_values(cofferdam, script, tmp_path):
    suit = {"type": "enum", "name": "Suit", "symbols": ["hearts", "spades"]}
    schema = {"type": "record", "name": "Card", "fields": [{"name": "suit", "type": ["null", suit]}]}
    rows = [{"suit": "spades"}, {"suit": None}, {"suit": "hearts"}]
    assert (
        cofferdam.run({**script, **from_rows(tmp_path, schema, rows), "transform": ["script"]}).rows == rows
    )


def test_a_value_that_its_column_cannot_hold_is_rejected_alone(cofferdam, script, tmp_path):
    columns = {
        "change": "text",
        "n": "int8",
        "d": "decimal(4,2)",
        "s": "struct<t: text not null>",
        "j": "json",
    }
    bad = [
        {"n": 128},
        {"n": 1.5},
        {"n": True},
        {"n": "1"},
        {"d": "1.005"},
        {"d": "100"},
        {"d": 0.1},
        {"j": "{"},
    ]
    columns["m"] = "map<text, text>"
    bad += [
        {"s": {}},
        {"s": {"t": "\ud800"}},
        {"s": {"t": 1}},
        {"typo": 1},
        {"m": ["ab"]},
        {"m": [{"k": "a", "v": "b"}]},
    ]
    rows = [{"change": json.dumps(change)} for change in [*bad, {"n": -128, "d": "-1.5"}]]
    pipeline = {**script, **from_json(tmp_path, rows, columns), "transform": [{"script": {"deed": "set"}}]}
    run = cofferdam.run({**pipeline, "on_error": "skip"}, "--verbose").says(
        "128 does not fit int8", "s.t", "typo"
    )
    assert [(row["n"], str(row["d"])) for row in run.rows] == [(-128, "-1.50")]


def test_an_exception_shows_its_message_and_where_it_was_thrown(cofferdam, script, tmp_path):
    run = cofferdam.run(doing(script, tmp_path, "throw"), status=1)
    run.says(
        "transform `script` panicked",
        "Error: this row is too much for me\n    in stumble (connector.",
        "apply (",
    )


def test_a_loop_is_stopped_and_printing_goes_to_the_log(cofferdam, script, tmp_path):
    cofferdam.run(doing(script, tmp_path, "spin", {"deadline": "1s"}), status=1).says(
        "`script` ran past its deadline"
    )
    assert cofferdam.run(doing(script, tmp_path, "print")).says("`script`: hello from").rows == [{"id": 1}]


@pytest.mark.parametrize(("detail", "status"), [("", 0), ("and crash", 1)])
def test_a_last_line_without_its_end_is_logged(cofferdam, built, tmp_path, detail, status):
    run = cofferdam.run(doing(built("python"), tmp_path, "mutter", detail=detail), status=status)
    run.says("`script`: words without a line end")


def test_a_sink_uses_a_pooled_socket_and_rejects_by_index(cofferdam, script, tmp_path):
    connections = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            connections.append([])
            for line in self.rfile:
                connections[-1].append(json.loads(line)["id"])
                self.wfile.write(b"-" if connections[-1][-1] == 3 else b"+")

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"tcp://{LOOPBACK}:{server.server_address[1]}"
        sink = {"script": {"address": address}, "allow": {"hosts": [address]}, "limits": {"max_in_flight": 1}}
        source = from_json(tmp_path, [{"id": number} for number in range(5)])
        run = cofferdam.run({**script, **source, "sinks": {"out": sink}, "on_error": "skip"})
        server.shutdown()
    assert connections == [[0, 1, 2, 3, 4]]
    assert run.says("line 4", "the server refused it").summary["sinks"]["out"]["written"] == 4


def test_a_script_imports_only_the_capabilities_that_it_lists(cofferdam, script):
    shown = cofferdam.spawn("connector", "inspect", script["connectors"]["script"]["path"]).exits(0).stdout
    assert "capabilities  log, schemas, socket, wasi\n" in shown


def test_wasi_has_no_files_sockets_or_environment_and_no_endless_sleep(cofferdam, built, service, tmp_path):
    """JavaScript has no way to ask for any of these."""
    script = built("python")
    own = tmp_path / "private.txt"
    own.write_text("private")
    cofferdam.run(doing(script, tmp_path, "look", detail=json.dumps([str(own), service.server_port]))).says(
        "found []"
    )
    assert own.read_text() == "private"
    cofferdam.run(doing(script, tmp_path, "sleep"), status=1).says("`script` broke a rule", "limits.deadline")
