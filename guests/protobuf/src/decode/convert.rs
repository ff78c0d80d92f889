//! Well-known messages that become one value: timestamps, durations, dates, times and decimals.

use cofferdam_sdk::{I256, TimeUnit};
use cofferdam_spelling::temporal::days_since_1970;

use super::fault::Fault;
use super::options::Mapping;
use super::unknown::Unknowns;
use crate::schema::{Message, NANOS_IN_SECOND, WellKnown};
use crate::wire;

/// A scale is a count of digits, so a short message could stand for any length of text.
const MAX_DECIMAL_SCALE: u64 = 1000;

pub enum Converted {
    Number(i128),
    Text(String),
}

pub fn convert(
    message: &Message,
    known: WellKnown,
    mut input: &[u8],
    mapping: Mapping,
    unknowns: &mut Unknowns,
) -> Result<Converted, Fault> {
    let (mut numbers, mut bytes) = ([0; 4], &[][..]);
    while !input.is_empty() {
        let (number, wire) = wire::tag(&mut input)?;
        let index = number as usize - 1;
        match message.fields.get(index).map(|field| (field, field.kind.number())) {
            Some((field, _)) if field.wire != wire => return Err(Fault::wrong_wire(field, wire)),
            Some((_, Some(kind))) => {
                let bits = wire::varint(&mut input)?;
                numbers[index] = kind.value(bits).ok_or_else(|| Fault::out_of_range(kind, bits))? as i64;
            }
            Some((_, None)) => bytes = wire::delimited(&mut input)?,
            None => {
                wire::content(&mut input, number, wire)?;
                unknowns.pass_over(message, number)?;
            }
        }
    }
    let converted = match (known, numbers) {
        (WellKnown::Timestamp, [seconds, nanos @ 0..NANOS_IN_SECOND, ..]) => {
            Some(Converted::Number(timestamp(seconds, nanos, mapping.timestamp_unit)?.into()))
        }
        (WellKnown::Duration, [seconds, nanos, ..]) => duration(seconds, nanos).map(Converted::Number),
        (WellKnown::Date, [year @ 1..=9999, month @ 1..=12, day @ 1..=31, _]) => {
            days_since_1970(year as u32, month as u32, day as u32).map(|days| Converted::Number(days.into()))
        }
        (
            WellKnown::TimeOfDay,
            [hours @ 0..24, minutes @ 0..60, seconds @ 0..60, nanos @ 0..NANOS_IN_SECOND],
        ) => Some(Converted::Number(
            (((hours * 60 + minutes) * 60 + seconds) * NANOS_IN_SECOND + nanos).into(),
        )),
        (WellKnown::Decimal, [_, _, scale, _]) => decimal(bytes, scale).map(Converted::Text),
        _ => None,
    };
    converted.ok_or_else(|| {
        let parts = message.fields.iter().zip(numbers).map(|(field, number)| match field.kind.number() {
            Some(_) => format!("{} {number}", field.name),
            None => format!("{} bytes", bytes.len()),
        });
        Fault::value(format_args!(
            "the `{}` with {} is out of range; `well_known_types: false` reads its fields as they are",
            message.name,
            parts.collect::<Vec<_>>().join(", ")
        ))
    })
}

fn timestamp(seconds: i64, nanos: i64, unit: TimeUnit) -> Result<i64, Fault> {
    let (per_second, tick) = (unit.per_second(), NANOS_IN_SECOND / unit.per_second());
    if nanos % tick != 0 {
        return Err(Fault::value(format_args!(
            "the timestamp has a fraction of {nanos} nanoseconds, which is finer than `timestamp_unit`"
        )));
    }
    // The earliest values fit only once their fraction is added.
    let borrowed = i64::from(seconds < 0 && nanos > 0);
    let whole = (seconds + borrowed).checked_mul(per_second);
    whole.and_then(|whole| whole.checked_add(nanos / tick - borrowed * per_second)).ok_or_else(|| {
        Fault::value(format_args!(
            "the timestamp is {seconds} seconds from 1970, too far for its column; nanoseconds hold the years \
             1678 to 2261, and `timestamp_unit: us` holds all"
        ))
    })
}

/// In nanoseconds.
fn duration(seconds: i64, nanos: i64) -> Option<i128> {
    let is_valid = seconds.unsigned_abs() <= WellKnown::MAX_DURATION_SECONDS
        && nanos.abs() < NANOS_IN_SECOND
        && seconds.signum() * nanos.signum() >= 0;
    is_valid.then(|| i128::from(seconds) * i128::from(NANOS_IN_SECOND) + i128::from(nanos))
}

/// From big-endian two's complement.
fn decimal(unscaled: &[u8], scale: i64) -> Option<String> {
    let mut extended = [if unscaled.first().is_some_and(|&byte| byte >= 0x80) { 0xff } else { 0 }; 32];
    let start =
        extended.len().checked_sub(unscaled.len()).filter(|_| scale.unsigned_abs() <= MAX_DECIMAL_SCALE)?;
    extended[start..].copy_from_slice(unscaled);
    let (value, places) = (I256::from_be_bytes(extended), scale.unsigned_abs() as usize);
    let (sign, digits) = (if value < 0 { "-" } else { "" }, value.unsigned_abs().to_string());
    Some(if scale > 0 {
        let padded = format!("{digits:0>width$}", width = places + 1);
        let (whole, fraction) = padded.split_at(padded.len() - places);
        format!("{sign}{whole}.{fraction}")
    } else {
        format!("{sign}{digits}{}", "0".repeat(if value == 0 { 0 } else { places }))
    })
}
