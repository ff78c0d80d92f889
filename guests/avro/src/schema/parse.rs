//! From JSON to a schema.
//!
//! `apache-avro`'s parser does not serve here: it drops the attributes of primitive types, refuses
//! names and defaults that other writers put into real files, and brings a regex engine and big
//! numbers into the component. This one refuses only what leaves the bytes' meaning in doubt.

use std::collections::{HashMap, HashSet};

use cofferdam_sdk::{DataType, TimeUnit};
use serde_json::{Map, Value};

use super::{Attributes, AvroSchema, Id, Logical, RecordField, SchemaError, Type, split_name};

/// Bounds every walk over a schema, through named types too.
const MAX_HEIGHT: usize = 128;
const MAX_FIXED_SIZE: u64 = 1 << 24;

type Parsed<T> = Result<T, SchemaError>;

impl AvroSchema {
    /// `references` are the names and texts of schemas that define types for this one.
    pub fn parse(text: &str, references: &[(String, String)]) -> Parsed<Self> {
        let mut parser = Parser::default();
        for (name, text) in references {
            let blame = |error| SchemaError::new(format!("in its reference `{name}`: {error}"));
            parser.document(text).map_err(blame)?;
        }
        parser.schema.root = parser.document(text)?;
        Ok(parser.schema)
    }
}

#[derive(Default)]
struct Parser {
    schema: AvroSchema,
    named: HashMap<String, Id>,
    /// Named types of the current document. Another document may define one of them again.
    defined_here: HashSet<String>,
    heights: HashMap<Id, usize>,
}

impl Parser {
    fn document(&mut self, text: &str) -> Parsed<Id> {
        self.defined_here.clear();
        self.node(&serde_json::from_str(text).map_err(SchemaError::new)?, "")
    }

    fn node(&mut self, json: &Value, namespace: &str) -> Parsed<Id> {
        match json {
            Value::String(name) => self.by_name(name, namespace, Map::new()),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(object) => self.object(object, namespace),
            other => Err(SchemaError::new(format!("`{other}` is not a type"))),
        }
    }

