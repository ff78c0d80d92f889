//! The careful way from a cell's text to a column's value.

use cofferdam_sdk::{Column, DataType};
use cofferdam_spelling::{Fault, Scalar};

use super::moment::{self, Date, DatePattern, Order};
use super::number::{self, Mark, Number, Thousands};
use super::true_or_false;

/// It reads on from the quoted text.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("could have a decimal mark or a thousands separator; set `decimal_mark` or `thousands`")]
    MarkInDoubt,
    #[error(
        "could have the day or the month first; set `date_pattern`, such as \"%d/%m/%Y\", or give the column a `pattern`"
    )]
    OrderInDoubt,
    #[error(
        "has a year of two digits; set `date_pattern`, such as \"%d/%m/%y\", or give the column a `pattern`"
    )]
    ShortYear,
    #[error("would change if it were read as {0}")]
    WouldChange(DataType),
    #[error("is no value, and the column is `not null`")]
    Null,
    #[error(
        "has text after its closing quote; double the quotes within a cell, or set `escape`, or `quote: \"\"` if they are ordinary text"
    )]
    Stray,
}

/// How one column's values are written.
#[derive(Debug, Clone, Copy)]
pub struct Spelling {
    pub mark: Mark,
    pub thousands: Thousands,
    pub order: Option<Order>,
    /// The type was inferred without seeing every value, so one that would have made it another is refused.
    pub is_guessed: bool,
}

#[derive(Debug)]
pub struct Parser {
    data_type: DataType,
    pub spelling: Spelling,
    scalar: Scalar,
    has_own_pattern: bool,
    /// Tried before the forms that need no pattern.
    file_pattern: Option<Scalar>,
    allows_short_years: bool,
}

impl Parser {
    pub fn new(
        data_type: DataType,
        spelling: Spelling,
        own_pattern: Option<&str>,
        file_pattern: Option<&DatePattern>,
    ) -> Result<Self, String> {
        Ok(Self {
            data_type,
            spelling,
            scalar: Scalar::new(data_type, b'.', own_pattern)?,
            has_own_pattern: own_pattern.is_some(),
            file_pattern: file_pattern
                .and_then(|pattern| Scalar::new(data_type, b'.', Some(&pattern.text)).ok()),
            allows_short_years: file_pattern.is_some_and(|pattern| pattern.has_short_year),
        })
    }

    pub fn has_pattern(&self) -> bool {
        self.has_own_pattern || self.file_pattern.is_some()
    }

    /// After a misfit, the column is as it was.
    pub fn push(&self, text: &[u8], column: &mut Column, scratch: &mut Vec<u8>) -> Result<(), Misfit> {
        use DataType::*;
        match self.data_type {
            Text => column.push_bytes(text),
            Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64 => {
                self.spell_number(text, scratch, true)?;
                self.scalar.push(scratch, column)?;
            }
            Float32 | Float64 | Decimal { .. } => {
                self.spell_number(text, scratch, false)?;
                self.scalar.push(scratch, column)?;
            }
            Date | Time(_) | Timestamp(_) | LocalTimestamp(_) if !self.has_own_pattern => {
                self.push_moment(text, column)?;
            }
            Boolean if self.spelling.is_guessed && true_or_false(text).is_none() => {
                return Err(self.would_change());
            }
            _ => self.scalar.push(text, column)?,
        }
        Ok(())
    }

    fn would_change(&self) -> Misfit {
        Misfit::WouldChange(self.data_type)
    }

    /// Leaves the number in `out` as [`Scalar`] reads it.
    fn spell_number(&self, text: &[u8], out: &mut Vec<u8>, is_integer: bool) -> Result<(), Misfit> {
        let not_number = Fault::NotNumber(self.spelling.mark.likeliest().into());
        let number =
            self.read_number(text, out)?.ok_or(if is_integer { Fault::NotInteger } else { not_number })?;
        let is_float = matches!(self.data_type, DataType::Float32 | DataType::Float64);
        if self.spelling.is_guessed
            && (number.is_code || is_integer && number.is_spaced || is_float && !number.survives_float(out))
        {
            return Err(self.would_change());
        }
        if is_integer {
            // An exponent stays and is refused: `1.23457E+15` is what a spreadsheet leaves of a long id.
            if let Some(point) = out.iter().position(|&byte| byte == b'.')
                && out[point + 1..].iter().all(|&digit| digit == b'0')
            {
                out.truncate(point);
            }
        } else if !is_float {
            number.expand(out);
        }
        Ok(())
    }

    fn read_number(&self, text: &[u8], out: &mut Vec<u8>) -> Result<Option<Number>, Misfit> {
        let Spelling { mark, thousands, .. } = self.spelling;
        let is_in_doubt = match mark {
            Mark::Point | Mark::Comma => false,
            Mark::LikelyPoint => text.contains(&b','),
            Mark::Unknown => text.contains(&b',') || text.contains(&b'.'),
        };
        if is_in_doubt && let Some(with_comma) = number::read(text, b',', thousands, out) {
            let reads_either_way = || number::read(text, b'.', thousands, &mut Vec::new()).is_some();
            let is_unclear = mark == Mark::LikelyPoint || reads_either_way();
            return if is_unclear { Err(Misfit::MarkInDoubt) } else { Ok(Some(with_comma)) };
        }
        Ok(number::read(text, mark.likeliest(), thousands, out))
    }

    fn push_moment(&self, text: &[u8], column: &mut Column) -> Result<(), Misfit> {
        if self.file_pattern.as_ref().is_some_and(|pattern| pattern.push(text, column).is_ok()) {
            return Ok(());
        }
        let wants_date = !matches!(self.data_type, DataType::Time(_));
        let Some(moment) = moment::read(text).filter(|moment| moment.date.is_some() == wants_date) else {
            if self.spelling.is_guessed {
                return Err(self.would_change());
            }
            return Ok(self.scalar.push(text, column)?);
        };
        let clock = moment.clock.unwrap_or_default();
        let is_incomplete = match self.data_type {
            DataType::Timestamp(_) => clock.offset.is_none(),
            DataType::Time(_) => !clock.has_seconds,
            _ => false,
        };
        if self.spelling.is_guessed && is_incomplete {
            return Err(self.would_change());
        }
        let value = clock.value(moment.date.map_or(Ok(0), |date| self.days(date))?, self.data_type)?;
        match self.data_type {
            DataType::Date => column.push(value as i32),
            _ => column.push(value),
        }
        Ok(())
    }

    fn days(&self, date: Date) -> Result<i64, Misfit> {
        if date.has_short_year && !self.allows_short_years {
            return Err(Misfit::ShortYear);
        }
        let days = match (self.spelling.order, date.days(Order::DayFirst), date.days(Order::MonthFirst)) {
            (Some(Order::DayFirst), days, _) | (Some(Order::MonthFirst), _, days) => days,
            (None, Some(one), Some(other)) if one != other => return Err(Misfit::OrderInDoubt),
            (None, one, other) => one.or(other),
        };
        Ok(days.ok_or(Fault::NoSuchDay)?)
    }
}
