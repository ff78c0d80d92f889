//! Between row schemas and a table's schema.

use std::sync::Arc;

use cofferdam_data::{DataType, Field, Schema as RowSchema, TimeUnit};
use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType as Primitive, StructType, TableMetadata,
    Transform, Type,
};

use crate::lake::conform::{FORMER_NAME, PARTITIONS_BY, counterpart};

/// The error says which column cannot be held.
type Mapped<T> = Result<T, String>;

/// A table's current schema, with its field ids.
pub fn row_schema(metadata: &TableMetadata) -> Mapped<RowSchema> {
    let fields =
        metadata.current_schema().as_struct().fields().iter().map(|field| row_field(field, metadata));
    fields.collect::<Mapped<_>>().map(RowSchema::new)
}

fn row_field(stored: &NestedField, table: &TableMetadata) -> Mapped<Field> {
    let (data_type, children) = match &*stored.field_type {
        Type::Primitive(primitive) => (row_type(primitive), Vec::new()),
        Type::Struct(fields) => (DataType::Struct, fields.fields().iter().collect()),
        Type::List(list) => (DataType::List, vec![&list.element_field]),
        Type::Map(map) => (DataType::Map, vec![&map.key_field, &map.value_field]),
        other => return Err(format!("the column `{}` is a {other}, which is not supported", stored.name)),
    };
    let children = children.into_iter().map(|child| row_field(child, table)).collect::<Mapped<_>>()?;
    let mut field = Field {
        id: Some(stored.id),
        nullable: !stored.required,
        children,
        ..Field::new(&stored.name, data_type)
    };
    let mut schemas: Vec<_> = table.schemas_iter().collect();
    schemas.sort_by_key(|schema| schema.schema_id());
    for former in schemas
        .into_iter()
        .filter_map(|schema| schema.field_by_id(stored.id))
        .filter(|former| former.name != stored.name)
    {
        field.metadata.retain(|(_, name)| *name != former.name);
        field = field.with_metadata(FORMER_NAME, &former.name);
    }
    let mut partitions = table.partition_specs_iter().flat_map(|spec| spec.fields());
    let is_partition = partitions
        .any(|partition| partition.source_id == stored.id && partition.transform == Transform::Identity);
    Ok(if is_partition { field.with_metadata(PARTITIONS_BY, "") } else { field })
}

fn row_type(primitive: &Primitive) -> DataType {
    match *primitive {
        Primitive::Boolean => DataType::Boolean,
        Primitive::Int => DataType::Int32,
        Primitive::Long => DataType::Int64,
        Primitive::Float => DataType::Float32,
        Primitive::Double => DataType::Float64,
        Primitive::Decimal { precision, scale } => {
            DataType::Decimal { precision: precision.min(38) as u8, scale: scale.min(38) as u8 }
        }
        Primitive::Date => DataType::Date,
        Primitive::Time => DataType::Time(TimeUnit::Micro),
        Primitive::Timestamp => DataType::LocalTimestamp(TimeUnit::Micro),
        Primitive::Timestamptz => DataType::Timestamp(TimeUnit::Micro),
        Primitive::TimestampNs => DataType::LocalTimestamp(TimeUnit::Nano),
        Primitive::TimestamptzNs => DataType::Timestamp(TimeUnit::Nano),
        Primitive::String => DataType::Text,
        Primitive::Uuid => DataType::Uuid,
        Primitive::Fixed(width) => DataType::FixedBytes(width as u32),
        Primitive::Binary => DataType::Bytes,
    }
}

