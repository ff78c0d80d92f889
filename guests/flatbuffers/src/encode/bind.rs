//! Matches columns to a schema's fields by name, and refuses those that could never fit.

use std::collections::HashMap;

use cofferdam_sdk::{DataType, Field};

use crate::schema::{Absent, Item, Object, Repeat, Scalar, Types};
use crate::trail::Trail;

/// For each member of a table, struct or union: the index of its column, if it has one, and that column's own
/// bindings. A list or a map has those of its items.
#[derive(Debug, Default)]
pub struct Bindings(pub Vec<Option<(usize, Bindings)>>);

#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("has no field in `{0}`; add one to the schema, or leave the column out in `sql`")]
    NoField(String),
    #[error("is missing, and `{0}` requires it; add it in `sql`")]
    NoColumn(String),
    #[error("is {column}, which cannot be written as {field}; {advice}, or change the schema")]
    Type { column: String, field: String, advice: &'static str },
}

type Result<T> = std::result::Result<T, Trail<Mismatch>>;

pub fn bind_object(types: &Types, object: &Object, columns: &[Field]) -> Result<Bindings> {
    let members = object
        .members
        .iter()
        .map(|each| (each.name.as_str(), each.item, each.repeat, each.absent == Absent::Required));
    bind_named(types, &object.name, members, columns)
}

/// Each member is its name, its type, and whether it is required.
fn bind_named<'a>(
    types: &Types,
    owner: &str,
    members: impl Iterator<Item = (&'a str, Item, Repeat, bool)>,
    columns: &[Field],
) -> Result<Bindings> {
    let mut unmatched: HashMap<&str, usize> =
        columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
    let matched: Vec<_> = members.map(|member| (member, unmatched.remove(member.0))).collect();
    if let Some(&index) = unmatched.values().min() {
        return Err(Trail::from(Mismatch::NoField(owner.to_owned())).within(&columns[index].name));
    }
    let bind_one = |((name, item, repeat, is_required), index): ((&str, _, _, bool), Option<usize>)| {
        let bound = match index {
            Some(index) => bind(types, item, repeat, &columns[index]).map(|inner| Some((index, inner))),
            None if is_required => Err(Mismatch::NoColumn(owner.to_owned()).into()),
            None => Ok(None),
        };
        bound.map_err(|trail| trail.within(name))
    };
    matched.into_iter().map(bind_one).collect::<Result<_>>().map(Bindings)
}

fn bind(types: &Types, item: Item, repeat: Repeat, column: &Field) -> Result<Bindings> {
    use DataType::*;
    let is_integer = matches!(
        column.data_type,
        Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64 | Decimal { .. }
    );
    let fits = match (column.data_type, item, repeat) {
        (Dictionary, ..) => return bind(types, item, repeat, &column.children[0]),
        (List, _, Repeat::Vector | Repeat::Array(_)) => {
            return bind(types, item, Repeat::One, &column.children[0]);
        }
        (Struct, Item::Table(index) | Item::Struct(index), Repeat::One) => {
            return bind_object(types, &types.objects[index], &column.children);
        }
        (Map, Item::Table(index) | Item::Struct(index), Repeat::Vector) => {
            let named = |(name, child): (&str, &Field)| Field { name: name.to_owned(), ..child.clone() };
            let entry: Vec<Field> = ["key", "value"].into_iter().zip(&column.children).map(named).collect();
            return bind_object(types, &types.objects[index], &entry);
        }
        (Struct, Item::Union(index), Repeat::One) => {
            let union = &types.unions[index];
            let variants =
                union.variants.iter().map(|each| (each.name.as_str(), each.item, Repeat::One, false));
            return bind_named(types, &union.name, variants, &column.children);
        }
        // Only its values can tell.
        (Null | Json, ..) => true,
        (Bytes | FixedBytes(_) | Uuid | Text, Item::BYTE, Repeat::Vector | Repeat::Array(_)) => true,
        (_, _, Repeat::Vector | Repeat::Array(_)) => false,
        (data_type, Item::String, _) => !data_type.is_nested(),
        (data_type, Item::Scalar(Scalar::Bool), _) => data_type == Boolean,
        (Float32 | Float64, Item::Scalar(scalar), _) => scalar.is_float(),
        (Text, Item::Enum(_), _) => true,
        (_, Item::Scalar(_) | Item::Enum(_), _) => is_integer,
        _ => false,
    };
    if fits {
        return Ok(Bindings::default());
    }
    let advice = match column.data_type {
        Date | Time(_) | Timestamp(_) | LocalTimestamp(_) => {
            "choose a unit in `sql` with epoch_ms, epoch_us or epoch_ns"
        }
        _ => "cast it in `sql`",
    };
    Err(Mismatch::Type { column: column.type_name(), field: types.type_name(item, repeat), advice }.into())
}
