//! A message as JSON, spelled as its columns would be printed.

use cofferdam_sdk::text::{write_json, write_json_string};
use cofferdam_sdk::{Column, DataType, Native};

use super::convert::{Converted, convert};
use super::fault::{Budget, Fault, check_text};
use super::options::{Mapping, UnknownFields};
use super::settle::{Part, UNKNOWN, gather};
use super::shape::{converted_type, unknown_name};
use super::unknown::Unknowns;
use crate::schema::{Field, Id, Kind, Label, Message, Model, Number, WellKnown};
use crate::wire;

/// Up to here, a double holds every whole number.
const MAX_EXACT_DOUBLE: f64 = (1_u64 << 53) as f64;

pub struct Printer<'a> {
    model: &'a Model,
    mapping: Mapping,
    unknowns: &'a mut Unknowns,
    budget: &'a mut Budget,
    out: &'a mut Vec<u8>,
    /// How much of `out` the budget has paid for.
    paid: usize,
    /// A column of one row, through which the shared spelling is reached.
    cell: Column,
}

type Printed = Result<(), Fault>;

impl<'a> Printer<'a> {
    pub fn new(
        model: &'a Model,
        mapping: Mapping,
        unknowns: &'a mut Unknowns,
        budget: &'a mut Budget,
        out: &'a mut Vec<u8>,
    ) -> Self {
        Self { model, mapping, unknowns, budget, paid: out.len(), out, cell: Column::default() }
    }

    pub fn print(&mut self, id: Id, input: &[u8], depth: usize) -> Printed {
        self.message(id, &[Part::message(input)], depth)?;
        self.pay()
    }

    fn pay(&mut self) -> Printed {
        self.budget.spend(self.out.len() - std::mem::replace(&mut self.paid, self.out.len()))
    }

    fn message(&mut self, id: Id, parts: &[Part], depth: usize) -> Printed {
        let message = &self.model[id];
        let known = self.mapping.well_known(message);
        if let Some(known) = known
            && let Some(data_type) = converted_type(known, self.mapping)
        {
            let merged: Vec<u8> = parts.iter().flat_map(|part| part.bytes).copied().collect();
            match convert(message, known, &merged, self.mapping, self.unknowns)? {
                Converted::Number(value) => self.cell(data_type, &value.to_le_bytes()),
                Converted::Text(text) => write_json_string(self.out, text.as_bytes()),
            }
            return Ok(());
        }
        let gathered = gather(self.model, id, parts, depth, self.budget)?;
        let (declared, unknown) = gathered.split_at(gathered.partition_point(|part| part.field != UNKNOWN));
        let keeps = known.is_none() && self.mapping.unknown_fields == UnknownFields::Keep;
        if !keeps {
            self.pass_over(message, unknown)?;
        }
        match known {
            Some(WellKnown::Value) => return self.any_value(message, declared, depth),
            Some(_) => return self.field(&message.fields[0], declared, depth),
            None => self.out.push(b'{'),
        }
        for (field, index) in message.fields.iter().zip(0..) {
            write_json_string(self.out, field.name.as_bytes());
            self.out.push(b':');
            self.field(field, parts_of(declared, index), depth)?;
            self.separate()?;
        }
        if keeps && !unknown.is_empty() {
            write_json_string(self.out, unknown_name(message).as_bytes());
            self.out.push(b':');
            self.cell(
                DataType::Bytes,
                &unknown.iter().flat_map(|part| part.bytes).copied().collect::<Vec<_>>(),
            );
        }
        self.close(b'}');
        Ok(())
    }

    fn pass_over(&mut self, message: &Message, parts: &[Part]) -> Printed {
        for mut bytes in parts.iter().filter(|part| part.field == UNKNOWN).map(|part| part.bytes) {
            self.unknowns.pass_over(message, wire::tag(&mut bytes)?.0)?;
        }
        Ok(())
    }

    fn separate(&mut self) -> Printed {
        self.out.push(b',');
        self.pay()
    }

