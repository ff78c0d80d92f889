//! The commonest spellings, read eight bytes at a time. `None` leaves the cell to a careful parser;
//! a value is always the one that the careful parser would give.

use cofferdam_sdk::TimeUnit;

use super::temporal::{SECONDS_IN_DAY, days_since_1970, seconds_since_midnight};
use crate::cell::Cell;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [u32; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

/// What a word must look like: `0` for any digit, `?` for any byte, and else that very byte.
struct Template {
    bytes: u64,
    /// Added to a byte's difference from the template, it reaches 0x80 if that is too great.
    headroom: u64,
    checked: u64,
}

impl Template {
    const DIGITS: Self = Self::new(b"00000000");

    const fn new(text: &[u8; 8]) -> Self {
        let (mut headroom, mut checked, mut at) = ([0; 8], [0; 8], 0);
        while at < 8 {
            headroom[at] = if text[at] == b'0' { 0x7f - 9 } else { 0x7f };
            checked[at] = if text[at] == b'?' { 0 } else { 0xff };
            at += 1;
        }
        Self {
            bytes: u64::from_le_bytes(*text),
            headroom: u64::from_le_bytes(headroom),
            checked: u64::from_le_bytes(checked),
        }
    }

    /// The value of each digit, and zero in the other bytes.
    #[inline(always)]
    fn difference(&self, word: u64) -> u64 {
        (word ^ self.bytes) & self.checked
    }

    /// Zero if a word with this difference fits.
    #[inline(always)]
    fn misfits(&self, difference: u64) -> u64 {
        (difference.wrapping_add(self.headroom) | difference) & (0x80 * EACH_BYTE)
    }
}

/// Makes each byte the two-digit number that starts there.
#[inline(always)]
fn pairs(digits: u64) -> u64 {
    digits.wrapping_mul(10).wrapping_add(digits >> 8)
}

#[inline(always)]
fn byte(word: u64, at: u32) -> u32 {
    u32::from((word >> (8 * at)) as u8)
}

/// The number in the first `count` bytes of a word, from 1 to 8.
#[inline(always)]
fn leading_digits(word: u64, count: usize) -> Option<u64> {
    // Shifting the rest out leaves zeros in front.
    let digits = Template::DIGITS.difference(word).wrapping_shl(64 - 8 * count as u32);
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (Template::DIGITS.misfits(digits) == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// A cell of 1 to 16 digits and nothing else.
#[inline(always)]
pub fn digits(cell: Cell) -> Option<u64> {
    match cell.len() {
        count @ 1..=8 => leading_digits(cell.word(0), count),
        count @ 9..=16 => {
            let high = leading_digits(cell.word(0), count - 8)?;
            Some(high * 100_000_000 + leading_digits(cell.word(count - 8), 8)?)
        }
        _ => None,
    }
}

/// As [`digits`], after a minus if there is one.
#[inline(always)]
pub fn integer(cell: Cell) -> Option<i64> {
    let negative = cell.block()[0] == b'-';
    let magnitude = digits(cell.skip(negative.into()))? as i64;
    Some(if negative { -magnitude } else { magnitude })
}

/// Whether the cell is one letter or digit for true, and whether it is one for either value.
#[inline(always)]
pub fn boolean(cell: Cell) -> (bool, bool) {
    const TRUE: u8 = 3;
    const FALSE: u8 = 2;
    static MEANINGS: [u8; 256] = {
        let (mut meanings, mut byte) = ([0; 256], 0);
        while byte < 256 {
            meanings[byte] = match (byte as u8).to_ascii_uppercase() {
                b'J' | b'Y' | b'T' | b'1' => TRUE,
                b'N' | b'F' | b'0' => FALSE,
                _ => 0,
            };
            byte += 1;
        }
        meanings
    };
    let meaning = if cell.len() == 1 { MEANINGS[usize::from(cell.block()[0])] } else { 0 };
    (meaning == TRUE, meaning != 0)
}

/// A cell that `2020-07-09-09.59.59` or `2020-07-09T09:59:59` fills, with or without a fraction.
#[inline(always)]
pub fn timestamp(cell: Cell, unit: TimeUnit) -> Option<i64> {
    const DATE: Template = Template::new(b"0000-00-");
    const DAY_AND_MINUTE: Template = Template::new(b"00?00?00");
    const SECOND: Template = Template::new(b"?00?????");

    let (text, unit_digits) = (cell.block(), unit.digits() as usize);
    let fraction = match cell.len().wrapping_sub(20) {
        usize::MAX => 0,
        count @ 1..=9 if count <= unit_digits && text[19] == b'.' => {
            digits(cell.skip(20))? * u64::from(POWERS_OF_TEN[unit_digits - count])
        }
        _ => return None,
    };
    let date = DATE.difference(cell.word(0));
    let middle = DAY_AND_MINUTE.difference(cell.word(8));
    let second = SECOND.difference(cell.word(16));
    let is_separated =
        matches!((text[10], text[13], text[16]), (b'-', b'.', b'.') | (b'T' | b' ', b':', b':'));
    if DATE.misfits(date) | DAY_AND_MINUTE.misfits(middle) | SECOND.misfits(second) != 0 || !is_separated {
        return None;
    }
    let (date, middle, second) = (pairs(date), pairs(middle), pairs(second));
    let year = byte(date, 0) * 100 + byte(date, 2);
    if unit == TimeUnit::Nano && !(1678..2262).contains(&year) {
        return None;
    }
    let days = days_since_1970(year, byte(date, 5), byte(middle, 0))?;
    let seconds = seconds_since_midnight(byte(middle, 3), byte(middle, 6), byte(second, 1))?;
    let seconds = i64::from(days) * SECONDS_IN_DAY + i64::from(seconds);
    Some(seconds * i64::from(POWERS_OF_TEN[unit_digits]) + fraction as i64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cell::BLOCK;
    use crate::value::{self, Temporal, TemporalFormat};

    /// Digits follow the cell, as they do when the next field is a number.
    fn with_cell<T>(text: &[u8], read: impl Fn(Cell) -> T) -> T {
        read(Cell::new(&[text, &[b'7'; BLOCK]].concat(), text.len()).unwrap())
    }

    fn damaged(pattern: &'static str) -> impl Strategy<Value = Vec<u8>> {
        (pattern, any::<Option<(prop::sample::Index, u8)>>()).prop_map(|(text, damage)| {
            let mut bytes = text.into_bytes();
            if let Some((at, byte)) = damage {
                *at.get_mut(&mut bytes) = byte;
            }
            bytes
        })
    }

    fn units() -> impl Strategy<Value = TimeUnit> {
        prop::sample::select(&[TimeUnit::Milli, TimeUnit::Micro, TimeUnit::Nano][..])
    }

    fn careful_timestamp(text: &[u8], unit: TimeUnit) -> Option<i64> {
        TemporalFormat::new(Temporal::Instant(unit), None).unwrap().parse(text).ok()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn integers_agree_with_the_careful_parser(text in damaged("-?[0-9]{1,18}")) {
            let unsigned = text.strip_prefix(b"-").unwrap_or(&text);
            let is_usual = unsigned.len() <= 16 && unsigned.iter().all(u8::is_ascii_digit);
            prop_assert_eq!(with_cell(&text, integer), value::long(&text).ok().filter(|_| is_usual));
        }

        #[test]
        fn timestamps_agree_with_the_careful_parser(
            text in damaged("[0-2][0-9]{3}-[01][0-9]-[0-3][0-9](-[0-2][0-9](\\.[0-6][0-9]){2}|[T ][0-2][0-9](:[0-6][0-9]){2})(\\.[0-9]{0,10})?"),
            unit in units(),
        ) {
            if let Some(quick) = with_cell(&text, |cell| timestamp(cell, unit)) {
                prop_assert_eq!(Some(quick), careful_timestamp(&text, unit));
            }
        }

        #[test]
        fn usual_timestamps_are_read_quickly(
            text in "(19|20)[0-9]{2}-0[1-9]-[12][0-8](-1[0-9](\\.[0-5][0-9]){2}|[T ]1[0-9](:[0-5][0-9]){2})(\\.[0-9]{1,3})?",
            unit in units(),
        ) {
            let quick = with_cell(text.as_bytes(), |cell| timestamp(cell, unit));
            prop_assert_eq!(quick, Some(careful_timestamp(text.as_bytes(), unit).unwrap()));
        }
    }

    #[test]
    fn booleans_agree_with_the_careful_parser() {
        for byte in 0..=u8::MAX {
            let (is_true, is_known) = with_cell(&[byte], boolean);
            assert_eq!(is_known.then_some(is_true), value::boolean(&[byte]).ok());
        }
    }

    #[test]
    fn days_agree_with_jiff() {
        let epoch = jiff::civil::date(1970, 1, 1);
        for (year, month) in (0..=9999).flat_map(|year| (0..=13).map(move |month| (year, month))) {
            for day in [0, 1, 28, 29, 30, 31, 32] {
                let date = jiff::civil::Date::new(year, month, day).ok();
                let expected = date.map(|date| (date.duration_since(epoch).as_hours() / 24) as i32);
                assert_eq!(days_since_1970(year as u32, month as u32, day as u32), expected, "{date:?}");
            }
        }
    }
}
