//! FlatBuffers to rows.

mod buffer;
mod columns;
mod fault;
mod fill;
mod framing;
mod json;
mod reader;
mod split;

use std::num::NonZeroU32;
use std::sync::Arc;

use cofferdam_sdk::{
    Batch, Chunk, Decoder, Description, Error, Messages, OptionFile, OptionFolder, Outcome, Payload, Result,
    Rows, Schema, Splitter,
};
use cofferdam_spelling::quote::quote;

use self::buffer::Buffer;
use self::fill::{Filler, push_members};
use self::reader::Reader;
use self::split::FileSplitter;
use crate::schema::{Definition, Fbs};

const DEFAULT_MAX_EXPANSION: u32 = 256;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// A `.fbs` or `.bfbs` file, told apart by content.
    schema: OptionFile,
    /// The table that a buffer starts with, by its full name or an end of it that only one has. The default
    /// is the schema's `root_type`.
    root: Option<String>,
    /// Folders for `include`. A file is sought beside the one that includes it, then in each folder. Only
    /// listed folders can be read, so list the schema's own too.
    import_paths: Option<Vec<OptionFolder<Fbs>>>,
    /// Whether a buffer starts with its size. By default its first eight bytes tell.
    size_prefixed: Option<bool>,
    /// Whether a buffer of the `root_type` must have the schema's `file_identifier`. The default is `true`.
    check_identifier: Option<bool>,
    /// What becomes of a field or a union member that the schema lacks, or of a deprecated field: `warn` (the
    /// default) and `ignore` leave it out, and `reject` rejects its record.
    unknown_fields: Option<UnknownFields>,
    /// How many times its buffer's size a row may take. The default is 256.
    max_expansion: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum UnknownFields {
    Warn,
    Ignore,
    Reject,
}

pub struct FlatBuffersDecoder {
    definition: Definition,
    schema: Arc<Schema>,
    size_prefixed: Option<bool>,
    /// What each buffer must have.
    identifier: Option<[u8; 4]>,
    /// `Warn` becomes `Ignore` with the warning.
    unknown_fields: UnknownFields,
    max_expansion: usize,
    /// What a row takes when its buffer holds nothing.
    empty_row_bytes: usize,
}

impl Decoder for FlatBuffersDecoder {
    type Options = Options;

    fn describe() -> Description {
        Description::new("flatbuffers", env!("CARGO_PKG_VERSION"), "Reads FlatBuffers messages and files")
    }

    fn open(options: Options) -> Result<Self> {
        let import_paths = options.import_paths.unwrap_or_default();
        let definition = Definition::load(&options.schema, &import_paths, options.root.as_deref())?;
        let schema = columns::row_schema(&definition).filter(|schema| !schema.fields.is_empty());
        let schema = schema.ok_or_else(|| {
            let (table, limit) = (&definition.root_table().name, Schema::MAX_FIELDS);
            Error::bad_option("schema", format!("the table `{table}` must make from 1 to {limit} columns"))
        })?;
        let identifier = definition.identifier.filter(|_| options.check_identifier != Some(false));
        let null_bytes = schema.fields.iter().map(|field| Filler::new(field).null_bytes);
        Ok(Self {
            definition,
            empty_row_bytes: null_bytes.fold(0, usize::saturating_add),
            schema: schema.into(),
            identifier,
            size_prefixed: options.size_prefixed,
            unknown_fields: options.unknown_fields.unwrap_or(UnknownFields::Warn),
            max_expansion: options.max_expansion.map_or(DEFAULT_MAX_EXPANSION, NonZeroU32::get) as usize,
        })
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        Some(self.schema.clone())
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        Ok(self.decode_all(input.iter().map(Option::unwrap_or_default), input.len(), self.size_prefixed))
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(Box::new(FileSplitter::new(self.size_prefixed, chunk_bytes, self.empty_row_bytes)))
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        let is_prefixed = split::is_size_prefixed(chunk);
        // Rejecting it as one record would let `on_error` skip what may be thousands.
        if !is_prefixed && self.size_prefixed.is_none() && Buffer::new(bytes).table(0).is_err() {
            return Err(Error::bad_record(format!(
                "the file starts with {}, as neither a FlatBuffer nor a size-prefixed one does; if it is a \
                 damaged one, set `size_prefixed` to say which",
                quote(&bytes[..bytes.len().min(16)])
            )));
        }
        Ok(self.decode_all(split::buffers(chunk, bytes), chunk.records as usize, Some(is_prefixed)))
    }

    fn originals(&mut self, chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        let buffers: Vec<&[u8]> = split::buffers(chunk, bytes).collect();
        Ok(records.iter().map(|&record| buffers.get(record as usize).map(|buffer| buffer.to_vec())).collect())
    }
}

impl FlatBuffersDecoder {
    fn decode_all<'a>(
        &mut self,
        buffers: impl Iterator<Item = &'a [u8]>,
        count: usize,
        size_prefixed: Option<bool>,
    ) -> Outcome {
        let schema = self.schema.clone();
        let mut fillers: Vec<Filler> = schema.fields.iter().map(Filler::new).collect();
        let mut rows = Rows::with_capacity(schema.clone(), count.min((8 << 20) / self.empty_row_bytes));
        let (mut origins, mut rejects) = (Vec::with_capacity(count), Vec::new());
        for (index, bytes) in buffers.enumerate() {
            match self.push_row(bytes, size_prefixed, &mut fillers, &mut rows) {
                Ok(()) => origins.push(index as u32),
                Err(trail) => {
                    rows.abandon_row();
                    rejects.push(trail.reject(index));
                }
            }
        }
        fillers.iter().zip(&mut rows.columns).for_each(|(filler, column)| filler.finish(column));
        Outcome { rejects, ..Batch { payload: Payload::Rows(rows), origins }.into() }
    }

    fn push_row(
        &mut self,
        bytes: &[u8],
        size_prefixed: Option<bool>,
        fillers: &mut [Filler],
        rows: &mut Rows,
    ) -> fault::Result<()> {
        let pointer = framing::root_pointer(bytes, size_prefixed, self.identifier)?;
        // An absent field is paid for twice: as a member, and as a null.
        let free = self.empty_row_bytes.saturating_mul(2);
        let allowance = bytes.len().saturating_mul(self.max_expansion).saturating_add(free);
        let mut reader = Reader::new(&self.definition.types, bytes, &mut self.unknown_fields, allowance);
        let root = reader.table(self.definition.root_table(), pointer)?;
        push_members(fillers, &mut reader, root, &mut rows.columns)?;
        if pointer == 0 {
            framing::check_end(bytes, reader.buffer.reach())?;
        }
        rows.len += 1;
        Ok(())
    }
}
