//! Where `positions set` moves to, and where a replay begins and ends.

use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::transport::replay::Window;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    Offset(u64),
    /// The first record stamped at or after it.
    Time(SystemTime),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let target = match text.trim() {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            text => text.parse().map(Self::Offset).ok().or_else(|| parse_time(text).map(Self::Time)),
        };
        target.ok_or(
            "expected `earliest`, `latest`, an offset, a date in UTC (2026-03-01), a time with its zone \
             (2026-03-01T09:30:00Z or 2026-03-01T09:30:00+01:00), or an age (\"2h ago\")",
        )
    }
}

impl Window {
    /// Of all topics. `to` is the first to be left out. `None` if nothing can lie in it.
    pub fn between(from: Option<Target>, to: Option<Target>) -> Option<Self> {
        let (mut offsets, mut times) = (0..u64::MAX, None);
        match from {
            Some(Target::Offset(offset)) => offsets.start = offset,
            Some(Target::Time(time)) => times.get_or_insert(i64::MIN..i64::MAX).start = millis(time),
            Some(Target::Latest) => offsets.start = u64::MAX,
            Some(Target::Earliest) | None => {}
        }
        match to {
            Some(Target::Offset(offset)) => offsets.end = offset,
            Some(Target::Time(time)) => times.get_or_insert(i64::MIN..i64::MAX).end = millis(time),
            Some(Target::Earliest) => offsets.end = 0,
            Some(Target::Latest) | None => {}
        }
        let is_empty = offsets.is_empty() || times.as_ref().is_some_and(Range::is_empty);
        (!is_empty).then_some(Self { topics: Vec::new(), partitions: Vec::new(), offsets, times })
    }
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos()
        .div_ceil(1_000_000)
        .try_into()
        .unwrap_or(i64::MAX)
}

/// A time of day needs its zone: a guess that is an hour out would skip or repeat an hour's records.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    if let Some(age) = text.strip_suffix("ago") {
        return SystemTime::now().checked_sub(humantime::parse_duration(age.trim_end()).ok()?);
    }
    let in_utc = |local: &str| humantime::parse_rfc3339(&(local.replacen([' ', 't'], "T", 1) + "Z")).ok();
    if text.len() == "2026-03-01".len() {
        return in_utc(&format!("{text}T00:00:00"));
    }
    if let Some(local) = text.strip_suffix(['Z', 'z']) {
        return in_utc(local);
    }
    let (local, zone) = text.split_at_checked(text.rfind(['+', '-'])?)?;
    let part = |digits: &str, below: u64| {
        digits.parse::<u64>().ok().filter(|&part| digits.len() == 2 && part < below)
    };
    let (hours, minutes) = zone[1..].split_once(':')?;
    let ahead = Duration::from_secs(part(hours, 24)? * 3600 + part(minutes, 60)? * 60);
    match zone.starts_with('+') {
        true => in_utc(local)?.checked_sub(ahead),
        false => in_utc(local)?.checked_add(ahead),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_instant_has_many_spellings() {
        let instant = Target::Time(SystemTime::UNIX_EPOCH + Duration::from_secs(1_772_323_200));
        for text in [
            "2026-03-01",
            "2026-03-01T00:00:00Z",
            "2026-03-01 00:00:00.000z",
            "2026-03-01T05:30:00+05:30",
            "2026-02-28T16:00:00-08:00",
        ] {
            assert_eq!(text.parse(), Ok(instant), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in ["2026-03-01T09:30:00", "2026-02-30", "-1", "2h", "ago", "", "åååååå+01:00", "1.5"]
        {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
