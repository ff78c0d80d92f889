"""Nightly drops: `ready`, `move_finished` and `move_failed`."""

import gzip
import json
import os
import time
import uuid

import pytest

from blackbox.stages import assert_each_once, ids, stored, to_files
from harness.minio import BUCKET


def lines(numbers):
    return "".join(json.dumps({"id": number}) + "\n" for number in numbers).encode()


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


def from_inbox(lake, path="inbox/*", /, **options):
    return {
        "source": {"file": {"path": path, **options}},
        "decode": {"json": {"columns": {"id": "int64"}}},
        "sinks": to_files(lake, max_wait="50ms"),
    }


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def drop(path, content=b"", age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (time.time() - age,) * 2)


def test_a_file_is_taken_only_at_its_age(cofferdam, inbox, lake):
    drop(inbox / "old", lines([1]), age=7200)
    drop(inbox / "new", lines([2]))
    pipeline = from_inbox(lake, ready={"age": "1h"})
    cofferdam.run(pipeline).says("inbox/new is not ready", "less than 1h ago")
    assert ids(stored(lake)) == [1]

    drop(inbox / "new", lines([2, 3]), age=3700)
    cofferdam.run(pipeline)
    assert ids(stored(lake)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("marker", "name"), [("{name}.done", "a.json.done"), ("{stem}.ok", "a.ok"), ("_GO", "_GO")]
)
def test_a_file_waits_for_a_marker_that_is_no_older(cofferdam, inbox, lake, marker, name):
    drop(inbox / "a.json", lines([1]), age=60)
    pipeline = from_inbox(lake, ready={"marker": marker}, move_finished="done")
    cofferdam.run(pipeline).says(f'its marker "{name}" is not there')
    drop(inbox / name, b"not JSON", age=86_400)
    cofferdam.run(pipeline).says("is older than it")
    assert (stored(lake), names(inbox)) == ([], sorted(["a.json", name]))

    drop(inbox / name, b"not JSON")
    cofferdam.run(pipeline)
    assert ids(stored(lake)) == [1]
    is_shared = marker == name
    assert names(inbox) == ([name] if is_shared else [])
    assert names(inbox.parent / "done") == (["a.json"] if is_shared else ["a.json", name])


def test_each_nights_file_is_moved_aside_and_none_is_replaced(cofferdam, inbox, lake):
    pipeline = from_inbox(lake, "inbox/**/*.json", move_finished="inbox/done")
    for night in range(1, 5):
        drop(inbox / "shop/a.json", lines([night]))
        assert "repeated" not in cofferdam.run(pipeline).stderr
    cofferdam.run(pipeline).says("nothing new")

    assert ids(stored(lake)) == [1, 2, 3, 4]
    kept = {name: (inbox / name).read_bytes() for name in names(inbox)}
    assert kept == {f"done/shop/a{['', '.2', '.3', '.4'][n]}.json": lines([n + 1]) for n in range(4)}


def test_a_file_that_was_delivered_but_not_moved_is_moved_and_not_read_again(cofferdam, inbox, lake):
    drop(inbox / "a", lines([1]))
    cofferdam.run(from_inbox(lake, "inbox/a"))
    for _ in range(2):
        cofferdam.run(from_inbox(lake, "inbox/a", move_finished="done"))
    assert (ids(stored(lake)), names(inbox), names(inbox.parent / "done")) == ([1], [], ["a"])


