//! Random schemas and values, and what the columns must hold for them.

use apache_avro::types::Value as Avro;
use cofferdam_sdk::{Column, DataType, Field, I256, Layout, Rows, TimeUnit};
use proptest::collection::{hash_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq)]
pub enum Model {
    Primitive(&'static str),
    /// A base type and a logical type.
    Logical(&'static str, &'static str),
    Decimal {
        precision: u32,
        fixed: bool,
    },
    Fixed(usize),
    Enum(u32),
    Array(Box<Model>),
    Map(Box<Model>),
    Record(Vec<Model>),
    Union(Vec<Model>),
}

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
const LOGICAL: [(&str, &str); 12] = [
    ("int", "date"),
    ("int", "time-millis"),
    ("long", "time-micros"),
    ("long", "timestamp-millis"),
    ("long", "timestamp-micros"),
    ("long", "timestamp-nanos"),
    ("long", "local-timestamp-millis"),
    ("long", "local-timestamp-micros"),
    ("long", "local-timestamp-nanos"),
    ("string", "uuid"),
    ("fixed", "uuid"),
    ("fixed", "duration"),
];

/// A record, in which a union has at most `branches` branches beside null.
pub fn record_model(branches: usize) -> impl Strategy<Value = Model> {
    let leaf = prop_oneof![
        6 => select(&PRIMITIVES[..]).prop_map(Model::Primitive),
        3 => select(&LOGICAL[..]).prop_map(|(base, logical)| Model::Logical(base, logical)),
        1 => (1..=76u32, any::<bool>()).prop_map(|(precision, fixed)| Model::Decimal { precision, fixed }),
        1 => (1..70usize).prop_map(Model::Fixed),
        1 => (1..100u32).prop_map(Model::Enum),
    ];
    let any_type = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => inner.clone().prop_map(|items| Model::Array(items.into())),
            1 => inner.clone().prop_map(|values| Model::Map(values.into())),
            1 => vec(inner.clone(), 0..4).prop_map(Model::Record),
            2 => (vec(inner, 1..=branches), 0..4usize).prop_map(|(branches, null)| union(branches, null)),
        ]
    });
    vec(any_type, 1..7).prop_map(Model::Record)
}

/// Drops the branches that a union may not have. Null goes at the place `null`, if there is one.
fn union(candidates: Vec<Model>, null: usize) -> Model {
    let mut branches: Vec<Model> = Vec::new();
    for branch in candidates {
        if !matches!(branch.base(), "union" | "null") && branches.iter().all(|it| it.base() != branch.base())
        {
            branches.push(branch);
        }
    }
    if null <= branches.len() || branches.is_empty() {
        branches.insert(null.min(branches.len()), Model::Primitive("null"));
    }
    Model::Union(branches)
}

/// With values of it.
pub fn case(branches: usize, most: usize) -> impl Strategy<Value = (Model, Vec<Avro>)> {
    record_model(branches).prop_flat_map(move |model| (Just(model.clone()), vec(model.values(), 1..most)))
}

