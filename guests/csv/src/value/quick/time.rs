//! Dates and timestamps as ISO 8601 writes them.

use cofferdam_sdk::TimeUnit;
use cofferdam_spelling::temporal::{SECONDS_IN_DAY, days_since_1970};

use super::{Cell, POWERS_OF_TEN, any_above_nine};

/// In each byte, the number of two digits that starts there. The word must have the form's punctuation, and
/// digits where it has `0`.
#[inline(always)]
fn pairs(word: u64, form: [u8; 8], punctuation: u64) -> Option<[u8; 8]> {
    let digits = word ^ u64::from_le_bytes(form);
    (!any_above_nine(digits) & (digits & punctuation == 0))
        .then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

#[inline(always)]
fn leading_date(cell: Cell) -> Option<i32> {
    let [century, _, year, _, _, month, ..] = pairs(cell.word(0), *b"0000-00-", 0xff00_00ff_0000_0000)?;
    let [.., day, _] = pairs(cell.word(2), *b"00-00-00", 0x0000_ff00_00ff_0000)?;
    days_since_1970(u32::from(century) * 100 + u32::from(year), month.into(), day.into())
}

/// `2020-07-09`.
#[inline(always)]
pub fn date(cell: Cell) -> Option<i32> {
    if cell.len == 10 { leading_date(cell) } else { None }
}

#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    /// Since 1970, in UTC if it has an offset.
    pub seconds: i64,
    pub nanoseconds: u32,
    pub has_offset: bool,
}

/// `2020-07-09T09:59:59`, perhaps with a space, a fraction, and `Z` or `+02:00`.
#[inline(always)]
pub fn timestamp(cell: Cell) -> Option<Stamp> {
    if !(19..=35).contains(&cell.len) || !matches!(cell.byte(10), b'T' | b' ') {
        return None;
    }
    let [hour, _, _, minute, _, _, second, _] = pairs(cell.word(11), *b"00:00:00", 0x0000_ff00_00ff_0000)?;
    let (offset_bytes, offset) = match (cell.byte(cell.len - 6), cell.byte(cell.len - 1)) {
        (_, b'Z') => (1, 0),
        (sign @ (b'+' | b'-'), _) => {
            let [hours, _, _, minutes, ..] =
                pairs(cell.word(cell.len - 5) << 24 >> 24, *b"00:00\0\0\0", 0xff_0000)?;
            let seconds = seconds_of_day(hours, minutes, 0)?;
            (6, if sign == b'-' { -seconds } else { seconds })
        }
        _ => (0, 0),
    };
    let nanoseconds = match cell.len - offset_bytes {
        19 => 0,
        end @ 21..=29 if cell.byte(19) == b'.' => cell.digits(20, end - 20)? * POWERS_OF_TEN[29 - end],
        _ => return None,
    };
    let seconds = i64::from(leading_date(cell)?) * SECONDS_IN_DAY + seconds_of_day(hour, minute, second)?;
    Some(Stamp { seconds: seconds - offset, nanoseconds: nanoseconds as u32, has_offset: offset_bytes > 0 })
}

#[inline(always)]
fn seconds_of_day(hour: u8, minute: u8, second: u8) -> Option<i64> {
    let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    ((hour < 24) & (minute < 60) & (second < 60)).then_some(seconds)
}

impl Stamp {
    /// Nanoseconds in 64 bits reach a little further than this from 1970.
    pub const NANOSECOND_REACH: i64 = 9_223_372_035;

    #[inline(always)]
    pub fn ticks(self, unit: TimeUnit) -> Option<i64> {
        // Each arm divides by a constant.
        let count = |tick: u32| {
            let ticks = self.seconds * i64::from(1_000_000_000 / tick) + i64::from(self.nanoseconds / tick);
            self.nanoseconds.is_multiple_of(tick).then_some(ticks)
        };
        match unit {
            TimeUnit::Micro => count(1000),
            TimeUnit::Milli => count(1_000_000),
            TimeUnit::Second => count(1_000_000_000),
            TimeUnit::Nano if self.seconds.abs() <= Self::NANOSECOND_REACH => count(1),
            TimeUnit::Nano => None,
        }
    }
}
