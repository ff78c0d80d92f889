"""`cofferdam schema`, as the `jsonschema` package reads it, against what `check` takes and refuses."""

import copy
import json
import re
import shutil
import subprocess

import pytest
import yaml
from jsonschema import Draft7Validator
from referencing import Registry, Resource

from blackbox.strangers import PROBE, REPOSITORY, UNRULY

FILES = [
    path
    for pattern in ["configs/*.yaml", "configs/**/pipelines/*.yaml", "tests/cases/*/pipeline.yaml"]
    for path in sorted(REPOSITORY.glob(pattern))
    if not path.name.endswith(".test.yaml")
]
HOSTS_PART = REPOSITORY / "host/src/cli/schema/pipeline.json"
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
# It is near no key and no choice, so `check` lists them all.
UNKNOWN = "zzzzzzzzzz"
# Without `--connect`, `check` reaches for nothing.
ADDRESS = "127.0.0.1:1"
URL = f"http://{ADDRESS}"
KAFKA = {"brokers": ADDRESS, "topics": "in"}
PLAIN = {"source": {"kafka": KAFKA}, "decode": "text", "sinks": {"out": "stdout"}}
PINNED = {"connectors": {"probe": {"path": str(PROBE)}}}
USER = {"username": "me", "password": "word"}
CLIENT = {"client_id": "me", "client_secret": "word"}
IGGY = {"address": ADDRESS, "token": "word", "stream": "shop"}
STORE = {"endpoint": URL, "region": "here", "access_key_id": "me", "secret_access_key": "word"}


