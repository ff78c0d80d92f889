"""Credentials that the host adds for a connector, which never sees them."""

import base64
import hashlib
import hmac
import json
from urllib.parse import parse_qs, quote

import pytest

from blackbox.stages import STDOUT
from blackbox.strangers import REPOSITORY, STRANGERS, from_lines
from harness import minio as minio_harness
from harness.http_front import Reply, Service, serving

SECRET = "s3cr3t/0f+1e=2d3c"


@pytest.fixture(autouse=True)
def key(tmp_path):
    (tmp_path / "key").write_text(SECRET + "\n")


def posting(folder, url, auth, lines=("one", "two", "three")):
    sink = {"probe": {"url": f"{url}/rows?a=b%20c"}, "allow": {"hosts": [url], "auth": auth}}
    beside = {"batch": {"max_rows": 1}, "limits": {"max_in_flight": 1}}
    return {**from_lines(folder, lines), **STRANGERS, "sinks": {"out": {**sink, **beside}}}


class Login:
    def __init__(self, server, in_header=False, **more):
        self.issued, self.in_header, self.more = [], in_header, more
        self.auth = {"oauth2": {"token_url": server.url, "client_id": "etl", "client_secret": "${file:key}"}}
        server.answer = self.answer

    def answer(self, request):
        form = parse_qs(request.body.decode())
        if self.in_header:
            pair = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
            given = parse_qs(pair.replace(":", "=")).get("etl")
        else:
            given = form.get("client_secret")
        if given != [SECRET] or form["grant_type"] != ["client_credentials"]:
            return Reply(401, json.dumps({"error_description": f"no client has {given}"}).encode())
        self.issued.append(f"token-number-{len(self.issued)}")
        return Reply(200, json.dumps({"access_token": self.issued[-1], **self.more}).encode())


@pytest.fixture
def login_server():
    with serving(Service()) as server:
        yield server


@pytest.mark.parametrize("in_header", [False, True])
def test_a_token_is_kept_until_it_is_refused(cofferdam, service, login_server, tmp_path, in_header):
    login = Login(login_server, in_header, expires_in=3600)
    service.answer = lambda request: Reply(401 if len(service.seen) == 3 else 200)
    run = cofferdam.run(posting(tmp_path, service.url, login.auth)).hides(SECRET, "token-number")
    tokens = [request.headers["authorization"] for request in service.seen]
    assert tokens == ["Bearer token-number-0"] * 3 + ["Bearer token-number-1"]
    assert "trying again" not in run.stderr


def test_a_token_that_has_expired_is_not_sent(cofferdam, service, login_server, tmp_path):
    cofferdam.run(posting(tmp_path, service.url, Login(login_server, expires_in=0).auth))
    assert len({request.headers["authorization"] for request in service.seen}) == 3


def test_a_refused_login_is_explained_without_its_secret(cofferdam, service, login_server, tmp_path):
    (tmp_path / "key").write_text("the-wrong-secret")
    pipeline = {**posting(tmp_path, service.url, Login(login_server).auth), "retry": {"give_up_after": "1ms"}}
    cofferdam.run(pipeline, status=1).says("answers 401", "allow.auth.oauth2").hides("the-wrong-secret")
    assert not service.seen


def test_hmac_signs_the_body_or_whatever_its_template_names(cofferdam, service, tmp_path):
    cofferdam.run(posting(tmp_path, service.url, {"hmac": {"secret": "${file:key}"}}, ["one"]))
    assert service.seen[0].headers["x-signature"] == hmac.digest(SECRET.encode(), b"one\n", "sha256").hex()
    settings = {
        "secret": "${file:key}",
        "algorithm": "sha512",
        "encoding": "base64",
        "message": "{timestamp}\n{method} {path}\n{body}",
        "header": "Signed",
        "format": "t={timestamp},v1={signature}",
        "timestamp_header": "Sent-At",
    }
    cofferdam.run(posting(tmp_path, service.url, {"hmac": settings}, ["other"]))
    time = service.seen[1].headers["sent-at"]
    tag = hmac.digest(SECRET.encode(), f"{time}\nPOST /rows?a=b%20c\nother\n".encode(), hashlib.sha512)
    assert service.seen[1].headers["signed"] == f"t={time},v1={base64.b64encode(tag).decode()}"


def test_a_real_server_takes_sigv4(cofferdam, minio):
    minio.put("signed/a b.json", b'[{"id": 1}]')
    temporary = minio.temporary_credentials()
    aws = {"region": minio_harness.REGION, "service": "s3"}
    aws |= {name.removeprefix("s3.").replace("-", "_"): value for name, value in temporary.items()}
    http = {"url": f"{minio.url}/{minio_harness.BUCKET}/signed/a%20b.json", "query": {"x": "y z"}}

    def run(aws, status):
        source = {"http": http, "allow": {"auth": {"aws_sigv4": aws}}}
        return cofferdam.run(
            {"source": source, "decode": "json", "sinks": STDOUT}, "--until-end", status=status
        )

    run({**aws, "secret_access_key": "wrong"}, 2).says("answers 403").hides(aws["session_token"])
    run({**aws, "session_token": "line\nbreak"}, 2).says("printable ASCII")
    assert run(aws, 0).rows == [{"id": 1}]


