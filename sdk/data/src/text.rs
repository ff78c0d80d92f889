//! Values as text, and rows as JSON: the one spelling that keys, headers and JSON Lines share.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::{Column, DataType, Field, I256, Rows, TimeUnit};

/// Reads a file that a person wrote: UTF-8, or UTF-16 behind a byte-order mark as Windows tools save it.
pub fn decode_with_bom(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty()).map(Cow::Owned)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(Cow::Borrowed),
    }
}

/// Appends a value that is not null, without quotes. Bytes are base64, and nested values JSON.
pub fn write_value(out: &mut Vec<u8>, field: &Field, column: &Column, row: usize) {
    match field.data_type {
        DataType::Null => out.extend_from_slice(b"null"),
        DataType::Boolean => out.extend_from_slice(if column.bool(row) { b"true" } else { b"false" }),
        DataType::Int8 => write_integer(out, column.get::<i8>(row)),
        DataType::Int16 => write_integer(out, column.get::<i16>(row)),
        DataType::Int32 => write_integer(out, column.get::<i32>(row)),
        DataType::Int64 => write_integer(out, column.get::<i64>(row)),
        DataType::Uint8 => write_integer(out, column.get::<u8>(row)),
        DataType::Uint16 => write_integer(out, column.get::<u16>(row)),
        DataType::Uint32 => write_integer(out, column.get::<u32>(row)),
        DataType::Uint64 => write_integer(out, column.get::<u64>(row)),
        DataType::Float32 => write_float(out, column.get::<f32>(row)),
        DataType::Float64 => write_float(out, column.get::<f64>(row)),
        DataType::Decimal { precision, scale } => write_decimal(out, column.decimal(row, precision), scale),
        DataType::Text | DataType::Json => out.extend_from_slice(column.bytes(row)),
        DataType::Bytes => write_base64(out, column.bytes(row)),
        DataType::FixedBytes(width) => write_base64(out, column.fixed(row, width as usize)),
        DataType::Uuid => write_uuid(out, column.fixed(row, 16)),
        DataType::Date => write_date(out, column.get::<i32>(row).into()),
        DataType::Time(unit) => write_time(out, column.get(row), unit),
        DataType::Timestamp(unit) | DataType::LocalTimestamp(unit) => {
            let (ticks, day) = (column.get::<i64>(row), 86_400 * unit.per_second());
            write_date(out, ticks.div_euclid(day));
            out.push(b'T');
            write_time(out, ticks.rem_euclid(day), unit);
            if matches!(field.data_type, DataType::Timestamp(_)) {
                out.push(b'Z');
            }
        }
        DataType::Dictionary => {
            write_value(out, &field.children[0], &column.children[0], column.get::<u32>(row) as usize);
        }
        DataType::List | DataType::Map | DataType::Struct => write_json(out, field, column, row),
    }
}

/// Appends a row as a JSON object on one line.
pub fn write_json_row(out: &mut Vec<u8>, rows: &Rows, row: usize) {
    write_object(out, &rows.schema.fields, &rows.columns, row);
}

/// Appends a value, or null, as JSON on one line.
pub fn write_json(out: &mut Vec<u8>, field: &Field, column: &Column, row: usize) {
    if column.is_null(row) {
        return out.extend_from_slice(b"null");
    }
    let (fields, children) = (&field.children, &column.children);
    match field.data_type {
        DataType::Text => write_json_string(out, column.bytes(row)),
        // In JSON a line break can only be white space between tokens.
        DataType::Json => out.extend(column.bytes(row).iter().filter(|byte| !matches!(byte, b'\n' | b'\r'))),
        DataType::Dictionary => write_json(out, &fields[0], &children[0], column.get::<u32>(row) as usize),
        DataType::Struct => write_object(out, fields, children, row),
        DataType::List => write_between(out, *b"[]", column.range(row), |out, item| {
            write_json(out, &fields[0], &children[0], item);
        }),
        DataType::Map => write_between(out, *b"{}", column.range(row), |out, entry| {
            let mut key = Vec::new();
            write_value(&mut key, &fields[0], &children[0], entry);
            write_json_string(out, &key);
            out.push(b':');
            write_json(out, &fields[1], &children[1], entry);
        }),
        _ if needs_quotes(field.data_type, column, row) => {
            out.push(b'"');
            write_value(out, field, column, row);
            out.push(b'"');
        }
        _ => write_value(out, field, column, row),
    }
}

fn needs_quotes(data_type: DataType, column: &Column, row: usize) -> bool {
    match data_type {
        DataType::Float32 => !column.get::<f32>(row).is_finite(),
        DataType::Float64 => !column.get::<f64>(row).is_finite(),
        DataType::Bytes | DataType::FixedBytes(_) | DataType::Uuid => true,
        DataType::Date | DataType::Time(_) | DataType::Timestamp(_) | DataType::LocalTimestamp(_) => true,
        _ => false,
    }
}

