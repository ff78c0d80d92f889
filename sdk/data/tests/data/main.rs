//! Columns, their checks, and their text.

mod columns;
mod model;
mod refusals;
mod spelling;

use std::sync::Arc;

use cofferdam_data::text::write_json;
use cofferdam_data::{Column, DataType, Field, Native, Rows, Schema};

fn field(data_type: DataType) -> Field {
    Field::new("f", data_type)
}

fn nested(data_type: DataType, children: impl IntoIterator<Item = Field>) -> Field {
    let named = children.into_iter().zip(0..).map(|(child, at)| Field { name: format!("c{at}"), ..child });
    field(data_type).with_children(named.collect())
}

fn rows_of(field: &Field, column: &Column) -> Rows {
    Rows {
        schema: Arc::new(Schema::new(vec![field.clone()])),
        len: column.len,
        columns: vec![column.clone()],
    }
}

fn numbers<T: Native>(values: impl IntoIterator<Item = T>) -> Column {
    let mut column = Column::default();
    values.into_iter().for_each(|value| column.push(value));
    column
}

fn texts<T: AsRef<[u8]>>(values: impl IntoIterator<Item = T>) -> Column {
    let mut column = Column::new(&field(DataType::Text));
    values.into_iter().for_each(|value| column.push_bytes(value.as_ref()));
    column
}

/// Each row as JSON.
fn printed(field: &Field, column: &Column) -> Vec<String> {
    let print = |row| {
        let mut out = Vec::new();
        write_json(&mut out, field, column, row);
        String::from_utf8(out).unwrap()
    };
    (0..column.len).map(print).collect()
}
