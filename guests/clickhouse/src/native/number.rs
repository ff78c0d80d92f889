//! Integers, decimals, dates and times are all whole numbers of some unit. This changes the unit and the
//! width, and finds the values that either change would alter.

use std::cell::Cell;
use std::ops::RangeInclusive;

use cofferdam_sdk::{Column, DataType, I256, Native};

use super::scalar::{OUT_OF_RANGE, Problems};

const LOSES_DIGITS: &str = "would lose digits in";

#[derive(Debug, Clone)]
pub struct Rescale {
    source: DataType,
    multiplier: I256,
    divisor: I256,
    /// In the source's unit, so that checking takes no multiplication.
    fitting: RangeInclusive<I256>,
    width: usize,
}

trait Whole: Native + Ord + Into<I256> + TryFrom<I256> {
    const LEAST: Self;
    const MOST: Self;
    /// The lowest 128 bits.
    fn low(self) -> i128;
}

macro_rules! whole {
    ($($number:ty),*) => {$(
        impl Whole for $number {
            const LEAST: Self = Self::MIN;
            const MOST: Self = Self::MAX;

            #[inline(always)]
            fn low(self) -> i128 {
                self as i128
            }
        }
    )*};
}
whole!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

impl Rescale {
    /// One of the source's units is `multiplier / divisor` of the target's, and one of the two is 1. `range`
    /// is the target's, and holds zero.
    pub fn new(
        source: DataType,
        (multiplier, divisor): (I256, I256),
        range: RangeInclusive<I256>,
        width: usize,
    ) -> Self {
        let in_source = |bound: &I256| (bound / multiplier).saturating_mul(divisor);
        Self {
            source,
            multiplier,
            divisor,
            fitting: in_source(range.start())..=in_source(range.end()),
            width,
        }
    }

    pub fn write(&self, column: &Column, out: &mut Vec<u8>, problems: &mut Problems) {
        let values = column.values.as_slice();
        match self.source {
            DataType::Boolean => {
                let bytes: Vec<u8> = (0..column.len).map(|row| column.bool(row).into()).collect();
                self.write_as::<u8>(&bytes, out, problems);
            }
            DataType::Int8 => self.write_as::<i8>(values, out, problems),
            DataType::Int16 => self.write_as::<i16>(values, out, problems),
            DataType::Int32 | DataType::Date => self.write_as::<i32>(values, out, problems),
            DataType::Uint8 => self.write_as::<u8>(values, out, problems),
            DataType::Uint16 => self.write_as::<u16>(values, out, problems),
            DataType::Uint32 => self.write_as::<u32>(values, out, problems),
            DataType::Uint64 => self.write_as::<u64>(values, out, problems),
            DataType::Decimal { precision: ..=38, .. } => self.write_as::<i128>(values, out, problems),
            DataType::Decimal { .. } => self.write_slowly(read::<I256>(values), out, problems),
            _ if self.divisor != 1 && self.all_fit::<i64>(values) && self.divide(values, out) => {}
            _ => self.write_as::<i64>(values, out, problems),
        }
    }

    /// Writes times in a coarser unit if all are whole numbers of it, and otherwise writes nothing.
    fn divide(&self, values: &[u8], out: &mut Vec<u8>) -> bool {
        // Exact division is a shift, and a multiplication by the inverse of the divisor's odd part modulo
        // 2^64. Each of Newton's steps doubles the inverse's correct bits.
        let divisor = self.divisor.as_i64();
        let shift = divisor.trailing_zeros();
        let odd = divisor >> shift;
        let step = |inverse: i64, _| inverse.wrapping_mul(2_i64.wrapping_sub(odd.wrapping_mul(inverse)));
        let inverse = (0..5).fold(odd, step);
        // For a value that is no multiple, the shift drops bits or the product is too large for a quotient.
        let (most, start, inexact) = (i64::MAX / divisor, out.len(), Cell::new(false));
        let quotient = |value: i64| {
            let quotient = (value >> shift).wrapping_mul(inverse);
            inexact.set(
                inexact.get() | (value.trailing_zeros() < shift) | (quotient < -most) | (quotient > most),
            );
            quotient.into()
        };
        match self.width {
            4 => convert::<i64, 4>(values, out, quotient),
            _ => convert::<i64, 8>(values, out, quotient),
        }
        if inexact.get() {
            out.truncate(start);
        }
        !inexact.get()
    }

