"""A short round of `cargo xtask chaos`, and proof that its checks, and the soak's, can fail."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from chaos import resources
from chaos.disk import preloaded_disk
from chaos.instances import Supervisor
from chaos.records import RunFailed
from chaos.storm import gathering_storm
from harness.minio import BUCKET
from harness.system import wait_until


@pytest.fixture(scope="module")
def storm(binary, tmp_path_factory, pytestconfig):
    """One that has passed, with its servers still running."""
    folder, seed = tmp_path_factory.mktemp("chaos"), pytestconfig.getoption("seed")
    with gathering_storm(binary, folder, instances=2, seed=seed) as storm:
        storm.run(faults=1)
        storm.rig.drain()
        yield storm


@pytest.fixture(scope="module")
def audits(storm):
    """From before any test has tampered with the sinks."""
    return storm.rig.audits()


def test_no_record_is_lost_or_doubled_by_a_fault_of_each_kind(storm, audits):
    assert all(storm.struck[kind.name] for kind in storm.kinds)
    assert storm.rig.supervisor.failures() == []
    assert [failure for each in audits for failure in each.failures()] == []
    assert sum(each.is_exactly_once for each in audits) == 8


@pytest.mark.usefixtures("audits")
def test_the_audit_finds_each_kind_of_damage(storm):
    servers, pipeline = storm.rig.servers, storm.rig.pipelines[0]
    servers.database.sql("DELETE FROM exactly_once WHERE id = 1")
    servers.database.sql("UPDATE exactly_once SET extra_0 = extra_0 + 1 WHERE id = 2")
    servers.clickhouse.sql("INSERT INTO exactly_once SELECT * FROM exactly_once WHERE id = 3")
    servers.clickhouse.sql("INSERT INTO at_least_once (id, text) VALUES (7, 'a bad record')")
    first_file = next(key for key in servers.minio.keys("exactly_once") if key.endswith(".parquet"))
    servers.minio.files.delete_file(f"{BUCKET}/{first_file}")
    moved = next(message for message in pipeline.copy.stream() if message.key() == b"0")
    pipeline.copy.trim(moved.offset() + 1)
    pipeline.copy.send([{"key": moved.key(), "value": moved.value(), "partition": 0}])
    for file in (storm.disk.folder / "exactly_once/letters").rglob("*.parquet"):
        file.unlink()

    found = {each.sink: each for each in storm.rig.audits()}
    assert (found["exactly_once.postgres"].lost, found["exactly_once.postgres"].wrong) == ([1, 2], [2])
    assert found["exactly_once.clickhouse"].doubled == [3]
    assert found["at_least_once.clickhouse"].wrong == [7]
    assert found["exactly_once.parquet"].lost
    assert found["exactly_once.kafka"].out_of_order == [0]
    assert 7 in found["exactly_once.dead_letters"].lost
    assert sum(bool(each.failures()) for each in found.values()) == 6


def test_pipelines_that_stand_still_fail_the_run(storm):
    with pytest.raises(RunFailed, match="made no progress"):
        storm.rig.await_progress(patience=1)


def test_a_panic_fails_the_run_though_the_instance_is_restarted(tmp_path):
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\necho \"thread 'main' panicked at src/main.rs\"\nexit 101\n")
    program.chmod(0o755)
    with closing(Supervisor(program, tmp_path)) as supervisor:
        supervisor.add(tmp_path / "pipeline.yaml", {})
        wait_until(lambda: supervisor.exits.total() >= 2, "a restart")
    assert supervisor.failures() == ["pipeline-1 panicked", "an instance ended with status 101"]


def test_a_disk_can_be_full_without_a_mount(tmp_path):
    (tmp_path / "disk").mkdir()
    disk = preloaded_disk(tmp_path / "disk")

    def complaint(folder):
        command = [sys.executable, "-c", "import os; os.write(os.open('file', os.O_CREAT | os.O_RDWR), b'x')"]
        return subprocess.run(
            command, cwd=folder, env=os.environ | disk.variables, capture_output=True
        ).stderr

    disk.fill()
    assert b"No space left" in complaint(disk.folder)
    assert not complaint(tmp_path)
    disk.free()
    assert not complaint(disk.folder)


@pytest.mark.parametrize("leaking", ["private MiB", "file handles", "threads"])
def test_the_soak_finds_a_slow_leak_and_forgives_a_warm_up(leaking):
    level = dict.fromkeys(resources.sample(os.getpid()), 100)
    warm_up = [dict.fromkeys(level, 10)] * 300
    samples = warm_up + [level | {leaking: 100 + second / 60} for second in range(1500)]
    assert [each.name for each in resources.trends(samples) if not each.is_flat] == [leaking]
