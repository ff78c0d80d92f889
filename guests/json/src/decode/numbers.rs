//! Numbers into columns. Only a float column ever rounds.

use cofferdam_sdk::{Column, DataType, I256, Native};
use cofferdam_spelling::{Fault, float};

use crate::syntax::{Number, POWERS_OF_TEN, Plain};

/// Enough to tell any two float64s apart. A writer that gives more did not print a float.
const FLOAT_DIGITS: usize = 17;

#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error(transparent)]
    Spelling(#[from] Fault),
    #[error("would be changed by a float; declare the column as a decimal or as json, under `columns`")]
    Rounded,
}

/// `None` leaves the number to [`push_token`], which also judges floats of more than [`FLOAT_DIGITS`].
#[inline(always)]
pub fn push_plain(plain: Plain, data_type: DataType, column: &mut Column) -> Option<()> {
    match data_type {
        DataType::Int64 => column.push(plain.integer()?),
        DataType::Float64 if plain.mantissa < POWERS_OF_TEN[FLOAT_DIGITS] => column.push(plain.float()?),
        _ => push_other_plain(plain, data_type, column)?,
    }
    Some(())
}

#[inline(never)]
fn push_other_plain(plain: Plain, data_type: DataType, column: &mut Column) -> Option<()> {
    match data_type {
        DataType::Float32
            if plain.mantissa <= if plain.places > 0 { POWERS_OF_TEN[FLOAT_DIGITS] } else { 1 << 24 } =>
        {
            // Rounding twice goes wrong only where the first lands halfway between two float32s.
            let wide = plain.float().filter(|wide| wide.to_bits() % (1 << 29) != 1 << 28)?;
            column.push(wide as f32);
        }
        DataType::Decimal { precision: precision @ ..=38, scale } => {
            let zeros = usize::from(scale).checked_sub(plain.places)?;
            let factor =
                *POWERS_OF_TEN.get(zeros).filter(|_| plain.whole <= usize::from(precision - scale))?;
            // WebAssembly multiplies nothing wider than 64 bits by itself.
            let magnitude = match plain.whole + usize::from(scale) {
                ..=19 => i128::from(plain.mantissa * factor),
                _ => i128::from(plain.mantissa) * i128::from(factor),
            };
            column.push(if plain.is_negative { -magnitude } else { magnitude });
        }
        _ => push_integer(plain.integer()?.into(), data_type, column)?,
    }
    Some(())
}

#[inline(always)]
fn push_integer(integer: i128, data_type: DataType, column: &mut Column) -> Option<()> {
    #[inline(always)]
    fn push<N: Native + TryFrom<i128>>(integer: i128, column: &mut Column) -> Option<()> {
        N::try_from(integer).ok().map(|integer| column.push(integer))
    }
    match data_type {
        DataType::Int8 => push::<i8>(integer, column),
        DataType::Int16 => push::<i16>(integer, column),
        DataType::Int32 => push::<i32>(integer, column),
        DataType::Int64 => push::<i64>(integer, column),
        DataType::Uint8 => push::<u8>(integer, column),
        DataType::Uint16 => push::<u16>(integer, column),
        DataType::Uint32 => push::<u32>(integer, column),
        DataType::Uint64 => push::<u64>(integer, column),
        _ => None,
    }
}

pub fn push_not_finite(float: f64, data_type: DataType, column: &mut Column) -> Option<()> {
    match data_type {
        // A cast may give a NaN any bits.
        DataType::Float32 => column.push(if float.is_nan() { f32::NAN } else { float as f32 }),
        DataType::Float64 => column.push(float),
        _ => return None,
    }
    Some(())
}

/// `token` follows the grammar. Even with `may_round`, an integer must stay what it is.
pub fn push_token(
    token: &[u8],
    data_type: DataType,
    may_round: bool,
    column: &mut Column,
) -> Result<(), Misfit> {
    match data_type {
        DataType::Float32 => column.push(exact_enough::<f32>(token, may_round)?),
        DataType::Float64 => column.push(exact_enough::<f64>(token, may_round)?),
        DataType::Decimal { precision, scale } => {
            let number = Number::new(token);
            let unscaled = number.unscaled(precision, scale).ok_or(match number.places() > scale.into() {
                true => Fault::Scale(scale),
                false => Fault::Precision(precision - scale),
            })?;
            if precision <= 38 { column.push(unscaled.as_i128()) } else { column.push::<I256>(unscaled) }
        }
        _ => {
            let number = Number::new(token);
            let fault = if number.places() > 0 { Fault::NotInteger } else { Fault::Overflow(data_type) };
            number.integer().and_then(|integer| push_integer(integer, data_type, column)).ok_or(fault)?;
        }
    }
    Ok(())
}

fn exact_enough<F>(token: &[u8], may_round: bool) -> Result<F, Misfit>
where
    F: std::str::FromStr + Copy + Into<f64> + std::ops::Neg<Output = F> + zmij::Float,
{
    let nearest: F = float(token, b'.')?;
    if may_round && token.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        return Ok(nearest);
    }
    let number = Number::new(token);
    let is_kept = (!number.is_integer && number.significant_digits() <= FLOAT_DIGITS)
        || number.is_shortest_for(nearest)
        || number.is_rounded_from(nearest.into());
    if is_kept { Ok(nearest) } else { Err(Misfit::Rounded) }
}
