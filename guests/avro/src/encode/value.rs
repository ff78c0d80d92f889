//! Writes one value of any type. Most columns take the faster way of `lane`.

use std::collections::HashMap;
use std::rc::Rc;

use cofferdam_sdk::text::{write_uuid, write_value};
use cofferdam_sdk::{Column, DataType, Field, I256};

use crate::convert::{excerpt, parse_uuid, rescale};
use crate::schema::{AvroSchema, Id};
use crate::wire::{write_bytes, write_long};

/// One field of a record.
#[derive(Debug)]
pub enum Part {
    Column { index: usize, name: String, writer: Writer },
    Constant(Vec<u8>),
}

#[derive(Debug)]
pub enum Writer {
    Nothing,
    /// A null does not fit.
    Required(Box<Writer>),
    /// A null is this branch of a union.
    Nullable(usize, Box<Writer>),
    Branch(usize, Box<Writer>),
    /// A struct of which one field has a value: a writer for each.
    OneOf(Vec<Writer>),
    Dictionary(Box<Writer>),
    Boolean,
    /// From 32 bits.
    Int,
    /// From 64 bits.
    Long,
    Number {
        from: DataType,
        shift: i32,
        to: Box<Number>,
        target: String,
    },
    /// This many bytes, as the column holds them.
    Verbatim(usize),
    WidenFloat,
    NarrowFloat,
    Bytes,
    BytesAsText,
    BytesAsFixed(usize),
    FixedAsBytes(usize),
    UuidAsText,
    TextAsUuid {
        binary: bool,
    },
    Symbol(HashMap<Vec<u8>, i64>),
    Duration,
    Record(Vec<Part>),
    /// A record that the column holds as JSON.
    Json(Rc<AvroSchema>, Id),
    /// An array or a map: for each entry, a value from each of these children.
    Repeated(Vec<(usize, Writer)>),
    /// A map as an array of records.
    Entries(Vec<Part>),
}

#[derive(Debug)]
pub enum Number {
    Int,
    Long,
    Float,
    Double,
    /// With the power of ten that its magnitude stays under.
    Decimal(I256, Width),
}

#[derive(Debug, Clone, Copy)]
pub enum Width {
    Shortest,
    Exactly(usize),
}

/// A value that the schema cannot hold unchanged.
#[derive(Debug)]
pub struct Misfit {
    /// From the value outwards.
    path: Vec<String>,
    pub reason: String,
}

impl Misfit {
    #[cold]
    pub fn new(reason: impl ToString) -> Box<Self> {
        Box::new(Self { path: Vec::new(), reason: reason.to_string() })
    }

    #[cold]
    pub fn within(mut self: Box<Self>, name: &str) -> Box<Self> {
        self.path.push(name.to_owned());
        self
    }

    pub fn column(&self) -> String {
        self.path.iter().rev().map(String::as_str).collect::<Vec<_>>().join(".")
    }
}

pub type Written = Result<(), Box<Misfit>>;

impl Writer {
    pub fn write(&self, out: &mut Vec<u8>, column: &Column, row: usize) -> Written {
        let children = &column.children;
        match self {
            Self::Nothing => {}
            Self::Required(inner) if column.is_null(row) && !matches!(**inner, Self::Nothing) => {
                return Err(Misfit::new("it is null, which the schema does not allow"));
            }
            Self::Nullable(null, _) if column.is_null(row) => write_long(out, *null as i64),
            Self::Required(inner) | Self::Nullable(_, inner) => inner.write(out, column, row)?,
            Self::Branch(index, inner) => {
                write_long(out, *index as i64);
                inner.write(out, column, row)?;
            }
            Self::OneOf(choices) => {
                let mut present = choices.iter().zip(children).filter(|(_, child)| !child.is_null(row));
                match (present.next(), present.next()) {
                    (Some((choice, child)), None) => choice.write(out, child, row)?,
                    _ => return Err(Misfit::new("a union needs a value in exactly one of its fields")),
                }
            }
            // Under a null struct, an index may point anywhere.
            Self::Dictionary(inner) => match column.get::<u32>(row) as usize {
                entry if entry < children[0].len => inner.write(out, &children[0], entry)?,
                _ => return Err(Misfit::new("its index is past the dictionary")),
            },
            Self::Boolean => out.push(column.bool(row).into()),
            Self::Int => write_long(out, column.get::<i32>(row).into()),
            Self::Long => write_long(out, column.get(row)),
            Self::Number { from, shift, to, target } => {
                rescale(read_number(*from, column, row), *shift)
                    .and_then(|number| to.write(out, number))
                    .ok_or_else(|| would_change(*from, column, row, target))?;
            }
            Self::Verbatim(width) => out.extend_from_slice(column.fixed(row, *width)),
            Self::WidenFloat => out.extend(f64::from(column.get::<f32>(row)).to_le_bytes()),
            Self::NarrowFloat => {
                let wide = column.get::<f64>(row);
                if f64::from(wide as f32) != wide && !wide.is_nan() {
                    return Err(would_change(DataType::Float64, column, row, "float"));
                }
                out.extend((wide as f32).to_le_bytes());
            }
            Self::Bytes => write_bytes(out, column.bytes(row)),
            Self::BytesAsText => match column.bytes(row) {
                bytes if str::from_utf8(bytes).is_ok() => write_bytes(out, bytes),
                bytes => return Err(is_not(bytes, "UTF-8")),
            },
            Self::BytesAsFixed(size) => match column.bytes(row) {
                bytes if bytes.len() == *size => out.extend_from_slice(bytes),
                bytes => return Err(is_not(bytes, &format!("{size} bytes long"))),
            },
            Self::FixedAsBytes(width) => write_bytes(out, column.fixed(row, *width)),
            Self::UuidAsText => {
                write_long(out, 36);
                write_uuid(out, column.fixed(row, 16));
            }
            Self::TextAsUuid { binary } => {
                let text = column.bytes(row);
                let uuid = parse_uuid(text).ok_or_else(|| is_not(text, "a UUID"))?;
                if *binary { out.extend(uuid) } else { write_bytes(out, text) }
            }
            Self::Symbol(indexes) => {
                let symbol = column.bytes(row);
                write_long(out, *indexes.get(symbol).ok_or_else(|| is_not(symbol, "a symbol of the enum"))?);
            }
            Self::Duration => children.iter().for_each(|part| out.extend_from_slice(part.fixed(row, 4))),
            Self::Record(parts) => write_record(out, parts, children, row)?,
            Self::Json(schema, id) => super::json::write(out, schema, *id, column.bytes(row))?,
            Self::Repeated(writers) => write_entries(out, column, row, |out, entry| {
                writers.iter().try_for_each(|(child, writer)| writer.write(out, &children[*child], entry))
            })?,
            Self::Entries(parts) => {
                write_entries(out, column, row, |out, entry| write_record(out, parts, children, entry))?;
            }
        }
        Ok(())
    }
}