def test_a_file_stays_until_the_sink_has_it(cofferdam, inbox, clickhouse):
    clickhouse.sql("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
    pipeline = {**from_inbox(None, watch="50ms", move_finished="done"), "sinks": {"db": clickhouse.sink("t")}}
    run = cofferdam.start(pipeline, "--listen", "127.0.0.1:0")
    drop(inbox / "a", lines([1]))
    run.until(lambda: names(inbox) == [], "the first move")
    with clickhouse.outage():
        drop(inbox / "b", lines([2]))
        run.until(lambda: run.stderr.count("WARN") + run.stderr.count("warning") >= 1, "a failed insert")
        time.sleep(0.6)
        assert (run.metric("cofferdam_records_read_total"), names(inbox)) == (2, ["b"])
    run.until(lambda: names(inbox) == [], "the second move")
    run.stop()
    assert clickhouse.count("t") == 2


def test_a_bad_file_delivers_nothing_and_holds_up_no_other(cofferdam, inbox, lake):
    drop(inbox / "a-late-fault", lines(range(100_000)) + b'{"id": "x"}\n')
    drop(inbox / "b-cut-short", gzip.compress(lines(range(100_000)))[:-3000])
    drop(inbox / "c-open-array", b'[{"id": 1}, {"id": 2}')
    drop(inbox / "d-good", lines([7]))
    run = cofferdam.run(from_inbox(lake, move_finished="done", move_failed="failed"), status=1)

    assert (ids(stored(lake)), run.summary["files_failed"]) == ([7], 3)
    assert (names(inbox), names(inbox.parent / "done")) == ([], ["d-good"])
    bad = ["a-late-fault", "b-cut-short", "c-open-array"]
    assert names(inbox.parent / "failed") == [name + ending for name in bad for ending in ("", ".error")]
    assert "line 100001, column `id`" in (inbox.parent / "failed/a-late-fault.error").read_text()


def test_records_that_may_be_skipped_do_not_fail_their_file(cofferdam, inbox, lake):
    drop(inbox / "a", lines([1, "x", 3]))
    run = cofferdam.run({**from_inbox(lake, move_finished="done", move_failed="failed"), "on_error": "skip"})
    assert (ids(stored(lake)), run.summary["rejected"], names(inbox.parent / "done")) == ([1, 3], 1, ["a"])


def test_a_watcher_goes_on_after_a_bad_file_and_takes_its_correction(cofferdam, inbox, lake):
    options = {"ready": {"marker": "{name}.ok"}, "move_finished": "done", "move_failed": "failed"}
    run = cofferdam.start(from_inbox(lake, watch="50ms", **options))
    for content in (lines([1, "x"]), lines([1, 2])):
        drop(inbox / "a", content)
        drop(inbox / "a.ok")
        run.until(lambda: names(inbox) == [], "the move")
    run.stop()
    assert ids(stored(lake)) == [1, 2]
    assert names(inbox.parent / "failed") == ["a", "a.error", "a.ok"]


def test_kills_lose_and_double_nothing(cofferdam, inbox, lake):
    for number in range(60):
        drop(inbox / f"{number:02}", lines(range(number * 500, number * 500 + 500)))
    pipeline = {**from_inbox(lake, move_finished="done"), "sinks": to_files(lake, max_rows=300)}
    for _ in range(3):
        enough, run = len(list(lake.glob("*.avro"))) + 8, cofferdam.start(pipeline)
        run.until(lambda enough=enough: len(list(lake.glob("*.avro"))) > enough, "commits")
        run.kill()
    cofferdam.run(pipeline)
    assert_each_once(ids(stored(lake)), range(30_000))
    assert (names(inbox), len(names(inbox.parent / "done"))) == ([], 60)


def test_objects_wait_and_move_as_files_do(cofferdam, minio, lake):
    root = uuid.uuid4().hex[:8]
    for name, content in [
        ("a", lines([1])),
        ("b", lines(["x"])),
        ("c", lines([3])),
        ("a.ok", b""),
        ("b.ok", b""),
    ]:
        minio.put(f"{root}/in/{name}", content)
    url = f"s3://{BUCKET}/{root}"
    options = {
        "ready": {"marker": "{name}.ok"},
        "move_finished": f"{url}/done",
        "move_failed": f"{url}/failed",
    }
    cofferdam.run(from_inbox(lake, f"{url}/in/*", properties=minio.properties(), **options), status=1)
    assert ids(stored(lake)) == [1]
    wanted = ["done/a", "done/a.ok", "failed/b", "failed/b.error", "failed/b.ok", "in/c"]
    assert sorted(minio.keys(root)) == [f"{root}/{name}" for name in wanted]


def test_looking_moves_nothing(cofferdam, inbox, lake):
    drop(inbox / "a", lines([1]))
    pipeline = from_inbox(lake, move_finished="done", move_failed="failed")
    assert cofferdam.run(pipeline, "--preview", 5).rows == [{"id": 1}]
    cofferdam.start(pipeline, "--connect", command="check").exits(0)
    cofferdam.run(pipeline, "--from-start", "--overwrite", status=2).says("moved aside")
    assert names(inbox) == ["a"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"move_finished": "inbox/../inbox"}, "lie in this folder already"),
        ({"move_failed": "."}, "lie in this folder already"),
        ({"move_finished": "s3://lake/done"}, "a local folder"),
        ({"move_finished": "done", "remember": False}, "remembered"),
        ({"ready": {"marker": "{name}"}}, "{name}.done"),
        ({"ready": {"marker": "../{file}.ok"}}, "{name}.done"),
        ({"ready": {}}, "`age`, `marker` or both"),
    ],
)
def test_options_that_cannot_work_are_refused(cofferdam, lake, options, said):
    cofferdam.run(from_inbox(lake, **options), status=2).says(said)


