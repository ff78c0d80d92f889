//! Between numbers of different types, and from text to numbers.

use cofferdam_sdk::I256;

use crate::error::Fault;
use crate::types::Kind;
use crate::value::{Computed, Value, power_of_ten};

/// Either kind may also be boolean. The caller checks the result's range.
pub fn convert(value: &Value, from: Kind, to: Kind) -> Computed<'static> {
    let exact = match (value, to) {
        (Value::Float(value), _) => return from_float(*value, to),
        (Value::Bool(value), _) => I256::from(*value),
        (Value::Int(value), Kind::Int(_) | Kind::Uint(_)) => return Ok(Value::Int(*value)),
        _ => value.wide(),
    };
    match to {
        Kind::Boolean => Ok((exact != 0).into()),
        Kind::Double => Ok(to_float(exact, from.scale()).into()),
        Kind::Float => from_float(to_float(exact, from.scale()), to),
        _ => exact_value(rescale(exact, i32::from(to.scale()) - i32::from(from.scale()))?, to),
    }
}

/// An integer, or a decimal's unscaled value, as a value of that kind.
pub fn exact_value(value: I256, kind: Kind) -> Computed<'static> {
    if kind.is_integer() {
        Ok(Value::Int(value.try_into().map_err(|_| Fault::OVERFLOW)?))
    } else {
        Ok(value.into())
    }
}

/// Multiplies by a power of ten. A half rounds away from zero.
pub fn rescale(value: I256, digits: i32) -> Result<I256, Fault> {
    match digits {
        _ if digits == 0 || value == 0 => Ok(value),
        77.. => Err(Fault::OVERFLOW),
        1.. => value.checked_mul(power_of_ten(digits as u32)).ok_or(Fault::OVERFLOW),
        ..-76 => Ok(I256::ZERO),
        _ => {
            let divisor = power_of_ten(digits.unsigned_abs());
            Ok((value + value.signum() * (divisor >> 1)) / divisor)
        }
    }
}

pub fn to_float(unscaled: I256, scale: u8) -> f64 {
    let divisor = power_of_ten(scale.into());
    let float = |value: I256| i128::try_from(value).map_or_else(|_| value.as_f64(), |value| value as f64);
    if scale == 0 || unscaled.unsigned_abs() <= 1 << 53 {
        return float(unscaled) / float(divisor);
    }
    float(unscaled / divisor) + float(unscaled % divisor) / float(divisor)
}

fn from_float(value: f64, to: Kind) -> Computed<'static> {
    let whole = match to {
        Kind::Boolean => return Ok((value != 0.0).into()),
        Kind::Double => return Ok(value.into()),
        Kind::Float if value.is_finite() && (value as f32).is_infinite() => return Err(Fault::OVERFLOW),
        Kind::Float => return Ok(f64::from(value as f32).into()),
        Kind::Decimal(_, scale) => (value * to_float(power_of_ten(scale.into()), 0)).round(),
        _ => value.round_ties_even(),
    };
    if whole.is_nan() || whole.abs() >= 1e76 {
        return Err(Fault::OVERFLOW);
    }
    // Whatever lies past 2^126 is a smaller whole number times a power of two.
    let shift = (((whole.to_bits() >> 52) & 0x7ff) as i32 - 1023 - 120).max(0);
    exact_value(I256::new((whole / 2_f64.powi(shift)) as i128) << shift, to)
}

/// The caller checks the result's range.
pub fn parse(text: &str, to: Kind) -> Computed<'static> {
    let text = text.trim_matches(|letter: char| letter.is_ascii_whitespace() || letter == '\x0b');
    if to.is_integer() {
        if let Ok(value) = text.parse::<i64>() {
            return Ok(value.into());
        }
        for (prefix, radix) in [("0x", 16), ("0X", 16), ("0b", 2), ("0B", 2)] {
            if let Some(digits) = text.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-'])) {
                let digits = without_separators(digits, radix)?;
                return i128::from_str_radix(&digits, radix).map(Value::Int).map_err(|_| Fault::INVALID);
            }
        }
    }
    let text = without_separators(text, 10)?;
    match to {
        Kind::Double => text.parse::<f64>().map(Value::Float).map_err(|_| Fault::INVALID),
        Kind::Float => {
            text.parse::<f32>().map(|value| Value::Float(value.into())).map_err(|_| Fault::INVALID)
        }
        _ => exact_value(parse_scaled(&text, to.scale())?, to),
    }
}

/// An underscore may stand between two digits.
fn without_separators(text: &str, radix: u32) -> Result<String, Fault> {
    let is_digit = |letter: char| letter.is_digit(radix);
    let between = |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if text.match_indices('_').all(between) { Ok(text.replace('_', "")) } else { Err(Fault::INVALID) }
}

/// A number in decimal notation, times ten to the `scale`, and rounded. No digit passes through a float.
fn parse_scaled(text: &str, scale: u8) -> Result<I256, Fault> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| Fault::INVALID)?;
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return Err(Fault::INVALID);
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut rest) = (I256::ZERO, digits().chain(std::iter::repeat(b'0')));
    let limit = power_of_ten(75);
    for digit in rest.by_ref().take(kept.max(0) as usize) {
        if value >= limit {
            return Err(Fault::OVERFLOW);
        }
        value = value * 10 + i128::from(digit - b'0');
    }
    value += i128::from(kept >= 0 && rest.next() >= Some(b'5'));
    Ok(if mantissa.starts_with('-') { -value } else { value })
}
