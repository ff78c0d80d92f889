//! Follows a text file on a web server. Each line is a message, and the cursor counts the lines so far.

use cofferdam_sdk::host::{self, Request};
use cofferdam_sdk::{Description, Endpoints, Error, Messages, Page, Result, Source};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A text file that only grows.
    url: Endpoints,
}

pub struct Connector(Options);

impl Source for Connector {
    type Options = Options;

    fn describe() -> Description {
        Description::new("my_connector", env!("CARGO_PKG_VERSION"), "Follows a text file on a web server")
            .example(
                r#"{ "options": { "url": ["https://api.example/log"] }, "replies": [{ "body": "a\nb\n" }] }"#,
            )
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self(options))
    }

    fn poll(&mut self, cursor: Option<&str>) -> Result<Page> {
        let sent: usize = cursor.unwrap_or("0").parse().map_err(Error::fatal)?;
        let response = host::http(Request::get(&self.0.url.0[0]))?.require_success()?;
        // A line without its end may still be growing.
        let lines = response.body.split_inclusive(|&byte| byte == b'\n');
        let messages: Messages = lines.filter_map(|line| line.strip_suffix(b"\n")).skip(sent).collect();
        Ok(Page { cursor: (sent + messages.len()).to_string(), messages, more: false })
    }
}

cofferdam_sdk::export_source!(Connector);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing::{self, FakeHost};

    use super::*;

    #[test]
    fn a_cursor_leads_to_the_new_lines() {
        let url = Endpoints(vec!["https://api.example/log".into()]);
        let (host, mut source) = (FakeHost::install(), Connector::open(Options { url }).unwrap());

        host.on_http(|_| (200, "one\ntw"));
        let (messages, cursor) = testing::drain(&mut source, None).unwrap();
        assert_eq!(messages, ["one"]);

        host.on_http(|_| (200, "one\ntwo\n"));
        assert_eq!(testing::drain(&mut source, Some(&cursor)).unwrap().0, ["two"]);
    }
}
