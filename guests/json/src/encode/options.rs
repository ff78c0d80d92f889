//! The encoder's options, which are all about the registry.

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, Result, Schema, Target};
use schemars::JsonSchema;
use serde::Deserialize;

use super::derive;
use crate::REGISTRY_FORMAT;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The schema registry for the rows' JSON Schema. Messages then have Confluent framing, and the kind
    /// `raw`.
    registry: Option<Registry>,
    /// The subject to register the schema under.
    subject: Option<String>,
    /// Instead of `subject`, how it is named: `topic` (the default; `TOPIC-value` or `TOPIC-key`), `record`
    /// (the schema's title) or `topic_record`.
    subject_strategy: Option<SubjectStrategy>,
    /// Whether a schema that the subject lacks is registered. The default is `true`; with `false`, it must
    /// already be there.
    auto_register: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SubjectStrategy {
    Topic,
    Record,
    TopicRecord,
}

impl Options {
    /// Refuses options that would have no effect, or that contradict each other.
    pub fn check(&self, target: &Target) -> Result<()> {
        let (registry, subject) = (self.registry.is_some(), self.subject.is_some());
        let strategy = self.subject_strategy.is_some();
        let faults = [
            (
                "registry",
                registry && *target == Target::File,
                "is for messages; JSON Lines has no schema ids",
            ),
            ("subject", subject && !registry, "needs a `registry`"),
            ("subject_strategy", strategy && !registry, "needs a `registry`"),
            ("auto_register", self.auto_register.is_some() && !registry, "needs a `registry`"),
            ("subject", subject && strategy, "and `subject_strategy` both name the subject; keep one"),
        ];
        match faults.into_iter().find(|(_, applies, _)| *applies) {
            Some((name, _, fault)) => Err(Error::bad_option(name, format!("`{name}` {fault}"))),
            None => Ok(()),
        }
    }

    /// The id of the rows' JSON Schema, which is registered if need be and allowed. `None` without a registry.
    pub fn schema_id(&self, rows: &Schema, is_single_value: bool, target: &Target) -> Result<Option<u32>> {
        let (registry, topic, role) = match (self.registry, target) {
            (Some(registry), Target::Values { topic }) => (registry, topic, "value"),
            (Some(registry), Target::Keys { topic }) => (registry, topic, "key"),
            _ => return Ok(None),
        };
        let title = rows.metadata(Schema::RECORD_TYPE).unwrap_or("Row");
        let subject = self.subject.clone().unwrap_or_else(|| match self.subject_strategy {
            None | Some(SubjectStrategy::Topic) => format!("{topic}-{role}"),
            Some(SubjectStrategy::Record) => title.to_owned(),
            Some(SubjectStrategy::TopicRecord) => format!("{topic}-{title}"),
        });
        let text = derive::json_schema(title, &rows.fields, is_single_value).to_string();
        if self.auto_register.unwrap_or(true) {
            return registry.register(&subject, REGISTRY_FORMAT, &text).map(Some);
        }
        registry.look_up(&subject, REGISTRY_FORMAT, &text)?.map(Some).ok_or_else(|| {
            Error::fatal(format!(
                "the schema is not registered under the subject `{subject}`, and `auto_register` is off; \
                 register it. The schema is {text}"
            ))
        })
    }
}
