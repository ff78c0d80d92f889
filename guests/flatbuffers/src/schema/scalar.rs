//! The types that are numbers. A value is held as its bits: the low bytes of a `u64`, the rest being zero.

use cofferdam_sdk::DataType;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Byte,
    Ubyte,
    Short,
    Ushort,
    Int,
    Uint,
    Long,
    Ulong,
    Float,
    Double,
}

/// In the order of the enum, with the two names that a schema may use.
const SCALARS: [(Scalar, [&str; 2], DataType); 11] = [
    (Scalar::Bool, ["bool", "bool"], DataType::Boolean),
    (Scalar::Byte, ["byte", "int8"], DataType::Int8),
    (Scalar::Ubyte, ["ubyte", "uint8"], DataType::Uint8),
    (Scalar::Short, ["short", "int16"], DataType::Int16),
    (Scalar::Ushort, ["ushort", "uint16"], DataType::Uint16),
    (Scalar::Int, ["int", "int32"], DataType::Int32),
    (Scalar::Uint, ["uint", "uint32"], DataType::Uint32),
    (Scalar::Long, ["long", "int64"], DataType::Int64),
    (Scalar::Ulong, ["ulong", "uint64"], DataType::Uint64),
    (Scalar::Float, ["float", "float32"], DataType::Float32),
    (Scalar::Double, ["double", "float64"], DataType::Float64),
];

impl Scalar {
    pub fn named(name: &str) -> Option<Self> {
        SCALARS.iter().find(|(_, names, _)| names.contains(&name)).map(|(scalar, ..)| *scalar)
    }

    pub fn name(self) -> &'static str {
        SCALARS[self as usize].1[0]
    }

    pub fn data_type(self) -> DataType {
        SCALARS[self as usize].2
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::Byte | Self::Ubyte => 1,
            Self::Short | Self::Ushort => 2,
            Self::Int | Self::Uint | Self::Float => 4,
            Self::Long | Self::Ulong | Self::Double => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_integer(self) -> bool {
        self != Self::Bool && !self.is_float()
    }

    /// The integer that these bits stand for.
    #[inline]
    pub fn integer(self, bits: u64) -> i128 {
        match self {
            Self::Byte => (bits as i8).into(),
            Self::Short => (bits as i16).into(),
            Self::Int => (bits as i32).into(),
            Self::Long => (bits as i64).into(),
            _ => bits.into(),
        }
    }

    /// `None` unless the type holds exactly this number.
    #[inline]
    pub fn bits_of_integer(self, value: i128) -> Option<u64> {
        match self {
            Self::Bool => matches!(value, 0 | 1).then_some(value as u64),
            // The cast back saturates, which would let the greatest integer pass for 2^127.
            Self::Float | Self::Double if value as f64 as i128 != value || value == i128::MAX => None,
            Self::Float | Self::Double => self.bits_of_float(value as f64),
            _ => {
                let bits = value as u64 & u64::MAX >> (64 - 8 * self.size());
                (self.integer(bits) == value).then_some(bits)
            }
        }
    }

    /// `None` unless the type is a float that holds exactly this number.
    #[inline]
    pub fn bits_of_float(self, value: f64) -> Option<u64> {
        match self {
            Self::Double => Some(value.to_bits()),
            Self::Float if f64::from(value as f32) == value || value.is_nan() => {
                Some((value as f32).to_bits().into())
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn append(self, bits: u64, out: &mut Vec<u8>) {
        // A copy of a constant size is one instruction, and one of a variable size is a call.
        let end = out.len() + self.size();
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(end);
    }
}
