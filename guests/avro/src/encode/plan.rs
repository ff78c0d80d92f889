//! Matches columns to a schema, and works out how each value is written.

use std::collections::HashMap;

use cofferdam_sdk::{DataType, Field, I256};

use super::derive::entry_fields;
use super::value::{Number, Part, Width, Writer};
use crate::schema::rows::{DURATION_PARTS, column_names};
use crate::schema::{AvroSchema, Id, Logical, RecordField, SchemaError, Type};

type Planned<T> = Result<T, SchemaError>;

/// The parts of one datum. With `alone`, the only column is the datum wherever it can be.
pub fn plan_row(schema: &AvroSchema, columns: &[Field], alone: bool) -> Planned<Vec<Part>> {
    let planner = Planner(schema);
    let whole = |column: &Field| {
        let writer = planner.column(column, schema.root).map_err(|error| error.within(&column.name))?;
        Ok(vec![Part::Column { index: 0, name: column.name.clone(), writer }])
    };
    match (&schema[schema.root].kind, columns) {
        (Type::Record { fields, .. }, [only]) if alone => {
            whole(only).or_else(|_| planner.record(columns, fields))
        }
        (Type::Record { fields, .. }, _) => planner.record(columns, fields),
        (_, [only]) => whole(only),
        _ => Err(SchemaError::new(format!(
            "the schema is {}, which holds one column, and the rows have {}",
            schema.describe(schema.root),
            columns.len()
        ))),
    }
}

struct Planner<'a>(&'a AvroSchema);

