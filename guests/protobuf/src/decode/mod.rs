//! Protobuf to rows.

mod bare;
mod batches;
mod buffer;
mod convert;
mod fault;
mod framed;
mod json;
mod machine;
mod options;
mod program;
mod settle;
mod shape;
mod split;
mod table;
mod unknown;
mod versions;

use std::sync::Arc;

use cofferdam_sdk::{Chunk, Decoder, Description, Error, Messages, Outcome, Result, Schema, Splitter};

use self::bare::BareReader;
use self::framed::FramedReader;
use self::machine::Machine;
use self::options::Options;

pub struct ProtobufDecoder {
    reader: Reader,
    machine: Machine,
    schema: Option<Arc<Schema>>,
}

enum Reader {
    Bare(BareReader),
    Framed(FramedReader),
}

impl Reader {
    fn of_files(&self) -> Result<&BareReader> {
        match self {
            Self::Bare(reader) => Ok(reader),
            Self::Framed(_) => Err(Error::fatal(
                "`schemas` and `registry` are for Confluent-framed messages; a file of those needs \
                 `framing: length_prefixed` on the source, and a file of delimited messages needs `schema`",
            )),
        }
    }
}

impl Decoder for ProtobufDecoder {
    type Options = Options;

    fn describe() -> Description {
        // Headers tell a message whose schema id is in a header from one that is damaged.
        Description::new(
            "protobuf",
            env!("CARGO_PKG_VERSION"),
            "Reads Protobuf messages and length-delimited files",
        )
        .reads_metadata()
    }

    fn open(options: Options) -> Result<Self> {
        options.check()?;
        let machine = Machine::new(options.mapping());
        let (table, reader) = match &options.schema {
            Some(file) => {
                let reader = BareReader::new(file, &options)?;
                (Some(reader.program.table.clone()), Reader::Bare(reader))
            }
            None => {
                let mut reader = FramedReader::new(options)?;
                (reader.versions.only_table(), Reader::Framed(reader))
            }
        };
        Ok(Self { reader, machine, schema: table.map(|table| table.schema.clone()) })
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        self.schema.clone()
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        match &mut self.reader {
            Reader::Bare(reader) => {
                Ok(reader.decode(&mut self.machine, input.iter().map(Option::unwrap_or_default), ""))
            }
            Reader::Framed(reader) => reader.decode(&mut self.machine, input),
        }
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(self.reader.of_files()?.splitter(chunk_bytes))
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        Ok(self.reader.of_files()?.decode_chunk(&mut self.machine, chunk, bytes))
    }

    fn originals(&mut self, _: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        let messages: Vec<&[u8]> = self.reader.of_files()?.messages_in(bytes).collect();
        Ok(records
            .iter()
            .map(|&record| messages.get(record as usize).map(|message| message.to_vec()))
            .collect())
    }
}
