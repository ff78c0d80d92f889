//! The two ways to fail: a query is refused, or one row has no value.

use std::borrow::Cow;

/// Why a query cannot run at all.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::Refusal(format!($($message)*))) };
}
pub(crate) use refuse;

/// Why a function has no value for one row. The evaluator adds the call and its arguments.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub Cow<'static, str>);

impl Fault {
    pub const OVERFLOW: Self = Self::new("out of range");
    pub const INVALID: Self = Self::new("invalid input");
    pub const TOO_LARGE: Self = Self::new("the result would have over 16 MiB or 1,000,000 elements");

    pub const fn new(reason: &'static str) -> Self {
        Self(Cow::Borrowed(reason))
    }
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self(Cow::Owned(reason))
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self(fault.0.into_owned())
    }
}

/// The known name that is most like this one, if any is close.
pub fn nearest<'a>(unknown: &str, known: &[&'a str]) -> Option<&'a str> {
    let unknown = unknown.to_ascii_lowercase();
    let short = known.iter().filter(|name| name.len().max(unknown.len()) <= 200);
    let scored = short.map(|name| (strsim::osa_distance(&unknown, &name.to_ascii_lowercase()), *name));
    scored.filter(|(distance, name)| *distance <= (name.len() / 3).max(1)).min().map(|(_, name)| name)
}

/// Refuses a name, and offers the nearest one, or else the first few that exist.
pub fn unknown(what: &str, name: &str, known: &[&str]) -> Refusal {
    const SHOWN: usize = 20;
    let advice = match nearest(name, known) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() > SHOWN => format!("there are `{}` and more", known[..SHOWN].join("`, `")),
        None => format!("there are only `{}`", known.join("`, `")),
    };
    Refusal(format!("there is no {what} `{name}`; {advice}"))
}
