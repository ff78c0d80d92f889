//! Why a record cannot be read, and where.

use cofferdam_sdk::Reject;
use cofferdam_spelling::quote::quote;

use super::check::MAX_NESTING;
use super::is_space;

/// Boxed, so that success stays in registers.
pub type Parsed<T = usize> = Result<T, Box<Fault>>;

#[derive(Debug)]
pub struct Fault {
    pub at: usize,
    pub problem: Problem,
    /// The fields that it lies in, innermost first.
    path: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("this is not JSON: expected {0}")]
    Expected(&'static str),
    #[error("this is not JSON: a string holds a control character that is not escaped")]
    Control,
    #[error("this is not JSON: a backslash starts no escape")]
    Escape,
    #[error("a string holds half a surrogate pair, which is no character")]
    LoneSurrogate,
    #[error("the text is not valid UTF-8 (save it as UTF-8)")]
    NotUtf8,
    #[error("more follows the JSON value")]
    Trailing,
    #[error("values are nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("the key {0} appears twice in one object")]
    Duplicate(String),
    #[error("{shown} {why}")]
    Value { shown: String, why: String },
    #[error("the field is missing or null, and its column is `not null`")]
    Missing,
    #[error("the field {0} is not declared; declare it, or set `unknown_fields`")]
    Undeclared(String),
    #[error("the record's absent fields would take over {0} MiB as columns; declare the sparse part as json")]
    Expansion(usize),
}

impl Problem {
    #[cold]
    pub fn at(self, at: usize) -> Box<Fault> {
        Box::new(Fault { at, problem: self, path: Vec::new() })
    }

    /// Whether the text around it helps to find it.
    fn needs_excerpt(&self) -> bool {
        use Problem::*;
        matches!(self, Expected(_) | Control | Escape | LoneSurrogate | NotUtf8 | Trailing)
    }
}

#[cold]
pub fn expected(what: &'static str, at: usize) -> Box<Fault> {
    Problem::Expected(what).at(at)
}

/// Names what people often write, if it is what stands between these two.
pub fn habit(before: &[u8], rest: &[u8]) -> Option<&'static str> {
    match (before.trim_ascii_end(), rest.trim_ascii_end()) {
        ([.., b','], [b']' | b'}', ..]) | (_, b",") => Some("remove the trailing comma"),
        (_, [b'/' | b'#', ..]) => Some("remove the comment, which JSON does not allow"),
        (_, [b'`', ..]) => Some("remove the Markdown fence"),
        _ => None,
    }
}

impl Fault {
    #[cold]
    pub fn within(mut self: Box<Self>, field: &str) -> Box<Self> {
        self.path.push(field.to_owned());
        self
    }

    /// `line` is that of the record's start, if it is in a file.
    pub fn describe(&self, record: &[u8], line: Option<u64>) -> String {
        let (before, rest) = record.split_at(self.at.min(record.len()));
        let mut reason = self.problem.to_string();
        if self.problem.needs_excerpt() {
            let this_line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
            let character = 1 + this_line.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
            reason += &match rest.iter().copied().all(is_space) {
                true if before.iter().copied().all(is_space) => ", but the record is empty".to_owned(),
                true => ", but the record ends; it may be cut short".to_owned(),
                false => format!(" at character {character}, {}", quote(rest)),
            };
            if let (Problem::Expected(_) | Problem::Trailing, Some(habit)) =
                (&self.problem, habit(before, rest))
            {
                reason = format!("{reason}; {habit}");
            }
        }
        match (line, before.iter().filter(|&&byte| byte == b'\n').count() as u64) {
            (_, 0) => reason,
            (Some(line), breaks) => format!("on line {}, {reason}", line + breaks),
            (None, breaks) => format!("on line {} of the message, {reason}", 1 + breaks),
        }
    }

    pub fn reject(&self, index: usize, reason: String) -> Reject {
        let path: Vec<&str> = self.path.iter().rev().map(String::as_str).collect();
        Reject { column: (!path.is_empty()).then(|| path.join(".")), ..Reject::new(index, reason) }
    }
}
