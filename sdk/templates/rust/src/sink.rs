//! Posts each write as JSON Lines. The host adds the credentials in the stage's `allow.auth`.

use cofferdam_sdk::host::{self, Request};
use cofferdam_sdk::text::write_json_row;
use cofferdam_sdk::{Description, Endpoints, Error, Payload, Receipt, Result, Sink, SourceRange};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Where the rows are posted.
    url: Endpoints,
}

pub struct Connector(Options);

pub struct Write {
    /// The same when the host repeats a write, so that the service can tell.
    token: String,
    body: Vec<u8>,
    rows: u32,
}

impl Sink for Connector {
    type Options = Options;
    type Write = Write;

    fn describe() -> Description {
        Description::new("my_connector", env!("CARGO_PKG_VERSION"), "Posts rows as JSON Lines")
            .example(r#"{ "options": { "url": ["https://api.example/rows"] } }"#)
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self(options))
    }

    fn begin(&mut self, _: Vec<SourceRange>, token: String) -> Result<Write> {
        Ok(Write { token, body: Vec::new(), rows: 0 })
    }

    fn push(&mut self, write: &mut Write, input: Payload) -> Result<()> {
        let rows = input.rows().ok_or_else(|| Error::fatal("this sink takes rows"))?;
        for row in 0..rows.len {
            write_json_row(&mut write.body, rows, row);
            write.body.push(b'\n');
            write.rows += 1;
        }
        Ok(())
    }

    /// The source's position advances when this returns, so the rows must be safe by then.
    fn finish(&mut self, write: Write) -> Result<Receipt> {
        let request = Request::post(&self.0.url.0[0], "application/x-ndjson", write.body);
        host::http(request.header("idempotency-key", &write.token))?.require_success()?;
        Ok(Receipt { written: write.rows, rejects: Vec::new() })
    }
}

cofferdam_sdk::export_sink!(Connector);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing::{self, FakeHost};
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_are_posted_and_an_outage_is_retried() {
        let url = Endpoints(vec!["https://api.example/rows".into()]);
        let (host, mut sink) = (FakeHost::install(), Connector::open(Options { url }).unwrap());
        let input = || testing::rows(&[("id", "int64")], &[json!({ "id": 1 })]);

        host.on_http(|_| (200, ""));
        assert_eq!(testing::write(&mut sink, input()).unwrap().written, 1);
        assert_eq!(host.requests()[0].body, b"{\"id\":1}\n");

        host.on_http(|_| (503, "busy"));
        assert!(matches!(testing::write(&mut sink, input()), Err(Error::Retry(_))));
    }
}