impl Model {
    pub fn base(&self) -> &'static str {
        match self {
            // The oracle allows a union one UUID and one decimal, whatever their base types.
            Self::Logical(_, "uuid") => "string",
            Self::Decimal { .. } => "bytes",
            Self::Primitive(base) | Self::Logical(base, _) => base,
            Self::Fixed(_) => "fixed",
            Self::Enum(_) => "enum",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Record(_) => "record",
            Self::Union(_) => "union",
        }
    }

    /// Named types are called after their `place`.
    pub fn schema(&self, place: &str) -> Value {
        let name = format!("test.{place}");
        let inner = |(index, model): (usize, &Model)| model.schema(&format!("{place}_{index}"));
        match self {
            Self::Primitive(name) => json!(name),
            Self::Logical("fixed", logical) => {
                let size = if *logical == "uuid" { 16 } else { 12 };
                json!({ "type": "fixed", "name": name, "size": size, "logicalType": logical })
            }
            Self::Logical(base, logical) => json!({ "type": base, "logicalType": logical }),
            Self::Decimal { precision, fixed: false } => {
                json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": precision / 2 })
            }
            Self::Decimal { precision, fixed: true } => json!({
                "type": "fixed", "name": name, "size": decimal_size(*precision),
                "logicalType": "decimal", "precision": precision, "scale": precision / 2,
            }),
            Self::Fixed(size) => json!({ "type": "fixed", "name": name, "size": size }),
            Self::Enum(count) => {
                let symbols: Vec<_> = (0..*count).map(|index| format!("S{index}")).collect();
                json!({ "type": "enum", "name": name, "symbols": symbols })
            }
            Self::Array(items) => json!({ "type": "array", "items": items.schema(place) }),
            Self::Map(values) => json!({ "type": "map", "values": values.schema(place) }),
            Self::Record(fields) => {
                let types = fields.iter().enumerate().map(inner).enumerate();
                let fields: Vec<_> =
                    types.map(|(at, kind)| json!({ "name": format!("f{at}"), "type": kind })).collect();
                json!({ "type": "record", "name": name, "fields": fields })
            }
            Self::Union(branches) => branches.iter().enumerate().map(inner).collect(),
        }
    }

    pub fn values(&self) -> BoxedStrategy<Avro> {
        // Shifting gives varints of every length.
        let long = || (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
        let int = || (any::<i32>(), 0..32).prop_map(|(bits, shift)| bits >> shift);
        let length = || prop_oneof![8 => 0..8usize, 4 => 28..70usize, 1 => 500..600usize];
        let text = || {
            let repeat =
                |(seed, length): (Vec<char>, usize)| seed.iter().cycle().take(length).collect::<String>();
            (vec(prop_oneof![5 => proptest::char::range(' ', '~'), 1 => any::<char>()], 1..4), length())
                .prop_map(repeat)
        };
        match self.clone() {
            Self::Primitive("null") => Just(Avro::Null).boxed(),
            Self::Primitive("boolean") => any::<bool>().prop_map(Avro::Boolean).boxed(),
            Self::Primitive("int") => int().prop_map(Avro::Int).boxed(),
            Self::Primitive("long") => long().prop_map(Avro::Long).boxed(),
            Self::Primitive("float") => any::<f32>().prop_map(Avro::Float).boxed(),
            Self::Primitive("double") => any::<f64>().prop_map(Avro::Double).boxed(),
            Self::Primitive("bytes") => vec(any::<u8>(), 0..70).prop_map(Avro::Bytes).boxed(),
            Self::Primitive(_) => text().prop_map(Avro::String).boxed(),
            Self::Logical(_, "date") => int().prop_map(Avro::Date).boxed(),
            Self::Logical(_, "time-millis") => (0..86_400_000).prop_map(Avro::TimeMillis).boxed(),
            Self::Logical(_, "time-micros") => (0..86_400_000_000i64).prop_map(Avro::TimeMicros).boxed(),
            Self::Logical(_, "timestamp-millis") => long().prop_map(Avro::TimestampMillis).boxed(),
            Self::Logical(_, "timestamp-micros") => long().prop_map(Avro::TimestampMicros).boxed(),
            Self::Logical(_, "timestamp-nanos") => long().prop_map(Avro::TimestampNanos).boxed(),
            Self::Logical(_, "local-timestamp-millis") => long().prop_map(Avro::LocalTimestampMillis).boxed(),
            Self::Logical(_, "local-timestamp-micros") => long().prop_map(Avro::LocalTimestampMicros).boxed(),
            Self::Logical(_, "local-timestamp-nanos") => long().prop_map(Avro::LocalTimestampNanos).boxed(),
            Self::Logical(_, "uuid") => {
                any::<u128>().prop_map(|bits| Avro::Uuid(apache_avro::Uuid::from_u128(bits))).boxed()
            }
            Self::Logical(..) => any::<[u8; 12]>().prop_map(|bytes| Avro::Duration(bytes.into())).boxed(),
            Self::Decimal { precision, .. } => {
                let decimal = move |(bytes, shift): ([u8; 32], u32)| {
                    let number = (I256::from_le_bytes(bytes) % I256::new(10).pow(precision)) >> shift;
                    Avro::Decimal(
                        apache_avro::Decimal::new(&number.to_be_bytes()[32 - decimal_size(precision)..])
                            .unwrap(),
                    )
                };
                (any::<[u8; 32]>(), 0..precision * 3).prop_map(decimal).boxed()
            }
            Self::Fixed(size) => {
                vec(any::<u8>(), size).prop_map(move |bytes| Avro::Fixed(size, bytes)).boxed()
            }
            Self::Enum(count) => (0..count).prop_map(|index| Avro::Enum(index, format!("S{index}"))).boxed(),
            Self::Array(items) => vec(items.values(), 0..4).prop_map(Avro::Array).boxed(),
            Self::Map(values) => hash_map(text(), values.values(), 0..3).prop_map(Avro::Map).boxed(),
            Self::Record(fields) => {
                let name = |values: Vec<Avro>| (0..).map(|at| format!("f{at}")).zip(values).collect();
                fields
                    .iter()
                    .map(Self::values)
                    .collect::<Vec<_>>()
                    .prop_map(name)
                    .prop_map(Avro::Record)
                    .boxed()
            }
            Self::Union(branches) => {
                let branch = |(index, model): (u32, &Model)| {
                    model.values().prop_map(move |it| Avro::Union(index, it.into()))
                };
                proptest::strategy::Union::new((0..).zip(&branches).map(branch)).boxed()
            }
        }
    }
}

fn decimal_size(precision: u32) -> usize {
    (257 - I256::new(10).pow(precision).leading_zeros()).div_ceil(8) as usize
}

/// A row in a form that compares across the two libraries: the type of each value, and its bits.
pub fn row_content(rows: &Rows, row: usize) -> Value {
    rows.fields().map(|(field, column)| (field.name.clone(), cell_content(field, column, row))).collect()
}