class Yaml(yaml.SafeLoader):
    """As in YAML 1.2, `on`, `no` and dates are text."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if not tag.endswith(("bool", "timestamp"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


Yaml.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^(true|false)$", re.IGNORECASE), "tTfF")


def load(text):
    """The way through JSON makes each key text."""
    return json.loads(json.dumps(yaml.load(text, Yaml)))


def nodes(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(inner, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    value = copy.copy(value)
    value[path[0]] = replaced(value[path[0]], path[1:], new)
    return value


def faults(schema, pipeline):
    """With those of each alternative. The empty registry fetches nothing."""
    errors = list(Draft7Validator(schema, registry=Registry()).iter_errors(pipeline))
    for error in errors:
        errors.extend(error.context)
    return errors


def check(cofferdam, pipeline):
    (cofferdam.folder / "pipeline.yaml").write_text(json.dumps(pipeline))
    return cofferdam.spawn("check", "pipeline.yaml")


def named_as_valid(cofferdam, pipeline):
    message = check(cofferdam, pipeline).exits(2).says(UNKNOWN).stderr
    [listed] = re.findall(r"expected one of (.*)|there are none here", message)
    return set(re.findall(r"`([^`]+)`", listed))


def assert_sound(schema):
    Draft7Validator.check_schema(schema)
    resolver = Registry().resolver_with_root(Resource.from_contents(schema))
    for _, node in nodes(schema):
        if isinstance(node, dict) and "$ref" in node:
            resolver.lookup(node["$ref"])
            # Draft 7 ignores a rule that stands beside a reference.
            assert node.keys() <= {"$ref", "description", "default"}


def sink(**stage):
    return {"sinks": {"out": stage}}


def signed(**auth):
    return sink(http={"url": URL}, allow={"auth": auth})


@pytest.fixture(scope="module")
def printed(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    return subprocess.run(
        [binary, "schema"], cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def schema(printed):
    return json.loads(printed)


def test_it_is_a_schema_of_draft_7(schema):
    assert schema["$schema"] == Draft7Validator.META_SCHEMA["$id"]
    assert_sound(schema)


def test_the_copy_in_the_docs_is_current(printed):
    copied = (REPOSITORY / "docs/pipeline.schema.json").read_text()
    assert copied.splitlines() == printed.splitlines(), "run `cofferdam schema > docs/pipeline.schema.json`"


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(REPOSITORY)))
def test_a_pipeline_file_is_valid(cofferdam, schema, file):
    found = faults(schema, load(file.read_text(encoding="utf-8")))
    if found and file.with_name("expected.error").exists():
        cofferdam.spawn("check", file).exits(2)
    else:
        assert not found


def test_the_pipelines_in_the_docs_are_valid_and_so_are_their_parts(schema):
    whole = 0
    for page in PAGES:
        for text in re.findall(r"^```yaml\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
            keys = set(re.findall(r"^(\w+):", text, re.M))
            is_whole = keys >= {"source", "sinks"}
            whole += is_whole
            if is_whole or (keys and keys <= schema["properties"].keys() and "..." not in text):
                assert not faults(schema, PLAIN | load(text)), f"{page.name}:\n{text}"
    assert whole


SHORTHANDS = {
    "nothing for {}": {"decode": {"text": None, "limits": None}, "retry": None, "transform": None},
    "one for a list": {"transform": {"sql": "SELECT * FROM input"}},
    "a number for text": {"name": 2026, **sink(http={"url": URL, "query": {"page": 1, "all": True}})},
    "quoted scalars": sink(http={"url": URL, "retries": "2", "ordered": "true"}, batch={"max_rows": "1_000"}),
    "variables": {
        "delivery": "${UNSET:-at_least_once}",
        "max_error_rate": "${UNSET:-1%}",
        **sink(
            http={
                "url": URL,
                "retries": "${UNSET:-2}",
                "ordered": "${UNSET:-true}",
                "body": "${UNSET:-record}",
            },
            batch={"max_rows": "${UNSET:-5}", "max_bytes": "${UNSET:-1}MiB", "max_wait": "${UNSET:-1s}"},
        ),
    },
    "sizes and durations": sink(http={"url": [URL]}, batch={"max_bytes": 4096, "max_wait": "1m 30s"}),
    "a sink named as a connector": {
        "sinks": {"out": "stdout", "kafka": "stdout"},
        "on_error": {"dead_letter": "kafka"},
    },
    "a pinned connector": {
        **PINNED,
        **sink(probe={"url": URL}, allow={"hosts": URL}, batch={"max_rows": 5}, on_error="skip"),
    },
}


@pytest.mark.parametrize("name", SHORTHANDS)
def test_both_take(cofferdam, schema, name):
    pipeline = PLAIN | SHORTHANDS[name]
    check(cofferdam, pipeline).exits(0)
    assert not faults(schema, pipeline)


# Each with what `check` says of it.
MISTAKES = [
    ({"sink": {}}, "unknown key `sink`"),
    ({"sinks": {}}, "at least one sink"),
    ({"sinks": {"stdout": {}}}, "a name of its own"),
    ({"sinks": {"kafka": {"brokers": ADDRESS, "topic": "out"}}}, "a name of its own"),
    ({"sinks": {"out": "clickhouse"}}, "`url` is missing"),
    ({"sinks": {"out": "object_store"}}, "is missing"),
    ({"name": ["a"]}, "expected text"),
    ({"delivery": "once"}, "not a valid value"),
    ({"on_error": "dead_letter"}, "say where they go"),
    ({"max_error_rate": 5}, "a share from 0 to 1"),
    ({"retry": {"max_wait": 5}}, "a duration"),
    ({"connectors": {"crm": {"oci": "registry.example/crm:1"}}}, "needs `sha256`"),
    ({"source": {"kafka": {"brokers": ADDRESS}}}, "`topics` is missing"),
    ({"source": {"kafka": KAFKA | {"topics": []}}}, "at least one"),
    ({"source": {"kafka": KAFKA, "poll_interval": "5s"}}, "unknown key `poll_interval`"),
    ({"source": {"iggy": IGGY | USER | {"topics": "in"}}}, "give either"),
    ({"decode": "clickhouse"}, "has no decoder"),
    ({"decode": {"clickhouse": {}}}, "has no decoder"),
    ({"decode": {"limits": {}}}, "name a connector"),
    ({"decode": {"text": {}, "json": {}}}, "one connector"),
    ({"decode": {"text": {}, "limts": {}}}, "did you mean `limits`"),
    ({"decode": {"text": {}, "limits": {"memory": "plenty"}}}, "a size"),
    ({"decode": {"csv": {"seperator": ";"}}}, "did you mean `separator`"),
    ({"decode": {"csv": {"header": "perhaps"}}}, "`true` or `false`"),
    ({"decode": {"csv": {"skip_rows": -1}}}, "-1"),
    ({"decode": {"csv": {"null_values": "NULL"}}}, "expected a list"),
    ({"decode": {"avro": {"schema": {"path": "a.avsc", "base64": ""}}}}, "expected text"),
    ({"decode": {"avro": {"registry": {"uri": URL}}}}, "did you mean `url`"),
    (sink(files={"path": "out.txt"}), "`encode` is missing"),
    (sink(stdout={}, batch={}), "does not apply"),
    (sink(http={"url": URL}, encode="json"), "does not apply"),
    (sink(http={"url": URL}, batch={"max_rows": 0}), "a whole number"),
    (sink(http={"url": URL, "tls": {"cacert": "ca.pem"}}), "unknown key `cacert`"),
    (sink(clickhouse={"url": URL, "table": "t", "exactly_once": True}), "the host sets this"),
    (sink(object_store={"url": "out", "format": "iceberg"}), "`table` is missing"),
    (sink(object_store={"url": "out", "format": "avro", "compression": "zip"}), "not a valid value"),
    (signed(basic=USER, query={"name": "key", "value": "word"}), "give one of"),
    (PINNED | sink(probe={"url": URL}, batch={}, alow={}), "did you mean `allow`"),
    (PINNED | sink(probe={"url": URL}, encode="json"), "does not apply"),
]


@pytest.mark.parametrize(("change", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_both_refuse(cofferdam, schema, change, message):
    check(cofferdam, PLAIN | change).exits(2).says(message)
    assert faults(schema, PLAIN | change)


def test_a_tenants_connection_stands_for_what_is_required(schema):
    granted = {"connection": "granted"}
    pipeline = {
        "source": {"file": granted | {"path": "in/*"}},
        "decode": {"avro": {"registry": granted}},
        "state_dir": granted,
        "sinks": {"log": {"kafka": granted | {"topic": "t"}}, "db": {"postgres": granted | {"table": "t"}}},
    }
    assert not faults(schema, pipeline)
    assert faults(schema, pipeline | sink(postgres=granted | {"tabel": "t"}))
    assert faults(schema, pipeline | sink(postgres=granted | {"table": ["t"]}))
    assert faults(schema, pipeline | sink(stdout=granted))


# Together they have each closed object and each choice of the host's part.
TOUR = [
    {
        "source": {
            "file": {"path": "*.txt", "framing": "lines", "on_changed": "fail", "ready": {"age": "1s"}}
        },
        "decode": {"avro": {"registry": {"url": URL, "tls": {}}}, "limits": {}, "allow": {}},
        "sinks": {"out": {"stdout": {}, "verify": "all"}, "none": {"discard": {}}},
        "delivery": "at_least_once",
        "on_error": {"dead_letter": {"stdout": {}}},
        "tombstones": "fail",
        "retry": {},
        "state_dir": {"url": "state"},
        **PINNED,
    },
    {"source": {"file": {"path": "*.txt", "remember": False}}, **sink(files={"path": "out"}, encode="json")},
    {
        "source": {
            "kafka": KAFKA | {"start": "latest", "on_gap": "fail", "sasl": USER | {"mechanism": "PLAIN"}}
        },
        **sink(kafka={"brokers": ADDRESS, "topic": "out"}, encode="json", batch={}),
    },
    {
        "source": {"iggy": IGGY | {"topics": "in", "start": "latest", "on_gap": "fail"}},
        **sink(iggy=IGGY | {"topic": "out"}, encode="json"),
    },
    sink(
        object_store={
            "format": "iceberg",
            "table": "t",
            "catalog": {"rest": URL, "oauth2": CLIENT},
            "schema_changes": "fail",
            "properties": STORE,
        }
    ),
    {
        "state_dir": "state",
        "sinks": {
            "raw": {"http": {"url": URL}, "role": "primary_raw", "verify_via": {"rest": URL, "table": "t"}},
            "out": "stdout",
        },
    },
    signed(basic=USER),
    signed(header={"name": "Key", "value": "word"}),
    signed(oauth2=CLIENT | {"token_url": URL}),
    signed(aws_sigv4={"region": "here", "service": "es", "access_key_id": "me", "secret_access_key": "word"}),
    signed(hmac={"secret": "word", "algorithm": "sha1", "encoding": "hex"}),
]


def test_the_keys_and_choices_are_those_that_the_host_names(cofferdam, schema):
    printed_at = dict(nodes(schema))
    to_compare = {
        id(printed_at[path]): path
        for path, node in nodes(json.loads(HOSTS_PART.read_text(encoding="utf-8")))
        if isinstance(node, dict) and ("enum" in node or node.get("additionalProperties") is False)
        # No message lists a stage's keys, and that of `on_error` has its key among its choices.
        if "propertyNames" not in path and path != ("definitions", "on_error", "anyOf", 0)
    }
    for pipeline in (PLAIN | change for change in TOUR):
        assert not faults(schema, pipeline)
        for path, node in nodes(pipeline):
            spoilt = replaced(pipeline, path, node | {UNKNOWN: None} if isinstance(node, dict) else UNKNOWN)
            for error in faults(schema, spoilt):
                is_here = tuple(error.absolute_path) == path and error.validator in (
                    "enum",
                    "additionalProperties",
                )
                is_choice = "enum" in error.schema
                if (
                    is_here
                    and is_choice != isinstance(node, dict)
                    and to_compare.pop(id(error.schema), None) is not None
                ):
                    # A tenant's `connection` is gone before the other keys are read.
                    valid = set(error.schema["enum" if is_choice else "properties"]) - {"connection"}
                    assert valid == named_as_valid(cofferdam, spoilt), path
    assert not to_compare, "the tour does not come by these"


STAGES = {
    "source": lambda stage: {"source": stage},
    "decoder": lambda stage: {"decode": stage},
    "key_decoder": lambda stage: {"key_decode": stage},
    "transform": lambda stage: {"transform": [stage]},
    "encoder": lambda stage: sink(stdout={}, encode=stage),
    "sink": lambda stage: sink(**stage),
}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_has_the_keys_that_the_host_takes(cofferdam, schema, stage):
    """No message lists them, so each word in the code that reads stages is tried."""
    files = [REPOSITORY / f"host/src/spec/{name}.rs" for name in ("source", "stage", "keys", "sink")]
    words = {word for file in files for word in re.findall(r'"([a-z_]+)"', file.read_text(encoding="utf-8"))}
    connectors = {name.partition(".")[2] for name in schema["definitions"]}
    listed = schema["definitions"][stage]["properties"].keys() - connectors

    def is_taken(word):
        return (
            "unknown key"
            not in check(cofferdam, PLAIN | STAGES[stage]({UNKNOWN: {}, word: []})).exits(2).stderr
        )

    assert set(filter(is_taken, words | listed)) == listed


BESIDE = {
    "batch": {},
    "encode": "json",
    "verify": "all",
    "when": "true",
    "transform": [],
    "on_error": "skip",
    "limits": {},
    "allow": {},
    "store_positions": False,
}
SINKS = [
    {"stdout": {}},
    {"discard": {}},
    {"files": {"path": "out"}, "encode": "json"},
    {"kafka": {"brokers": ADDRESS, "topic": "out"}},
    {"iggy": IGGY | {"topic": "out"}},
    {"object_store": {"url": "out", "format": "avro"}},
    {"http": {"url": URL}},
    {"probe": {"url": URL}},
]


@pytest.mark.parametrize("stage", SINKS, ids=lambda stage: next(iter(stage)))
def test_both_refuse_the_same_keys_beside_a_sink(cofferdam, schema, stage):
    for key, value in BESIDE.items():
        pipeline = PLAIN | PINNED | sink(**stage | {key: value})
        message = check(cofferdam, pipeline).exits(0, 2).stderr
        is_misplaced = f"`{key}` does not apply" in message or f"`{key}` is for" in message
        assert bool(faults(schema, pipeline)) == is_misplaced, key


def test_a_dropped_in_connector_is_described(cofferdam, schema):
    for folder in ("connectors", "more"):
        (cofferdam.folder / folder).mkdir()
    # Words that a terminal must not get as they are, in as many bytes as those that they replace.
    unruly = UNRULY.read_bytes().replace(b"A URL, or", "\u202e\x9b\U0001f30a".encode())
    (cofferdam.folder / "connectors/unruly.wasm").write_bytes(unruly)
    (cofferdam.folder / "connectors/broken.wasm").write_text("no component")
    for name in ("odd ~1 %41#", "batch"):
        shutil.copy(PROBE, cofferdam.folder / f"more/{name}.wasm")

    run = cofferdam.spawn("schema", "--connector-dir", "more").exits(0).says("broken.wasm")
    assert run.stdout.isascii()
    wider = json.loads(run.stdout)
    assert_sound(wider)
    roles = ("source", "decoder", "transform", "encoder", "sink")
    added = {f"{role}.unruly" for role in roles} | {"sink.odd ~1 %41#", "sink.batch"}
    assert wider["definitions"].keys() - schema["definitions"].keys() == added
    target = wider["definitions"]["decoder.unruly"]["properties"]["target"]
    assert target["description"] == "\u202e\x9b\U0001f30a a socket's address."

    good = PLAIN | {
        "decode": {"unruly": {"fault": "spin"}},
        **sink(**{"odd ~1 %41#": {"url": URL}}, batch={}),
    }
    assert not faults(wider, good)
    for mistake in ({"decode": {"unruly": {"fault": "spn"}}}, sink(**{"odd ~1 %41#": {}})):
        assert faults(wider, good | mistake)
        assert not faults(schema, good | mistake)


def test_a_connector_keeps_its_words_and_defaults(cofferdam, schema):
    shown = cofferdam.spawn("connector", "inspect", "redis").exits(0).stdout
    redis = schema["definitions"]["sink.redis"]
    assert f": {redis['description']}\n" in shown
    assert redis["required"] == re.findall(r"^    (\w+): .*, required$", shown, re.M)
    options = redis["properties"]
    assert list(options) == re.findall(r"^    (\w+): ", shown, re.M)
    defaults = {name: json.dumps(own["default"]) for name, own in options.items() if "default" in own}
    assert defaults == dict(re.findall(r"^    (\w+): .*, default (.*)", shown, re.M))
    lines = [line for own in options.values() for line in own.get("description", "").splitlines()]
    assert lines == re.findall(r"^        (.*)", shown, re.M)
