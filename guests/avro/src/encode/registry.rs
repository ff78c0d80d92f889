//! Agrees on a schema and its id with the registry.

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Error, Result, Target};

use super::options::{Options, SubjectStrategy, Use};
use crate::schema::AvroSchema;
use crate::schema::compare::first_difference;

const FORMAT: &str = "AVRO";

pub struct Subjects<'a> {
    pub registry: Registry,
    pub options: &'a Options,
    pub target: &'a Target,
}

impl Subjects<'_> {
    /// The id of `schema`, which is registered if need be and allowed.
    pub fn id_of(&self, schema: &AvroSchema) -> Result<u32> {
        let (subject, text) = (self.subject(schema)?, schema.to_json());
        if self.options.auto_register.unwrap_or(true) {
            return self.registry.register(&subject, FORMAT, &text);
        }
        self.registry.look_up(&subject, FORMAT, &text)?.ok_or_else(|| {
            Error::fatal(format!(
                "the schema is not registered under the subject `{subject}`, and `auto_register` is off; \
                 register it, or set `use: latest`. The schema is {text}"
            ))
        })
    }

    /// The registered schema that `use` names, and its id. `own` is the schema of the rows.
    pub fn fetch(&self, wanted: Use, own: AvroSchema) -> Result<(AvroSchema, u32)> {
        let found = match wanted {
            Use::Id(id) => self.registry.by_id(id)?,
            Use::Latest => self.registry.latest(&self.subject(&own)?)?,
        };
        let Some(found) = found else { return self.stand_in(wanted, own) };
        let schema = AvroSchema::from_registry(&found).map_err(Error::fatal)?;
        if self.options.exact {
            let columns = |schema: &AvroSchema| schema.row_schema().map_err(Error::fatal);
            if let Some(difference) = first_difference(&columns(&own)?.fields, &columns(&schema)?.fields) {
                let (id, subject) = (found.id, self.subject(&own)?);
                let advice = match self.registry.look_up(&subject, FORMAT, &own.to_json())? {
                    Some(right) => format!("the rows' schema has id {right}"),
                    None => "an id that is not in use has the rows' schema registered, and tells its id"
                        .to_owned(),
                };
                return Err(Error::fatal(format!(
                    "the registry holds a different schema under id {id}: {difference}; {advice}"
                )));
            }
        }
        Ok((schema, found.id))
    }

    /// With `exact`, the rows' own schema may take the place that the registry has empty.
    fn stand_in(&self, wanted: Use, own: AvroSchema) -> Result<(AvroSchema, u32)> {
        let subject = self.subject(&own);
        let missing = match wanted {
            Use::Id(id) => format!("the registry holds no schema under id {id}"),
            Use::Latest => format!("the registry holds no schema under the subject `{}`", subject.clone()?),
        };
        if !self.options.exact || self.options.auto_register == Some(false) {
            return Err(Error::fatal(missing));
        }
        match (wanted, self.id_of(&own)?) {
            (Use::Id(wanted), id) if id != wanted => Err(Error::fatal(format!(
                "{missing}, and registering the rows' schema under the subject `{}` gave id {id}; use that id",
                subject?
            ))),
            (_, id) => Ok((own, id)),
        }
    }

    fn subject(&self, schema: &AvroSchema) -> Result<String> {
        if let Some(subject) = &self.options.subject {
            return Ok(subject.clone());
        }
        let (topic, role) = match self.target {
            Target::Values { topic } => (topic, "value"),
            Target::Keys { topic } => (topic, "key"),
            Target::File => return Err(Error::bad_option("registry", "a file has no subject")),
        };
        let record = || {
            schema[schema.root].kind.name().ok_or_else(|| {
                let found = schema.describe(schema.root);
                Error::bad_option(
                    "subject_strategy",
                    format!("it needs a record's name, and the schema is {found}"),
                )
            })
        };
        Ok(match self.options.subject_strategy.unwrap_or(SubjectStrategy::Topic) {
            SubjectStrategy::Topic => format!("{topic}-{role}"),
            SubjectStrategy::Record => record()?.to_owned(),
            SubjectStrategy::TopicRecord => format!("{topic}-{}", record()?),
        })
    }
}
