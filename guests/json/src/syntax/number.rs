//! Numbers of any length and exponent, exactly.

use cofferdam_sdk::I256;

use super::{Parsed, Text, digits, expected};

pub fn skip_number(text: Text, at: usize) -> Parsed {
    let some_digits = |start: usize| {
        let mut end = start;
        while text.byte(end).is_ascii_digit() {
            end += digits(text, end, 0).1;
        }
        if end > start { Ok(end) } else { Err(expected("a digit", start)) }
    };
    let start = at + usize::from(text.byte(at) == b'-');
    let mut end = some_digits(start)?;
    if text.byte(start) == b'0' && end > start + 1 {
        return Err(expected("a number without leading zeros", at));
    }
    if text.byte(end) == b'.' {
        end = some_digits(end + 1)?;
    }
    if matches!(text.byte(end), b'e' | b'E') {
        end = some_digits(end + 1 + usize::from(matches!(text.byte(end + 1), b'+' | b'-')))?;
    }
    Ok(end)
}

/// `NaN`, `Infinity` or `-Infinity`, which Python and JavaScript write although JSON lacks them.
pub fn not_finite(text: Text, at: usize) -> Option<(f64, usize)> {
    let (infinity, start) = match text.byte(at) {
        b'-' => (f64::NEG_INFINITY, at + 1),
        _ => (f64::INFINITY, at),
    };
    let infinite = || text.after(start, b"Infinity").map(|end| (infinity, end));
    text.after(at, b"NaN").map(|end| (f64::NAN, end)).or_else(infinite)
}

/// `digits` times ten to the `exponent`.
pub struct Number {
    pub is_negative: bool,
    /// Whether it was written with neither point nor exponent.
    pub is_integer: bool,
    /// In ASCII, with no zero at either end.
    digits: Vec<u8>,
    exponent: i64,
}

impl Number {
    /// `token` follows the grammar.
    pub fn new(token: &[u8]) -> Self {
        let marker = token.iter().position(|byte| matches!(byte, b'e' | b'E'));
        let (mantissa, power) = token.split_at(marker.unwrap_or(token.len()));
        let point = mantissa.iter().position(|&byte| byte == b'.');
        // Far past any type's range, and past what the digits of a record can make up for.
        let append = |sum: i64, digit: &u8| (sum * 10 + i64::from(digit - b'0')).min(1 << 40);
        let size = power.iter().filter(|byte| byte.is_ascii_digit()).fold(0, append);
        let mut exponent = if power.contains(&b'-') { -size } else { size };
        exponent -= point.map_or(0, |point| mantissa.len() - point - 1) as i64;
        let all = mantissa.iter().copied().filter(u8::is_ascii_digit);
        let mut digits: Vec<u8> = all.skip_while(|&digit| digit == b'0').collect();
        while digits.pop_if(|digit| *digit == b'0').is_some() {
            exponent += 1;
        }
        Self {
            is_negative: token.starts_with(b"-"),
            is_integer: marker.is_none() && point.is_none(),
            exponent: if digits.is_empty() { 0 } else { exponent },
            digits,
        }
    }

    pub fn significant_digits(&self) -> usize {
        self.digits.len()
    }

    /// The digits that it needs before the point.
    pub fn whole(&self) -> u64 {
        (self.digits.len() as i64 + self.exponent).max(0) as u64
    }

    /// The digits that it needs after the point.
    pub fn places(&self) -> u64 {
        (-self.exponent).max(0) as u64
    }

    /// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
    pub fn unscaled(&self, precision: u8, scale: u8) -> Option<I256> {
        if self.places() > scale.into() || self.whole() > u64::from(precision - scale) {
            return None;
        }
        let zeros = std::iter::repeat_n(&b'0', (self.exponent + i64::from(scale)) as usize);
        let append = |sum: I256, digit: &u8| sum * 10 + I256::from(digit - b'0');
        let magnitude = self.digits.iter().chain(zeros).fold(I256::ZERO, append);
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    pub fn integer(&self) -> Option<i128> {
        self.unscaled(38, 0).map(I256::as_i128)
    }

    /// Whether this is how the float prints with the fewest digits. The float is finite.
    pub fn is_shortest_for(&self, float: impl zmij::Float) -> bool {
        self.has_digits_of(zmij::Buffer::new().format_finite(float))
    }

    /// Whether the float, printed with as many digits as this has, is this.
    pub fn is_rounded_from(&self, float: f64) -> bool {
        const MOST_DIGITS_OF_A_FLOAT: usize = 767;
        let places = self.digits.len().clamp(1, MOST_DIGITS_OF_A_FLOAT) - 1;
        self.has_digits_of(&format!("{float:.places$e}"))
    }

    fn has_digits_of(&self, token: &str) -> bool {
        let other = Self::new(token.as_bytes());
        (&self.digits, self.exponent) == (&other.digits, other.exponent)
    }
}
