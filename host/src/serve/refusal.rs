//! Why a request was not served.

use hyper::StatusCode;

use super::model::Problem;
use crate::Error;
use crate::terminal::one_line;

pub type Reply<T> = Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub problem: Problem,
}

impl Refusal {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, problem: Problem { error: error.into(), line: None, column: None } }
    }

    pub fn invalid(error: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
    }

    pub fn conflict(error: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, error)
    }

    pub fn forbidden(error: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, error)
    }

    pub fn busy(error: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, error)
    }

    /// For work that passed its checks and then failed, so that some of it may have been done.
    pub fn unfinished(problem: Problem) -> Self {
        Self { status: StatusCode::FAILED_DEPENDENCY, problem }
    }

    pub fn missing(kind: &str, name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {kind} `{}`", one_line(name, 200)))
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, problem }
    }
}

/// For the daemon's own faults. Their words may name its files and servers, so only its log gets them.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        tracing::error!("{error}");
        match error {
            Error::Outage(_) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "the daemon's database is away; try again")
            }
            _ => Self::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the daemon failed; its log tells the operator why",
            ),
        }
    }
}
