//! Turns a value into a scalar, a string or bytes. `None` means that it would not stay the same.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_sdk::{DataType, I256};
use cofferdam_spelling::quote::quote;

use super::fault::{Fault, Result};
use super::json::Json;
use super::source::{Cell, Source};
use crate::schema::{Enum, Scalar};

#[inline]
pub fn scalar(scalar: Scalar, source: Source) -> Option<u64> {
    match source {
        Source::Cell(cell) => scalar_of_cell(scalar, cell),
        Source::Json(json) => scalar_of_json(scalar, json),
        _ => None,
    }
}

#[inline]
fn scalar_of_cell(scalar: Scalar, Cell { field, column, row, .. }: Cell) -> Option<u64> {
    scalar.bits_of_integer(match field.data_type {
        DataType::Boolean => column.bool(row).into(),
        DataType::Int8 => column.get::<i8>(row).into(),
        DataType::Int16 => column.get::<i16>(row).into(),
        DataType::Int32 => column.get::<i32>(row).into(),
        DataType::Int64 => column.get::<i64>(row).into(),
        DataType::Uint8 => column.get::<u8>(row).into(),
        DataType::Uint16 => column.get::<u16>(row).into(),
        DataType::Uint32 => column.get::<u32>(row).into(),
        DataType::Uint64 => column.get::<u64>(row).into(),
        // Widening and narrowing again could change a NaN's bits.
        DataType::Float32 if scalar == Scalar::Float => return Some(column.get::<u32>(row).into()),
        DataType::Float32 => return scalar.bits_of_float(column.get::<f32>(row).into()),
        DataType::Float64 => return scalar.bits_of_float(column.get(row)),
        DataType::Decimal { precision, scale } => {
            let (unscaled, one) = (column.decimal(row, precision), I256::new(10).pow(scale.into()));
            i128::try_from(unscaled / one).ok().filter(|_| unscaled % one == 0)?
        }
        _ => return None,
    })
}

fn scalar_of_json(scalar: Scalar, json: &Json) -> Option<u64> {
    let word = match (json, scalar) {
        (Json::Word(word), Scalar::Bool) => return word.parse::<bool>().ok().map(u64::from),
        (Json::Word(word), _) => *word,
        (Json::Text(text), _) if matches!(text.as_str(), "NaN" | "Infinity" | "-Infinity") => {
            return scalar.bits_of_float(text.parse().ok()?);
        }
        _ => return None,
    };
    // As an integer it would lose its sign.
    if word == "-0" && scalar.is_float() {
        return scalar.bits_of_float(-0.0);
    }
    if word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        return scalar.bits_of_integer(word.parse().ok()?);
    }
    let wide: f64 =
        cofferdam_spelling::float(word.as_bytes(), b'.').ok().filter(|&wide| has_digits_of(wide, word))?;
    // A float is printed with the fewest digits that tell it from its neighbours, so 0.1 stands for one.
    let narrow: f32 = word.parse().ok()?;
    let is_its_spelling = scalar == Scalar::Float && format!("{narrow:e}").parse() == Ok(wide);
    scalar.bits_of_float(if is_its_spelling { narrow.into() } else { wide })
}

/// Whether the text is the double's shortest spelling, or the double rounded to as many digits as the text has.
fn has_digits_of(value: f64, text: &str) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let given = digits(text);
    // No double has more digits than this.
    let places = given.len().clamp(1, 800) - 1;
    digits(&format!("{value:e}")) == given || digits(&format!("{value:.places$e}")) == given
}

pub fn symbol(symbols: &Enum, source: Source) -> Result<Option<u64>> {
    let text = match source {
        Source::Cell(cell) if cell.field.data_type == DataType::Text => cell.column.bytes(cell.row),
        Source::Json(Json::Text(text)) => text.as_bytes(),
        _ => return Ok(scalar(symbols.base, source)),
    };
    let Some(bits) = str::from_utf8(text).ok().and_then(|text| symbols.parse(text)) else { return Ok(None) };
    match symbols.spell(bits).as_bytes() {
        canonical if canonical == text => Ok(Some(bits)),
        canonical => Err(Fault::Respelt { given: quote(text), canonical: quote(canonical) }.into()),
    }
}

pub fn string(source: Source<'_>) -> Result<Option<Cow<'_, [u8]>>> {
    let cell = match source {
        Source::Cell(cell) => cell,
        Source::Json(Json::Text(text)) => return Ok(Some(text.as_bytes().into())),
        _ => return Ok(None),
    };
    match (cell.field.data_type, cell.bytes()) {
        (DataType::Uuid, _) | (_, None) => Ok(Some(cell.spell().into())),
        (DataType::Bytes | DataType::FixedBytes(_), Some(bytes)) if str::from_utf8(bytes).is_err() => {
            Err(Fault::NotUtf8.into())
        }
        (_, Some(bytes)) => Ok(Some(bytes.into())),
    }
}

pub fn bytes(source: Source<'_>) -> Option<Cow<'_, [u8]>> {
    match source {
        Source::Cell(cell) => cell.bytes().map(Cow::Borrowed),
        Source::Json(Json::Text(text)) => BASE64.decode(text).ok().map(Cow::Owned),
        _ => None,
    }
}
