//! The size and form of a field that is not a group.

use cofferdam_sdk::DataType;

use super::dialect::{Dialect, least_size};
use super::entry::{Entry, Sign, Usage};
use super::float::Float;
use super::number::{Number, Storage};
use super::picture::{self, Digits, Picture};
use crate::options::{ByteOrder, Floats};

const MAX_BINARY_DIGITS: u32 = 18;

#[derive(Debug, Clone)]
pub enum Form {
    Text { is_justified: bool },
    Number(Number),
    Float(Float),
}

impl Form {
    /// With its size in bytes. `usage` and `sign` are the entry's own, or its groups'.
    pub fn new(
        entry: &Entry,
        usage: Usage,
        sign: Option<Sign>,
        dialect: &Dialect,
    ) -> Result<(Self, usize), String> {
        let picture =
            entry.picture.as_ref().map(|text| picture::read(text, dialect.decimal_point)).transpose()?;
        let is_signed_display =
            matches!((&picture, usage), (Some(Picture::Number(digits)), Usage::Display) if digits.is_signed);
        if entry.sign.is_some() && !is_signed_display {
            return Err("a SIGN clause needs a DISPLAY number with S in its picture".into());
        }
        let mut is_blank_when_zero = entry.is_blank_when_zero && usage == Usage::Display;
        let whole =
            |size: usize, is_signed| Digits { stored: digits_in(size) - 1, is_signed, ..Digits::default() };
        let (storage, digits, size) = match (picture, usage) {
            (None, Usage::Float { size, is_ieee }) => {
                let is_hex = !is_ieee && dialect.floats()? == Floats::Hex;
                let float = if is_hex { Float::Hex } else { Float::Ieee(dialect.native_byte_order()?) };
                return Ok((Self::Float(float), size));
            }
            (None, Usage::Machine { size, is_signed }) => {
                (native(size, dialect)?, whole(size, is_signed), size)
            }
            (None, _) => return Err("the field has no PIC, and nothing under it".into()),
            (Some(Picture::Text { size }), Usage::Display) => {
                return Ok((Self::Text { is_justified: entry.is_justified }, size));
            }
            (Some(Picture::Text { size: size @ ..=8 }), Usage::Compact) => {
                (Storage::Binary(dialect.byte_order), whole(size, false), size)
            }
            (Some(Picture::Text { size: size @ ..=8 }), Usage::Native) => {
                (native(size, dialect)?, whole(size, false), size)
            }
            (Some(Picture::Edited(edited)), Usage::Display) => {
                is_blank_when_zero |= edited.is_blank_when_zero();
                let (digits, size) = (edited.digits, edited.size());
                (Storage::Edited(Box::new(edited)), digits, size)
            }
            (Some(Picture::Number(digits)), _) => {
                let (storage, size) = store(digits, usage, sign.filter(|_| digits.is_signed), dialect)?;
                (storage, digits, size)
            }
            _ => return Err("the picture does not go with the field's USAGE".into()),
        };
        let fills_size = matches!(usage, Usage::Native | Usage::Compact | Usage::Machine { .. });
        let (greatest, precision) = match fills_size {
            true => (
                (1 << (8 * size - usize::from(digits.is_signed))) - 1,
                Digits { stored: digits_in(size), ..digits }.precision().min(picture::MAX_DIGITS as u32),
            ),
            false => (10_i128.pow(digits.stored) - 1, digits.precision()),
        };
        if fills_size && digits.zeros > 0 {
            return Err("COMP-5 and COMP-X are not supported with a trailing P".into());
        }
        let least = if digits.is_signed { -greatest - i128::from(fills_size) } else { 0 };
        let data_type = match (&storage, digits.scale, precision) {
            (Storage::Binary(_), 0, _) if digits.zeros == 0 => match (size, digits.is_signed) {
                (..=3, _) | (4, true) => DataType::Int32,
                (8, false) if fills_size => DataType::Uint64,
                _ => DataType::Int64,
            },
            (_, 0, ..=9) => DataType::Int32,
            (_, 0, ..=18) => DataType::Int64,
            (_, scale, _) => DataType::Decimal { precision: precision as u8, scale: scale as u8 },
        };
        Ok((
            Self::Number(Number { storage, digits, is_blank_when_zero, data_type, range: least..=greatest }),
            size,
        ))
    }

    /// Whether its bytes are anything but characters.
    pub fn is_binary(&self) -> bool {
        match self {
            Self::Text { .. } => false,
            Self::Number(number) => matches!(number.storage, Storage::Binary(_) | Storage::Packed { .. }),
            Self::Float(_) => true,
        }
    }

    /// Whether it fills machine words, so that it is never blank, and SYNC moves it.
    pub fn is_word(&self) -> bool {
        matches!(self, Self::Float(_) | Self::Number(Number { storage: Storage::Binary(_), .. }))
    }
}

/// The digits of the greatest number that this many bytes hold.
fn digits_in(size: usize) -> u32 {
    (1_u128 << (8 * size)).ilog10() + 1
}

fn native(size: usize, dialect: &Dialect) -> Result<Storage, String> {
    Ok(Storage::Binary(if size == 1 { ByteOrder::Big } else { dialect.native_byte_order()? }))
}

fn store(
    digits: Digits,
    usage: Usage,
    sign: Option<Sign>,
    dialect: &Dialect,
) -> Result<(Storage, usize), String> {
    let (Digits { stored, is_signed, .. }, count) = (digits, digits.stored as usize);
    Ok(match usage {
        Usage::Display => {
            let sign = sign.unwrap_or_default();
            (Storage::Zoned(sign, dialect.signs), count + usize::from(sign.is_separate))
        }
        Usage::PackedUnsigned if !is_signed => (Storage::Packed { has_sign: false }, count.div_ceil(2)),
        Usage::Packed | Usage::PackedUnsigned => (Storage::Packed { has_sign: true }, count / 2 + 1),
        Usage::Float { .. } | Usage::Machine { .. } => {
            return Err("a field of this USAGE has no picture".into());
        }
        _ if stored > MAX_BINARY_DIGITS => {
            return Err(format!("a binary field has at most {MAX_BINARY_DIGITS} digits"));
        }
        Usage::Binary => (Storage::Binary(dialect.byte_order), dialect.binary_size(stored, is_signed)?),
        Usage::Compact => (Storage::Binary(dialect.byte_order), least_size(stored, is_signed)),
        Usage::Native => {
            let size = dialect.binary_size(stored, is_signed)?;
            (native(size, dialect)?, size)
        }
    })
}
