"""The README and docs/: their commands run, their pipelines pass `check`, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from confluent_kafka import Consumer, TopicPartition

from blackbox.authors import BUILD_SECONDS
from blackbox.program import json_lines
from blackbox.strangers import REPOSITORY
from harness.system import LOOPBACK

README, DOCS = REPOSITORY / "README.md", REPOSITORY / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
GETTING_STARTED, FROM_CONNECT = DOCS / "getting-started.md", DOCS / "from-kafka-connect.md"
ORDERS = len((REPOSITORY / "configs/data/orders.txt").read_bytes().splitlines())
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
STAND_INS = {
    "cargo run --release --": "cofferdam",
    "cofferdam connector build": f"cofferdam connector build --compile-time {BUILD_SECONDS}s",
}
# Each of these is tried by something else.
NOT_RUN_HERE = {
    "cargo xtask test",  # which runs this file
    "cargo install --locked --path host",  # `cargo xtask install-check`
    'pip install "pyiceberg[sql-sqlite,duckdb]"',  # tests/requirements.txt
}


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, before=None):
    """Each block's language and content, up to a heading."""
    text = text_of(page)
    return FENCE.findall(text[: text.index(f"\n## {before}\n")] if before else text)


def prose(page):
    return FENCE.sub("", text_of(page))


def assert_shows(output, shown):
    """The shown lines come in this order, among others. Spacing does not count, and `…` is any text."""
    rest = (" ".join(line.split()) for line in output.splitlines())
    for line in shown:
        pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in line.split("…"))
        assert any(re.fullmatch(pattern, each) for each in rest), f"{line!r} is not in:\n{output}"


class Reader:
    """Does what a page says, in a folder that has the repository's sample pipelines."""

    def __init__(self, binary, home):
        self.folder, self._last_folder = home / "checkout", home / "last-folder"
        earlier_runs = shutil.ignore_patterns("out", ".cofferdam", "deploy")
        shutil.copytree(REPOSITORY / "configs", self.folder / "configs", ignore=earlier_runs)
        (home / "bin").mkdir()
        (home / "bin/cofferdam").symlink_to(binary)
        self.variables = {"PATH": f"{home}/bin:{os.environ['PATH']}", "no_proxy": LOOPBACK}

    def follow(self, blocks):
        """Gives what each command or program printed."""
        printed = []
        for language, content in blocks:
            if language == "sh":
                commands = [re.sub(r"\s+# .*", "", line) for line in content.splitlines()]
                printed += [self.type(command) for command in commands if command not in NOT_RUN_HERE]
            elif language == "console":
                for exchange in re.split(r"^\$ ", content, flags=re.MULTILINE)[1:]:
                    printed.append(self.type(*exchange.splitlines()))
            elif language == "python":
                printed.append(self.type(shlex.join([sys.executable, "-c", content])))
            elif language == "yaml" and (name := re.match(r"# (\S+\.yaml)\n", content)):
                (self.folder / name[1]).write_text(content, encoding="utf-8")
            else:
                assert language in ("yaml", "properties", "text"), f"nothing runs this block:\n{content}"
        return printed

    def type(self, command, *shown):
        """It must succeed, unless the page shows its error. A `cd` holds for the later commands."""
        for written, meant in STAND_INS.items():
            command = command.replace(written, meant)
        assert "cargo" not in command.split(), f"`{command}` would build Cofferdam again"
        script = f"{command} && pwd > {shlex.quote(str(self._last_folder))}"
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=os.environ | self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=BUILD_SECONDS,
        )
        fails = any(line.startswith("error:") for line in shown)
        assert (done.returncode != 0) == fails, f"`{command}` exited {done.returncode}:\n{done.stdout}"
        assert_shows(done.stdout, shown)
        if not fails:
            self.folder = Path(self._last_folder.read_text().strip())
        return done.stdout


@pytest.fixture
def reader(binary, tmp_path):
    return Reader(binary, tmp_path)


def builds_a_connector(block):
    return "connector build" in block[1]


def test_the_readmes_quickstart_gives_a_table_that_cat_and_python_both_read(reader):
    printed = reader.follow(block for block in blocks(README) if not builds_a_connector(block))
    [rows] = [json_lines(output) for output in printed if output.startswith("{")]
    assert len(rows) == ORDERS
    assert_shows("".join(printed), [f"… {ORDERS} … {sum(row['total'] for row in rows)} …"])


def test_the_readmes_connector_runs(reader):
    *_, last = reader.follow(filter(builds_a_connector, blocks(README)))
    assert_shows(last, ['{"id":1,"name":"Ada"}', '{"id":2,"name":"Grace"}'])


def test_the_readmes_prose_names_only_commands_that_exist(reader):
    named = set(re.findall(r"`((?:cofferdam|cargo|pip) [^`]+)`", prose(README))) - NOT_RUN_HERE
    assert named
    for command in named:
        assert "Usage: cofferdam" in reader.type(f"{command} --help")


