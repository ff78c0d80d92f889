//! Numbers and defaults as a schema writes them.

use super::{Enum, Scalar};

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn strip_hex(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Decimal even with a leading zero, or hexadecimal.
pub fn integer(text: &str) -> Option<i128> {
    let (negative, digits) = split_sign(text.trim());
    let (digits, radix) = strip_hex(digits).map_or((digits, 10), |digits| (digits, 16));
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if negative { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(text.trim());
    let Some(hex) = strip_hex(unsigned) else { return text.trim().parse().ok() };
    let (mantissa, exponent) = hex.split_once(['p', 'P']).unwrap_or((hex, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // In two steps, because the power alone can be out of range where the number is not.
    let magnitude = digits as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    Some(if negative { -magnitude } else { magnitude })
}

pub fn scalar(scalar: Scalar, text: &str) -> Option<u64> {
    match (scalar, text) {
        (Scalar::Float, _) => Some((float(text)? as f32).to_bits().into()),
        (Scalar::Double, _) => Some(float(text)?.to_bits()),
        (_, "true") => Some(1),
        (_, "false") => Some(0),
        _ => scalar.bits_of_integer(integer(text)?),
    }
}

/// A number, or names that may have the enum's own before them.
pub fn symbol(symbols: &Enum, text: &str) -> Option<u64> {
    if let Some(number) = integer(text) {
        return symbols.base.bits_of_integer(number);
    }
    let names: Vec<&str> = text.split_whitespace().filter_map(|name| name.rsplit('.').next()).collect();
    symbols.parse(&names.join(" "))
}
