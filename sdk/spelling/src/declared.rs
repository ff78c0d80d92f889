//! The option `columns`: names and types, in order.

use std::borrow::Cow;

use cofferdam_data::{Error, Field, Schema};
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{parse_type, spell_type};

/// `NAME: TYPE`, or `NAME: { type: TYPE, pattern: PATTERN }`.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Columns(Map<String, Value>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Declared {
    pub field: Field,
    /// For a date or time, as for `strftime`.
    pub pattern: Option<String>,
}

impl Columns {
    /// `option` is its key among the connector's options, for errors.
    pub fn resolve(&self, option: &str) -> Result<Vec<Declared>, Error> {
        let bad = |path: &[&str], message| Error::BadOption {
            path: path.iter().map(ToString::to_string).collect(),
            message,
        };
        let declare = |(name, value): (&String, &Value)| {
            let text = value.as_str().or(value["type"].as_str()).unwrap_or_default();
            let field = parse_type(name, text).map_err(|fault| bad(&[option, name], fault))?;
            Ok(Declared { field, pattern: value["pattern"].as_str().map(str::to_owned) })
        };
        let declared = self.0.iter().map(declare).collect::<Result<Vec<_>, Error>>()?;
        let schema = Schema::new(declared.iter().map(|declared| declared.field.clone()).collect());
        schema.check().map(|()| declared).map_err(|fault| bad(&[option], fault.to_string()))
    }

    /// The option that declares these fields.
    pub fn spell(fields: &[Field]) -> Value {
        Value::Object(fields.iter().map(|field| (field.name.clone(), json!(spell_type(field)))).collect())
    }
}

impl JsonSchema for Columns {
    fn schema_name() -> Cow<'static, str> {
        "Columns".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({
            "type": "object",
            "additionalProperties": {
                "type": ["string", "object"],
                "properties": { "type": { "type": "string" }, "pattern": { "type": "string" } },
                "required": ["type"],
                "additionalProperties": false,
            },
        })
    }
}
