//! Types that stand for two: for the branches of a schema, and for its versions.

use std::collections::HashMap;

use cofferdam_sdk::{DataType, Field};

use crate::decode::RowType;

/// What becomes of two types that no other holds both of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Json,
    Refuse,
}

/// `None` if the versions cannot share their columns.
pub fn widen_row(older: RowType, newer: &RowType) -> Option<RowType> {
    let fields = either_fields(older.fields, &newer.fields, OnConflict::Refuse)?;
    (older.is_single_value == newer.is_single_value).then_some(RowType { fields, ..older })
}

/// A type for values that have one of the two.
pub fn either(mut one: Field, other: &Field, on_conflict: OnConflict) -> Option<Field> {
    use DataType::*;
    one.nullable |= other.nullable;
    let children = std::mem::take(&mut one.children);
    (one.data_type, one.children) = match (one.data_type, other.data_type) {
        (own, Null) => (own, children),
        (Null, others) => (others, other.children.clone()),
        (Struct, Struct) => (Struct, either_fields(children, &other.children, on_conflict)?),
        (List, List) | (Map, Map) => {
            let pairs = children.into_iter().zip(&other.children);
            (one.data_type, pairs.map(|(one, other)| either(one, other, on_conflict)).collect::<Option<_>>()?)
        }
        (own, others) if own == others => (own, children),
        (own, others) if fits_int64(own) && fits_int64(others) => (Int64, Vec::new()),
        // The decoder rejects an integer that a float would change.
        (Float32 | Float64, number) | (number, Float32 | Float64)
            if fits_int64(number) || matches!(number, Float32 | Float64) =>
        {
            (Float64, Vec::new())
        }
        (Text, Bytes | Uuid | Date | Timestamp(_)) | (Bytes | Uuid | Date | Timestamp(_), Text) => {
            (Text, Vec::new())
        }
        (Json, _) | (_, Json) => (Json, Vec::new()),
        _ if on_conflict == OnConflict::Json => (Json, Vec::new()),
        _ => return None,
    };
    Some(one)
}

fn fits_int64(data_type: DataType) -> bool {
    use DataType::*;
    matches!(data_type, Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32)
}

fn either_fields(fields: Vec<Field>, others: &[Field], on_conflict: OnConflict) -> Option<Vec<Field>> {
    pair_up(fields, others, Field::nullable, &|one, other| either(one, other, on_conflict))
}

/// A type for values that have both. It keeps whichever says more.
pub fn both(mut one: Field, other: &Field) -> Field {
    use DataType::{Float64, Int64, Json, List, Map, Struct, Text};
    one.nullable &= other.nullable;
    let children = std::mem::take(&mut one.children);
    (one.data_type, one.children) = match (one.data_type, other.data_type) {
        (Struct, Struct) => {
            let fields =
                pair_up(children, &other.children, |alone| alone, &|one, other| Some(both(one, other)));
            (Struct, fields.unwrap_or_default())
        }
        (List, List) | (Map, Map) => (
            one.data_type,
            children.into_iter().zip(&other.children).map(|(one, other)| both(one, other)).collect(),
        ),
        (own, Json) | (own @ Int64, Float64) => (own, children),
        (Json | Text | Int64 | Float64, others) | (Map, others @ Struct) => (others, other.children.clone()),
        (own, _) => (own, children),
    };
    one.nullable |= one.data_type == DataType::Null;
    one
}

/// Matches fields by name. Those that only `others` has come last.
fn pair_up(
    fields: Vec<Field>,
    others: &[Field],
    alone: fn(Field) -> Field,
    paired: &dyn Fn(Field, &Field) -> Option<Field>,
) -> Option<Vec<Field>> {
    let mut unpaired: HashMap<&str, &Field> =
        others.iter().map(|other| (other.name.as_str(), other)).collect();
    let mut merged = Vec::new();
    for field in fields {
        merged.push(match unpaired.remove(field.name.as_str()) {
            Some(other) => paired(field, other)?,
            None => alone(field),
        });
    }
    merged
        .extend(others.iter().filter(|other| unpaired.contains_key(other.name.as_str())).cloned().map(alone));
    Some(merged)
}
