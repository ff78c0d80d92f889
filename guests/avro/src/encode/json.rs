//! Writes a record that a column holds as JSON, spelled as rows are printed. This is the way back
//! for the deep levels of a recursive schema.

use std::collections::HashMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_sdk::{I256, TimeUnit};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::value::{Misfit, Number, Width, Written, is_not};
use crate::convert::{parse_uuid, rescale};
use crate::schema::rows::{DURATION_PARTS, column_names};
use crate::schema::{AvroSchema, Id, Logical, MAX_VALUE_DEPTH, RecordField, Type};
use crate::wire::{write_bytes, write_long};

pub fn write(out: &mut Vec<u8>, schema: &AvroSchema, id: Id, json: &[u8]) -> Written {
    let json: &RawValue = serde_json::from_slice(json).map_err(Misfit::new)?;
    JsonWriter { out, schema }.value(id, json.get(), 0)
}

/// Values stay text until their type is known, so that no number passes through a float.
struct JsonWriter<'a> {
    out: &'a mut Vec<u8>,
    schema: &'a AvroSchema,
}

impl JsonWriter<'_> {
    fn value(&mut self, id: Id, json: &str, depth: usize) -> Written {
        if depth > MAX_VALUE_DEPTH {
            return Err(Misfit::new(format!("it is nested over {MAX_VALUE_DEPTH} deep")));
        }
        let schema = self.schema;
        let wrong = || is_not(json.as_bytes(), &format!("a value of {}", schema.describe(id)));
        match &schema[id].kind {
            Type::Record { fields, .. } => self.record(fields, members(json).ok_or_else(wrong)?, depth),
            Type::Array(items) => {
                let entries: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| wrong())?;
                self.entries(*items, entries.into_iter().map(|item| (None, item)).collect(), depth)
            }
            Type::Map(values) => {
                let entries = members(json).ok_or_else(wrong)?.into_iter();
                self.entries(*values, entries.map(|(key, value)| (Some(key), value)).collect(), depth)
            }
            Type::Union(branches) => {
                let (branch, json) = self.branch(id, json).ok_or_else(wrong)?;
                write_long(self.out, branches.iter().position(|&id| id == branch).ok_or_else(wrong)? as i64);
                self.value(branch, json, depth + 1)
            }
            _ => self.leaf(id, json).ok_or_else(wrong),
        }
    }

    fn record(&mut self, fields: &[RecordField], members: Vec<(String, &RawValue)>, depth: usize) -> Written {
        let given = members.len();
        let mut members: HashMap<_, _> = members.into_iter().collect();
        if members.len() < given {
            return Err(Misfit::new("a key stands twice in one object"));
        }
        for (field, name) in fields.iter().zip(column_names(fields)) {
            match members.remove(name) {
                Some(json) => {
                    self.value(field.node, json.get(), depth + 1).map_err(|misfit| misfit.within(name))?
                }
                None => {
                    let default = self.schema.default_datum(field).and_then(Result::ok);
                    self.out.extend(default.ok_or_else(|| Misfit::new("it is missing").within(name))?);
                }
            }
        }
        members
            .keys()
            .min()
            .map_or(Ok(()), |extra| Err(Misfit::new("the schema has no such field").within(extra)))
    }

    fn entries(&mut self, id: Id, entries: Vec<(Option<String>, &RawValue)>, depth: usize) -> Written {
        if !entries.is_empty() {
            write_long(self.out, entries.len() as i64);
        }
        for (key, json) in entries {
            key.inspect(|key| write_bytes(self.out, key.as_bytes()));
            self.value(id, json.get(), depth + 1)?;
        }
        self.out.push(0);
        Ok(())
    }

    fn branch<'j>(&self, union: Id, json: &'j str) -> Option<(Id, &'j str)> {
        if json == "null" {
            return Some((
                self.schema.branches(union).into_iter().find(|&id| self.schema[id].is_null())?,
                json,
            ));
        }
        let (values, _) = self.schema.value_branches(union);
        if let [only] = *values.as_slice() {
            return Some((only, json));
        }
        let mut present = members(json)?.into_iter().filter(|(_, value)| value.get() != "null");
        let (name, value) = present.next().filter(|_| present.next().is_none())?;
        let index = self.schema.branch_names(&values).iter().position(|candidate| *candidate == name)?;
        Some((values[index], value.get()))
    }

    fn leaf(&mut self, id: Id, json: &str) -> Option<()> {
        let (node, out) = (&self.schema[id], &mut *self.out);
        let text = || serde_json::from_str::<String>(json).ok();
        let float = || text().filter(|text| matches!(&**text, "NaN" | "Infinity" | "-Infinity"));
        match (&node.kind, node.logical) {
            (kind, Some(Logical::Decimal { precision, scale })) => {
                let width =
                    if let Type::Fixed { size, .. } = kind { Width::Exactly(*size) } else { Width::Shortest };
                Number::Decimal(I256::new(10).pow(precision.into()), width)
                    .write(out, scaled(json, scale.into())?)?;
            }
            (Type::String, Some(Logical::Uuid)) => {
                write_bytes(out, text().filter(|text| parse_uuid(text.as_bytes()).is_some())?.as_bytes());
            }
            (_, Some(Logical::Uuid)) => out.extend(parse_uuid(text()?.as_bytes())?),
            (_, Some(Logical::Date)) => Number::Int.write(out, days(&text()?)?.into())?,
            (_, Some(Logical::Time(unit))) => write_long(out, time_of_day(&text()?, unit)?),
            (_, Some(Logical::Timestamp(unit))) => write_long(out, ticks(text()?.strip_suffix('Z')?, unit)?),
            (_, Some(Logical::LocalTimestamp(unit))) => write_long(out, ticks(&text()?, unit)?),
            (_, Some(Logical::Duration)) => {
                let parts = members(json).filter(|parts| parts.len() == DURATION_PARTS.len())?;
                for name in DURATION_PARTS {
                    let (_, part) = parts.iter().find(|(key, _)| key == name)?;
                    out.extend(part.get().parse::<u32>().ok()?.to_le_bytes());
                }
            }
            (Type::Null, _) if json == "null" => {}
            (Type::Boolean, _) => out.push(json.parse::<bool>().ok()?.into()),
            (Type::Int, _) => write_long(out, json.parse::<i32>().ok()?.into()),
            (Type::Long, _) => write_long(out, json.parse().ok()?),
            (Type::Float, _) => {
                let finite = || json.parse::<f32>().ok().filter(|number| number.is_finite());
                out.extend(float().map_or_else(finite, |name| name.parse().ok())?.to_le_bytes());
            }
            (Type::Double, _) => {
                let finite = || json.parse::<f64>().ok().filter(|number| number.is_finite());
                out.extend(float().map_or_else(finite, |name| name.parse().ok())?.to_le_bytes());
            }
            (Type::String, _) => write_bytes(out, text()?.as_bytes()),
            (Type::Bytes, _) => write_bytes(out, &BASE64.decode(text()?).ok()?),
            (Type::Fixed { size, .. }, _) => {
                out.extend(BASE64.decode(text()?).ok().filter(|bytes| bytes.len() == *size)?);
            }
            (Type::Enum { symbols, .. }, _) => {
                let symbol = text()?;
                write_long(out, symbols.iter().position(|candidate| *candidate == symbol)? as i64);
            }
            _ => return None,
        }
        Some(())
    }
}

