//! Writes values in an Avro layout's slots, each in a form that the decoder reads.

use std::borrow::Cow;

use cofferdam_sdk::text::write_uuid;
use cofferdam_sdk::{DataType, I256, Reject, TimeUnit};
use cofferdam_spelling::temporal::SECONDS_IN_DAY;
use cofferdam_spelling::{Temporal, TemporalFormat};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::{SignedDuration, civil, tz};

use super::{Given, Misfit, Value};
use crate::code::Code;
use crate::keys::with_point;
use crate::layout::{Kind, Slot};
use crate::{Format, Trim, WidthUnit};

/// Appends a record. `given` has the value for the slot with each index.
pub fn write<'a>(
    format: &Format,
    code: Code,
    given: impl Fn(usize) -> Given<'a>,
    out: &mut Vec<u8>,
) -> Result<(), Reject> {
    for (index, slot) in format.layout.slots().iter().enumerate() {
        let value = match (given(index), &slot.kind) {
            (Given::Present(value), _) => value,
            (Given::Absent, _) if slot.nullable => None,
            (Given::Absent, Kind::Text) => Some(Value::Text("")),
            (Given::Absent, kind) => kind.scale().map(|_| Value::Text("0")),
        };
        Room { slot, format, code, out }.write(value).map_err(|misfit| misfit.reject(value, &slot.name))?;
    }
    Ok(())
}

/// A slot at the end of the output.
struct Room<'a> {
    slot: &'a Slot,
    format: &'a Format,
    code: Code<'a>,
    out: &'a mut Vec<u8>,
}

impl Room<'_> {
    /// In ASCII characters.
    fn width(&self) -> usize {
        self.slot.width / self.space_width()
    }

    /// What a space takes of the slot's width.
    fn space_width(&self) -> usize {
        if self.format.unit == WidthUnit::Bytes { self.code.charset.units().size() } else { 1 }
    }

    fn write(&mut self, value: Option<Value>) -> Result<(), Misfit> {
        let (Slot { kind, nullable, .. }, width) = (self.slot, self.width());
        let Some(value) = value else {
            let is_null = *nullable || matches!(kind, Kind::Filler);
            return if is_null { self.put("", false).map(drop) } else { Err(Misfit::Null) };
        };
        let text: Cow<str> = match kind {
            Kind::Filler | Kind::Text => return self.text(&value.text(), self.format.trim),
            Kind::Bytes | Kind::FixedBytes(_) => return self.bytes(value),
            Kind::Boolean => {
                (if cofferdam_spelling::boolean(value.text().as_bytes())? { "Y" } else { "N" }).into()
            }
            Kind::Int | Kind::Long => {
                let number = value.unscaled(0)?;
                let fits = if matches!(kind, Kind::Int) {
                    i32::try_from(number).is_ok()
                } else {
                    i64::try_from(number).is_ok()
                };
                zero_filled(fits.then(|| with_point(number, 0)).ok_or(Misfit::Range)?, width).into()
            }
            Kind::Decimal(format) => {
                let unscaled = value.unscaled(format.scale)?;
                if unscaled.abs() >= I256::new(10).pow(format.precision.into()) {
                    return Err(Misfit::Range);
                }
                let text = with_point(unscaled, if format.implied_point { 0 } else { format.scale.into() });
                with_mark(zero_filled(shortened(text, width), width), format.mark).into()
            }
            Kind::Float { mark } | Kind::Double { mark } => {
                let [plain, exponent] = match (kind, value.float(matches!(kind, Kind::Float { .. }))?) {
                    (Kind::Float { .. }, number) => {
                        [format!("{}", number as f32), format!("{:e}", number as f32)]
                    }
                    (_, number) => [format!("{number}"), format!("{number:e}")],
                };
                let text =
                    Some(shortened(plain, width)).filter(|plain| plain.len() <= width).unwrap_or(exponent);
                return self.put(&with_mark(text, *mark), true).map(drop);
            }
            Kind::Uuid => {
                let mut text = Vec::new();
                write_uuid(&mut text, &cofferdam_spelling::uuid(value.text().as_bytes())?);
                text.iter()
                    .filter(|&&byte| byte != b'-' || width >= text.len())
                    .map(|&byte| char::from(byte))
                    .collect()
            }
            Kind::Enum(symbols) => Some(value.text())
                .filter(|text| symbols.iter().any(|symbol| symbol == text))
                .ok_or(Misfit::NotSymbol)?,
            Kind::Temporal(format) => temporal(format, self.slot.pattern.as_deref(), value, width)?.into(),
        };
        self.text(&text, Trim::Both)
    }

    /// Refuses text that trimming would change.
    fn text(&mut self, text: &str, trim: Trim) -> Result<(), Misfit> {
        let ((trims_start, trims_end), spaces) = (trim.ends(), self.put(text, trim == Trim::Left)?);
        if self.slot.nullable && text.bytes().all(|byte| byte == b' ') {
            return Err(Misfit::Blank);
        }
        let is_trimmed = (trims_start && text.starts_with(' ')) || (trims_end && text.ends_with(' '));
        if is_trimmed || (trim == Trim::None && spaces > 0) { Err(Misfit::Padding) } else { Ok(()) }
    }

    fn bytes(&mut self, value: Value) -> Result<(), Misfit> {
        let (Value::Bytes(bytes), width) = (value, self.slot.width) else {
            return Err(Misfit::Size(self.slot.width));
        };
        if matches!(self.slot.kind, Kind::FixedBytes(_)) && bytes.len() != width {
            return Err(Misfit::Size(width));
        }
        if self.format.unit == WidthUnit::Chars && !self.code.is_single_byte() {
            let text = str::from_utf8(bytes).map_err(|_| cofferdam_spelling::Fault::NotUtf8)?;
            return self
                .text(text, Trim::None)
                .map_err(|misfit| if misfit == Misfit::Padding { Misfit::Size(width) } else { misfit });
        }
        self.out.extend_from_slice(bytes);
        match bytes.len() == width {
            true if self.slot.nullable && bytes.iter().all(|&byte| byte == b' ') => Err(Misfit::Blank),
            true => Ok(()),
            false => Err(Misfit::Size(width)),
        }
    }

    /// Returns how many spaces it was padded with.
    fn put(&mut self, text: &str, at_end: bool) -> Result<usize, Misfit> {
        let start = self.out.len();
        self.code.encode(text, self.out).map_err(Misfit::Character)?;
        let bytes = self.out.len() - start;
        let used = if self.format.unit == WidthUnit::Bytes { bytes } else { text.chars().count() };
        let spaces =
            self.slot.width.checked_sub(used).ok_or(Misfit::Long(self.slot.width))? / self.space_width();
        self.code.push_spaces(spaces, self.out);
        if at_end {
            self.out[start..].rotate_left(bytes);
        }
        Ok(spaces)
    }
}