    /// Takes the place of the last comma.
    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }

    /// A `google.protobuf.Value`.
    fn any_value(&mut self, message: &Message, parts: &[Part], depth: usize) -> Printed {
        let member = parts.last().map(|last| (&message.fields[last.field as usize].kind, last));
        match member {
            None | Some((Kind::Enum(_), _)) => self.out.extend_from_slice(b"null"),
            Some((Kind::Number(Number::Double), last)) => match f64::read(last.bytes) {
                value if !value.is_finite() => {
                    return Err(Fault::value(format_args!(
                        "JSON cannot hold the number {value}; `well_known_types: false` reads it"
                    )));
                }
                // Whole numbers are more likely to have been `1` than `1.0`.
                value
                    if value.abs() <= MAX_EXACT_DOUBLE
                        && (value as i64 as f64).to_bits() == value.to_bits() =>
                {
                    self.cell(DataType::Int64, &(value as i64).to_le_bytes());
                }
                _ => self.cell(DataType::Float64, last.bytes),
            },
            Some((_, last)) => {
                self.value(&message.fields[last.field as usize], parts_of(parts, last.field), depth)?
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, parts: &[Part], depth: usize) -> Printed {
        match (field.label, parts, self.model.entry_of(field)) {
            (_, _, Some(entry)) => self.map(entry, parts, depth + 1)?,
            (Label::Repeated, ..) => self.list(field, parts, depth)?,
            (Label::Required, [], _) => return Err(Fault::missing(field)),
            (Label::Optional, [], _) => match (self.mapping.default_of(field), field.kind.number()) {
                (Some(default), Some(_)) => self.number(&field.kind, u64::read(default)),
                (Some(default), None) => self.value(field, &[Part::message(default)], depth)?,
                (None, _) => self.out.extend_from_slice(b"null"),
            },
            _ => self.value(field, parts, depth)?,
        }
        Ok(())
    }

    fn list(&mut self, field: &Field, parts: &[Part], depth: usize) -> Printed {
        self.out.push(b'[');
        for part in parts {
            if part.wire == field.wire {
                self.value(field, &[*part], depth)?;
                self.separate()?;
                continue;
            }
            let mut packed = part.bytes;
            while !packed.is_empty() {
                let bytes = wire::content(&mut packed, field.number, field.wire)?;
                self.value(field, &[Part { bytes, ..*part }], depth)?;
                self.separate()?;
            }
        }
        self.close(b']');
        Ok(())
    }

    fn map(&mut self, entry: Id, parts: &[Part], depth: usize) -> Printed {
        let message = &self.model[entry];
        let (key, value) = (&message.fields[0], &message.fields[1]);
        let quote: &[u8] = if matches!(key.kind, Kind::String) { b"" } else { b"\"" };
        self.out.push(b'{');
        for part in parts {
            let gathered = gather(self.model, entry, &[*part], depth, self.budget)?;
            self.pass_over(message, &gathered)?;
            self.out.extend_from_slice(quote);
            self.value(key, parts_of(&gathered, 0), depth)?;
            self.out.extend_from_slice(quote);
            self.out.push(b':');
            self.value(value, parts_of(&gathered, 1), depth)?;
            self.separate()?;
        }
        self.close(b'}');
        Ok(())
    }

    /// Without parts, the type's zero.
    fn value(&mut self, field: &Field, parts: &[Part], depth: usize) -> Printed {
        let mut bytes = parts.last().map_or(&[][..], |part| part.bytes);
        match (&field.kind, field.kind.number()) {
            (Kind::Message(id), _) => self.message(*id, parts, depth + 1)?,
            (kind, Some(number)) => {
                let bits = if parts.is_empty() { 0 } else { wire::bits(&mut bytes, field.wire)? };
                self.number(kind, number.value(bits).ok_or_else(|| Fault::out_of_range(number, bits))?);
            }
            (Kind::String, _) => {
                check_text(bytes)?;
                write_json_string(self.out, bytes);
            }
            _ => self.cell(DataType::Bytes, bytes),
        }
        Ok(())
    }

    fn number(&mut self, kind: &Kind, value: u64) {
        match kind {
            Kind::Enum(declared) => match declared.symbols.get(&(value as i32)) {
                Some(name) => write_json_string(self.out, name.as_bytes()),
                None => write_json_string(self.out, (value as i32).to_string().as_bytes()),
            },
            _ => self.cell(kind.number().map_or(DataType::Int64, Number::data_type), &value.to_le_bytes()),
        }
    }

    /// A number may have more bytes than its type reads.
    fn cell(&mut self, data_type: DataType, bytes: &[u8]) {
        self.cell.values.clear();
        self.cell.values.extend_from_slice(bytes);
        self.cell.offsets.clear();
        self.cell.offsets.extend([0, bytes.len() as u32]);
        write_json(self.out, &cofferdam_sdk::Field::new("", data_type), &self.cell, 0);
    }
}

fn parts_of<'p, 'a>(gathered: &'p [Part<'a>], field: u32) -> &'p [Part<'a>] {
    let from = &gathered[gathered.partition_point(|part| part.field < field)..];
    &from[..from.partition_point(|part| part.field == field)]
}
