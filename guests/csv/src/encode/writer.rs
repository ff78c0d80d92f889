//! Writes cells and rows.

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{DataType, Field, Rows};

use super::options::Style;
use crate::syntax::{CONTROL_Z, SEPARATORS, guard};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// What must be done to a column's values once they are spelt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// It can start with a sign, but never be a formula.
    Plain,
    Fractional,
    /// It may be anything. Base64 can start with a plus.
    Free,
}

impl Treatment {
    pub fn of(field: &Field) -> Self {
        match field.data_type {
            DataType::Dictionary => Self::of(&field.children[0]),
            DataType::Float32 | DataType::Float64 | DataType::Decimal { .. } => Self::Fractional,
            DataType::Text | DataType::Bytes | DataType::FixedBytes(_) => Self::Free,
            _ => Self::Plain,
        }
    }
}

pub struct Writer {
    pub style: Style,
    /// The bytes that put a cell in quotes wherever they are.
    is_special: [bool; 256],
    scratch: Vec<u8>,
}

impl Writer {
    pub fn new(style: Style) -> Self {
        let mut is_special = [false; 256];
        for byte in [style.separator, b'"', b'\n', b'\r', CONTROL_Z] {
            is_special[usize::from(byte)] = true;
        }
        Self { style, is_special, scratch: Vec::new() }
    }

    pub fn header(&mut self, out: &mut Vec<u8>, fields: &[Field]) {
        for (index, field) in fields.iter().enumerate() {
            out.extend((index > 0).then_some(self.style.separator));
            let start = out.len();
            out.extend_from_slice(field.name.as_bytes());
            // Readers detect the separator from the header.
            let may_mislead = field.name.bytes().any(|byte| SEPARATORS.contains(&byte));
            self.finish_cell(out, start, Treatment::Free, may_mislead);
        }
        out.extend_from_slice(self.style.line_ending);
    }

    /// Without its line ending.
    pub fn row(&mut self, out: &mut Vec<u8>, rows: &Rows, treatments: &[Treatment], row: usize) {
        let row_start = out.len();
        for (index, ((field, column), &treatment)) in rows.fields().zip(treatments).enumerate() {
            if index > 0 {
                out.push(self.style.separator);
            }
            if column.is_null(row) || field.data_type == DataType::Null {
                out.extend_from_slice(self.style.null_value.as_bytes());
            } else {
                let start = out.len();
                write_value(out, field, column, row);
                self.finish_cell(out, start, treatment, false);
            }
        }
        // Readers drop a blank line.
        if out.len() == row_start && self.style.is_file {
            out.extend_from_slice(b"\"\"");
        }
    }

    /// Guards and quotes the text that ends `out`.
    fn finish_cell(&mut self, out: &mut Vec<u8>, start: usize, treatment: Treatment, must_quote: bool) {
        match treatment {
            Treatment::Fractional if self.style.decimal_mark != b'.' => {
                out[start..]
                    .iter_mut()
                    .filter(|byte| **byte == b'.')
                    .for_each(|byte| *byte = self.style.decimal_mark);
            }
            Treatment::Free if self.style.formula_guard && guard::is_needed(&out[start..]) => {
                out.insert(start, guard::GUARD);
            }
            _ => {}
        }
        if must_quote || self.needs_quotes(&out[start..]) {
            self.scratch.clear();
            self.scratch.extend(out.drain(start..));
            out.push(b'"');
            for piece in self.scratch.split_inclusive(|&byte| byte == b'"') {
                out.extend_from_slice(piece);
                out.extend(piece.ends_with(b"\"").then_some(b'"'));
            }
            out.push(b'"');
        }
    }

    /// Also where a reader would take it for null, padding, a byte-order mark or Excel's `sep=` line.
    fn needs_quotes(&self, text: &[u8]) -> bool {
        let (Some(first), Some(last)) = (text.first(), text.last()) else { return true };
        text.iter().any(|&byte| self.is_special[usize::from(byte)])
            || first.is_ascii_whitespace()
            || last.is_ascii_whitespace()
            || text == self.style.null_value.as_bytes()
            || text.starts_with(BOM)
            || text.split_at_checked(3).is_some_and(|(word, rest)| {
                word.eq_ignore_ascii_case(b"sep") && *rest.first().unwrap_or(&self.style.separator) == b'='
            })
    }
}
