//! The Avro schema of rows that are given none.

use std::collections::HashSet;

use cofferdam_sdk::{DataType, Field, Schema, TimeUnit};
use serde_json::{Value, json};

use crate::schema::compare::{first_difference, type_difference};
use crate::schema::rows::{DOC_METADATA, NAME_METADATA, SCHEMA_METADATA};
use crate::schema::{Attributes, AvroSchema, COLUMN_ATTRIBUTE, Id, RecordField, Type, claim_name};

/// With `alone`, the schema is that of the only column, without a record around it.
///
/// Rows that came from Avro name their schema in their metadata. A transform may have changed them
/// since, so a column gets its old type back only if that type decodes to just this column.
pub fn derive(rows: &Schema, alone: bool) -> AvroSchema {
    let origin = rows.metadata(SCHEMA_METADATA).and_then(|text| AvroSchema::parse(text, &[]).ok());
    let decoded = origin.as_ref().and_then(|origin| origin.row_schema().ok()).unwrap_or_default().fields;
    let mut deriver = Deriver { schema: AvroSchema::default(), type_names: HashSet::new(), kept: Vec::new() };
    let mut attributes = Attributes::new();
    if let Some(origin) = origin {
        let root = &origin[origin.root];
        let is_record = matches!(root.kind, Type::Record { .. });
        if !(alone && is_record) && first_difference(&rows.fields, &decoded).is_none() {
            return origin;
        }
        if let Type::Record { fields, .. } = &root.kind {
            attributes = root.attributes.clone();
            deriver.kept = decoded.into_iter().zip(fields.iter().cloned()).collect();
        }
        deriver.schema = origin;
    }
    deriver.schema.root = match rows.fields.as_slice() {
        [only] if alone => deriver.kept_field(only).map_or_else(|| deriver.node(only), |field| field.node),
        columns => {
            let parts = rows.metadata(NAME_METADATA).unwrap_or("Row").split('.').map(valid_name);
            let name = deriver.type_name(&parts.collect::<Vec<_>>().join("."));
            let fields = deriver.fields(columns, true);
            deriver.schema.add(Type::Record { name, fields }, attributes)
        }
    };
    deriver.schema
}

struct Deriver {
    schema: AvroSchema,
    type_names: HashSet<String>,
    /// The columns of the schema that the rows were read with, and the field behind each.
    kept: Vec<(Field, RecordField)>,
}

impl Deriver {
    fn kept_field(&self, column: &Field) -> Option<RecordField> {
        let (decoded, field) = self.kept.iter().find(|(decoded, _)| decoded.name == column.name)?;
        type_difference(column, decoded).is_none().then(|| field.clone())
    }

    fn fields(&mut self, columns: &[Field], top_level: bool) -> Vec<RecordField> {
        // A name that is valid as it stands never gives way to one that had to be changed.
        let is_valid = |name: &str| valid_name(name) == name;
        let mut taken =
            columns.iter().map(|column| column.name.clone()).filter(|name| is_valid(name)).collect();
        let field = |column: &Field| {
            let kept = if top_level { self.kept_field(column) } else { None };
            let (node, mut attributes) = match kept {
                Some(field) => (field.node, field.attributes),
                None => (self.node(column), field_attributes(column)),
            };
            let mut name = column.name.clone();
            if !is_valid(&name) {
                name = claim_name(&mut taken, &valid_name(&name));
                attributes.insert(COLUMN_ATTRIBUTE.into(), column.name.as_str().into());
            }
            RecordField { name, node, attributes }
        };
        columns.iter().map(field).collect()
    }

    fn node(&mut self, column: &Field) -> Id {
        let value = self.value_node(column);
        if !column.nullable || self.schema[value].is_null() {
            return value;
        }
        let null = self.schema.add(Type::Null, Attributes::new());
        self.schema.add(Type::Union(vec![null, value]), Attributes::new())
    }

