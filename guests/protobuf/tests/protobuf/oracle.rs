//! Random messages, and the rows that prost-reflect's reading of them stands for.

use base64::Engine;
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use serde_json::{Value as Json, json};

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    /// Of any length as a varint, and of either sign.
    fn integer(&mut self) -> i64 {
        self.next() as i64 >> self.below(64)
    }

    fn text(&mut self) -> String {
        let length = [0, 1, 1, 5, 150][self.below(5)];
        (0..length).map(|_| ['a', ',', '"', '\n', 'é', '😀'][self.below(6)]).collect()
    }

    pub fn message(&mut self, descriptor: &MessageDescriptor, depth: usize) -> DynamicMessage {
        let mut message = DynamicMessage::new(descriptor.clone());
        if descriptor.name() == "Timestamp" {
            message.set_field_by_number(1, Value::I64(self.below(60) as i64));
            message.set_field_by_number(2, Value::I32((self.below(2) * self.below(1_000_000_000)) as i32));
            return message;
        }
        for field in descriptor.fields() {
            let is_too_deep = depth > 5 && field.kind().as_message().is_some();
            if !field.is_required() && (is_too_deep || self.below(2) == 0) {
                continue;
            }
            let count =
                if field.kind().as_message().is_some() && depth > 0 { self.below(3) } else { self.below(12) };
            let value = match field.kind() {
                Kind::Message(entry) if field.is_map() => {
                    let (key, value) =
                        (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
                    let mut entry =
                        |_| (self.value(&key, depth).into_map_key().unwrap(), self.value(&value, depth));
                    Value::Map((0..count).map(&mut entry).collect())
                }
                kind if field.is_list() => {
                    Value::List((0..count).map(|_| self.value(&kind, depth)).collect())
                }
                kind => self.value(&kind, depth),
            };
            message.set_field(&field, value);
        }
        message
    }

    fn value(&mut self, kind: &Kind, depth: usize) -> Value {
        match kind {
            Kind::Double => Value::F64(self.integer() as i32 as f64 / 8.0),
            Kind::Float => Value::F32(f32::from(self.integer() as i8) / 4.0),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(self.integer() as i32),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(self.integer()),
            Kind::Uint32 | Kind::Fixed32 => Value::U32(self.integer() as u32),
            Kind::Uint64 | Kind::Fixed64 => Value::U64(self.integer() as u64),
            Kind::Bool => Value::Bool(self.below(2) == 1),
            Kind::String => Value::String(self.text()),
            Kind::Bytes => Value::Bytes((0..self.below(5)).map(|_| self.next() as u8).collect()),
            Kind::Enum(_) => Value::EnumNumber([0, 1, -5, 2, 700][self.below(5)]),
            Kind::Message(inner) => Value::Message(self.message(inner, depth + 1)),
        }
    }
}

pub fn row(message: &DynamicMessage) -> Json {
    let descriptor = message.descriptor();
    let own = |number| message.get_field_by_number(number).unwrap().into_owned();
    match descriptor.name() {
        "Timestamp" => {
            let (seconds, nanos) = (own(1).as_i64().unwrap(), own(2).as_i32().unwrap());
            return format!("1970-01-01T00:00:{seconds:02}.{nanos:09}Z").into();
        }
        "Int64Value" | "StringValue" => return value(&own(1), &Kind::Bool),
        _ => {}
    }
    let column = |field: prost_reflect::FieldDescriptor| {
        let has_default = field.field_descriptor_proto().default_value.is_some();
        let is_null = field.supports_presence() && !message.has_field(&field) && !has_default;
        (
            field.name().to_owned(),
            if is_null { Json::Null } else { value(&message.get_field(&field), &field.kind()) },
        )
    };
    descriptor.fields().map(column).collect()
}

fn value(of: &Value, kind: &Kind) -> Json {
    match of {
        Value::Bool(plain) => json!(plain),
        Value::I32(plain) => json!(plain),
        Value::I64(plain) => json!(plain),
        Value::U32(plain) => json!(plain),
        Value::U64(plain) => json!(plain),
        Value::F32(plain) => json!(plain),
        Value::F64(plain) => json!(plain),
        Value::String(plain) => json!(plain),
        Value::Bytes(bytes) => base64::engine::general_purpose::STANDARD.encode(bytes).into(),
        Value::EnumNumber(number) => {
            let symbol = kind.as_enum().unwrap().get_value(*number);
            symbol.map_or(number.to_string(), |symbol| symbol.name().to_owned()).into()
        }
        Value::Message(message) => row(message),
        Value::List(items) => items.iter().map(|item| value(item, kind)).collect(),
        Value::Map(entries) => {
            let values = kind.as_message().unwrap().map_entry_value_field().kind();
            let key = |key: &MapKey| {
                key.as_str().map_or_else(|| value(&key.clone().into(), kind).to_string(), str::to_owned)
            };
            entries.iter().map(|(name, inner)| (key(name), value(inner, &values))).collect()
        }
    }
}