fn zero_filled(mut number: String, width: usize) -> String {
    number.insert_str(usize::from(number.starts_with('-')), &"0".repeat(width.saturating_sub(number.len())));
    number
}

/// Drops zeros that do not count, as far as the width needs.
fn shortened(mut number: String, width: usize) -> String {
    while number.len() > width && number.contains('.') && number.ends_with(['0', '.']) {
        number.pop();
    }
    let first = usize::from(number.starts_with('-'));
    if number.len() > width && number[first..].starts_with("0.") {
        number.remove(first);
    }
    number
}

fn with_mark(number: String, mark: u8) -> String {
    if mark == b'.' { number } else { number.replace('.', ",") }
}

fn unit_of(temporal: Temporal) -> Option<TimeUnit> {
    match temporal {
        Temporal::Date => None,
        Temporal::Time(unit) | Temporal::Instant(unit) | Temporal::Local(unit) => Some(unit),
    }
}

/// Nanoseconds since 1970, or since midnight.
fn nanoseconds(ticks: i64, unit: Option<TimeUnit>) -> i128 {
    let per_tick = unit.map_or(SECONDS_IN_DAY * 1_000_000_000, |unit| 1_000_000_000 / unit.per_second());
    i128::from(ticks) * i128::from(per_tick)
}

fn temporal(
    format: &TemporalFormat,
    pattern: Option<&str>,
    value: Value,
    width: usize,
) -> Result<String, Misfit> {
    let unit = unit_of(format.temporal);
    let wanted = match value {
        Value::Other(field, column, row) => match field.data_type {
            DataType::Time(unit) | DataType::Timestamp(unit) | DataType::LocalTimestamp(unit) => {
                nanoseconds(column.get(row), Some(unit))
            }
            _ => nanoseconds(column.get::<i32>(row).into(), None),
        },
        _ => {
            let (text, built_in) =
                (value.text(), TemporalFormat::new(format.temporal, None).expect("there is no pattern"));
            nanoseconds(format.parse(text.as_bytes()).or_else(|_| built_in.parse(text.as_bytes()))?, unit)
        }
    };
    let since = SignedDuration::try_from_nanos_i128(wanted).ok_or(Misfit::Range)?;
    let mut parts = BrokenDownTime::from(
        civil::datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(since).map_err(|_| Misfit::Range)?,
    );
    parts.set_offset(Some(tz::Offset::UTC));
    let pattern = pattern.map_or_else(|| built_in_pattern(format.temporal, width).into(), Cow::Borrowed);
    let text = parts.to_string(&*pattern).map_err(|_| Misfit::Range)?.trim_matches(' ').to_owned();
    match format.parse(text.as_bytes()) {
        Ok(ticks) if nanoseconds(ticks, unit) == wanted => Ok(text),
        _ => Err(Misfit::Inexact),
    }
}

/// The fullest ISO form that fits, so that all of a column's values look alike.
fn built_in_pattern(temporal: Temporal, width: usize) -> String {
    let (mut pattern, mut used) = match (temporal, width) {
        (Temporal::Date, 10..) => return "%Y-%m-%d".into(),
        (Temporal::Date, _) => return "%Y%m%d".into(),
        (Temporal::Time(_), 8..) => ("%H:%M:%S".to_owned(), 8),
        (Temporal::Time(_), 6..) => ("%H%M%S".to_owned(), 6),
        (Temporal::Time(_), _) => return "%H:%M".into(),
        (_, 19..) => ("%Y-%m-%dT%H:%M:%S".to_owned(), 19),
        _ => ("%Y%m%d%H%M%S".to_owned(), 14),
    };
    let digits = (unit_of(temporal).map_or(0, TimeUnit::digits) as usize).min(width.saturating_sub(used + 1));
    if digits > 0 {
        pattern += &format!("%.{digits}f");
        used += digits + 1;
    }
    if matches!(temporal, Temporal::Instant(_)) && used < width {
        pattern.push('Z');
    }
    pattern
}
