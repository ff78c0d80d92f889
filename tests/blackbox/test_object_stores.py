"""S3 as a sink, a source and a `state_dir`, with its faults; watching for new files."""

import gzip
import random
import signal
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blackbox.stages import EVENT, STDOUT, assert_each_once, events, from_rows, ids, until_printed
from blackbox.warehouse import record
from harness import avro_files
from harness.http_front import Reply, Request
from harness.minio import ACCESS_KEY, BUCKET, SECRET_KEY

UNAVAILABLE = b"<Error><Code>InternalError</Code><Message>Try again.</Message></Error>"


@pytest.fixture
def large(cofferdam):
    """14 MB that do not compress, which is three parts."""
    rng = random.Random(1)
    rows = [{"id": number, "blob": rng.randbytes(10_000)} for number in range(1400)]
    return rows, from_rows(cofferdam.folder, record(id="long", blob="bytes"), rows)


def completes_upload(request):
    return request.method == "POST" and "uploadId=" in request.path


def avro_bytes(folder, numbers):
    avro_files.write(folder / "scratch", EVENT, events(numbers))
    return (folder / "scratch").read_bytes()


@pytest.mark.parametrize("backend", ["avro-s3", "parquet-s3", "iceberg-s3"])
def test_completing_an_upload_fails_and_then_loses_its_reply(
    cofferdam, lakes, s3_front, minio, large, backend
):
    lake, (rows, reading), parts, commits = lakes(backend), large, [], []

    def hook(request):
        parts.extend([len(request.body)] if "partNumber=" in request.path else [])
        if not completes_upload(request):
            return request.forward()
        commits.append(lake.commits())
        if len(commits) <= 2:
            return Reply([500, 200][len(commits) - 1], UNAVAILABLE)
        reply = request.forward()
        return reply if len(commits) > 3 else None

    s3_front.hook = hook
    cofferdam.run({**reading, "sinks": lake.sinks()}).says("trying again")

    assert commits == [0, 0, 0]
    assert len(parts) == 3
    assert lake.rows() == rows
    assert minio.open_uploads(lake.name) == []


@pytest.mark.parametrize("backend", ["parquet-s3", "iceberg-s3"])
def test_the_upload_of_a_killed_writer_is_aborted(cofferdam, lakes, s3_front, minio, large, backend):
    lake, (rows, reading) = lakes(backend), large
    s3_front.hook = lambda request: (
        cofferdam.runs[0].signal(signal.SIGKILL) if completes_upload(request) else request.forward()
    )
    cofferdam.start({**reading, "sinks": lake.sinks()}).exits(-signal.SIGKILL)
    assert len(minio.open_uploads(lake.name)) == 1
    assert lake.rows() == []

    s3_front.hook = Request.forward
    cofferdam.run({**reading, "sinks": lake.sinks()})
    assert minio.open_uploads(lake.name) == []
    assert lake.rows() == rows


@pytest.mark.parametrize("backend", ["parquet-s3", "iceberg-s3"])
def test_every_request_loses_its_first_reply(cofferdam, lakes, backend):
    lake, answered = lakes(backend), set()

    def hook(request):
        reply, key = request.forward(), (request.method, request.path, request.body)
        return reply if key in answered else answered.add(key)

    for front in lake.fronts:
        front.hook = hook
    pipeline = {**from_rows(cofferdam.folder, EVENT, events(range(3000))), "retry": {"first_wait": "1ms"}}
    cofferdam.run({**pipeline, "sinks": lake.sinks({"max_rows": 1000})})

    assert_each_once(ids(lake.rows()), range(3000))
    assert len(set(lake.data_files())) == len(lake.data_files()) > 1


def test_a_copy_that_fails_behind_a_200_loses_nothing(cofferdam, lakes, s3_front):
    lake, lies = lakes("parquet-s3"), [Reply(200, b"<Error><Code>ServiceUnavailable</Code></Error>")]
    s3_front.hook = lambda request: (
        lies.pop() if lies and "x-amz-copy-source" in request.headers else request.forward()
    )
    cofferdam.run({**from_rows(cofferdam.folder, EVENT, events(range(5))), "sinks": lake.sinks()})

    assert not lies
    assert ids(lake.rows()) == [*range(5)]


def test_wrong_settings_are_refused_before_data_moves(cofferdam, lakes):
    lake, reading = lakes("parquet-s3"), from_rows(cofferdam.folder, EVENT, events([1]))
    properties = lake.options["properties"]
    for options, message in [
        ({"properties": {**properties, "secret_access_key": "wrong-secret-77"}}, "SignatureDoesNotMatch"),
        ({"url": "s3://absent/x"}, "NoSuchBucket"),
        ({"properties": {**properties, "endpoitn": "x"}}, "did you mean `endpoint`"),
        ({"properties": {"endpoint": properties["endpoint"]}}, "no credentials"),
        ({"url": f"s3://{ACCESS_KEY}:{SECRET_KEY}@lake/x"}, "s3://BUCKET/PATH"),
        ({"url": "s3://lake/../x"}, "s3://BUCKET/PATH"),
    ]:
        cofferdam.run({**reading, "sinks": lake.sinks(**options)}, status=2).says(message).hides(
            SECRET_KEY, "wrong-secret-77"
        )
    assert lake.paths() == []


