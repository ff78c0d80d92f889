//! The forms in which COBOL stores integers and decimals.

use std::ops::RangeInclusive;

use cofferdam_sdk::DataType;

use super::edited::Edited;
use super::entry::Sign;
use super::picture::Digits;
use crate::code::Code;
use crate::options::{ByteOrder, Signs};

/// The last digit of a positive number and of a negative one, as EBCDIC's zones come out in ASCII.
const OVERPUNCHED: [&[u8; 10]; 2] = [b"{ABCDEFGHI", b"}JKLMNOPQR"];
const PLUS: u8 = 0xc;
const MINUS: u8 = 0xd;
const NO_SIGN: u8 = 0xf;

#[derive(Debug, Clone)]
pub enum Storage {
    Zoned(Sign, Signs),
    Packed { has_sign: bool },
    Binary(ByteOrder),
    Edited(Box<Edited>),
}

#[derive(Debug, Clone)]
pub struct Number {
    pub storage: Storage,
    pub digits: Digits,
    pub is_blank_when_zero: bool,
    pub data_type: DataType,
    /// What may be written, before the zeros of a trailing P.
    pub range: RangeInclusive<i128>,
}

/// It reads on from the field's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotNumber {
    #[error("is not a DISPLAY number; check the picture, its SIGN clause and the fields before it")]
    Zoned,
    #[error("has a sign, but the picture has no S")]
    Signed,
    #[error("is not packed decimal; check the fields before it, and that the file was transferred as binary")]
    Packed,
    #[error("has more digits than the picture; if a binary field uses its whole size, make it COMP-5")]
    TooLarge,
    #[error("does not match its edited picture")]
    Edited,
}

