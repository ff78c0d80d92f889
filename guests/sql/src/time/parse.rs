//! Reads dates and times: as casts spell them, and by `strptime`'s formats.

use super::calendar::{Date, MONTHS, WEEKDAYS};
use super::format::Piece;

pub const NANOS: i128 = 1_000_000_000;

/// The text that is still to be read.
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn eat(&mut self, word: &str) -> bool {
        let found = self.0.split_at_checked(word.len()).filter(|(head, _)| head.eq_ignore_ascii_case(word));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn take(&mut self, most: usize, test: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take(most).take_while(test).count());
        self.0 = rest;
        taken
    }

    pub fn spaces(&mut self) -> bool {
        !self.take(usize::MAX, u8::is_ascii_whitespace).is_empty()
    }

    pub fn word(&mut self) -> &'a str {
        self.take(usize::MAX, u8::is_ascii_alphabetic)
    }

    pub fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        Some(self.take(most, u8::is_ascii_digit)).filter(|digits| digits.len() >= least)?.parse().ok()
    }

    /// A point and the digits after it, if they come next.
    pub fn nanos(&mut self) -> i64 {
        if self.eat(".") { self.fraction(usize::MAX).unwrap_or(0) } else { 0 }
    }

    fn fraction(&mut self, most: usize) -> Option<i64> {
        let digits = self.take(most, u8::is_ascii_digit);
        let kept = &digits[..digits.len().min(9)];
        Some(kept.parse::<i64>().ok()? * 10_i64.pow(9 - kept.len() as u32))
    }

    fn date(&mut self) -> Option<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let year = self.number(2, 7)? * sign;
        let separator = ["-", "/", "\\", " "].into_iter().find(|separator| self.eat(separator))?;
        let month = self.number(1, 2)?;
        let day = self.eat(separator).then(|| self.number(1, 2))??;
        let year = if year > 0 && self.eat(" (BC)") { 1 - year } else { year };
        Some(Date::checked(year, month, day)?.days())
    }

    /// In nanoseconds, up to and including 24:00.
    fn clock(&mut self) -> Option<i128> {
        let hour = self.number(1, 2)?;
        let minute = self.eat(":").then(|| self.number(1, 2))??;
        let (second, nanos) = if self.eat(":") { (self.number(1, 2)?, self.nanos()) } else { (0, 0) };
        let time = i128::from(hour * 3600 + minute * 60 + second) * NANOS + i128::from(nanos);
        (minute < 60 && second < 60 && time <= 86_400 * NANOS).then_some(time)
    }

    /// In nanoseconds east of UTC.
    fn offset(&mut self) -> Option<i128> {
        if self.eat("Z") {
            return Some(0);
        }
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let mut seconds = self.number(2, 2)? * 3600;
        for unit in [60, 1] {
            if self.eat(":") || self.0.starts_with(|next: char| next.is_ascii_digit()) {
                seconds += self.number(2, 2)? * unit;
            }
        }
        Some(i128::from(sign * seconds) * NANOS)
    }

    /// The offset, if any, with which the text must end.
    fn zone(&mut self) -> Option<i128> {
        let offset = if self.0.is_empty() || self.eat(" UTC") { 0 } else { self.offset()? };
        self.0.is_empty().then_some(offset)
    }

    fn one_of(&mut self, names: &[&str], letters: usize) -> Option<i64> {
        names.iter().position(|name| self.eat(&name[..letters.min(name.len())])).map(|index| index as i64)
    }
}

/// A date or a timestamp: what its clock reads, and its offset from UTC, both in nanoseconds.
pub fn timestamp(text: &str) -> Option<(i128, i128)> {
    let mut cursor = Cursor(text.trim_ascii());
    let midnight = i128::from(cursor.date()?) * 86_400 * NANOS;
    if cursor.0.is_empty() {
        return Some((midnight, 0));
    }
    let time = (cursor.eat("T") || cursor.spaces()).then(|| cursor.clock())??;
    Some((midnight + time, cursor.zone()?))
}

/// In nanoseconds since midnight.
pub fn time(text: &str) -> Option<i128> {
    let mut cursor = Cursor(text.trim_ascii());
    let alone = cursor.clock().filter(|_| cursor.zone().is_some());
    alone.or_else(|| Some(timestamp(text)?.0.rem_euclid(86_400 * NANOS)))
}

/// The specifiers that [`by_format`] reads.
pub const READABLE: &str = "aAbBhdmyYHIMSfgnpjz";

/// In nanoseconds since 1970, in UTC.
pub fn by_format(text: &str, format: &[Piece]) -> Option<i128> {
    let mut cursor = Cursor(text.trim_ascii_start());
    let (mut year, mut month, mut day, mut day_of_year) = (1900, 1, 1, None);
    let (mut hour, mut minute, mut second, mut nanos, mut afternoon, mut offset) = (0, 0, 0, 0, None, 0);
    for piece in format {
        match *piece {
            Piece::Literal(space) if space.is_ascii_whitespace() => drop(cursor.spaces()),
            Piece::Literal(letter) => cursor.0 = cursor.0.strip_prefix(letter)?,
            Piece::Field { letter, .. } => match letter {
                'a' => drop(cursor.one_of(&WEEKDAYS, 3)?),
                'A' => drop(cursor.one_of(&WEEKDAYS, usize::MAX)?),
                'b' | 'h' => month = cursor.one_of(&MONTHS, 3)? + 1,
                'B' => month = cursor.one_of(&MONTHS, usize::MAX)? + 1,
                'd' => day = cursor.number(1, 2)?,
                'm' => month = cursor.number(1, 2)?,
                'y' => year = 1969 + (cursor.number(1, 2)? + 31) % 100,
                'Y' => year = cursor.number(1, 4)?,
                'j' => day_of_year = Some(cursor.number(1, 3).filter(|day| (1..=366).contains(day))?),
                'H' => hour = cursor.number(1, 2).filter(|hour| *hour < 24)?,
                'I' => hour = cursor.number(1, 2).filter(|hour| (1..=12).contains(hour))?,
                'M' => minute = cursor.number(1, 2).filter(|minute| *minute < 60)?,
                'S' => second = cursor.number(1, 2).filter(|second| *second < 60)?,
                'g' => nanos = cursor.fraction(3)?,
                'f' => nanos = cursor.fraction(6)?,
                'n' => nanos = cursor.fraction(9)?,
                'p' => afternoon = Some(cursor.one_of(&["AM", "PM"], 2)?),
                _ => offset = cursor.offset()?,
            },
        }
    }
    if let Some(afternoon) = afternoon {
        hour = (hour <= 12).then_some(hour % 12 + afternoon * 12)?;
    }
    let days = match day_of_year {
        Some(day) => Date::checked(year, 1, 1)?.days() + day - 1,
        None => Date::checked(year, month, day)?.days(),
    };
    let seconds = days * 86_400 + hour * 3600 + minute * 60 + second;
    cursor.0.trim_ascii().is_empty().then_some(i128::from(seconds) * NANOS + i128::from(nanos) - offset)
}
