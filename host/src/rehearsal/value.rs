//! Rows as JSON values whose numbers keep every digit, so that expected and actual rows compare exactly.

use std::fmt;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value as Json;

const NUMBER: &str = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?";

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Bool(bool),
    /// As JSON spells it.
    Number(String),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

/// A place at which two values differ.
pub struct Mismatch<'a> {
    /// Such as `events[2].unit`; empty for the value as a whole.
    pub path: String,
    pub expected: &'a Value,
    pub actual: &'a Value,
}

impl Value {
    /// serde_json would pass long numbers through a float, so each goes in as a string with a mark.
    pub fn from_json(text: &str) -> Option<Self> {
        static TOKEN: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(&format!(r#""(?:[^"\\]|\\.)*"|{NUMBER}"#)).ok());
        let marked = TOKEN.as_ref()?.replace_all(text, |token: &Captures| match token[0].strip_prefix('"') {
            Some(rest) => format!("\"s{rest}"),
            None => format!("\"n{}\"", &token[0]),
        });
        Self::unmark(serde_json::from_str(&marked).ok()?)
    }

    fn unmark(json: Json) -> Option<Self> {
        let entry =
            |(key, value): (String, Json)| Some((key.strip_prefix('s')?.to_owned(), Self::unmark(value)?));
        Some(match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(_) => return None,
            Json::String(text) => match text.split_at_checked(1)? {
                ("n", digits) => Self::Number(digits.to_owned()),
                (_, text) => Self::Text(text.to_owned()),
            },
            Json::Array(items) => Self::List(items.into_iter().map(Self::unmark).collect::<Option<_>>()?),
            Json::Object(entries) => Self::Map(entries.into_iter().map(entry).collect::<Option<_>>()?),
        })
    }

    /// What YAML text without quotes stands for.
    pub fn from_unquoted(text: String) -> Self {
        match Self::from_json(&text) {
            Some(value @ (Self::Bool(_) | Self::Number(_))) => value,
            _ => Self::Text(text),
        }
    }

    /// Null where there is none.
    pub fn field(&self, name: &str) -> &Self {
        let Self::Map(entries) = self else { return &Self::Null };
        entries.iter().find(|(key, _)| key == name).map_or(&Self::Null, |(_, value)| value)
    }

    /// Every difference from `actual`. A key that is absent counts as null, and 1.50 equals 1.5.
    pub fn mismatches<'a>(&'a self, actual: &'a Self) -> Vec<Mismatch<'a>> {
        let mut found = Vec::new();
        self.compare(actual, "", &mut found);
        found
    }

    fn compare<'a>(&'a self, actual: &'a Self, path: &str, found: &mut Vec<Mismatch<'a>>) {
        match (self, actual) {
            (Self::Null, Self::Null) => {}
            (Self::Bool(one), Self::Bool(other)) if one == other => {}
            (Self::Text(one), Self::Text(other)) if one == other => {}
            (Self::Number(one), Self::Number(other)) if is_same_number(one, other) => {}
            (Self::List(one), Self::List(other)) if one.len() == other.len() => {
                for (index, (one, other)) in one.iter().zip(other).enumerate() {
                    one.compare(other, &format!("{path}[{index}]"), found);
                }
            }
            (Self::Map(one), Self::Map(other)) => {
                let is_new = |(key, _): &&(String, Self)| one.iter().all(|(known, _)| known != key);
                for (key, _) in one.iter().chain(other.iter().filter(is_new)) {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    self.field(key).compare(actual.field(key), &path, found);
                }
            }
            _ => found.push(Mismatch { path: path.to_owned(), expected: self, actual }),
        }
    }
}

fn is_same_number(one: &str, other: &str) -> bool {
    one == other || scientific(one).is_some_and(|one| Some(one) == scientific(other))
}

/// The sign, the digits without zeros at either end, and the power of ten of the last digit.
fn scientific(number: &str) -> Option<(bool, String, i64)> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{}{fraction}", whole.trim_start_matches('-'));
    let zeros = all.len() - all.trim_end_matches('0').len();
    let power = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64 + zeros as i64;
    Some(match all.trim_matches('0') {
        "" => (false, String::new(), 0),
        digits => (whole.starts_with('-'), digits.to_owned(), power),
    })
}

/// As JSON, which is also YAML, so a row that is shown can be pasted into a test.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| Json::from(text).to_string();
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(digits) => f.write_str(digits),
            Self::Text(text) => f.write_str(&quoted(text)),
            Self::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{}: {value}", quoted(key)));
                write!(f, "{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differing(expected: &str, actual: &str) -> Vec<String> {
        let [expected, actual] = [expected, actual].map(|text| Value::from_json(text).unwrap());
        expected.mismatches(&actual).into_iter().map(|mismatch| mismatch.path).collect()
    }

    #[test]
    fn numbers_are_compared_by_value_and_in_full() {
        assert!(differing("[1.50, 1e3, -0.0, 0.012]", "[1.5, 1000, 0, 12E-3]").is_empty());
        let long = "12345678901234567890123456789012345678";
        assert_eq!(
            differing(&format!("[{long}.1, 10, -1]"), &format!("[{long}.2, 1, 1]")),
            ["[0]", "[1]", "[2]"]
        );
    }

    #[test]
    fn text_is_not_a_number_and_an_absent_key_is_null() {
        let expected = r#"{"a": "5", "b": {"c": "\"7\\"}}"#;
        assert_eq!(differing(expected, r#"{"b": {"c": "\"7\\", "d": 1}, "a": 5, "e": null}"#), ["a", "b.d"]);
    }
}
