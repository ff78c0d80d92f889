//! The encoder's options.

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, OptionFile, Result, Target};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::container::Compression;
use crate::framing::Framing;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// For files: the codec of their blocks. `null` is `none`, and `zstandard` is `zstd`. The default is
    /// `snappy`.
    pub compression: Option<Compression>,
    /// A file with the schema to write. Without it or `use`, the schema is derived from the rows.
    pub schema: Option<OptionFile>,
    /// For messages: what stands before each. The default is `confluent` with `registry`, else `bare`.
    pub framing: Option<Framing>,
    /// For messages: the URL of the schema registry that gives the schema its id.
    pub registry: Option<Registry>,
    /// The subject that the schema is registered under. By default, `subject_strategy` names it.
    pub subject: Option<String>,
    /// In place of `subject`: `topic` for `TOPIC-value` or `TOPIC-key`, `record` for the record's full name,
    /// or `topic_record` for `TOPIC-` and that name. The default is `topic`.
    pub subject_strategy: Option<SubjectStrategy>,
    /// Whether a schema that the registry lacks is registered. With `false`, it must already be under the
    /// subject. The default is `true`.
    pub auto_register: Option<bool>,
    /// Writes with a registered schema, in place of `schema`: `latest` for the subject's newest, or an id.
    #[serde(rename = "use")]
    pub registered: Option<Use>,
    /// With `use`: refuses a registered schema that differs from the rows' own in names, order, types or
    /// nullability.
    #[serde(default)]
    pub exact: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubjectStrategy {
    Topic,
    Record,
    TopicRecord,
}

#[derive(Clone, Copy)]
pub enum Use {
    Latest,
    Id(u32),
}

impl<'de> Deserialize<'de> for Use {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = serde_json::Value::deserialize(deserializer)?;
        match given.as_str().map_or_else(|| given.to_string(), str::to_owned).as_str() {
            "latest" => Ok(Self::Latest),
            id => (id.parse().map(Self::Id)).map_err(|_| {
                serde::de::Error::custom(format!("expected `latest` or a schema id, not {given}"))
            }),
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
    pub fn framing(&self) -> Framing {
        self.framing.unwrap_or(if self.registry.is_some() { Framing::Confluent } else { Framing::Bare })
    }

    /// Refuses options that would have no effect, or that contradict each other.
    pub fn check(&self, target: &Target) -> Result<()> {
        let (file, registry) = (*target == Target::File, self.registry.is_some());
        let confluent = self.framing() == Framing::Confluent;
        let uses = self.registered.is_some();
        let for_messages = "is for messages; a container file holds its own schema";
        let faults = [
            ("registry", file && registry, for_messages),
            ("framing", file && self.framing.is_some(), for_messages),
            (
                "compression",
                !file && self.compression.is_some(),
                "is for files; let the sink compress messages",
            ),
            ("framing", confluent && !registry, "is `confluent`, which needs a `registry`"),
            ("framing", !confluent && registry, "must be `confluent` with a `registry`"),
            ("subject", self.subject.is_some() && !registry, "needs a `registry`"),
            ("subject_strategy", self.subject_strategy.is_some() && !registry, "needs a `registry`"),
            ("auto_register", self.auto_register.is_some() && !registry, "needs a `registry`"),
            ("use", uses && !registry, "needs a `registry`"),
            ("use", uses && self.schema.is_some(), "and `schema` both name the schema; keep one"),
            ("exact", self.exact && !uses, "needs `use`"),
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
