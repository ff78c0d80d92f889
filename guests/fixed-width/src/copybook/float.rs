//! COMP-1 and COMP-2.

use cofferdam_sdk::DataType;

use crate::options::ByteOrder;

/// IBM's form has a sign, a power of 16 in seven bits, and a fraction below 1.
const HEX_BIAS: i32 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Float {
    Hex,
    Ieee(ByteOrder),
}

impl Float {
    /// Four of IBM's bytes reach 7e75, far past a float32.
    pub fn data_type(self, size: usize) -> DataType {
        if size == 4 && self != Self::Hex { DataType::Float32 } else { DataType::Float64 }
    }

    /// `bytes` are four or eight. The 56 bits of IBM's long fraction are rounded to the nearest 53.
    pub fn read(self, bytes: &[u8]) -> f64 {
        let order = if let Self::Ieee(order) = self { order } else { ByteOrder::Big };
        let bits = super::number::read_word(bytes, order);
        match (self, bytes.len()) {
            (Self::Ieee(_), 4) => f32::from_bits(bits as u32).into(),
            (Self::Ieee(_), _) => f64::from_bits(bits),
            (Self::Hex, size) => {
                let fraction_bits = 8 * size as i32 - 8;
                let fraction = (bits & ((1 << fraction_bits) - 1)) as f64;
                let magnitude =
                    fraction * power_of_two(4 * (i32::from(bytes[0] & 0x7f) - HEX_BIAS) - fraction_bits);
                if bytes[0] < 0x80 { magnitude } else { -magnitude }
            }
        }
    }

    /// Whether the value fits exactly.
    pub fn write(self, value: f64, out: &mut [u8]) -> bool {
        let (bits, order) = match (self, out.len()) {
            (Self::Ieee(order), 4) => ((value as f32).to_bits().into(), order),
            (Self::Ieee(order), _) => (value.to_bits(), order),
            (Self::Hex, size) => {
                let fraction_bits = 8 * size as i32 - 8;
                let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
                let power = (exponent.div_euclid(4) + 1).clamp(-HEX_BIAS, HEX_BIAS - 1);
                let fraction = (value.abs() * power_of_two(fraction_bits - 4 * power)) as u64;
                let first = u64::from(value.is_sign_negative()) << 7 | (power + HEX_BIAS) as u64;
                (first << fraction_bits | fraction, ByteOrder::Big)
            }
        };
        super::number::write_word(bits, order, out);
        let written = self.read(out);
        written == value || (written.is_nan() && value.is_nan())
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
