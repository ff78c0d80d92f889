//! Lengths of time, in which months and days are not a fixed number of seconds.

use std::fmt;

use super::calendar::Date;
use super::format::clock;
use super::parse::Cursor;
use super::{DAY, HOUR, MINUTE, Part, SECOND};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub fn checked(months: i128, days: i128, micros: i128) -> Option<Self> {
        Some(Self {
            months: months.try_into().ok()?,
            days: days.try_into().ok()?,
            micros: micros.try_into().ok()?,
        })
    }

    pub fn from_bits(bits: i128) -> Self {
        Self { months: bits as i32, days: (bits >> 32) as i32, micros: (bits >> 64) as i64 }
    }

    pub fn to_bits(self) -> i128 {
        i128::from(self.months as u32) | i128::from(self.days as u32) << 32 | i128::from(self.micros) << 64
    }

    pub fn parts(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// In microseconds, at 30 days a month.
    pub fn span(self) -> i128 {
        let [months, days, micros] = self.parts();
        (months * 30 + days) * i128::from(DAY) + micros
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let (a, b) = (self.parts(), other.parts());
        Self::checked(a[0] + b[0], a[1] + b[1], a[2] + b[2])
    }

    pub fn times(self, factor: i64) -> Option<Self> {
        let [months, days, micros] = self.parts().map(|part| part * i128::from(factor));
        Self::checked(months, days, micros)
    }

    /// Applies `scale` to each part. A fraction of a month becomes days, and one of a day becomes time.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Option<Self> {
        let to_micro = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let [months, days, micros] = self.parts().map(|part| scale(part as f64));
        if !(months + days + micros).is_finite() || months.abs().max(days.abs()).max(micros.abs()) > 1e19 {
            return None;
        }
        let spilled = to_micro(months.fract() * 30.0);
        let seconds = to_micro((days.fract() + spilled.fract()) * 86_400.0);
        let days = days as i128 + spilled as i128 + (seconds / 86_400.0) as i128;
        Self::checked(months as i128, days, (micros + seconds % 86_400.0 * 1e6).round_ties_even() as i128)
    }

    /// Adds it to a timestamp in microseconds.
    pub fn after(self, timestamp: i64) -> i128 {
        let mut days = timestamp.div_euclid(DAY);
        if self.months != 0 {
            days = Date::of(days).plus_months(self.months.into()).days();
        }
        let time = i128::from(timestamp.rem_euclid(DAY)) + i128::from(self.micros);
        i128::from(days + i64::from(self.days)) * i128::from(DAY) + time
    }

    /// Reads `1 year 2.5 days 03:00:00 ago` and the like.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut cursor, mut total) = (Cursor(text.trim_ascii()), None::<Self>);
        while !cursor.0.is_empty() {
            if cursor.0.eq_ignore_ascii_case("ago") {
                return total?.times(-1);
            }
            let sign = if cursor.eat("-") { -1 } else { 1 };
            let count = cursor.number(1, 18)?;
            let term = if cursor.eat(":") {
                let minutes = cursor.number(1, 2).filter(|minutes| *minutes < 60)?;
                let seconds =
                    if cursor.eat(":") { cursor.number(1, 2).filter(|seconds| *seconds < 60)? } else { 0 };
                let rest = minutes * MINUTE + seconds * SECOND + cursor.nanos() / 1000;
                Self { micros: count.checked_mul(HOUR)?.checked_add(rest)?, ..Self::default() }
            } else {
                let fraction = cursor.nanos() as f64 / 1e9;
                cursor.spaces();
                let unit = match cursor.word() {
                    "" if total.is_none() && cursor.0.is_empty() => Part::Second,
                    word => Part::named(word)?,
                };
                let mut rest = unit.length()?.scaled(|part| part * fraction)?;
                match unit {
                    Part::Month | Part::Quarter => rest.micros = 0,
                    _ if unit.length()?.months > 0 => (rest.days, rest.micros) = (0, 0),
                    _ => {}
                }
                unit.length()?.times(count)?.plus(rest)?
            };
            total = Some(total.unwrap_or_default().plus(term.times(sign)?)?);
            cursor.spaces();
        }
        total
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [(self.months / 12, "year"), (self.months % 12, "month"), (self.days, "day")];
        let plural = |count: i32| if count.unsigned_abs() == 1 { "" } else { "s" };
        let counts = counts.into_iter().filter(|(count, _)| *count != 0);
        let mut words: Vec<_> =
            counts.map(|(count, unit)| format!("{count} {unit}{}", plural(count))).collect();
        if self.micros != 0 || words.is_empty() {
            let sign = if self.micros < 0 { "-" } else { "" };
            words.push(format!("{sign}{}", clock(self.micros.unsigned_abs(), 6)));
        }
        f.write_str(&words.join(" "))
    }
}