def test_objects_are_read_once_in_any_format_with_positions_in_the_store(cofferdam, minio, lakes, kafka):
    prefix, topic = uuid.uuid4().hex[:8], kafka.create()
    minio.put(f"{prefix}/in/a.avro", avro_bytes(cofferdam.folder, range(10)))
    minio.put(f"{prefix}/in/deep/b c%.avro", gzip.compress(avro_bytes(cofferdam.folder, range(10, 20))))
    minio.put(f"{prefix}/in/.hidden.avro", b"not Avro")
    pipeline = {
        "source": {
            "file": {"path": f"s3://{BUCKET}/{prefix}/in/**/*.avro", "properties": minio.properties()}
        },
        "decode": "avro",
        "sinks": {"log": {"kafka": {"brokers": kafka.address, "topic": topic.name}, "encode": "json"}},
        "state_dir": {"url": f"s3://{BUCKET}/{prefix}/state", "properties": minio.properties()},
    }
    assert cofferdam.run(pipeline).summary["read"] == 20
    minio.put(f"{prefix}/in/c.avro", avro_bytes(cofferdam.folder, range(20, 25)))
    assert cofferdam.run(pipeline).summary["read"] == 5
    assert topic.ends() == [25]
    assert len(minio.keys(f"{prefix}/state")) == 1

    rng = random.Random(1)
    table = pa.table({"id": range(2000), "blob": [rng.randbytes(10_000) for _ in range(2000)]})
    pq.write_table(table, f"{BUCKET}/{prefix}/large.parquet", filesystem=minio.files)
    cofferdam.variables = {
        "AWS_ENDPOINT_URL": minio.url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }
    cofferdam.spawn("convert", f"s3://{BUCKET}/{prefix}/large.parquet", "copy.parquet").exits(0)
    assert pq.read_table(cofferdam.folder / "copy.parquet").equals(table)
    assert ids(cofferdam.spawn("cat", f"s3://{BUCKET}/{prefix}/in/").exits(0).rows) == [*range(25)]


def test_an_object_that_is_replaced_while_it_is_read_fails_the_run(cofferdam, minio, s3_front):
    key = f"{uuid.uuid4().hex[:8]}/lines"
    minio.put(key, (b"x" * 999 + b"\n") * 9000)

    def hook(request):
        if not request.headers.get("range", "bytes=0-").startswith("bytes=0-"):
            minio.put(key, (b"y" * 999 + b"\n") * 9000)
        return request.forward()

    s3_front.hook = hook
    source = {"file": {"path": f"s3://{BUCKET}/{key}", "properties": minio.properties(s3_front.url)}}
    assert (
        "y"
        not in cofferdam.run({"source": source, "sinks": STDOUT}, status=1)
        .says("changed while it was read")
        .stdout
    )


@pytest.mark.parametrize("place", ["folder", "prefix"])
def test_watching_takes_each_new_file_once(cofferdam, request, lakes, place):
    lake, inbox = lakes("parquet-local"), cofferdam.folder / "inbox"
    source = {"path": "inbox/*.avro", "watch": "100ms"}
    minio = request.getfixturevalue("minio") if place == "prefix" else None
    if minio:
        source |= {"path": f"s3://{BUCKET}/{lake.name}/*.avro", "properties": minio.properties()}

    def drop(name, content):
        inbox.mkdir(exist_ok=True)
        (inbox / ".draft").write_bytes(content)
        return minio.put(f"{lake.name}/{name}", content) if minio else (inbox / ".draft").rename(inbox / name)

    pipeline = {"source": {"file": source}, "decode": "avro", "sinks": {**lake.sinks(), **STDOUT}}
    run, first = cofferdam.start(pipeline), avro_bytes(cofferdam.folder, range(5))
    drop("b.avro", first)
    until_printed([run], range(5))
    # Delivered again before the lake has committed it.
    drop("b.avro", first)
    drop("a.avro", avro_bytes(cofferdam.folder, range(5, 9)))
    until_printed([run], range(9))
    run.stop()
    drop("c.avro", avro_bytes(cofferdam.folder, [9]))

    assert ids(cofferdam.run(pipeline, "--until-end").rows) == [9]
    assert ids(run.rows) == [*range(9)]
    assert_each_once(ids(lake.rows()), range(10))


@pytest.mark.parametrize(
    ("path", "options", "is_covered"),
    [
        ("**/*.avro", {"format": "avro"}, True),
        ("in/../out/*", {"format": "parquet"}, True),
        ("*/*/*.avro", {"format": "avro", "partition_by": ["id"]}, True),
        ("**/*.parquet", {"format": "iceberg", "table": "t"}, True),
        ("**/*.avro", {"format": "parquet"}, False),
        ("*.avro", {"format": "avro"}, False),
    ],
)
def test_a_glob_that_covers_a_sinks_own_files_is_refused(cofferdam, path, options, is_covered):
    pipeline = from_rows(cofferdam.folder, EVENT, events([1]))
    pipeline |= {
        "source": {"file": {"path": path}},
        "sinks": {"lake": {"object_store": {"url": "out", **options}}},
    }

    for command in ("check", "run"):
        run = cofferdam.start(pipeline, command=command).exits(2 if is_covered else 0)
        assert ("also read what the sink `lake` writes" in run.stderr) == is_covered


@pytest.mark.parametrize("format", ["avro", "parquet", "csv"])
def test_only_data_files_end_in_the_formats_name(cofferdam, tmp_path, lake, format):
    source = from_rows(tmp_path, EVENT, [{"id": 1, "text": f"a.{format}"}])
    sink = {"object_store": {"url": lake, "format": format, "partition_by": ["text"]}}
    cofferdam.run({**source, "sinks": {format: sink}})
    assert [path.is_file() for path in lake.rglob(f"*.{format}")] == [True]
