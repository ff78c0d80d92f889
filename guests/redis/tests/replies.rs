//! What each reply of the server means for a write.

use cofferdam_redis::Redis;
use cofferdam_sdk::testing::{FakeHost, rows, write};
use cofferdam_sdk::{Error, Sink};
use serde_json::json;

#[test]
fn only_an_id_counts_as_written() {
    let options = json!({ "address": ["tcp://redis.example:6379"], "stream": "s" });
    let (host, mut sink) =
        (FakeHost::install(), Redis::open(serde_json::from_value(options).unwrap()).unwrap());
    let mut answered = |reply: &'static str| {
        host.on_socket(move |_| Ok(reply.into()));
        write(&mut sink, rows(&[("a", "text")], &[json!({ "a": "x\r\nDEL s" }), json!({})]))
    };
    let receipt = answered("$3\r\n1-1\r\n").unwrap();
    assert_eq!((receipt.written, receipt.rejects[0].index), (1, 1));
    assert_eq!(host.written(), b"*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n*\r\n$1\r\na\r\n$8\r\nx\r\nDEL s\r\n");
    for outage in ["", "$3\r\n1-", "-LOADING wait\r\n", "-OOM full\r\n"] {
        assert!(matches!(answered(outage), Err(Error::Retry(_))), "{outage}");
    }
    for refusal in ["$-1\r\n", "-WRONGTYPE no\r\n", "HTTP/1.1 400 Bad Request\r\n"] {
        assert!(matches!(answered(refusal), Err(Error::Fatal(_))), "{refusal}");
    }
}
