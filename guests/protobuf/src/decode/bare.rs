//! Decodes messages of one known type, alone or in a file.

use cofferdam_sdk::{Chunk, Error, OptionFile, Outcome, Result, Splitter};
use cofferdam_spelling::quote::quote;

use super::batches::Batches;
use super::fault::Fault;
use super::machine::Machine;
use super::options::{FileFraming, Options};
use super::program::Program;
use super::shape::Shape;
use super::split::{DelimitedSplitter, SingleSplitter};
use super::table::{ROW, Table};
use crate::framing::schema_id;
use crate::schema::Linked;
use crate::wire;

/// About the most that a chunk's rows take in their columns before any of them holds a value.
const MAX_CHUNK_FILLER_BYTES: usize = 16 << 20;

pub struct BareReader {
    pub program: Program,
    framing: Option<FileFraming>,
}

impl BareReader {
    pub fn new(file: &OptionFile, options: &Options) -> Result<Self> {
        let unusable = |error| Error::bad_option("schema", error);
        let model = Linked::from_file(file, &options.import_paths).map_err(unusable)?.model;
        let (message, mapping) = (model.choose(options.message.as_deref())?, options.mapping());
        let table = Table::new(&Shape::of_row(&model, message, mapping).map_err(unusable)?);
        Ok(Self {
            program: Program::new(model.into(), message, table, mapping),
            framing: options.file_framing,
        })
    }

    pub fn decode<'a>(
        &self,
        machine: &mut Machine,
        messages: impl Iterator<Item = &'a [u8]>,
        hint: &str,
    ) -> Outcome {
        let mut batches = Batches::default();
        for (index, message) in messages.enumerate() {
            batches.read(machine, &self.program, index, message, |failure| {
                self.explain(&failure.fault, message, hint)
            });
        }
        batches.finish()
    }

    pub fn splitter(&self, chunk_bytes: usize) -> Box<dyn Splitter> {
        let max_records = (MAX_CHUNK_FILLER_BYTES / self.program.table.slots[ROW].row_bytes).max(1);
        match self.framing {
            Some(FileFraming::Single) => Box::new(SingleSplitter::default()),
            declared => Box::new(DelimitedSplitter::new(chunk_bytes, max_records as u32, declared.is_some())),
        }
    }

    pub fn decode_chunk(&self, machine: &mut Machine, chunk: &Chunk, bytes: &[u8]) -> Outcome {
        let hint = if self.framing.is_none() {
            "; if the file is one message, set `file_framing: single`"
        } else {
            ""
        };
        self.decode(machine, self.messages_in(bytes).take(chunk.records as usize), hint)
    }

    pub fn messages_in<'a>(&self, chunk: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let (is_single, mut rest) = (self.framing == Some(FileFraming::Single), chunk);
        std::iter::from_fn(move || match rest {
            [] => None,
            _ if is_single => Some(std::mem::take(&mut rest)),
            _ => wire::delimited(&mut rest).ok(),
        })
    }

    #[cold]
    fn explain(&self, fault: &Fault, message: &[u8], hint: &str) -> String {
        let name = &self.program.model[self.program.root.message].name;
        let is_json = || {
            matches!(message.trim_ascii_start(), [b'{' | b'[', ..])
                && serde_json::from_slice::<serde::de::IgnoredAny>(message).is_ok()
        };
        match schema_id(message) {
            _ if !fault.is_malformed() => fault.to_string(),
            Some(id) => format!(
                "the message starts with a zero byte, as no `{name}` does; if it has Confluent framing (id {id}), \
                 set `registry` or `schemas`"
            ),
            None if is_json() => format!("the message is JSON, not binary Protobuf: {}", quote(message)),
            None => format!("the message does not follow `{name}`: {fault}{hint}"),
        }
    }
}
