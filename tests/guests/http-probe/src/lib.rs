//! An honest sink: it posts each write as lines, and takes a reply of line numbers for rejects.

use std::collections::BTreeMap;

use cofferdam_sdk::host::{self, Request};
use cofferdam_sdk::text::write_json_row;
use cofferdam_sdk::{Description, Error, Kind, Payload, Receipt, Reject, Result, Sink, SourceRange};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpProbe {
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

pub struct Write {
    request: Request,
    lines: u32,
}

impl Sink for HttpProbe {
    type Options = Self;
    type Write = Write;

    fn describe() -> Description {
        Description::new("http_probe", "1.0.0", "Posts records as lines").accepts(&[Kind::Raw, Kind::Rows])
    }

    fn open(options: Self) -> Result<Self> {
        Ok(options)
    }

    fn begin(&mut self, ranges: Vec<SourceRange>, token: String) -> Result<Write> {
        let ranges: Vec<String> =
            ranges.iter().map(|range| format!("{}:{}..{}", range.source, range.start, range.end)).collect();
        let mut headers: Vec<_> = self.headers.clone().into_iter().collect();
        headers.extend([("x-token".to_owned(), token), ("x-ranges".to_owned(), ranges.join(","))]);
        Ok(Write {
            request: Request { method: "POST".into(), url: self.url.clone(), headers, body: Vec::new() },
            lines: 0,
        })
    }

    fn push(&mut self, write: &mut Write, input: Payload) -> Result<()> {
        let body = &mut write.request.body;
        for index in 0..input.len() {
            match input.content() {
                Ok(messages) => body.extend_from_slice(messages.values.bytes(index)),
                Err(rows) => write_json_row(body, rows, index),
            }
            body.push(b'\n');
        }
        write.lines += input.len() as u32;
        Ok(())
    }

    fn finish(&mut self, write: Write) -> Result<Receipt> {
        let response = host::http(write.request)?;
        match response.status {
            200 => {
                let reply = String::from_utf8_lossy(&response.body);
                let refused = reply.lines().filter_map(|number| number.parse().ok());
                let rejects: Vec<Reject> =
                    refused.map(|index| Reject::new(index, "the server refused it")).collect();
                Ok(Receipt { written: write.lines - rejects.len() as u32, rejects })
            }
            status @ (401 | 429 | 500..) => Err(Error::retry(format!("the server answers {status}"))),
            status => Err(Error::fatal(format!("the server answers {status}"))),
        }
    }
}

cofferdam_sdk::export_sink!(HttpProbe);
