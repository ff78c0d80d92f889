"""One suite for every backend of the object-store sink."""

import json
import signal
import subprocess
import time
from datetime import date, timedelta
from pathlib import Path

import pytest

from bench.measure import measure
from blackbox.lakes import duck
from blackbox.stages import (
    EVENT,
    assert_each_once,
    events,
    from_events,
    from_rows,
    from_topic,
    ids,
    send_events,
)
from blackbox.warehouse import logical, record
from harness.http_front import Request
from harness.system import wait_until

# The two protocols, each on both kinds of store. Avro files are committed as Parquet files are.
PROTOCOLS = ["parquet-local", "parquet-s3", "iceberg-local", "iceberg-s3"]


def test_rows_arrive_once_and_a_second_run_adds_nothing(cofferdam, any_lake):
    pipeline = {**from_events(cofferdam, 3000), "sinks": any_lake.sinks({"max_rows": 1000})}
    assert cofferdam.run(pipeline).summary["sinks"]["lake"]["written"] == 3000
    commits = any_lake.commits()
    cofferdam.run(pipeline).says("nothing new")

    assert sorted(any_lake.rows(), key=lambda row: row["id"]) == events(range(3000))
    assert any_lake.commits() == commits > 1
    looks_like_data = [path for path in any_lake.paths() if path.endswith((".avro", ".parquet"))]
    assert [path for path in looks_like_data if "/metadata/" not in path] == any_lake.data_files()


def test_overwrite_replaces_and_append_adds(cofferdam, any_lake):
    pipeline = {**from_events(cofferdam, 50), "sinks": any_lake.sinks()}
    cofferdam.run(pipeline)
    cofferdam.run(pipeline, "--from-start", "--append")
    assert_each_once(ids(any_lake.rows()), [*range(50)] * 2)
    cofferdam.run({**pipeline, **from_events(cofferdam, 20)}, "--from-start", "--overwrite")
    assert_each_once(ids(any_lake.rows()), range(20))


def test_files_roll_by_rows_and_by_size_within_a_commit(cofferdam, any_lake):
    pipeline = from_events(cofferdam, 2500, 100)
    cofferdam.run({**pipeline, "sinks": any_lake.sinks(max_file_rows=1000)})
    assert sorted(map(len, any_lake.rows_by_file().values())) == [500, 1000, 1000]
    assert any_lake.commits() == 1

    sinks = any_lake.sinks(max_file_size="64KiB", compression="none")
    cofferdam.run({**pipeline, "sinks": sinks}, "--from-start", "--overwrite")
    sizes = [len(any_lake.read(path)) for path in any_lake.data_files()]
    assert len(sizes) >= 3
    assert max(sizes) < 96 << 10
    assert_each_once(ids(any_lake.rows()), range(2500))


def test_no_partition_value_leaves_its_folder(cofferdam, any_lake):
    values = [
        "../../x",
        "a/b",
        "..",
        ".",
        "",
        None,
        "null",
        "__HIVE_DEFAULT_PARTITION__",
        "a=b%2F?#",
        "x.parquet",
        "ö\n",
    ]
    rows = [{"id": number, "place": value} for number, value in enumerate(values * 2)]
    pipeline = from_rows(cofferdam.folder, record(id="long", place=["null", "string"]), rows)
    cofferdam.run({**pipeline, "sinks": any_lake.sinks(partition_by=["place"])})

    assert sorted(any_lake.rows(), key=lambda row: row["id"]) == rows
    by_file = any_lake.rows_by_file()
    assert [len({row["place"] for row in held}) for held in by_file.values()] == [1] * len(values)
    assert all(path.split("/")[-2].startswith("place=") and path.count("=") == 1 for path in by_file)


def test_a_trickle_over_12_partitions_shares_a_file_and_silence_commits_nothing(
    cofferdam, any_lake, kafka, registry, serdes
):
    topic = kafka.create(12)
    send_events(topic, serdes, range(12))
    run = cofferdam.start({**from_topic(topic, registry), "sinks": any_lake.sinks({"max_wait": "1s"})})
    run.until(lambda: topic.committed(topic.name) == topic.ends(), "the commit")
    commits = any_lake.commits()
    time.sleep(2.5)
    run.stop()

    assert_each_once(ids(any_lake.rows()), range(12))
    assert len(any_lake.data_files()) <= 2
    assert all(any_lake.rows_by_file().values())
    assert any_lake.commits() == commits


