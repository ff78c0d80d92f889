//! A row schema as a Parquet schema.

use std::sync::Arc;

use cofferdam_sdk::{DataType, Error, Field, Result, Schema, TimeUnit};
use parquet::basic::{LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

pub struct Plan {
    pub descriptor: SchemaDescPtr,
    /// One for each of the descriptor's columns.
    pub leaves: Vec<Leaf>,
}

pub struct Leaf {
    /// The index of a column of the row, and then of a child at each level.
    pub path: Vec<usize>,
    /// For a dictionary, that of its values.
    pub data_type: DataType,
}

impl Plan {
    pub fn new(schema: &Schema) -> Result<Self> {
        let mut walk = Walk::default();
        let fields = walk.children(&schema.fields, "the row")?;
        let root = Type::group_type_builder("schema").with_fields(fields).build().map_err(Error::fatal)?;
        Ok(Self { descriptor: Arc::new(SchemaDescriptor::new(Arc::new(root))), leaves: walk.leaves })
    }
}

#[derive(Default)]
struct Walk {
    path: Vec<usize>,
    leaves: Vec<Leaf>,
}

impl Walk {
    fn children(&mut self, fields: &[Field], owner: &str) -> Result<Vec<Arc<Type>>> {
        if fields.is_empty() {
            return Err(Error::fatal(format!(
                "{owner} has no fields, which Parquet cannot hold; leave it out with SQL"
            )));
        }
        fields.iter().enumerate().map(|(index, field)| self.child(index, field, &field.name)).collect()
    }

    fn child(&mut self, index: usize, field: &Field, name: &str) -> Result<Arc<Type>> {
        self.path.push(index);
        let repetition = if field.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let group = Type::group_type_builder(name).with_repetition(repetition).with_id(field.id);
        let repeated = |name, fields| {
            let inner =
                Type::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(fields);
            inner.build().map(|inner| vec![Arc::new(inner)]).map_err(Error::fatal)
        };
        let built = match (field.data_type, &field.children[..]) {
            (DataType::List, [items]) => {
                let fields = repeated("list", vec![self.child(0, items, "element")?])?;
                group.with_logical_type(Some(LogicalType::List)).with_fields(fields).build()
            }
            (DataType::Map, [keys, values]) => {
                let entry = vec![self.child(0, keys, "key")?, self.child(1, values, "value")?];
                group
                    .with_logical_type(Some(LogicalType::Map))
                    .with_fields(repeated("key_value", entry)?)
                    .build()
            }
            (DataType::Struct, fields) => {
                group.with_fields(self.children(fields, &format!("`{}`", field.name))?).build()
            }
            (_, dictionary) => {
                let data_type = dictionary.first().unwrap_or(field).data_type;
                self.leaves.push(Leaf { path: self.path.clone(), data_type });
                primitive(name, data_type, repetition, field.id)
            }
        };
        self.path.pop();
        built
            .map(Arc::new)
            .map_err(|why| Error::fatal(format!("Parquet cannot hold `{}`: {why}", field.name)))
    }
}

/// The fewest bytes whose two's complement holds every number of this many digits.
pub fn decimal_bytes(precision: u8) -> usize {
    ((f64::from(precision) * 10_f64.log2() + 1.0) / 8.0).ceil() as usize
}

fn primitive(
    name: &str,
    data_type: DataType,
    repetition: Repetition,
    id: Option<i32>,
) -> ParquetResult<Type> {
    let of = |physical| Type::primitive_type_builder(name, physical).with_repetition(repetition).with_id(id);
    let annotated = |physical, logical| of(physical).with_logical_type(Some(logical));
    let integer =
        |physical, bit_width, is_signed| annotated(physical, LogicalType::Integer { bit_width, is_signed });
    let timestamp = |unit, is_adjusted_to_u_t_c| {
        annotated(Physical::INT64, LogicalType::Timestamp { is_adjusted_to_u_t_c, unit: stored_unit(unit) })
    };
    match data_type {
        DataType::Null => annotated(Physical::INT32, LogicalType::Unknown),
        DataType::Boolean => of(Physical::BOOLEAN),
        DataType::Int8 => integer(Physical::INT32, 8, true),
        DataType::Int16 => integer(Physical::INT32, 16, true),
        DataType::Int32 => of(Physical::INT32),
        DataType::Int64 => of(Physical::INT64),
        DataType::Uint8 => integer(Physical::INT32, 8, false),
        DataType::Uint16 => integer(Physical::INT32, 16, false),
        DataType::Uint32 => integer(Physical::INT32, 32, false),
        DataType::Uint64 => integer(Physical::INT64, 64, false),
        DataType::Float32 => of(Physical::FLOAT),
        DataType::Float64 => of(Physical::DOUBLE),
        DataType::Decimal { precision, scale } => {
            let builder = match precision {
                ..=9 => of(Physical::INT32),
                10..=18 => of(Physical::INT64),
                _ => of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(decimal_bytes(precision) as i32),
            };
            let (precision, scale) = (precision.into(), scale.into());
            builder
                .with_logical_type(Some(LogicalType::Decimal { scale, precision }))
                .with_precision(precision)
                .with_scale(scale)
        }
        DataType::Text => annotated(Physical::BYTE_ARRAY, LogicalType::String),
        DataType::Json => annotated(Physical::BYTE_ARRAY, LogicalType::Json),
        DataType::FixedBytes(width @ 1..) => of(Physical::FIXED_LEN_BYTE_ARRAY).with_length(width as i32),
        DataType::Uuid => annotated(Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Uuid).with_length(16),
        DataType::Date => annotated(Physical::INT32, LogicalType::Date),
        DataType::Time(unit) => {
            let physical = if unit <= TimeUnit::Milli { Physical::INT32 } else { Physical::INT64 };
            annotated(physical, LogicalType::Time { is_adjusted_to_u_t_c: false, unit: stored_unit(unit) })
        }
        DataType::Timestamp(unit) => timestamp(unit, true),
        DataType::LocalTimestamp(unit) => timestamp(unit, false),
        _ => of(Physical::BYTE_ARRAY),
    }
    .build()
}

/// Parquet has no seconds.
fn stored_unit(unit: TimeUnit) -> Unit {
    match unit {
        TimeUnit::Second | TimeUnit::Milli => Unit::MILLIS,
        TimeUnit::Micro => Unit::MICROS,
        TimeUnit::Nano => Unit::NANOS,
    }
}
