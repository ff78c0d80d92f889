"""`connector push` and `pull`, against a real registry."""

import base64
import hashlib
import json
import os

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from blackbox.stages import STDOUT
from blackbox.strangers import PROBE, UNRULY, from_lines
from harness.http_front import Reply
from harness.oci_registry import PASSWORD, running_oci_registry
from harness.system import cache_dir

DIGEST = hashlib.sha256(UNRULY.read_bytes()).hexdigest()
ECDSA = ec.ECDSA(hashes.SHA256())


@pytest.fixture(scope="module")
def oci():
    with running_oci_registry() as running:
        yield running


@pytest.fixture
def reference(oci, cofferdam, tmp_path):
    """Each test has a repository and a cache of its own, and shares the machine code."""
    (tmp_path / "cache").mkdir()
    (cache_dir() / "compiled").mkdir(exist_ok=True)
    (tmp_path / "cache/compiled").symlink_to(cache_dir() / "compiled")
    cofferdam.variables |= oci.log_in(tmp_path / "docker") | {"COFFERDAM_CACHE_DIR": str(tmp_path / "cache")}
    return f"{oci.address}/t{os.urandom(4).hex()}/unruly:1"


def connector(cofferdam, *arguments, status=0):
    return cofferdam.spawn("connector", *arguments).exits(status)


def using(cofferdam, **pin):
    source = from_lines(cofferdam.folder, ["one"])
    return {"connectors": {"unruly": pin}, **source, "decode": "unruly", "sinks": STDOUT}


def key_pair(folder, name):
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / f"{name}.key").write_bytes(private)
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    (folder / f"{name}.pub").write_bytes(public)
    return key


def test_oras_reads_the_wasm_artifact_that_is_pushed(cofferdam, oci, reference, tmp_path):
    assert f"sha256: {DIGEST}" in connector(cofferdam, "push", UNRULY, reference).stdout
    manifest = json.loads(oci.oras("manifest", "fetch", reference))
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert [layer["mediaType"] for layer in manifest["layers"]] == ["application/wasm"]
    config = json.loads(oci.oras("manifest", "fetch-config", reference))
    assert (config["architecture"], config["os"], config["layerDigests"]) == (
        "wasm",
        "wasip2",
        [f"sha256:{DIGEST}"],
    )
    assert "cofferdam:connector/decoder@0.1.0" in config["component"]["exports"]
    oci.oras("pull", reference, folder=tmp_path)
    assert (tmp_path / "unruly.wasm").read_bytes() == UNRULY.read_bytes()


def test_what_oras_pushed_is_pulled_if_it_is_a_component(cofferdam, oci, reference, tmp_path):
    (tmp_path / "a.wasm").write_bytes(UNRULY.read_bytes())
    oci.oras("push", reference, "a.wasm:application/wasm", folder=tmp_path)
    connector(cofferdam, "pull", reference, "-o", "b.wasm")
    assert (tmp_path / "b.wasm").read_bytes() == UNRULY.read_bytes()
    assert "Misbehaves on request" in connector(cofferdam, "inspect", reference).stdout
    oci.oras("push", reference, "a.wasm:text/plain", folder=tmp_path)
    connector(cofferdam, "pull", reference, status=2).says("no Wasm artifact")
    connector(cofferdam, "pull", reference + "0", status=2).says("the registry has no")


def test_credentials_are_dockers_and_are_never_shown(cofferdam, oci, reference, tmp_path):
    oci.log_in(tmp_path / "docker", "a-wrong-password")
    for command in (["push", UNRULY], ["pull"]):
        connector(cofferdam, *command, reference, status=2).says("docker login").hides("a-wrong-password")
    helper = tmp_path / "docker/docker-credential-test"
    helper.write_text(
        f"#!/bin/sh\ncat > /dev/null\necho '{json.dumps({'Username': 'tester', 'Secret': PASSWORD})}'\n"
    )
    helper.chmod(0o755)
    (tmp_path / "docker/config.json").write_text(json.dumps({"credHelpers": {oci.address: "test"}}))
    cofferdam.variables["PATH"] = f"{helper.parent}:{os.environ['PATH']}"
    connector(cofferdam, "push", UNRULY, reference, "--verbose").hides(PASSWORD)


