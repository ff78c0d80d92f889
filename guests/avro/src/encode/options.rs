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
    /// The codec of a file's blocks. The default is `snappy`.
    pub compression: Option<Compression>,
    /// Write with exactly this schema, not with one derived from the rows.
    pub schema: Option<OptionFile>,
    /// What stands before each message. The default is `confluent` with a registry, else `bare`.
    pub framing: Option<Framing>,
    /// The schema registry that gives the schema its id.
    pub registry: Option<Registry>,
    /// The subject that the schema is registered under.
    pub subject: Option<String>,
    /// How the subject is named. The default is `topic`.
    pub subject_strategy: Option<SubjectStrategy>,
    /// Whether a schema that the registry lacks is registered. The default is true.
    pub auto_register: Option<bool>,
    /// Write with a registered schema: the subject's `latest`, or the one with this id.
    #[serde(rename = "use")]
    pub registered: Option<Use>,
    /// With `use`, refuse a registered schema that is not the rows' own.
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
