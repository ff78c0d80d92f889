//! A value to write, whether it lies in columns or in JSON.

use std::collections::{BTreeMap, HashSet};

use cofferdam_sdk::text::write_value;
use cofferdam_sdk::{Column, DataType, Field};
use cofferdam_spelling::quote::quote;

use super::bind::Bindings;
use super::fault::{Fault, Result};
use super::json::Json;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// No column or key has the field's name, which leaves it its default.
    Unnamed,
    Null,
    /// Neither null, nor a dictionary, nor a struct.
    Cell(Cell<'a>),
    /// A row, a struct, or an entry of a map.
    Fields {
        fields: &'a [Field],
        columns: &'a [Column],
        row: usize,
        bindings: &'a Bindings,
    },
    /// Not null.
    Json(&'a Json<'a>),
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub field: &'a Field,
    pub column: &'a Column,
    pub row: usize,
    bindings: &'a Bindings,
}

impl<'a> Cell<'a> {
    /// Of text, JSON, bytes and UUIDs.
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self.field.data_type {
            DataType::Text | DataType::Json | DataType::Bytes => Some(self.column.bytes(self.row)),
            DataType::FixedBytes(width) => Some(self.column.fixed(self.row, width as usize)),
            DataType::Uuid => Some(self.column.fixed(self.row, 16)),
            _ => None,
        }
    }

    /// As rows are printed, without quotes.
    pub fn spell(self) -> Vec<u8> {
        let mut text = Vec::new();
        write_value(&mut text, self.field, self.column, self.row);
        text
    }
}

impl<'a> Source<'a> {
    #[inline]
    fn of_cell(mut field: &'a Field, mut column: &'a Column, mut row: usize, bindings: &'a Bindings) -> Self {
        if column.is_null(row) || field.data_type == DataType::Null {
            return Self::Null;
        }
        if field.data_type == DataType::Dictionary {
            (field, row, column) = (&field.children[0], column.get::<u32>(row) as usize, &column.children[0]);
        }
        match field.data_type {
            DataType::Struct => {
                Self::Fields { fields: &field.children, columns: &column.children, row, bindings }
            }
            _ => Self::Cell(Cell { field, column, row, bindings }),
        }
    }

    pub fn of_json(json: &'a Json<'a>) -> Self {
        if matches!(json, Json::Word("null")) { Self::Null } else { Self::Json(json) }
    }

    /// The text of a JSON column, which is parsed only where the field is not a string.
    #[inline]
    pub fn document(self) -> Option<&'a [u8]> {
        match self {
            Self::Cell(cell) if cell.field.data_type == DataType::Json => cell.bytes(),
            _ => None,
        }
    }

    fn entries(self) -> Option<&'a BTreeMap<String, Json<'a>>> {
        if let Self::Json(Json::Object(entries)) = self { Some(entries) } else { None }
    }

    /// Whether it has members. Those of JSON must all be among the names.
    pub fn is_record<'n>(self, names: impl Iterator<Item = &'n String> + Clone) -> Result<bool> {
        let Some(entries) = self.entries() else { return Ok(matches!(self, Self::Fields { .. })) };
        if names.clone().filter(|name| entries.contains_key(*name)).count() == entries.len() {
            return Ok(true);
        }
        let known: HashSet<_> = names.collect();
        Err(Fault::UnknownKey(entries.keys().find(|key| !known.contains(key)).cloned().unwrap_or_default())
            .into())
    }

    /// The value for the member with this index and name.
    #[inline]
    pub fn member(self, index: usize, name: &str) -> Self {
        let Self::Fields { fields, columns, row, bindings } = self else {
            return self.entries().and_then(|entries| entries.get(name)).map_or(Self::Unnamed, Self::of_json);
        };
        match &bindings.0[index] {
            Some((column, inner)) => Self::of_cell(&fields[*column], &columns[*column], row, inner),
            None => Self::Unnamed,
        }
    }

    /// How many items it has, if it is a list, a map or an array.
    pub fn length(self) -> Option<usize> {
        match self {
            Self::Cell(cell) if cell.field.data_type.is_nested() => Some(cell.column.range(cell.row).len()),
            Self::Json(Json::Array(items)) => Some(items.len()),
            _ => None,
        }
    }

    #[inline]
    pub fn element(self, index: usize) -> Self {
        match self {
            Self::Cell(Cell { field, column, row, bindings }) => {
                let (fields, columns, row) =
                    (&field.children, &column.children, column.range(row).start + index);
                match field.data_type {
                    DataType::Map => Self::Fields { fields, columns, row, bindings },
                    _ => Self::of_cell(&fields[0], &columns[0], row, bindings),
                }
            }
            Self::Json(Json::Array(items)) => Self::of_json(&items[index]),
            _ => Self::Null,
        }
    }

    /// For a message.
    pub fn describe(self) -> String {
        match self {
            Self::Unnamed | Self::Null => "null".into(),
            Self::Cell(cell) => quote(&cell.spell()),
            Self::Json(Json::Word(word)) => quote(word.as_bytes()),
            Self::Json(Json::Text(text)) => format!("the string {}", quote(text.as_bytes())),
            Self::Json(Json::Array(_)) => "an array".into(),
            Self::Json(Json::Object(_)) | Self::Fields { .. } => "an object".into(),
        }
    }
}
