//! Decodes fixed-width records, in files or messages, into rows.
//!
//! `split` cuts a file into chunks of whole records. For each chunk, `record` checks the records and
//! gathers them in a `tile`, and `columns` reads each tile one column at a time.

mod avro_layout;
mod cell;
mod columns;
mod framing;
mod layout;
mod options;
mod record;
mod split;
mod tile;
mod value;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Chunk, Decoder, Description, Error, Messages, Outcome, Result, Schema, Splitter};

use crate::framing::Framing;
use crate::layout::Layout;
pub use crate::options::{Options, Records, Trim, WidthUnit};
use crate::record::RecordReader;
use crate::split::{Context, FileSplitter};
use cofferdam_spelling::charset::{Bom, Charset, Charsets};

/// All that the options settle.
struct Format {
    layout: Layout,
    schema: Arc<Schema>,
    charsets: Charsets,
    unit: WidthUnit,
    trim: Trim,
    records: Records,
    header_lines: u32,
}

impl Format {
    /// What the splitter knew when it cut this chunk.
    fn reopen<'a>(&'a self, chunk: &'a Chunk) -> Result<(Context<'a>, &'a Charset)> {
        let context = Context::from_bytes(&chunk.context)
            .ok_or_else(|| Error::fatal("the chunk is not one that this decoder cut"))?;
        let charset = self.charsets.choose(Bom::at_start_of(context.bom)).map_err(Error::bad_record)?;
        Ok((context, charset))
    }
}

pub struct FixedWidth(Rc<Format>);

impl Decoder for FixedWidth {
    type Options = Options;

    fn describe() -> Description {
        Description::new("fixed_width", env!("CARGO_PKG_VERSION"), "Reads fixed-width records").filters()
    }

    fn open(options: Options) -> Result<Self> {
        let Options { layout, encoding, width_unit: unit, trim, records, header_lines } = options;
        let layout = avro_layout::read(&layout).map_err(|message| Error::bad_option("layout", message))?;
        let charsets =
            Charsets::new(encoding.as_deref()).map_err(|message| Error::bad_option("encoding", message))?;
        let schema = Arc::new(layout.schema());
        let format = Format { layout, schema, charsets, unit, trim, records, header_lines };
        if let Ok(charset) = format.charsets.choose(None) {
            Framing::new(&format, charset).map_err(|message| Error::bad_option("width_unit", message))?;
        }
        Ok(Self(Rc::new(format)))
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        Some(self.0.schema.clone())
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        let values = &input.values;
        let mut reader = RecordReader::new(&self.0, &values.values, values.len);
        (0..values.len).for_each(|index| reader.read_message(index, values.range(index)));
        Ok(reader.finish())
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(Box::new(FileSplitter::new(self.0.clone(), chunk_bytes)))
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        let (context, charset) = self.0.reopen(chunk)?;
        let mut reader = RecordReader::new(&self.0, bytes, chunk.records as usize);
        reader.read_chunk(charset, context.first_record)?;
        let mut outcome = reader.finish();
        if let Some(reject) = outcome.rejects.first_mut()
            && (reject.index, context.first_record) == (0, 1)
        {
            reject.reason += ". If this is a header, set `header_lines: 1`";
        }
        Ok(outcome)
    }

    fn originals(
        &mut self,
        chunk: &Chunk,
        mut bytes: &[u8],
        records: &[u32],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let (_, charset) = self.0.reopen(chunk)?;
        let (mut framing, mut all) = (Framing::new(&self.0, charset).map_err(Error::bad_record)?, Vec::new());
        while !bytes.is_empty() {
            let (record, rest) = bytes.split_at(framing.find_end(bytes).unwrap_or(bytes.len()));
            let line =
                charset.units().strip_suffix(record, b'\n').filter(|_| self.0.records == Records::Lines);
            all.push(line.map_or(record, |line| charset.units().strip_suffix(line, b'\r').unwrap_or(line)));
            bytes = rest;
        }
        Ok(records.iter().map(|&record| all.get(record as usize).map(|bytes| bytes.to_vec())).collect())
    }
}

cofferdam_sdk::export_decoder!(FixedWidth);
