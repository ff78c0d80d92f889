//! The encoder's options.

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, OptionFile, Result, Target};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::ImportPaths;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A `.proto` file, or a descriptor set from `protoc --include_imports -o`. A file needs it; messages
    /// need it or `registry`.
    pub schema: Option<OptionFile>,
    /// The type's full name, or an end of it that only one has. The default is the type that the rows were
    /// read as, if the schema declares it, else the only top-level message.
    pub message: Option<String>,
    /// The folders in which the paths of imports start. The schema's own folder is not searched unless it is
    /// listed.
    #[serde(default)]
    pub import_paths: ImportPaths,
    /// What becomes of a null in a plain proto3 or `repeated` field, which would read back as zero or empty:
    /// `reject` (the default) or `omit`.
    pub nulls: Option<Nulls>,
    /// The schema registry. Messages then have Confluent framing. Without `schema` or `use`, a proto3 schema
    /// is derived from the rows.
    pub registry: Option<Registry>,
    /// The subject to register the schema under.
    pub subject: Option<String>,
    /// Instead of `subject`, how it is named: `topic` (the default; `TOPIC-value` or `TOPIC-key`), `record`
    /// (the message's full name) or `topic_record`.
    pub subject_strategy: Option<SubjectStrategy>,
    /// Whether a schema that the subject lacks is registered. The default is `true`; with `false`, it must
    /// already be there.
    pub auto_register: Option<bool>,
    /// Instead of `schema`, the registered schema to write with: the subject's `latest`, or an id.
    #[serde(rename = "use")]
    pub registered: Option<Use>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Nulls {
    Reject,
    Omit,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubjectStrategy {
    Topic,
    Record,
    TopicRecord,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub enum Use {
    Latest,
    Id(u32),
}

impl TryFrom<serde_json::Value> for Use {
    type Error = String;

    fn try_from(given: serde_json::Value) -> Result<Self, String> {
        match given.as_str().map_or_else(|| given.to_string(), str::to_owned).as_str() {
            "latest" => Ok(Self::Latest),
            id => {
                id.parse().map(Self::Id).map_err(|_| format!("expected `latest` or a schema id, not {given}"))
            }
        }
    }
}

impl JsonSchema for Use {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Use".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["integer", "string"] })
    }
}

impl Options {
    /// Refuses options that would have no effect, or that contradict each other.
    pub fn check(&self, target: &Target) -> Result<()> {
        let (file, registry) = (*target == Target::File, self.registry.is_some());
        let (schema, uses) = (self.schema.is_some(), self.registered.is_some());
        let faults = [
            ("registry", file && registry, "is for messages; a file needs `schema`"),
            (
                "schema",
                file && !schema,
                "is needed: a Protobuf file does not hold one, so no reader could know it",
            ),
            (
                "schema",
                !schema && !registry,
                "or `registry` is needed: a Protobuf message does not hold its schema, so no reader could know it",
            ),
            ("subject", self.subject.is_some() && !registry, "needs a `registry`"),
            ("subject_strategy", self.subject_strategy.is_some() && !registry, "needs a `registry`"),
            ("auto_register", self.auto_register.is_some() && !registry, "needs a `registry`"),
            ("use", uses && !registry, "needs a `registry`"),
            ("use", uses && schema, "and `schema` both name the schema; keep one"),
            ("auto_register", uses && self.auto_register == Some(true), "has no effect beside `use`"),
            ("message", self.message.is_some() && !schema && !uses, "needs `schema` or `use`"),
            (
                "subject",
                self.subject.is_some() && self.subject_strategy.is_some(),
                "and `subject_strategy` both name the subject; keep one",
            ),
        ];
        match faults.into_iter().find(|(_, applies, _)| *applies) {
            Some((name, _, fault)) => Err(Error::bad_option(name, format!("`{name}` {fault}"))),
            None => Ok(()),
        }
    }
}
