//! Greets each name, and leaves out the rows that have none.

use std::sync::Arc;

use cofferdam_sdk::{Description, Outcome, Payload, Result, Schema, Shape, Transform, structs};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// What stands before each name.
    greeting: String,
}

#[derive(serde::Deserialize)]
struct Input {
    id: i64,
    name: Option<String>,
}

#[derive(serde::Serialize)]
struct Output {
    id: i64,
    text: String,
}

pub struct Connector(Options);

impl Connector {
    /// Any collection of rows will do: an `Option`, an array or a `Vec`.
    fn greet(&self, row: Input) -> Option<Output> {
        Some(Output { id: row.id, text: format!("{}, {}", self.0.greeting, row.name?) })
    }
}

impl Transform for Connector {
    type Options = Options;
    type Plan = Arc<Schema>;

    fn describe() -> Description {
        Description::new("my_connector", env!("CARGO_PKG_VERSION"), "Greets each name")
            .filters()
            .example(r#"{ "options": { "greeting": "Hello" }, "rows": [{ "id": 1, "name": "Ada" }] }"#)
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self(options))
    }

    fn plan(&mut self, input: &Shape) -> Result<(Arc<Schema>, Shape)> {
        structs::require(input, &["id", "name"])?;
        let output = structs::schema(&[("id", "int64 not null"), ("text", "text not null")])?;
        Ok((output.clone(), Shape::Rows(output)))
    }

    fn apply(&mut self, output: &mut Arc<Schema>, input: Payload) -> Result<Outcome> {
        Ok(structs::collect(output, structs::read(&input).map(|row| Ok(self.greet(row?)))))
    }
}

cofferdam_sdk::export_transform!(Connector);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_row_without_a_name_is_left_out() {
        let mut transform = Connector::open(Options { greeting: "Hello".into() }).unwrap();
        let rows = [json!({ "id": 1, "name": "Ada" }), json!({ "id": 2 })];
        let input = testing::rows(&[("id", "int64"), ("name", "text")], &rows);
        let outcome = testing::transform(&mut transform, input).unwrap();
        assert_eq!(testing::printed(&outcome), [r#"{"id":1,"text":"Hello, Ada"}"#]);
        assert_eq!(outcome.skipped, [1]);
    }
}