fn write_record(out: &mut Vec<u8>, parts: &[Part], columns: &[Column], row: usize) -> Written {
    for part in parts {
        match part {
            Part::Constant(bytes) => out.extend_from_slice(bytes),
            Part::Column { index, name, writer } => {
                writer.write(out, &columns[*index], row).map_err(|misfit| misfit.within(name))?;
            }
        }
    }
    Ok(())
}

fn write_entries(
    out: &mut Vec<u8>,
    column: &Column,
    row: usize,
    write: impl Fn(&mut Vec<u8>, usize) -> Written,
) -> Written {
    let mut entries = column.range(row);
    if !entries.is_empty() {
        write_long(out, entries.len() as i64);
        entries.try_for_each(|entry| write(out, entry))?;
    }
    out.push(0);
    Ok(())
}

fn read_number(from: DataType, column: &Column, row: usize) -> I256 {
    match from {
        DataType::Int8 => column.get::<i8>(row).into(),
        DataType::Int16 => column.get::<i16>(row).into(),
        DataType::Int32 | DataType::Date => column.get::<i32>(row).into(),
        DataType::Uint8 => column.get::<u8>(row).into(),
        DataType::Uint16 => column.get::<u16>(row).into(),
        DataType::Uint32 => column.get::<u32>(row).into(),
        DataType::Uint64 => column.get::<u64>(row).into(),
        DataType::Decimal { precision, .. } => column.decimal(row, precision),
        _ => column.get::<i64>(row).into(),
    }
}

impl Number {
    /// `None` if the number does not fit.
    pub fn write(&self, out: &mut Vec<u8>, number: I256) -> Option<()> {
        // Under 2^127, a cast back from a float cannot saturate and so hide a change.
        let integer = || i128::try_from(number).ok().filter(|&integer| integer < i128::MAX);
        match self {
            Self::Int => write_long(out, i32::try_from(number).ok()?.into()),
            Self::Long => write_long(out, i64::try_from(number).ok()?),
            Self::Float => out.extend((integer().filter(|&n| n as f32 as i128 == n)? as f32).to_le_bytes()),
            Self::Double => out.extend((integer().filter(|&n| n as f64 as i128 == n)? as f64).to_le_bytes()),
            Self::Decimal(bound, _) if number >= *bound || number <= -*bound => return None,
            Self::Decimal(_, width) => {
                let (sign, magnitude) = if number < 0 { (0xff, !number) } else { (0, number) };
                let bytes = number.to_be_bytes();
                let shortest = &bytes[(magnitude.leading_zeros() as usize - 1) / 8..];
                match width {
                    Width::Shortest => write_long(out, shortest.len() as i64),
                    Width::Exactly(size) => out.resize(out.len() + size.checked_sub(shortest.len())?, sign),
                }
                out.extend_from_slice(shortest);
            }
        }
        Some(())
    }
}

#[cold]
fn would_change(from: DataType, column: &Column, row: usize, target: &str) -> Box<Misfit> {
    let mut text = Vec::new();
    write_value(&mut text, &Field::new("", from), column, row);
    Misfit::new(format!("{} cannot be written as {target} unchanged", String::from_utf8_lossy(&text)))
}

#[cold]
pub fn is_not(bytes: &[u8], wanted: &str) -> Box<Misfit> {
    Misfit::new(format!("{} is not {wanted}", excerpt(bytes)))
}
