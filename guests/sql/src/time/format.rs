//! Writes dates and times: as casts spell them, and by `strftime`'s formats.

use std::fmt::Write;

use cofferdam_sdk::TimeUnit;

use super::calendar::{Date, MONTHS, WEEKDAYS, iso_week, weekday};
use crate::error::{Result, refuse};

pub fn date(days: i64) -> String {
    match Date::of(days) {
        Date { year: year @ 1.., month, day } => format!("{year:04}-{month:02}-{day:02}"),
        Date { year, month, day } => format!("{:04}-{month:02}-{day:02} (BC)", 1 - year),
    }
}

/// `ticks` have `digits` digits after the seconds' point. Trailing zeros are left out.
pub fn clock(ticks: u64, digits: u32) -> String {
    let (seconds, fraction, width) =
        (ticks / 10_u64.pow(digits), ticks % 10_u64.pow(digits), digits as usize);
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction == 0 { whole } else { format!("{whole}.{fraction:0width$}").trim_end_matches('0').to_owned() }
}

pub fn timestamp(ticks: i64, unit: TimeUnit) -> String {
    let day = 86_400 * unit.per_second();
    format!("{} {}", date(ticks.div_euclid(day)), clock(ticks.rem_euclid(day) as u64, unit.digits()))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    Literal(char),
    Field { letter: char, padded: bool },
}

/// The specifiers that [`by_format`] writes.
pub const WRITABLE: &str = "aAbBhdmyYGHIMSfgnpjuwUVWzZ";

/// Cuts a format into its pieces, and refuses specifiers other than these.
pub fn pieces(format: &str, known: &str) -> Result<Vec<Piece>> {
    let (mut all, mut letters) = (Vec::new(), format.chars().peekable());
    while let Some(letter) = letters.next() {
        if letter != '%' {
            all.push(Piece::Literal(letter));
            continue;
        }
        let padded = letters.next_if_eq(&'-').is_none();
        match letters.next() {
            Some('%') => all.push(Piece::Literal('%')),
            Some('c') => all.extend(pieces("%Y-%m-%d %H:%M:%S", known)?),
            Some('x') => all.extend(pieces("%Y-%m-%d", known)?),
            Some('X' | 'T') => all.extend(pieces("%H:%M:%S", known)?),
            Some(letter) if known.contains(letter) => all.push(Piece::Field { letter, padded }),
            Some(letter) => refuse!("the format '{format}' has %{letter}, which is not among %[{known}cxXT]"),
            None => refuse!("the format '{format}' ends in %; write %% for a percent sign"),
        }
    }
    Ok(all)
}

pub fn by_format(ticks: i64, unit: TimeUnit, zone: &str, format: &[Piece]) -> String {
    let seconds = ticks.div_euclid(unit.per_second());
    let nanos = ticks.rem_euclid(unit.per_second()) * (1_000_000_000 / unit.per_second());
    let (days, time) = (seconds.div_euclid(86_400), seconds.rem_euclid(86_400));
    let (date, weekday) = (Date::of(days), weekday(days));
    let (day_name, month_name) = (WEEKDAYS[weekday as usize], MONTHS[date.month as usize - 1]);
    let mut out = String::new();
    for piece in format {
        let (letter, padded) = match *piece {
            Piece::Field { letter, padded } => (letter, padded),
            Piece::Literal(letter) => {
                out.push(letter);
                continue;
            }
        };
        let (number, width) = match letter {
            'd' => (date.day, 2),
            'm' => (date.month, 2),
            'y' => (date.year.abs() % 100, 2),
            'Y' => (date.year, if date.year < 0 { 0 } else { 4 }),
            'G' => (iso_week(days).0, 4),
            'H' => (time / 3600, 2),
            'I' => ((time / 3600 + 11) % 12 + 1, 2),
            'M' => (time / 60 % 60, 2),
            'S' => (time % 60, 2),
            'g' => (nanos / 1_000_000, 3),
            'f' => (nanos / 1000, 6),
            'n' => (nanos, 9),
            'j' => (date.day_of_year(), 3),
            'u' => ((weekday + 6) % 7 + 1, 1),
            'w' => (weekday, 1),
            'U' => ((date.day_of_year() + 6 - weekday) / 7, 2),
            'V' => (iso_week(days).1, 2),
            'W' => ((date.day_of_year() + 6 - (weekday + 6) % 7) / 7, 2),
            _ => {
                out.push_str(match letter {
                    'a' => &day_name[..3],
                    'A' => day_name,
                    'b' | 'h' => &month_name[..3],
                    'B' => month_name,
                    'p' => ["AM", "PM"][time as usize / 43_200],
                    'z' => "+00",
                    _ => zone,
                });
                continue;
            }
        };
        let width = if padded { width } else { 0 };
        // Writing to a string cannot fail.
        let _ = write!(out, "{number:0width$}");
    }
    out
}
