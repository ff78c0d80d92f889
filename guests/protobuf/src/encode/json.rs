//! Writes a message from JSON that is spelled as the decoder prints it.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_sdk::TimeUnit;
use cofferdam_spelling::quote::quote;
use cofferdam_spelling::{DecimalFormat, Temporal, TemporalFormat};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::leaf::{Datum, Leaf};
use crate::schema::{Field, Id, Kind, Label, Model, Number, WellKnown};
use crate::wire::{self, DELIMITED, GROUP, MAX_DEPTH};

type Written = Result<(), String>;

/// Values are passed around as their text, which keeps numbers exact.
pub struct JsonWriter<'a> {
    pub model: &'a Model,
    /// Whether a null may become zero or empty.
    pub omits_nulls: bool,
}

impl JsonWriter<'_> {
    pub fn document(&self, out: &mut Vec<u8>, id: Id, json: &[u8]) -> Written {
        self.message(out, id, str::from_utf8(json).map_err(|error| error.to_string())?.trim(), 1)
    }

    fn message(&self, out: &mut Vec<u8>, id: Id, json: &str, depth: usize) -> Written {
        if depth > MAX_DEPTH {
            return Err(wire::Damage::TooDeep.to_string());
        }
        let message = &self.model[id];
        match message.well_known {
            Some(WellKnown::Wrapper | WellKnown::Collection) => {
                self.field(out, &message.fields[0], json, depth)
            }
            Some(WellKnown::Value) => {
                let (member, json) = match json.as_bytes() {
                    [b'n', ..] => (0, "0"),
                    [b'"', ..] => (2, json),
                    [b't' | b'f', ..] => (3, json),
                    [b'{', ..] => (4, json),
                    [b'[', ..] => (5, json),
                    _ => (1, json),
                };
                self.value(out, &message.fields[member], json, depth)
            }
            _ => self.object(out, id, json, depth),
        }
    }

    fn object(&self, out: &mut Vec<u8>, id: Id, json: &str, depth: usize) -> Written {
        let (message, mut members) = (&self.model[id], members(json)?);
        members.sort_by(|one, other| one.0.cmp(&other.0));
        let (mut used, mut oneofs) = (vec![false; members.len()], HashSet::new());
        for field in &message.fields {
            let found = members.binary_search_by(|(name, _)| name.cmp(&field.name)).ok();
            match found.inspect(|&index| used[index] = true).map_or("null", |index| members[index].1) {
                "null" if field.label == Label::Required => {
                    return Err(format!("the JSON lacks the required field `{}`", field.name));
                }
                "null" if found.is_some() && field.label != Label::Optional && !self.omits_nulls => {
                    return Err(format!(
                        "the JSON has null for `{}`, which that field would turn into zero or empty; \
                         `nulls: omit` allows that",
                        field.name
                    ));
                }
                "null" => {}
                _ if field.oneof.is_some_and(|oneof| !oneofs.insert(oneof)) => {
                    return Err(format!("the JSON gives `{}` and another member of its oneof", field.name));
                }
                value => self.field(out, field, value, depth)?,
            }
        }
        match members.iter().zip(used).find(|(_, used)| !used) {
            Some(((name, _), _)) => {
                Err(format!("`{}` has no field for the JSON key {}", message.name, quote(name.as_bytes())))
            }
            None => Ok(()),
        }
    }

    fn field(&self, out: &mut Vec<u8>, field: &Field, json: &str, depth: usize) -> Written {
        if let Some(entry) = self.model.entry_of(field) {
            let (key, value) = (&self.model[entry].fields[0], &self.model[entry].fields[1]);
            return members(json)?.into_iter().try_for_each(|(name, json)| {
                let name =
                    if matches!(key.kind, Kind::String) { serde_json::json!(name).to_string() } else { name };
                wire::write_nested(out, field.number, field.wire, |out| {
                    self.value(out, key, &name, depth + 1)?;
                    self.value(out, value, json, depth + 1)
                })
            });
        }
        if field.label != Label::Repeated {
            return self.value(out, field, json, depth);
        }
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| is_not(json, "an array"))?;
        match Leaf::of(self.model, &field.kind).filter(|_| field.is_packed && !items.is_empty()) {
            Some(leaf) => wire::write_nested(out, field.number, DELIMITED, |out| {
                items.iter().try_for_each(|item| write_leaf(out, &leaf, item.get()))
            }),
            None => items.iter().try_for_each(|item| self.value(out, field, item.get(), depth)),
        }
    }

    fn value(&self, out: &mut Vec<u8>, field: &Field, json: &str, depth: usize) -> Written {
        match (Leaf::of(self.model, &field.kind).filter(|_| field.wire != GROUP), &field.kind) {
            (Some(leaf), _) => {
                wire::write_tag(out, field.number, field.wire);
                write_leaf(out, &leaf, json)
            }
            (None, &Kind::Message(id)) => wire::write_nested(out, field.number, field.wire, |out| {
                self.message(out, id, json, depth + 1)
            }),
            (None, _) => unreachable!("every kind but a message is a leaf"),
        }
    }
}

