//! The decoder's options.

use std::collections::BTreeMap;

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, FileKind, OptionFile, OptionFolder, Result};
use cofferdam_spelling::Columns;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::split::Layout;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// `NAME: TYPE`, or `NAME: { type: TYPE, pattern: PATTERN }` for a date or time in a `strftime` form.
    /// Beside a schema, each replaces or adds a column. Without this or a schema, the columns are inferred.
    pub columns: Option<Columns>,
    /// A file with the records' JSON Schema, which gives the columns. Records are not validated against it.
    pub schema: Option<OptionFile>,
    /// The schema registry, for messages with Confluent framing: a zero byte and a schema id.
    pub registry: Option<Registry>,
    /// `{ ID: FILE }`: the JSON Schema for each id, for messages with Confluent framing and no `registry`.
    pub schemas: Option<BTreeMap<String, OptionFile>>,
    /// Folders with the `.json` files that `$ref` names in `schema` or `schemas`.
    #[serde(default)]
    pub import_paths: Vec<OptionFolder<SchemaFile>>,
    /// `bare` or `confluent`. The default is `confluent` with `registry` or `schemas`, else `bare`. Needed
    /// only to pass over the id of framed messages that are read without either.
    pub framing: Option<Framing>,
    /// How a file holds its records: `lines` (JSON Lines), `documents` (values one after another) or `array`
    /// (its elements). By default the file's start tells.
    pub records: Option<Layout>,
    /// With one column in `columns`: each record, even an object, is that column's value.
    #[serde(default)]
    pub single_value: bool,
    /// What becomes of a field that is not declared: `warn` (the default) and `ignore` leave it out, `reject`
    /// rejects its record, and `keep` puts it in the json column `_unknown`.
    pub unknown_fields: Option<UnknownFields>,
    /// What becomes of a record in which a key repeats inside a map or a json column: `reject` (the default)
    /// or `keep`.
    #[serde(default)]
    pub duplicate_keys: DuplicateKeys,
    /// Without `columns` or a schema: whether Kafka Connect's envelope of `schema` and `payload` is read as
    /// its payload. The default is `true`; with `false`, it is a record like any other.
    pub connect_envelope: Option<bool>,
}

pub struct SchemaFile;

impl FileKind for SchemaFile {
    const EXTENSION: &'static str = "json";
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    Bare,
    Confluent,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnknownFields {
    #[default]
    Warn,
    Reject,
    Ignore,
    Keep,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DuplicateKeys {
    #[default]
    Reject,
    Keep,
}

impl Options {
    pub fn is_framed(&self) -> bool {
        self.registry.is_some() || self.schemas.is_some() || self.framing == Some(Framing::Confluent)
    }

    /// Refuses options that would have no effect, or that contradict each other.
    pub fn check(&self) -> Result<()> {
        let (schema, registry, schemas) =
            (self.schema.is_some(), self.registry.is_some(), self.schemas.is_some());
        let (has_schema, columns) = (schema || registry || schemas, self.columns.is_some());
        let faults = [
            ("registry", registry && schema, "and `schema` both give the schema; keep one"),
            ("schemas", schemas && schema, "and `schema` both give the schema; keep one"),
            ("schemas", schemas && registry, "and `registry` both give the schema; keep one"),
            (
                "import_paths",
                !self.import_paths.is_empty() && !schema && !schemas,
                "needs `schema` or `schemas`",
            ),
            (
                "framing",
                self.is_framed() && self.framing == Some(Framing::Bare),
                "must be `confluent` with `registry` or `schemas`",
            ),
            ("records", self.records.is_some() && self.is_framed(), "is for files, which have no schema ids"),
            ("single_value", self.single_value && (has_schema || !columns), "needs `columns`, and no schema"),
            (
                "connect_envelope",
                self.connect_envelope.is_some() && (has_schema || columns),
                "has no effect beside `columns` or a schema",
            ),
            (
                "unknown_fields",
                self.unknown_fields.is_some() && !has_schema && !columns,
                "needs `columns` or a schema; inference keeps every field",
            ),
        ];
        match faults.into_iter().find(|(_, applies, _)| *applies) {
            Some((name, _, fault)) => Err(Error::bad_option(name, format!("`{name}` {fault}"))),
            None => Ok(()),
        }
    }
}