def test_a_pin_is_checked_on_every_load_and_the_cache_serves_offline(cofferdam, reference, tmp_path):
    with running_oci_registry() as own:
        reference = f"{own.address}/acme/unruly:1"
        own.log_in(tmp_path / "docker")
        pipeline = using(cofferdam, oci=reference, sha256=DIGEST)
        cofferdam.run(using(cofferdam, oci=reference), status=2).says("needs `sha256`")
        connector(cofferdam, "push", PROBE, reference)
        cofferdam.run(pipeline, status=2).says(f"not the pinned {DIGEST}")
        connector(cofferdam, "push", UNRULY, reference)
        cofferdam.start(pipeline, command="check").exits(2).says("connector pull")
        cofferdam.start(pipeline, command="connector pull").exits(0)
    assert cofferdam.run(pipeline).rows == [{"line": "one"}]
    (tmp_path / f"cache/connectors/{DIGEST}.wasm").write_bytes(PROBE.read_bytes())
    cofferdam.run(pipeline, status=2).says("differs from its sha256", "cannot reach")


def test_with_trusted_keys_only_what_they_signed_is_loaded(cofferdam, oci, reference, tmp_path):
    acme, _ = key_pair(tmp_path, "acme"), key_pair(tmp_path, "other")
    pipeline, trust = using(cofferdam, oci=reference, sha256=DIGEST), ["--trust", "acme.pub"]
    connector(cofferdam, "push", UNRULY, reference)
    # Being in the cache is no excuse.
    cofferdam.run(pipeline)
    cofferdam.run(pipeline, *trust, status=2).says("is not signed")
    connector(cofferdam, "push", UNRULY, reference, "--key", "other.key")
    cofferdam.run(pipeline, *trust, status=2).says("no signature by a trusted key")
    connector(cofferdam, "push", UNRULY, reference, "--key", "acme.key")
    cofferdam.run(pipeline, *trust)
    cofferdam.start(pipeline, *trust, command="check").exits(0)

    repository, manifest = (
        reference.rsplit(":", 1)[0],
        hashlib.sha256(oci.oras("manifest", "fetch", reference)),
    )
    signatures = f"{repository}:sha256-{manifest.hexdigest()}.sig"
    [layer] = json.loads(oci.oras("manifest", "fetch", signatures))["layers"]
    statement = oci.oras("blob", "fetch", f"{repository}@{layer['digest']}", "--output", "-")
    acme.public_key().verify(
        base64.b64decode(layer["annotations"]["dev.cosignproject.cosign/signature"]), statement, ECDSA
    )
    assert (
        json.loads(statement)["critical"]["image"]["docker-manifest-digest"]
        == f"sha256:{manifest.hexdigest()}"
    )

    # A good signature does not serve another component.
    connector(cofferdam, "push", PROBE, reference)
    oci.oras(
        "tag",
        signatures,
        f"sha256-{hashlib.sha256(oci.oras('manifest', 'fetch', reference)).hexdigest()}.sig",
    )
    connector(cofferdam, "pull", reference, *trust, status=2).says("no signature by a trusted key")


def test_a_file_may_have_its_signature_beside_it(cofferdam, reference, tmp_path):
    acme, pipeline = key_pair(tmp_path, "acme"), using(cofferdam, path="mine.wasm")
    (tmp_path / "mine.wasm").write_bytes(UNRULY.read_bytes())
    cofferdam.run(pipeline, "--trust", "acme.key", status=2).says("must hold public keys")
    cofferdam.variables["COFFERDAM_TRUSTED_KEYS"] = "acme.pub"
    cofferdam.run(pipeline, status=2).says("mine.wasm.sig")
    (tmp_path / "mine.wasm.sig").write_bytes(acme.sign(PROBE.read_bytes(), ECDSA))
    cofferdam.run(pipeline, status=2).says("no signature by a trusted key")
    (tmp_path / "mine.wasm.sig").write_bytes(acme.sign(UNRULY.read_bytes(), ECDSA))
    assert cofferdam.run(pipeline).rows == [{"line": "one"}]


def test_a_registry_cannot_send_a_huge_or_another_manifest(cofferdam, reference, service):
    repository = service.url.removeprefix("http://") + "/acme/unruly"
    service.answer = lambda request: Reply(200, b" " * (1 << 20 if request.path.endswith("huge") else 1))
    connector(cofferdam, "pull", f"{repository}:huge", status=2).says("over the limit")
    connector(cofferdam, "pull", f"{repository}@sha256:{DIGEST}", status=2).says("differs from its digest")
