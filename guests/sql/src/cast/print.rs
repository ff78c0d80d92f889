//! Values as a cast to VARCHAR spells them.

use cofferdam_sdk::I256;
use cofferdam_sdk::text::write_uuid;

use crate::time::format;
use crate::types::{Kind, Type};
use crate::value::Value;

pub fn print(value: &Value, ty: &Type) -> String {
    let ty = ty.decoded();
    let join = |open: &str, parts: Vec<String>, close: &str| format!("{open}{}{close}", parts.join(", "));
    let items = value.items().iter();
    match (value, ty.kind) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Bool(value), _) => value.to_string(),
        (Value::Int(_), Kind::Date) => format::date(value.long()),
        (Value::Int(ticks), Kind::Time(unit)) => format::clock(*ticks as u64, unit.digits()),
        (Value::Int(_), Kind::Timestamp(unit)) => format::timestamp(value.long(), unit),
        (Value::Int(_), Kind::Instant(unit)) => format::timestamp(value.long(), unit) + "+00",
        (Value::Int(value), _) => {
            i64::try_from(*value).map_or_else(|_| value.to_string(), |short| short.to_string())
        }
        (Value::Float(value), kind) => float(*value, kind),
        (Value::Decimal(value), kind) => decimal(*value, kind),
        (Value::Text(text), _) => text.to_string(),
        (Value::Bytes(bytes), Kind::Uuid) => {
            let mut text = Vec::with_capacity(36);
            write_uuid(&mut text, bytes);
            String::from_utf8(text).unwrap_or_default()
        }
        (Value::Bytes(bytes), _) => blob(bytes),
        (Value::Interval(interval), _) => interval.to_string(),
        (Value::List(_), Kind::List) if ty.children[0].kind == Kind::Json => {
            join("[", items.map(|item| print(item, &ty.children[0])).collect(), "]")
        }
        (Value::List(_), Kind::List) => {
            join("[", items.map(|item| element(item, &ty.children[0])).collect(), "]")
        }
        (Value::List(_), Kind::Map) => {
            let side = |entry: &Value, index: usize| element(&entry.items()[index], &ty.children[index]);
            join("{", items.map(|entry| format!("{}={}", side(entry, 0), side(entry, 1))).collect(), "}")
        }
        (Value::List(_), _) => {
            let field =
                |(value, field): (_, &Type)| format!("{}: {}", in_quotes(&field.name), element(value, field));
            join("{", items.zip(&ty.children).map(field).collect(), "}")
        }
    }
}

/// A value in a message: short, and in quotes unless it is a number.
pub fn quote(value: &Value, ty: &Type) -> String {
    const SHOWN: usize = 80;
    let mut text = print(value, ty);
    if let Some((end, _)) = text.char_indices().nth(SHOWN) {
        text.replace_range(end.., "...");
    }
    let kind = ty.decoded().kind;
    if value.is_null() || kind.is_number() || kind.is_nested() { text } else { format!("'{text}'") }
}

/// Inside a list, a map or a struct, text is in quotes where it could be misread.
fn element(value: &Value, ty: &Type) -> String {
    let text = print(value, ty);
    let is_space = |letter: char| letter.is_ascii_whitespace() || letter == '\x0b';
    let ambiguous = text.is_empty()
        || text.starts_with(is_space)
        || text.ends_with(is_space)
        || text.eq_ignore_ascii_case("null")
        || text.contains(['"', '\'', '\\', '(', ')', ',', ':', '=', '[', ']', '{', '}']);
    if ambiguous && !value.is_null() && !ty.kind.is_nested() { in_quotes(&text) } else { text }
}

fn in_quotes(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn blob(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'\\' | b'\'' | b'"' | ..b' ' | 0x7f.. => text.push_str(&format!("\\x{byte:02X}")),
            _ => text.push(byte.into()),
        }
    }
    text
}

fn decimal(unscaled: I256, kind: Kind) -> String {
    let (precision, scale) = kind.as_decimal().unwrap_or_default();
    let width = usize::from(scale) + usize::from(precision > scale);
    let mut text = format!("{:0>width$}", unscaled.unsigned_abs().to_string());
    if scale > 0 {
        text.insert(text.len() - usize::from(scale), '.');
    }
    if unscaled < 0 { format!("-{text}") } else { text }
}

fn float(value: f64, kind: Kind) -> String {
    if !value.is_finite() {
        return value.to_string().to_ascii_lowercase();
    }
    match float_digits(value, kind, -4..16) {
        (digits, Some(exponent)) => format!("{digits}e{exponent:+03}"),
        (digits, None) => digits,
    }
}

/// The fewest digits that read back as this finite number, and its exponent unless that is in `plain`.
pub fn float_digits(value: f64, kind: Kind, plain: std::ops::Range<i32>) -> (String, Option<i32>) {
    // Between two spellings that are equally near, zmij takes the even one as DuckDB does, and std does not.
    let (mut buffer, sign) = (zmij::Buffer::new(), if value.is_sign_negative() { "-" } else { "" });
    let text = if kind == Kind::Float {
        buffer.format_finite(value.abs() as f32)
    } else {
        buffer.format_finite(value.abs())
    };
    let (mantissa, shift) = text.split_once('e').unwrap_or((text, "0"));
    let all = mantissa.replace('.', "");
    let Some(zeros) = all.find(|digit| digit != '0') else { return (format!("{sign}0.0"), None) };
    let exponent =
        shift.parse().unwrap_or(0) + mantissa.find('.').unwrap_or(all.len()) as i32 - zeros as i32 - 1;
    let digits = all.trim_matches('0');
    if !plain.contains(&exponent) {
        let point = if digits.len() > 1 { "." } else { "" };
        return ([sign, &digits[..1], point, &digits[1..]].concat(), Some(exponent));
    }
    let whole = exponent.max(0) as usize + 1;
    let padded = format!("{:0<1$}", "0".repeat((-exponent).max(0) as usize) + digits, whole + 1);
    ([sign, &padded[..whole], ".", &padded[whole..]].concat(), None)
}
