//! The named parts of a date or a time, as `date_part`, `date_trunc` and `date_diff` take them.

use super::calendar::{Date, iso_week, monday_of, weekday};
use super::{DAY, HOUR, Interval, MINUTE, SECOND};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    YearWeek,
    Epoch,
}

const NAMES: [(Part, &str); 19] = [
    (Part::Millennium, "millennium millennia millenniums mil mils"),
    (Part::Century, "century centuries cent c"),
    (Part::Decade, "decade decades dec decs"),
    (Part::Year, "year years y yr yrs"),
    (Part::Quarter, "quarter quarters"),
    (Part::Month, "month months mon mons"),
    (Part::Week, "week weeks w weekofyear"),
    (Part::Day, "day days d dayofmonth"),
    (Part::Hour, "hour hours h hr hrs"),
    (Part::Minute, "minute minutes m min mins"),
    (Part::Second, "second seconds s sec secs"),
    (Part::Millisecond, "millisecond milliseconds ms msec msecs"),
    (Part::Microsecond, "microsecond microseconds us usec usecs"),
    (Part::DayOfWeek, "dayofweek dow weekday"),
    (Part::IsoDayOfWeek, "isodow"),
    (Part::DayOfYear, "dayofyear doy"),
    (Part::IsoYear, "isoyear"),
    (Part::YearWeek, "yearweek"),
    (Part::Epoch, "epoch"),
];

impl Part {
    pub fn named(name: &str) -> Option<Self> {
        let is_named = |names: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
        NAMES.iter().find(|(_, names)| is_named(names)).map(|(part, _)| *part)
    }

    pub fn names() -> Vec<&'static str> {
        NAMES.iter().filter_map(|(_, names)| names.split(' ').next()).collect()
    }

    /// One of it, if it is a unit.
    pub fn length(self) -> Option<Interval> {
        let (months, days, micros) = match self {
            Self::Millennium => (12_000, 0, 0),
            Self::Century => (1200, 0, 0),
            Self::Decade => (120, 0, 0),
            Self::Year => (12, 0, 0),
            Self::Quarter => (3, 0, 0),
            Self::Month => (1, 0, 0),
            Self::Week => (0, 7, 0),
            Self::Day => (0, 1, 0),
            Self::Hour => (0, 0, HOUR),
            Self::Minute => (0, 0, MINUTE),
            Self::Second => (0, 0, SECOND),
            Self::Millisecond => (0, 0, 1000),
            Self::Microsecond => (0, 0, 1),
            _ => return None,
        };
        Some(Interval { months, days, micros })
    }

    pub fn is_of_clock(self) -> bool {
        self.length().is_some_and(|length| length.micros > 0)
    }

    /// Its value in a timestamp in microseconds.
    pub fn of(self, timestamp: i64) -> i64 {
        let (days, time) = (timestamp.div_euclid(DAY), timestamp.rem_euclid(DAY));
        let date = || Date::of(days);
        // There is no century 0.
        let counted = |span: i64| match date().year {
            year @ 1.. => (year - 1) / span + 1,
            year => year / span - 1,
        };
        match self {
            Self::Millennium => counted(1000),
            Self::Century => counted(100),
            Self::Decade => date().year / 10,
            Self::Year => date().year,
            Self::Quarter => (date().month + 2) / 3,
            Self::Month => date().month,
            Self::Week => iso_week(days).1,
            Self::Day => date().day,
            Self::DayOfWeek => weekday(days),
            Self::IsoDayOfWeek => days - monday_of(days) + 1,
            Self::DayOfYear => date().day_of_year(),
            Self::IsoYear => iso_week(days).0,
            Self::YearWeek => match iso_week(days) {
                (year @ 1.., week) => year * 100 + week,
                (year, week) => year * 100 - week,
            },
            Self::Epoch => timestamp / SECOND,
            _ => self.of_clock(time),
        }
    }

    fn of_clock(self, micros: i64) -> i64 {
        match self {
            Self::Hour => micros / HOUR,
            Self::Minute => micros % HOUR / MINUTE,
            Self::Second => micros % MINUTE / SECOND,
            Self::Millisecond => micros % MINUTE / 1000,
            _ => micros % MINUTE,
        }
    }

    pub fn of_interval(self, interval: Interval) -> i64 {
        let months = i64::from(interval.months);
        match (self, self.length().unwrap_or_default().months) {
            (Self::Month, _) => months % 12,
            (Self::Quarter, _) => months % 12 / 3 + 1,
            (Self::Day, _) => interval.days.into(),
            (_, 0) => self.of_clock(interval.micros),
            (_, length) => months / i64::from(length),
        }
    }

    /// The start of the unit that holds a timestamp.
    pub fn start(self, timestamp: i64) -> i128 {
        let (length, days) = (self.length().unwrap_or_default(), timestamp.div_euclid(DAY));
        let (date, months) = (Date::of(days), i64::from(length.months));
        let days = match self {
            Self::Week => monday_of(days),
            Self::Month | Self::Quarter => Date::of_month(date.months().div_euclid(months) * months).days(),
            _ if months > 0 => Date::of_month(date.year / (months / 12) * months).days(),
            _ if length.micros > 0 => {
                return i128::from(timestamp) - i128::from(timestamp.rem_euclid(length.micros));
            }
            _ => days,
        };
        i128::from(days) * i128::from(DAY)
    }

    /// How many of the unit's boundaries lie between two timestamps. Weeks are whole spans of seven days.
    pub fn boundaries(self, from: i64, to: i64) -> i128 {
        let length = self.length().unwrap_or_default();
        let number = |timestamp: i64| {
            let days = timestamp.div_euclid(DAY);
            i128::from(match i64::from(length.months) {
                0 if length.days > 0 => days,
                0 => timestamp.div_euclid(length.micros.max(1)),
                months @ ..12 => Date::of(days).months().div_euclid(months),
                months => Date::of(days).year / (months / 12),
            })
        };
        (number(to) - number(from)) / i128::from(length.days.max(1))
    }

    /// How many whole units lie between two timestamps.
    pub fn whole_units(self, from: i64, to: i64) -> i128 {
        let length = self.length().unwrap_or_default();
        if length.months == 0 {
            return (i128::from(to) - i128::from(from)) / length.span().max(1);
        }
        let (early, late) = (from.min(to), from.max(to));
        let months = Self::Month.boundaries(early, late);
        let overshoots =
            Interval { months: months as i32, ..Interval::default() }.after(early) > i128::from(late);
        (months - i128::from(overshoots)) / i128::from(length.months) * if from <= to { 1 } else { -1 }
    }
}