    fn by_name(&mut self, name: &str, namespace: &str, attributes: Attributes) -> Parsed<Id> {
        use Type::{Boolean, Bytes, Double, Float, Int, Long, Null, String};
        let primitives = [Null, Boolean, Int, Long, Float, Double, Bytes, String];
        if let Some(kind) = primitives.into_iter().find(|kind| kind.keyword() == name) {
            return Ok(self.schema.add(kind, attributes));
        }
        let found = self.named.get(&qualify(name, namespace)).or_else(|| self.named.get(name));
        found.copied().ok_or_else(|| SchemaError::new(format!("the type `{name}` is not defined")))
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Parsed<Id> {
        let branches = branches.iter().map(|json| self.node(json, namespace)).collect::<Parsed<Vec<_>>>()?;
        if branches.iter().any(|&id| matches!(self.schema[id].kind, Type::Union(_))) {
            return Err(SchemaError::new("a union holds another union"));
        }
        let id = self.schema.add(Type::Union(branches.clone()), Map::new());
        self.measure(id, branches)
    }

    fn object(&mut self, object: &Attributes, namespace: &str) -> Parsed<Id> {
        let keyword = match require(object, "type")? {
            Value::String(keyword) => keyword.as_str(),
            wrapped => return self.node(wrapped, namespace),
        };
        let (key, wrap): (_, fn(Id) -> Type) = match keyword {
            "record" | "error" | "enum" | "fixed" => return self.named_type(keyword, object, namespace),
            "array" => ("items", Type::Array),
            "map" => ("values", Type::Map),
            name => return self.by_name(name, namespace, without(object, &["type"])),
        };
        let inner = self.node(require(object, key)?, namespace)?;
        let id = self.schema.add(wrap(inner), without(object, &["type", key]));
        self.measure(id, [inner])
    }

    fn named_type(&mut self, keyword: &str, object: &Attributes, namespace: &str) -> Parsed<Id> {
        let namespace = object.get("namespace").and_then(Value::as_str).unwrap_or(namespace);
        let name = qualify(require_text(object, "name")?, namespace);
        if !self.defined_here.insert(name.clone()) {
            return Err(SchemaError::new(format!("the type `{name}` is defined twice")));
        }
        let id = self.schema.reserve();
        self.named.insert(name.clone(), id);
        let mut inner = Vec::new();
        let (key, kind) = match keyword {
            "fixed" => {
                let size = whole_number(require(object, "size")?).filter(|&size| size <= MAX_FIXED_SIZE);
                let size = size.ok_or_else(|| {
                    SchemaError::new(format!("the size of `{name}` must be from 0 to {MAX_FIXED_SIZE}"))
                })?;
                ("size", Type::Fixed { name, size: size as usize })
            }
            "enum" => {
                let symbols = require_list(object, "symbols")?.iter().map(|symbol| symbol.as_str());
                let symbols: Option<Vec<_>> = symbols.map(|symbol| symbol.map(str::to_owned)).collect();
                let symbols = symbols.ok_or_else(|| SchemaError::new("an enum's symbols must be strings"))?;
                refuse_repeats(symbols.iter(), "symbol", &name)?;
                ("symbols", Type::Enum { name, symbols })
            }
            _ => {
                let fields = require_list(object, "fields")?.iter();
                let fields = fields.map(|json| self.field(json, split_name(&name).0));
                let fields = fields.collect::<Parsed<Vec<_>>>()?;
                refuse_repeats(fields.iter().map(|field| &field.name), "field", &name)?;
                inner.extend(fields.iter().map(|field| field.node));
                ("fields", Type::Record { name, fields })
            }
        };
        self.schema.define(id, kind, without(object, &["type", "name", "namespace", key]));
        self.measure(id, inner)
    }

    fn field(&mut self, json: &Value, namespace: &str) -> Parsed<RecordField> {
        let object = json.as_object().ok_or_else(|| SchemaError::new("a field must be an object"))?;
        let name = require_text(object, "name")?;
        let node = require(object, "type").and_then(|json| self.node(json, namespace));
        let node = node.map_err(|error| error.within(name))?;
        Ok(RecordField { name: name.to_owned(), node, attributes: without(object, &["name", "type"]) })
    }

    fn measure(&mut self, id: Id, inner: impl IntoIterator<Item = Id>) -> Parsed<Id> {
        let height = 1 + inner.into_iter().filter_map(|id| self.heights.get(&id)).max().unwrap_or(&0);
        if height > MAX_HEIGHT {
            return Err(SchemaError::new(format!("types are nested over {MAX_HEIGHT} deep")));
        }
        self.heights.insert(id, height);
        Ok(id)
    }
}

/// The specification has a reader ignore a logical type that is unknown or invalid.
pub(super) fn logical(kind: &Type, attributes: &Attributes) -> Option<Logical> {
    use TimeUnit::{Micro, Milli, Nano};
    Some(match (attributes.get("logicalType")?.as_str()?, kind) {
        ("decimal", Type::Bytes) => decimal(attributes, u64::MAX)?,
        ("decimal", Type::Fixed { size: size @ 1.., .. }) => {
            decimal(attributes, ((8 * size - 1) as f64 * std::f64::consts::LOG10_2) as u64)?
        }
        ("uuid", Type::String | Type::Fixed { size: 16, .. }) => Logical::Uuid,
        ("date", Type::Int) => Logical::Date,
        ("time-millis", Type::Int) => Logical::Time(Milli),
        ("time-micros", Type::Long) => Logical::Time(Micro),
        ("time-nanos", Type::Long) => Logical::Time(Nano),
        ("timestamp-millis", Type::Long) => Logical::Timestamp(Milli),
        ("timestamp-micros", Type::Long) => Logical::Timestamp(Micro),
        ("timestamp-nanos", Type::Long) => Logical::Timestamp(Nano),
        ("local-timestamp-millis", Type::Long) => Logical::LocalTimestamp(Milli),
        ("local-timestamp-micros", Type::Long) => Logical::LocalTimestamp(Micro),
        ("local-timestamp-nanos", Type::Long) => Logical::LocalTimestamp(Nano),
        ("duration", Type::Fixed { size: 12, .. }) => Logical::Duration,
        _ => return None,
    })
}

fn decimal(attributes: &Attributes, digits_that_fit: u64) -> Option<Logical> {
    let precision = whole_number(attributes.get("precision")?)?;
    let scale = attributes.get("scale").map_or(Some(0), whole_number)?;
    let most = digits_that_fit.min(DataType::MAX_DECIMAL_PRECISION.into());
    ((1..=most).contains(&precision) && scale <= precision)
        .then_some(Logical::Decimal { precision: precision as u8, scale: scale as u8 })
}

/// Some writers quote their numbers.
fn whole_number(json: &Value) -> Option<u64> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok())
}

fn qualify(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

fn without(object: &Attributes, keys: &[&str]) -> Attributes {
    let kept = object.iter().filter(|(key, _)| !keys.contains(&key.as_str()));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn require<'a>(object: &'a Attributes, key: &str) -> Parsed<&'a Value> {
    object.get(key).ok_or_else(|| SchemaError::new(format!("`{key}` is missing")))
}

fn require_text<'a>(object: &'a Attributes, key: &str) -> Parsed<&'a str> {
    require(object, key)?.as_str().ok_or_else(|| SchemaError::new(format!("`{key}` must be a string")))
}

fn require_list<'a>(object: &'a Attributes, key: &str) -> Parsed<&'a Vec<Value>> {
    require(object, key)?.as_array().ok_or_else(|| SchemaError::new(format!("`{key}` must be a list")))
}

fn refuse_repeats<'a>(mut names: impl Iterator<Item = &'a String>, what: &str, owner: &str) -> Parsed<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.as_str())) {
        Some(name) => Err(SchemaError::new(format!("`{owner}` has the {what} `{name}` twice"))),
        None => Ok(()),
    }
}
