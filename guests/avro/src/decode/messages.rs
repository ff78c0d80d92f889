//! Decodes messages of one datum each.

use std::collections::HashSet;

use cofferdam_sdk::host::Registry;
use cofferdam_sdk::{Messages, Outcome, Result};

use super::batches::Batches;
use super::cursor::Padded;
use super::fault::Fault;
use super::machine::Failure;
use super::program::Program;
use super::versions::Versions;
use crate::container::MAGIC;
use crate::convert::excerpt;
use crate::framing::{CONFLUENT_MAGIC, SINGLE_OBJECT_MAGIC};

const SCHEMA_ID_HEADER: &str = "__value_schema_id";

/// How a message's schema is found.
pub enum Writers {
    Bare(Program),
    SingleObject { fingerprint: [u8; 8], program: Program },
    Confluent { registry: Option<Registry>, versions: Versions },
}

impl Writers {
    pub fn decode(&mut self, input: &Messages, padded: &mut Padded) -> Result<Outcome> {
        self.fetch_schemas(input)?;
        padded.set(&input.values.values);
        Batches::gather(|batches| {
            for index in 0..input.len() {
                let (message, end) = (input.values.bytes(index), input.values.range(index).end);
                let (program, datum) = match self.unframe(message) {
                    Ok(found) => found,
                    Err(reason) => {
                        batches.reject(index, self.other_format(input, index).unwrap_or(reason), None);
                        continue;
                    }
                };
                let failure = match batches.read(program, index, padded.cursor(end - datum.len()..end)) {
                    Ok(after) if after.remaining() == 0 => continue,
                    Ok(after) => Failure { fault: Fault::Trailing(after.remaining()), slot: None },
                    Err(failure) => failure,
                };
                batches.forget_from(index);
                batches.reject(index, self.explain(&failure.fault, input, index), failure.column(program));
            }
            Ok(())
        })
    }

    /// All ids come first, so that the columns widen before the batch and not within it.
    fn fetch_schemas(&mut self, input: &Messages) -> Result<()> {
        let Self::Confluent { registry, versions } = self else { return Ok(()) };
        let (mut ids, mut seen) = (Vec::new(), HashSet::new());
        for (id, _) in input.iter().filter_map(|message| confluent_id(message?)) {
            if ids.last() != Some(&id) && seen.insert(id) {
                ids.push(id);
            }
        }
        // An id that is unknown now is asked for again in the next call.
        for &id in &ids {
            if !versions.prepare(id)
                && let Some(registry) = registry
                && let Some(registered) = registry.by_id(id)?
            {
                versions.add(registered);
            }
        }
        ids.into_iter().for_each(|id| _ = versions.prepare(id));
        Ok(())
    }

    #[inline]
    fn unframe<'m>(&self, message: &'m [u8]) -> Result<(&Program, &'m [u8]), String> {
        match self {
            Self::Bare(program) => Ok((program, message)),
            Self::SingleObject { fingerprint, program } => {
                match message.strip_prefix(&SINGLE_OBJECT_MAGIC).and_then(<[u8]>::split_first_chunk) {
                    Some((found, datum)) if found == fingerprint => Ok((program, datum)),
                    Some((found, _)) => Err(format!(
                        "the message's schema has the fingerprint {:016x}, and `schema` has {:016x}",
                        u64::from_le_bytes(*found),
                        u64::from_le_bytes(*fingerprint)
                    )),
                    None => Err(lacks(message, "single-object framing (C3 01 and a fingerprint)")),
                }
            }
            Self::Confluent { registry, versions } => {
                let (id, datum) = confluent_id(message)
                    .ok_or_else(|| lacks(message, "Confluent framing (a zero byte and a schema id)"))?;
                match versions.get(id) {
                    Some(program) => Ok((program?, datum)),
                    None if registry.is_some() => Err(format!("the registry has no schema with id {id}")),
                    None => Err(format!("`schemas` has no schema with id {id}")),
                }
            }
        }
    }

    #[cold]
    fn explain(&self, fault: &Fault, input: &Messages, index: usize) -> String {
        let message = input.values.bytes(index);
        match (self, confluent_id(message)) {
            _ if !fault.is_malformed() => fault.to_string(),
            (Self::Confluent { .. }, Some((id, _))) => {
                format!("the message does not follow schema {id}: {fault}")
            }
            (_, framed) => self.other_format(input, index).unwrap_or_else(|| {
                let hint =
                    framed.map(|(id, _)| format!("; if it has Confluent framing (id {id}), set `registry`"));
                format!("the message does not follow `schema`: {fault}{}", hint.unwrap_or_default())
            }),
        }
    }

    /// Names what a message that did not decode seems to be.
    #[cold]
    fn other_format(&self, input: &Messages, index: usize) -> Option<String> {
        let message = input.values.bytes(index);
        let has_id_header = input.headers.as_ref().is_some_and(|headers| {
            headers.range(index).any(|entry| headers.children[0].bytes(entry) == SCHEMA_ID_HEADER.as_bytes())
        });
        if has_id_header && matches!(self, Self::Confluent { .. }) {
            Some(format!(
                "the schema's id is in the `{SCHEMA_ID_HEADER}` header, a framing that is not supported; \
                 have the producer put it in the prefix, or decode bare datums with `schema`"
            ))
        } else if matches!(message.trim_ascii_start(), [b'{' | b'[' | b'"', ..])
            && serde_json::from_slice::<serde::de::IgnoredAny>(message).is_ok()
        {
            Some(format!("the message is JSON, not binary Avro: {}", excerpt(message)))
        } else if message.starts_with(MAGIC) {
            Some("the message is a whole Avro container file, not one datum".into())
        } else if message.starts_with(&SINGLE_OBJECT_MAGIC) && !matches!(self, Self::SingleObject { .. }) {
            Some("the message has single-object framing; set `schema` and `framing: single_object`".into())
        } else {
            None
        }
    }
}

fn confluent_id(message: &[u8]) -> Option<(u32, &[u8])> {
    let (id, datum) = message.strip_prefix(&[CONFLUENT_MAGIC])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), datum))
}

#[cold]
fn lacks(message: &[u8], framing: &str) -> String {
    format!("the message does not start with {framing}: {}", excerpt(message))
}
