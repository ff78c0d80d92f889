//! JSON documents, read in place. A tree of `serde_json` would send long numbers through a float, and
//! would be built for every row to find one key.

mod convert;
mod path;

use std::borrow::Cow;

use serde::de::IgnoredAny;

pub use self::convert::{nullable, read, write};
pub use self::path::Path;
use crate::cast::float_digits;
use crate::error::Fault;
use crate::types::DOUBLE;

/// All else here takes text that has passed this, without white space around it.
pub fn validate(text: &str) -> Result<(), Fault> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| format!("not JSON: {error}").into())
}

/// The length of the string, number or word at the start, or 1 for punctuation.
fn token_length(text: &[u8]) -> usize {
    let mut end = 1;
    match text[0] {
        b'"' => {
            while end < text.len() && text[end] != b'"' {
                end += 1 + usize::from(text[end] == b'\\');
            }
            end + 1
        }
        b'-' | b'0'..=b'9' | b'a'..=b'z' => {
            text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count()
        }
        _ => end,
    }
}

/// The elements of an array, or the keys and values of an object in turn. A scalar has none.
pub fn parts(document: &str) -> impl Iterator<Item = &str> {
    let mut rest = document.strip_prefix(['[', '{']).unwrap_or("");
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
        if rest.is_empty() || rest.starts_with([']', '}']) {
            return None;
        }
        let (bytes, mut end, mut depth) = (rest.as_bytes(), 0, 0);
        while end == 0 || depth > 0 {
            match bytes[end] {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            end += token_length(&bytes[end..]);
        }
        let part;
        (part, rest) = rest.split_at(end);
        Some(part)
    })
}

/// Empty for anything but an array.
pub fn elements(document: &str) -> impl Iterator<Item = &str> {
    parts(if document.starts_with('[') { document } else { "" })
}

/// Keys, still in their quotes, and values. Empty for anything but an object.
pub fn members(document: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut parts = parts(if document.starts_with('{') { document } else { "" });
    std::iter::from_fn(move || parts.next().zip(parts.next()))
}

pub fn member<'a>(document: &'a str, name: &str) -> Option<&'a str> {
    members(document).find(|(key, _)| unquote(key).is_ok_and(|key| key == name)).map(|(_, value)| value)
}

pub fn unquote(string: &str) -> Result<Cow<'_, str>, Fault> {
    if !string.contains('\\') {
        return Ok(Cow::Borrowed(&string[1..string.len() - 1]));
    }
    serde_json::from_str(string)
        .map(Cow::Owned)
        .map_err(|_| Fault::new("a JSON string has half a surrogate pair"))
}

/// A string's content, and anything else as compact JSON. None for null.
pub fn as_text(document: &str) -> Result<Option<Cow<'_, str>>, Fault> {
    match document {
        "null" => Ok(None),
        _ if document.starts_with('"') => unquote(document).map(Some),
        _ => compact(document).map(|text| Some(text.into())),
    }
}

/// Without white space, and with strings and numbers in their usual spelling.
pub fn compact(mut document: &str) -> Result<String, Fault> {
    let mut out = String::with_capacity(document.len());
    while !document.is_empty() {
        let token;
        (token, document) = document.split_at(token_length(document.as_bytes()));
        match token.as_bytes()[0] {
            b' ' | b'\t' | b'\n' | b'\r' => {}
            b'"' if token.contains('\\') => write_string(&mut out, &unquote(token)?),
            b'-' | b'0'..=b'9' if token.contains(['.', 'e', 'E']) => write_fraction(&mut out, token),
            _ => out.push_str(token),
        }
    }
    Ok(out)
}

/// A number that a double would change stays as it is written.
fn write_fraction(out: &mut String, token: &str) {
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let usual = token.parse().ok().filter(|value: &f64| value.is_finite()).map(float);
    out.push_str(usual.as_deref().filter(|usual| significant(usual) == significant(token)).unwrap_or(token));
}

fn float(value: f64) -> String {
    match float_digits(value, DOUBLE, -6..21) {
        (digits, Some(exponent)) => format!("{digits}e{exponent}"),
        (digits, None) => digits,
    }
}

pub fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => out.extend(['\\', letter]),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            ..' ' => out.push_str(&format!("\\u{:04X}", u32::from(letter))),
            _ => out.push(letter),
        }
    }
    out.push('"');
}

pub fn type_name(document: &str) -> &'static str {
    match document.as_bytes().first() {
        Some(b'{') => "OBJECT",
        Some(b'[') => "ARRAY",
        Some(b'"') => "VARCHAR",
        Some(b't' | b'f') => "BOOLEAN",
        Some(b'n') => "NULL",
        _ if document.parse::<u64>().is_ok() => "UBIGINT",
        _ if document.parse::<i64>().is_ok() => "BIGINT",
        _ => "DOUBLE",
    }
}

/// For the functions that recurse.
fn deeper(depth: usize) -> Result<usize, Fault> {
    if depth < 128 { Ok(depth + 1) } else { Err(Fault::new("the JSON is nested over 128 deep")) }
}

/// Whether the document, or any part of it, [covers] what is sought.
pub fn contains(document: &str, sought: &str, depth: usize) -> Result<bool, Fault> {
    let depth = deeper(depth)?;
    let mut inner = elements(document).chain(members(document).map(|(_, value)| value));
    inner
        .try_fold(covers(document, sought, depth)?, |found, part| Ok(found || contains(part, sought, depth)?))
}

/// Equality, except that an array or an object may have more than is sought.
fn covers(document: &str, sought: &str, depth: usize) -> Result<bool, Fault> {
    let depth = deeper(depth)?;
    match (document.as_bytes()[0], sought.as_bytes()[0]) {
        (b'[', b'[') => elements(sought).try_fold(true, |all, item| {
            Ok(all
                && elements(document)
                    .try_fold(false, |any, part| Ok::<_, Fault>(any || covers(part, item, depth)?))?)
        }),
        (b'{', b'{') => members(sought).try_fold(true, |all, (key, item)| {
            Ok(all && member(document, &unquote(key)?).map_or(Ok(false), |part| covers(part, item, depth))?)
        }),
        (b'[' | b'{', _) | (_, b'[' | b'{') => Ok(false),
        _ => Ok(compact(document)? == compact(sought)?),
    }
}

/// RFC 7396, except that as in DuckDB a patch wholly replaces a document that is not an object.
pub fn merge_patch(target: &str, patch: &str, depth: usize) -> Result<String, Fault> {
    if !patch.starts_with('{') || (depth == 0 && !target.starts_with('{')) {
        return compact(patch);
    }
    let depth = deeper(depth)?;
    let mut merged = Vec::new();
    for (key, value) in members(target) {
        if member(patch, &unquote(key)?).is_none() {
            merged.push(format!("{}:{}", compact(key)?, compact(value)?));
        }
    }
    for (key, value) in members(patch).filter(|(_, value)| *value != "null") {
        let old = member(target, &unquote(key)?).unwrap_or("null");
        merged.push(format!("{}:{}", compact(key)?, merge_patch(old, value, depth)?));
    }
    Ok(format!("{{{}}}", merged.join(",")))
}
