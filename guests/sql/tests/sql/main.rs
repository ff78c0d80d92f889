//! What the comparison with DuckDB cannot show: schemas, accounts, refusals and limits.

mod limits;
mod records;
mod schemas;

use std::collections::BTreeSet;
use std::sync::Arc;

use cofferdam_sdk::text::write_json_row;
use cofferdam_sdk::{
    Column, DataType, Error, Field, Outcome, Payload, Rows, Schema, Shape, Transform, parse_options,
};
use cofferdam_sql::{Sql, function_names};
use serde_json::{Value, json};

fn open(options: impl Into<Value>) -> Result<Sql, Error> {
    Sql::open(parse_options(&options.into().to_string())?)
}

fn planned(options: impl Into<Value>, input: &Rows) -> Result<Arc<Schema>, Error> {
    let (_, Shape::Rows(output)) = open(options)?.plan(&Shape::Rows(input.schema.clone()))? else {
        panic!("the output is not rows");
    };
    output.check().unwrap();
    Ok(output)
}

/// Checks the outcome as the host does.
fn run(options: impl Into<Value>, input: &Rows) -> Outcome {
    let mut sql = open(options).unwrap();
    let (mut plan, declared) = sql.plan(&Shape::Rows(input.schema.clone())).unwrap();
    let outcome = sql.apply(&mut plan, Payload::Rows(input.clone())).unwrap();
    outcome.check(input.len).unwrap();
    assert!(outcome.batches.iter().all(|batch| batch.payload.shape() == declared));
    outcome
}

fn lines(outcome: &Outcome) -> Vec<String> {
    let rows = outcome.batches.iter().filter_map(|batch| batch.payload.rows());
    let line = |(rows, row)| {
        let mut line = Vec::new();
        write_json_row(&mut line, rows, row);
        String::from_utf8(line).unwrap()
    };
    rows.flat_map(|rows| (0..rows.len).map(move |row| (rows, row))).map(line).collect()
}

fn message(error: Error) -> String {
    let Error::BadOption { message, .. } = error else { panic!("{error} is not a bad option") };
    message
}

fn rows(fields: Vec<Field>, values: &[Value]) -> Rows {
    fn push(column: &mut Column, field: &Field, value: &Value) {
        let children = column.children.iter_mut().zip(&field.children);
        match value {
            Value::Null => column.push_null(field),
            Value::Bool(value) => column.push_bool(*value),
            Value::Number(value) if field.data_type == DataType::Int64 => {
                column.push(value.as_i64().unwrap())
            }
            Value::Number(value) => column.push(value.as_i64().unwrap() as i32),
            Value::String(value) => column.push_bytes(value.as_bytes()),
            Value::Array(items) => {
                items.iter().for_each(|item| push(&mut column.children[0], &field.children[0], item));
                column.end_list();
            }
            Value::Object(_) => {
                children.for_each(|(child, field)| push(child, field, &value[&field.name]));
                column.end_row();
            }
        }
    }
    let mut rows = Rows::with_capacity(Arc::new(Schema::new(fields)), values.len());
    for (index, (column, field)) in rows.columns.iter_mut().zip(&rows.schema.fields).enumerate() {
        values.iter().for_each(|row| push(column, field, &row[index]));
    }
    Rows { len: values.len(), ..rows }
}

fn orders() -> Rows {
    let items = Field::new("items", DataType::List).with_children(vec![Field::new("item", DataType::Int32)]);
    let fields =
        vec![Field::new("amount", DataType::Int64), Field::new("note", DataType::Text).nullable(), items];
    let values = [
        json!([10, "7", [1, 2]]),
        json!([0, "x", []]),
        json!([i64::MAX, null, [5, 0, 5]]),
        json!([4, "9", [4]]),
    ];
    rows(fields, &values)
}

#[test]
fn the_manual_lists_exactly_the_functions() {
    let manual = include_str!("../../../../docs/sql.md");
    let section = manual.split("## Functions").nth(1).unwrap().split("\n#").next().unwrap();
    let listed: BTreeSet<&str> = section.split('`').skip(1).step_by(2).collect();
    let differing: Vec<_> =
        listed.symmetric_difference(&function_names().into_iter().collect()).copied().collect();
    assert_eq!(differing, [""; 0]);
}
