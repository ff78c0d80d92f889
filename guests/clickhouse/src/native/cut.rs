//! Takes some rows out of blocks that this sink wrote. A write keeps its rows in no other form.

use std::ops::Range;

use super::{write_length, write_prefix, write_string, write_u64};
use crate::types::{ColumnType, Form, Scalar};

/// `wanted` counts through all the blocks, whose columns have these types.
pub fn cut(blocks: &[u8], types: &[&ColumnType], wanted: Range<usize>) -> Vec<u8> {
    let (mut input, mut out, mut first) = (Input(blocks), Vec::new(), 0);
    while first < wanted.end {
        let (start, columns, rows) = (out.len(), input.length(), input.length());
        let within = |row: usize| row.saturating_sub(first).min(rows);
        let kept = within(wanted.start)..within(wanted.end);
        write_length(&mut out, columns);
        write_length(&mut out, kept.len());
        for of in types {
            let (name, type_name) = (input.string(), input.string());
            write_string(&mut out, name);
            write_string(&mut out, type_name);
            let before_prefix = out.len();
            write_prefix(of, &mut out);
            input.take(out.len() - before_prefix);
            input.copy(of, rows, kept.clone(), &mut out);
        }
        if kept.is_empty() {
            out.truncate(start);
        }
        first += rows;
    }
    out
}

pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn take(&mut self, bytes: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(bytes);
        self.0 = rest;
        taken
    }

    pub fn length(&mut self) -> usize {
        let byte = usize::from(self.take(1)[0]);
        if byte < 0x80 { byte } else { byte & 0x7f | self.length() << 7 }
    }

    pub fn u64(&mut self) -> usize {
        u64::from_le_bytes(self.take(8).as_chunks().0[0]) as usize
    }

    pub fn string(&mut self) -> &'a [u8] {
        let length = self.length();
        self.take(length)
    }

    /// The bytes of this many values of this width, or of strings.
    fn values(&mut self, width: Option<usize>, count: usize) -> &'a [u8] {
        let Some(width) = width else {
            let before = self.0;
            (0..count).for_each(|_| _ = self.string());
            return &before[..before.len() - self.0.len()];
        };
        self.take(count * width)
    }

    fn copy_values(&mut self, width: Option<usize>, rows: usize, kept: &Range<usize>, out: &mut Vec<u8>) {
        self.values(width, kept.start);
        out.extend_from_slice(self.values(width, kept.len()));
        self.values(width, rows - kept.end);
    }

    /// Reads a column of `rows`, and writes the `kept` ones.
    fn copy(&mut self, of: &ColumnType, rows: usize, kept: Range<usize>, out: &mut Vec<u8>) {
        match &of.form {
            Form::Scalar(scalar) => self.copy_values(scalar.width(), rows, &kept, out),
            Form::Nullable(inner) => {
                self.copy_values(Some(1), rows, &kept, out);
                self.copy(inner, rows, kept, out);
            }
            Form::LowCardinality(inner) if rows > 0 => {
                let (flags, key_count) = (self.u64(), self.u64());
                let keys = self.values(inner.scalar().and_then(Scalar::width), key_count);
                self.u64();
                if !kept.is_empty() {
                    write_u64(out, flags);
                    write_u64(out, key_count);
                    out.extend_from_slice(keys);
                    write_u64(out, kept.len());
                }
                self.copy_values(Some(1 << (flags & 0xff)), rows, &kept, out);
            }
            Form::Array(item) => {
                let offsets: Vec<usize> = [0].into_iter().chain((0..rows).map(|_| self.u64())).collect();
                let items = offsets[kept.start]..offsets[kept.end];
                kept.for_each(|row| write_u64(out, offsets[row + 1] - items.start));
                self.copy(item, offsets[rows], items, out);
            }
            Form::Tuple(elements) if elements.is_empty() => self.copy_values(Some(1), rows, &kept, out),
            Form::Tuple(elements) => {
                elements.iter().for_each(|element| self.copy(&element.of, rows, kept.clone(), out));
            }
            Form::LowCardinality(_) | Form::Unsupported => {}
        }
    }
}
