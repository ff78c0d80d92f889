//! Runs a plan: one row to the bytes of a message.

use std::ops::Range;

use cofferdam_sdk::text::{write_json, write_value};
use cofferdam_sdk::{Column, DataType, Field};

use super::json::JsonWriter;
use super::leaf::Datum;
use super::plan::{FieldPlan, Form, MessagePlan, OnNull, Value};
use crate::schema::{Id, Model};
use crate::wire::{self, DELIMITED, MAX_MESSAGE_BYTES};

/// Why a row cannot be written.
pub struct Refusal {
    /// The column's name, then those of the structs around it.
    pub path: Vec<String>,
    pub reason: String,
}

impl From<String> for Box<Refusal> {
    #[cold]
    fn from(reason: String) -> Self {
        Self::new(Refusal { path: Vec::new(), reason })
    }
}

type Written = Result<(), Box<Refusal>>;

/// A column with its type.
type Typed<'a> = (&'a Field, &'a Column);

pub struct RowWriter<'a> {
    model: &'a Model,
    /// Where the output would pass the size of a message. Dictionaries let a small row stand for any size.
    limit: usize,
}

impl<'a> RowWriter<'a> {
    pub fn new(model: &'a Model, start: usize) -> Self {
        Self { model, limit: start + MAX_MESSAGE_BYTES }
    }

    pub fn message(
        &self,
        out: &mut Vec<u8>,
        plan: &MessagePlan,
        fields: &[Field],
        columns: &[Column],
        row: usize,
    ) -> Written {
        for members in &plan.oneofs {
            let mut set =
                members.iter().filter(|&&member| !is_null((&fields[member], &columns[member]), row));
            if let (Some(&one), Some(&other)) = (set.next(), set.next()) {
                let (one, other) = (&fields[one].name, &fields[other].name);
                return Err(format!("`{one}` and `{other}` are in one oneof, and both have a value").into());
            }
        }
        for step in &plan.fields {
            let field = &fields[step.column];
            self.field(out, step, (field, &columns[step.column]), row).map_err(|mut refusal| {
                refusal.path.push(field.name.clone());
                refusal
            })?;
        }
        if let Some(unknown) = plan.unknown.and_then(|index| columns[index].nullable_bytes(row)) {
            self.check_unknown(plan.message, unknown)?;
            out.extend_from_slice(unknown);
        }
        self.check_size(out)
    }

    fn check_size(&self, out: &[u8]) -> Written {
        if out.len() > self.limit {
            return Err(format!("the message would be over {} MiB", MAX_MESSAGE_BYTES >> 20).into());
        }
        Ok(())
    }

    fn check_unknown(&self, id: Id, mut bytes: &[u8]) -> Result<(), String> {
        while !bytes.is_empty() {
            let raw = wire::field(&mut bytes)
                .map_err(|damage| format!("the unknown fields are damaged: {damage}"))?;
            if self.model[id].index_of(raw.number).is_some() {
                let (number, name) = (raw.number, &self.model[id].name);
                return Err(format!(
                    "the unknown field {number} has a meaning in `{name}`; decode with that schema"
                ));
            }
        }
        Ok(())
    }

    #[inline]
    fn field(&self, out: &mut Vec<u8>, step: &FieldPlan, typed: Typed, row: usize) -> Written {
        if is_null(typed, row) {
            let reason = match step.on_null {
                OnNull::Omit => return Ok(()),
                OnNull::Reject => "the value is null, which a required field or a map cannot hold",
                OnNull::RejectUnlessAllowed => {
                    "the value is null, which this field would turn into zero or empty; `nulls: omit` allows that"
                }
            };
            return Err(reason.to_owned().into());
        }
        match step.form {
            Form::Explicit => self.tagged(out, step, &step.value, typed, row),
            Form::Implicit => {
                let start = out.len();
                wire::write_tag(out, step.number, step.wire);
                let value = out.len();
                self.scalar(out, &step.value, typed, row)?;
                if out[value..].iter().all(|&byte| byte == 0) {
                    out.truncate(start);
                }
                Ok(())
            }
            Form::List { is_packed } => self.list(out, step, is_packed, inner(typed), typed.1.range(row)),
            Form::Entries { has_distinct_keys } => {
                let start = out.len();
                for entry in typed.1.range(row) {
                    self.tagged(out, step, &step.value, typed, entry)?;
                }
                if has_distinct_keys && typed.1.range(row).len() > 1 && repeats_key(&out[start..]) {
                    return Err("the map has a key twice, and a reader would keep only the last"
                        .to_owned()
                        .into());
                }
                Ok(())
            }
        }
    }

