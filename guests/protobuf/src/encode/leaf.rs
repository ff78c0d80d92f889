//! Writes one value as a scalar, an enum, or a well-known message that stands for one value.

use std::rc::Rc;

use cofferdam_sdk::{DataType, I256, TimeUnit};
use cofferdam_spelling::quote::quote;

use crate::schema::{Enum, Kind, Model, NANOS_IN_SECOND, Number, WellKnown};
use crate::wire::{self, FIXED64, VARINT, write_delimited, write_tag, write_varint};

/// A value, apart from the column or the JSON that held it.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Bool(bool),
    Integer(i128),
    Decimal(I256, u8),
    Float(f32),
    Double(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Days(i64),
    Time(i64, TimeUnit),
    Instant(i64, TimeUnit),
}

#[derive(Clone)]
pub enum Leaf {
    Number(Number),
    Enum(Rc<Enum>),
    String,
    Bytes,
    Timestamp,
    Duration,
    Date,
    TimeOfDay,
    Decimal,
}

impl Leaf {
    pub fn of(model: &Model, kind: &Kind) -> Option<Self> {
        Some(match kind {
            Kind::Number(number) => Self::Number(*number),
            Kind::Enum(declared) => Self::Enum(declared.clone()),
            Kind::String => Self::String,
            Kind::Bytes => Self::Bytes,
            Kind::Message(id) => match model[*id].well_known? {
                WellKnown::Timestamp => Self::Timestamp,
                WellKnown::Duration => Self::Duration,
                WellKnown::Date => Self::Date,
                WellKnown::TimeOfDay => Self::TimeOfDay,
                WellKnown::Decimal => Self::Decimal,
                WellKnown::Wrapper | WellKnown::Collection | WellKnown::Value => return None,
            },
        })
    }

    /// Whether it takes the values of such a column as they are.
    pub fn takes(&self, column: DataType) -> bool {
        use DataType::*;
        let is_integer = matches!(column, Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64);
        let is_exact = is_integer || matches!(column, Decimal { .. });
        match self {
            Self::Number(Number::Bool) => column == Boolean,
            Self::Number(Number::Float | Number::Double) => {
                is_integer || matches!(column, Float32 | Float64 | Decimal { scale: 0, .. })
            }
            Self::Number(_) | Self::Duration => is_exact,
            Self::Enum(_) => is_integer || column == Text,
            Self::String => matches!(column, Text | Json | Bytes),
            Self::Bytes => matches!(column, Text | Json | Bytes | FixedBytes(_) | Uuid),
            Self::Timestamp => matches!(column, Timestamp(_)),
            Self::Date => column == Date,
            Self::TimeOfDay => matches!(column, Time(_)),
            Self::Decimal => is_exact || column == Text,
        }
    }

    /// Writes what follows the tag. `None` if the value would change.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, datum: Datum) -> Option<()> {
        match (self, datum) {
            (Self::Number(number), _) => match (number.wire(), number_bits(*number, datum)?) {
                (VARINT, bits) => write_varint(out, bits),
                (FIXED64, bits) => out.extend_from_slice(&bits.to_le_bytes()),
                (_, bits) => out.extend_from_slice(&(bits as u32).to_le_bytes()),
            },
            (Self::String | Self::Bytes, Datum::Text(bytes)) | (Self::Bytes, Datum::Bytes(bytes)) => {
                write_delimited(out, bytes);
            }
            (Self::String, Datum::Bytes(bytes)) => {
                write_delimited(out, simdutf8::basic::from_utf8(bytes).ok()?.as_bytes())
            }
            (Self::Enum(declared), Datum::Text(name)) => {
                write_varint(out, enum_number(declared, name)? as u64)
            }
            (Self::Enum(_), _) => write_varint(out, number_bits(Number::Int32, datum)?),
            (Self::Timestamp, Datum::Instant(ticks, unit)) => {
                let (seconds, nanos) = seconds_and_nanos(ticks, unit);
                WellKnown::TIMESTAMP_SECONDS
                    .contains(&seconds)
                    .then(|| write_numbers(out, &[seconds, nanos]))?;
            }
            (Self::TimeOfDay, Datum::Time(ticks, unit)) => {
                let (seconds, nanos) = seconds_and_nanos(ticks, unit);
                write_numbers(out, &[seconds / 3600, seconds / 60 % 60, seconds % 60, nanos]);
            }
            (Self::Date, Datum::Days(days)) => write_numbers(out, &year_month_day(days)?),
            (Self::Duration, _) => {
                let (nanos, second) =
                    (i128::try_from(rescaled(datum, 9)?).ok()?, i128::from(NANOS_IN_SECOND));
                let fits = (nanos / second).unsigned_abs() <= u128::from(WellKnown::MAX_DURATION_SECONDS);
                fits.then(|| write_numbers(out, &[(nanos / second) as i64, (nanos % second) as i64]))?;
            }
            (Self::Decimal, _) => write_decimal(out, exact(datum)?),
            _ => return None,
        }
        Some(())
    }

    /// Why a value, spelled so, cannot be written.
    #[cold]
    pub fn refusal(&self, spelled: &[u8]) -> String {
        let fault = match self {
            Self::Number(number) => format!("cannot be held exactly by the type {number}"),
            Self::Enum(declared) => format!("is not a value of the enum `{}`", declared.name),
            Self::String => "is not UTF-8 text".into(),
            Self::Bytes => "is not bytes".into(),
            Self::Timestamp => "is not an instant in the years 1 to 9999".into(),
            Self::Date => "is not a date in the years 1 to 9999".into(),
            Self::Duration => {
                "is not a number of seconds, in whole nanoseconds and within 10,000 years".into()
            }
            Self::TimeOfDay => "is not a time of day".into(),
            Self::Decimal => "is not a decimal number of at most 76 digits, written as -12.30 is".into(),
        };
        format!("{} {fault}", quote(spelled))
    }
}