def test_a_secret_goes_only_to_its_own_hosts(cofferdam, service, tmp_path):
    auth = {"query": {"name": "a", "value": "${file:key}"}}
    cofferdam.run(posting(tmp_path, service.url, {**auth, "hosts": [f"{service.url}/other"]}, ["one"]))
    cofferdam.run(posting(tmp_path, service.url, {**auth, "hosts": [f"{service.url}/rows"]}, ["other"]))
    assert [parse_qs(request.path.split("?")[1])["a"] for request in service.seen] == [["b c"], [SECRET]]


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("kind", ["basic", "header", "query", "oauth2"])
def test_a_server_that_repeats_a_secret_does_not_reveal_it(cofferdam, service, login_server, kind, status):
    auth = {
        "basic": {"basic": {"username": "etl", "password": "${file:key}"}},
        "header": {"header": {"name": "authorization", "value": "Token ${file:key}"}},
        "query": {"query": {"name": "key", "value": "${file:key}"}},
        "oauth2": Login(login_server).auth,
    }[kind]

    def sent(request):
        return request.headers.get("authorization", request.path).split()[-1].removeprefix("/?key=")

    service.answer = lambda request: Reply(status, f"got {sent(request)}".encode(), {"echo": sent(request)})
    snoop = {
        "unruly": {"fault": "snoop", "target": service.url},
        "allow": {"hosts": [service.url], "auth": auth},
    }
    run = cofferdam.run(
        {**from_lines(cofferdam.folder, ["one"]), **STRANGERS, "transform": [snoop], "sinks": STDOUT}
    )
    assert len(sent(service.seen[0])) > 8
    learnt = "is withheld" if status == 200 else "got ***"
    run.says(learnt[::-1]).hides(sent(service.seen[0])[::-1], SECRET)


def reading(service, auth):
    return {"source": {"http": {"url": service.url}, "allow": {"auth": auth}}, "sinks": STDOUT}


def test_a_record_that_holds_the_credential_is_neither_changed_nor_shown(cofferdam, service):
    service.answer = lambda _: Reply(200, json.dumps([{"owner": SECRET}]).encode())
    pipeline = reading(service, {"header": {"name": "key", "value": "id=${file:key}, region=eu"}})
    assert cofferdam.run(pipeline, "--until-end", status=2).says("withheld").hides(SECRET).stdout == ""


def test_a_key_in_the_next_pages_link_is_not_stored(cofferdam, service, tmp_path):
    link = f"?page=2&key={quote(SECRET)}"
    service.answer = lambda r: Reply(
        200, json.dumps({"all": [1], "next": None if "page" in r.path else link}).encode()
    )
    pipeline = reading(service, {"query": {"name": "key", "value": "${file:key}"}})
    pipeline["source"]["http"] |= {"records": "/all", "paginate": "url", "next": "/next"}
    assert cofferdam.run(pipeline, "--until-end").rows == [1, 1]
    assert parse_qs(service.seen[1].path.split("?")[1]) == {"page": ["2"], "key": [SECRET]}
    cofferdam.start(pipeline, command="positions show").exits(0).hides("s3cr3t")


def test_a_stranger_gets_a_folder_only_by_consent(cofferdam, tmp_path):
    (tmp_path / "row.proto").write_text('syntax = "proto3"; message Row { int32 id = 1; }')
    copy = {"connectors": {"mine": {"path": REPOSITORY / "host/builtin/protobuf.wasm"}}, "sinks": STDOUT}
    decode = {"mine": {"schema": "row.proto", "import_paths": ["."]}}
    pipeline = {**from_lines(tmp_path, []), **copy, "decode": decode}
    cofferdam.start(pipeline, command="check").exits(2).says("reveal: [import_paths]")
    decode["allow"] = {"reveal": ["import_paths"]}
    cofferdam.start(pipeline, command="check").exits(0)
    shown = cofferdam.spawn("connector", "inspect", copy["connectors"]["mine"]["path"]).exits(0).stdout
    assert 'reveal: ["import_paths"]' in shown
    assert "`schema`" in shown.split("the files that you name in")[1]


@pytest.mark.parametrize(("key", "value"), [("encode", "json"), ("verify", "all")])
def test_a_name_like_a_native_sinks_does_not_take_its_keys(cofferdam, tmp_path, key, value):
    pipeline = {
        **from_lines(tmp_path, []),
        "connectors": {"kafka2": STRANGERS["connectors"]["unruly"]},
        "sinks": {"out": {"kafka2": {}, key: value}},
    }
    cofferdam.start(pipeline, command="check").exits(2).says(f"`{key}` does not apply to the sink `kafka2`")
