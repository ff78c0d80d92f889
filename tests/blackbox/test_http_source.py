"""The source world, through the built-in `http`."""

import json
import threading
from urllib.parse import parse_qs, urlsplit

import duckdb
import pytest

from blackbox.stages import STDOUT
from blackbox.strangers import STRANGERS
from harness.http_front import Reply, Service, serving

WAYS = {
    "link": {},
    "url": {"paginate": "url", "next": "/next"},
    "token": {"paginate": "token", "next": "/token", "parameter": "offset"},
    "page": {"paginate": "page", "parameter": "page"},
    "offset": {"paginate": "offset", "parameter": "offset"},
}


class Listing:
    """Ids from 0 up to `count`, in every way of paginating at once."""

    def __init__(self, service, count, size=3):
        self.count, self.size, self.url = count, size, service.url
        service.answer = self.answer

    def answer(self, request):
        query = {name: int(values[0]) for name, values in parse_qs(urlsplit(request.path).query).items()}
        start = query.get("offset", (query.get("page", 1) - 1) * self.size)
        end = min(start + self.size, self.count)
        body, headers = {"items": [{"id": number} for number in range(start, end)]}, {}
        if end < self.count:
            body |= {"next": f"?offset={end}", "token": end}
            headers["link"] = f'<{self.url}/items?offset={end}>; rel="next"'
        return Reply(200, json.dumps(body).encode(), headers)

    def source(self, way="link", **beside):
        http = {"url": f"{self.url}/items", "records": "/items", **WAYS[way]}
        return {"source": {"http": http, **beside}, "decode": {"json": {"columns": {"id": "int64"}}}}


def ids(run):
    return [row["id"] for row in run.rows]


def stored(folder):
    files = [str(file) for file in folder.glob("*.parquet")]
    return sorted(row[0] for row in duckdb.read_parquet(files).fetchall()) if files else []


@pytest.mark.parametrize("way", WAYS)
def test_each_record_is_read_once_as_the_listing_grows(cofferdam, service, way):
    listing = Listing(service, 0)
    pipeline, read = {**listing.source(way), "sinks": STDOUT}, 0
    for listing.count in (0, 7, 7, 9, 14):
        assert ids(cofferdam.run(pipeline, "--until-end")) == list(range(read, listing.count))
        read = listing.count


def test_it_keeps_polling_and_waits_out_an_outage(cofferdam, service):
    listing = Listing(service, 2)
    run = cofferdam.start({**listing.source(poll_interval="50ms"), "sinks": STDOUT})
    run.until(lambda: ids(run) == [0, 1], "the first records")
    service.answer = lambda _: Reply(503)
    run.until(lambda: "answers 503" in run.stderr, "a warning")
    listing.count, service.answer = 8, listing.answer
    run.until(lambda: len(ids(run)) >= 8, "the rest")
    assert ids(run.stop()) == list(range(8))


def test_a_cursor_is_stored_only_once_the_sink_has_acknowledged(cofferdam, service):
    listing, released = Listing(service, 12), threading.Event()
    with serving(Service()) as sink:
        sink.answer = lambda request: Reply(200) if b":6}" not in request.body or released.wait(60) else None
        probe = {"probe": {"url": sink.url}, "allow": {"hosts": [sink.url]}, "batch": {"max_rows": 3}}
        pipeline = {**listing.source(), **STRANGERS, "sinks": {"out": probe}}

        def position():
            shown = cofferdam.start(pipeline, "--json", command="positions show").exits(0)
            return json.loads(shown.stdout)["positions"][0]["position"]

        run = cofferdam.start(pipeline)
        run.until(lambda: len(sink.seen) == 4 and position() == 6, "all but the third write to be taken")
        run.kill()
        assert position() == 6
        released.set()
        sink.seen.clear()
        cofferdam.run(pipeline, "--until-end")
        assert sorted(json.loads(line)["id"] for r in sink.seen for line in r.body.split()) == [*range(6, 12)]


def test_sinks_that_a_crash_left_at_different_cursors_each_get_every_record_once(
    cofferdam, service, tmp_path
):
    listing = Listing(service, 10)
    sinks = {
        name: {"object_store": {"url": name, "format": "parquet"}, "batch": {"max_wait": wait}}
        for name, wait in [("quick", "10ms"), ("slow", "1h")]
    }
    pipeline = {**listing.source("offset"), "sinks": {**sinks, **STDOUT}}
    run = cofferdam.start(pipeline)
    run.until(lambda: len(stored(tmp_path / "quick")) == 10, "the quick sink's commit")
    run.kill()
    assert stored(tmp_path / "slow") == []
    # No page now ends where the quick sink stands.
    listing.count, listing.size = 25, 4
    assert ids(cofferdam.run(pipeline, "--until-end")) == list(range(25))
    listing.count = 27
    assert cofferdam.run(pipeline, "--until-end").summary["read"] == 2
    assert stored(tmp_path / "quick") == stored(tmp_path / "slow") == list(range(27))


