//! Integers, decimals and floats.

use std::str::FromStr;

use cofferdam_data::{DataType, I256};

use crate::Fault;

/// Whether the number is negative, and the rest of it. The sign may lead or trail.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] | [rest @ .., sign @ (b'-' | b'+')] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn are_digits(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

pub fn long(text: &[u8]) -> Result<i64, Fault> {
    integer(text, DataType::Int64)
}

/// `data_type` names `N` in a fault.
#[inline]
pub fn integer<N: TryFrom<i128>>(text: &[u8], data_type: DataType) -> Result<N, Fault> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() || !are_digits(digits) {
        return Err(Fault::NotInteger);
    }
    let magnitude =
        digits.iter().try_fold(0_u64, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
    let signed = |magnitude| if negative { -i128::from(magnitude) } else { i128::from(magnitude) };
    magnitude.and_then(|magnitude| signed(magnitude).try_into().ok()).ok_or(Fault::Overflow(data_type))
}

/// Rounds once, straight to the float's own width.
pub fn float<F>(text: &[u8], mark: u8) -> Result<F, Fault>
where
    F: FromStr + Copy + Into<f64> + std::ops::Neg<Output = F>,
{
    let not_number = Fault::NotNumber(mark.into());
    let (negative, unsigned) = split_sign(text);
    let parse = |text: &[u8]| str::from_utf8(text).ok()?.parse::<F>().ok();
    let parsed = match unsigned {
        [b'-' | b'+', ..] => None,
        _ if mark == b'.' => parse(unsigned),
        _ if unsigned.contains(&b'.') => None,
        _ => parse(&unsigned.iter().map(|&byte| if byte == mark { b'.' } else { byte }).collect::<Vec<_>>()),
    };
    let value = parsed.ok_or(not_number)?;
    let wide: f64 = value.into();
    let mut mantissa = unsigned.iter().take_while(|byte| !byte.is_ascii_alphabetic());
    if (wide.is_infinite() || wide == 0.0) && mantissa.any(|byte| matches!(byte, b'1'..=b'9')) {
        return Err(Fault::FloatRange);
    }
    Ok(if negative { -value } else { value })
}

#[derive(Debug, Clone, Copy)]
pub struct DecimalFormat {
    pub precision: u8,
    pub scale: u8,
    /// The text has no point, and its last `scale` digits are the fraction.
    pub implied_point: bool,
    pub mark: u8,
}

impl DecimalFormat {
    /// The unscaled value.
    pub fn parse(&self, text: &[u8]) -> Result<I256, Fault> {
        let (negative, unsigned) = split_sign(text);
        let point = unsigned.iter().position(|&byte| byte == self.mark);
        let (whole, fraction) =
            point.map_or((unsigned, &[][..]), |at| (&unsigned[..at], &unsigned[at + 1..]));
        if whole.len() + fraction.len() == 0 || !are_digits(whole) || !are_digits(fraction) {
            return Err(Fault::NotNumber(self.mark.into()));
        }
        if self.implied_point && point.is_some() {
            return Err(Fault::PointNotImplied);
        }
        let places = if self.implied_point { 0 } else { usize::from(self.scale) };
        let (fraction, excess) = fraction.split_at(fraction.len().min(places));
        if excess.iter().any(|&digit| digit != b'0') {
            return Err(Fault::Scale(self.scale));
        }
        let whole = &whole[whole.iter().take_while(|&&digit| digit == b'0').count()..];
        if whole.len() + places > self.precision.into() {
            return Err(Fault::Precision(self.precision - self.scale));
        }
        let zeros = std::iter::repeat_n(&b'0', places - fraction.len());
        let digits = whole.iter().chain(fraction).chain(zeros).map(|digit| digit - b'0');
        // WebAssembly multiplies nothing wider than 64 bits by itself.
        let magnitude = match whole.len() + places {
            ..=19 => digits.fold(0, |sum, digit| sum * 10 + u64::from(digit)).into(),
            _ => digits.fold(I256::ZERO, |sum, digit| sum * 10 + I256::from(digit)),
        };
        Ok(if negative { -magnitude } else { magnitude })
    }
}
