//! What one column's values have been so far.

use cofferdam_sdk::DataType;

use super::Witness;
use super::moments::Moments;
use super::numbers::{Numbers, Seen};
use crate::decode::Settings;
use crate::detect::Slot;
use crate::syntax::{Row, Tile};
use crate::value::quick::{self, Cell};
use crate::value::{CellRules, Content, looks_typed, true_or_false};

/// After this many values of no type, a column is plainly text, and is not looked at again.
const MAX_WORDS: u64 = 16;

/// The rows of a tile that have the right number of cells, each with its line.
pub struct Cells<'a> {
    pub padded: &'a [u8],
    pub bounds: &'a [u32],
    pub rows: &'a [(Row, u64)],
    pub rules: &'a CellRules,
}

#[derive(Debug, Default)]
pub struct Evidence {
    declared: Option<DataType>,
    /// Nothing more is to be learnt from it. If it is inferred, it is text.
    pub is_closed: bool,
    pub numbers: Numbers,
    pub moments: Moments,
    pub booleans: u64,
    /// Values of no type, and the first of them.
    pub words: u64,
    pub first_word: Option<Witness>,
    /// The first of them, if it is a number with a currency or percent sign.
    pub amount: Option<Witness>,
    /// Whether `date_pattern` has read every value.
    pub fits_pattern: bool,
    has_values: bool,
    scratch: [Vec<u8>; 2],
}

impl Evidence {
    pub fn new(slot: &Slot, settings: &Settings) -> Self {
        use DataType::*;
        let declared = slot.declared.map(|index| &settings.declared[index]);
        let is_closed = declared.is_some_and(|declared| {
            let data_type = declared.field.data_type;
            declared.pattern.is_some()
                || matches!(data_type, Null | Boolean | Text | Json | Bytes | FixedBytes(_) | Uuid | Time(_))
        });
        let fits_pattern = declared.is_none() && settings.date_pattern.is_some();
        let declared = declared.map(|declared| declared.field.data_type);
        Self { declared, is_closed, fits_pattern, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_values
    }

    /// Whether its numbers say anything about how the file writes them. Those that it will reject do not.
    pub fn is_numeric(&self) -> bool {
        use DataType::*;
        match self.declared {
            _ if self.is_closed => false,
            None => self.words + self.booleans + self.moments.count == 0,
            Some(Float32 | Float64 | Decimal { .. }) => true,
            Some(Date | Timestamp(_) | LocalTimestamp(_)) => false,
            Some(_) => !self.numbers.has_fractions(),
        }
    }

    pub fn observe(&mut self, cells: &Cells, place: u32, settings: &Settings) {
        let mut rows = cells.rows;
        while !self.is_closed || self.fits_pattern {
            rows = &rows[self.skim(cells, rows, place)..];
            let [(row, line), rest @ ..] = rows else { return };
            self.examine(
                &cells.padded[Tile::span(cells.bounds, row.first + place)],
                *line,
                cells.rules,
                settings,
            );
            rows = rest;
        }
    }

    /// Counts the leading values that are empty, or usual spellings of the kind that the column has had.
    fn skim(&mut self, cells: &Cells, rows: &[(Row, u64)], place: u32) -> usize {
        if self.fits_pattern {
            0
        } else if self.numbers.count > 0 {
            let mark = self.numbers.shown_mark();
            run(
                cells,
                rows,
                place,
                #[inline(always)]
                |cell| self.numbers.note_plain(cell, mark),
            )
        } else if self.moments.count > 0 {
            run(
                cells,
                rows,
                place,
                #[inline(always)]
                |cell| self.moments.note_usual(cell),
            )
        } else if self.booleans > 0 {
            run(cells, rows, place, |cell| quick::boolean(cell).map(|_| self.booleans += 1))
        } else {
            run(cells, rows, place, |_| None)
        }
    }

    fn examine(&mut self, raw: &[u8], line: u64, rules: &CellRules, settings: &Settings) {
        let [unquoted, spelt] = &mut self.scratch;
        // A cell with a stray quote will be rejected, whatever the column's type.
        let Ok(Content::Text(text)) = rules.content(raw, unquoted) else { return };
        let text = text.trim_ascii();
        if text.is_empty() {
            return;
        }
        self.has_values = true;
        if let Some(pattern) = settings.date_pattern.as_ref().filter(|_| self.fits_pattern) {
            self.fits_pattern = pattern.recognises(text);
        }
        match self.numbers.note(text, line, settings, spelt) {
            Seen::Number => {}
            Seen::Code => self.is_closed |= self.declared.is_none(),
            Seen::Other if true_or_false(text).is_some() => self.booleans += 1,
            Seen::Other if self.moments.note(text, line, settings).is_some() => {}
            Seen::Other => {
                if self.words == 0 && is_amount(text) {
                    self.amount = Some(Witness::new(line, text));
                }
                self.words += 1;
                self.first_word.get_or_insert_with(|| Witness::new(line, text));
                self.is_closed |= self.words > MAX_WORDS && self.declared.is_none();
            }
        }
    }
}

fn is_amount(text: &[u8]) -> bool {
    const SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
    str::from_utf8(text)
        .is_ok_and(|text| text.contains(SIGNS) && looks_typed(text.replace(SIGNS, "").trim().as_bytes()))
}

#[inline(never)]
fn run(cells: &Cells, rows: &[(Row, u64)], place: u32, mut note: impl FnMut(Cell) -> Option<()>) -> usize {
    let Cells { padded, bounds, rules, .. } = *cells;
    let (quote_code, has_null_values) = (rules.dialect.quote_code(), !rules.null_values.is_empty());
    for (index, (row, _)) in rows.iter().enumerate() {
        let span = Tile::span(bounds, row.first + place);
        let cell = Cell::new(padded, span.clone(), quote_code);
        if !span.is_empty() && (has_null_values && rules.is_null_value(cell.text()) || note(cell).is_none()) {
            return index;
        }
    }
    rows.len()
}
