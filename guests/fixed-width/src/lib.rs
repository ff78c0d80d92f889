//! Fixed-width records to rows and back, in files or messages, by an Avro layout or a COBOL copybook.
//!
//! `spec` holds what the options settle. A file of one Avro layout in lines or fixed records goes the quick way,
//! in `format`. Any other is cut up in `file`, and `decode` hands each record to the reader of its type.

mod avro_layout;
mod book;
mod cell;
mod code;
mod columns;
mod control;
mod copybook;
mod decode;
mod ebcdic;
mod encode;
mod file;
mod format;
mod framing;
mod hints;
mod keys;
mod layout;
mod options;
mod probe;
mod read;
mod record;
mod record_type;
mod rewrite;
mod spec;
mod split;
mod tile;
mod totals;
mod value;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Chunk, Decoder, Description, Messages, Outcome, Result, Schema, Splitter};

pub use crate::encode::FixedWidthEncoder;
use crate::format::Format;
pub use crate::options::{Options, Records, Trim, WidthUnit};
use crate::spec::Spec;

pub struct FixedWidth {
    spec: Rc<Spec>,
    quick: Option<Rc<Format>>,
}

impl Decoder for FixedWidth {
    type Options = Options;

    fn describe() -> Description {
        Description::new("fixed_width", env!("CARGO_PKG_VERSION"), "Reads fixed-width and COBOL records")
            .filters()
    }

    fn open(options: Options) -> Result<Self> {
        let spec = Spec::new(options)?;
        Ok(Self { quick: spec.quick_format().cloned().map(Rc::new), spec: Rc::new(spec) })
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        self.spec.schema.clone()
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        Ok(match &self.quick {
            Some(format) => format.decode(input),
            None => decode::messages(&self.spec, input),
        })
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(match &self.quick {
            Some(format) => Box::new(split::FileSplitter::new(format.clone(), chunk_bytes)),
            None => Box::new(file::Chunker::new(self.spec.clone(), chunk_bytes)),
        })
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        match &self.quick {
            Some(format) => format.decode_chunk(chunk, bytes),
            None => Ok(decode::records(&self.spec, &file::records_of(&self.spec, chunk, bytes)?, Vec::new())),
        }
    }

    fn originals(&mut self, chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        if let Some(format) = &self.quick {
            return format.originals(chunk, bytes, records);
        }
        let all = file::records_of(&self.spec, chunk, bytes)?;
        Ok(records
            .iter()
            .map(|&record| all.get(record as usize).map(|record| record.bytes.to_vec()))
            .collect())
    }
}

cofferdam_sdk::export_decoder!(FixedWidth);
cofferdam_sdk::export_encoder!(FixedWidthEncoder);
