//! The type that holds some numbers exactly.

use cofferdam_sdk::DataType;
use cofferdam_spelling::float;

use crate::syntax::{Number, Plain, Text, not_finite, skip_number};

/// Some number has a point or an exponent.
const FRACTION: u8 = 1;
const NOT_INT64: u8 = 2;
const NOT_UINT64: u8 = 4;
/// Some number would not print the same after a float64.
const NOT_FLOAT: u8 = 8;
const NOT_FINITE: u8 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Numbers {
    flags: u8,
    /// The most digits before the point, and after it.
    whole: u8,
    places: u8,
}

impl Numbers {
    /// These and the number at `at`, and that number's end.
    #[inline(always)]
    pub fn with(self, text: Text, at: usize) -> Option<(Self, usize)> {
        match Plain::read(text, at) {
            Some(plain) if plain.whole < 19 && (self.flags & NOT_FLOAT != 0 || plain.is_surely_a_float()) => {
                let flags = flag(FRACTION, plain.places > 0) | flag(NOT_UINT64, plain.is_negative);
                Some((self.widened(flags, plain.whole as u8, plain.places as u8), plain.end))
            }
            Some(Plain { places: 0, is_negative, mantissa, whole, end }) => {
                let flags = flag(NOT_INT64, mantissa > i64::MAX as u64 + u64::from(is_negative))
                    | flag(NOT_UINT64, is_negative)
                    | flag(NOT_FLOAT, mantissa > 1 << 53);
                Some((self.widened(flags, whole as u8, 0), end))
            }
            _ => self.with_rare(text, at),
        }
    }

    #[inline(never)]
    fn with_rare(self, text: Text, at: usize) -> Option<(Self, usize)> {
        if let Some((_, end)) = not_finite(text, at) {
            return Some((self.widened(FRACTION | NOT_FINITE, 0, 0), end));
        }
        let end = skip_number(text, at).ok()?;
        let token = &text.bytes()[at..end];
        let number = Number::new(token);
        let flags = if number.is_integer {
            // It has over 19 digits, or it would have been plain.
            let is_uint64 = number.integer().is_some_and(|integer| u64::try_from(integer).is_ok());
            NOT_INT64 | NOT_FLOAT | flag(NOT_UINT64, !is_uint64)
        } else {
            let is_float = float::<f64>(token, b'.').is_ok_and(|nearest| number.is_shortest_for(nearest));
            FRACTION | flag(NOT_FLOAT, !is_float)
        };
        let count = |digits: u64| digits.try_into().unwrap_or(u8::MAX);
        Some((self.widened(flags, count(number.whole()), count(number.places())), end))
    }

    #[inline(always)]
    fn widened(self, flags: u8, whole: u8, places: u8) -> Self {
        Self { flags: self.flags | flags, whole: self.whole.max(whole), places: self.places.max(places) }
    }

    pub fn data_type(self) -> DataType {
        let lacks = |flags| self.flags & flags == 0;
        match self.whole.saturating_add(self.places) {
            _ if lacks(FRACTION | NOT_INT64) => DataType::Int64,
            _ if lacks(FRACTION | NOT_UINT64) => DataType::Uint64,
            _ if lacks(NOT_FLOAT) => DataType::Float64,
            // The widest of its size, so that more files and batches agree.
            ..=38 if lacks(NOT_FINITE) => DataType::Decimal { precision: 38, scale: self.places },
            ..=76 if lacks(NOT_FINITE) => DataType::Decimal { precision: 76, scale: self.places },
            _ => DataType::Json,
        }
    }
}

#[inline(always)]
fn flag(flag: u8, is_set: bool) -> u8 {
    flag * u8::from(is_set)
}
