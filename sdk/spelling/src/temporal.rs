//! Dates, times and timestamps.
//!
//! The built-in forms have their own parser: jiff's knows no `09.59.59`, and reads a leap second as
//! the second before it.

use cofferdam_data::{DataType, TimeUnit};

use crate::Fault;
use crate::pattern::Pattern;

pub const SECONDS_IN_DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Temporal {
    Date,
    Time(TimeUnit),
    /// In UTC, unless the text has an offset.
    Instant(TimeUnit),
    Local(TimeUnit),
}

/// What the text says, before it is held to the field's type.
#[derive(Debug, Default)]
pub struct Reading {
    /// Since 1970-01-01.
    pub days: i32,
    /// Since midnight.
    pub seconds: u32,
    pub nanoseconds: u32,
    /// Whether a digit past the ninth of the fraction is not zero.
    pub is_finer: bool,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
    /// How many bytes at the end of a built-in form spell the offset.
    pub offset_bytes: usize,
}

#[derive(Debug, Clone)]
pub struct TemporalFormat {
    pub temporal: Temporal,
    pattern: Option<Pattern>,
}

impl TemporalFormat {
    pub fn new(temporal: Temporal, pattern: Option<&str>) -> Result<Self, String> {
        Ok(Self { temporal, pattern: pattern.map(|pattern| Pattern::new(pattern, temporal)).transpose()? })
    }

    pub fn data_type(&self) -> DataType {
        match self.temporal {
            Temporal::Date => DataType::Date,
            Temporal::Time(unit) => DataType::Time(unit),
            Temporal::Instant(unit) => DataType::Timestamp(unit),
            Temporal::Local(unit) => DataType::LocalTimestamp(unit),
        }
    }

    /// Days for a date, else the type's unit.
    pub fn parse(&self, text: &[u8]) -> Result<i64, Fault> {
        self.value(match &self.pattern {
            Some(pattern) => pattern.read(text)?,
            None => read(text, self.temporal)?,
        })
    }

    /// If there is no pattern, the value, and the length of the text without its offset.
    pub fn parse_built_in(&self, text: &[u8]) -> Option<(i64, usize)> {
        if self.pattern.is_some() {
            return None;
        }
        let reading = read(text, self.temporal).ok()?;
        let clock_bytes = text.len() - reading.offset_bytes;
        Some((self.value(reading).ok()?, clock_bytes))
    }

    fn value(
        &self,
        Reading { days, seconds, nanoseconds, is_finer, offset, .. }: Reading,
    ) -> Result<i64, Fault> {
        let unit = match self.temporal {
            Temporal::Instant(unit) => unit,
            _ if offset.is_some() => return Err(Fault::Offset),
            Temporal::Date if (seconds, nanoseconds) != (0, 0) => return Err(Fault::TimeInDate),
            Temporal::Date => return Ok(days.into()),
            Temporal::Time(unit) | Temporal::Local(unit) => unit,
        };
        let per_second = unit.per_second();
        let tick = 1_000_000_000 / per_second as u32;
        if is_finer || !nanoseconds.is_multiple_of(tick) {
            return Err(Fault::TooFine(unit.digits()));
        }
        let seconds = i64::from(days) * SECONDS_IN_DAY + i64::from(seconds) - i64::from(offset.unwrap_or(0));
        let ticks = i128::from(seconds) * i128::from(per_second) + i128::from(nanoseconds / tick);
        i64::try_from(ticks).map_err(|_| Fault::TimestampRange)
    }
}

/// `None` for a day that does not exist. The year is at most 9999.
#[inline(always)]
pub fn days_since_1970(year: u32, month: u32, day: u32) -> Option<i32> {
    // Counting from March puts the leap day at the end of the year.
    const LENGTH_AND_DAYS_SINCE_MARCH: [(u16, u16); 12] = [
        (31, 306),
        (28, 337),
        (31, 0),
        (30, 31),
        (31, 61),
        (30, 92),
        (31, 122),
        (31, 153),
        (30, 184),
        (31, 214),
        (30, 245),
        (31, 275),
    ];
    const FROM_MARCH_OF_MINUS_400_TO_1970: i32 = 719_468 + 146_097;
    let &(length, since_march) = LENGTH_AND_DAYS_SINCE_MARCH.get(month.wrapping_sub(1) as usize)?;
    if day.wrapping_sub(1) >= length.into() {
        std::hint::cold_path();
        let is_leap_year = year.is_multiple_of(if year.is_multiple_of(100) { 400 } else { 4 });
        if (month, day) != (2, 29) || !is_leap_year {
            return None;
        }
    }
    let years = year + 400 - u32::from(month <= 2);
    let centuries = years / 100;
    let days = years * 365 + years / 4 - centuries + centuries / 4 + u32::from(since_march) + day - 1;
    Some(days as i32 - FROM_MARCH_OF_MINUS_400_TO_1970)
}