fn primitive(field: &Field) -> Mapped<Primitive> {
    Ok(match field.data_type {
        DataType::Dictionary => return primitive(&field.children[0]),
        DataType::Boolean => Primitive::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Uint8 | DataType::Uint16 => {
            Primitive::Int
        }
        DataType::Int64 | DataType::Uint32 => Primitive::Long,
        DataType::Uint64 => Primitive::Decimal { precision: 20, scale: 0 },
        DataType::Float32 => Primitive::Float,
        DataType::Float64 => Primitive::Double,
        DataType::Decimal { precision: precision @ ..=38, scale } => {
            Primitive::Decimal { precision: precision.into(), scale: scale.into() }
        }
        DataType::Null | DataType::Text | DataType::Json => Primitive::String,
        DataType::Bytes | DataType::FixedBytes(0) => Primitive::Binary,
        DataType::FixedBytes(width) => Primitive::Fixed(width.into()),
        DataType::Uuid => Primitive::Uuid,
        DataType::Date => Primitive::Date,
        DataType::Time(_) => Primitive::Time,
        DataType::Timestamp(_) => Primitive::Timestamptz,
        DataType::LocalTimestamp(_) => Primitive::Timestamp,
        _ => {
            return Err(format!(
                "Iceberg cannot hold `{}`, which is {}; cast it with SQL",
                field.name,
                field.type_name()
            ));
        }
    })
}

/// Makes the fields that a table needs for some rows.
pub struct Builder {
    pub last_id: i32,
}

impl Builder {
    pub fn fields(&mut self, fields: &[Field]) -> Mapped<Vec<NestedFieldRef>> {
        fields.iter().map(|field| self.field(field, &field.name, !field.nullable)).collect()
    }

    fn field(&mut self, field: &Field, name: &str, required: bool) -> Mapped<NestedFieldRef> {
        self.last_id += 1;
        let id = self.last_id;
        let stored = match (field.data_type, &field.children[..]) {
            (DataType::Struct, fields @ [_, ..]) => Type::Struct(StructType::new(self.fields(fields)?)),
            (DataType::List, [items]) => {
                Type::List(ListType::new(self.field(items, "element", !items.nullable)?))
            }
            (DataType::Map, [keys, values]) => Type::Map(MapType::new(
                self.field(keys, "key", true)?,
                self.field(values, "value", !values.nullable)?,
            )),
            _ => Type::Primitive(primitive(field)?),
        };
        Ok(Arc::new(NestedField::new(id, name, stored, required)))
    }

    /// A struct's fields, with those added and widened that these rows need. `known` are the same fields in a row schema.
    pub fn evolve(
        &mut self,
        stored: &[NestedFieldRef],
        known: &[Field],
        rows: &[Field],
    ) -> Mapped<Vec<NestedFieldRef>> {
        let (mut evolved, mut is_new) = (Vec::new(), vec![true; rows.len()]);
        for (stored, target) in stored.iter().zip(known) {
            let source = counterpart(rows, target, known).inspect(|&index| is_new[index] = false);
            evolved.push(
                source
                    .map_or_else(|| Ok(stored.clone()), |index| self.widen(stored, target, &rows[index]))?,
            );
        }
        // The rows that the table has already must read as null.
        for (field, _) in rows.iter().zip(is_new).filter(|(_, is_new)| *is_new) {
            evolved.push(self.field(field, &field.name, false)?);
        }
        Ok(evolved)
    }

    fn widen(&mut self, stored: &NestedFieldRef, known: &Field, rows: &Field) -> Mapped<NestedFieldRef> {
        let widened = match (&*stored.field_type, rows.data_type) {
            (Type::Struct(fields), DataType::Struct) => Type::Struct(StructType::new(self.evolve(
                fields.fields(),
                &known.children,
                &rows.children,
            )?)),
            (Type::List(list), DataType::List) => Type::List(ListType::new(self.widen(
                &list.element_field,
                &known.children[0],
                &rows.children[0],
            )?)),
            (Type::Map(map), DataType::Map) => Type::Map(MapType::new(
                map.key_field.clone(),
                self.widen(&map.value_field, &known.children[1], &rows.children[1])?,
            )),
            (Type::Primitive(old), _) => match (old, primitive(rows)) {
                (Primitive::Int, Ok(new @ Primitive::Long))
                | (Primitive::Float, Ok(new @ Primitive::Double)) => Type::Primitive(new),
                (
                    &Primitive::Decimal { precision: had, scale: kept },
                    Ok(new @ Primitive::Decimal { precision, scale }),
                ) if scale == kept && precision > had => Type::Primitive(new),
                _ => return Ok(stored.clone()),
            },
            _ => return Ok(stored.clone()),
        };
        Ok(Arc::new(NestedField { field_type: Box::new(widened), ..NestedField::clone(stored) }))
    }
}