    fn value_node(&mut self, column: &Field) -> Id {
        let plain = |kind| (kind, json!({}));
        let logical = |kind, name: &str| (kind, json!({ "logicalType": name }));
        let decimal = |precision: u8, scale: u8| {
            (Type::Bytes, json!({ "logicalType": "decimal", "precision": precision, "scale": scale }))
        };
        let (kind, attributes) = match column.data_type {
            DataType::Null => plain(Type::Null),
            DataType::Boolean => plain(Type::Boolean),
            DataType::Int8 | DataType::Int16 | DataType::Int32 => plain(Type::Int),
            DataType::Uint8 | DataType::Uint16 => plain(Type::Int),
            DataType::Int64 | DataType::Uint32 => plain(Type::Long),
            DataType::Uint64 => decimal(20, 0),
            DataType::Float32 => plain(Type::Float),
            DataType::Float64 => plain(Type::Double),
            DataType::Decimal { precision, scale } => decimal(precision, scale),
            DataType::Text | DataType::Json => plain(Type::String),
            DataType::Bytes => plain(Type::Bytes),
            DataType::FixedBytes(size) => {
                plain(Type::Fixed { name: self.inner_name(column, "fixed"), size: size as usize })
            }
            DataType::Uuid => logical(Type::String, "uuid"),
            DataType::Date => logical(Type::Int, "date"),
            DataType::Time(TimeUnit::Second | TimeUnit::Milli) => logical(Type::Int, "time-millis"),
            DataType::Time(unit) => logical(Type::Long, &format!("time-{}", unit_name(unit))),
            DataType::Timestamp(unit) => logical(Type::Long, &format!("timestamp-{}", unit_name(unit))),
            DataType::LocalTimestamp(unit) => {
                logical(Type::Long, &format!("local-timestamp-{}", unit_name(unit)))
            }
            DataType::List => plain(Type::Array(self.node(&column.children[0]))),
            DataType::Map if has_text_keys(column) => plain(Type::Map(self.node(&column.children[1]))),
            DataType::Map => {
                let name = self.inner_name(column, "entry");
                let fields = self.fields(&entry_fields(column), false);
                plain(Type::Array(self.schema.add(Type::Record { name, fields }, Attributes::new())))
            }
            DataType::Struct => {
                let name = self.inner_name(column, "record");
                plain(Type::Record { name, fields: self.fields(&column.children, false) })
            }
            DataType::Dictionary => return self.value_node(&column.children[0]),
        };
        self.schema.add(kind, attributes.as_object().cloned().unwrap_or_default())
    }

    /// The suffix keeps a column called `string` from naming a type so.
    fn inner_name(&mut self, column: &Field, suffix: &str) -> String {
        self.type_name(&format!("{}_{suffix}", valid_name(&column.name)))
    }

    fn type_name(&mut self, wanted: &str) -> String {
        claim_name(&mut self.type_names, wanted)
    }
}

/// A map's keys and values, as the fields of the record that stands for one entry.
pub fn entry_fields(map: &Field) -> Vec<Field> {
    let named = map.children.iter().zip(["key", "value"]);
    named.map(|(child, name)| Field { name: name.into(), ..child.clone() }).collect()
}

fn has_text_keys(map: &Field) -> bool {
    let keys = &map.children[0];
    let keys = if keys.data_type == DataType::Dictionary { &keys.children[0] } else { keys };
    keys.data_type == DataType::Text
}

fn field_attributes(column: &Field) -> Attributes {
    let doc = column.metadata(DOC_METADATA).map(|doc| ("doc".to_owned(), doc.into()));
    doc.into_iter().chain(column.nullable.then(|| ("default".to_owned(), Value::Null))).collect()
}

/// Avro has no unit of seconds.
fn unit_name(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second | TimeUnit::Milli => "millis",
        TimeUnit::Micro => "micros",
        TimeUnit::Nano => "nanos",
    }
}

fn valid_name(name: &str) -> String {
    let lead = if name.chars().next().is_none_or(|first| first.is_ascii_digit()) { "_" } else { "" };
    lead.chars().chain(name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })).collect()
}
