//! A server that refuses every row, which takes too many requests for a real one.

use std::sync::Arc;

use cofferdam_clickhouse::ClickHouse;
use cofferdam_sdk::host::{self, Host, Request, Response};
use cofferdam_sdk::{DataType, Error, Field, Payload, Receipt, Result, Rows, Schema, Sink, parse_options};

struct Refusing;

impl Host for Refusing {
    fn http(&self, request: Request) -> Result<Response> {
        let (status, body) = match request.body.as_slice() {
            [b'D', ..] => (200, r#"{"data": [["id", "Int32", "", ""]]}"#),
            [b'S', ..] => (200, r#"{"data": []}"#),
            _ => (500, "Code: 469. DB::Exception: Constraint `never` is violated"),
        };
        Ok(Response { status, headers: Vec::new(), body: body.into() })
    }
}

fn write(count: usize) -> Result<Receipt> {
    host::install(Refusing);
    let options = r#"{"url": ["http://server.test/"], "table": "t", "compression": "none"}"#;
    let mut sink = ClickHouse::open(parse_options(options)?)?;
    let mut rows = Rows::with_capacity(Arc::new(Schema::new(vec![Field::new("id", DataType::Int32)])), count);
    (0..count as i32).for_each(|id| rows.columns[0].push(id));
    rows.len = count;
    let mut write = sink.begin(Vec::new(), "token".into())?;
    sink.push(&mut write, Payload::Rows(rows))?;
    sink.finish(write)
}

#[test]
fn the_search_for_refused_rows_ends_after_a_thousand() {
    let receipt = write(1000).unwrap();
    assert_eq!(receipt.written, 0);
    assert!(receipt.rejects.iter().map(|reject| reject.index).eq(0..1000));
    let error = write(100_000).unwrap_err();
    assert!(matches!(&error, Error::Fatal(why) if why.contains("more than 1000 rows")), "{error}");
}
