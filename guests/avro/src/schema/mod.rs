//! Avro schemas, as a graph in which a named type is one node however often it is used.

pub mod compare;
mod default;
mod parse;
mod print;
pub mod rows;

use std::collections::{HashMap, HashSet};
use std::ops::Index;

use cofferdam_sdk::host::Registered;
use cofferdam_sdk::{Error, OptionFile, TimeUnit};
use serde_json::{Map, Value};

/// The field attribute that holds a column's name, where that is not a valid Avro name.
pub const COLUMN_ATTRIBUTE: &str = "cofferdam.column";

/// How deep the records, unions, arrays and maps of one value may nest. It keeps the stack small.
pub const MAX_VALUE_DEPTH: usize = 512;

/// A schema that cannot be used, or two that do not fit each other.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{reason}", if path.is_empty() { String::new() } else { format!("field `{path}`: ") })]
pub struct SchemaError {
    path: String,
    reason: String,
}

impl SchemaError {
    pub fn new(reason: impl ToString) -> Self {
        Self { path: String::new(), reason: reason.to_string() }
    }

    pub fn within(self, field: &str) -> Self {
        let path = if self.path.is_empty() { field.to_owned() } else { format!("{field}.{}", self.path) };
        Self { path, ..self }
    }
}

/// A node's place in its schema.
pub type Id = usize;

/// All that a JSON object holds beside the structure: docs, aliases, defaults and custom keys.
pub type Attributes = Map<String, Value>;

#[derive(Debug, Clone, Default)]
pub struct AvroSchema {
    nodes: Vec<Node>,
    pub root: Id,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub kind: Type,
    /// Only a logical type that is known, and valid on this type.
    pub logical: Option<Logical>,
    pub attributes: Attributes,
    /// Whether its values take no bytes, so that input of any length can claim any number of them.
    pub weightless: bool,
}

/// Names are full names.
#[derive(Debug, Clone)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed { name: String, size: usize },
    Enum { name: String, symbols: Vec<String> },
    Record { name: String, fields: Vec<RecordField> },
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    Decimal { precision: u8, scale: u8 },
    Uuid,
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    LocalTimestamp(TimeUnit),
    Duration,
}

#[derive(Debug, Clone)]
pub struct RecordField {
    pub name: String,
    pub node: Id,
    pub attributes: Attributes,
}

impl AvroSchema {
    /// Errors name the option that gave the file.
    pub fn from_option(option: &str, file: &OptionFile) -> Result<Self, Error> {
        let text = file.text().map_err(|reason| Error::bad_option(option, reason))?;
        Self::parse(&text, &[]).map_err(|error| {
            Error::bad_option(option, format!("{} is not an Avro schema: {error}", file.path))
        })
    }

    pub fn from_registry(registered: &Registered) -> Result<Self, SchemaError> {
        let Registered { id, format, text, references } = registered;
        if format != "AVRO" {
            return Err(SchemaError::new(format!("the registry's schema {id} is {format}, not Avro")));
        }
        Self::parse(text, references)
            .map_err(|error| SchemaError::new(format!("the registry's schema {id} is not valid: {error}")))
    }

    pub fn add(&mut self, kind: Type, attributes: Attributes) -> Id {
        let id = self.reserve();
        self.define(id, kind, attributes);
        id
    }

    /// A place for a record that its own fields may refer to.
    pub fn reserve(&mut self) -> Id {
        let kind = Type::Record { name: String::new(), fields: Vec::new() };
        self.nodes.push(Node { kind, logical: None, attributes: Map::new(), weightless: false });
        self.nodes.len() - 1
    }

    pub fn define(&mut self, id: Id, kind: Type, attributes: Attributes) {
        let weightless = match &kind {
            Type::Null | Type::Fixed { size: 0, .. } => true,
            Type::Record { fields, .. } => fields.iter().all(|field| self[field.node].weightless),
            _ => false,
        };
        let logical = parse::logical(&kind, &attributes);
        self.nodes[id] = Node { kind, logical, attributes, weightless };
    }