fn seconds_since_midnight(hour: u32, minute: u32, second: u32) -> Option<u32> {
    (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)
}

fn read(text: &[u8], temporal: Temporal) -> Result<Reading, Fault> {
    let (mut scanner, mut reading) = (Scanner(text), Reading::default());
    let (parts, expected) = match temporal {
        Temporal::Date => (scanner.date().map(|date| (date, [0; 3])), "a date such as 2020-07-09"),
        Temporal::Time(_) => {
            (scanner.time(&mut reading).map(|time| ([1970, 1, 1], time)), "a time such as 09:59:59.993")
        }
        Temporal::Instant(_) | Temporal::Local(_) => (
            scanner.timestamp(&mut reading),
            "a timestamp such as 2020-07-09-09.59.59.993 or 2020-07-09T09:59:59Z",
        ),
    };
    let ([year, month, day], [hour, minute, second]) =
        parts.filter(|_| scanner.0.is_empty()).ok_or(Fault::NotTemporal(expected))?;
    reading.days = days_since_1970(year, month, day).ok_or(Fault::NoSuchDay)?;
    reading.seconds = seconds_since_midnight(hour, minute, second).ok_or(Fault::NoSuchTime)?;
    Ok(reading)
}

/// The text that is left.
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline(always)]
    fn take_if(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| wanted(**first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<u32> {
        self.take_if(|byte| byte.is_ascii_digit()).map(|digit| u32::from(digit - b'0'))
    }

    #[inline(always)]
    fn pair(&mut self) -> Option<u32> {
        Some(self.digit()? * 10 + self.digit()?)
    }

    fn date(&mut self) -> Option<[u32; 3]> {
        let year = self.pair()? * 100 + self.pair()?;
        let (dash, month) = (self.take_if(|byte| byte == b'-'), self.pair()?);
        (self.take_if(|byte| byte == b'-') == dash).then_some([year, month, self.pair()?])
    }

    fn time(&mut self, reading: &mut Reading) -> Option<[u32; 3]> {
        let is_separator = |byte| matches!(byte, b':' | b'.');
        let (hour, separator, minute) = (self.pair()?, self.take_if(is_separator), self.pair()?);
        let time = match (separator, self.take_if(is_separator)) {
            (first, second) if first == second => [hour, minute, self.pair()?],
            // Without the colon, four digits could as well be minutes and seconds, or a number.
            (Some(b':'), None) => return Some([hour, minute, 0]),
            _ => return None,
        };
        if self.take_if(|byte| matches!(byte, b'.' | b',')).is_some() {
            let mut weight = 100_000_000;
            reading.nanoseconds = self.digit()? * weight;
            while let Some(digit) = self.digit() {
                weight /= 10;
                reading.nanoseconds += digit * weight;
                reading.is_finer |= weight == 0 && digit != 0;
            }
        }
        Some(time)
    }

    fn timestamp(&mut self, reading: &mut Reading) -> Option<([u32; 3], [u32; 3])> {
        let date = self.date()?;
        self.take_if(|byte| matches!(byte, b'T' | b't' | b' ' | b'-'));
        let time = self.time(reading)?;
        if !self.0.is_empty() {
            reading.offset_bytes = self.0.len();
            self.take_if(|byte| byte == b' ');
            reading.offset = Some(self.offset()?);
        }
        Some((date, time))
    }

    fn offset(&mut self) -> Option<i32> {
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            self.0 = &[];
            return Some(0);
        }
        let (sign, hours) = (self.take_if(|byte| matches!(byte, b'+' | b'-'))?, self.pair()?);
        let has_minutes = self.take_if(|byte| byte == b':').is_some() || !self.0.is_empty();
        let seconds = seconds_since_midnight(hours, if has_minutes { self.pair()? } else { 0 }, 0)? as i32;
        Some(if sign == b'-' { -seconds } else { seconds })
    }
}

#[cfg(test)]
mod tests {
    use super::days_since_1970;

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
