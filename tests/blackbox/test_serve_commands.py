"""The commands that talk to a daemon."""

import json

import pytest

from blackbox.daemon import DISCARD, numbered, send_numbers, until_logged, until_written
from blackbox.stages import from_topic
from blackbox.strangers import UNRULY
from harness.http_front import Reply
from harness.system import LOOPBACK, free_ports

LOAD = """\
source:
  file: { path: "data/*.jsonl" }
decode:
  json: { columns: { id: int64 } }
transform:
  - sql: SELECT CAST(id AS ${TYPE:-TINYINT}) AS id FROM input
sinks:
  out: { discard: {} }
on_error:
  dead_letter: { object_store: { url: letters, format: avro } }
"""
LINES = (
    "name: lines\nsource: { file: { path: lines.txt } }\ndecode: unruly\nsinks: { out: { discard: {} } }\n"
)


def project(folder):
    files = {
        "load.yaml": LOAD.encode(),
        "load.test.yaml": b"not: a pipeline",
        "other.yml": LINES.encode(),
        "lines.txt": b"a line\n",
        "data/a.jsonl": numbered([1, 300]).encode(),
        "connectors/unruly.wasm": UNRULY.read_bytes(),
        "notes.txt": b"no pipeline names this",
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def test_an_operator_sets_a_tenant_up(daemon):
    def tenant(*arguments, token=daemon.admin, status=0, **more):
        return daemon.command(token, "tenant", *arguments, **more).exits(status)

    tenant("create", "acme", "--memory", "256MiB", "--cpu-cores", "0.5", "--allow-network", "10.0.0.0/8")
    tenant("update", "acme", "--cpu-cores", "none", "--throughput", "1MB", "--deny-network", "10.9.0.0/16")
    shown = json.loads(tenant("show", "acme", "--json").stdout)
    assert [shown["quotas"][name] for name in ("memory_bytes", "cpu_cores", "bytes_per_second")] == [
        256 << 20,
        None,
        10**6,
    ]
    assert (shown["network"]["allow"], shown["network"]["deny"]) == (["10.0.0.0/8"], ["10.9.0.0/16"])
    assert "0 of 50" in tenant("list").stdout

    tenant("token", "create", status=2).says("--tenant")
    token = tenant("token", "create", "--tenant", "acme", "--label", "two\nlines\x1b[2J").stdout.strip()
    tenant("secret", "set", "key", token=token, stdin=b"its value\n")
    assert tenant("secret", "list", token=token).stdout.split()[2] == "key"
    tenant("update", "acme", "--memory", "9GiB", token=token, status=2).says("operator's token")
    grant = ["connection", "set", "events", "--connector", "kafka", "--tenant", "acme"]
    tenant(*grant, stdin=b"password: [hunter2", status=2).says("line").hides("hunter2")
    tenant(*grant, stdin=f"brokers: {daemon.address}".encode())
    assert "events" in tenant("connection", "list", token=token).stdout
    assert "PUT /v1/tenants/acme/secrets/key" in tenant("audit", token=token).stdout

    [_, line] = tenant("token", "list", token=token).stdout.splitlines()
    assert "\x1b" not in line
    tenant("token", "revoke", line.split()[0])
    tenant("show", token=token, status=2).says("revoked")
    tenant("delete", "acme")
    tenant("delete", "..", status=2)
    assert len(tenant("list").stdout.splitlines()) == 1


def test_apply_takes_a_folder_with_the_files_that_it_names(daemon, tmp_path):
    acme, folder = daemon.tenant("acme"), project(tmp_path / "project")

    def apply(path, *flags, status=0):
        return daemon.command(acme.token, "apply", path, *flags).exits(status)

    assert "create pipeline load\n@@" in apply(folder, "--dry-run").says("dry run").stdout
    assert acme.get("/pipelines") == acme.get("/files") == []
    apply(folder)
    assert [file["path"] for file in acme.get("/files")] == [
        "connectors/unruly.wasm",
        "data/a.jsonl",
        "lines.txt",
    ]
    assert [acme.until(name, "done")["read"]["total"] for name in ("load", "lines")] == [2, 1]
    apply(folder).says("nothing has changed")

    changed = apply(folder, "--var", "TYPE=INT").stdout
    assert "unchanged pipeline lines" in changed
    assert "+# TYPE=INT" in changed
    (folder / "load.yaml").write_text(LOAD.replace("int64", "int65"))
    apply(folder, status=2).says("load.yaml, line 4", "int65")
    assert acme.status("load")["revision"] == 2

    (folder / "load.yaml").write_text(LOAD.replace("out:", "sink:"))
    shown = apply(folder / "load.yaml", "--prune", "--dry-run").stdout
    assert "-  out: { discard: {} }\n+  sink: { discard: {} }\n" in shown
    assert "delete pipeline lines" in shown
    assert len(acme.get("/pipelines")) == 2
    apply(folder / "load.yaml", "--prune")
    assert [each["name"] for each in acme.get("/pipelines")] == ["load"]
    assert [file["path"] for file in acme.get("/files")] == ["data/a.jsonl"]
    apply(folder / "data", "--prune", status=2).says("no .yaml file")


def test_one_projects_file_does_not_become_anothers_input_unasked(daemon, tmp_path):
    acme, one, two = daemon.tenant("acme"), project(tmp_path / "one"), project(tmp_path / "two")
    (two / "load.yaml").rename(two / "second.yaml")
    (two / "data/a.jsonl").write_text(numbered([5]))
    daemon.command(acme.token, "apply", one / "load.yaml").exits(0)
    daemon.command(acme.token, "apply", two / "second.yaml").exits(2).says("`load` names `data/a.jsonl` too")
    assert len(acme.get("/pipelines")) == 1
    assert (
        "restart pipeline load"
        in daemon.command(acme.token, "apply", two / "second.yaml", "--restart-others").exits(0).stdout
    )
    assert "data/a.jsonl" in daemon.command(acme.token, "tenant", "files").exits(0).stdout


def test_dead_letters_and_the_other_operations(daemon, tmp_path):
    acme = daemon.tenant("acme")

    def command(*arguments):
        return daemon.command(acme.token, *arguments).exits(0).stdout

    command("apply", project(tmp_path / "project") / "load.yaml")
    acme.until("load", "done")
    assert "file data/a.jsonl, line 2" in command("pipeline", "dead-letters", "load")
    command("apply", tmp_path / "project/load.yaml", "--var", "TYPE=INT")
    assert "letters/acme--load" in command("tenant", "outputs")
    assert "wrote 1 to out" in command("pipeline", "replay", "load")
    assert "paused" in command("pipeline", "pause", "load")
    before = acme.status("load")["written"]["out"]["total"]
    command("pipeline", "reset", "load", "--to", "earliest")
    command("pipeline", "resume", "load")
    assert until_written(acme, "load", before + 2) == before + 2
    command("pipeline", "delete", "load")
    daemon.command(acme.token, "status", "load").exits(2).says("no pipeline `load`")


def test_status_logs_tap_and_top_follow_a_running_pipeline(daemon, kafka):
    acme, topic = daemon.tenant("acme"), kafka.create()
    acme.put("orders", {**from_topic(topic), "decode": "json", "sinks": DISCARD})
    until_logged(acme, "orders", "starting")
    tap, logs = (
        daemon.command(acme.token, "tap", "orders", "-n", 1),
        daemon.command(acme.token, "logs", "orders", "-f"),
    )
    send_numbers(topic, [2**63 - 1, 7])
    assert tap.exits(0).rows == [{"id": 2**63 - 1}]
    until_written(acme, "orders", 2)

    assert daemon.command(daemon.admin, "status").exits(0).stdout.splitlines()[1].split()[:3] == [
        "acme/orders",
        "running",
        "2",
    ]
    detail = daemon.command(daemon.admin, "status", "acme/orders").exits(0).stdout
    assert "written to out" in detail
    assert "decoder" in detail
    top = daemon.command(daemon.admin, "top").exits(0).stdout
    assert "acme/orders" in top
    assert "1 of 50" in top
    acme.call("POST", "/pipelines/orders/pause").ok()
    logs.until(lambda: "paused" in logs.stdout, "the new line")
    assert logs.stdout.count("starting") == 1


def test_a_missing_token_or_daemon_is_explained(cofferdam, service):
    cofferdam.spawn("status", "--server", service.url).exits(2).says("--token-file", "admin.token")
    cofferdam.variables["COFFERDAM_TOKEN"] = "a-token"
    cofferdam.spawn("status", "--server", service.url).exits(2).says("not as a Cofferdam daemon")
    cofferdam.spawn("status", "--server", f"{LOOPBACK}:{free_ports(1)[0]}").exits(2).says(
        "cannot reach"
    ).hides("a-token")


@pytest.mark.parametrize(("answer", "status"), [(None, 1), (500, 1), (409, 2)])
def test_a_change_that_may_have_been_made_is_no_refusal(cofferdam, service, answer, status):
    service.answer = lambda _: answer and Reply(answer, b'{"error": "not now"}')
    cofferdam.variables |= {"COFFERDAM_TOKEN": "a-token", "COFFERDAM_SERVER": service.url}
    cofferdam.spawn("status", "acme/load").exits(2)
    cofferdam.spawn("pipeline", "pause", "acme/load").exits(status)
    nobody = f"{LOOPBACK}:{free_ports(1)[0]}"
    cofferdam.spawn("pipeline", "pause", "acme/load", "--server", nobody).exits(2).says("cannot reach")


def test_a_replay_that_fails_on_its_way_is_no_refusal(daemon, tmp_path):
    acme, folder = daemon.tenant("acme"), project(tmp_path / "project")
    daemon.command(acme.token, "apply", folder / "load.yaml").exits(0)
    acme.until("load", "done")
    daemon.command(acme.token, "pipeline", "replay", "load", "--raw-lane").exits(2).says("primary_raw")
    with (folder / "load.yaml").open("a") as file:
        file.write("max_error_rate: 0.01\n")
    daemon.command(acme.token, "apply", folder / "load.yaml").exits(0)
    daemon.command(acme.token, "pipeline", "replay", "load").exits(1).says("max_error_rate")
