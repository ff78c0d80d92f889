//! Messages and whole files to a column of bytes.

use std::sync::Arc;

use cofferdam_sdk::{
    Batch, Chunk, Column, DataType, Decoder, Description, Error, Field, Messages, Outcome, Payload, Result,
    Rows, Schema, Splitter,
};

const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The name of the one column, which holds each message or whole file as bytes. The default is `value`.
    column: Option<String>,
}

pub struct RawDecoder {
    schema: Arc<Schema>,
}

impl RawDecoder {
    fn outcome(&self, values: Column) -> Outcome {
        let rows = Rows { schema: self.schema.clone(), len: values.len, columns: vec![values] };
        Batch::one_to_one(Payload::Rows(rows)).into()
    }
}

impl Decoder for RawDecoder {
    type Options = Options;

    fn describe() -> Description {
        Description::new("raw", env!("CARGO_PKG_VERSION"), "Reads a message or a whole file as bytes")
    }

    fn open(options: Options) -> Result<Self> {
        match options.column.as_deref().unwrap_or("value") {
            "" => Err(Error::bad_option("column", "a column needs a name")),
            name => Ok(Self { schema: Schema::new(vec![Field::new(name, DataType::Bytes)]).into() }),
        }
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        Some(self.schema.clone())
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        Ok(self.outcome(Column { validity: None, ..input.values.clone() }))
    }

    fn splitter(&self, _chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(Box::new(WholeFile { bytes: 0 }))
    }

    fn decode_chunk(&mut self, _chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        Ok(self.outcome(Messages::from_iter([bytes]).values))
    }

    fn originals(&mut self, _chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(records.iter().map(|_| Some(bytes.to_vec())).collect())
    }
}

struct WholeFile {
    bytes: usize,
}

impl Splitter for WholeFile {
    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        self.bytes += bytes.len();
        if self.bytes > MAX_FILE_BYTES {
            return Err(Error::bad_record(format!(
                "`raw` reads a file as one record, and this one is over the limit of {} MiB; read lines with \
                 `text`, or messages with `framing: length_prefixed` on the source",
                MAX_FILE_BYTES >> 20
            )));
        }
        let whole = Chunk { bytes: self.bytes as u32, records: 1, ..Chunk::default() };
        Ok(Vec::from_iter((last && self.bytes > 0).then_some(whole)))
    }
}
