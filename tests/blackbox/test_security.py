"""TLS and credentials, for Kafka and for the registry. No output ever shows a secret."""

import base64
import json

import pytest

from blackbox.stages import EVENT, STDOUT, events, from_rows, from_topic, to_topic
from harness.broker import MECHANISMS, PASSWORD, USERNAME
from harness.certificates import Certificates
from harness.registry import Reply, running_registry

SECRET = "registry-secret-91c4"
BASIC = {"basic": {"username": "etl", "password": SECRET}}
BASIC_TOKEN = base64.b64encode(f"etl:{SECRET}".encode()).decode()


@pytest.fixture
def certificates(broker):
    return broker.certificates


@pytest.fixture
def strangers_ca(tmp_path):
    return Certificates.issue(tmp_path / "stranger").ca


def mutual(certificates):
    return {"ca": certificates.ca, "cert": certificates.client_cert, "key": certificates.client_key}


def sasl(broker, mechanism="PLAIN", password=PASSWORD):
    credentials = {"mechanism": mechanism, "username": USERNAME, "password": password}
    return {"brokers": broker.sasl_address, "tls": {"ca": broker.certificates.ca}, "sasl": credentials}


def copy_through(cofferdam, kafka, security):
    source, target = kafka.create(), kafka.create()
    source.send([{"value": b"over TLS"}])
    pipeline = {**from_topic(source, **security), "sinks": to_topic(target, **security)}
    cofferdam.run(pipeline, "--until-end").hides(PASSWORD)
    assert [message.value() for message in target.read()] == [b"over TLS"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_kafka_sasl_over_tls(cofferdam, broker, kafka, mechanism):
    (cofferdam.folder / "password").write_text(PASSWORD + "\n")
    copy_through(cofferdam, kafka, sasl(broker, mechanism, "${file:password}"))


def test_kafka_client_certificate(cofferdam, broker, kafka):
    copy_through(cofferdam, kafka, {"brokers": broker.tls_address, "tls": mutual(broker.certificates)})


def test_kafka_security_from_raw_properties(cofferdam, broker, kafka):
    properties = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": broker.certificates.ca,
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": USERNAME,
        "sasl.password": PASSWORD,
    }
    copy_through(cofferdam, kafka, {"brokers": broker.sasl_address, "properties": properties})


def test_kafka_refusals_say_why(cofferdam, broker, kafka, strangers_ca):
    topic = kafka.create()
    topic.send([{"value": b"stays"}])
    wrong = "wrong-password-55e1"
    faults = [
        ("authentication", sasl(broker, "SCRAM-SHA-512", wrong)),
        ("certificate", {**sasl(broker), "tls": {"ca": strangers_ca}}),
        ("certificate", {**sasl(broker), "tls": {}}),
    ]
    # Each may wait for some seconds, so they run side by side.
    runs = []
    for reason, security in faults:
        reading = {**from_topic(topic, **security), "sinks": to_topic(topic)}
        writing = {**from_topic(topic), "sinks": to_topic(topic, **security)}
        runs += [(reason, cofferdam.start(pipeline, "--until-end")) for pipeline in (reading, writing)]
    for reason, run in runs:
        run.exits(2).says(reason).hides(PASSWORD, wrong)
    assert topic.ends() == [1]


def writing(cofferdam, topic, registry):
    sinks = to_topic(topic, {"avro": {"registry": registry}})
    return {**from_rows(cofferdam.folder, EVENT, events(range(5))), "sinks": sinks}


def write_and_read_back(cofferdam, kafka, registry):
    topic = kafka.create()
    cofferdam.run(writing(cofferdam, topic, registry)).hides(SECRET, BASIC_TOKEN)
    reading = {**from_topic(topic), "decode": {"avro": {"registry": registry}}, "sinks": STDOUT}
    assert cofferdam.run(reading, "--until-end").hides(SECRET, BASIC_TOKEN).rows == events(range(5))


def test_registry_basic_auth_over_tls(cofferdam, kafka, certificates):
    with running_registry(certificates) as registry:
        registry.require_basic_auth("etl", SECRET)
        write_and_read_back(
            cofferdam, kafka, {"url": registry.url, "auth": BASIC, "tls": {"ca": certificates.ca}}
        )


def test_registry_header_auth(cofferdam, kafka, registry):
    registry.require_header("X-Api-Key", SECRET)
    auth = {"header": {"name": "X-Api-Key", "value": SECRET}}
    write_and_read_back(cofferdam, kafka, {"url": registry.url, "auth": auth})


def test_registry_client_certificate(cofferdam, kafka, certificates):
    with running_registry(certificates, wants_client_certificate=True) as registry:
        write_and_read_back(cofferdam, kafka, {"url": registry.url, "tls": mutual(certificates)})


def test_registry_refusals_say_why(cofferdam, kafka, certificates, registry, strangers_ca):
    topic = kafka.create()
    registry.require_basic_auth("etl", "another password")
    with running_registry(certificates) as secure, running_registry() as echoing:
        echoing.fail(Reply.of({"error_code": 401, "message": f"refused Basic {BASIC_TOKEN}, {SECRET}"}, 401))
        faults = [
            ("401", {"url": registry.url, "auth": BASIC}),
            ("401", {"url": echoing.url, "auth": BASIC}),
            ("registry", f"http://etl:{SECRET}@{registry.address}"),
            ("certificate", {"url": secure.url, "auth": BASIC, "tls": {"ca": strangers_ca}}),
            ("certificate", {"url": secure.url, "auth": BASIC}),
        ]
        pipelines = [
            {**writing(cofferdam, topic, options), "name": f"p{n}"} for n, (_, options) in enumerate(faults)
        ]
        runs = [cofferdam.start({**pipeline, "retry": {"give_up_after": "1s"}}) for pipeline in pipelines]
        for (reason, _), run in zip(faults, runs, strict=True):
            run.exits(1, 2).says(reason).hides(SECRET, BASIC_TOKEN)
        assert not secure.schemas.subjects
    assert topic.ends() == [0]


@pytest.mark.parametrize("mistake", [{"gruop": "x"}, {"start": "sometime"}], ids=["key", "value"])
def test_an_error_that_shows_the_line_hides_its_password(cofferdam, broker, kafka, mistake):
    topic = kafka.create()
    pipeline = {**from_topic(topic, **sasl(broker), **mistake), "sinks": to_topic(topic)}
    # All on one line, so the line at fault holds the password too.
    (cofferdam.folder / "line.yaml").write_text(json.dumps(pipeline, default=str))
    cofferdam.spawn("run", "line.yaml").exits(2).says("line.yaml").hides(PASSWORD)