#[inline]
fn number_bits(number: Number, datum: Datum) -> Option<u64> {
    match (number, datum) {
        (Number::Bool, Datum::Bool(value)) => Some(value.into()),
        (Number::Float, Datum::Float(value)) => Some(value.to_bits().into()),
        (Number::Double, Datum::Double(value)) => Some(value.to_bits()),
        (Number::Double, Datum::Float(value)) => Some(f64::from(value).to_bits()),
        (Number::Float, Datum::Double(value)) => {
            (f64::from(value as f32) == value || value.is_nan()).then(|| (value as f32).to_bits().into())
        }
        (Number::Float | Number::Double, Datum::Integer(value)) => {
            // The conversion back saturates, and so would hide the rounding of the largest.
            let is_exact = value as f64 as i128 == value && value != i128::MAX;
            number_bits(number, Datum::Double(is_exact.then_some(value as f64)?))
        }
        (_, Datum::Integer(value)) => number.integer_bits(value),
        (_, Datum::Decimal(..)) => number_bits(number, Datum::Integer(rescaled(datum, 0)?.try_into().ok()?)),
        _ => None,
    }
}

/// A number without a name is read as its digits, and so is written from them.
fn enum_number(declared: &Enum, name: &[u8]) -> Option<i32> {
    let name = str::from_utf8(name).ok()?;
    declared
        .numbers
        .get(name)
        .copied()
        .or_else(|| name.parse().ok().filter(|number: &i32| number.to_string() == name))
}

fn seconds_and_nanos(ticks: i64, unit: TimeUnit) -> (i64, i64) {
    let per_second = unit.per_second();
    (ticks.div_euclid(per_second), ticks.rem_euclid(per_second) * (NANOS_IN_SECOND / per_second))
}

fn year_month_day(days: i64) -> Option<[i64; 3]> {
    let start = |year, month| cofferdam_spelling::temporal::days_since_1970(year, month, 1).map(i64::from);
    // The mean length of a year gives one that is at most one off.
    let guess = u32::try_from(1970 + (days * 400).div_euclid(146_097)).ok().filter(|&year| year <= 10_000)?;
    let has_begun = |year, month| start(year, month).is_some_and(|start| start <= days);
    let year = (guess.max(2) - 1..=(guess + 1).min(9999)).rfind(|&year| has_begun(year, 1))?;
    let month = (1..=12).rfind(|&month| has_begun(year, month))?;
    let day = days - start(year, month)? + 1;
    (day <= 31).then_some([year.into(), month.into(), day])
}

/// The unscaled value and the scale. Text must be as the decoder spells it, so that it reads back the same.
fn exact(datum: Datum) -> Option<(I256, u32)> {
    let text = match datum {
        Datum::Integer(value) => return Some((value.into(), 0)),
        Datum::Decimal(unscaled, scale) => return Some((unscaled, scale.into())),
        Datum::Text(text) => str::from_utf8(text).ok().filter(|text| text.len() <= 1000)?,
        _ => return None,
    };
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) =
        unsigned.split_once('.').map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let are_digits = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain =
        are_digits(whole) && fraction.is_none_or(are_digits) && (whole == "0" || !whole.starts_with('0'));
    let unscaled: I256 = is_plain.then(|| text.replace('.', "").parse().ok())??;
    (unscaled != 0 || unsigned == text).then_some((unscaled, fraction.map_or(0, str::len) as u32))
}

fn rescaled(datum: Datum, wanted: u32) -> Option<I256> {
    let (unscaled, scale) = exact(datum)?;
    let factor = I256::new(10).checked_pow(scale.abs_diff(wanted))?;
    if scale <= wanted {
        unscaled.checked_mul(factor)
    } else {
        (unscaled % factor == 0).then(|| unscaled / factor)
    }
}

/// As the fields 1, 2 and so on of a message.
fn write_numbers(out: &mut Vec<u8>, numbers: &[i64]) {
    write_short(out, |out| {
        numbers.iter().zip(1..).for_each(|(&value, number)| write_number(out, number, value))
    });
}

fn write_number(out: &mut Vec<u8>, number: u32, value: i64) {
    if value != 0 {
        write_tag(out, number, VARINT);
        write_varint(out, value as u64);
    }
}

fn write_decimal(out: &mut Vec<u8>, (unscaled, scale): (I256, u32)) {
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    write_short(out, |out| {
        write_tag(out, 1, wire::DELIMITED);
        write_delimited(out, &unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
        write_number(out, 2, unscaled.unsigned_abs().to_string().len() as i64);
        write_number(out, 3, scale.into());
    });
}

/// For a message that is under 128 bytes.
fn write_short(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.push(0);
    write(out);
    out[start] = (out.len() - start - 1) as u8;
}
