"""ClickHouse under `delivery: exactly_once`: the table's checks, and crashes on either side of an insert."""

import base64
import json
import signal
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from blackbox.stages import QUICK_SESSIONS, assert_each_once, from_json, from_topic
from blackbox.warehouse import TO_STDOUT, create, stored_ids
from harness.http_front import running_front
from harness.minio import BUCKET
from harness.system import wait_until

ONCE = {"delivery": "exactly_once", "state_dir": "state"}
COLUMNS = {"id": "int64"}
DECODE = {"decode": {"json": {"columns": COLUMNS}}}
WINDOW = "non_replicated_deduplication_window"
MOMENTS = pytest.mark.parametrize("is_stored", [False, True], ids=["before the insert", "before its reply"])


class Gate:
    """Stands before the server, and holds inserts up for as long as a test needs."""

    def __init__(self, clickhouse, front):
        self._clickhouse, self._url, self._opened = clickhouse, front.url, threading.Event()
        self._passes, self._is_stored, self._late = iter(()), False, False
        self.tokens = []
        front.hook = self._serve

    def sink(self, table="t", **batch):
        return {
            "db": {**self._clickhouse.sink(table, url=self._url), "batch": {"max_wait": "100ms", **batch}}
        }

    def hold(self, is_stored, after=0):
        self._is_stored, self._passes = is_stored, iter(range(1, after + 1))

    def open(self, late=False):
        """What was held is lost, unless it is to go on `late`."""
        self._late = late
        self._opened.set()

    def kill(self, run, inserts=1):
        run.until(lambda: len(self.tokens) >= inserts, "an insert to be held")
        assert run.kill()
        self.open()

    def _serve(self, request):
        token = parse_qs(urlsplit(request.path).query).get("insert_deduplication_token")
        if not token or self._opened.is_set() or next(self._passes, 0):
            return request.forward()
        reply = request.forward() if self._is_stored else None
        self.tokens += token
        self._opened.wait()
        return (reply or request.forward()) if self._late else None


@pytest.fixture
def gate(clickhouse):
    with running_front(clickhouse.url) as front:
        yield (made := Gate(clickhouse, front))
        made.open()


def from_ids(cofferdam, numbers, name="input.jsonl"):
    return {**ONCE, **from_json(cofferdam.folder, ({"id": number} for number in numbers), COLUMNS, name)}


def send(topic, numbers):
    topic.send({"value": json.dumps({"id": number})} for number in numbers)


def blocks(cofferdam):
    return list(cofferdam.folder.glob("state/**/staged/*"))


@pytest.mark.parametrize(
    ("engine", "phrase"),
    [
        ("MergeTree ORDER BY id", f"`{WINDOW}` is 0"),
        (f"MergeTree ORDER BY id SETTINGS {WINDOW} = 99", f"`{WINDOW}` is 99"),
        ("Memory", f"Memory, has no `{WINDOW}`"),
    ],
    ids=["no window", "small window", "other engine"],
)
def test_a_table_that_would_keep_a_repeated_insert_is_refused(cofferdam, clickhouse, engine, phrase):
    clickhouse.sql(f"CREATE TABLE t (id Int64) ENGINE = {engine}")
    pipeline = {**from_ids(cofferdam, range(3)), "sinks": {"db": clickhouse.sink("t")}}
    cofferdam.start(pipeline, "--connect", command="check").exits(2).says("exactly_once", phrase)
    refusal = cofferdam.run(pipeline, status=2).says("exactly_once", phrase)
    assert clickhouse.inserts == []

    if engine != "Memory":
        clickhouse.sql(refusal.stderr.split("Run `")[1].split(" = 1000")[0] + " = 1000")
        cofferdam.run(pipeline)
        assert stored_ids(clickhouse) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"settings": {"insert_deduplicate": 0}}, "insert_deduplicate"),
        ({"create_table": {"engine": "Log"}}, "MergeTree"),
    ],
    ids=["setting", "engine"],
)
def test_options_that_undo_it_are_refused(cofferdam, clickhouse, options, phrase):
    pipeline = {**from_ids(cofferdam, [1]), "sinks": {"db": clickhouse.sink("t", **options)}}
    cofferdam.start(pipeline, command="check").exits(2).says("exactly_once", phrase)


