//! Writes a column of single values.

use std::net::{IpAddr, Ipv4Addr};

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{Column, DataType, Field};
use serde::de::IgnoredAny;

use super::mask::{Mask, for_each_absent, has};
use super::number::{Rescale, write_floats};
use super::{write_length, write_string};
use crate::types::Scalar;

pub const OUT_OF_RANGE: &str = "is out of range for";
const NOT_VALID: &str = "is not a valid";

/// Rows whose value does not fit, each with the words that go between the value and the type's name.
pub type Problems = Vec<(usize, &'static str)>;

#[derive(Debug, Clone)]
pub enum Conversion {
    /// The bytes are the same on both sides.
    Copy,
    Rescale(Rescale),
    Float,
    /// Text or bytes as a `String`.
    Strings,
    /// Any other value as a `String` or as `JSON`, spelled as rows are printed.
    Spell,
    /// Text, bytes or a UUID as a type of fixed width.
    Parse,
}

#[derive(Debug, Clone)]
pub struct ScalarWriter {
    pub field: Field,
    pub target: Scalar,
    pub conversion: Conversion,
}

impl ScalarWriter {
    /// Writes a value for every row, whether or not it fits. Rows outside the mask have no problems.
    pub fn write(&self, column: &Column, mask: Mask, out: &mut Vec<u8>) -> Problems {
        let (start, width, mut problems) = (out.len(), self.target.width().unwrap_or(0), Problems::new());
        match &self.conversion {
            Conversion::Copy => out.extend_from_slice(&column.values),
            Conversion::Rescale(rescale) => rescale.write(column, out, &mut problems),
            Conversion::Float => write_floats(self.field.data_type, column, width, out, &mut problems),
            Conversion::Strings => write_strings(column, mask, out),
            Conversion::Spell => self.spell(column, mask, out, &mut problems),
            Conversion::Parse => {
                out.resize(start + column.len * width, 0);
                for (row, to) in out[start..].chunks_exact_mut(width).enumerate() {
                    problems
                        .extend(self.parse(self.bytes(column, row), to).err().map(|problem| (row, problem)));
                }
            }
        }
        if mask.is_some() && width > 0 {
            let (filler, values) = (self.target.filler(), &mut out[start..]);
            // With a constant width, each copy is a store and not a call.
            match width {
                4 => fill_absent::<4>(values, &filler, mask),
                8 => fill_absent::<8>(values, &filler, mask),
                _ => for_each_absent(mask, column.len, |row| {
                    values[row * width..][..width].copy_from_slice(&filler)
                }),
            }
            problems.retain(|&(row, _)| has(mask, row));
        }
        problems
    }

    fn bytes<'a>(&self, column: &'a Column, row: usize) -> &'a [u8] {
        match self.field.data_type {
            DataType::FixedBytes(width) => column.fixed(row, width as usize),
            DataType::Uuid => column.fixed(row, 16),
            _ => column.bytes(row),
        }
    }

    fn spell(&self, column: &Column, mask: Mask, out: &mut Vec<u8>, problems: &mut Problems) {
        let (filler, mut text) = (self.target.filler(), Vec::new());
        for row in 0..column.len {
            if !has(mask, row) {
                out.extend_from_slice(&filler);
                continue;
            }
            text.clear();
            match self.field.data_type {
                DataType::FixedBytes(_) => text.extend_from_slice(self.bytes(column, row)),
                _ => write_value(&mut text, &self.field, column, row),
            }
            let parses = || {
                self.field.data_type != DataType::Text || serde_json::from_slice::<IgnoredAny>(&text).is_ok()
            };
            if self.target == Scalar::Json && !(text.trim_ascii_start().starts_with(b"{") && parses()) {
                problems.push((row, "is not a JSON object, as it must be for"));
            } else if self.target == Scalar::Json && !super::json_numbers::all_survive(&text) {
                problems.push((row, "has a number that would be rounded or retyped in"));
            }
            write_string(out, &text);
        }
    }

    /// `to` is zeroed, and as wide as the target.
    fn parse(&self, value: &[u8], to: &mut [u8]) -> Result<(), &'static str> {
        let is_text = matches!(self.field.data_type, DataType::Text | DataType::Json);
        let text = || str::from_utf8(value).map_err(|_| NOT_VALID);
        match &self.target {
            Scalar::Enum { width, symbols } => {
                let found = symbols.binary_search_by(|(name, _)| name.as_slice().cmp(value));
                to.copy_from_slice(
                    &symbols[found.map_err(|_| "is not a value of")?].1.to_le_bytes()[..*width],
                );
            }
            Scalar::Uuid => {
                let bytes = if is_text { parse_uuid(value) } else { value.try_into().ok() };
                // Two little-endian halves, the first half first.
                to.copy_from_slice(
                    &u128::from_be_bytes(bytes.ok_or(NOT_VALID)?).rotate_left(64).to_le_bytes(),
                );
            }
            Scalar::Ipv4 => {
                let address = if is_text {
                    text()?.parse().ok()
                } else {
                    <[u8; 4]>::try_from(value).ok().map(Into::into)
                };
                to.copy_from_slice(&Ipv4Addr::to_bits(address.ok_or(NOT_VALID)?).to_le_bytes());
            }
            Scalar::Ipv6 => {
                let address = match is_text {
                    true => text()?.parse().ok(),
                    false => <[u8; 16]>::try_from(value)
                        .map(IpAddr::from)
                        .or(<[u8; 4]>::try_from(value).map(IpAddr::from))
                        .ok(),
                };
                to.copy_from_slice(&match address.ok_or(NOT_VALID)? {
                    IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                    IpAddr::V6(address) => address.octets(),
                });
            }
            _ if value.len() > to.len() => return Err("is too long for"),
            // The server takes the padding off text again, which is right unless the text ends in zeros itself.
            _ if value.len() < to.len() && (!is_text || value.ends_with(&[0])) => {
                return Err("is too short for");
            }
            _ => to[..value.len()].copy_from_slice(value),
        }
        Ok(())
    }
}

fn fill_absent<const WIDTH: usize>(values: &mut [u8], filler: &[u8], mask: Mask) {
    let (values, filler) = (values.as_chunks_mut::<WIDTH>().0, filler.as_chunks().0[0]);
    for_each_absent(mask, values.len(), |row| values[row] = filler);
}

fn write_strings(column: &Column, mask: Mask, out: &mut Vec<u8>) {
    const WINDOW: usize = 32;
    out.reserve(column.values.len() + column.len + WINDOW);
    for (row, (&start, &end)) in column.offsets.iter().zip(&column.offsets[1..]).enumerate() {
        let length = if has(mask, row) { (end - start) as usize } else { 0 };
        let rest = &column.values[start as usize..];
        write_length(out, length);
        // In WebAssembly a copy of unknown length is a call into the runtime. Copying too much is faster.
        match rest.first_chunk::<WINDOW>() {
            Some(window) if length <= WINDOW => {
                out.extend_from_slice(window);
                out.truncate(out.len() - WINDOW + length);
            }
            _ => out.extend_from_slice(&rest[..length]),
        }
    }
}

/// 32 hexadecimal digits, with all four hyphens or none.
fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    let is_hyphen = |at: usize| text.len() == 36 && matches!(at, 8 | 13 | 18 | 23);
    let number = text.iter().enumerate().try_fold(0_u128, |number, (at, &byte)| match is_hyphen(at) {
        true => (byte == b'-').then_some(number),
        false => Some(number << 4 | u128::from(char::from(byte).to_digit(16)?)),
    });
    number.filter(|_| matches!(text.len(), 32 | 36)).map(u128::to_be_bytes)
}
