"""`cofferdam test`."""

import base64
import io
import json
import socket
import struct
from pathlib import Path

import fastavro
import pytest

from blackbox.stages import EVENT, events, to_files
from harness import avro_files
from harness.system import LOOPBACK

CONFIGS = Path(__file__).parents[2] / "configs"
PIPELINE = """
source:
  kafka: { brokers: "${SERVICE}", topics: [events] }
decode:
  avro: { registry: "http://${SERVICE}" }
transform:
  - sql: SELECT id, upper(text) AS text, 100 // CAST(id AS TINYINT) AS share FROM input WHERE id <> 4
sinks:
  all:
    clickhouse: { url: "http://${SERVICE}", table: "{_topic}" }
  odd:
    object_store: { url: lake, format: avro }
    when: id % 2 = 1
    transform:
      - sql: SELECT id, _topic, _partition, _offset, _key, _headers, _timestamp FROM input
"""


def framed(number, schema_id=1):
    datum = io.BytesIO()
    fastavro.schemaless_writer(datum, EVENT, {"id": number, "text": f"å{number}"})
    return struct.pack(">BI", 0, schema_id) + datum.getvalue()


def message(number, schema_id=1, **more):
    return {"base64": base64.b64encode(framed(number, schema_id)).decode(), **more}


def row(number):
    return {"id": number, "text": f"Å{number}", "share": 100 // number}


@pytest.fixture
def rehearse(cofferdam, tmp_path):
    """Every service of the pipeline is at one address, which must stay untouched."""
    (tmp_path / "p.yaml").write_text(PIPELINE)
    (tmp_path / "event.avsc").write_text(json.dumps(EVENT))
    with socket.create_server((LOOPBACK, 0)) as service:
        environment = {"SERVICE": f"{LOOPBACK}:{service.getsockname()[1]}"}

        def run(*tests, status=0):
            file = {"environment": environment, "schemas": {"1": "event.avsc"}, "tests": tests}
            (tmp_path / "p.test.yaml").write_text(json.dumps(file, indent=1))
            return cofferdam.spawn("test", "p.yaml").exits(status)

        yield run
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()
    assert not [path for path in tmp_path.iterdir() if path.is_dir()], "a test must store nothing"


def test_each_sink_is_checked_after_its_own_when_and_transform(rehearse, tmp_path):
    (tmp_path / "five.bin").write_bytes(framed(5))
    (tmp_path / "two.bin").write_bytes(b"".join(struct.pack(">I", len(m)) + m for m in map(framed, [1, 2])))
    (tmp_path / "two.jsonl").write_text("".join(f"{json.dumps(row(number))}\r\n" for number in [1, 2]))
    about = {"key": "k", "headers": {"a": {"base64": "/w=="}, "b": None}, "timestamp": "2026-03-01T00:00:00Z"}
    inputs = [message(2), message(3, **about), message(4), {"tombstone": True}]
    inputs.append({"file": "five.bin", "topic": "other", "partition": 7})
    three = {"id": 3, "_topic": "events", "_partition": 0, "_offset": 1, "_key": "aw=="}
    three |= {"_headers": {"a": "/w==", "b": None}, "_timestamp": "2026-03-01T00:00:00.000Z"}
    five = {"id": 5, "_topic": "other", "_partition": 7, "_offset": 4, "_headers": {}}

    run = rehearse(
        {
            "name": "inline",
            "input": inputs,
            "expect": {"all": [row(2), row(3), row(5)], "odd": [three, five]},
        },
        {"input": "two.bin", "framing": "length_prefixed", "expect": {"all": "two.jsonl"}},
    )

    assert run.stdout == "p.test.yaml\n  ok      inline\n  ok      test 2\n2 passed, 0 failed\n"


def test_rejects_are_expected_whatever_on_error_says(rehearse):
    inputs = ["not Avro", message(1, schema_id=9), message(200), message(1)]
    rejects = [
        {"offset": 2, "stage": "sql", "reason": "200"},
        {"offset": 1, "reason": "9"},
        {"stage": "decoder"},
    ]

    run = rehearse({"input": inputs, "expect": {"all": [row(1)]}, "rejects": rejects})

    assert (run.stdout.splitlines()[-1], run.stderr) == ("1 passed, 0 failed", "")


def test_a_failure_says_what_differs(rehearse):
    inputs = [message(number) for number in (1, 2, 3)]

    run = rehearse(
        {"name": "value", "input": inputs, "expect": {"all": [row(1), row(2) | {"share": "50"}, row(3)]}},
        {"name": "extra", "input": inputs, "expect": {"all": [row(1), row(3)]}},
        {"name": "missing", "input": inputs[:1], "expect": {"all": [row(1), row(2)]}},
        {"name": "rejects", "input": [message(200)], "rejects": [{"offset": 5}]},
        {"name": "fine", "input": [], "expect": {"all": []}},
        status=1,
    )

    lines = [line.strip() for line in run.stdout.splitlines()]
    assert lines.pop(11).startswith('a reject was not expected: {"offset": 0, "stage": "transform `sql`"')
    assert lines == [
        "p.test.yaml",
        "FAILED  value",
        'sink all: row 2, `share`: expected "50", got 50',
        "FAILED  extra",
        "sink all: expected 2 rows, got 3",
        'sink all: row 2 was not expected: {"id": 2, "text": "Å2", "share": 50}',
        "FAILED  missing",
        "sink all: expected 2 rows, got 1",
        'sink all: expected row 2 is missing: {"id": 2, "text": "Å2", "share": 50}',
        "FAILED  rejects",
        'expected a reject, and none fits: {"offset": 5}',
        "ok      fine",
        "1 passed, 4 failed",
    ]


@pytest.mark.parametrize(
    ("test", "complaint"),
    [
        ({"input": []}, "checks nothing"),
        ({"input": [], "expect": {"al": []}}, "did you mean `all`?"),
        ({"input": [], "expect": {"all": None}}, "`[]` for none"),
        ({"input": [], "rejects": [{"ofset": 1}]}, "did you mean `offset`?"),
        ({"input": [{"base64": "?"}], "rejects": []}, "not base64"),
        ({"input": [{"text": "a", "file": "b"}], "rejects": []}, "give one of"),
        ({"input": "event.avsc", "rejects": []}, "`framing: lines`"),
        ({"input": "event.avsc", "framing": "length_prefixed", "rejects": []}, "ends within a message"),
    ],
)
def test_a_mistake_in_a_test_file_is_refused_with_its_line(rehearse, test, complaint):
    rehearse(test, status=2).says("p.test.yaml, line", complaint)


def test_a_file_pipeline_reads_the_tests_file(cofferdam, tmp_path, lake):
    pipeline = {"source": {"file": {"path": "inbox/*.avro"}}, "decode": {"avro": {}}, "sinks": to_files(lake)}
    (tmp_path / "p.yaml").write_text(json.dumps(pipeline, default=str))
    cofferdam.spawn("test", "p.yaml").exits(2).says("write them in p.test.yaml")

    avro_files.write(tmp_path / "sample[1].avro", EVENT, events([2**63 - 1]), "null")
    exact = {"input": "sample[1].avro", "expect": {"lake": events([2**63 - 1])}}
    nearly = {"input": "sample[1].avro", "expect": {"lake": [events([2**63 - 1])[0] | {"id": 2**63 - 2}]}}
    broken = {"input": "p.yaml", "expect": {"lake": []}}
    (tmp_path / "p.test.yaml").write_text(json.dumps({"tests": [exact, nearly, broken]}))
    run = cofferdam.spawn("test", "p.test.yaml", "p.yaml").exits(1)

    assert f"expected {2**63 - 2}, got {2**63 - 1}" in run.stdout
    assert "the pipeline failed: " in run.stdout
    assert run.stdout.endswith("1 passed, 2 failed\n")
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_the_sample_pipelines_pass_their_tests(cofferdam):
    run = cofferdam.spawn("test", *CONFIGS.glob("*.test.yaml")).exits(0)
    assert "kafka-to-clickhouse.test.yaml\n  ok" in run.stdout
