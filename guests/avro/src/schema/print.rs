//! From a schema to JSON that stands alone.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Attributes, AvroSchema, Id, Type, claim_name, split_name};

impl AvroSchema {
    pub fn to_json(&self) -> String {
        Printer::print(self, false)
    }

    /// The CRC-64-AVRO of the parsing canonical form, as single-object framing holds it.
    pub fn fingerprint(&self) -> [u8; 8] {
        const POLYNOMIAL: u64 = 0xc15d_213a_a4d7_a795;
        let shift = |crc: u64, _| (crc >> 1) ^ if crc & 1 == 1 { POLYNOMIAL } else { 0 };
        let canonical = Printer::print(self, true);
        canonical
            .bytes()
            .fold(POLYNOMIAL, |crc, byte| (0..8).fold(crc ^ u64::from(byte), shift))
            .to_le_bytes()
    }
}

struct Printer<'a> {
    schema: &'a AvroSchema,
    canonical: bool,
    printed: HashMap<Id, String>,
    /// A schema that was put together may hold different types of one name.
    taken: HashSet<String>,
}

impl<'a> Printer<'a> {
    fn print(schema: &'a AvroSchema, canonical: bool) -> String {
        let mut printer = Self { schema, canonical, printed: HashMap::new(), taken: HashSet::new() };
        printer.node(schema.root, "").to_string()
    }

    fn node(&mut self, id: Id, enclosing: &str) -> Value {
        if let Some(name) = self.printed.get(&id) {
            return self.reference(name, enclosing).into();
        }
        let node = &self.schema[id];
        let name = node.kind.name().map(|name| claim_name(&mut self.taken, name));
        let (namespace, short) = name.as_deref().map_or((enclosing, ""), split_name);
        let mut object = Map::new();
        let mut put = |key: &str, value: Value| object.insert(key.to_owned(), value);
        if let Some(name) = &name {
            self.printed.insert(id, name.clone());
            put("name", if self.canonical { name } else { short }.into());
            if !self.canonical && namespace != enclosing {
                put("namespace", namespace.into());
            }
        }
        put("type", node.kind.keyword().into());
        match &node.kind {
            Type::Union(branches) => return branches.iter().map(|&id| self.node(id, namespace)).collect(),
            Type::Fixed { size, .. } => put("size", (*size).into()),
            Type::Enum { symbols, .. } => put("symbols", symbols.as_slice().into()),
            Type::Array(items) => put("items", self.node(*items, namespace)),
            Type::Map(values) => put("values", self.node(*values, namespace)),
            Type::Record { fields, .. } => {
                let fields = fields.iter().map(|field| {
                    let mut object = Map::new();
                    object.insert("name".into(), field.name.as_str().into());
                    object.insert("type".into(), self.node(field.node, namespace));
                    self.annotated(object, &field.attributes)
                });
                put("fields", fields.collect())
            }
            primitive if self.canonical || node.attributes.is_empty() => return primitive.keyword().into(),
            _ => None,
        };
        self.annotated(object, &node.attributes)
    }

    /// A name without a dot is looked up in the enclosing namespace first. A leading dot prevents that, but not
    /// every reader takes one, so it is written only where the bare name would find another type. The
    /// canonical form never has it.
    fn reference(&self, name: &str, enclosing: &str) -> String {
        let is_shadowed = !name.contains('.') && self.taken.contains(&format!("{enclosing}.{name}"));
        if is_shadowed && !self.canonical { format!(".{name}") } else { name.to_owned() }
    }

    fn annotated(&self, mut object: Attributes, attributes: &Attributes) -> Value {
        if !self.canonical {
            object.extend(attributes.clone());
        }
        object.into()
    }
}