@pytest.mark.parametrize(
    ("page", "before"),
    [
        ("getting-started.md", "Kafka and ClickHouse"),
        ("from-kafka-connect.md", "Taking over the consumer group"),
        ("from-shredder.md", None),
    ],
)
def test_a_page_shows_what_its_commands_print_without_servers(reader, page, before):
    assert reader.follow(blocks(DOCS / page, before))


def test_getting_started_fills_the_table(reader, kafka, registry, clickhouse):
    kafka.create(name="demo-orders")
    reader.variables |= {
        "KAFKA_BROKERS": kafka.address,
        "REGISTRY_URL": registry.url,
        "CLICKHOUSE_URL": clickhouse.url,
    }
    reader.follow(blocks(GETTING_STARTED))
    from_the_file = json_lines(reader.type("cofferdam cat out/paid"))
    but_the_late_one = [row for row in from_the_file if row["order_id"] != 20001]
    assert clickhouse.rows("SELECT * FROM paid_orders ORDER BY order_id") == but_the_late_one


def test_a_pipeline_goes_on_where_a_connectors_group_stood(reader, kafka):
    group = "connect-orders-archive"
    topic, rejected = kafka.create(name="web-orders"), kafka.create(name="web-orders-rejected")
    orders = [f'{{"id": {number}, "city": "Oslo", "card": "4111"}}' for number in range(4)]
    topic.send({"value": value} for value in [*orders, "not JSON"])
    assert topic.committed(group) == [0]
    with closing(Consumer({**kafka.settings, "group.id": group, "enable.auto.commit": False})) as connector:
        connector.commit(offsets=[TopicPartition(topic.name, 0, 2)], asynchronous=False)

    reader.variables["KAFKA_BROKERS"] = kafka.address
    reader.follow(blocks(FROM_CONNECT))

    written = json_lines(reader.type("cat out/orders/*.jsonl"))
    assert written == [{"order_id": number, "city": "Oslo", "kafka_offset": number} for number in (2, 3)]
    assert [letter.value() for letter in rejected.read()] == [b"not JSON"]
    assert topic.committed(group) == topic.ends()


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        (("sh", "cofferdam rnu configs/quickstart.yaml\n"), "exited 2"),
        (("sh", "cargo xtask bench\n"), "would build"),
        (("bash", "true\n"), "nothing runs"),
        (("console", "$ echo 1580\n158\n"), "is not in"),
        (("console", "$ echo error: x\nerror: x\n"), "exited 0"),
    ],
)
def test_a_page_that_is_wrong_fails(reader, block, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow([block])


def is_pipeline(text):
    return any(
        isinstance(each, dict) and {"source", "sinks"} <= each.keys() for each in yaml.safe_load_all(text)
    )


def whole_pipelines():
    """tests/e2e/commands.rs checks `configs/*.yaml`. Other pages' examples name files that do not exist."""
    samples = REPOSITORY / "configs"
    for file in sorted({*samples.rglob("*.yaml"), *samples.rglob("*.yml")} - {*samples.glob("*.yaml")}):
        if is_pipeline(text_of(file)):
            yield pytest.param(text_of(file), file.parent, id=str(file.relative_to(REPOSITORY)))
    for page in (README, GETTING_STARTED, FROM_CONNECT):
        for number, (language, content) in enumerate(blocks(page), 1):
            if language == "yaml" and is_pipeline(content):
                yield pytest.param(content, samples, id=f"{page.name}-block-{number}")


@pytest.mark.parametrize(("text", "beside"), list(whole_pipelines()))
def test_a_whole_pipeline_passes_check(cofferdam, text, beside):
    shutil.copytree(beside, cofferdam.folder, dirs_exist_ok=True)
    # Only the daemon has secrets by name.
    (cofferdam.folder / "checked.yaml").write_text(re.sub(r"\$\{secret:\w+\}", "unused", text))
    for name in re.findall(r"\$\{(\w+)\}", text):
        cofferdam.variables[name] = "http://unused.invalid" if name.endswith("_URL") else "unused.invalid:1"
    assert cofferdam.spawn("check", "checked.yaml").exits(0).stderr == ""


def test_the_librarys_page_shows_the_example_that_is_compiled():
    assert ("rust", text_of(REPOSITORY / "host/examples/embed.rs")) in blocks(DOCS / "library.md")


def anchors(page):
    """As GitHub makes them of the headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading)
        anchor = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links(page):
    """The file and the anchor of each that is relative."""
    for target in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", target):
            path, _, anchor = unquote(target).partition("#")
            yield (page.parent / path).resolve() if path else page.resolve(), anchor


def test_each_link_leads_somewhere():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_each_page():
    assert {page.resolve() for page in DOCS.glob("*.md")} - {file for file, _ in links(README)} == set()
