"""`cofferdam shred`, which takes shredder's arguments."""

from collections import Counter

import pytest

from blackbox.stages import EVENT, assert_same_rows
from harness import avro_files
from harness.messages import schema_id
from harness.weblog import Totals, schema

# Files need no registry, and this is no address, so using it would fail.
NO_REGISTRY = ""


def shred(cofferdam, weblog, target, registry=NO_REGISTRY, id=1, topic="weblog", cores=2, flags=()):
    return cofferdam.spawn("shred", *flags, target, registry, weblog.layout, id, topic, cores, weblog.text)


@pytest.mark.parametrize("cores", [1, 3])
def test_files(cofferdam, weblog, weblog_rows, cores):
    shred(cofferdam, weblog, cofferdam.folder / "part", cores=cores).exits(0)

    files = sorted(cofferdam.folder.iterdir())
    assert [file.name for file in files] == [f"part{number}" for number in range(cores)]
    assert {avro_files.codec(file) for file in files} == {"snappy"}
    assert_same_rows(avro_files.read(files), weblog_rows, "Idnr")


def test_a_second_run_replaces_the_files(cofferdam, weblog):
    for _ in range(2):
        assert not avro_files.read(cofferdam.folder.glob("part*"))
        shred(cofferdam, weblog, "part").exits(0)
        assert Totals.of(avro_files.read(cofferdam.folder.glob("part*"))) == weblog.totals
        for file in cofferdam.folder.glob("part*"):
            avro_files.write(file, EVENT, [])


@pytest.mark.parametrize(("scheme", "cores", "partitions"), [("", 2, 3), ("http://", 4, 2)])
def test_kafka(cofferdam, kafka, registry, serdes, weblog, weblog_rows, scheme, cores, partitions):
    topic = kafka.create(partitions)
    registry.register("unrelated", EVENT)
    id = registry.register("elsewhere", schema())

    shred(cofferdam, weblog, scheme + kafka.address, scheme + registry.address, id, topic.name, cores).exits(
        0
    )

    messages = topic.read()
    assert_same_rows([serdes.value(message) for message in messages], weblog_rows, "Idnr")
    assert {schema_id(message.value()) for message in messages} == {id}
    (key,) = {message.key() for message in messages}
    assert serdes.key(messages[0]) == "string"
    assert registry.schemas.subjects[f"{topic.name}-key"] == [schema_id(key)]
    # One key would hash to one partition; taking turns gives each about its share.
    shares = Counter(message.partition() for message in messages)
    assert min(shares[index] for index in range(partitions)) > len(messages) / partitions / 2


def test_an_empty_registry_gets_the_key_and_then_the_value(cofferdam, kafka, registry, serdes, weblog):
    topic = kafka.create()
    shred(cofferdam, weblog, kafka.address, registry.address, 2, topic.name).exits(0)

    assert registry.schemas.subjects == {f"{topic.name}-key": [1], f"{topic.name}-value": [2]}
    assert Totals.of(map(serdes.value, topic.read())) == weblog.totals


def test_another_schema_under_the_id_is_refused(cofferdam, kafka, registry, weblog):
    topic = kafka.create()
    other = schema()
    other["fields"][0]["type"] = "string"
    id = registry.register("other", other)

    shred(cofferdam, weblog, kafka.address, registry.address, id, topic.name).exits(2).says("schema", str(id))

    assert topic.ends() == [0]


def test_an_id_that_registering_does_not_give_is_refused(cofferdam, kafka, registry, weblog):
    topic = kafka.create()
    shred(cofferdam, weblog, kafka.address, registry.address, 4711, topic.name).exits(2).says("4711")
    assert topic.ends() == [0]


def run_printed(cofferdam, printing):
    (cofferdam.folder / "printed.yaml").write_text(printing.exits(0).stdout)
    cofferdam.spawn("run", "printed.yaml").exits(0)


def test_the_printed_pipeline_writes_the_files(cofferdam, weblog):
    printing = shred(cofferdam, weblog, "part", flags=["--print-pipeline"]).exits(0)
    assert not list(cofferdam.folder.iterdir())

    run_printed(cofferdam, printing)

    assert Totals.of(avro_files.read(cofferdam.folder.glob("part*"))) == weblog.totals


def test_the_printed_pipeline_fills_the_topic(cofferdam, kafka, registry, serdes, weblog):
    topic = kafka.create(2)
    id = registry.register(f"{topic.name}-value", schema())
    printing = shred(
        cofferdam, weblog, kafka.address, registry.url, id, topic.name, flags=["--print-pipeline"]
    )
    printing.exits(0)
    assert topic.ends() == [0, 0]

    run_printed(cofferdam, printing)

    messages = topic.read()
    assert Totals.of(map(serdes.value, messages)) == weblog.totals
    assert serdes.key(messages[0]) == "string"
