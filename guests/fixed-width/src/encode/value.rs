//! A value on its way into a field, and why it may not fit.

use std::borrow::Cow;

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{Column, DataType, Field, I256, Reject};
use cofferdam_spelling::DecimalFormat;
use cofferdam_spelling::quote::quote;

use crate::code::hexadecimal;
use crate::keys::{spell, with_point};

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Unscaled, and its scale.
    Number(I256, u8),
    Single(f32),
    Double(f64),
    Other(&'a Field, &'a Column, usize),
}

/// It reads on from the value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("cannot be told from a value in this field; replace it in a transform, as with coalesce")]
    Null,
    #[error("is blank, which this field reads as null; make it null in a transform, as with nullif")]
    Blank,
    #[error("does not fit the field's width, {0}")]
    Long(usize),
    #[error("would not read back the same, because the field's padding is spaces; trim it, or check `trim`")]
    Padding,
    #[error("has {0:?}, which the `encoding` lacks")]
    Character(char),
    #[error("is out of the field's range")]
    Range,
    #[error("has more than {0} digits after the point; round it in a transform")]
    Scale(u8),
    #[error("cannot be held exactly in this field; round or cast it in a transform")]
    Inexact,
    #[error("does not have {0} bytes, the field's width")]
    Size(usize),
    #[error("is not one of the enum's `symbols`")]
    NotSymbol,
    #[error(transparent)]
    Spelling(#[from] cofferdam_spelling::Fault),
}

impl Misfit {
    pub fn reject(self, value: Option<Value>, column: impl Into<String>) -> Reject {
        let shown = match value {
            None if self == Self::Null => "null".to_owned(),
            None => "the field's VALUE".to_owned(),
            Some(Value::Bytes(bytes)) => hexadecimal(bytes),
            Some(value) => quote(value.text().as_bytes()),
        };
        Reject::new(0, format!("{shown} {self}")).in_column(column)
    }
}

impl<'a> Value<'a> {
    /// `None` for a null.
    #[inline]
    pub fn at(field: &'a Field, column: &'a Column, row: usize) -> Option<Self> {
        let whole = |number: i128| Self::Number(number.into(), 0);
        Some(match field.data_type {
            DataType::Null => return None,
            _ if column.is_null(row) => return None,
            DataType::Int8 => whole(column.get::<i8>(row).into()),
            DataType::Int16 => whole(column.get::<i16>(row).into()),
            DataType::Int32 => whole(column.get::<i32>(row).into()),
            DataType::Int64 => whole(column.get::<i64>(row).into()),
            DataType::Uint8 => whole(column.get::<u8>(row).into()),
            DataType::Uint16 => whole(column.get::<u16>(row).into()),
            DataType::Uint32 => whole(column.get::<u32>(row).into()),
            DataType::Uint64 => whole(column.get::<u64>(row).into()),
            DataType::Decimal { precision, scale } => Self::Number(column.decimal(row, precision), scale),
            DataType::Float32 => Self::Single(column.get(row)),
            DataType::Float64 => Self::Double(column.get(row)),
            DataType::Text | DataType::Json => {
                Self::Text(str::from_utf8(column.bytes(row)).expect("the host checks text"))
            }
            DataType::Bytes => Self::Bytes(column.bytes(row)),
            DataType::FixedBytes(width) => Self::Bytes(column.fixed(row, width as usize)),
            DataType::Dictionary => {
                return Self::at(&field.children[0], &column.children[0], column.get::<u32>(row) as usize);
            }
            _ => Self::Other(field, column, row),
        })
    }

    /// A float has the fewest digits that read back the same, and no exponent.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes),
            Self::Number(unscaled, scale) => with_point(unscaled, scale.into()).into(),
            Self::Single(number) => number.to_string().into(),
            Self::Double(number) => number.to_string().into(),
            Self::Other(field, column, row) => {
                let mut text = Vec::new();
                write_value(&mut text, field, column, row);
                String::from_utf8_lossy(&text).into_owned().into()
            }
        }
    }

    pub fn unscaled(self, scale: u8) -> Result<I256, Misfit> {
        if let Self::Number(unscaled, own_scale) = self
            && own_scale == scale
        {
            return Ok(unscaled);
        }
        let format = DecimalFormat {
            precision: DataType::MAX_DECIMAL_PRECISION,
            scale,
            implied_point: false,
            mark: b'.',
        };
        format.parse(self.text().trim().as_bytes()).map_err(|fault| match fault {
            cofferdam_spelling::Fault::Scale(scale) => Misfit::Scale(scale),
            cofferdam_spelling::Fault::Precision(_) => Misfit::Range,
            other => other.into(),
        })
    }

    /// A decimal number fits if the float's shortest spelling is that number.
    pub fn float(self, is_single: bool) -> Result<f64, Misfit> {
        let (float, shortest) = match self {
            Self::Single(number) => return Ok(number.into()),
            Self::Double(number) if !is_single || number.is_nan() || f64::from(number as f32) == number => {
                return Ok(number);
            }
            _ if is_single => {
                let single: f32 = cofferdam_spelling::float(self.text().trim().as_bytes(), b'.')?;
                (single.into(), single.to_string())
            }
            _ => {
                let double: f64 = cofferdam_spelling::float(self.text().trim().as_bytes(), b'.')?;
                (double, double.to_string())
            }
        };
        let is_same = spell(&self.text(), true).is_ok_and(|own| Ok(own) == spell(&shortest, true));
        if is_same { Ok(float) } else { Err(Misfit::Inexact) }
    }
}
