//! The numbers that most data holds: at most 19 digits, and no exponent.

use super::Text;

pub const POWERS_OF_TEN: [u64; 20] = {
    let (mut powers, mut exponent) = ([1; 20], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};
/// A float64 holds every integer up to this.
const EXACT_IN_FLOAT: u64 = 1 << 53;
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// Appends up to eight digits to `sum`, and says how many there were.
#[inline(always)]
fn eight_digits(text: Text, at: usize, sum: u64) -> (u64, usize) {
    let word = text.word(at) ^ (EACH_BYTE * 0x30);
    let others = (word.wrapping_add(EACH_BYTE * 0x76) | word) & (EACH_BYTE * 0x80);
    let count = others.trailing_zeros() as usize / 8;
    if count == 0 {
        return (sum, 0);
    }
    // Each step joins neighbours: into pairs, into fours, and into one number.
    let word = word << (64 - 8 * count);
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    let value = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
    (sum.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(value), count)
}

/// Appends up to 24 digits to `sum`, which wraps, and says how many there were. It has no loop, since each
/// turn of one checks the deadline.
#[inline(always)]
pub fn digits(text: Text, at: usize, sum: u64) -> (u64, usize) {
    let (sum, count) = eight_digits(text, at, sum);
    if count < 8 {
        return (sum, count);
    }
    let (sum, count) = eight_digits(text, at + 8, sum);
    if count < 8 {
        return (sum, 8 + count);
    }
    let (sum, count) = eight_digits(text, at + 16, sum);
    (sum, 16 + count)
}

#[derive(Clone, Copy)]
pub struct Plain {
    pub is_negative: bool,
    /// All the digits, without the point.
    pub mantissa: u64,
    /// Digits before the point. A lone zero is none.
    pub whole: usize,
    /// Digits after the point.
    pub places: usize,
    pub end: usize,
}

/// The float nearest to a number, and how far off it is. The distances share a unit that makes them whole.
struct Nearest {
    float: f64,
    /// The number less the float.
    error: i64,
    /// From one float to the next.
    spacing: i64,
    /// A one in the number's last digit.
    last_digit: i64,
}

impl Plain {
    /// `None` for any other number, and for what is no number.
    #[inline(always)]
    pub fn read(text: Text, at: usize) -> Option<Self> {
        let is_negative = text.byte(at) == b'-';
        let start = at + usize::from(is_negative);
        let (mut mantissa, count) = digits(text, start, 0);
        let is_zero = text.byte(start) == b'0';
        if count == 0 || (is_zero && count > 1) {
            return None;
        }
        let (whole, mut places, mut end) = (count - usize::from(is_zero), 0, start + count);
        if text.byte(end) == b'.' {
            (mantissa, places) = digits(text, end + 1, mantissa);
            if places == 0 {
                return None;
            }
            end += 1 + places;
        }
        let is_plain = whole + places <= 19 && text.byte(end) | 0x20 != b'e';
        is_plain.then_some(Self { is_negative, mantissa, whole, places, end })
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let magnitude = i64::try_from(self.mantissa).ok().filter(|_| self.places == 0)?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// The nearest float64, where that is quick to find. Never one that differs from an integer.
    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        let magnitude = match self.mantissa {
            // Both operands are exact, so the division rounds once.
            ..=EXACT_IN_FLOAT => self.mantissa as i64 as f64 / self.divisor(),
            _ => self.nearest()?.float,
        };
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// Whether the nearest float64 surely prints as this number.
    #[inline(always)]
    pub fn is_surely_a_float(self) -> bool {
        if self.mantissa < POWERS_OF_TEN[15] {
            return true;
        }
        let Some(Nearest { error, spacing, last_digit, .. }) = self.nearest() else { return false };
        // No number of as many digits is closer to the float, and none of fewer digits rounds to it.
        let below = error - (self.mantissa % 10) as i64 * last_digit;
        let above = below + 10 * last_digit;
        2 * error.abs() < last_digit && 2 * below.abs().min(above.abs()) > spacing
    }

    #[inline(always)]
    fn divisor(self) -> f64 {
        const DIVISORS: [f64; 20] = [
            1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17,
            1e18, 1e19,
        ];
        DIVISORS[self.places]
    }

    /// Divides as floats, which is off by two floats at most, and then measures the error in integers. The
    /// error is small, so products that wrap still give it exactly, and WebAssembly needs no 128 bits.
    #[inline(always)]
    fn nearest(self) -> Option<Nearest> {
        const HIDDEN_BIT: u64 = 1 << 52;
        let guess = (self.mantissa as f64 / self.divisor()).to_bits();
        let (fraction, shift) = (guess % HIDDEN_BIT, 1075 - (guess >> 52) as i32 - self.places as i32);
        // At a power of two, the spacing changes.
        if !(0..58).contains(&shift) || !(4..HIDDEN_BIT - 4).contains(&fraction) {
            return None;
        }
        let power_of_five = POWERS_OF_TEN[self.places] >> self.places;
        let error =
            (self.mantissa << shift).wrapping_sub((HIDDEN_BIT | fraction).wrapping_mul(power_of_five));
        let (error, spacing) = (error as i64, power_of_five as i64);
        let step = i64::from(2 * error > spacing) - i64::from(2 * error < -spacing);
        let (float, error) = (f64::from_bits(guess.wrapping_add_signed(step)), error - step * spacing);
        (2 * error.abs() < spacing).then_some(Nearest { float, error, spacing, last_digit: 1 << shift })
    }
}
