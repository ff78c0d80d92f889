//! The usual spellings of values, read eight bytes at a time. `None` leaves the cell to the careful parser;
//! a value is always the one that it would give.

mod time;

use std::ops::Range;

use wide::u8x16;

pub use self::time::{Stamp, date, timestamp};

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const WINDOW: usize = 64;
/// All that fit 64 bits.
pub const MAX_DIGITS: usize = 19;
/// A float64 gives back any number of this many digits.
pub const FLOAT_DIGITS: usize = 15;

pub static POWERS_OF_TEN: [u64; MAX_DIGITS + 1] = {
    let (mut powers, mut at) = ([1; MAX_DIGITS + 1], 1);
    while at <= MAX_DIGITS {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// A cell's text, and whatever follows it.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    window: &'a [u8; WINDOW],
    len: usize,
}

impl<'a> Cell<'a> {
    /// Drops the first and last byte of a cell that starts with a quote. If the last was not its closing
    /// quote, that one is still there, and nothing here reads it.
    #[inline(always)]
    pub fn new(padded: &'a [u8], span: Range<usize>, quote_code: u32) -> Self {
        let quotes = usize::from(u32::from(padded[span.start]) == quote_code);
        let window = padded[span.start + quotes..].first_chunk().expect("the text is padded");
        Self { window, len: (span.end - span.start).wrapping_sub(2 * quotes) }
    }

    /// All of it, unless it is too long to be read here.
    #[inline(always)]
    pub fn text(self) -> &'a [u8] {
        &self.window[..self.len.min(WINDOW)]
    }

    #[inline(always)]
    fn byte(self, at: usize) -> u8 {
        self.window[at % WINDOW]
    }

    /// `at` is below 32.
    #[inline(always)]
    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        *self.window[at % 32..].first_chunk().expect("the window has 32 more")
    }

    #[inline(always)]
    fn word(self, at: usize) -> u64 {
        u64::from_le_bytes(self.bytes(at))
    }

    /// From 1 to [`MAX_DIGITS`] of them.
    #[inline(always)]
    fn digits(self, at: usize, count: usize) -> Option<u64> {
        let eight = |before_end: usize| leading_digits(self.word(at + count - before_end), 8);
        match count {
            1..=8 => leading_digits(self.word(at), count),
            9..=16 => Some(leading_digits(self.word(at), count - 8)? * 100_000_000 + eight(8)?),
            17..=MAX_DIGITS => {
                let high = leading_digits(self.word(at), count - 16)? * 100_000_000 + eight(16)?;
                Some(high * 100_000_000 + eight(8)?)
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn any_above_nine(digits: u64) -> bool {
    (digits.wrapping_add((0x7f - 9) * EACH_BYTE) | digits) & (0x80 * EACH_BYTE) != 0
}

/// The number in the first `count` bytes of a word, from 1 to 8.
#[inline(always)]
fn leading_digits(word: u64, count: usize) -> Option<u64> {
    // Shifting the rest out leaves zeros in front.
    let digits = (word ^ (0x30 * EACH_BYTE)).wrapping_shl(64 - 8 * count as u32);
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (!any_above_nine(digits)).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// A number without a plus, an exponent, thousands or leading zeros.
#[derive(Debug, Clone, Copy)]
pub struct Plain {
    pub negative: bool,
    pub unscaled: u64,
    /// A lone zero before the mark does not count.
    pub whole_digits: usize,
    pub scale: usize,
}

#[inline(always)]
pub fn whole_number(cell: Cell) -> Option<Plain> {
    let negative = cell.byte(0) == b'-';
    let (start, count) = (usize::from(negative), cell.len.wrapping_sub(negative.into()));
    let (unscaled, is_zero) = (cell.digits(start, count)?, cell.byte(start) == b'0');
    let whole_digits = count - usize::from(is_zero);
    (!(is_zero & (cell.len > 1))).then_some(Plain { negative, unscaled, whole_digits, scale: 0 })
}

#[inline(always)]
pub fn number(cell: Cell, mark: u8) -> Option<Plain> {
    let negative = cell.byte(0) == b'-';
    let start = usize::from(negative);
    let marks = u8x16::from_array(cell.bytes(start)).simd_eq(u8x16::splat(mark)).to_bitmask();
    let count = marks.trailing_zeros() as usize;
    if marks == 0 || start + count >= cell.len {
        return whole_number(cell);
    }
    let (scale, is_zero) = (cell.len - start - count - 1, cell.byte(start) == b'0');
    let (whole, fraction) = (cell.digits(start, count)?, cell.digits(start + count + 1, scale)?);
    let whole_digits = count - usize::from(is_zero);
    if is_zero & (count > 1) || whole_digits + scale > MAX_DIGITS {
        return None;
    }
    Some(Plain { negative, unscaled: whole * POWERS_OF_TEN[scale] + fraction, whole_digits, scale })
}

impl Plain {
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let magnitude = i64::try_from(self.unscaled).ok()?;
        Some(if self.negative { -magnitude } else { magnitude })
    }

    #[inline(always)]
    pub fn decimal(self, precision: u8, scale: u8) -> Option<i128> {
        let zeros = usize::from(scale).checked_sub(self.scale)?;
        if self.whole_digits + usize::from(scale) > usize::from(precision).min(MAX_DIGITS) {
            return None;
        }
        let magnitude = i128::from(self.unscaled * POWERS_OF_TEN[zeros]);
        Some(if self.negative { -magnitude } else { magnitude })
    }

    #[inline(always)]
    pub fn float64(self) -> Option<f64> {
        static DIVISORS: [f64; MAX_DIGITS + 1] = {
            let (mut divisors, mut at) = ([0.0; MAX_DIGITS + 1], 0);
            while at <= MAX_DIGITS {
                divisors[at] = POWERS_OF_TEN[at] as f64;
                at += 1;
            }
            divisors
        };
        // Both operands are exact, so the division rounds once.
        let magnitude = if self.unscaled < 1 << 53 {
            self.unscaled as i64 as f64 / DIVISORS[self.scale]
        } else {
            long_quotient(self.unscaled, self.scale)?
        };
        Some(f64::from_bits(magnitude.to_bits() | u64::from(self.negative) << 63))
    }

    /// Whether a float64 prints as exactly the cell that this was read from, the mark aside.
    #[inline(always)]
    pub fn surely_survives_float(self, cell: Cell) -> bool {
        let prints_alike = |value: f64| {
            let (mut buffer, text) = (zmij::Buffer::new(), cell.text());
            let (printed, mark) = (buffer.format_finite(value).as_bytes(), text.len() - self.scale - 1);
            printed.len() == text.len()
                && printed[..mark] == text[..mark]
                && printed[mark + 1..] == text[mark + 1..]
        };
        self.whole_digits + self.scale <= FLOAT_DIGITS
            || self.scale > 0 && self.float64().is_some_and(prints_alike)
    }

    #[inline(always)]
    pub fn float32(self) -> Option<f32> {
        // Rounding twice goes wrong only from a float64 that lies halfway between two float32.
        self.float64().filter(|wide| wide.to_bits() & ((1 << 29) - 1) != 1 << 28).map(|wide| wide as f32)
    }
}

/// The nearest float to `unscaled / 10^scale`, by multiplying with a reciprocal of 64 bits.
#[inline(always)]
fn long_quotient(unscaled: u64, scale: usize) -> Option<f64> {
    /// Each is `2^exponent / 10^scale` rounded down, with its top bit set.
    static RECIPROCALS: [(u64, u32); MAX_DIGITS + 1] = {
        let (mut reciprocals, mut at) = ([(1 << 63, 63); MAX_DIGITS + 1], 1);
        while at <= MAX_DIGITS {
            let exponent = 64 + POWERS_OF_TEN[at].ilog2();
            reciprocals[at] = (((1_u128 << exponent) / POWERS_OF_TEN[at] as u128) as u64, exponent);
            at += 1;
        }
        reciprocals
    };
    let ((reciprocal, exponent), raised) = (RECIPROCALS[scale], unscaled.leading_zeros());
    let product = high_product(unscaled << raised, reciprocal);
    let dropped = 10 + (product >> 63) as u32;
    let (rest, half) = (product & ((1 << dropped) - 1), 1 << (dropped - 1));
    // The true product is less than 2 above this one, which decides the rounding unless it is next to a tie.
    if rest == half || rest == half - 1 {
        return None;
    }
    let mantissa = (product >> dropped) + u64::from(rest > half);
    let power = f64::from_bits(u64::from(1023 + 64 + dropped - raised - exponent) << 52);
    Some(mantissa as i64 as f64 * power)
}

/// WebAssembly has no wide multiplication, and calling the compiler's costs more than this.
#[inline(always)]
fn high_product(left: u64, right: u64) -> u64 {
    const LOW: u64 = u32::MAX as u64;
    let middle = (left >> 32) * (right & LOW) + (((left & LOW) * (right & LOW)) >> 32);
    let other_middle = (left & LOW) * (right >> 32) + (middle & LOW);
    (left >> 32) * (right >> 32) + (middle >> 32) + (other_middle >> 32)
}

/// `true` or `false` in any case.
#[inline(always)]
pub fn boolean(cell: Cell) -> Option<bool> {
    let lower = cell.word(0) | (0x20 * EACH_BYTE);
    let is_true = (cell.len == 4) & (lower as u32 == u32::from_le_bytes(*b"true"));
    let is_false = (cell.len == 5) & (lower << 24 == u64::from_le_bytes(*b"\0\0\0false"));
    (is_true | is_false).then_some(is_true)
}

/// Whether the byte is among the first `len` of a padded text.
#[inline(always)]
pub fn contains(padded: &[u8], len: usize, byte: u8) -> bool {
    let mut at = 0;
    loop {
        let lane = u8x16::from_array(*padded[at..].first_chunk().expect("the text is padded"));
        let found = lane.simd_eq(u8x16::splat(byte)).to_bitmask();
        if found != 0 || at + 16 >= len {
            return found != 0 && at + (found.trailing_zeros() as usize) < len;
        }
        at += 16;
    }
}
