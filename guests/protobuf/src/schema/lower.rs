//! From linked descriptors to a [`Model`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::{
    Cardinality, DescriptorPool, EnumDescriptor, Kind as Declared, MessageDescriptor, Value,
};

use super::{Enum, Field, Id, Kind, Label, Message, Model, Number, SchemaError, Symbols, WellKnown};
use crate::wire::GROUP;

pub fn lower(pool: &DescriptorPool, roots: &[String], is_from_text: bool) -> Result<Model, SchemaError> {
    let names = Names {
        messages: pool
            .all_messages()
            .zip(0..)
            .map(|(message, id)| (message.full_name().to_owned(), id))
            .collect(),
        enums: pool
            .all_enums()
            .map(|symbols| (symbols.full_name().to_owned(), lower_enum(&symbols)))
            .collect(),
    };
    let mut messages =
        pool.all_messages().map(|message| names.message(&message)).collect::<Result<Vec<_>, _>>()?;
    let mut top_level = Vec::new();
    for (id, message) in pool.all_messages().enumerate() {
        match message.parent_message() {
            Some(parent) => messages[names.messages[parent.full_name()]].nested.push(id),
            None if roots.iter().any(|root| root == message.parent_file().name()) => top_level.push(id),
            None => {}
        }
    }
    Ok(Model { messages, by_name: names.messages, top_level, is_from_text })
}

fn lower_enum(declared: &EnumDescriptor) -> Rc<Enum> {
    let (mut symbols, mut numbers) = (Symbols::new(), HashMap::new());
    for value in &declared.enum_descriptor_proto().value {
        symbols.entry(value.number()).or_insert_with(|| value.name().to_owned());
        numbers.insert(value.name().to_owned(), value.number());
    }
    Rc::new(Enum { name: declared.full_name().to_owned(), symbols: symbols.into(), numbers })
}

struct Names {
    messages: HashMap<String, Id>,
    enums: HashMap<String, Rc<Enum>>,
}

/// Fields and extensions have the same methods, but share no trait.
macro_rules! lower_field {
    ($names:expr, $declared:expr) => {{
        let (kind, proto): (_, &FieldDescriptorProto) =
            ($names.kind($declared.kind()), $declared.field_descriptor_proto());
        Field {
            name: proto.name().to_owned(),
            number: $declared.number(),
            label: match $declared.cardinality() {
                Cardinality::Repeated => Label::Repeated,
                Cardinality::Required => Label::Required,
                Cardinality::Optional if $declared.supports_presence() => Label::Optional,
                Cardinality::Optional => Label::Implicit,
            },
            wire: if $declared.is_group() { GROUP } else { kind.wire() },
            is_packed: $declared.is_packed(),
            oneof: None,
            default: proto.default_value.as_ref().and_then(|_| default_bytes($declared.default_value())),
            kind,
        }
    }};
}

impl Names {
    fn message(&self, declared: &MessageDescriptor) -> Result<Message, SchemaError> {
        let name = declared.full_name().to_owned();
        let mut own: Vec<_> = declared.fields().collect();
        own.sort_by_key(|field| field.path().last().copied());
        let mut fields = Vec::new();
        for declared in own {
            let (field, proto) = (lower_field!(self, declared), declared.field_descriptor_proto());
            let oneof =
                proto.oneof_index.filter(|_| field.label == Label::Optional && !proto.proto3_optional());
            fields.push(Field { oneof: oneof.map(|index| index as usize), ..field });
        }
        let mut taken: HashSet<String> = fields.iter().map(|field| field.name.clone()).collect();
        for extension in declared.extensions() {
            let mut field = lower_field!(self, extension);
            if !taken.insert(field.name.clone()) {
                field.name = format!("[{}]", extension.full_name());
                taken.insert(field.name.clone());
            }
            fields.push(field);
        }
        let by_number: BTreeMap<u32, usize> =
            fields.iter().zip(0..).map(|(field, at)| (field.number, at)).collect();
        if by_number.len() != fields.len() || taken.len() != fields.len() {
            return Err(SchemaError(format!("two extensions of `{name}` have the same number or name")));
        }
        let is_map_entry = declared.is_map_entry();
        if is_map_entry {
            if !is_entry(&fields) {
                return Err(SchemaError(format!("the map entry `{name}` is not a key and a value")));
            }
            // A key or a value that is left out is zero in proto2 too.
            fields.iter_mut().for_each(|field| field.label = Label::Implicit);
        }
        let well_known = WellKnown::recognise(&name, &fields).filter(|_| !is_map_entry);
        Ok(Message { name, fields, by_number, nested: Vec::new(), is_map_entry, well_known })
    }

    fn kind(&self, declared: Declared) -> Kind {
        Kind::Number(match declared {
            Declared::Message(message) => return Kind::Message(self.messages[message.full_name()]),
            Declared::Enum(symbols) => return Kind::Enum(self.enums[symbols.full_name()].clone()),
            Declared::String => return Kind::String,
            Declared::Bytes => return Kind::Bytes,
            Declared::Double => Number::Double,
            Declared::Float => Number::Float,
            Declared::Int32 => Number::Int32,
            Declared::Int64 => Number::Int64,
            Declared::Uint32 => Number::Uint32,
            Declared::Uint64 => Number::Uint64,
            Declared::Sint32 => Number::Sint32,
            Declared::Sint64 => Number::Sint64,
            Declared::Fixed32 => Number::Fixed32,
            Declared::Fixed64 => Number::Fixed64,
            Declared::Sfixed32 => Number::Sfixed32,
            Declared::Sfixed64 => Number::Sfixed64,
            Declared::Bool => Number::Bool,
        })
    }
}

fn is_entry(fields: &[Field]) -> bool {
    let [key, value] = fields else { return false };
    let is_plain =
        |field: &Field| field.label != Label::Repeated && field.oneof.is_none() && field.default.is_none();
    let can_be_key = match key.kind {
        Kind::Number(number) => !matches!(number, Number::Float | Number::Double),
        Kind::String => true,
        _ => false,
    };
    (key.number, value.number) == (1, 2) && can_be_key && is_plain(key) && is_plain(value)
}

fn default_bytes(value: Value) -> Option<Rc<[u8]>> {
    let bits = match value {
        Value::String(text) => return Some(text.as_bytes().into()),
        Value::Bytes(bytes) => return Some(bytes.as_ref().into()),
        Value::Bool(value) => value.into(),
        Value::I32(value) | Value::EnumNumber(value) => value as u64,
        Value::I64(value) => value as u64,
        Value::U32(value) => value.into(),
        Value::U64(value) => value,
        Value::F32(value) => value.to_bits().into(),
        Value::F64(value) => value.to_bits(),
        Value::Message(_) | Value::List(_) | Value::Map(_) => return None,
    };
    Some(bits.to_le_bytes().into())
}
