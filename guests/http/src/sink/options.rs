//! Where the records go, in what form, and what each answer means.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use cofferdam_sdk::{Endpoints, Error, Password, Result, Tls, Username};
use schemars::JsonSchema;
use serde::Deserialize;

const MOST_RETRIES: u32 = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The endpoint, which may hold `{_topic}`.
    pub url: Endpoints,
    /// The endpoint's query parameters.
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    /// `POST`, `PUT`, `PATCH` or `DELETE`. Default: `POST`.
    #[serde(default)]
    pub method: Method,
    /// Sent with each request; a `content-type` here replaces the usual one. Put credentials under
    /// `allow.auth`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// What a request holds: one `record`, or many as `json_lines` or a `json_array`. Default: `record`.
    #[serde(default)]
    pub body: Body,
    /// For `json_lines` and `json_array`: the most records in a request. Default: a whole write.
    max_records: Option<u32>,
    /// The largest body, before compression. A record that is larger by itself is a bad record.
    /// Default: `10MiB`.
    max_bytes: Option<String>,
    /// Of the body: `none` or `gzip`. Default: `none`.
    #[serde(default)]
    pub compression: Compression,
    /// What the key by which the server knows a repeat stands for: one `request` within a run, or the method,
    /// URL and `body` in any run. `none` sends no key. Default: `request`.
    #[serde(default)]
    pub idempotency_key: IdempotencyKey,
    /// The header that carries the idempotency key.
    #[serde(default = "usual_idempotency_header")]
    pub idempotency_header: String,
    /// Sends one request at a time, in the order of the records. Otherwise up to `limits.max_in_flight`
    /// writes overlap.
    #[serde(default, rename = "ordered")]
    _ordered: bool,
    /// The statuses that say that the records are stored. Default: any 2xx.
    success_statuses: Option<Vec<u16>>,
    /// The statuses that blame a record. Default: `[400, 413, 422]`.
    reject_statuses: Option<Vec<u16>>,
    /// The most refused records that halving looks for in one write. More stop the run.
    #[serde(default = "usual_max_rejects")]
    pub max_rejects: u32,
    /// How often a request is repeated in place, at most 8 times, before its write is left to the pipeline's
    /// `retry`.
    #[serde(default = "usual_retries")]
    pub retries: u32,
    /// `HEAD`, `GET` or `OPTIONS`: asks `url` at the start and in `check --connect`, and refuses to run
    /// unless the answer is 2xx or 405. Without it, wrong credentials or a wrong address first show at a
    /// write.
    pub health_check: Option<Probe>,
    /// The user for basic authentication. The host keeps it from the connector.
    #[serde(rename = "username")]
    _username: Option<Username>,
    /// That user's password. The host keeps it from the connector.
    #[serde(rename = "password")]
    _password: Option<Password>,
    /// `ca` to check the server with, and `cert` with `key` for a client certificate. Default: the system's
    /// roots.
    #[serde(rename = "tls")]
    _tls: Option<Tls>,
}

fn usual_idempotency_header() -> String {
    "Idempotency-Key".to_owned()
}

fn usual_max_rejects() -> u32 {
    100
}

fn usual_retries() -> u32 {
    3
}

// There is no GET: the host would follow its redirect to a login page, whose 200 would pass for a delivery.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Probe {
    Head,
    Get,
    Options,
}