def test_only_a_run_moves_the_cursor_and_it_can_be_sent_back(cofferdam, service):
    pipeline = {**Listing(service, 4).source(), "sinks": STDOUT}
    cofferdam.start(pipeline, command="check").exits(0)
    assert not service.seen
    cofferdam.start(pipeline, "--connect", command="check").exits(0)
    assert ids(cofferdam.run(pipeline, "--preview", 2)) == [0, 1]
    assert ids(cofferdam.run(pipeline, "--until-end")) == [0, 1, 2, 3]
    assert ids(cofferdam.run(pipeline, "--until-end", "--from-start", "--append")) == [0, 1, 2, 3]
    cofferdam.start(pipeline, "--to", "latest", command="positions set").exits(2).says("only to `earliest`")
    cofferdam.start(pipeline, "--to", "earliest", command="positions set").exits(0)
    assert ids(cofferdam.run(pipeline, "--until-end")) == [0, 1, 2, 3]


def test_a_second_run_at_the_same_time_is_refused(cofferdam, service):
    pipeline = {**Listing(service, 1).source(), "sinks": STDOUT}
    first = cofferdam.start(pipeline)
    first.until(lambda: ids(first), "its record")
    cofferdam.run(pipeline, status=2).says("already running")


def test_a_bad_record_becomes_a_dead_letter_that_can_be_replayed(cofferdam, service):
    source = Listing(service, 0).source()
    service.answer = lambda _: Reply(200, b'{"items": [{"id": 1}, {"id": "two"}]}')
    letters = {"on_error": {"dead_letter": {"object_store": {"url": "letters", "format": "avro"}}}}
    cofferdam.run({**source, "sinks": STDOUT}, "--until-end", status=1).says("source `http`, record 2")
    assert ids(cofferdam.run({**source, **letters, "sinks": STDOUT}, "--until-end")) == [1]
    mended = {**source, **letters, "decode": {"json": {"columns": {"id": "text"}}}, "sinks": STDOUT}
    assert ids(cofferdam.start(mended, "--dead-letters", command="replay").exits(0)) == ["two"]


@pytest.mark.parametrize(("pages", "status", "word"), [(0, 2, "refused"), (1, 1, "failed")])
def test_a_source_that_is_turned_away_at_once_is_refused(cofferdam, service, pages, status, word):
    page = Reply(200, b"[1]", {"link": '<two>; rel="next"'})
    service.answer = lambda _: page if len(service.seen) <= pages else Reply(400)
    pipeline = {"source": {"http": {"url": service.url}}, "sinks": STDOUT}
    run = cofferdam.run(pipeline, "--until-end", status=status).says("400")
    assert (run.summary["status"], run.rows) == (word, [1] * pages)


def test_a_next_page_on_another_host_stops_the_run(cofferdam, service):
    with serving(Service()) as other:
        listing = Listing(service, 6)
        pipeline, listing.url = {**listing.source(), "sinks": STDOUT}, other.url
        assert ids(cofferdam.run(pipeline, "--until-end", status=1).says(other.url, "not allowed")) == [
            0,
            1,
            2,
        ]
        assert not other.seen


def test_a_cursor_that_comes_before_any_record_is_stored(cofferdam, service, tmp_path):
    """A feed of changes begins at the moment of the first request."""
    feed = []

    def answer(request):
        since = int(request.path.partition("since=")[2] or len(feed))
        return Reply(200, json.dumps({"items": feed[since:], "token": len(feed)}).encode())

    pipeline = {
        **Listing(service, 0).source("token"),
        "sinks": {"lake": {"object_store": {"url": "lake", "format": "parquet"}}},
    }
    pipeline["source"]["http"]["parameter"], service.answer = "since", answer
    for number in range(3):
        cofferdam.run(pipeline, "--until-end")
        feed.append({"id": number})
    assert stored(tmp_path / "lake") == [0, 1]


def test_a_relative_link_starts_where_a_redirect_led(cofferdam, service):
    pages = {
        "/": Reply(307, headers={"location": "/moved/one"}),
        "/moved/one": Reply(200, b"[1]", {"link": '<two>; rel="next"'}),
        "/moved/two": Reply(200, b"[2]"),
    }
    service.answer = lambda request: pages.get(request.path, Reply(200, b"[]"))
    assert cofferdam.run({"source": {"http": {"url": service.url}}, "sinks": STDOUT}, "--until-end").rows == [
        1,
        2,
    ]