fn write_object(out: &mut Vec<u8>, fields: &[Field], columns: &[Column], row: usize) {
    write_between(out, *b"{}", fields.iter().zip(columns), |out, (field, column)| {
        write_json_string(out, field.name.as_bytes());
        out.push(b':');
        write_json(out, field, column, row);
    });
}

fn write_between<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(close);
}

/// Appends UTF-8 as a JSON string. Every control character is escaped, so it is safe on a terminal.
pub fn write_json_string(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    while let Some(at) = text.iter().position(|&byte| matches!(byte, ..0x20 | b'"' | b'\\' | 0x7f | 0xc2)) {
        out.extend_from_slice(&text[..at]);
        let mut taken = 1;
        match text[at..] {
            [byte @ (b'"' | b'\\'), ..] => out.extend_from_slice(&[b'\\', byte]),
            [b'\n', ..] => out.extend_from_slice(b"\\n"),
            [b'\r', ..] => out.extend_from_slice(b"\\r"),
            [b'\t', ..] => out.extend_from_slice(b"\\t"),
            [0xc2, control @ 0x80..0xa0, ..] | [control @ ..0x80, ..] => {
                taken += usize::from(control >= 0x80);
                out.extend_from_slice(b"\\u00");
                write_hex(out, control);
            }
            _ => out.push(text[at]),
        }
        text = &text[at + taken..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

fn write_integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_float<F: zmij::Float + Into<f64>>(out: &mut Vec<u8>, value: F) {
    let (wide, mut buffer): (f64, _) = (value.into(), zmij::Buffer::new());
    let text = match wide {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ if wide.is_nan() => "NaN",
        _ => buffer.format_finite(value),
    };
    out.extend_from_slice(text.as_bytes());
}

fn write_decimal(out: &mut Vec<u8>, unscaled: I256, scale: u8) {
    if unscaled < 0 {
        out.push(b'-');
    }
    let (start, scale) = (out.len(), usize::from(scale));
    match u128::try_from(unscaled.unsigned_abs()) {
        Ok(magnitude) => write_integer(out, magnitude),
        Err(_) => out.extend_from_slice(unscaled.unsigned_abs().to_string().as_bytes()),
    }
    let zeros = (scale + 1).saturating_sub(out.len() - start);
    out.splice(start..start, std::iter::repeat_n(b'0', zeros));
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

fn write_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(BASE64.encode(bytes).as_bytes());
}

fn write_hex(out: &mut Vec<u8>, byte: u8) {
    out.extend([byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]));
}

/// Appends 16 bytes as a UUID.
pub fn write_uuid(out: &mut Vec<u8>, bytes: &[u8]) {
    for (index, &byte) in bytes.iter().enumerate() {
        if matches!(index, 4 | 6 | 8 | 10) {
            out.push(b'-');
        }
        write_hex(out, byte);
    }
}

fn write_padded(out: &mut Vec<u8>, value: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    out.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
}

/// Calendar crates stop at some year, and every 64-bit timestamp must print.
fn write_date(out: &mut Vec<u8>, days_since_1970: i64) {
    // Years are counted from March, which puts the leap day last, in cycles of 400.
    const DAYS_IN_CYCLE: i64 = 146_097;
    let days = days_since_1970 + 719_468;
    let (cycle, day_of_cycle) = (days.div_euclid(DAYS_IN_CYCLE), days.rem_euclid(DAYS_IN_CYCLE));
    let century = (day_of_cycle / 36_524).min(3);
    let day_of_century = day_of_cycle - century * 36_524;
    let (olympiad, day_of_olympiad) = (day_of_century / 1461, day_of_century % 1461);
    let year_of_olympiad = (day_of_olympiad / 365).min(3);
    let day_of_year = day_of_olympiad - year_of_olympiad * 365;
    let months_since_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * months_since_march + 2) / 5 + 1;
    let year = cycle * 400 + century * 100 + olympiad * 4 + year_of_olympiad + months_since_march / 10;
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    write_padded(out, year, 4);
    out.push(b'-');
    write_padded(out, (months_since_march + 2) % 12 + 1, 2);
    out.push(b'-');
    write_padded(out, day, 2);
}

fn write_time(out: &mut Vec<u8>, ticks: i64, unit: TimeUnit) {
    let seconds = ticks / unit.per_second();
    write_padded(out, seconds / 3600, 2);
    out.push(b':');
    write_padded(out, seconds / 60 % 60, 2);
    out.push(b':');
    write_padded(out, seconds % 60, 2);
    if unit != TimeUnit::Second {
        out.push(b'.');
        write_padded(out, ticks % unit.per_second(), unit.digits() as usize);
    }
}
