//! The decoder's options.

use std::collections::BTreeMap;

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, OptionFile, Result, TimeUnit};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::{Field, ImportPaths, Label, Message, WellKnown};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// For bare messages and files: a `.proto` file, or a descriptor set from `protoc --include_imports -o`.
    pub schema: Option<OptionFile>,
    /// With `schema`: the type's full name, or an end of it that only one has. Not needed if the file has one
    /// top-level message.
    pub message: Option<String>,
    /// The folders in which the paths of imports start. The schema's own folder is not searched unless it is
    /// listed.
    #[serde(default)]
    pub import_paths: ImportPaths,
    /// The schema registry, for messages with Confluent framing: a zero byte, a schema id and message
    /// indexes.
    pub registry: Option<Registry>,
    /// `{ ID: FILE }`: the schema for each id, for messages with Confluent framing and no `registry`.
    pub schemas: Option<BTreeMap<String, OptionFile>>,
    /// Whether the producer's message indexes count the hidden nested message of each `map` field. Python's
    /// client does, and Java's may not. By default a message is rejected if its schema is source text and the
    /// two ways of counting lead to different types.
    pub count_map_entries: Option<bool>,
    /// How messages lie in a file: `delimited` (the default; each behind its length as a varint) or `single`
    /// (the file is one message).
    pub file_framing: Option<FileFraming>,
    /// What becomes of a field that the schema lacks: `warn` (the default) and `ignore` leave it out,
    /// `reject` rejects its message, and `keep` puts it in the bytes column `_unknown_fields`.
    unknown_fields: Option<UnknownFields>,
    /// The unit of `Timestamp` columns: `ns` (the default; the years 1678 to 2261), `us`, `ms` or `s`.
    timestamp_unit: Option<Unit>,
    /// Whether `Timestamp` and its like become one value. The default is `true`; with `false`, they are
    /// structs of their fields.
    well_known_types: Option<bool>,
    /// Whether an absent proto2 field has its declared `default`. The default is `true`; with `false`, it is
    /// null.
    fill_defaults: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileFraming {
    Delimited,
    Single,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnknownFields {
    Warn,
    Keep,
    Reject,
    Ignore,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

/// The options that decide how messages become columns.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub unknown_fields: UnknownFields,
    pub timestamp_unit: TimeUnit,
    well_known_types: bool,
    fill_defaults: bool,
}

impl Mapping {
    pub fn well_known(&self, message: &Message) -> Option<WellKnown> {
        message.well_known.filter(|_| self.well_known_types)
    }

    /// What stands in for a field with presence. In a oneof, null must go on telling which member is set.
    pub fn default_of<'a>(&self, field: &'a Field) -> Option<&'a std::rc::Rc<[u8]>> {
        let applies = self.fill_defaults && field.label == Label::Optional && field.oneof.is_none();
        field.default.as_ref().filter(|_| applies)
    }
}

impl Options {
    pub fn mapping(&self) -> Mapping {
        Mapping {
            unknown_fields: self.unknown_fields.unwrap_or(UnknownFields::Warn),
            timestamp_unit: match self.timestamp_unit.unwrap_or(Unit::Ns) {
                Unit::S => TimeUnit::Second,
                Unit::Ms => TimeUnit::Milli,
                Unit::Us => TimeUnit::Micro,
                Unit::Ns => TimeUnit::Nano,
            },
            well_known_types: self.well_known_types.unwrap_or(true),
            fill_defaults: self.fill_defaults.unwrap_or(true),
        }
    }

    /// Refuses options that would have no effect, or that contradict each other.
    pub fn check(&self) -> Result<()> {
        let (schema, registry, schemas) =
            (self.schema.is_some(), self.registry.is_some(), self.schemas.is_some());
        let faults = [
            (
                "schema",
                !(schema || registry || schemas),
                "is needed, since Protobuf data does not hold its own; for Confluent framing, set `registry` \
                 or `schemas`",
            ),
            ("registry", registry && schema, "and `schema` both give the schema; keep one"),
            ("schemas", schemas && schema, "and `schema` both give the schema; keep one"),
            ("schemas", schemas && registry, "and `registry` both give the schema; keep one"),
            (
                "message",
                self.message.is_some() && !schema,
                "needs `schema`; a framed message names its own type",
            ),
            ("file_framing", self.file_framing.is_some() && !schema, "needs `schema`"),
            (
                "count_map_entries",
                self.count_map_entries.is_some() && schema,
                "needs `registry` or `schemas`",
            ),
        ];
        match faults.into_iter().find(|(_, applies, _)| *applies) {
            Some((name, _, fault)) => Err(Error::bad_option(name, format!("`{name}` {fault}"))),
            None => Ok(()),
        }
    }
}
