//! From the evidence to each column's type and spelling. Text loses nothing, so it is the answer to mixed values;
//! values that could be read in two ways stop the file.

use cofferdam_sdk::{DataType, Error, Result};
use cofferdam_spelling::quote::quote;

use super::Witness;
use super::evidence::Evidence;
use super::moments::Moments;
use super::numbers::Numbers;
use crate::decode::Settings;
use crate::decode::layout::{ColumnLayout, Source};
use crate::detect::Slot;
use crate::syntax::Dialect;
use crate::value::Misfit;
use crate::value::number::Mark;

pub struct Judge<'a> {
    settings: &'a Settings,
    dialect: Dialect,
    /// Whether some column of numbers has shown a decimal point, and a decimal comma.
    has_points: bool,
    has_commas: bool,
    warnings: &'a mut Vec<String>,
}

impl<'a> Judge<'a> {
    pub fn new(
        settings: &'a Settings,
        dialect: Dialect,
        all: &[Evidence],
        warnings: &'a mut Vec<String>,
    ) -> Self {
        let shows =
            |mark| all.iter().any(|column| column.is_numeric() && column.numbers.shown_mark() == Some(mark));
        Self { settings, dialect, has_points: shows(b'.'), has_commas: shows(b','), warnings }
    }

    pub fn column(&mut self, slot: Slot, evidence: &Evidence) -> Result<ColumnLayout> {
        let (mark, pattern) = (self.mark(&evidence.numbers), self.settings.date_pattern.as_ref());
        let order = pattern.and_then(|pattern| pattern.order).or(evidence.moments.shown_order());
        let source = match (slot.declared, pattern) {
            (Some(index), _) => Source::Declared(index),
            (None, Some(pattern)) if evidence.fits_pattern && !evidence.is_empty() => {
                Source::Inferred(slot.name, pattern.data_type.to_string(), true)
            }
            (None, _) => {
                let data_type = self.data_type(&slot.name, evidence, mark)?.unwrap_or(DataType::Text);
                Source::Inferred(slot.name, data_type.to_string(), false)
            }
        };
        Ok(ColumnLayout { source, cell: slot.cell, mark, order })
    }

    /// The column's own values weigh more than the other columns'.
    fn mark(&self, numbers: &Numbers) -> Mark {
        let own = (numbers.only_point.is_some(), numbers.only_comma.is_some());
        let shown = if own == (false, false) { (self.has_points, self.has_commas) } else { own };
        self.settings.mark.unwrap_or(match shown {
            (true, false) => Mark::Point,
            (false, true) => Mark::Comma,
            (true, true) if own.0 => Mark::Unknown,
            (true, true) if self.dialect.separator != b',' => Mark::Unknown,
            _ => self.settings.assumed_mark(self.dialect),
        })
    }

    fn data_type(&mut self, name: &str, evidence: &Evidence, mark: Mark) -> Result<Option<DataType>> {
        let Evidence { numbers, moments, booleans, words, .. } = evidence;
        let kinds = [numbers.count + numbers.words, moments.count, *booleans];
        if let Some(amount) = &evidence.amount {
            self.warn(name, amount, "has a currency or percent sign, which a number would lose");
            return Ok(None);
        }
        if evidence.is_closed || kinds.iter().filter(|&&count| count > 0).count() != 1 {
            return Ok(None);
        }
        if let Some(word) = &evidence.first_word {
            if kinds.iter().sum::<u64>() > *words {
                self.warn(
                    name,
                    word,
                    "is unlike most of its values; if that means null, list it in `null_values`",
                );
            }
            return Ok(None);
        }
        match kinds {
            [0, 0, _] => Ok(Some(DataType::Boolean)),
            [0, _, _] => self.moment_type(name, moments),
            _ if numbers.count == 0 => Ok(None),
            _ => self.number_type(name, numbers, mark),
        }
    }

    fn number_type(&mut self, name: &str, numbers: &Numbers, mark: Mark) -> Result<Option<DataType>> {
        if let Some(comma) = numbers.only_comma.as_ref().filter(|_| self.settings.mark.is_none()) {
            if numbers.only_point.is_some() || self.has_points && self.dialect.separator != b';' {
                self.warn(
                    name,
                    comma,
                    "is unlike the file's numbers with a decimal point; see `decimal_mark`",
                );
                return Ok(None);
            }
            if self.dialect.separator == b',' {
                let doubt =
                    "could be a number as it is written with a decimal comma, or text; set `decimal_mark`";
                return Err(stop(name, comma, doubt));
            }
        }
        let doubtful = match mark {
            Mark::Point | Mark::Comma => None,
            Mark::LikelyPoint => numbers.doubtful_comma.as_ref(),
            Mark::Unknown => numbers.doubtful_comma.as_ref().or(numbers.doubtful_point.as_ref()),
        };
        doubtful.map_or(Ok(numbers.data_type(mark)), |witness| Err(stop(name, witness, Misfit::MarkInDoubt)))
    }

    fn moment_type(&mut self, name: &str, moments: &Moments) -> Result<Option<DataType>> {
        if let Some(witness) = &moments.short_year {
            return Err(stop(name, witness, Misfit::ShortYear));
        }
        match (&moments.only_day_first, &moments.only_month_first, &moments.doubtful) {
            (None, None, Some(witness)) => Err(stop(name, witness, Misfit::OrderInDoubt)),
            (Some(day_first), Some(month_first), _) => {
                let why =
                    format!("has the month first, and line {} the day; see `date_pattern`", day_first.line);
                self.warn(name, month_first, &why);
                Ok(None)
            }
            _ => Ok(moments.data_type()),
        }
    }

    fn warn(&mut self, name: &str, Witness { line, quoted }: &Witness, why: &str) {
        self.warnings.push(format!(
            "column {} is read as text, because {quoted} on line {line} {why}",
            quote(name.as_bytes())
        ));
    }
}

fn stop(name: &str, Witness { line, quoted }: &Witness, why: impl std::fmt::Display) -> Error {
    Error::bad_record(format!("line {line}, column {}: {quoted} {why}", quote(name.as_bytes())))
}