def test_a_materialized_view_is_warned_about_and_the_advice_keeps_one_copy(cofferdam, clickhouse, gate):
    create(clickhouse, "id Int64")
    create(clickhouse, "id Int64", "copy")
    pipeline, setting = from_ids(cofferdam, range(10)), "deduplicate_blocks_in_dependent_materialized_views"

    def check(value):
        sinks = {"db": clickhouse.sink("t", settings={setting: value})}
        return cofferdam.start({**pipeline, "sinks": sinks}, "--connect", command="check").exits(0)

    assert "materialized" not in check(0).stderr
    clickhouse.sql("CREATE MATERIALIZED VIEW the_view TO copy AS SELECT id FROM t")
    check(0).says("materialized views the_view", setting, WINDOW)

    pipeline["sinks"] = gate.sink()
    pipeline["sinks"]["db"]["clickhouse"]["settings"] = {setting: 1}
    gate.hold(is_stored=True)
    gate.kill(cofferdam.start(pipeline))
    cofferdam.run(pipeline).says("the_view", WINDOW)
    assert len(clickhouse.inserts) == 2
    assert stored_ids(clickhouse) == stored_ids(clickhouse, "copy") == list(range(10))


@MOMENTS
@pytest.mark.parametrize("later_rows", [100, 250], ids=["same batches", "other batches"])
def test_a_rerun_after_kill_9_leaves_one_copy(cofferdam, clickhouse, gate, is_stored, later_rows):
    create(clickhouse, "id Int64")
    for first in range(0, 1000, 100):
        reading = from_ids(cofferdam, range(first, first + 100), f"{first:04}.jsonl")
    reading["source"] = {"file": {"path": "*.jsonl"}}
    gate.hold(is_stored, after=1)
    gate.kill(cofferdam.start({**reading, "sinks": gate.sink(max_rows=100)}), inserts=2)
    assert clickhouse.count("t") < 1000
    assert set(gate.tokens[:2]).issubset(insert.token for insert in clickhouse.inserts) == is_stored
    assert len(blocks(cofferdam)) >= 2
    earlier = len(clickhouse.inserts)

    cofferdam.run({**reading, "sinks": gate.sink(max_rows=later_rows)})
    assert_each_once(stored_ids(clickhouse), range(1000))
    assert set(gate.tokens) <= {insert.token for insert in clickhouse.inserts[earlier:]}
    assert blocks(cofferdam) == []


@pytest.mark.parametrize(
    ("fate", "is_stored", "state"),
    [
        ("killed", False, "folder"),
        ("killed", True, "s3"),
        ("frozen", False, "folder"),
        ("frozen", True, "folder"),
    ],
)
def test_another_instance_takes_over_an_unfinished_block(
    cofferdam, clickhouse, kafka, gate, request, fate, is_stored, state
):
    create(clickhouse, "id Int64")
    topic = kafka.create(2)
    reading = {**ONCE, **from_topic(topic), **DECODE}
    if state == "s3":
        minio = request.getfixturevalue("minio")
        reading["state_dir"] = {
            "url": f"s3://{BUCKET}/{topic.name}",
            "properties": minio.properties(minio.url),
        }
    gate.hold(is_stored)
    doomed = cofferdam.start({**reading, "sinks": gate.sink()})
    heir = cofferdam.start(
        {**reading, "sinks": {"db": {**clickhouse.sink("t"), "batch": {"max_wait": "30ms"}}}}
    )
    heir.until(lambda: kafka.assignments(topic.name) == [1, 1], "a partition for each", 0.1)
    send(topic, range(200))
    doomed.until(lambda: gate.tokens, "an insert to be held")
    doomed.signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
    assert topic.committed(topic.name) != topic.ends()

    send(topic, range(200, 400))
    heir.until(lambda: topic.committed(topic.name) == topic.ends(), "the takeover", 0.2)
    heir.stop().says("was committed and perhaps not sent")
    assert_each_once(stored_ids(clickhouse), range(400))

    if fate == "frozen":
        gate.open(late=True)
        doomed.signal(signal.SIGCONT)
        send(topic, range(400, 600))
        doomed.until(lambda: topic.committed(topic.name) == topic.ends(), "the woken instance to go on", 0.2)
        doomed.stop()
        wait_until(
            lambda: [each.token for each in clickhouse.inserts].count(gate.tokens[0]) > 1, "the late insert"
        )
        assert_each_once(stored_ids(clickhouse), range(600))


@pytest.mark.parametrize("source", ["file", "kafka"])
def test_a_recovered_blocks_rejected_row_gets_its_dead_letter(cofferdam, clickhouse, gate, request, source):
    create(clickhouse, "id UInt16")
    numbers = [*range(400), 70_000, *range(400, 999)]
    reading, place = from_ids(cofferdam, numbers), {"file": "input.jsonl", "line": 401}
    if source == "kafka":
        send(topic := request.getfixturevalue("kafka").create(), numbers)
        reading, place = (
            {**reading, **from_topic(topic)},
            {"topic": topic.name, "partition": 0, "offset": 400},
        )
    pipeline = {**reading, "sinks": gate.sink(), "on_error": TO_STDOUT}
    gate.hold(is_stored=True)
    gate.kill(killed := cofferdam.start(pipeline))
    assert killed.rows == []

    [letter] = cofferdam.run(pipeline, "--until-end").says("was committed and perhaps not sent").rows
    assert (
        place | {"column": "id", "reason": "`70000` is out of range for UInt16"}
    ).items() <= letter.items()
    assert json.loads(base64.b64decode(letter["value"])) == {"id": 70_000}
    assert_each_once(stored_ids(clickhouse), range(999))