def test_a_file_that_is_rewritten_before_its_turn_is_left_for_later(cofferdam, inbox, lake):
    os.mkfifo(inbox / "a")
    drop(inbox / "b", lines([2]), age=7200)
    run = cofferdam.start(from_inbox(lake, ready={"age": "1h"}, move_finished="done"))
    # This returns once the run has listed both, and has begun on the pipe.
    with (inbox / "a").open("wb") as pipe:
        drop(inbox / "b", lines([3]))
        pipe.write(lines([1]))
    run.exits(0).says("inbox/b is not ready")
    assert (ids(stored(lake)), names(inbox)) == ([1], ["b"])


def test_a_marker_stays_for_the_last_of_its_files(cofferdam, inbox, lake):
    for name, content, age in [("a.x", lines([1]), 7200), ("a.y", lines([2]), 60), ("a.ok", b"", 0)]:
        drop(inbox / name, content, age)
    cofferdam.run(from_inbox(lake, ready={"age": "1h", "marker": "{stem}.ok"}, move_finished="done"))
    assert names(inbox) == ["a.ok", "a.y"]
    cofferdam.run(from_inbox(lake, ready={"marker": "{stem}.ok"}, move_finished="done"))
    assert (ids(stored(lake)), names(inbox)) == ([1, 2], [])


def test_moved_files_are_not_read_again_through_a_link(cofferdam, inbox, lake):
    (inbox / "done").mkdir()
    (inbox.parent / "link").symlink_to(inbox / "done")
    drop(inbox / "a", lines([1]))
    for _ in range(2):
        cofferdam.run(from_inbox(lake, "inbox/**/*", move_finished="link"))
    assert (ids(stored(lake)), names(inbox)) == ([1], ["done/a"])


@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize("count", [100_000, 99_999])
def test_a_packed_file_or_a_pipe_is_held_to_its_trailer_before_any_row(cofferdam, inbox, is_pipe, count):
    (inbox.parent / "a.cpy").write_text(
        "01 ITEM. 05 N PIC 9(7).\n01 TAIL. 05 TAG PIC X. 05 TOTAL PIC 9(6).\n"
    )
    options = {"record": "ITEM", "trailer": {"record": "TAIL", "values": {"TAG": "T"}, "count": "TOTAL"}}
    content = gzip.compress(("".join(f"{n:07}\n" for n in range(100_000)) + f"T{count:06}\n").encode(), 1)
    os.mkfifo(inbox / "a") if is_pipe else drop(inbox / "a", content)
    decode = {"fixed_width": {"copybook": "a.cpy", **options}}
    run = cofferdam.start({**from_inbox(None), "decode": decode, "sinks": {"out": "discard"}})
    if is_pipe:
        (inbox / "a").write_bytes(content)
    is_right = count == 100_000
    assert run.exits(0 if is_right else 1).summary["sinks"]["out"]["written"] == (count if is_right else 0)