def test_two_schema_versions_that_alternate_share_files(cofferdam, any_lake, kafka, registry, serdes):
    topic = kafka.create()
    wider = {
        **EVENT,
        "fields": [*EVENT["fields"], {"name": "more", "type": ["null", "long"], "default": None}],
    }
    old = serdes.encode(topic.name, EVENT, events(range(0, 2000, 2)))
    new = serdes.encode(topic.name, wider, [{**row, "more": 1} for row in events(range(1, 2000, 2))])
    topic.send({"value": value} for pair in zip(old, new, strict=True) for value in pair)
    changes = {"schema_changes": "add_columns"} if any_lake.format == "iceberg" else {}
    cofferdam.run({**from_topic(topic, registry), "sinks": any_lake.sinks(**changes)}, "--until-end")

    assert {row["id"]: row.get("more") for row in any_lake.rows()} == {n: n % 2 or None for n in range(2000)}
    assert len(any_lake.data_files()) <= 2


@pytest.mark.parametrize("backend", ["avro-local", "parquet-local", "iceberg-local"])
def test_far_more_partitions_than_open_files(cofferdam, lakes, backend):
    lake, first = lakes(backend), date(2000, 1, 1)
    rows = [{"id": number, "day": first + timedelta(number % 300)} for number in range(6000)]
    pipeline = from_rows(cofferdam.folder, record(id="long", day=logical("int", "date")), rows)
    cofferdam.run({**pipeline, "sinks": lake.sinks(partition_by=["day"], memory="64MiB")})

    assert len(lake.data_files()) == 300
    assert sorted(lake.rows(), key=lambda row: row["id"]) == rows


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    source, library = (
        Path(__file__).parents[1] / "harness/kill_at_step.c",
        tmp_path_factory.mktemp("c") / "kill.so",
    )
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", library, source], check=True
    )
    return str(library)


def kill_at_request(cofferdam, lake, step):
    """Just after that request has taken effect, which is also just before the next."""
    changes = []

    def hook(request):
        if len(changes) >= step:
            return None
        reply = request.forward()
        changes.extend([request] if request.method not in ("GET", "HEAD") else [])
        if len(changes) >= step:
            cofferdam.runs[-1].signal(signal.SIGKILL)
        return reply

    for front in lake.fronts:
        front.hook = hook


@pytest.mark.parametrize("backend", PROTOCOLS)
def test_kill_9_at_every_step_of_the_commit_protocol(cofferdam, lakes, killer, backend):
    """Two commits of two files each. A step is a change to a folder, a bucket or the catalog."""
    for name, numbers in (("a", range(4)), ("b", range(4, 8))):
        from_rows(cofferdam.folder, record(id="long", odd="long"), [{"id": n, "odd": n % 2} for n in numbers])
        (cofferdam.folder / "input.avro").rename(cofferdam.folder / f"{name}.avro")
    reading, seen = {"source": {"file": {"path": "?.avro"}}, "decode": {"avro": {}}}, set()
    for step in range(1, 200):
        lake = lakes(backend)
        pipeline = {**reading, "sinks": lake.sinks({"max_rows": 4}, partition_by=["odd"])}
        kill_at_request(cofferdam, lake, step)
        cofferdam.variables = {} if lake.fronts else {"LD_PRELOAD": killer, "KILL_AT_STEP": str(step)}
        doomed = cofferdam.start(pipeline).exits(0, -signal.SIGKILL)
        cofferdam.variables = {}
        for front in lake.fronts:
            front.hook = Request.forward
        found = ids(lake.rows())
        assert_each_once(found, set(found))
        seen.add(len(found))

        cofferdam.run(pipeline)
        assert_each_once(ids(lake.rows()), range(8))
        assert len(lake.data_files()) == 4
        assert not [path for path in lake.paths() if path.endswith(".part")]
        if doomed.summary_file.read_text():
            break
    assert 8 < step < 199
    assert seen >= {0, 4, 8}


