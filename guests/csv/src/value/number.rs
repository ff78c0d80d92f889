//! Numbers as people and spreadsheets write them: `1.234,5`, `1 234.5`, `(20.25)`, `1.2E+03`.

use serde::{Deserialize, Serialize};

use super::quick::FLOAT_DIGITS;

/// Beyond any float, and small enough to write out.
const MAX_EXPONENT: i32 = 400;
const SPACES: [&str; 4] = [" ", "\u{a0}", "\u{202f}", "\u{2009}"];
const APOSTROPHES: [&str; 2] = ["'", "’"];

/// What is known of a column's decimal mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    Point,
    Comma,
    /// Nothing shows it, but commas separate the cells. So `1.234` has a point, and `"1,234"` is in doubt.
    LikelyPoint,
    /// Each value must show it by itself.
    Unknown,
}

impl Mark {
    pub fn likeliest(self) -> u8 {
        if self == Self::Comma { b',' } else { b'.' }
    }
}

/// What may stand between groups of digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Thousands {
    Any,
    None,
    /// A space or an apostrophe stands for all of its kind.
    Only(u8),
}

/// What the spelling of a number says, beside its value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Number {
    /// Before and after the mark, once the exponent is applied.
    pub whole_digits: usize,
    pub scale: usize,
    pub exponent: Option<i32>,
    /// It has a mark or an exponent, or is minus zero.
    pub is_fractional: bool,
    /// As a number it would lose something: `007`, `+4912345`, `1e5`, `(1)`, `192.168.100.200`.
    pub is_code: bool,
    /// Ordinary spaces group its digits, as they do in telephone numbers.
    pub is_spaced: bool,
    /// NaN or an infinity.
    pub is_word: bool,
}

/// Leaves the number in `out` as Rust spells it.
pub fn read(text: &[u8], mark: u8, thousands: Thousands, out: &mut Vec<u8>) -> Option<Number> {
    let mut number = Number::default();
    let (negative, unsigned, is_accounting) = match text {
        [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, rest, false),
        [b'(', rest @ .., b')'] | [rest @ .., b'-'] => (true, rest, true),
        [b'+', rest @ ..] | rest => (false, rest, false),
    };
    out.clear();
    out.extend(negative.then_some(b'-'));
    if ["nan", "inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word.as_bytes())) {
        out.extend_from_slice(unsigned);
        return (!is_accounting).then_some(Number { is_word: true, is_fractional: true, ..number });
    }

    let mut rest = read_whole(unsigned, mark, thousands, out, &mut number)?;
    let whole = &out[negative.into()..];
    let (written, zeros) = (whole.len(), whole.iter().take_while(|&&digit| digit == b'0').count());
    let has_mark = rest.first() == Some(&mark);
    let fraction = if has_mark { take_digits(&mut rest, 1) } else { &[] };
    if written + fraction.len() == 0 {
        return None;
    }
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
    if let [b'e' | b'E', exponent @ ..] = rest {
        number.exponent = Some(str::from_utf8(exponent).ok()?.parse().ok()?);
        number.is_code |= !has_mark && exponent[0].is_ascii_digit();
        out.extend_from_slice(rest);
    } else if !rest.is_empty() {
        return None;
    }
    let exponent = number.exponent.unwrap_or(0);
    if !(-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent) {
        return None;
    }
    number.whole_digits = (written - zeros).saturating_add_signed(exponent as isize);
    number.scale = fraction.len().saturating_add_signed(-exponent as isize);
    number.is_fractional = has_mark || number.exponent.is_some() || negative && zeros == written;
    number.is_code |= text[0] == b'+' || zeros > 0 && written > 1;
    number.is_code |= fraction.is_empty() && (has_mark || is_accounting);
    Some(number)
}

/// Takes the digits that follow the first `skip` bytes.
fn take_digits<'a>(rest: &mut &'a [u8], skip: usize) -> &'a [u8] {
    let after = &rest[skip..];
    let digits;
    (digits, *rest) = after.split_at(after.iter().take_while(|byte| byte.is_ascii_digit()).count());
    digits
}

