//! What a reply means: done, or which kind of failure.

use cofferdam_sdk::Error;
use cofferdam_sdk::host::Response;

use crate::sql::excerpt;

pub const UNKNOWN_TABLE: u32 = 60;
pub const UNKNOWN_DATABASE: u32 = 81;
pub const ACCESS_DENIED: u32 = 497;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Waiting may help, and so may another replica.
    Outage,
    /// The credentials are refused, or lack a right.
    Denied,
    /// The values of some row are refused.
    Content,
    /// The request is refused, and would be again.
    Statement,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    /// The code of ClickHouse's exception.
    pub code: Option<u32>,
    pub message: String,
}

impl Failure {
    /// For a reply that is not the one expected. A status of 200 proves nothing: the server may send it
    /// before it fails, and a proxy may send it with a page of its own.
    pub fn of(endpoint: &str, response: &Response) -> Self {
        let body = String::from_utf8_lossy(&response.body);
        let exception = body.find("Code: ").map(|at| &body[at..]).filter(|text| text.contains("Exception"));
        let in_body = || exception?[6..].split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok();
        let code = exception_header(response).and_then(|code| code.trim().parse().ok()).or_else(in_body);
        let words: Vec<&str> = exception.unwrap_or(&body).split_whitespace().take(200).collect();
        let (status, text) = (response.status, excerpt(words.join(" ").as_bytes(), 600));
        let message = match (code, exception) {
            (_, Some(_)) => format!("{endpoint} answers: {text}"),
            (Some(code), None) => format!("{endpoint} answers with exception {code}: {text}"),
            (None, None) => format!("{endpoint} answers {status}, and not as ClickHouse would: {text}"),
        };
        Self { cause: cause(status, code, &body), code, message }
    }

    /// Refused credentials count as an outage, since they may be rotating.
    pub fn into_error(self, doing: &str) -> Error {
        match self.cause {
            Cause::Outage | Cause::Denied => Error::retry(format!("{doing}: {self}")),
            Cause::Content | Cause::Statement => Error::fatal(format!("{doing}: {self}")),
        }
    }

    /// At the first contact, refused credentials are more likely a mistake.
    pub fn into_first_error(self, doing: &str) -> Error {
        match self.cause {
            Cause::Denied => Error::fatal(format!("{doing}: {self}; check `username` and `password`")),
            _ => self.into_error(doing),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let cause = if let Error::Retry(_) = error { Cause::Outage } else { Cause::Statement };
        Self { cause, code: None, message: error.to_string() }
    }
}

pub fn claims_success(response: &Response) -> bool {
    response.status == 200 && exception_header(response).is_none()
}

fn exception_header(response: &Response) -> Option<&str> {
    let found = response.headers.iter().find(|(name, _)| name == "x-clickhouse-exception-code");
    found.map(|(_, value)| value.as_str())
}

/// The code counts for more than the status, which is 500 for most codes. An unknown code is an outage, so
/// that it costs no row.
fn cause(status: u16, code: Option<u32>, text: &str) -> Cause {
    match (code, status) {
        // A read-only user, an unknown one, a wrong or missing password, a barred address, a missing grant.
        (Some(164 | 192..=195 | 291 | ACCESS_DENIED | 516), _) | (None, 401 | 403 | 407) => Cause::Denied,
        // This shares its code with "too many parts", but no merge cures it.
        (Some(252), _) if text.contains("Too many partitions for single INSERT") => Cause::Statement,
        // The table has stored the rows before its view failed, so each half would be stored once more.
        (Some(code), _) if is_about_content(code) && text.contains("while pushing to view") => {
            Cause::Statement
        }
        (Some(code), _) if is_about_content(code) => Cause::Content,
        // Unknown or illegal columns, types, functions, engines, arguments and settings; bad syntax.
        (Some(8 | 10 | 16 | 36 | 42..=44 | 46..=48 | 50 | 53 | 56 | 62 | 73 | 80 | 115), _) => {
            Cause::Statement
        }
        // A disabled feature, a setting past its constraint, a type that is barred there.
        (Some(344 | 370 | 452 | 455 | 549), _) => Cause::Statement,
        (Some(_), _) | (None, 200..300 | 404 | 408 | 425 | 429 | 500..) => Cause::Outage,
        (None, _) => Cause::Statement,
    }
}

fn is_about_content(code: u32) -> bool {
    // A CHECK constraint, `throwIf`, JSON that the type refuses, `Nested` arrays of different lengths.
    matches!(code, 469 | 395 | 117 | 190)
        // Text that a DEFAULT or MATERIALIZED expression cannot parse.
        || matches!(code, 6 | 26 | 27 | 38 | 41 | 72 | 376 | 467 | 675 | 676 | 691)
        // A value that such an expression cannot compute with.
        || matches!(code, 69 | 70 | 131 | 153 | 321 | 349 | 407)
}