@pytest.mark.parametrize(
    ("columns", "remedy"),
    [
        ("id UInt16", "MODIFY COLUMN id Int64"),
        ("id Int64, CONSTRAINT small CHECK id < 1000", "DROP CONSTRAINT small"),
    ],
    ids=["column", "constraint"],
)
def test_mending_the_table_after_a_bad_row_stopped_the_run_doubles_nothing(
    cofferdam, clickhouse, columns, remedy
):
    create(clickhouse, columns)
    numbers = [*range(400), 70_000, *range(400, 999)]
    pipeline = {**from_ids(cofferdam, numbers), "sinks": {"db": clickhouse.sink("t")}}
    cofferdam.run(pipeline, status=1).says("line 401")
    clickhouse.sql(f"ALTER TABLE t {remedy}", mutations_sync=1)
    cofferdam.run(pipeline)
    assert_each_once(stored_ids(clickhouse), numbers)


def test_a_damaged_block_is_named_and_never_sent(cofferdam, clickhouse, gate):
    create(clickhouse, "id Int64")
    pipeline = {**from_ids(cofferdam, range(100)), "sinks": gate.sink()}
    gate.hold(is_stored=False)
    gate.kill(cofferdam.start(pipeline))
    [block] = blocks(cofferdam)
    whole = block.read_bytes()

    for damaged in (whole[:-1] + bytes([whole[-1] ^ 1]), whole[: len(whole) // 2], b""):
        block.write_bytes(damaged)
        cofferdam.run(pipeline, status=(1, 2)).says(block.name, "is damaged", "restore it")
    assert clickhouse.inserts == []
    block.write_bytes(whole)
    cofferdam.run(pipeline)
    assert stored_ids(clickhouse) == list(range(100))


@MOMENTS
def test_each_table_of_a_template_recovers_its_own_block(cofferdam, clickhouse, kafka, gate, is_stored):
    """No message follows the kill, so only the blocks can bring the rows."""
    topics = {kafka.create(): range(100), kafka.create(): range(100, 300)}
    names = [topic.name for topic in topics]
    for topic, numbers in topics.items():
        create(clickhouse, "id Int64", f"`{topic.name}`")
        send(topic, numbers)
    source = {"brokers": kafka.address, "topics": names, "group": names[0], "properties": QUICK_SESSIONS}
    pipeline = {**ONCE, "source": {"kafka": source}, **DECODE, "sinks": gate.sink("{_topic}")}
    gate.hold(is_stored)
    gate.kill(cofferdam.start(pipeline), inserts=2)

    cofferdam.run(pipeline, "--until-end")
    for topic, numbers in topics.items():
        assert_each_once(stored_ids(clickhouse, f"`{topic.name}`"), numbers)
    assert blocks(cofferdam) == []


def test_from_start_adds_a_second_copy_after_finishing_the_first(cofferdam, clickhouse, gate):
    create(clickhouse, "id Int64")
    pipeline = {**from_ids(cofferdam, range(100)), "sinks": gate.sink()}
    gate.hold(is_stored=False)
    gate.kill(cofferdam.start(pipeline))
    assert stored_ids(clickhouse) == []

    cofferdam.run(pipeline, "--from-start", "--append")
    assert_each_once(stored_ids(clickhouse), [*range(100)] * 2)
    cofferdam.run(pipeline).says("nothing new")
    assert clickhouse.count("t") == 200


def test_a_replay_to_another_table_leaves_the_pipelines_blocks_alone(cofferdam, clickhouse, gate, kafka):
    create(clickhouse, "id Int64")
    create(clickhouse, "id Int64", "backfill")
    send(topic := kafka.create(), range(20))
    lane = {"object_store": {"url": "lane", "format": "avro"}, "role": "primary_raw"}

    def to(table):
        return {**ONCE, **from_topic(topic), **DECODE, "sinks": {"raw": lane, **gate.sink(table)}}

    cofferdam.run({**to("t"), "sinks": {"raw": lane}}, "--until-end")
    send(topic, range(20, 30))
    gate.hold(is_stored=False)
    gate.kill(cofferdam.start(to("t")))
    assert blocks(cofferdam)

    cofferdam.start(to("backfill"), "--to", 3, command="replay").exits(0)
    assert stored_ids(clickhouse, "backfill") == [0, 1, 2]
    cofferdam.run(to("t"), "--until-end")
    assert stored_ids(clickhouse) == list(range(20, 30))
