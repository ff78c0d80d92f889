//! One Avro layout, and the quick way to read files that need nothing more.
//!
//! `split` cuts such a file into chunks of whole records. For each chunk, `record` gathers the records in a
//! `tile`, the unusual ones by way of `rewrite`, and `columns` reads each tile one column at a time.

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Chunk, Error, Messages, Outcome, Result, Schema};
use cofferdam_spelling::charset::{Bom, Charset, Charsets};

use crate::framing::Framing;
use crate::layout::Layout;
use crate::record::RecordReader;
use crate::split::Context;
use crate::{Records, Trim, WidthUnit};

#[derive(Clone)]
pub struct Format {
    pub layout: Layout,
    pub schema: Arc<Schema>,
    pub charsets: Rc<Charsets>,
    pub unit: WidthUnit,
    pub trim: Trim,
    pub records: Records,
    pub header_lines: u32,
}

impl Format {
    /// What the splitter knew when it cut this chunk.
    fn reopen<'a>(&'a self, chunk: &'a Chunk) -> Result<(Context<'a>, &'a Charset)> {
        let context = Context::from_bytes(&chunk.context)
            .ok_or_else(|| Error::fatal("the chunk is not one that this decoder cut"))?;
        let charset = self.charsets.choose(Bom::at_start_of(context.bom)).map_err(Error::bad_record)?;
        Ok((context, charset))
    }

    pub fn decode(&self, input: &Messages) -> Outcome {
        let values = &input.values;
        let mut reader = RecordReader::new(self, &values.values, values.len);
        (0..values.len).for_each(|index| reader.read_message(index, values.range(index)));
        reader.finish()
    }

    pub fn decode_chunk(&self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        let (context, charset) = self.reopen(chunk)?;
        let mut reader = RecordReader::new(self, bytes, chunk.records as usize);
        reader.read_chunk(charset, context.first_record)?;
        let mut outcome = reader.finish();
        if let Some(reject) = outcome.rejects.first_mut()
            && (reject.index, context.first_record) == (0, 1)
        {
            reject.reason += ". If this is a header, set `header_lines: 1`";
        }
        Ok(outcome)
    }

    pub fn originals(
        &self,
        chunk: &Chunk,
        mut bytes: &[u8],
        records: &[u32],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let (_, charset) = self.reopen(chunk)?;
        let (mut framing, mut all) = (Framing::new(self, charset).map_err(Error::bad_record)?, Vec::new());
        while !bytes.is_empty() {
            let (record, rest) = bytes.split_at(framing.find_end(bytes).unwrap_or(bytes.len()));
            let line = charset.units().strip_suffix(record, b'\n').filter(|_| self.records == Records::Lines);
            all.push(line.map_or(record, |line| charset.units().strip_suffix(line, b'\r').unwrap_or(line)));
            bytes = rest;
        }
        Ok(records.iter().map(|&record| all.get(record as usize).map(|bytes| bytes.to_vec())).collect())
    }
}
