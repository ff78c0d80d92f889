//! The dates and timestamps that the shared parser is too slow for, or does not reach.

use std::num::NonZeroUsize;

use cofferdam_sdk::{Column, DataType, TimeUnit};
use cofferdam_spelling::Scalar;
use cofferdam_spelling::temporal::{SECONDS_IN_DAY, days_since_1970};

use crate::syntax::{POWERS_OF_TEN, Text, digits};

/// Eight bytes that follow `form`, in which `0` is any digit and `?` any byte. Each digit's place holds the
/// number that it makes with the next digit.
#[inline(always)]
fn pairs(text: Text, at: usize, form: &[u8; 8]) -> Option<[u8; 8]> {
    let lanes = |digit: u8, any: u8, fixed: u8| {
        let lane = |index: usize| match form[index] {
            b'0' => digit,
            b'?' => any,
            _ => fixed,
        };
        u64::from_le_bytes([lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)])
    };
    let word = (text.word(at) ^ u64::from_le_bytes(*form)) & lanes(0xff, 0, 0xff);
    // The sum reaches a byte's top bit from a digit over 9, and from a fixed byte that differs.
    let faults = (word.wrapping_add(lanes(0x76, 0, 0x7f)) | word) & lanes(0x80, 0, 0x80);
    (faults == 0).then(|| (word * 10 + (word >> 8)).to_le_bytes())
}

/// Reads RFC 3339 in quotes. `None` leaves the value, sound or not, to the shared parser.
#[inline(never)]
pub fn push_iso(text: Text, at: usize, data_type: DataType, column: &mut Column) -> Option<NonZeroUsize> {
    let [_, century, _, year, _, _, month, _] = pairs(text, at, b"\"0000-00")?;
    let [_, day, ..] = pairs(text, at + 8, b"-00?????")?;
    let year = u32::from(century) * 100 + u32::from(year);
    let days = days_since_1970(year, month.into(), day.into())?;
    let (unit, is_local) = match (data_type, text.byte(at + 11)) {
        (DataType::Date, b'"') => {
            column.push(days);
            return NonZeroUsize::new(at + 12);
        }
        (DataType::Timestamp(unit), b'T' | b' ') => (unit, false),
        (DataType::LocalTimestamp(unit), b'T' | b' ') => (unit, true),
        _ => return None,
    };
    let [hour @ ..24, _, _, minute @ ..60, _, _, second @ ..60, _] = pairs(text, at + 12, b"00:00:00")?
    else {
        return None;
    };
    if unit == TimeUnit::Nano && !(1678..2262).contains(&year) {
        return None;
    }
    let (mut at, mut ticks, unit_digits) = (at + 20, 0, unit.digits() as usize);
    if text.byte(at) == b'.' {
        let (fraction, count @ 1..) = digits(text, at + 1, 0) else { return None };
        ticks = fraction * POWERS_OF_TEN[unit_digits.checked_sub(count)?];
        at += 1 + count;
    }
    let (minutes_east, end) = match text.byte(at) {
        b'"' => (0, at + 1),
        _ if is_local => return None,
        b'Z' => (0, text.after(at, b"Z\"")?),
        sign @ (b'+' | b'-') => {
            let [_, hours @ ..24, _, _, minutes @ ..60, ..] = pairs(text, at, b"?00:00\"?")? else {
                return None;
            };
            let minutes = i64::from(hours) * 60 + i64::from(minutes);
            (if sign == b'-' { -minutes } else { minutes }, at + 7)
        }
        _ => return None,
    };
    let minutes = i64::from(hour) * 60 + i64::from(minute) - minutes_east;
    let seconds = i64::from(days) * SECONDS_IN_DAY + minutes * 60 + i64::from(second);
    column.push(seconds * POWERS_OF_TEN[unit_digits] as i64 + ticks as i64);
    NonZeroUsize::new(end)
}

/// Reads a value whose year has a sign, as one before 0 or after 9999 is printed. The calendar repeats every
/// 400 years, so it is read in a year near 2000, and moved.
pub fn push_far_year(text: &[u8], data_type: DataType, scalar: &Scalar, column: &mut Column) -> Option<()> {
    const DAYS_IN_CYCLE: i128 = 146_097;
    let per_day = match data_type {
        DataType::Date => 1,
        DataType::Timestamp(unit) | DataType::LocalTimestamp(unit) => SECONDS_IN_DAY * unit.per_second(),
        _ => return None,
    };
    let [b'+' | b'-', unsigned @ ..] = text else { return None };
    let length = unsigned.iter().position(|&byte| byte == b'-').filter(|length| (4..=12).contains(length))?;
    let year: i64 = str::from_utf8(&text[..=length]).ok()?.parse().ok()?;
    let near = [(1800 + (year - 1800).rem_euclid(400)).to_string().as_bytes(), &unsigned[length..]].concat();
    let mut read = Column::default();
    scalar.push(&near, &mut read).ok()?;
    let moved = i128::from((year - 1800).div_euclid(400)) * DAYS_IN_CYCLE * i128::from(per_day);
    match data_type {
        DataType::Date => column.push(i32::try_from(i128::from(read.get::<i32>(0)) + moved).ok()?),
        _ => column.push(i64::try_from(i128::from(read.get::<i64>(0)) + moved).ok()?),
    }
    Some(())
}