    fn list(
        &self,
        out: &mut Vec<u8>,
        step: &FieldPlan,
        is_packed: bool,
        items: Typed,
        rows: Range<usize>,
    ) -> Written {
        if rows.clone().any(|item| is_null(items, item)) {
            return Err("the list holds a null, which a repeated field cannot".to_owned().into());
        }
        if is_packed && !rows.is_empty() {
            return wire::write_nested(out, step.number, DELIMITED, |out| {
                rows.into_iter().try_for_each(|item| self.scalar(out, &step.value, items, item))
            });
        }
        for item in rows {
            self.tagged(out, step, &step.value, items, item)?;
            self.check_size(out)?;
        }
        Ok(())
    }

    fn tagged(
        &self,
        out: &mut Vec<u8>,
        step: &FieldPlan,
        value: &Value,
        typed: Typed,
        row: usize,
    ) -> Written {
        let ((field, column), &FieldPlan { number, wire, .. }) = (typed, step);
        match value {
            Value::Dictionary(value) => {
                self.tagged(out, step, value, inner(typed), column.get::<u32>(row) as usize)
            }
            Value::Message(plan) => wire::write_nested(out, number, wire, |out| {
                self.message(out, plan, &field.children, &column.children, row)
            }),
            Value::Wrapped(only) => {
                wire::write_nested(out, number, wire, |out| self.field(out, only, typed, row))
            }
            &Value::Json { message, omits_nulls } => wire::write_nested(out, number, wire, |out| {
                let mut json = Vec::new();
                write_json(&mut json, field, column, row);
                Ok(JsonWriter { model: self.model, omits_nulls }.document(out, message, &json)?)
            }),
            _ => {
                wire::write_tag(out, number, wire);
                self.scalar(out, value, typed, row)
            }
        }
    }

    #[inline]
    fn scalar(&self, out: &mut Vec<u8>, value: &Value, typed: Typed, row: usize) -> Written {
        let (field, column) = typed;
        match value {
            Value::Leaf(leaf) => leaf.write(out, datum(typed, row)).ok_or_else(|| {
                let mut spelled = Vec::new();
                write_value(&mut spelled, field, column, row);
                leaf.refusal(&spelled).into()
            }),
            Value::Dictionary(value) => {
                self.scalar(out, value, inner(typed), column.get::<u32>(row) as usize)
            }
            Value::Spelled => wire::with_length(out, |out| {
                write_value(out, field, column, row);
                Ok(())
            }),
            _ => unreachable!("a null is never written, and a message is never packed or implicit"),
        }
    }
}

#[inline]
fn is_null((field, column): Typed, row: usize) -> bool {
    column.is_null(row) || field.data_type == DataType::Null
}

/// A list's items, or a dictionary's values.
fn inner<'a>((field, column): Typed<'a>) -> Typed<'a> {
    (&field.children[0], &column.children[0])
}

/// For the entries of a map as they were just written, each with its key first.
fn repeats_key(mut entries: &[u8]) -> bool {
    let next_key = || Some(wire::field(&mut wire::field(&mut entries).ok()?.content).ok()?.content);
    let mut keys: Vec<&[u8]> = std::iter::from_fn(next_key).collect();
    keys.sort_unstable();
    keys.windows(2).any(|pair| pair[0] == pair[1])
}

#[inline]
fn datum<'a>((field, column): Typed<'a>, row: usize) -> Datum<'a> {
    match field.data_type {
        DataType::Boolean => Datum::Bool(column.bool(row)),
        DataType::Int8 => Datum::Integer(column.get::<i8>(row).into()),
        DataType::Int16 => Datum::Integer(column.get::<i16>(row).into()),
        DataType::Int32 => Datum::Integer(column.get::<i32>(row).into()),
        DataType::Int64 => Datum::Integer(column.get::<i64>(row).into()),
        DataType::Uint8 => Datum::Integer(column.get::<u8>(row).into()),
        DataType::Uint16 => Datum::Integer(column.get::<u16>(row).into()),
        DataType::Uint32 => Datum::Integer(column.get::<u32>(row).into()),
        DataType::Uint64 => Datum::Integer(column.get::<u64>(row).into()),
        DataType::Float32 => Datum::Float(column.get(row)),
        DataType::Float64 => Datum::Double(column.get(row)),
        DataType::Decimal { precision, scale } => Datum::Decimal(column.decimal(row, precision), scale),
        DataType::Text | DataType::Json => Datum::Text(column.bytes(row)),
        DataType::Bytes => Datum::Bytes(column.bytes(row)),
        DataType::FixedBytes(width) => Datum::Bytes(column.fixed(row, width as usize)),
        DataType::Uuid => Datum::Bytes(column.fixed(row, 16)),
        DataType::Date => Datum::Days(column.get::<i32>(row).into()),
        DataType::Time(unit) => Datum::Time(column.get(row), unit),
        DataType::Timestamp(unit) => Datum::Instant(column.get(row), unit),
        other => unreachable!("no leaf takes {other}"),
    }
}