impl Probe {
    pub fn name(self) -> &'static str {
        match self {
            Self::Head => "HEAD",
            Self::Get => "GET",
            Self::Options => "OPTIONS",
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// One record: a row as a JSON object, or a message as it is.
    #[default]
    Record,
    /// Many records, one a line.
    JsonLines,
    /// Many records in an array.
    JsonArray,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    #[default]
    None,
    Gzip,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdempotencyKey {
    /// One request and its repeats, within a run.
    #[default]
    Request,
    /// The method, URL and body, in any run. Equal records then count as repeats.
    Body,
    /// No key is sent.
    None,
}

/// What a status says of a request's records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Stored,
    Refused,
    Outage,
    Misdirected,
}

/// No option can make one of these a success or a reject, since the position would then pass a lost record.
fn is_outage(status: u16) -> bool {
    matches!(status, 401 | 403 | 407 | 408 | 425 | 429 | 500..)
}

fn is_header_name(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

impl Options {
    pub fn check(&self) -> Result<()> {
        if self.retries > MOST_RETRIES {
            let message =
                format!("at most {MOST_RETRIES}; longer outages are left to the pipeline's `retry`");
            return Err(Error::bad_option("retries", message));
        }
        self.check_statuses()?;
        self.check_headers()
    }

    fn check_statuses(&self) -> Result<()> {
        if self.success_statuses.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::bad_option("success_statuses", "give at least one"));
        }
        for (name, statuses, lowest) in [
            ("success_statuses", &self.success_statuses, 200),
            ("reject_statuses", &self.reject_statuses, 400),
        ] {
            for &status in statuses.iter().flatten() {
                let fault = if !(lowest..600).contains(&status) {
                    format!("is not from {lowest} to 499")
                } else if is_outage(status) {
                    "is an outage, and is always waited out".to_owned()
                } else if name == "reject_statuses" && self.verdict(status) == Verdict::Stored {
                    "is also in `success_statuses`".to_owned()
                } else {
                    continue;
                };
                return Err(Error::bad_option(name, format!("{status} {fault}")));
            }
        }
        Ok(())
    }

    fn check_headers(&self) -> Result<()> {
        if !is_header_name(&self.idempotency_header) {
            let message = "this is no header's name; to send no key, set `idempotency_key: none`";
            return Err(Error::bad_option("idempotency_header", message));
        }
        for (name, value) in &self.headers {
            let message = if !is_header_name(name) {
                "this is no header's name"
            } else if value.contains(|letter: char| letter.is_ascii_control() && letter != '\t') {
                "a header cannot hold a line break or another control character"
            } else if name.eq_ignore_ascii_case(&self.idempotency_header) {
                "with one key for all requests, the server would keep only the first; see `idempotency_key`"
            } else if name.eq_ignore_ascii_case("content-encoding") && self.compression != Compression::None {
                "`compression` sets this header"
            } else {
                continue;
            };
            return Err(Error::BadOption {
                path: vec!["headers".into(), name.clone()],
                message: message.into(),
            });
        }
        Ok(())
    }

    pub fn max_records(&self) -> Result<usize> {
        match (self.body, self.max_records) {
            (_, Some(0)) => Err(Error::bad_option("max_records", "it must be at least 1")),
            (Body::Record, None | Some(1)) => Ok(1),
            (Body::Record, Some(_)) => Err(Error::bad_option(
                "max_records",
                "set `body` to `json_lines` or `json_array` to send several",
            )),
            (_, most) => Ok(most.map_or(usize::MAX, |most| most as usize)),
        }
    }

    pub fn max_bytes(&self) -> Result<usize> {
        let size = self.max_bytes.as_deref().unwrap_or("10MiB").parse::<ByteSize>().ok();
        size.filter(|size| (ByteSize::b(1)..=ByteSize::gib(1)).contains(size))
            .map(|size| size.as_u64() as usize)
            .ok_or_else(|| Error::bad_option("max_bytes", "give a size such as `512KiB`, of at most 1GiB"))
    }

    pub fn verdict(&self, status: u16) -> Verdict {
        if self.success_statuses.as_ref().map_or((200..300).contains(&status), |own| own.contains(&status)) {
            Verdict::Stored
        } else if self.reject_statuses.as_deref().unwrap_or(&[400, 413, 422]).contains(&status) {
            Verdict::Refused
        } else if is_outage(status) {
            Verdict::Outage
        } else {
            Verdict::Misdirected
        }
    }
}
