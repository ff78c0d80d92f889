//! The columns that an Avro schema decodes to.

use std::collections::HashSet;

use cofferdam_sdk::{DataType, Field, Schema};
use serde_json::Value;

use super::{AvroSchema, Id, Logical, RecordField, SchemaError, Type, claim_name, split_name};

/// Row schema metadata: the whole Avro schema that the rows were read with.
pub const SCHEMA_METADATA: &str = "avro.schema";
/// Row schema metadata: the record's full name.
pub const NAME_METADATA: &str = Schema::RECORD_TYPE;
/// Field metadata: the field's documentation.
pub const DOC_METADATA: &str = "avro.doc";

/// Attributes of a type that Kafka Connect wrote, and its field's metadata. What is no string becomes JSON.
const CONNECT_ATTRIBUTES: [&str; 3] = ["connect.name", "connect.parameters", "connect.default"];

pub const DURATION_PARTS: [&str; 3] = ["months", "days", "milliseconds"];

/// How many levels of a recursive record become columns. The next is JSON.
const RECURSION_LEVELS: usize = 3;
/// A record below this depth is JSON, which leaves its lists room under the limit of a row schema.
const MAX_RECORD_DEPTH: usize = 32;

impl AvroSchema {
    /// Where unrolling recursion makes too many fields, it is unrolled less, and at last not at all.
    pub fn row_schema(&self) -> Result<Schema, SchemaError> {
        let fields = (0..=RECURSION_LEVELS).rev().find_map(|levels| self.columns(self.root, levels));
        let mut schema = Schema::new(fields.ok_or_else(too_large)?);
        if let Type::Record { name, .. } = &self[self.root].kind {
            schema.metadata.push((NAME_METADATA.into(), name.clone()));
        }
        schema.metadata.push((SCHEMA_METADATA.into(), self.to_json()));
        Ok(schema)
    }

    /// The columns of one record, with every record inside it as JSON.
    pub fn shallow_row_schema(&self, record: Id) -> Result<Schema, SchemaError> {
        self.columns(record, 0).map(Schema::new).ok_or_else(too_large)
    }

    /// The column of one value, with every record in it as JSON.
    pub fn shallow_field(&self, id: Id) -> Option<Field> {
        Mapper::new(self, 0).field("value", id, 0)
    }

    /// The struct fields' names for these branches of a union.
    pub fn branch_names(&self, branches: &[Id]) -> Vec<String> {
        let labels = || branches.iter().map(|&id| self[id].kind.label());
        let mut seen = HashSet::new();
        let shared: HashSet<_> =
            labels().map(|label| split_name(label).1).filter(|short| !seen.insert(*short)).collect();
        let mut taken = HashSet::new();
        let name = |label| {
            let short = split_name(label).1;
            claim_name(&mut taken, if shared.contains(short) { label } else { short })
        };
        labels().map(name).collect()
    }

    fn columns(&self, id: Id, levels: usize) -> Option<Vec<Field>> {
        let mut mapper = Mapper::new(self, levels);
        match &self[id].kind {
            Type::Record { fields, .. } => mapper.record(id, fields, 0),
            _ => Some(vec![mapper.field("value", id, 0)?]),
        }
    }
}

/// The columns' names for a record's fields.
pub fn column_names(fields: &[RecordField]) -> Vec<&str> {
    let restored: Vec<_> = fields.iter().map(RecordField::column_name).collect();
    if restored.iter().collect::<HashSet<_>>().len() == fields.len() {
        restored
    } else {
        fields.iter().map(|field| field.name.as_str()).collect()
    }
}

fn too_large() -> SchemaError {
    let (fields, depth) = (Schema::MAX_FIELDS, Schema::MAX_DEPTH);
    SchemaError::new(format!("it makes over {fields} columns, or nests them over {depth} deep"))
}

/// Its methods give `None` once the columns outgrow a row schema.
struct Mapper<'a> {
    schema: &'a AvroSchema,
    levels: usize,
    open_records: Vec<Id>,
    fields_left: usize,
}

impl<'a> Mapper<'a> {
    fn new(schema: &'a AvroSchema, levels: usize) -> Self {
        Self { schema, levels, open_records: Vec::new(), fields_left: Schema::MAX_FIELDS }
    }

