//! Dates and times in a form that the user gives as a `strftime` pattern.

use jiff::civil::{self, DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};

use crate::Fault;
use crate::temporal::{Reading, Temporal};

#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    has_date: bool,
    /// The lengths of its runs of digits in which several parts touch.
    compact_runs: Vec<usize>,
}

impl Pattern {
    /// Writes a sample in the pattern and reads it back, so that a pattern which cannot work fails
    /// once, at the start, and not on every row.
    pub fn new(text: &str, temporal: Temporal) -> Result<Self, String> {
        let refuse = |fault: &str| {
            format!("the pattern {text:?} {fault}; write it as for strftime, such as \"%d/%m/%Y %H:%M:%S\"")
        };
        let unusable = |error: jiff::Error| refuse(&format!("cannot be used ({error})"));
        let sample = civil::date(2021, 11, 23).at(15, 47, 38, 0);
        let zoned = sample.to_zoned(TimeZone::UTC).map_err(unusable)?;
        let parsed =
            strtime::parse(text, strtime::format(text, &zoned).map_err(unusable)?).map_err(unusable)?;
        let pattern = Self {
            text: text.to_owned(),
            has_date: !matches!(temporal, Temporal::Time(_)),
            compact_runs: compact_runs(text),
        };
        let has_offset = parsed.offset().is_some() || parsed.timestamp().is_some();
        let has_clock = parsed.minute().is_some() || parsed.second().is_some();
        let fault = match pattern.wall_clock(&parsed) {
            _ if parsed.iana_time_zone().is_some() => {
                "names a time zone, where only an offset (%z) can be read"
            }
            _ if has_offset && !matches!(temporal, Temporal::Instant(_)) => {
                "has an offset from UTC, which the field's type cannot hold"
            }
            _ if !pattern.has_date
                && (parsed.year().is_some() || parsed.month().is_some() || parsed.day().is_some()) =>
            {
                "has a date, which a time cannot hold"
            }
            Ok(read) if pattern.has_date && read.date() != sample.date() => "does not give a whole date",
            Ok(_) if parsed.hour().is_some_and(|hour| hour != sample.hour()) => {
                "has a 12-hour clock without %p"
            }
            Ok(_) if parsed.hour().is_some() || (pattern.has_date && !has_clock) => return Ok(pattern),
            _ if pattern.has_date => "does not give a whole date, or gives only part of a time",
            _ => "does not give a time",
        };
        Err(refuse(fault))
    }

    fn wall_clock(&self, parsed: &BrokenDownTime) -> Result<DateTime, jiff::Error> {
        match parsed.timestamp() {
            Some(instant) => Ok(parsed.offset().unwrap_or(Offset::UTC).to_datetime(instant)),
            None if self.has_date => parsed.to_datetime(),
            None => Ok(civil::date(1970, 1, 1).to_datetime(parsed.to_time()?)),
        }
    }

    pub fn read(&self, text: &[u8]) -> Result<Reading, Fault> {
        let mismatch = |error| Fault::Pattern(format!("{:?}: {error}", self.text).into());
        let parsed = strtime::parse(&self.text, text).map_err(mismatch)?;
        let clock = self.wall_clock(&parsed).map_err(mismatch)?;
        if parsed.second() == Some(59) && self.has_leap_second(text) {
            return Err(Fault::NoSuchTime);
        }
        // jiff's %Y takes any number of digits, which would put 01/02/24 in the first century.
        if let Some(year @ ..1000) = parsed.year()
            && memchr::memmem::find(text, format!("{year:04}").as_bytes()).is_none()
        {
            return Err(Fault::ShortYear);
        }
        // jiff takes one digit for two, which would read 12345 by %H%M%S as 12:34:05.
        let mut runs = text.split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len);
        if let Some(digits) = self.compact_runs.iter().find(|&&digits| !runs.any(|run| run == digits)) {
            return Err(Fault::Pattern(
                format!("{:?}, which needs {digits} digits in a row", self.text).into(),
            ));
        }
        Ok(Reading {
            days: (clock.date().duration_since(civil::date(1970, 1, 1)).as_hours() / 24) as i32,
            seconds: clock.time().duration_since(Time::midnight()).as_secs() as u32,
            nanoseconds: clock.subsec_nanosecond() as u32,
            offset: parsed.offset().map(Offset::seconds),
            ..Reading::default()
        })
    }

    /// jiff reads second 60 as 59. A "60" in the text is the second if changing it changes the second.
    fn has_leap_second(&self, text: &[u8]) -> bool {
        memchr::memmem::find_iter(text, b"60").any(|at| {
            let mut changed = text.to_vec();
            changed[at] = b'0';
            strtime::parse(&self.text, changed).is_ok_and(|parsed| parsed.second() == Some(0))
        })
    }
}

/// Leaves out a run that touches a part of no fixed width.
fn compact_runs(pattern: &str) -> Vec<usize> {
    let (mut runs, mut parts, mut letters) = (Vec::new(), Vec::new(), pattern.chars().chain([' ']));
    while let Some(letter) = letters.next() {
        match (letter == '%').then(|| letters.next()).flatten() {
            Some('Y') => parts.push(Some(4)),
            Some('j') => parts.push(Some(3)),
            Some('y' | 'C' | 'm' | 'd' | 'H' | 'I' | 'M' | 'S') => parts.push(Some(2)),
            None | Some('.' | ':' | 'z' | 'b' | 'B' | 'p' | 'P') if !letter.is_ascii_digit() => {
                runs.extend(parts.iter().copied().sum::<Option<usize>>().filter(|_| parts.len() > 1));
                parts.clear();
            }
            _ => parts.push(None),
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use cofferdam_data::TimeUnit;

    use crate::{Temporal, TemporalFormat};

    #[test]
    fn parts_that_touch_need_all_their_digits() {
        let (time, instant) = (Temporal::Time(TimeUnit::Milli), Temporal::Instant(TimeUnit::Milli));
        for (temporal, pattern, whole, short) in [
            (time, "%H%M%S", "012345", "12345"),
            (time, "%H%M%S%.f", "012345.5", "12345.5"),
            (Temporal::Date, "%Y%m%d", "20240111", "2024111"),
            (instant, "%d/%m/%y %H%M%:z", "1/2/24 0123+01:00", "1/2/24 123+01:00"),
        ] {
            let format = TemporalFormat::new(temporal, Some(pattern)).unwrap();
            assert!(format.parse(whole.as_bytes()).is_ok(), "{whole}");
            assert!(format.parse(short.as_bytes()).is_err(), "{short}");
        }
    }
}
