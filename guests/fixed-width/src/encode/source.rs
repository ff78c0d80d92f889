//! Matches the input's columns to a record's by name, and finds their values.

use std::collections::HashMap;
use std::mem::discriminant;
use std::ops::Range;

use cofferdam_sdk::{Column, DataType, Field, Reject};

use super::{Misfit, OPTIONAL, Value};
use crate::copybook::column_name;

/// Where one of a record's columns is among the input's.
#[derive(Debug, Clone, Default)]
pub struct Link {
    index: Option<usize>,
    children: Vec<Link>,
}

impl Link {
    /// One for each of `own`. No column of the input may be left over, since its values would be lost.
    pub fn all(own: &[Field], input: &[Field], path: &str) -> Result<Vec<Self>, String> {
        let by_name = |name: fn(&str) -> String| -> HashMap<String, usize> {
            own.iter().enumerate().map(|(at, field)| (name(&field.name), at)).collect()
        };
        let (exact, loose) = (by_name(str::to_owned), by_name(column_name));
        let mut links = vec![Self::default(); own.len()];
        for (index, field) in input.iter().enumerate() {
            let name = format!("{path}{}", field.name);
            let at = exact.get(&field.name).or_else(|| loose.get(&column_name(&field.name)));
            let &at = at.filter(|&&at| links[at].index.is_none()).ok_or_else(|| {
                format!("the record has no field for the column `{name}`; rename it or leave it out in a transform")
            })?;
            links[at] = Self::new(index, &own[at], field, &name)?;
        }
        match own.iter().zip(&links).find(|(field, link)| link.index.is_none() && !is_optional(field)) {
            Some((field, _)) => {
                Err(format!("the rows have no column `{path}{}`; add it in a transform", field.name))
            }
            None => Ok(links),
        }
    }

    fn new(index: usize, own: &Field, input: &Field, name: &str) -> Result<Self, String> {
        let children = match (own.data_type, input.data_type) {
            (DataType::Struct, DataType::Struct) => {
                Self::all(&own.children, &input.children, &format!("{name}."))?
            }
            (DataType::List, DataType::List) => {
                vec![Self::new(0, &own.children[0], &input.children[0], name)?]
            }
            _ if accepts(own.data_type, input) => Vec::new(),
            _ => {
                let (found, wanted) = (input.type_name(), own.type_name());
                return Err(format!(
                    "the column `{name}` is {found}, but its field is {wanted}; cast it in a transform"
                ));
            }
        };
        Ok(Self { index: Some(index), children })
    }

    /// For input that has the record's own columns.
    pub fn same(fields: &[Field]) -> Vec<Self> {
        let link = |(index, field): (usize, &Field)| Self {
            index: Some(index),
            children: Self::same(&field.children),
        };
        fields.iter().enumerate().map(link).collect()
    }
}

fn is_optional(field: &Field) -> bool {
    field.data_type == DataType::Null
        || field.metadata(OPTIONAL).is_some()
        || (field.data_type == DataType::Struct && field.children.iter().all(is_optional))
}

/// Whether some of the column's values may fit a field of this type.
fn accepts(own: DataType, input: &Field) -> bool {
    use DataType as T;
    let is_bytes = |data_type| matches!(data_type, T::Bytes | T::FixedBytes(_));
    let is_number = |data_type| {
        matches!(
            data_type,
            T::Int8 | T::Int16 | T::Int32 | T::Int64 | T::Uint8 | T::Uint16 | T::Uint32 | T::Uint64
        ) || matches!(data_type, T::Float32 | T::Float64 | T::Decimal { .. })
    };
    match input.data_type {
        T::Null => true,
        T::Dictionary => accepts(own, &input.children[0]),
        found if own == T::Null || own.is_nested() || found.is_nested() => false,
        found if is_bytes(own) || is_bytes(found) => is_bytes(own) && is_bytes(found),
        found => {
            own == T::Text
                || found == T::Text
                || (is_number(own) && is_number(found))
                || discriminant(&own) == discriminant(&found)
        }
    }
}

pub enum Given<'a> {
    /// The input has no such column.
    Absent,
    Present(Option<Value<'a>>),
}

/// One row of some of a record's columns, as the input has them. By default, it has none.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    links: &'a [Link],
    fields: &'a [Field],
    columns: &'a [Column],
    row: usize,
}

impl<'a> Source<'a> {
    pub fn new(links: &'a [Link], fields: &'a [Field], columns: &'a [Column], row: usize) -> Self {
        Self { links, fields, columns, row }
    }

    pub fn part(self, columns: Range<usize>) -> Self {
        Self { links: self.links.get(columns).unwrap_or_default(), ..self }
    }

    pub fn at(self, row: usize) -> Self {
        Self { row, ..self }
    }

    #[inline]
    pub fn first(self) -> Given<'a> {
        match self.links.first().and_then(|link| link.index) {
            Some(index) => Given::Present(Value::at(&self.fields[index], &self.columns[index], self.row)),
            None => Given::Absent,
        }
    }

    pub fn has_value(self) -> bool {
        (0..self.links.len()).any(|at| matches!(self.part(at..at + 1).first(), Given::Present(Some(_))))
    }

    /// The children of its first column, which is `own`, a struct or a list; and for a list, the rows of its entries.
    pub fn inside(self, own: &Field) -> Result<(Self, Option<Range<usize>>), Reject> {
        match self.first() {
            Given::Absent => Ok((Self::default(), None)),
            Given::Present(Some(Value::Other(field, column, row))) => Ok((
                Self::new(&self.links[0].children, &field.children, &column.children, row),
                (field.data_type == DataType::List).then(|| column.range(row)),
            )),
            Given::Present(_) => Err(Misfit::Null.reject(None, &own.name)),
        }
    }
}