/// Appends the digits before the mark, and returns what follows them.
fn read_whole<'a>(
    mut rest: &'a [u8],
    mark: u8,
    thousands: Thousands,
    out: &mut Vec<u8>,
    number: &mut Number,
) -> Option<&'a [u8]> {
    let first = take_digits(&mut rest, 0);
    out.extend_from_slice(first);
    let Some(between) = grouping(rest, mark, thousands) else { return Some(rest) };
    if !matches!(first, [b'1'..=b'9', ..]) || first.len() > 3 {
        return None;
    }
    let is_octet = |group: &[u8]| group.len() < 3 || group <= b"255".as_slice();
    let (mut groups, mut are_octets) = (1, is_octet(first));
    while rest.starts_with(between) {
        let group = take_digits(&mut rest, between.len());
        // India groups by two above the thousands, but so do lists of numbers.
        let is_indian = group.len() == 2 && thousands != Thousands::Any && rest.starts_with(between);
        if group.len() != 3 && !is_indian {
            return None;
        }
        out.extend_from_slice(group);
        (groups, are_octets) = (groups + 1, are_octets && is_octet(group));
    }
    if thousands == Thousands::Any {
        number.is_spaced = between == b" ";
        number.is_code = between == b"." && groups == 4 && are_octets && rest.is_empty();
    }
    Some(rest)
}

/// The thousands separator that the text starts with.
fn grouping(text: &[u8], mark: u8, thousands: Thousands) -> Option<&'static [u8]> {
    if text.first().is_none_or(|&first| first == mark) {
        return None;
    }
    let kinds = [&[","][..], &["."], &SPACES, &APOSTROPHES].into_iter();
    let allowed =
        kinds.filter(|kind| [Thousands::Any, Thousands::Only(kind[0].as_bytes()[0])].contains(&thousands));
    allowed.flatten().map(|between| between.as_bytes()).find(|between| text.starts_with(between))
}

impl Number {
    /// Whether a float64 prints as the same number. `spelt` is what [`read`] left.
    pub fn survives_float(&self, spelt: &[u8]) -> bool {
        if self.is_word || self.whole_digits + self.scale <= FLOAT_DIGITS {
            return true;
        }
        let value = str::from_utf8(spelt).ok().and_then(|text| text.parse::<f64>().ok());
        let prints_alike = |value: f64| {
            significant(zmij::Buffer::new().format_finite(value).as_bytes()) == significant(spelt)
        };
        self.is_fractional && value.is_some_and(|value| value.is_finite() && prints_alike(value))
    }

    /// Rewrites what [`read`] left without its exponent.
    pub fn expand(&self, spelt: &mut Vec<u8>) {
        let Some(exponent) = self.exponent else { return };
        spelt.truncate(spelt.iter().position(u8::is_ascii_alphabetic).unwrap_or(spelt.len()));
        let start = usize::from(spelt[0] == b'-');
        let point = spelt.iter().position(|&byte| byte == b'.').unwrap_or(spelt.len());
        spelt.retain(|&byte| byte != b'.');
        let zeros = std::iter::repeat_n(b'0', exponent.unsigned_abs() as usize);
        if exponent < 0 {
            spelt.splice(start..start, zeros);
        } else {
            spelt.extend(zeros);
        }
        spelt.insert(point + exponent.max(0) as usize, b'.');
    }
}

/// The digits without the zeros around them, or `None` if they are more than a float ever prints.
fn significant(spelt: &[u8]) -> Option<u64> {
    let (mut digits, mut zeros) = (0_u64, 0);
    for &byte in spelt.iter().take_while(|byte| !byte.is_ascii_alphabetic()) {
        match byte {
            b'0' if digits > 0 => zeros += 1,
            b'1'..=b'9' => {
                for _ in 0..=std::mem::take(&mut zeros) {
                    digits = Some(digits).filter(|&digits| digits < 10_u64.pow(17))? * 10;
                }
                digits += u64::from(byte - b'0');
            }
            _ => {}
        }
    }
    Some(digits)
}
