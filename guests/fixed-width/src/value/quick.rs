//! Integers and booleans, read eight bytes at a time. `None` leaves the cell to a careful parser;
//! a value is always the one that the careful parser would give.

use crate::cell::Cell;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// The number in the first `count` bytes of a word, from 1 to 8.
#[inline(always)]
fn leading_digits(word: u64, count: usize) -> Option<u64> {
    // Shifting the rest out leaves zeros in front.
    let digits = (word ^ (0x30 * EACH_BYTE)).wrapping_shl(64 - 8 * count as u32);
    let above_nine = (digits.wrapping_add((0x7f - 9) * EACH_BYTE) | digits) & (0x80 * EACH_BYTE);
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (above_nine == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// A cell of 1 to 8 bytes, if all are digits.
#[inline(always)]
pub fn few_digits(cell: Cell) -> Option<u64> {
    leading_digits(cell.word(0), cell.len())
}

/// A cell of 9 to 16 bytes, if all are digits.
#[inline(always)]
pub fn many_digits(cell: Cell) -> Option<u64> {
    let count = ((cell.len() - 9) & 7) + 1;
    Some(leading_digits(cell.word(0), count)? * 100_000_000 + leading_digits(cell.word(count), 8)?)
}

/// Up to 16 digits, after a minus if there is one.
#[inline(always)]
pub fn integer(cell: Cell) -> Option<i64> {
    let negative = cell.block()[0] == b'-';
    let digits = cell.skip(negative.into());
    let magnitude = match digits.len() {
        1..=8 => few_digits(digits)? as i64,
        9..=16 => many_digits(digits)? as i64,
        _ => return None,
    };
    Some(if negative { -magnitude } else { magnitude })
}

/// Whether a cell of one byte means true, and whether it means anything.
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
    let meaning = MEANINGS[usize::from(cell.block()[0])];
    (meaning == TRUE, meaning != 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cell::with_cell;
    use crate::value;

    fn damaged(pattern: &'static str) -> impl Strategy<Value = Vec<u8>> {
        (pattern, any::<Option<(prop::sample::Index, u8)>>()).prop_map(|(text, damage)| {
            let mut bytes = text.into_bytes();
            if let Some((at, byte)) = damage {
                *at.get_mut(&mut bytes) = byte;
            }
            bytes
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn integers_agree_with_the_careful_parser(text in damaged("-?[0-9]{1,18}")) {
            let unsigned = text.strip_prefix(b"-").unwrap_or(&text);
            let is_usual = unsigned.len() <= 16 && unsigned.iter().all(u8::is_ascii_digit);
            prop_assert_eq!(with_cell(&text, integer), value::long(&text).ok().filter(|_| is_usual));
        }
    }

    #[test]
    fn booleans_agree_with_the_careful_parser() {
        for byte in 0..=u8::MAX {
            let (is_true, is_known) = with_cell(&[byte], boolean);
            assert_eq!(is_known.then_some(is_true), value::boolean(&[byte]).ok());
        }
    }
}
