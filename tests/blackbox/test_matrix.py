"""Each decoder into each sink and each encoder. Other programs write the input and read every output."""

import pytest

from blackbox.formats import ROWS, all_formats
from blackbox.stages import from_topic, to_iggy, to_topic

BOTH = ["avro", "json", "csv", "protobuf", "flatbuffers", "fixed_width", "copybook", "text"]
INPUTS = [(name, "file") for name in [*BOTH, "parquet"]] + [(name, "kafka") for name in [*BOTH, "raw"]]


def outputs(formats, source, tmp_path, kafka, iggy, clickhouse, lakes):
    """Each sink's name, its part of the pipeline file, and a reader of what it holds."""
    table = lakes("iceberg-local")
    yield "iceberg", table.sink(), table.rows
    yield (
        "clickhouse",
        clickhouse.sink("matrix", create_table=True),
        lambda: clickhouse.rows("SELECT * FROM matrix"),
    )
    for name, format in formats.items():
        own = {"transform": [{"sql": format.before}]}
        if format.from_file:
            lake = lakes("avro-s3" if source == "kafka" else "avro-local")
            del lake.options["format"]

            def stored(lake=lake, format=format):
                paths = [path for path in lake.paths() if not path.startswith("_cofferdam/")]
                return [row for path in paths for row in format.from_file(lake.read(path))]

            yield f"store_{name}", {**lake.sink(), "encode": format.encode, **own}, stored
        if format.from_file and source == "file":
            path = tmp_path / f"out-{name}"
            sink = {"files": {"path": path}, "encode": format.encode, **own}
            yield f"files_{name}", sink, lambda path=path, format=format: format.from_file(path.read_bytes())
        if format.from_message:
            encode, read = format.encode_messages or format.encode, format.from_message
            topic, iggy_topic = kafka.create(), iggy.create()
            yield (
                f"kafka_{name}",
                to_topic(topic, encode)["log"] | own,
                lambda topic=topic, read=read: [read(message.value()) for message in topic.read()],
            )
            yield (
                f"iggy_{name}",
                to_iggy(iggy, iggy_topic, encode)["log"] | own,
                lambda topic=iggy_topic, read=read: [read(message.value) for message in topic.read()],
            )


def test_the_matrix_has_every_built_in_format(cofferdam, tmp_path):
    listed = cofferdam.spawn("connector", "list").exits(0).stdout.splitlines()
    formats = all_formats(tmp_path)
    assert {line.split()[0] for line in listed if "decoder" in line or "encoder" in line} == {
        connector for format in formats.values() for connector in format.decode
    }
    assert {name for name, _ in INPUTS} == set(formats)


@pytest.mark.parametrize(("name", "source"), INPUTS)
def test_every_output_holds_the_inputs_rows(
    cofferdam, tmp_path, kafka, iggy, clickhouse, lakes, name, source
):
    formats = all_formats(tmp_path)
    given = formats[name]
    if source == "file":
        (tmp_path / "input").write_bytes(given.to_file(ROWS))
        pipeline = {"source": {"file": {"path": "input", "remember": False}}, "decode": given.decode}
    else:
        topic = kafka.create()
        topic.send({"value": given.to_message(row)} for row in ROWS)
        pipeline = {**from_topic(topic), "decode": given.decode_messages or given.decode}
    sinks = list(outputs(formats, source, tmp_path, kafka, iggy, clickhouse, lakes))
    pipeline["sinks"] = {"stdout": {"stdout": {}}} | {label: sink for label, sink, _ in sinks}
    run = cofferdam.run({**pipeline, "transform": [{"sql": given.after}]}, "--until-end")

    assert run.rows == ROWS
    for label, _, read in sinks:
        assert sorted(read(), key=lambda row: row["till"]) == ROWS, label
