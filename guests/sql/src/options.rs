//! The three things that the transform can be asked for.

use std::borrow::Cow;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "give a query, or exactly one of `query`, `filter` and `expressions`")]
pub enum Options {
    Text(String),
    Query { query: String },
    Filter { filter: String },
    Expressions { expressions: Vec<String> },
}

/// One schema for all the forms, so that the host can name a misspelt key.
impl JsonSchema for Options {
    fn schema_name() -> Cow<'static, str> {
        "Options".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({
            "type": ["string", "object"],
            "description": "A SELECT from the table `input`, in DuckDB's dialect.",
            "additionalProperties": false,
            "properties": {
                "query": {
                    "type": "string",
                    "description": "A `SELECT` from the table `input`. A string alone, without this key, means the same."
                },
                "filter": {
                    "type": "string",
                    "description": "Instead of `query`: a condition. Gives a row of no columns for each row in which it is true."
                },
                "expressions": {
                    "type": "array",
                    "items": { "type": "string" },
                    "description": "Instead of `query`: a list of expressions, each perhaps with `AS name`, and each giving a column. One that is exactly a column's name is that column."
                }
            }
        })
    }
}
