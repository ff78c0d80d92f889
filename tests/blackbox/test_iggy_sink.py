"""The Iggy sink, and how the source and the sink sign in."""

import json

from xxhash import xxh32_intdigest

from blackbox.stages import JSON, STDOUT, assert_each_once, from_iggy, from_rows, to_iggy
from harness.certificates import Certificates
from harness.iggy import PASSWORD, USERNAME, running_iggy
from harness.proxy import running_proxy

ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "city", "type": ["null", "string"]},
        {"name": "lane", "type": "int"},
    ],
}


def orders(count):
    return [{"id": number, "city": f"stad {number % 17}", "lane": number % 3} for number in range(count)]


def test_keys_choose_partitions_as_iggys_clients_do_and_keep_their_order(cofferdam, iggy, tmp_path):
    topic, rows = iggy.create(5), orders(30_000)
    sinks = to_iggy(iggy, topic, JSON, key="city", headers={"city": "city", "origin": "'nightly'"})
    run = cofferdam.run({**from_rows(tmp_path, ORDER, rows), "sinks": sinks})

    found = topic.read()
    wanted = sorted(rows, key=lambda row: xxh32_intdigest(row["city"].encode()) % 5)
    assert [json.loads(message.value) for message in found] == wanted
    for message, row in zip(found, wanted, strict=True):
        assert message.partition == xxh32_intdigest(row["city"].encode()) % 5
        assert message.headers == {"city": row["city"], "origin": "nightly"}
    assert run.summary["sinks"]["log"]["written"] == len(rows)


def test_a_column_names_the_partition(cofferdam, iggy, tmp_path):
    topic = iggy.create(2)
    pipeline = {
        **from_rows(tmp_path, ORDER, orders(9)),
        "sinks": to_iggy(iggy, topic, JSON, partition="lane"),
    }
    cofferdam.run({**pipeline, "on_error": "skip"}).says("2 is not a partition")
    found = [(message.partition, json.loads(message.value)["id"]) for message in topic.read()]
    assert found == [(0, 0), (0, 3), (0, 6), (1, 1), (1, 4), (1, 7)]


def test_what_iggy_cannot_take_is_a_bad_record(cofferdam, iggy, tmp_path):
    topic, cities = iggy.create(), ["Lund", "x" * 256, "", None, "y" * 250, "Ystad"]
    rows = [{"id": number, "city": city, "lane": 0} for number, city in enumerate(cities)]
    # The first is rejected for its partition, before the others are looked at.
    rows[0]["lane"] = 1
    sinks = to_iggy(iggy, topic, JSON, headers=["city"], partition="lane", max_message_size=500)
    pipeline = {**from_rows(tmp_path, ORDER, rows), "sinks": sinks}

    cofferdam.run(pipeline, status=1)
    assert topic.read() == []
    run = cofferdam.run({**pipeline, "on_error": "skip"})
    run.says("record 2: the header `city`", "record 3: the header `city`", "record 5: this message of")
    found = [(json.loads(message.value)["id"], message.headers) for message in topic.read()]
    assert found == [(3, {}), (5, {"city": "Ystad"})]


def test_an_outage_is_no_bad_record_and_only_a_reply_acknowledges(cofferdam, iggy):
    topic, copy = iggy.create(), iggy.create()
    with running_proxy(iggy.address) as proxy:
        sinks = to_iggy(iggy, copy, address=proxy.address)
        run = cofferdam.start({**from_iggy(iggy, topic), "sinks": sinks, "on_error": "skip"})
        topic.send([b"first"])
        run.until(lambda: topic.committed(topic.name) == [1], "the first commit")

        proxy.delay = 3600
        topic.send([b"second"])
        run.until(lambda: copy.ends() == [2], "the server to hold what it cannot confirm")
        with proxy.outage():
            proxy.delay = 0
            run.until(lambda: proxy.turned_away >= 4, "tries that outlast a round of commits")
            assert topic.committed(topic.name) == [1]
        run.until(lambda: topic.committed(topic.name) == [2], "the last commit")
        assert run.stop().summary["rejected"] == 0
    assert [message.value for message in copy.read()] == [b"first", b"second", b"second"]


def test_the_topic_must_exist(cofferdam, iggy):
    topic, copy = iggy.create(), iggy.create()
    source = from_iggy(iggy, topic)
    cofferdam.run({**source, "sinks": to_iggy(iggy, copy, topic="absent")}, status=2).says(
        "no topic `absent`"
    )

    run = cofferdam.start({**source, "sinks": to_iggy(iggy, copy), "on_error": "skip"})
    run.until(lambda: topic.assignments(topic.name), "the start")
    copy.delete()
    topic.send([b"homeless"])
    run.exits(1).says("no longer has")
    assert topic.committed(topic.name) == [0]


def test_passwords_and_tokens(cofferdam, iggy, tmp_path):
    topic = iggy.create()
    (tmp_path / "password").write_text(f"{PASSWORD}\n")

    def run(status, **login):
        source = from_iggy(iggy, topic, **{"token": None, "connections": 1, **login})
        finished = cofferdam.run({**source, "sinks": STDOUT}, "--until-end", "--verbose", status=status)
        return finished.hides(PASSWORD, "swordfish", iggy.access["token"])

    run(0, username=USERNAME, password="${file:password}")
    run(0, token=iggy.access["token"])
    run(2, username=USERNAME, password="swordfish").says("cannot sign in", "credentials")
    run(2, token="swordfish").says("cannot sign in")
    run(2, token="swordfish" * 30).says("1 to 255 bytes")


def test_tls(cofferdam, tmp_path):
    with running_iggy(tls=True) as iggy:
        topic, copy = iggy.create(2), iggy.create()
        stranger = Certificates.issue(tmp_path / "stranger")
        # Each takes ten seconds to give up, so they run side by side.
        doubting, plain = (
            cofferdam.start({**from_iggy(iggy, topic, tls=tls), "sinks": STDOUT})
            for tls in ({"ca": stranger.ca}, None)
        )
        values = [str(number).encode() * 100 for number in range(1000)]
        topic.send(values)
        cofferdam.run({**from_iggy(iggy, topic), "sinks": to_iggy(iggy, copy)}, "--until-end")

        assert_each_once([message.value for message in copy.read()], values)
        doubting.exits(2).says("TLS handshake", "tls.ca")
        plain.exits(2).says("set `tls`")
