//! A Parquet schema as a row schema, with the forms of lists and maps that older writers use.

use cofferdam_sdk::{DataType, Error, Field, Result, Schema, TimeUnit};
use parquet::basic::{
    ConvertedType as Converted, LogicalType, Repetition, TimeUnit as Unit, Type as Physical,
};
use parquet::schema::types::Type;

use super::Int96Unit;

/// A field, and the levels that tell where it has entries.
pub struct Node {
    pub field: Field,
    pub depth: Depth,
    pub children: Vec<Node>,
}

#[derive(Clone, Copy, Default)]
pub struct Depth {
    /// From this definition level on, the column has an entry, though it may be null.
    pub present: i16,
    /// From this one on, the entry has a value.
    pub defined: i16,
    /// A higher repetition level continues an entry, and does not begin one.
    pub lists: i16,
    nesting: usize,
}

impl Depth {
    pub fn of_items(self) -> Self {
        Self {
            present: self.defined + 1,
            defined: self.defined + 1,
            lists: self.lists + 1,
            nesting: self.nesting + 1,
        }
    }
}

pub fn read(root: &Type, int96: Int96Unit) -> Result<Vec<Node>> {
    Walk { int96 }.fields(root, Depth::default())
}

struct Walk {
    int96: Int96Unit,
}

impl Walk {
    fn fields(&self, group: &Type, depth: Depth) -> Result<Vec<Node>> {
        if group.is_primitive() || group.get_fields().is_empty() || depth.nesting > Schema::MAX_DEPTH {
            return Err(Error::fatal(format!("the group `{}` is empty, or nested too deeply", group.name())));
        }
        let depth = Depth { nesting: depth.nesting + 1, ..depth };
        group.get_fields().iter().map(|child| self.field(child, depth)).collect()
    }

    fn field(&self, stored: &Type, depth: Depth) -> Result<Node> {
        match repetition(stored) {
            Repetition::REQUIRED => self.value(stored, depth),
            Repetition::OPTIONAL => {
                let node = self.value(stored, Depth { defined: depth.defined + 1, ..depth })?;
                Ok(Node { field: node.field.nullable(), ..node })
            }
            Repetition::REPEATED => {
                let mut items = self.value(stored, depth.of_items())?;
                items.field.id = None;
                Ok(node(stored, DataType::List, depth, vec![items]))
            }
        }
    }

    /// The field as if it were required.
    fn value(&self, stored: &Type, depth: Depth) -> Result<Node> {
        if stored.is_primitive() {
            return Ok(node(stored, self.primitive(stored)?, depth, Vec::new()));
        }
        let info = stored.get_basic_info();
        let is_list =
            info.converted_type() == Converted::LIST || info.logical_type_ref() == Some(&LogicalType::List);
        let is_map = matches!(info.converted_type(), Converted::MAP | Converted::MAP_KEY_VALUE)
            || info.logical_type_ref() == Some(&LogicalType::Map);
        let entries = match stored.get_fields() {
            [entries] if (is_list || is_map) && repetition(entries) == Repetition::REPEATED => entries,
            _ => return Ok(node(stored, DataType::Struct, depth, self.fields(stored, depth)?)),
        };
        let inner = if entries.is_primitive() { &[][..] } else { entries.get_fields() };
        let is_the_item = entries.name() == "array" || entries.name() == format!("{}_tuple", stored.name());
        Ok(match inner {
            [key, _] if is_map && repetition(key) == Repetition::REQUIRED => {
                node(stored, DataType::Map, depth, self.fields(entries, depth.of_items())?)
            }
            [item] if !is_the_item && repetition(item) != Repetition::REPEATED => {
                node(stored, DataType::List, depth, self.fields(entries, depth.of_items())?)
            }
            _ => node(stored, DataType::List, depth, vec![self.value(entries, depth.of_items())?]),
        })
    }

    fn primitive(&self, stored: &Type) -> Result<DataType> {
        let (info, physical) = (stored.get_basic_info(), stored.get_physical_type());
        let unit = |unit: &Unit| match unit {
            Unit::MILLIS => TimeUnit::Milli,
            Unit::MICROS => TimeUnit::Micro,
            Unit::NANOS => TimeUnit::Nano,
        };
        Ok(match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Unknown), _) if repetition(stored) == Repetition::OPTIONAL => DataType::Null,
            (Some(LogicalType::Uuid), _) => DataType::Uuid,
            (Some(LogicalType::Float16), _) => DataType::Float32,
            (Some(LogicalType::Time { unit: stored, .. }), _) => DataType::Time(unit(stored)),
            (Some(LogicalType::Timestamp { unit: stored, is_adjusted_to_u_t_c: true }), _) => {
                DataType::Timestamp(unit(stored))
            }
            (Some(LogicalType::Timestamp { unit: stored, .. }), _) => DataType::LocalTimestamp(unit(stored)),
            (_, Converted::DECIMAL) => {
                let digits = u8::try_from(stored.get_precision())
                    .ok()
                    .zip(u8::try_from(stored.get_scale().max(0)).ok());
                let unusable =
                    || Error::fatal(format!("the decimal `{}` has more than 76 digits", stored.name()));
                digits
                    .map(|(precision, scale)| DataType::Decimal { precision, scale })
                    .ok_or_else(unusable)?
            }
            (_, Converted::UTF8 | Converted::ENUM) => DataType::Text,
            (_, Converted::JSON) => DataType::Json,
            (_, Converted::DATE) => DataType::Date,
            (_, Converted::TIME_MILLIS) => DataType::Time(TimeUnit::Milli),
            (_, Converted::TIME_MICROS) => DataType::Time(TimeUnit::Micro),
            (_, Converted::TIMESTAMP_MILLIS) => DataType::Timestamp(TimeUnit::Milli),
            (_, Converted::TIMESTAMP_MICROS) => DataType::Timestamp(TimeUnit::Micro),
            (_, Converted::INT_8) => DataType::Int8,
            (_, Converted::INT_16) => DataType::Int16,
            (_, Converted::UINT_8) => DataType::Uint8,
            (_, Converted::UINT_16) => DataType::Uint16,
            (_, Converted::UINT_32) => DataType::Uint32,
            (_, Converted::UINT_64) => DataType::Uint64,
            _ => match (physical, stored, self.int96) {
                (Physical::BOOLEAN, ..) => DataType::Boolean,
                (Physical::INT32, ..) => DataType::Int32,
                (Physical::INT64, ..) => DataType::Int64,
                (Physical::INT96, _, Int96Unit::Micros) => DataType::Timestamp(TimeUnit::Micro),
                (Physical::INT96, _, Int96Unit::Nanos) => DataType::Timestamp(TimeUnit::Nano),
                (Physical::FLOAT, ..) => DataType::Float32,
                (Physical::DOUBLE, ..) => DataType::Float64,
                (Physical::FIXED_LEN_BYTE_ARRAY, Type::PrimitiveType { type_length, .. }, _) => {
                    DataType::FixedBytes(*type_length as u32)
                }
                _ => DataType::Bytes,
            },
        })
    }
}

fn repetition(stored: &Type) -> Repetition {
    let info = stored.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

fn node(stored: &Type, data_type: DataType, depth: Depth, children: Vec<Node>) -> Node {
    let info = stored.get_basic_info();
    let field = Field { id: info.has_id().then(|| info.id()), ..Field::new(stored.name(), data_type) };
    Node {
        field: field.with_children(children.iter().map(|child| child.field.clone()).collect()),
        depth,
        children,
    }
}