fn is_not(json: &str, wanted: &str) -> String {
    format!("the JSON {} is not {wanted}", quote(json.as_bytes()))
}

fn write_leaf(out: &mut Vec<u8>, leaf: &Leaf, json: &str) -> Written {
    let string = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten();
    let temporal =
        |temporal, text: &str| TemporalFormat::new(temporal, None).ok()?.parse(text.as_bytes()).ok();
    let bytes;
    let datum = match (leaf, string.as_deref()) {
        (Leaf::Number(Number::Bool), None) => json.parse().ok().map(Datum::Bool),
        (Leaf::Number(Number::Float), _) => float(json).map(Datum::Float),
        (Leaf::Number(Number::Double), _) => float(json).map(Datum::Double),
        // One spelling for each number keeps the keys of a map distinct.
        (Leaf::Number(_) | Leaf::Enum(_), None) => {
            json.parse().ok().filter(|number: &i128| number.to_string() == json).map(Datum::Integer)
        }
        (Leaf::Duration, None) => {
            let seconds = DecimalFormat { precision: 21, scale: 9, implied_point: false, mark: b'.' };
            seconds.parse(json.as_bytes()).ok().map(|nanos| Datum::Decimal(nanos, 9))
        }
        (Leaf::Decimal, text) => Some(Datum::Text(text.unwrap_or(json).as_bytes())),
        (Leaf::String | Leaf::Enum(_), Some(text)) => Some(Datum::Text(text.as_bytes())),
        (Leaf::Bytes, Some(text)) => {
            bytes = BASE64.decode(text);
            bytes.as_deref().ok().map(Datum::Bytes)
        }
        (Leaf::Timestamp, Some(text)) => [TimeUnit::Nano, TimeUnit::Micro]
            .into_iter()
            .find_map(|unit| Some(Datum::Instant(temporal(Temporal::Instant(unit), text)?, unit))),
        (Leaf::Date, Some(text)) => temporal(Temporal::Date, text).map(Datum::Days),
        (Leaf::TimeOfDay, Some(text)) => {
            temporal(Temporal::Time(TimeUnit::Nano), text).map(|nanos| Datum::Time(nanos, TimeUnit::Nano))
        }
        _ => None,
    };
    datum
        .and_then(|datum| leaf.write(out, datum))
        .ok_or_else(|| leaf.refusal(string.as_deref().unwrap_or(json).as_bytes()))
}

/// `None` if the float has fewer digits than the text, as a double has for 9007199254740993.
fn float<F: std::str::FromStr + std::fmt::LowerExp>(json: &str) -> Option<F> {
    if let "\"NaN\"" | "\"Infinity\"" | "\"-Infinity\"" = json {
        return json.trim_matches('"').parse().ok();
    }
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let (value, given): (F, _) = (json.parse().ok()?, digits(json));
    // No double has more digits than this.
    let places = given.len().clamp(1, 800) - 1;
    (digits(&format!("{value:e}")) == given || digits(&format!("{value:.places$e}")) == given)
        .then_some(value)
}

/// An object's keys, which must be distinct, and the text of their values.
fn members(json: &str) -> Result<Vec<(String, &str)>, String> {
    let Members(members) = serde_json::from_str(json).map_err(|_| is_not(json, "an object"))?;
    let mut seen = HashSet::new();
    if let Some((name, _)) = members.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(format!("the JSON has the key {} twice", quote(name.as_bytes())));
    }
    Ok(members)
}

struct Members<'a>(Vec<(String, &'a str)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &'de RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}
