//! Columns as the evaluator holds them: shared, and gathered only when their rows are needed in order.

mod build;
mod gather;
pub mod loops;
mod view;

use std::ops::Range;
use std::rc::Rc;

use cofferdam_sdk::{Column, Field, I256, Native};

pub use self::build::Builder;
pub use self::gather::{NO_ROW, gather_slice};
pub use self::view::{Picks, Rows, View};
use crate::time::Interval;
use crate::types::Kind;
use crate::value::Value;

/// A [`Column`] that knows its kind, and whose children can be taken without a copy.
#[derive(Debug, Clone)]
pub struct Vector {
    pub kind: Kind,
    pub len: usize,
    /// Present for the kind `Null` too.
    pub validity: Option<Vec<u8>>,
    pub offsets: Vec<u32>,
    pub values: Vec<u8>,
    pub children: Vec<Rc<Vector>>,
}

impl Vector {
    pub fn new(kind: Kind, len: usize, validity: Option<Vec<u8>>, values: Vec<u8>) -> Self {
        Self { kind, len, validity, offsets: Vec::new(), values, children: Vec::new() }
    }

    pub fn from_column(column: Column, field: &Field) -> Self {
        let Column { len, mut validity, offsets, values, children } = column;
        let kind = Kind::of(field.data_type);
        if kind == Kind::Null {
            validity = Some(vec![0; len.div_ceil(8)]);
        }
        let child = |(child, field)| Rc::new(Self::from_column(child, field));
        let children = children.into_iter().zip(&field.children).map(child).collect();
        Self { kind, len, validity, offsets, values, children }
    }

    /// Moves the buffers, unless they are still shared. `under_nulls` says that an enclosing struct has
    /// nulls: the one place where a field that is not nullable can have them.
    pub fn into_column(self: Rc<Self>, field: &Field, under_nulls: bool) -> Column {
        let has_nulls = self.has_nulls();
        let Self { kind, len, validity, offsets, values, children } = Rc::unwrap_or_clone(self);
        let validity =
            validity.filter(|_| has_nulls && kind != Kind::Null && (field.nullable || !under_nulls));
        let under_nulls = kind == Kind::Struct && (under_nulls || has_nulls);
        let child = |(child, field): (Rc<Self>, _)| child.into_column(field, under_nulls);
        let children = children.into_iter().zip(&field.children).map(child).collect();
        Column { len, validity, offsets, values, children }
    }

    pub fn has_nulls(&self) -> bool {
        self.validity.as_ref().is_some_and(|validity| {
            let whole = self.len / 8;
            validity[..whole].iter().any(|&byte| byte != u8::MAX)
                || (whole * 8..self.len).any(|row| !bit(validity, row))
        })
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity.as_ref().is_some_and(|validity| !bit(validity, row))
    }

    #[inline(always)]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// A list's or a map's entries. A null has none, whatever its offsets say.
    #[inline(always)]
    pub fn entries(&self, row: usize) -> Range<usize> {
        if self.is_null(row) { 0..0 } else { self.range(row) }
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.values[self.range(row)]
    }

    #[inline(always)]
    pub fn get<T: Native>(&self, row: usize) -> T {
        T::read(self.fixed(row, T::WIDTH))
    }

    #[inline(always)]
    fn fixed(&self, row: usize, width: usize) -> &[u8] {
        &self.values[row * width..][..width]
    }

    pub fn value(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        let fields = |row| Value::List(self.children.iter().map(|child| child.value(row)).collect());
        match self.kind {
            Kind::Null => Value::Null,
            Kind::Boolean => Value::Bool(bit(&self.values, row)),
            Kind::Int(1) => Value::Int(self.get::<i8>(row).into()),
            Kind::Int(2) => Value::Int(self.get::<i16>(row).into()),
            Kind::Int(4) | Kind::Date => Value::Int(self.get::<i32>(row).into()),
            Kind::Int(8) | Kind::Time(_) | Kind::Timestamp(_) | Kind::Instant(_) => {
                Value::Int(self.get::<i64>(row).into())
            }
            Kind::Int(_) => Value::Int(self.get(row)),
            Kind::Uint(1) => Value::Int(self.get::<u8>(row).into()),
            Kind::Uint(2) => Value::Int(self.get::<u16>(row).into()),
            Kind::Uint(4) => Value::Int(self.get::<u32>(row).into()),
            Kind::Uint(_) => Value::Int(self.get::<u64>(row).into()),
            Kind::Float => Value::Float(self.get::<f32>(row).into()),
            Kind::Double => Value::Float(self.get(row)),
            Kind::Decimal(..=38, _) => Value::Decimal(I256::new(self.get(row))),
            Kind::Decimal(..) => Value::Decimal(self.get(row)),
            // The host has checked that it is UTF-8.
            Kind::Text | Kind::Json => str::from_utf8(self.bytes(row)).unwrap_or_default().into(),
            Kind::Blob => self.bytes(row).into(),
            Kind::FixedBlob(width) => self.fixed(row, width as usize).into(),
            Kind::Uuid => self.fixed(row, 16).into(),
            Kind::Interval => Value::Interval(Interval::from_bits(self.get(row))),
            Kind::List => Value::List(self.range(row).map(|item| self.children[0].value(item)).collect()),
            Kind::Map => Value::List(self.range(row).map(fields).collect()),
            Kind::Struct => fields(row),
            Kind::Dictionary => self.children[0].value(self.get::<u32>(row) as usize),
        }
    }
}

#[inline(always)]
pub fn bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

/// Each turn of a loop in a guest also checks its deadline, so the hot loops here do several rows a turn.
#[inline(always)]
pub fn bits(len: usize, mut test: impl FnMut(usize) -> bool) -> Vec<u8> {
    let mut bits = vec![0; len.div_ceil(8)];
    let mut bit = |row: usize| u8::from(test(row)) << (row % 8);
    for row in (0..len / 4).map(|four| four * 4) {
        bits[row / 8] |= bit(row) | bit(row + 1) | bit(row + 2) | bit(row + 3);
    }
    (len / 4 * 4..len).for_each(|row| bits[row / 8] |= bit(row));
    bits
}

/// The indexes of the set bits among the first `len`.
pub fn set_bits(bits: &[u8], len: usize) -> Vec<u32> {
    /// For each four bits, the places of those that are set.
    const PLACES: [[u32; 4]; 16] = {
        let (mut places, mut at) = ([[0; 4]; 16], 0);
        while at < 64 {
            let (nibble, place) = (at / 4, at % 4);
            let earlier = (nibble as u32 & ((1 << place) - 1)).count_ones();
            places[nibble][earlier as usize] = place as u32;
            at += 1;
        }
        places
    };
    let (mut rows, mut count) = (vec![0; bits.len() * 8], 0);
    for (first, &byte) in (0..).step_by(8).zip(bits) {
        for (first, nibble) in [(first, byte & 15), (first + 4, byte >> 4)] {
            rows[count..count + 4].copy_from_slice(&PLACES[usize::from(nibble)].map(|place| first + place));
            count += nibble.count_ones() as usize;
        }
    }
    rows.truncate(rows[..count].partition_point(|&row| (row as usize) < len));
    rows
}

/// The validity of rows that are null where either side is.
pub fn both_valid(a: Option<Vec<u8>>, b: Option<&[u8]>) -> Option<Vec<u8>> {
    let Some(b) = b else { return a };
    let Some(mut a) = a else { return Some(b.to_vec()) };
    a.iter_mut().zip(b).for_each(|(a, b)| *a &= b);
    Some(a)
}
