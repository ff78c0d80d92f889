//! One field's values: built by pushing, read by index.

use std::collections::HashMap;
use std::ops::Range;

use crate::{DataType, Field, I256, Layout};

/// A number that is stored as its little-endian bytes.
pub trait Native: Copy {
    const WIDTH: usize;
    /// `bytes` has exactly `WIDTH` bytes, at any alignment.
    fn read(bytes: &[u8]) -> Self;
    fn write(self, out: &mut Vec<u8>);
}

macro_rules! native {
    ($($number:ty),*) => {$(
        impl Native for $number {
            const WIDTH: usize = size_of::<$number>();

            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                let mut array = [0; size_of::<$number>()];
                array.copy_from_slice(bytes);
                Self::from_le_bytes(array)
            }

            #[inline(always)]
            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
native!(i8, i16, i32, i64, i128, u8, u16, u32, u64, f32, f64, I256);

/// A column does not know its type: its [`Field`] does. Push and read what that type calls for.
///
/// The buffers are public, so that a hot loop can fill or scan them directly.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Column {
    pub len: usize,
    /// A set bit for each row that has a value; `None` when no row is null.
    pub validity: Option<Vec<u8>>,
    pub offsets: Vec<u32>,
    pub values: Vec<u8>,
    pub children: Vec<Column>,
}

impl Column {
    /// An empty column for this field.
    pub fn new(field: &Field) -> Self {
        Self::with_capacity(field, 0)
    }

    /// An empty column with room for this many rows, the content of text and lists aside.
    pub fn with_capacity(field: &Field, rows: usize) -> Self {
        let mut column = Self::default();
        let mut child_rows = 0;
        match field.data_type.layout() {
            Layout::Nothing => {}
            Layout::Bits => column.values.reserve(rows.div_ceil(8)),
            Layout::Fixed(width) => column.values.reserve(rows * width),
            Layout::Variable | Layout::Repeated => {
                column.offsets.reserve(rows + 1);
                column.offsets.push(0);
            }
            Layout::Fields => child_rows = rows,
        }
        column.children = field.children.iter().map(|child| Self::with_capacity(child, child_rows)).collect();
        column
    }

    /// Ends a row whose value is already in the buffers, or for a struct, in the children.
    #[inline(always)]
    pub fn end_row(&mut self) {
        if let Some(validity) = &mut self.validity {
            push_bit(validity, self.len, true);
        }
        self.len += 1;
    }

    /// Pushes a number, a date, a time, a decimal's unscaled value, or a dictionary's index.
    #[inline(always)]
    pub fn push<T: Native>(&mut self, value: T) {
        value.write(&mut self.values);
        self.end_row();
    }

    #[inline(always)]
    pub fn push_bool(&mut self, value: bool) {
        push_bit(&mut self.values, self.len, value);
        self.end_row();
    }

    /// Pushes text, JSON or bytes.
    #[inline(always)]
    pub fn push_bytes(&mut self, value: &[u8]) {
        self.values.extend_from_slice(value);
        self.end_bytes();
    }

    /// Ends a row of text, JSON or bytes that was appended to `values`.
    #[inline(always)]
    pub fn end_bytes(&mut self) {
        self.offsets.push(self.values.len() as u32);
        self.end_row();
    }

    /// Pushes a UUID or fixed bytes.
    #[inline]
    pub fn push_fixed(&mut self, value: &[u8]) {
        self.values.extend_from_slice(value);
        self.end_row();
    }

    /// Ends a list or a map whose entries were pushed to the children.
    #[inline]
    pub fn end_list(&mut self) {
        self.offsets.push(self.children[0].len as u32);
        self.end_row();
    }

    pub fn push_null(&mut self, field: &Field) {
        if field.data_type != DataType::Null {
            let row = self.len;
            self.push_filler(field);
            let validity = self.validity.get_or_insert_with(|| vec![u8::MAX; (row + 1).div_ceil(8)]);
            validity[row / 8] &= !(1 << (row % 8));
        } else {
            self.len += 1;
        }
    }

    /// Takes a row's place without meaning anything.
    fn push_filler(&mut self, field: &Field) {
        match field.data_type.layout() {
            Layout::Nothing => {}
            Layout::Bits => push_bit(&mut self.values, self.len, false),
            Layout::Fixed(width) => self.values.resize(self.values.len() + width, 0),
            Layout::Variable | Layout::Repeated => self.offsets.push(self.offsets[self.len]),
            Layout::Fields => {
                for (child, field) in self.children.iter_mut().zip(&field.children) {
                    if field.nullable { child.push_null(field) } else { child.push_filler(field) }
                }
            }
        }
        self.end_row();
    }

    /// Keeps the first `rows` rows, and drops whatever part of a later row was pushed.
    pub fn truncate(&mut self, field: &Field, rows: usize) {
        self.len = rows;
        if let Some(validity) = &mut self.validity {
            validity.truncate(rows.div_ceil(8));
        }
        let mut child_rows = rows;
        match field.data_type.layout() {
            Layout::Nothing | Layout::Fields => {}
            Layout::Bits => self.values.truncate(rows.div_ceil(8)),
            Layout::Fixed(width) => self.values.truncate(rows * width),
            Layout::Variable | Layout::Repeated => {
                self.offsets.truncate(rows + 1);
                child_rows = self.offsets[rows] as usize;
                self.values.truncate(child_rows);
            }
        }
        if field.data_type.is_nested() {
            for (child, field) in self.children.iter_mut().zip(&field.children) {
                child.truncate(field, child_rows);
            }
        }
    }

    /// Whether the bitmap marks the row null. A column of type `Null` needs no bitmap.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity.as_ref().is_some_and(|validity| !bit(validity, row))
    }

    #[inline(always)]
    pub fn get<T: Native>(&self, row: usize) -> T {
        T::read(self.fixed(row, T::WIDTH))
    }

    #[inline(always)]
    pub fn bool(&self, row: usize) -> bool {
        bit(&self.values, row)
    }

    /// A row of text, JSON or bytes.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.values[self.range(row)]
    }

    /// As [`Self::bytes`], and `None` for a null.
    #[inline]
    pub fn nullable_bytes(&self, row: usize) -> Option<&[u8]> {
        (!self.is_null(row)).then(|| self.bytes(row))
    }

    /// A row of a type that has `width` bytes.
    #[inline(always)]
    pub fn fixed(&self, row: usize, width: usize) -> &[u8] {
        &self.values[row * width..][..width]
    }

    /// A decimal's unscaled value, whichever width its precision gives it.
    pub fn decimal(&self, row: usize, precision: u8) -> I256 {
        if precision <= 38 { I256::new(self.get(row)) } else { self.get(row) }
    }

    /// Where a row's bytes lie in `values`, or its entries in the children.
    #[inline(always)]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// These rows, in this order.
    pub fn take(&self, field: &Field, rows: &[u32]) -> Self {
        let mut taken = Self::with_capacity(field, rows.len());
        let indexes = || rows.iter().map(|&row| row as usize);
        let bits = |source: &[u8]| {
            let mut bits = Vec::with_capacity(rows.len().div_ceil(8));
            indexes().enumerate().for_each(|(at, row)| push_bit(&mut bits, at, bit(source, row)));
            bits
        };
        let mut entries = Vec::new();
        match field.data_type.layout() {
            Layout::Nothing | Layout::Fields => {}
            Layout::Bits => taken.values = bits(&self.values),
            Layout::Fixed(width) => indexes().for_each(|row| taken.push_fixed(self.fixed(row, width))),
            Layout::Variable => indexes().for_each(|row| taken.push_bytes(self.bytes(row))),
            Layout::Repeated => {
                for row in indexes() {
                    entries.extend(self.offsets[row]..self.offsets[row + 1]);
                    taken.offsets.push(entries.len() as u32);
                }
            }
        }
        let children = self.children.iter().zip(&field.children);
        taken.children = match field.data_type {
            DataType::Dictionary => self.children.clone(),
            DataType::Struct => children.map(|(child, field)| child.take(field, rows)).collect(),
            _ => children.map(|(child, field)| child.take(field, &entries)).collect(),
        };
        taken.validity = self.validity.as_deref().map(bits);
        taken.len = rows.len();
        taken
    }

    /// Appends these rows of another column of the same field.
    pub fn append(&mut self, field: &Field, other: &Self, rows: &[u32]) {
        let (layout, mut entries) = (field.data_type.layout(), Vec::new());
        let renumbered =
            (field.data_type == DataType::Dictionary).then(|| self.adopt_dictionary(field, other)).flatten();
        if other.validity.is_some() {
            self.validity.get_or_insert_with(|| vec![u8::MAX; self.len.div_ceil(8)]);
        }
        for row in rows.iter().map(|&row| row as usize) {
            match (layout, &renumbered) {
                (_, Some(indexes)) => {
                    indexes.get(other.get::<u32>(row) as usize).unwrap_or(&0).write(&mut self.values)
                }
                (Layout::Nothing | Layout::Fields, _) => {}
                (Layout::Bits, _) => push_bit(&mut self.values, self.len, other.bool(row)),
                (Layout::Fixed(width), _) => self.values.extend_from_slice(other.fixed(row, width)),
                (Layout::Variable, _) => {
                    self.values.extend_from_slice(other.bytes(row));
                    self.offsets.push(self.values.len() as u32);
                }
                (Layout::Repeated, _) => {
                    entries.extend(other.offsets[row]..other.offsets[row + 1]);
                    self.offsets.push((self.children[0].len + entries.len()) as u32);
                }
            }
            if let Some(validity) = &mut self.validity {
                push_bit(validity, self.len, !other.is_null(row));
            }
            self.len += 1;
        }
        if field.data_type.is_nested() {
            for ((child, others), field) in self.children.iter_mut().zip(&other.children).zip(&field.children)
            {
                child.append(field, others, if layout == Layout::Fields { rows } else { &entries });
            }
        }
    }

    /// Adds the values that only the other's dictionary has, and gives the new index of each of the other's.
    /// `None` if the two are equal.
    fn adopt_dictionary(&mut self, field: &Field, other: &Self) -> Option<Vec<u32>> {
        let (field, own, others) = (&field.children[0], &mut self.children[0], &other.children[0]);
        if own == others {
            return None;
        }
        let spelling = |column: &Self, row: usize| column.take(field, &[row as u32]).values;
        let mut known: HashMap<Vec<u8>, u32> =
            (0..own.len).map(|row| (spelling(own, row), row as u32)).collect();
        let index = |row| {
            *known.entry(spelling(others, row)).or_insert_with(|| {
                own.append(field, others, &[row as u32]);
                own.len as u32 - 1
            })
        };
        Some((0..others.len).map(index).collect())
    }

    /// The bytes in its buffers and its children's.
    pub fn size(&self) -> usize {
        let own = self.values.len() + self.offsets.len() * 4 + self.validity.as_ref().map_or(0, Vec::len);
        own + self.children.iter().map(Self::size).sum::<usize>()
    }
}

#[inline(always)]
fn bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

/// Sets or clears, because a truncated bitmap may hold stale bits past its end.
#[inline(always)]
fn push_bit(bits: &mut Vec<u8>, index: usize, value: bool) {
    if index.is_multiple_of(8) {
        bits.push(0);
    }
    let byte = &mut bits[index / 8];
    *byte = *byte & !(1 << (index % 8)) | u8::from(value) << (index % 8);
}