    /// A union's branches, or any other type alone.
    pub fn branches(&self, id: Id) -> Vec<Id> {
        match &self[id].kind {
            Type::Union(branches) => branches.clone(),
            _ => vec![id],
        }
    }

    /// The branches but `null`, and whether that is among them.
    pub fn value_branches(&self, id: Id) -> (Vec<Id>, bool) {
        let (nulls, values): (Vec<Id>, _) = self.branches(id).iter().partition(|&&id| self[id].is_null());
        (values, !nulls.is_empty())
    }

    /// A short form for messages, such as `[null, timestamp-micros]`.
    pub fn describe(&self, id: Id) -> String {
        let node = &self[id];
        match (&node.kind, node.logical) {
            (_, Some(Logical::Decimal { precision, scale })) => format!("decimal({precision},{scale})"),
            (_, Some(_)) => node.attributes["logicalType"].as_str().unwrap_or_default().to_owned(),
            (Type::Union(branches), _) => {
                format!("[{}]", branches.iter().map(|&id| self.describe(id)).collect::<Vec<_>>().join(", "))
            }
            (Type::Fixed { name, size }, _) => format!("fixed({size}) {name}"),
            (kind, _) => {
                kind.name().map_or(kind.keyword().into(), |name| format!("{} {name}", kind.keyword()))
            }
        }
    }
}

impl Index<Id> for AvroSchema {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.kind, Type::Null)
    }

    /// Whether one of its aliases stands for this full name. Namespaces are ignored, as in resolution.
    pub fn has_alias(&self, name: &str) -> bool {
        aliases(&self.attributes).any(|alias| split_name(alias).1 == split_name(name).1)
    }
}

impl Type {
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Fixed { .. } => "fixed",
            Self::Enum { .. } => "enum",
            Self::Record { .. } => "record",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
        }
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Fixed { name, .. } | Self::Enum { name, .. } | Self::Record { name, .. } => Some(name),
            _ => None,
        }
    }

    /// What tells it from the other branches of a union.
    pub fn label(&self) -> &str {
        self.name().unwrap_or(self.keyword())
    }
}

impl RecordField {
    pub fn default(&self) -> Option<&Value> {
        self.attributes.get("default")
    }

    pub fn has_alias(&self, name: &str) -> bool {
        aliases(&self.attributes).any(|alias| alias == name)
    }

    pub fn column_name(&self) -> &str {
        self.attributes.get(COLUMN_ATTRIBUTE).and_then(Value::as_str).unwrap_or(&self.name)
    }
}

/// For each of `new`, its place in `old`: by name, else by an alias that no field has as its name.
pub fn pair_fields(old: &[RecordField], new: &[RecordField]) -> Vec<Option<usize>> {
    let mut unclaimed: HashMap<&str, usize> =
        old.iter().enumerate().map(|(index, field)| (field.name.as_str(), index)).collect();
    let mut pairs: Vec<_> = new.iter().map(|field| unclaimed.remove(field.name.as_str())).collect();
    for (pair, field) in pairs.iter_mut().zip(new).filter(|(pair, _)| pair.is_none()) {
        *pair = aliases(&field.attributes).find_map(|alias| unclaimed.remove(alias));
    }
    pairs
}

pub fn aliases(attributes: &Attributes) -> impl Iterator<Item = &str> {
    attributes.get("aliases").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// A full name's namespace, which may be empty, and the rest.
pub fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}

/// Takes `wanted`, or else the first of `wanted_2`, `wanted_3`... that is free.
pub fn claim_name(taken: &mut HashSet<String>, wanted: &str) -> String {
    let mut name = wanted.to_owned();
    let mut attempt = 1;
    while !taken.insert(name.clone()) {
        attempt += 1;
        name = format!("{wanted}_{attempt}");
    }
    name
}
