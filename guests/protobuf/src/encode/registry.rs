//! Agrees on a schema and its id with the registry.

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, Result, Target};

use super::options::{Options, SubjectStrategy, Use};
use crate::REGISTRY_FORMAT;
use crate::schema::Linked;

pub struct Subjects<'a> {
    pub registry: Registry,
    pub options: &'a Options,
    pub target: &'a Target,
}

impl Subjects<'_> {
    /// The id of a schema, which is registered if need be and allowed.
    pub fn id_of(&self, text: &str, message: &str) -> Result<u32> {
        let subject = self.subject(Some(message))?;
        if self.options.auto_register.unwrap_or(true) {
            return self.registry.register(&subject, REGISTRY_FORMAT, text);
        }
        self.registry.look_up(&subject, REGISTRY_FORMAT, text)?.ok_or_else(|| {
            Error::fatal(format!(
                "the schema is not registered under the subject `{subject}`, and `auto_register` is off; \
                 register it, or set `use: latest`. The schema is {text}"
            ))
        })
    }

    /// The registered schema that `use` names, and its id.
    pub fn fetch(&self, wanted: Use, message: Option<&str>) -> Result<(Linked, u32)> {
        let (found, place) = match wanted {
            Use::Id(id) => (self.registry.by_id(id)?, format!("id {id}")),
            Use::Latest => {
                let subject = self.subject(message)?;
                (self.registry.latest(&subject)?, format!("the subject `{subject}`"))
            }
        };
        let found =
            found.ok_or_else(|| Error::fatal(format!("the registry holds no schema under {place}")))?;
        Ok((Linked::from_registry(&found, &self.options.import_paths).map_err(Error::fatal)?, found.id))
    }

    fn subject(&self, message: Option<&str>) -> Result<String> {
        if let Some(subject) = &self.options.subject {
            return Ok(subject.clone());
        }
        let (topic, role) = match self.target {
            Target::Values { topic } => (topic, "value"),
            Target::Keys { topic } => (topic, "key"),
            Target::File => return Err(Error::bad_option("registry", "a file has no subject")),
        };
        let record = || {
            message.ok_or_else(|| Error::bad_option("subject_strategy", "it needs a full name in `message`"))
        };
        Ok(match self.options.subject_strategy.unwrap_or(SubjectStrategy::Topic) {
            SubjectStrategy::Topic => format!("{topic}-{role}"),
            SubjectStrategy::Record => record()?.to_owned(),
            SubjectStrategy::TopicRecord => format!("{topic}-{}", record()?),
        })
    }
}