impl Number {
    /// The unscaled value, or `None` for a blank field. Only an edited or a blank field may be cut short.
    #[inline]
    pub fn read(&self, bytes: &[u8], code: Code) -> Result<Option<i128>, NotNumber> {
        let parsed = match &self.storage {
            Storage::Binary(order) => return self.read_binary(bytes, *order).map(Some),
            Storage::Zoned(sign, _) => self.read_zoned(bytes, *sign, code),
            Storage::Packed { has_sign } => self.read_packed(bytes, *has_sign),
            Storage::Edited(edited) => {
                let mut text = [b' '; u8::MAX as usize];
                text.iter_mut().zip(bytes).for_each(|(out, &byte)| *out = code.ascii(byte));
                edited.read(&text[..edited.size()]).ok_or(NotNumber::Edited)
            }
        };
        let is_all = |filler: u8| bytes.iter().all(|&byte| byte == filler);
        match parsed {
            Ok((true, 1..)) if !self.digits.is_signed => Err(NotNumber::Signed),
            Ok((is_negative, magnitude)) => {
                let magnitude = self.with_zeros(magnitude as i128);
                Ok(Some(if is_negative { -magnitude } else { magnitude }))
            }
            Err(_) if is_all(code.space()) => Ok(self.is_blank_when_zero.then_some(0)),
            Err(_) if is_all(0) || is_all(0xff) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    #[inline(always)]
    fn with_zeros(&self, stored: i128) -> i128 {
        if self.digits.zeros == 0 { stored } else { stored.saturating_mul(10_i128.pow(self.digits.zeros)) }
    }

    #[inline(always)]
    fn read_binary(&self, bytes: &[u8], order: ByteOrder) -> Result<i128, NotNumber> {
        let (word, spare_bits) = (read_word(bytes, order), 64 - 8 * bytes.len());
        let value = match self.digits.is_signed {
            true => i128::from((word << spare_bits) as i64 >> spare_bits),
            false => i128::from(word),
        };
        // Programs that are compiled with TRUNC(BIN) use the whole size, so an integer keeps what it can hold.
        let fits = match self.data_type {
            DataType::Decimal { .. } => self.range.contains(&value),
            _ if self.digits.zeros > 0 => self.range.contains(&value),
            data_type => data_type == DataType::Uint64 || i64::try_from(value).is_ok(),
        };
        if fits { Ok(self.with_zeros(value)) } else { Err(NotNumber::TooLarge) }
    }

    #[inline(always)]
    fn read_zoned(&self, bytes: &[u8], sign: Sign, code: Code) -> Result<(bool, u128), NotNumber> {
        let split = if sign.is_leading { bytes.split_first() } else { bytes.split_last() };
        let (&marked, mut plain) = split.ok_or(NotNumber::Zoned)?;
        let (zero, space) = (code.native(b'0'), code.space());
        // The digit that carries the sign, if any does.
        let (is_negative, digit) = match (marked, marked.wrapping_sub(zero)) {
            _ if sign.is_separate => match code.ascii(marked) {
                b'+' | b' ' => (false, None),
                b'-' => (true, None),
                _ => return Err(NotNumber::Zoned),
            },
            (_, digit @ ..10) => (false, Some(digit)),
            _ => {
                let (is_negative, digit) = unpunch(marked, code).ok_or(NotNumber::Zoned)?;
                self.digits.is_signed.then_some((is_negative, Some(digit))).ok_or(NotNumber::Signed)?
            }
        };
        let (first, last) = if sign.is_leading { (digit, None) } else { (None, digit) };
        while let (None, [byte, rest @ ..]) = (first, plain)
            && *byte == space
        {
            plain = rest;
        }
        let digits = first.into_iter().chain(plain.iter().map(|byte| byte.wrapping_sub(zero))).chain(last);
        let magnitude = from_digits(digits, bytes.len()).filter(|_| digit.is_some() || !plain.is_empty());
        Ok((is_negative, magnitude.ok_or(NotNumber::Zoned)?))
    }

    #[inline(always)]
    fn read_packed(&self, bytes: &[u8], has_sign: bool) -> Result<(bool, u128), NotNumber> {
        let count = 2 * bytes.len() - usize::from(has_sign);
        let nibble = |at: usize| bytes[at / 2] >> (4 - at % 2 * 4) & 15;
        let is_negative = match if has_sign { nibble(count) } else { NO_SIGN } {
            ..10 => return Err(NotNumber::Packed),
            sign => matches!(sign, 0xb | MINUS),
        };
        let spare = count - self.digits.stored as usize;
        let magnitude = from_digits((spare..count).map(nibble), count).ok_or(NotNumber::Packed)?;
        if spare > 0 && nibble(0) != 0 { Err(NotNumber::TooLarge) } else { Ok((is_negative, magnitude)) }
    }

    /// Whether the unscaled value fits. If it does not, nothing is written.
    pub fn write(&self, value: i128, code: Code, out: &mut [u8]) -> bool {
        let stored = if self.digits.zeros == 0 { value } else { value / 10_i128.pow(self.digits.zeros) };
        if self.with_zeros(stored) != value || !self.range.contains(&stored) {
            return false;
        }
        let (is_negative, mut magnitude) = (stored < 0, stored.unsigned_abs());
        let mut next_digit = || {
            // WebAssembly divides nothing wider than 64 bits by itself.
            let (rest, digit) = match u64::try_from(magnitude) {
                Ok(short) => ((short / 10).into(), (short % 10) as u8),
                Err(_) => (magnitude / 10, (magnitude % 10) as u8),
            };
            magnitude = rest;
            digit
        };
        let sign_nibble = if is_negative { MINUS } else { PLUS };
        match &self.storage {
            _ if stored == 0 && self.is_blank_when_zero => out.fill(code.space()),
            Storage::Binary(order) => write_word(stored as u64, *order, out),
            Storage::Packed { has_sign } => {
                let mut sign = has_sign.then_some(if self.digits.is_signed { sign_nibble } else { NO_SIGN });
                for byte in out.iter_mut().rev() {
                    *byte = sign.take().unwrap_or_else(&mut next_digit) | next_digit() << 4;
                }
            }
            Storage::Zoned(sign, style) => {
                let marked = if sign.is_leading { 0 } else { out.len() - 1 };
                for (at, byte) in out.iter_mut().enumerate().rev() {
                    *byte = match style {
                        _ if at != marked || !self.digits.is_signed => code.native(b'0' + next_digit()),
                        _ if sign.is_separate => code.native(if is_negative { b'-' } else { b'+' }),
                        _ if code.page.is_some() => sign_nibble << 4 | next_digit(),
                        Signs::Overpunch => OVERPUNCHED[usize::from(is_negative)][usize::from(next_digit())],
                        Signs::Ascii => next_digit() + if is_negative { b'p' } else { b'0' },
                    };
                }
            }
            Storage::Edited(edited) => {
                edited.write(is_negative, stored.unsigned_abs(), out);
                out.iter_mut().for_each(|byte| *byte = code.native(*byte));
            }
        }
        true
    }
}

/// Whether a digit that carries a sign is negative, and the digit.
fn unpunch(byte: u8, code: Code) -> Option<(bool, u8)> {
    match (code.page, byte) {
        (Some(_), 0xc0..=0xc9 | 0xd0..=0xd9) => Some((byte >> 4 == MINUS, byte & 15)),
        (None, b'{' | b'}') => Some((byte == b'}', 0)),
        (None, b'A'..=b'I') => Some((false, byte - b'A' + 1)),
        (None, b'J'..=b'R') => Some((true, byte - b'J' + 1)),
        (None, b'p'..=b'y') => Some((true, byte - b'p')),
        _ => None,
    }
}

/// `None` if any is above 9. There are no more than `most`, nor than 38.
#[inline(always)]
fn from_digits(mut digits: impl Iterator<Item = u8>, most: usize) -> Option<u128> {
    // WebAssembly multiplies nothing wider than 64 bits by itself.
    if most <= 19 {
        digits.try_fold(0, |sum, digit| (digit < 10).then(|| sum * 10 + u64::from(digit))).map(u128::from)
    } else {
        digits.try_fold(0, |sum, digit| (digit < 10).then(|| sum * 10 + u128::from(digit)))
    }
}

/// Of one to eight bytes.
#[inline(always)]
pub fn read_word(bytes: &[u8], order: ByteOrder) -> u64 {
    let word = bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    if order == ByteOrder::Big { word } else { word.swap_bytes() >> (64 - 8 * bytes.len()) }
}

pub fn write_word(word: u64, order: ByteOrder, out: &mut [u8]) {
    out.copy_from_slice(&word.to_le_bytes()[..out.len()]);
    if order == ByteOrder::Big {
        out.reverse();
    }
}
