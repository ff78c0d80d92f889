//! The numbers of a column, read both with a decimal point and with a decimal comma.

use cofferdam_sdk::DataType;

use super::Witness;
use crate::decode::Settings;
use crate::value::number::{self, Mark, Number};
use crate::value::quick::{self, Cell, FLOAT_DIGITS};

pub enum Seen {
    Number,
    /// Digits that are not a quantity.
    Code,
    Other,
}

/// What a type must hold.
#[derive(Debug, Clone, Copy, Default)]
struct Range {
    whole_digits: usize,
    scale: usize,
    is_fractional: bool,
    exceeds_int64: bool,
    exceeds_float: bool,
    has_words: bool,
    is_spaced: bool,
}

impl Range {
    fn widen(&mut self, number: Number, spelt: &[u8]) {
        self.whole_digits = self.whole_digits.max(number.whole_digits);
        self.scale = self.scale.max(number.scale);
        self.is_fractional |= number.is_fractional;
        self.exceeds_int64 |= number.whole_digits > 18 && cofferdam_spelling::long(spelt).is_err();
        self.exceeds_float = self.exceeds_float || !number.survives_float(spelt);
        self.has_words |= number.is_word;
        self.is_spaced |= number.is_spaced;
    }
}

#[derive(Debug, Default)]
pub struct Numbers {
    /// NaN and the infinities aside, which alone may be names.
    pub count: u64,
    pub words: u64,
    /// With a point, and with a comma.
    ranges: [Range; 2],
    /// The most digits before and after the mark in the usual spellings, which are noted once for both.
    plain: (usize, usize),
    has_long_integers: bool,
    /// The first value that reads only with a point, and only with a comma.
    pub only_point: Option<Witness>,
    pub only_comma: Option<Witness>,
    /// The first like `1.234`, and the first like `1,234`.
    pub doubtful_point: Option<Witness>,
    pub doubtful_comma: Option<Witness>,
}

impl Numbers {
    /// The mark that its values have shown, unless they have shown both.
    pub fn shown_mark(&self) -> Option<u8> {
        match (&self.only_point, &self.only_comma) {
            (Some(_), None) => Some(b'.'),
            (None, Some(_)) => Some(b','),
            _ => None,
        }
    }

    /// Under the mark that they have shown.
    pub fn has_fractions(&self) -> bool {
        self.ranges[usize::from(self.shown_mark() == Some(b','))].is_fractional || self.plain.1 > 0
    }

    /// `None` if it needs a closer look.
    #[inline(always)]
    pub fn note_plain(&mut self, cell: Cell, mark: Option<u8>) -> Option<()> {
        let plain =
            if let Some(mark) = mark { quick::number(cell, mark) } else { quick::whole_number(cell) }?;
        if plain.whole_digits + plain.scale > FLOAT_DIGITS {
            if plain.scale == 0 {
                plain.integer()?;
                self.has_long_integers = true;
            } else if !self.ranges[usize::from(mark == Some(b','))].exceeds_float {
                plain.surely_survives_float(cell).then_some(())?;
            }
        }
        self.plain = (self.plain.0.max(plain.whole_digits), self.plain.1.max(plain.scale));
        self.count += 1;
        Some(())
    }

    pub fn note(&mut self, text: &[u8], line: u64, settings: &Settings, spelt: &mut Vec<u8>) -> Seen {
        let mut readings = [None; 2];
        for (index, mark) in [Mark::Point, Mark::Comma].into_iter().enumerate() {
            if settings.mark.is_none_or(|declared| declared == mark)
                && let Some(number) = number::read(text, mark.likeliest(), settings.thousands, spelt)
            {
                self.ranges[index].widen(number, spelt);
                readings[index] = Some(number);
            }
        }
        let Some(number) = readings[0].or(readings[1]) else { return Seen::Other };
        if number.is_code {
            return Seen::Code;
        }
        *(if number.is_word { &mut self.words } else { &mut self.count }) += 1;
        let witness = match readings {
            [Some(_), None] => &mut self.only_point,
            [None, Some(_)] => &mut self.only_comma,
            _ if text.contains(&b'.') => &mut self.doubtful_point,
            _ if text.contains(&b',') => &mut self.doubtful_comma,
            _ => return Seen::Number,
        };
        witness.get_or_insert_with(|| Witness::new(line, text));
        Seen::Number
    }

    /// The first of int64, float64 and decimal that gives every value back.
    pub fn data_type(&self, mark: Mark) -> Option<DataType> {
        let range = self.ranges[usize::from(mark == Mark::Comma)];
        let (whole_digits, scale) = (range.whole_digits.max(self.plain.0), range.scale.max(self.plain.1));
        let is_fractional = range.is_fractional || scale > 0;
        match is_fractional {
            false if range.is_spaced => None,
            false if !range.exceeds_int64 => Some(DataType::Int64),
            true if !range.exceeds_float && !self.has_long_integers => Some(DataType::Float64),
            _ if range.has_words => None,
            _ => {
                let precision = [38, DataType::MAX_DECIMAL_PRECISION]
                    .into_iter()
                    .find(|&precision| whole_digits + scale <= precision.into())?;
                Some(DataType::Decimal { precision, scale: scale as u8 })
            }
        }
    }
}