@pytest.mark.parametrize("backend", PROTOCOLS)
def test_a_frozen_writer_that_wakes_late_stays_invisible(cofferdam, lakes, kafka, registry, serdes, backend):
    """Behind a front, it is frozen with its commit on the way, which then arrives after its successor's."""
    lake, topic, held = lakes(backend), kafka.create(), []
    reading = from_topic(topic, registry)
    send_events(topic, serdes, range(10))
    cofferdam.run({**reading, "sinks": lake.sinks()}, "--until-end")

    def hold_first_commit(request):
        is_commit = "/commits/" in request.path and request.method == "PUT" or b"add-snapshot" in request.body
        if is_commit and not held:
            frozen.signal(signal.SIGSTOP)
            held.append(request)
            wait_until(lambda: len(held) > 1, "the successor")
        return request.forward()

    for front in lake.fronts:
        front.hook = hold_first_commit
    send_events(topic, serdes, range(10, 20))
    frozen = cofferdam.start({**reading, "sinks": lake.sinks({"max_wait": "3s"})}, "--listen", "127.0.0.1:0")
    frozen.until(
        lambda: held if lake.fronts else frozen.metric("cofferdam_records_read_total") == 10, "rows in flight"
    )
    frozen.signal(signal.SIGSTOP)
    send_events(topic, serdes, range(20, 30))
    cofferdam.run({**reading, "sinks": lake.sinks()}, "--until-end")
    held.append(None)
    frozen.signal(signal.SIGCONT)
    send_events(topic, serdes, range(30, 40))
    frozen.until(lambda: topic.committed(topic.name) == [40], "the woken writer to go on")
    frozen.stop().says("another writer has moved")

    assert_each_once(ids(lake.rows()), range(40))


@pytest.mark.parametrize("backend", PROTOCOLS)
def test_two_instances_rebalancing(cofferdam, lakes, kafka, registry, serdes, backend):
    lake, topic, sent = lakes(backend), kafka.create(4), 0
    pipeline = {**from_topic(topic, registry), "sinks": lake.sinks({"max_wait": "300ms"})}

    def traffic_until(run, condition, what):
        def step():
            nonlocal sent
            send_events(topic, serdes, range(sent, sent := sent + 40), producer)
            return condition()

        run.until(step, what, interval=0.1)

    producer, first = kafka.producer(), cofferdam.start(pipeline)
    traffic_until(first, lambda: sum(topic.committed(topic.name)), "a commit")
    second = cofferdam.start(pipeline)
    traffic_until(second, lambda: kafka.assignments(topic.name) == [2, 2], "the rebalance")
    shared_from = min(topic.ends())
    traffic_until(second, lambda: min(topic.committed(topic.name)) > shared_from, "commits by both")
    first.kill()
    traffic_until(second, lambda: kafka.assignments(topic.name) == [4], "the takeover")
    second.until(lambda: topic.committed(topic.name) == topic.ends(), "the rest")
    second.stop()

    assert_each_once(ids(lake.rows()), range(sent))


def test_a_backfill_of_5000_days_stays_under_its_budget(binary, cofferdam, lake):
    """The rows are larger than the budget, and neighbours never share a day."""
    count, length, days, budget = 20_000, 16_000, 5_000, 256 << 20
    sql = f"SELECT id, text, DATE '2000-01-01' + CAST(id % {days} AS INTEGER) AS day FROM input"

    def peak_bytes(folder, rows):
        options = {"url": str(folder), "format": "parquet", "partition_by": ["day"], "memory": "256MiB"}
        reading = from_rows(cofferdam.folder, EVENT, events(range(rows), length))
        pipeline = {**reading, "transform": [{"sql": sql}], "sinks": {"lake": {"object_store": options}}}
        # Compiling the components takes memory of its own.
        cofferdam.start(pipeline, command="check").exits(0)
        (cofferdam.folder / "backfill.yaml").write_text(json.dumps(pipeline))
        return measure([binary, "run", "backfill.yaml", "--threads", 2], cofferdam.folder).peak_bytes

    # What one row takes is the program itself, which in a debug build is large.
    baseline = peak_bytes(cofferdam.folder / "small", 1)
    assert peak_bytes(lake, count) - baseline < budget < count * length
    query = f"SELECT count(*), count(DISTINCT id), count(DISTINCT day) FROM '{lake}/day=*/*.parquet'"
    assert duck().sql(query).fetchall() == [(count, count, days)]
