//! Numbers as a report shows them, such as `$$,$$9.99CR`.
//!
//! Reading picks out the digits and the sign, and then writes that number: only if the same text results is
//! the field believed.

use super::picture::Digits;
use crate::options::DecimalPoint;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Position {
    Digit,
    /// A digit, unless it is a leading zero.
    Suppressed,
    /// The first place of a floating symbol, which never holds a digit.
    Floating,
    Point(u8),
    /// A comma or a space, which is suppressed with the zeros around it.
    Inserted(u8),
    /// `+`, `-` or `$`.
    Fixed(u8),
    /// A letter of CR or DB.
    WhenNegative(u8),
}

#[derive(Debug, Clone)]
pub struct Edited {
    pub digits: Digits,
    positions: Vec<Position>,
    /// The position at which the fraction starts.
    point: usize,
    floating: Option<u8>,
    /// What stands for a suppressed zero.
    fill: u8,
}

impl Edited {
    pub fn new(symbols: &[u8], declared: Option<DecimalPoint>) -> Result<Self, &'static str> {
        const INVALID: &str = "is not one that COBOL allows, or has symbols that are not supported";
        const COMMA: &str = "may have a comma for its point; set `decimal_point` to comma or period";
        let (mark, separator) =
            if declared == Some(DecimalPoint::Comma) { (b',', b'.') } else { (b'.', b',') };
        let (symbols, credit) = match symbols {
            [symbols @ .., b'C', b'R'] => (symbols, &b"CR"[..]),
            [symbols @ .., b'D', b'B'] => (symbols, &b"DB"[..]),
            _ => (symbols, &[][..]),
        };
        let count = |wanted: u8| symbols.iter().filter(|&&symbol| symbol == wanted).count();
        if let (None, Some(comma)) = (declared, symbols.iter().rposition(|&symbol| symbol == b',')) {
            let after = &symbols[comma + 1..];
            let group = after.iter().take_while(|&&symbol| symbol == after[0] || b"9Z*".contains(&symbol));
            if symbols[..comma].contains(&b'.') || (count(b'.') + count(b'V') == 0 && group.count() != 3) {
                return Err(COMMA);
            }
        }
        let floating = b"+-$".iter().copied().find(|&symbol| count(symbol) > 1);
        let (mut positions, mut point) = (Vec::new(), None);
        for &symbol in symbols {
            if (symbol == mark || symbol == b'V') && point.replace(positions.len()).is_some() {
                return Err(INVALID);
            }
            positions.push(match symbol {
                b'V' => continue,
                b'9' => Position::Digit,
                b'B' => Position::Inserted(b' '),
                b'Z' | b'*' if floating.is_none() => Position::Suppressed,
                _ if symbol == mark => Position::Point(mark),
                _ if symbol == separator => Position::Inserted(separator),
                _ if Some(symbol) == floating && positions.contains(&Position::Floating) => {
                    Position::Suppressed
                }
                _ if Some(symbol) == floating && point.is_none() => Position::Floating,
                b'+' | b'-' | b'$' if count(symbol) == 1 => Position::Fixed(symbol),
                _ => return Err(INVALID),
            });
        }
        positions.extend(credit.iter().copied().map(Position::WhenNegative));
        let point = point.unwrap_or(positions.len());
        let signs = usize::from(count(b'+') > 0) + usize::from(count(b'-') > 0) + credit.len() / 2;
        let digits_in =
            |positions: &[Position]| positions.iter().filter(|position| position.is_digit()).count() as u32;
        let mut after_digit = positions.iter().skip_while(|&&position| position != Position::Digit);
        let is_misplaced =
            after_digit.any(|position| matches!(position, Position::Suppressed | Position::Floating));
        if is_misplaced || signs > 1 || digits_in(&positions) == 0 {
            return Err(INVALID);
        }
        let (stored, scale) = (digits_in(&positions), digits_in(&positions[point..]));
        let digits = Digits { stored, scale, zeros: 0, is_signed: signs == 1 };
        Ok(Self { digits, positions, point, floating, fill: if count(b'*') > 0 { b'*' } else { b' ' } })
    }

    pub fn size(&self) -> usize {
        self.positions.len()
    }

    /// Whether zero is written as spaces.
    pub fn is_blank_when_zero(&self) -> bool {
        self.fill == b' ' && !self.positions.contains(&Position::Digit)
    }

    /// The sign and the digits of ASCII text of the field's size.
    pub fn read(&self, text: &[u8]) -> Option<(bool, u128)> {
        let places = || self.positions.iter().zip(text);
        let is_negative =
            places().any(|(position, &byte)| byte == b'-' || *position == Position::WhenNegative(byte));
        let digits = places().filter(|(position, _)| position.is_digit());
        let digit = |byte: u8| if byte.is_ascii_digit() { byte - b'0' } else { 0 };
        let magnitude = digits.fold(0, |sum, (_, &byte)| sum * 10 + u128::from(digit(byte)));
        let expected = &mut [0; u8::MAX as usize][..text.len()];
        self.write(is_negative, magnitude, expected);
        let agrees = |((position, &found), &expected): ((&Position, &u8), &u8)| {
            let is_zero = found == b'0' && *position == Position::Suppressed && expected == self.fill;
            found == expected || is_zero || (found, expected) == (b' ', b'+')
        };
        places().zip(&*expected).all(agrees).then_some((is_negative, magnitude))
    }

    /// Fills `out` with ASCII. The magnitude must fit.
    pub fn write(&self, is_negative: bool, mut magnitude: u128, out: &mut [u8]) {
        let is_all_suppressed = magnitude == 0 && !self.positions.contains(&Position::Digit);
        let shown = |symbol: u8| match symbol {
            b'+' | b'-' if is_negative => b'-',
            b'-' => b' ',
            other => other,
        };
        for (position, byte) in self.positions.iter().zip(&mut *out).rev() {
            *byte = match *position {
                Position::Point(mark) if self.fill == b'*' => mark,
                _ if is_all_suppressed => self.fill,
                Position::Digit | Position::Suppressed => {
                    let digit = (magnitude % 10) as u8;
                    magnitude /= 10;
                    b'0' + digit
                }
                Position::Point(symbol) | Position::Inserted(symbol) => symbol,
                Position::Fixed(symbol) => shown(symbol),
                Position::WhenNegative(letter) if is_negative => letter,
                Position::WhenNegative(_) | Position::Floating => b' ',
            };
        }
        let starts_zone = |position: &Position| matches!(position, Position::Suppressed | Position::Floating);
        let Some(start) = self.positions.iter().position(starts_zone).filter(|_| !is_all_suppressed) else {
            return;
        };
        let is_suppressed = |&at: &usize| match self.positions[at] {
            Position::Suppressed => out[at] == b'0',
            position => matches!(position, Position::Floating | Position::Inserted(_)),
        };
        let end = start + (start..self.point).take_while(is_suppressed).count();
        out[start..end].fill(self.fill);
        if let Some(symbol) = self.floating {
            out[end - 1] = shown(symbol);
        }
    }
}

impl Position {
    fn is_digit(self) -> bool {
        matches!(self, Self::Digit | Self::Suppressed)
    }
}