    fn record(&mut self, id: Id, fields: &[RecordField], depth: usize) -> Option<Vec<Field>> {
        self.open_records.push(id);
        let columns = fields.iter().zip(column_names(fields)).map(|(field, name)| {
            let column = self.field(name, field.node, depth)?;
            Some(match field.attributes.get("doc").and_then(Value::as_str) {
                Some(doc) => column.with_metadata(DOC_METADATA, doc),
                None => column,
            })
        });
        let columns = columns.collect();
        self.open_records.pop();
        columns
    }

    fn new_field(&mut self, name: &str, data_type: DataType, depth: usize) -> Option<Field> {
        self.fields_left = self.fields_left.checked_sub(1).filter(|_| depth < Schema::MAX_DEPTH)?;
        Some(Field::new(name, data_type))
    }

    fn field(&mut self, name: &str, id: Id, depth: usize) -> Option<Field> {
        let (node, inner) = (&self.schema[id], depth + 1);
        let mut children = Vec::new();
        let data_type = match (node.logical, &node.kind) {
            (Some(Logical::Decimal { precision, scale }), _) => DataType::Decimal { precision, scale },
            (Some(Logical::Uuid), _) => DataType::Uuid,
            (Some(Logical::Date), _) => DataType::Date,
            (Some(Logical::Time(unit)), _) => DataType::Time(unit),
            (Some(Logical::Timestamp(unit)), _) => DataType::Timestamp(unit),
            (Some(Logical::LocalTimestamp(unit)), _) => DataType::LocalTimestamp(unit),
            (Some(Logical::Duration), _) => {
                for part in DURATION_PARTS {
                    children.push(self.new_field(part, DataType::Uint32, inner)?);
                }
                DataType::Struct
            }
            (None, Type::Null) => DataType::Null,
            (None, Type::Boolean) => DataType::Boolean,
            (None, Type::Int) => DataType::Int32,
            (None, Type::Long) => DataType::Int64,
            (None, Type::Float) => DataType::Float32,
            (None, Type::Double) => DataType::Float64,
            (None, Type::Bytes) => DataType::Bytes,
            (None, Type::String) => DataType::Text,
            (None, Type::Fixed { size, .. }) => DataType::FixedBytes(*size as u32),
            (None, Type::Enum { .. }) => {
                children.push(self.new_field("symbol", DataType::Text, inner)?);
                DataType::Dictionary
            }
            (None, Type::Array(items)) => {
                children.push(self.field("item", *items, inner)?);
                DataType::List
            }
            (None, Type::Map(values)) => {
                children.push(self.new_field("key", DataType::Text, inner)?);
                children.push(self.field("value", *values, inner)?);
                DataType::Map
            }
            (None, Type::Record { fields, .. }) => {
                let level = self.open_records.iter().filter(|&&open| open == id).count();
                if level < self.levels && depth < MAX_RECORD_DEPTH {
                    children = self.record(id, fields, inner)?;
                    DataType::Struct
                } else {
                    DataType::Json
                }
            }
            (None, Type::Union(_)) => return self.union(name, id, depth),
        };
        let mut field = self.new_field(name, data_type, depth)?.with_children(children);
        field.metadata.extend(CONNECT_ATTRIBUTES.into_iter().filter_map(|key| {
            let value = node.attributes.get(key)?;
            Some((key.to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        }));
        Some(field)
    }

    fn union(&mut self, name: &str, id: Id, depth: usize) -> Option<Field> {
        let (branches, nullable) = self.schema.value_branches(id);
        let field = match *branches.as_slice() {
            [] => return self.new_field(name, DataType::Null, depth),
            [only] => self.field(name, only, depth)?,
            _ => {
                let named = branches.iter().zip(self.schema.branch_names(&branches));
                let children = named.map(|(&id, name)| Some(self.field(&name, id, depth + 1)?.nullable()));
                let children = children.collect::<Option<_>>()?;
                self.new_field(name, DataType::Struct, depth)?.with_children(children)
            }
        };
        Some(Field { nullable, ..field })
    }
}
