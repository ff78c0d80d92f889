//! The scalar types that are a varint or fixed bytes.

use std::fmt;

use cofferdam_sdk::DataType;

use crate::wire::{FIXED32, FIXED64, VARINT, unzigzag, zigzag};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Float,
    Double,
    Bool,
}

impl Number {
    #[inline(always)]
    pub fn wire(self) -> u8 {
        match self {
            Self::Fixed32 | Self::Sfixed32 | Self::Float => FIXED32,
            Self::Fixed64 | Self::Sfixed64 | Self::Double => FIXED64,
            _ => VARINT,
        }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Int32 | Self::Sint32 | Self::Sfixed32 => DataType::Int32,
            Self::Int64 | Self::Sint64 | Self::Sfixed64 => DataType::Int64,
            Self::Uint32 | Self::Fixed32 => DataType::Uint32,
            Self::Uint64 | Self::Fixed64 => DataType::Uint64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Bool => DataType::Boolean,
        }
    }

    /// From the bits on the wire to those in a column, with an integer extended to 64.
    ///
    /// `None` where Protobuf's libraries would cut the number short, and so change it.
    #[inline(always)]
    pub fn value(self, bits: u64) -> Option<u64> {
        match self {
            Self::Int32 => i32::try_from(bits as i64).is_ok().then_some(bits),
            Self::Uint32 => u32::try_from(bits).is_ok().then_some(bits),
            Self::Sint32 => u32::try_from(bits).is_ok().then_some(unzigzag(bits) as u64),
            Self::Sint64 => Some(unzigzag(bits) as u64),
            Self::Sfixed32 => Some(bits as i32 as u64),
            Self::Bool => (bits <= 1).then_some(bits),
            _ => Some(bits),
        }
    }

    /// The bits on the wire, if this is an integer type that holds the value.
    #[inline]
    pub fn integer_bits(self, value: i128) -> Option<u64> {
        let fits = match self.data_type() {
            DataType::Int32 => i32::try_from(value).is_ok(),
            DataType::Int64 => i64::try_from(value).is_ok(),
            DataType::Uint32 => u32::try_from(value).is_ok(),
            DataType::Uint64 => u64::try_from(value).is_ok(),
            _ => false,
        };
        fits.then(|| {
            if matches!(self, Self::Sint32 | Self::Sint64) { zigzag(value as i64) } else { value as u64 }
        })
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
