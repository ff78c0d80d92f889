//! Writes a column of any type, and finds the rows that do not fit.

use std::borrow::Cow;

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{Column, DataType, Field};

use super::mask::{Mask, both, for_each_absent, has, write_null_map};
use super::scalar::{Conversion, Problems, ScalarWriter};
use super::{dictionary, write_blanks};
use crate::sql::excerpt;
use crate::types::ColumnType;

const MAX_SHOWN_BYTES: usize = 100;

pub struct Fault {
    pub row: usize,
    pub reason: String,
}

pub struct Writer {
    pub(super) field: Field,
    /// The target's name, for messages.
    pub(super) type_name: String,
    pub(super) nulls: Nulls,
    pub(super) values: Values,
}

pub(super) enum Nulls {
    Refuse,
    /// A null map goes before the values.
    Mark,
    /// The values' own filler stands for null.
    Fill,
}

pub(super) enum Values {
    Scalar(ScalarWriter),
    LowCardinality(ScalarWriter),
    /// A list's items, or a map's keys and values.
    Array(Vec<Writer>),
    Tuple(Vec<Part>),
    Blank(ColumnType),
}

pub(super) enum Part {
    /// The struct's field at this index.
    Field(usize, Box<Writer>),
    Blank(ColumnType),
}

impl Writer {
    pub fn take_null_as_empty(&mut self) {
        self.nulls = Nulls::Fill;
    }

    /// Rows outside `outer` lie in a struct that is null. What it writes is of use only without faults.
    pub fn write(&self, column: &Column, outer: Mask, out: &mut Vec<u8>) -> Vec<Fault> {
        let nothing = (self.field.data_type == DataType::Null).then(|| vec![0; column.len.div_ceil(8)]);
        let own = nothing.as_deref().or(column.validity.as_deref());
        let (mask, mut faults) = (both(outer, own), Vec::new());
        let mask = mask.as_deref();
        match self.nulls {
            Nulls::Refuse => for_each_absent(own, column.len, |row| {
                faults.extend(has(outer, row).then(|| self.null_fault(row)));
            }),
            Nulls::Mark => write_null_map(mask, column.len, out),
            Nulls::Fill => {}
        }
        let mut problems = Problems::new();
        match &self.values {
            Values::Scalar(scalar) => problems = scalar.write(&self.plain(column), mask, out),
            Values::LowCardinality(scalar) => problems = self.write_dictionary(scalar, column, mask, out),
            Values::Array(children) => faults.extend(write_array(children, column, mask, out)),
            Values::Tuple(parts) => {
                for part in parts {
                    match part {
                        Part::Field(index, writer) => {
                            let inner = writer.write(&column.children[*index], mask, out).into_iter();
                            faults.extend(inner.map(|Fault { row, reason }| Fault {
                                row,
                                reason: format!("in `{}`, {reason}", writer.field.name),
                            }));
                        }
                        Part::Blank(of) => write_blanks(of, column.len, out),
                    }
                }
            }
            Values::Blank(of) => write_blanks(of, column.len, out),
        }
        faults.extend(problems.into_iter().map(|(row, problem)| {
            let mut text = Vec::new();
            write_value(&mut text, &self.field, column, row);
            Fault {
                row,
                reason: format!("`{}` {problem} {}", excerpt(&text, MAX_SHOWN_BYTES), self.type_name),
            }
        }));
        faults
    }

    fn null_fault(&self, row: usize) -> Fault {
        let remedy = match self.field.data_type.is_nested() {
            true => "set `null_as_empty: true` to store an empty value",
            false => "make it Nullable, or give the column a DEFAULT",
        };
        Fault { row, reason: format!("null does not fit {}; {remedy}", self.type_name) }
    }

    /// A dictionary's values in the place of its indexes.
    fn plain<'a>(&self, column: &'a Column) -> Cow<'a, Column> {
        if self.field.data_type != DataType::Dictionary {
            return Cow::Borrowed(column);
        }
        let (field, mut entries) = (&self.field.children[0], Cow::Borrowed(&column.children[0]));
        // A row without a value may have any index, even into an empty dictionary.
        if entries.len == 0 {
            entries.to_mut().push_null(field);
        }
        let last = entries.len as u32 - 1;
        let indexes: Vec<u32> = (0..column.len).map(|row| column.get::<u32>(row).min(last)).collect();
        Cow::Owned(entries.take(field, &indexes))
    }

    fn write_dictionary(
        &self,
        scalar: &ScalarWriter,
        column: &Column,
        mask: Mask,
        out: &mut Vec<u8>,
    ) -> Problems {
        let is_string = matches!(scalar.conversion, Conversion::Strings);
        let mut keys = scalar.target.filler();
        let (key_count, mut indexes, problems): (_, Vec<u32>, _) = match column.children.first() {
            Some(entries) if is_string && entries.len <= column.len => {
                let indexes = (0..column.len).map(|row| column.get::<u32>(row).wrapping_add(1));
                (entries.len, indexes.collect(), scalar.write(entries, None, &mut keys))
            }
            _ if is_string => {
                dictionary::write_strings(&self.plain(column), mask, out);
                return Problems::new();
            }
            // Other types are rare here, and small: each row gets a key of its own.
            _ => (
                column.len,
                (1..=column.len as u32).collect(),
                scalar.write(&self.plain(column), mask, &mut keys),
            ),
        };
        for_each_absent(mask, column.len, |row| indexes[row] = 0);
        dictionary::write(key_count + 1, &keys, &indexes, out);
        problems
    }
}

fn write_array(writers: &[Writer], column: &Column, mask: Mask, out: &mut Vec<u8>) -> Vec<Fault> {
    let mut hides_items = false;
    for_each_absent(mask, column.len, |row| hides_items |= !column.range(row).is_empty());
    if hides_items {
        return write_array(writers, &without_hidden_items(writers, column, mask), None, out);
    }
    let (start, ends) = (out.len(), &column.offsets[1..]);
    out.resize(start + ends.len() * 8, 0);
    for (to, &end) in out[start..].as_chunks_mut().0.iter_mut().zip(ends) {
        *to = u64::from(end).to_le_bytes();
    }
    let of_items =
        writers.iter().zip(&column.children).flat_map(|(writer, items)| writer.write(items, None, out));
    of_items
        .map(|fault| Fault { row: ends.partition_point(|&end| end as usize <= fault.row), ..fault })
        .collect()
}

/// A null list may still cover items, which mean nothing.
fn without_hidden_items(writers: &[Writer], column: &Column, mask: Mask) -> Column {
    let (mut offsets, mut kept) = (vec![0], Vec::new());
    for row in 0..column.len {
        if has(mask, row) {
            kept.extend(column.offsets[row]..column.offsets[row + 1]);
        }
        offsets.push(kept.len() as u32);
    }
    let children =
        writers.iter().zip(&column.children).map(|(writer, items)| items.take(&writer.field, &kept));
    Column { len: column.len, offsets, children: children.collect(), ..Column::default() }
}
