//! Writes a value that has no columns of its own as JSON, spelt as those columns would be printed.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_sdk::text::{write_json, write_json_string};
use cofferdam_sdk::{Column, Field};

use super::fault::Result;
use super::reader::{Reader, Value};
use crate::schema::Scalar;

pub fn write<'a>(reader: &mut Reader<'a>, value: Value<'a>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Record(record) => {
            out.push(b'{');
            reader.each_member(record, |reader, index, value| {
                out.extend((index > 0).then_some(b','));
                write_key(reader, &record.object.members[index].name, out)?;
                write(reader, value, out)
            })?;
            out.push(b'}');
        }
        Value::Items(items) => {
            out.push(b'[');
            for index in 0..items.length {
                out.extend((index > 0).then_some(b','));
                let value = reader.element(items, index)?;
                write(reader, value, out)?;
            }
            out.push(b']');
        }
        Value::Choice(union, Some((index, pointer))) => {
            let variant = &union.variants[index];
            out.push(b'{');
            write_key(reader, &variant.name, out)?;
            let written = reader.variant(variant, pointer).and_then(|value| write(reader, value, out));
            written.map_err(|trail| trail.within(&variant.name))?;
            out.push(b'}');
        }
        leaf => {
            let start = out.len();
            // The reader has charged for the bytes that it found.
            let paid = if let Value::Text(bytes) | Value::Bytes(bytes) = leaf { bytes.len() } else { 0 };
            write_leaf(leaf, out);
            reader.spend(out.len() - start - paid)?;
        }
    }
    Ok(())
}

fn write_key(reader: &mut Reader, name: &str, out: &mut Vec<u8>) -> Result<()> {
    write_json_string(out, name.as_bytes());
    out.push(b':');
    reader.spend(name.len())
}

fn write_leaf(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Scalar(scalar, bits) => {
            let bits = if scalar == Scalar::Bool { bits.min(1) } else { bits };
            let cell = Column { len: 1, values: bits.to_le_bytes().into(), ..Column::default() };
            write_json(out, &Field::new("", scalar.data_type()), &cell, 0);
        }
        Value::Symbol(symbols, bits) => write_json_string(out, symbols.spell(bits).as_bytes()),
        Value::Text(text) => write_json_string(out, text),
        Value::Bytes(bytes) => write_json_string(out, BASE64.encode(bytes).as_bytes()),
        Value::Choice(..) => out.extend_from_slice(b"{}"),
        _ => out.extend_from_slice(b"null"),
    }
}