    fn write_as<S: Whole>(&self, values: &[u8], out: &mut Vec<u8>, problems: &mut Problems) {
        if self.divisor != 1 || self.width > 16 || !self.all_fit::<S>(values) {
            return self.write_slowly(read::<S>(values).map(Into::into), out, problems);
        }
        // Every product fits the width, so the bits above it do not matter.
        let (wide, narrow) = (self.multiplier.as_i128(), self.multiplier.as_i64());
        let product = |value: S| i128::from((value.low() as i64).wrapping_mul(narrow));
        match self.width {
            width if width == S::WIDTH && self.multiplier == 1 => out.extend_from_slice(values),
            1 => convert::<S, 1>(values, out, product),
            2 => convert::<S, 2>(values, out, product),
            4 => convert::<S, 4>(values, out, product),
            8 => convert::<S, 8>(values, out, product),
            _ => convert::<S, 16>(values, out, |value| value.low().wrapping_mul(wide)),
        }
    }

    fn all_fit<S: Whole>(&self, values: &[u8]) -> bool {
        let least = S::try_from(*self.fitting.start()).unwrap_or(S::LEAST);
        let most = S::try_from(*self.fitting.end()).unwrap_or(S::MOST);
        // A fold, unlike stopping at the first misfit, compiles to SIMD.
        (least, most) == (S::LEAST, S::MOST)
            || !read::<S>(values).fold(false, |misfit, value| misfit | (value < least) | (value > most))
    }

    fn write_slowly(&self, values: impl Iterator<Item = I256>, out: &mut Vec<u8>, problems: &mut Problems) {
        let small_divisor = i64::try_from(self.divisor).ok();
        for (row, value) in values.enumerate() {
            let (quotient, is_exact) = match (i64::try_from(value), small_divisor) {
                (_, Some(1)) => (value, true),
                (Ok(value), Some(divisor)) => ((value / divisor).into(), value % divisor == 0),
                _ => (value / self.divisor, value % self.divisor == 0),
            };
            if !is_exact {
                problems.push((row, LOSES_DIGITS));
            } else if !self.fitting.contains(&value) {
                problems.push((row, OUT_OF_RANGE));
            }
            let scaled = if self.multiplier == 1 { quotient } else { quotient.wrapping_mul(self.multiplier) };
            out.extend_from_slice(&scaled.to_le_bytes()[..self.width]);
        }
    }
}

#[inline(always)]
fn read<S: Native>(values: &[u8]) -> impl Iterator<Item = S> {
    values.chunks_exact(S::WIDTH).map(S::read)
}

#[inline(always)]
fn convert<S: Native, const WIDTH: usize>(values: &[u8], out: &mut Vec<u8>, change: impl Fn(S) -> i128) {
    let start = out.len();
    out.resize(start + values.len() / S::WIDTH * WIDTH, 0);
    for (to, value) in out[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(read::<S>(values)) {
        to.copy_from_slice(&change(value).to_le_bytes()[..WIDTH]);
    }
}

/// Writes integers or floats as floats of this width, and finds those that it cannot hold exactly.
pub fn write_floats(
    source: DataType,
    column: &Column,
    width: usize,
    out: &mut Vec<u8>,
    problems: &mut Problems,
) {
    let whole = |value: i128| (value as f64, value as f64 as i128 == value);
    for row in 0..column.len {
        let (value, mut is_exact) = match source {
            DataType::Float32 => (column.get::<f32>(row).into(), true),
            DataType::Float64 => (column.get::<f64>(row), true),
            DataType::Int8 => (column.get::<i8>(row).into(), true),
            DataType::Int16 => (column.get::<i16>(row).into(), true),
            DataType::Int32 => (column.get::<i32>(row).into(), true),
            DataType::Uint8 => (column.get::<u8>(row).into(), true),
            DataType::Uint16 => (column.get::<u16>(row).into(), true),
            DataType::Uint32 => (column.get::<u32>(row).into(), true),
            DataType::Uint64 => whole(column.get::<u64>(row).into()),
            _ => whole(column.get::<i64>(row).into()),
        };
        if width == 4 {
            is_exact &= value.is_nan() || f64::from(value as f32) == value;
            (value as f32).write(out);
        } else {
            value.write(out);
        }
        if !is_exact {
            problems.push((row, LOSES_DIGITS));
        }
    }
}
