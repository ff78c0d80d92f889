//! A field's default, as the bytes that a writer would have written for it.

use serde_json::Value;

use super::{AvroSchema, Id, RecordField, SchemaError, Type};
use crate::wire::{write_bytes, write_long};

/// A default may draw on the defaults of inner fields, and those on further ones without end.
const MAX_STEPS: usize = 100_000;
const MAX_DEPTH: usize = 64;

impl AvroSchema {
    /// `None` where the field has no default.
    pub fn default_datum(&self, field: &RecordField) -> Option<Result<Vec<u8>, SchemaError>> {
        let default = field.default()?;
        let mut datum = Datum { schema: self, out: Vec::new(), steps_left: MAX_STEPS };
        Some(datum.write(field.node, default, 0).map(|()| datum.out).ok_or_else(|| {
            SchemaError::new(format!("its default {default} is not a value of {}", self.describe(field.node)))
        }))
    }
}

struct Datum<'a> {
    schema: &'a AvroSchema,
    out: Vec<u8>,
    steps_left: usize,
}

impl Datum<'_> {
    fn write(&mut self, id: Id, json: &Value, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let out = &mut self.out;
        match &self.schema[id].kind {
            Type::Null => json.as_null()?,
            Type::Boolean => out.push(json.as_bool()?.into()),
            Type::Int => write_long(out, i32::try_from(json.as_i64()?).ok()?.into()),
            Type::Long => write_long(out, json.as_i64()?),
            Type::Float => out.extend((float(json)? as f32).to_le_bytes()),
            Type::Double => out.extend(float(json)?.to_le_bytes()),
            Type::String => write_bytes(out, json.as_str()?.as_bytes()),
            Type::Bytes => write_bytes(out, &code_points(json)?),
            Type::Fixed { size, .. } => out.extend(code_points(json).filter(|bytes| bytes.len() == *size)?),
            Type::Enum { symbols, .. } => {
                write_long(out, symbols.iter().position(|name| json == name)? as i64)
            }
            Type::Array(items) => {
                let entries = json.as_array()?;
                self.begin_block(entries.len());
                entries.iter().try_for_each(|item| self.write(*items, item, depth + 1))?;
                self.out.push(0);
            }
            Type::Map(values) => {
                let entries = json.as_object()?;
                self.begin_block(entries.len());
                for (key, value) in entries {
                    write_bytes(&mut self.out, key.as_bytes());
                    self.write(*values, value, depth + 1)?;
                }
                self.out.push(0);
            }
            Type::Record { fields, .. } => {
                let object = json.as_object()?;
                for field in fields {
                    self.write(field.node, object.get(&field.name).or(field.default())?, depth + 1)?;
                }
            }
            Type::Union(branches) => {
                let start = out.len();
                branches.iter().enumerate().find_map(|(index, &branch)| {
                    self.out.truncate(start);
                    write_long(&mut self.out, index as i64);
                    self.write(branch, json, depth + 1)
                })?;
            }
        }
        Some(())
    }

    fn begin_block(&mut self, entries: usize) {
        if entries > 0 {
            write_long(&mut self.out, entries as i64);
        }
    }
}

fn float(json: &Value) -> Option<f64> {
    match json.as_str() {
        Some("NaN") => Some(f64::NAN),
        Some("Infinity") => Some(f64::INFINITY),
        Some("-Infinity") => Some(f64::NEG_INFINITY),
        _ => json.as_f64(),
    }
}

/// Bytes are spelled as a string of the code points 0 to 255.
fn code_points(json: &Value) -> Option<Vec<u8>> {
    json.as_str()?.chars().map(|point| u8::try_from(point).ok()).collect()
}
