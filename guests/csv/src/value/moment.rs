//! Dates and times as people and spreadsheets write them: `25/03/2024 2:05 PM`, `25-Mar-2024`, `2024/3/25`.

use cofferdam_sdk::{Column, DataType, TimeUnit};
use cofferdam_spelling::temporal::{SECONDS_IN_DAY, days_since_1970};
use cofferdam_spelling::{Fault, Scalar};
use serde::{Deserialize, Serialize};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const DAYS_IN_400_YEARS: i64 = 146_097;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

/// The option `date_pattern`, and what it says about dates that are written in some other way.
#[derive(Debug, Clone)]
pub struct DatePattern {
    pub text: String,
    /// Of a column that is inferred from it.
    pub data_type: DataType,
    scalar: Scalar,
    pub order: Option<Order>,
    /// It ends its date with a year of two digits, so other dates may.
    pub has_short_year: bool,
    /// How long its values are if they are all digits. Seconds since 1970 have no telling length.
    digits: Option<usize>,
}

impl DatePattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let directive = |after: &str| after.chars().find(char::is_ascii_alphabetic);
        let directives: String = text.split('%').skip(1).filter_map(directive).collect();
        let data_type = match &directives {
            all if all.contains(['z', 's']) => DataType::Timestamp(TimeUnit::Micro),
            all if all.contains(['H', 'I', 'T', 'R', 'k', 'l']) => DataType::LocalTimestamp(TimeUnit::Micro),
            _ => DataType::Date,
        };
        let order = match directives.chars().find(|letter| "demDbBhYyF".contains(*letter)) {
            Some('d' | 'e') => Some(Order::DayFirst),
            Some('m' | 'D' | 'b' | 'B' | 'h') => Some(Order::MonthFirst),
            _ => None,
        };
        let scalar = Scalar::new(data_type, b'.', Some(text))?;
        let has_short_year = order.is_some() && directives.contains(['y', 'D']);
        let width = |letter| match letter {
            's' => None,
            'Y' => Some(4),
            'j' => Some(3),
            _ => Some(2),
        };
        let digits = directives.chars().map(width).sum();
        Ok(Self { text: text.to_owned(), data_type, scalar, order, has_short_year, digits })
    }

    /// Whether the value speaks for the pattern's type. `%Y%m%d` also reads the id `1000111`, and `%s` any integer.
    pub fn recognises(&self, text: &[u8]) -> bool {
        let is_integer = text.strip_prefix(b"-").unwrap_or(text).iter().all(u8::is_ascii_digit);
        (!is_integer || self.digits == Some(text.len()))
            && self.scalar.push(text, &mut Column::default()).is_ok()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Date {
    pub year: i64,
    /// The month and the day, unless they may be swapped.
    pair: [u32; 2],
    may_be_swapped: bool,
    /// Its year had two digits, and is taken to lie between 1969 and 2068.
    pub has_short_year: bool,
}

impl Date {
    /// Since 1970, or `None` if there is no such day.
    pub fn days(&self, order: Order) -> Option<i64> {
        let [first, second] = self.pair;
        let is_swapped = self.may_be_swapped && order == Order::DayFirst;
        let (month, day) = if is_swapped { (second, first) } else { (first, second) };
        let days = days_since_1970(self.year.rem_euclid(400) as u32, month, day)?;
        Some(self.year.div_euclid(400) * DAYS_IN_400_YEARS + i64::from(days))
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    pub seconds: u32,
    pub nanoseconds: u32,
    pub has_seconds: bool,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Clock {
    /// The value for a temporal type, on this day since 1970.
    pub fn value(&self, days: i64, data_type: DataType) -> Result<i64, Fault> {
        let unit = match data_type {
            DataType::Timestamp(unit) => unit,
            _ if self.offset.is_some() => return Err(Fault::Offset),
            DataType::LocalTimestamp(unit) | DataType::Time(unit) => unit,
            _ if (self.seconds, self.nanoseconds) != (0, 0) => return Err(Fault::TimeInDate),
            _ => return i32::try_from(days).map(i64::from).map_err(|_| Fault::NoSuchDay),
        };
        let tick = (1_000_000_000 / unit.per_second()) as u32;
        if !self.nanoseconds.is_multiple_of(tick) {
            return Err(Fault::TooFine(unit.digits()));
        }
        let in_day = i64::from(self.seconds) - i64::from(self.offset.unwrap_or(0));
        let seconds = i128::from(days) * i128::from(SECONDS_IN_DAY) + i128::from(in_day);
        let ticks = seconds * i128::from(unit.per_second()) + i128::from(self.nanoseconds / tick);
        ticks.try_into().map_err(|_| Fault::TimestampRange)
    }
}

/// At least one of the two.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub date: Option<Date>,
    pub clock: Option<Clock>,
}

pub fn read(text: &[u8]) -> Option<Moment> {
    let mut rest = Rest(text);
    let is_clock = matches!(text, [_, b':', ..] | [_, _, b':', ..]);
    let date = if is_clock { None } else { Some(rest.date()?) };
    let has_clock = is_clock || rest.take("T") || rest.take(", ") || rest.take(" ");
    let clock = if has_clock { Some(rest.clock()?) } else { None };
    rest.0.is_empty().then_some(Moment { date, clock })
}

/// The text that is left.
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    fn take(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// All the digits here, and how many, if that many are allowed.
    fn digits(&mut self, allowed: std::ops::RangeInclusive<usize>) -> Option<(i64, usize)> {
        let count = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.get(..count).filter(|_| allowed.contains(&count))?;
        self.0 = &self.0[count..];
        Some((digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')), count))
    }

    fn small(&mut self, min_digits: usize) -> Option<u32> {
        self.digits(min_digits..=2).map(|(number, _)| number as u32)
    }

    fn month(&mut self) -> Option<u32> {
        MONTHS.iter().position(|name| self.take(name) || self.take(&name[..3])).map(|index| index as u32 + 1)
    }

    fn date(&mut self) -> Option<Date> {
        if let Some(sign) = self.one_of(b"+-") {
            let (year, _) = self.digits(4..=12)?;
            return self.after_year(if sign == b'-' { -year } else { year });
        }
        let Some((first, count)) = self.digits(1..=4) else {
            let (month, _, day) = (self.month()?, self.one_of(b" ")?, self.small(1)?);
            self.take(",");
            self.one_of(b" ")?;
            return self.year([month, day], false, false);
        };
        match count {
            4 => return self.after_year(first),
            3 => return None,
            _ => {}
        }
        let between = self.one_of(b"/.- ")?;
        if let Some(second) = self.small(1).filter(|_| between != b' ') {
            self.one_of(&[between])?;
            // `1.2.24` and `10-11-12` are as likely to be versions or codes.
            return self.year([first as u32, second], true, between == b'/');
        }
        let month = self.month()?;
        self.one_of(&[between])?;
        self.year([month, first as u32], false, true)
    }

    fn after_year(&mut self, year: i64) -> Option<Date> {
        let between = self.one_of(b"-/.")?;
        let digits = if between == b'/' { 1 } else { 2 };
        let (month, _, day) = (self.small(digits)?, self.one_of(&[between])?, self.small(digits)?);
        Some(Date { year, pair: [month, day], ..Date::default() })
    }

    fn year(&mut self, pair: [u32; 2], may_be_swapped: bool, may_be_short: bool) -> Option<Date> {
        let (year, has_short_year) = match self.digits(2..=4)? {
            (year, 4) => (year, false),
            (year, 2) if may_be_short => (year + if year < 69 { 2000 } else { 1900 }, true),
            _ => return None,
        };
        Some(Date { year, pair, may_be_swapped, has_short_year })
    }

    fn clock(&mut self) -> Option<Clock> {
        let (mut hour, _, minute) = (self.small(1)?, self.one_of(b":")?, self.small(2)?);
        let has_seconds = self.take(":");
        let second = if has_seconds { self.small(2)? } else { 0 };
        let mut nanoseconds = 0;
        if has_seconds && self.one_of(b".,").is_some() {
            let (fraction, count) = self.digits(1..=9)?;
            nanoseconds = fraction as u32 * 10_u32.pow(9 - count as u32);
        }
        let halves = ["am", "pm", " am", " pm", "\u{202f}AM", "\u{202f}PM"];
        if let Some(half) = halves.iter().position(|word| self.take(word)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * (half as u32 % 2))?;
        }
        let offset = if self.0.is_empty() { None } else { Some(self.offset()?) };
        let seconds = hour * 3600 + minute * 60 + second;
        (hour < 24 && minute < 60 && second < 60).then_some(Clock {
            seconds,
            nanoseconds,
            has_seconds,
            offset,
        })
    }

    fn offset(&mut self) -> Option<i32> {
        self.take(" ");
        if self.take("Z") || self.take("UTC") {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.digits(2..=4)? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) => (hours, if self.take(":") { self.small(2)?.into() } else { 0 }),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
    }
}