/// An object's members in their order, repeated keys too.
fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    serde_json::Deserializer::from_str(json).deserialize_map(Members).ok()
}

/// A decimal number times ten to the power `scale`, if that is whole.
fn scaled(number: &str, scale: u32) -> Option<I256> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    rescale(format!("{whole}{fraction}").parse().ok()?, scale as i32 - i32::try_from(fraction.len()).ok()?)
}

fn ticks(timestamp: &str, unit: TimeUnit) -> Option<i64> {
    let (date, time) = timestamp.split_once('T')?;
    let midnight = i128::from(days(date)?) * 86_400 * i128::from(unit.per_second());
    (midnight + i128::from(time_of_day(time, unit)?)).try_into().ok()
}

fn time_of_day(time: &str, unit: TimeUnit) -> Option<i64> {
    let mut parts = time.splitn(3, ':');
    let mut part = |limit| parts.next()?.parse::<u8>().ok().filter(|&part| part < limit).map(i64::from);
    let minutes = part(24)? * 60 + part(60)?;
    let minute = 60 * unit.per_second();
    let rest = i64::try_from(scaled(parts.next()?, unit.digits())?).ok()?;
    (0..minute).contains(&rest).then(|| minutes * minute + rest)
}

/// Calendar crates stop at some year, and every timestamp that prints must read back.
fn days(date: &str) -> Option<i64> {
    let mut parts = date.rsplitn(3, '-').map(|part| part.parse::<i32>().ok().map(i64::from));
    let (day, month, year) = (parts.next()??, parts.next()??, parts.next()??);
    // Years are counted from March, which puts the leap day last.
    let first_of = |month: i64| {
        let (year, month) = (year + (month - 3).div_euclid(12), (month - 3).rem_euclid(12));
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * month + 2) / 5 - 719_468
    };
    let days = first_of(month) + day - 1;
    ((1..=12).contains(&month) && day >= 1 && days < first_of(month + 1)).then_some(days)
}