fn cell_content(field: &Field, column: &Column, row: usize) -> Value {
    let child = |index: usize, row| cell_content(&field.children[index], &column.children[index], row);
    match field.data_type {
        _ if column.is_null(row) => Value::Null,
        DataType::Null => Value::Null,
        DataType::Boolean => column.bool(row).into(),
        DataType::Text => str::from_utf8(column.bytes(row)).unwrap().into(),
        DataType::Bytes => column.bytes(row).into(),
        DataType::Decimal { precision, .. } => json!(["decimal", column.decimal(row, precision).to_string()]),
        DataType::Dictionary => json!(["enum", child(0, column.get::<u32>(row) as usize)]),
        DataType::List => column.range(row).map(|item| child(0, item)).collect(),
        DataType::Map => {
            column.range(row).map(|at| (child(0, at).as_str().unwrap().to_owned(), child(1, at))).collect()
        }
        DataType::Struct => {
            (0..).zip(&field.children).map(|(at, field)| (field.name.clone(), child(at, row))).collect()
        }
        other => match other.layout() {
            Layout::Fixed(width) => typed(other, column.fixed(row, width)),
            _ => panic!("no Avro type is read as {other}"),
        },
    }
}

fn typed(data_type: DataType, bytes: impl AsRef<[u8]>) -> Value {
    json!([data_type.to_string(), bytes.as_ref()])
}

/// What [`row_content`] must give for a value of this schema.
pub fn value_content(schema: &Value, value: &Avro) -> Value {
    use TimeUnit::{Micro, Milli, Nano};
    match value {
        Avro::Null => Value::Null,
        Avro::Boolean(value) => (*value).into(),
        Avro::Int(value) => typed(DataType::Int32, value.to_le_bytes()),
        Avro::Long(value) => typed(DataType::Int64, value.to_le_bytes()),
        Avro::Float(value) => typed(DataType::Float32, value.to_le_bytes()),
        Avro::Double(value) => typed(DataType::Float64, value.to_le_bytes()),
        Avro::Bytes(bytes) => bytes.as_slice().into(),
        Avro::String(text) => text.as_str().into(),
        Avro::Fixed(size, bytes) => typed(DataType::FixedBytes(*size as u32), bytes),
        Avro::Enum(_, symbol) => json!(["enum", symbol]),
        Avro::Date(days) => typed(DataType::Date, days.to_le_bytes()),
        Avro::TimeMillis(ticks) => typed(DataType::Time(Milli), i64::from(*ticks).to_le_bytes()),
        Avro::TimeMicros(ticks) => typed(DataType::Time(Micro), ticks.to_le_bytes()),
        Avro::TimestampMillis(ticks) => typed(DataType::Timestamp(Milli), ticks.to_le_bytes()),
        Avro::TimestampMicros(ticks) => typed(DataType::Timestamp(Micro), ticks.to_le_bytes()),
        Avro::TimestampNanos(ticks) => typed(DataType::Timestamp(Nano), ticks.to_le_bytes()),
        Avro::LocalTimestampMillis(ticks) => typed(DataType::LocalTimestamp(Milli), ticks.to_le_bytes()),
        Avro::LocalTimestampMicros(ticks) => typed(DataType::LocalTimestamp(Micro), ticks.to_le_bytes()),
        Avro::LocalTimestampNanos(ticks) => typed(DataType::LocalTimestamp(Nano), ticks.to_le_bytes()),
        Avro::Uuid(uuid) => typed(DataType::Uuid, uuid.as_bytes()),
        Avro::Duration(duration) => {
            let bytes: [u8; 12] = (*duration).into();
            let parts = bytes.chunks(4).map(|part| typed(DataType::Uint32, part));
            ["months", "days", "milliseconds"].into_iter().zip(parts).collect()
        }
        Avro::Decimal(decimal) => {
            let bytes = Vec::<u8>::try_from(decimal).unwrap();
            let sign = I256::from(bytes[0] as i8 >> 7);
            json!([
                "decimal",
                bytes.iter().fold(sign, |number, &byte| number << 8 | I256::from(byte)).to_string()
            ])
        }
        Avro::Array(items) => items.iter().map(|item| value_content(&schema["items"], item)).collect(),
        Avro::Map(map) => {
            map.iter().map(|(key, value)| (key, value_content(&schema["values"], value))).collect()
        }
        Avro::Record(fields) => {
            let content = |(at, (name, value)): (usize, &(String, _))| {
                (name.clone(), value_content(&schema["fields"][at]["type"], value))
            };
            fields.iter().enumerate().map(content).collect()
        }
        Avro::Union(index, value) => {
            let chosen = &schema[*index as usize];
            let content = value_content(chosen, value);
            let branches: Vec<_> =
                schema.as_array().unwrap().iter().filter(|branch| *branch != "null").collect();
            if branches.len() < 2 || chosen == "null" {
                return content;
            }
            let field = |branch: &Value| {
                let name = branch.get("name").or(branch.get("type")).unwrap_or(branch).as_str().unwrap();
                (name.replace("test.", ""), if branch == chosen { content.clone() } else { Value::Null })
            };
            branches.into_iter().map(field).collect()
        }
        Avro::BigDecimal(_) => panic!("no model makes a big decimal"),
    }
}
