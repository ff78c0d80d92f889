//! Each way to paginate, against an API that grows between polls.

use std::cell::Cell;
use std::rc::Rc;

use cofferdam_http::HttpSource;
use cofferdam_sdk::host::Response;
use cofferdam_sdk::testing::{FakeHost, drain};
use cofferdam_sdk::{Error, Source};
use serde_json::{Value, json};

fn open(mut options: Value) -> Result<HttpSource, Error> {
    options["url"] = json!(["https://api.example/items"]);
    HttpSource::open(serde_json::from_value(options).unwrap())
}

/// Serves the numbers below `count`, three to a page.
fn serve(count: Rc<Cell<u64>>) {
    FakeHost::install().on_http_with(move |request| {
        let first = match request.url.split_once('?').and_then(|(_, query)| query.split_once('=')) {
            Some(("page", page)) => (page.parse::<u64>().unwrap() - 1) * 3,
            Some((_, offset)) => offset.parse().unwrap(),
            None => 0,
        };
        let next = Some(first + 3).filter(|next| *next < count.get());
        let url = next.map(|next| format!("?from={next}"));
        let body =
            json!({ "data": [Vec::from_iter(first..count.get().min(first + 3))], "url": url, "token": next });
        let link = url.map(|url| ("link".to_owned(), format!("</a,b>; rel=prev, <{url}>; rel=\"next\"")));
        Ok(Response { status: 200, headers: Vec::from_iter(link), body: body.to_string().into() })
    });
}

#[test]
fn a_growing_listing_gives_each_record_once() {
    for mut options in [
        json!({}),
        json!({ "paginate": "url", "next": "/url" }),
        json!({ "paginate": "token", "next": "/token", "parameter": "from" }),
        json!({ "paginate": "page", "parameter": "page" }),
        json!({ "paginate": "offset", "parameter": "from" }),
    ] {
        options["records"] = json!("/data/0");
        let (count, mut cursor, mut all) = (Rc::new(Cell::new(0)), None, Vec::new());
        serve(count.clone());
        for size in [0, 1, 7, 7, 9, 10, 20] {
            count.set(size);
            let (messages, next) = drain(&mut open(options.clone()).unwrap(), cursor.as_deref()).unwrap();
            all.extend(messages);
            cursor = Some(next);
            assert_eq!(all, Vec::from_iter((0..size).map(|number| number.to_string())), "{options}");
        }
    }
}

#[test]
fn records_keep_their_text_and_a_changed_page_is_read_again() {
    let (host, mut source) = (FakeHost::install(), open(json!({})).unwrap());
    host.on_http(|_| (200, r#"[{"n": 123456789012345678901234567890.10}]"#));
    let (messages, cursor) = drain(&mut source, None).unwrap();
    assert_eq!(messages, [r#"{"n": 123456789012345678901234567890.10}"#]);
    host.on_http(|_| (200, "[1, 2]"));
    assert_eq!(drain(&mut source, Some(&cursor)).unwrap().0, ["1", "2"]);
    assert!(host.logs()[0].contains("taken for the last"));
    assert!(host.logs()[1].contains("has changed"));
    let other = open(json!({ "query": { "kind": "other" } })).unwrap().poll(Some(&cursor));
    assert!(other.unwrap_err().to_string().contains("--from-start"));
}

#[test]
fn a_reply_without_the_list_is_never_an_empty_page() {
    let (host, mut source) = (FakeHost::install(), open(json!({ "records": "/items" })).unwrap());
    for (status, body, is_outage) in
        [(200, "{}", false), (200, "<html>", false), (404, "", false), (503, "", true)]
    {
        host.on_http(move |_| (status, body));
        assert_eq!(matches!(source.poll(None).unwrap_err(), Error::Retry(_)), is_outage);
    }
}

#[test]
fn a_listing_that_cannot_be_followed_is_not_taken_for_complete() {
    FakeHost::install().on_http(|_| (200, r#"{"data": [1, 2], "token": "same", "more": true}"#));
    for (mut options, complaint) in [
        (json!({ "paginate": "token", "next": "/token", "parameter": "from" }), "names itself"),
        (json!({ "more": "/more" }), "finds no next page"),
        (json!({ "paginate": "offset", "parameter": "from" }), "ignore this parameter"),
    ] {
        options["records"] = json!("/data");
        let error = drain(&mut open(options).unwrap(), None).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