impl Planner<'_> {
    fn record(&self, columns: &[Field], fields: &[RecordField]) -> Planned<Vec<Part>> {
        let mut unclaimed: HashMap<&str, usize> =
            columns.iter().enumerate().map(|(index, column)| (column.name.as_str(), index)).collect();
        let mut sources: Vec<_> =
            column_names(fields).into_iter().map(|name| unclaimed.remove(name)).collect();
        for (source, field) in sources.iter_mut().zip(fields).filter(|(source, _)| source.is_none()) {
            let names = columns.iter().map(|column| column.name.as_str());
            *source = names
                .filter(|&name| name == field.name || field.has_alias(name))
                .find_map(|name| unclaimed.remove(name));
        }
        if let Some(&index) = unclaimed.values().min() {
            let reason = "the schema has no such field; add it there, or drop the column with a transform";
            return Err(SchemaError::new(reason).within(&columns[index].name));
        }
        let part = |(field, source): (&RecordField, Option<usize>)| {
            let part = match source {
                Some(index) => self.column(&columns[index], field.node).map(|writer| Part::Column {
                    index,
                    name: columns[index].name.clone(),
                    writer,
                }),
                None => (self.0.default_datum(field))
                    .unwrap_or_else(|| {
                        Err(SchemaError::new("it has no default, and the rows have no such column"))
                    })
                    .map(Part::Constant),
            };
            part.map_err(|error| error.within(&field.name))
        };
        fields.iter().zip(sources).map(part).collect()
    }

    /// Deals with nulls and unions. Whether a null fits is found out row by row.
    fn column(&self, column: &Field, id: Id) -> Planned<Writer> {
        let Type::Union(branches) = &self.0[id].kind else {
            let value = self.value(column, id)?;
            return Ok(if column.nullable { Writer::Required(value.into()) } else { value });
        };
        let null = branches.iter().position(|&branch| self.0[branch].is_null());
        let value = match (column.data_type, null) {
            (DataType::Null, Some(null)) => return Ok(Writer::Branch(null, Writer::Nothing.into())),
            _ => self.union(column, id, branches)?,
        };
        Ok(match null {
            _ if !column.nullable => value,
            Some(null) => Writer::Nullable(null, value.into()),
            None => Writer::Required(value.into()),
        })
    }

    fn union(&self, column: &Field, id: Id, branches: &[Id]) -> Planned<Writer> {
        let (values, _) = self.0.value_branches(id);
        let tagged = |column, branch: Id| {
            let index = branches.iter().position(|&candidate| candidate == branch).unwrap_or_default();
            Ok(Writer::Branch(index, self.value(column, branch)?.into()))
        };
        if let [only] = *values.as_slice() {
            return tagged(column, only);
        }
        if column.data_type == DataType::Struct && !column.children.is_empty() {
            let names = self.0.branch_names(&values);
            let branch_of = |child: &Field| Some(values[names.iter().position(|name| *name == child.name)?]);
            if let Some(chosen) = column.children.iter().map(branch_of).collect::<Option<Vec<_>>>() {
                let choices = column.children.iter().zip(chosen).map(|(child, branch)| {
                    tagged(child, branch).map_err(|error: SchemaError| error.within(&child.name))
                });
                return Ok(Writer::OneOf(choices.collect::<Planned<_>>()?));
            }
        }
        // A branch of the column's own type comes before one that it converts to.
        let is_own = |id: &Id| self.0.shallow_field(*id).is_some_and(|own| own.data_type == column.data_type);
        let (own, others): (Vec<Id>, Vec<Id>) = values.into_iter().partition(is_own);
        let found = own.into_iter().chain(others).find_map(|branch| tagged(column, branch).ok());
        found.ok_or_else(|| self.mismatch(column, id))
    }

    fn value(&self, column: &Field, id: Id) -> Planned<Writer> {
        use DataType as D;
        let (node, children) = (&self.0[id], &column.children);
        Ok(match (column.data_type, &node.kind, node.logical) {
            (D::Dictionary, ..) => Writer::Dictionary(self.value(&children[0], id)?.into()),
            (D::Null, Type::Null, _) => Writer::Nothing,
            (D::Boolean, Type::Boolean, _) => Writer::Boolean,
            (D::Float32, Type::Float, _) => Writer::Verbatim(4),
            (D::Float64, Type::Double, _) => Writer::Verbatim(8),
            (D::Float32, Type::Double, _) => Writer::WidenFloat,
            (D::Float64, Type::Float, _) => Writer::NarrowFloat,
            (D::Text | D::Json, Type::String | Type::Bytes, None) | (D::Bytes, Type::Bytes, None) => {
                Writer::Bytes
            }
            (D::Text, Type::Enum { symbols, .. }, _) => {
                Writer::Symbol(symbols.iter().map(|symbol| symbol.as_bytes().to_vec()).zip(0..).collect())
            }
            (D::Text, Type::String, Some(Logical::Uuid)) => Writer::TextAsUuid { binary: false },
            (D::Text, _, Some(Logical::Uuid)) => Writer::TextAsUuid { binary: true },
            (D::Uuid, Type::String, _) => Writer::UuidAsText,
            (D::Uuid, Type::Fixed { size: 16, .. }, None | Some(Logical::Uuid)) => Writer::Verbatim(16),
            (D::Bytes, Type::String, None) => Writer::BytesAsText,
            (D::Bytes, Type::Fixed { size, .. }, None) => Writer::BytesAsFixed(*size),
            (D::FixedBytes(width), Type::Bytes, None) => Writer::FixedAsBytes(width as usize),
            (D::FixedBytes(width), Type::Fixed { size, .. }, None | Some(Logical::Uuid))
                if width as usize == *size =>
            {
                Writer::Verbatim(*size)
            }
            (D::Struct, _, Some(Logical::Duration)) if is_duration(column) => Writer::Duration,
            (D::Struct, Type::Record { fields, .. }, _) => Writer::Record(self.record(children, fields)?),
            (D::Json, Type::Record { .. }, _) => Writer::Json(self.0.clone().into(), id),
            (D::List, Type::Array(items), _) => {
                Writer::Repeated(vec![(0, self.column(&children[0], *items)?)])
            }
            (D::Map, Type::Map(values), _) => {
                let mut keys = AvroSchema::default();
                let string = keys.add(Type::String, Default::default());
                let keys = Planner(&keys).value(&children[0], string)?;
                Writer::Repeated(vec![(0, keys), (1, self.column(&children[1], *values)?)])
            }
            (D::Map, Type::Array(entry), _) => match &self.0[*entry].kind {
                Type::Record { fields, .. } => Writer::Entries(self.record(&entry_fields(column), fields)?),
                _ => return Err(self.mismatch(column, id)),
            },
            _ => self.number(column.data_type, id).ok_or_else(|| self.mismatch(column, id))?,
        })
    }

    /// Integers, decimals and times are all a count of some power of ten.
    fn number(&self, from: DataType, id: Id) -> Option<Writer> {
        use DataType as D;
        let node = &self.0[id];
        let from_scale = match from {
            D::Int8 | D::Int16 | D::Int32 | D::Int64 | D::Uint8 | D::Uint16 | D::Uint32 | D::Uint64 => {
                Some(0)
            }
            D::Decimal { scale, .. } => Some(i32::from(scale)),
            _ => None,
        };
        let shift = match (from, node.logical) {
            (D::Date, Some(Logical::Date)) => 0,
            (D::Time(from), Some(Logical::Time(to)))
            | (D::Timestamp(from), Some(Logical::Timestamp(to)))
            | (D::LocalTimestamp(from), Some(Logical::LocalTimestamp(to))) => {
                to.digits() as i32 - from.digits() as i32
            }
            (_, Some(Logical::Decimal { scale, .. })) => i32::from(scale) - from_scale?,
            (_, None) => -from_scale?,
            _ => return None,
        };
        let is_32_bits = matches!(from, D::Int32 | D::Date);
        let is_64_bits = matches!(from, D::Int64 | D::Time(_) | D::Timestamp(_) | D::LocalTimestamp(_));
        let bound = |precision: u8| I256::new(10).pow(precision.into());
        let to = match (&node.kind, node.logical) {
            (Type::Int | Type::Long, _) if shift == 0 && is_32_bits => return Some(Writer::Int),
            (Type::Long, _) if shift == 0 && is_64_bits => return Some(Writer::Long),
            (Type::Int, _) => Number::Int,
            (Type::Long, _) => Number::Long,
            (Type::Float, _) if shift == 0 => Number::Float,
            (Type::Double, _) if shift == 0 => Number::Double,
            (Type::Bytes, Some(Logical::Decimal { precision, .. })) => {
                Number::Decimal(bound(precision), Width::Shortest)
            }
            (Type::Fixed { size, .. }, Some(Logical::Decimal { precision, .. })) => {
                Number::Decimal(bound(precision), Width::Exactly(*size))
            }
            _ => return None,
        };
        Some(Writer::Number { from, shift, to: to.into(), target: self.0.describe(id) })
    }

    fn mismatch(&self, column: &Field, id: Id) -> SchemaError {
        let (from, to) = (column.type_name(), self.0.describe(id));
        SchemaError::new(format!("a column of {from} cannot be written as {to}; convert it with a transform"))
    }
}

fn is_duration(column: &Field) -> bool {
    let parts = column.children.iter().map(|part| (part.name.as_str(), part.data_type, part.nullable));
    parts.eq(DURATION_PARTS.map(|name| (name, DataType::Uint32, false)))
}
