//! ClickHouse's Native format. A block is its counts of columns and rows, and then for each column its name,
//! its type, a prefix, and its values.

mod choose;
mod cut;
mod dictionary;
mod json_numbers;
mod mask;
mod number;
mod scalar;
#[cfg(test)]
mod tests;
mod writer;

pub use choose::Misfit;
pub use cut::cut;
pub use writer::Writer;

use crate::types::{ColumnType, Form, Scalar};

#[inline(always)]
pub fn write_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

pub fn write_string(out: &mut Vec<u8>, bytes: &[u8]) {
    write_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

fn write_u64(out: &mut Vec<u8>, value: usize) {
    out.extend_from_slice(&(value as u64).to_le_bytes());
}

/// The versions of the layouts that a column uses, at whatever depth, stand before all its values.
pub fn write_prefix(of: &ColumnType, out: &mut Vec<u8>) {
    match &of.form {
        // Version 1 is a dictionary in each block for the one, and documents as text for the other.
        Form::LowCardinality(_) | Form::Scalar(Scalar::Json) => write_u64(out, 1),
        Form::Nullable(inner) | Form::Array(inner) => write_prefix(inner, out),
        Form::Tuple(elements) => elements.iter().for_each(|element| write_prefix(&element.of, out)),
        Form::Scalar(_) | Form::Unsupported => {}
    }
}

/// Rows that are null where the type allows, and otherwise empty or zero.
fn write_blanks(of: &ColumnType, rows: usize, out: &mut Vec<u8>) {
    match &of.form {
        Form::Scalar(scalar) => out.extend(scalar.filler().repeat(rows)),
        Form::Nullable(inner) => {
            out.resize(out.len() + rows, 1);
            write_blanks(inner, rows, out);
        }
        Form::LowCardinality(inner) => {
            let filler = inner.scalar().map(Scalar::filler).unwrap_or_default();
            dictionary::write(1, &filler, &vec![0; rows], out);
        }
        Form::Array(_) => out.resize(out.len() + rows * 8, 0),
        // A tuple of nothing still takes a byte.
        Form::Tuple(elements) if elements.is_empty() => out.resize(out.len() + rows, b'0'),
        Form::Tuple(elements) => elements.iter().for_each(|element| write_blanks(&element.of, rows, out)),
        Form::Unsupported => {}
    }
}
