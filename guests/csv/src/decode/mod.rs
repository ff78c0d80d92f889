//! CSV to rows.

mod column;
pub mod layout;
pub mod options;
mod split;
mod table;

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Chunk, Decoder, Description, Error, Messages, Outcome, Result, Schema, Splitter};

use self::layout::Layout;
use self::options::Options;
pub use self::options::Settings;
use self::split::FileSplitter;
use self::table::{Buffers, Table};
use crate::syntax::Cutter;

pub struct CsvDecoder {
    settings: Rc<Settings>,
    /// The last one used, with the context that it came from. That of messages is empty.
    table: Option<(Vec<u8>, Table)>,
    buffers: Buffers,
}

impl CsvDecoder {
    fn table(&mut self, context: &[u8]) -> Result<(&Table, &mut Buffers)> {
        let cached = match self.table.take().filter(|(known, _)| known == context) {
            Some(cached) => cached,
            None => {
                let layout = match context {
                    [] => Layout::of_messages(&self.settings),
                    _ => Layout::from_context(context)?,
                };
                (context.to_vec(), Table::new(self.settings.clone(), layout)?)
            }
        };
        Ok((&self.table.insert(cached).1, &mut self.buffers))
    }
}

impl Decoder for CsvDecoder {
    type Options = Options;

    fn describe() -> Description {
        Description::new("csv", env!("CARGO_PKG_VERSION"), "Reads CSV files and messages as rows").filters()
    }

    fn open(options: Options) -> Result<Self> {
        Ok(Self { settings: Settings::new(options)?.into(), table: None, buffers: Buffers::default() })
    }

    fn schema(&self) -> Option<Arc<Schema>> {
        self.settings.schema.clone()
    }

    fn decode(&mut self, input: &Messages) -> Result<Outcome> {
        let options = &self.settings.options;
        if self.settings.infers() {
            return Err(Error::fatal(
                "a CSV message is one row without names, so declare all of its `columns`",
            ));
        }
        if options.header == Some(true) || options.skip_rows > Some(0) || options.footer_rows > Some(0) {
            return Err(Error::fatal(
                "a CSV message is one row; `header`, `skip_rows` and `footer_rows` are for files",
            ));
        }
        let (table, buffers) = self.table(&[])?;
        Ok(table.decode_messages(input, buffers))
    }

    fn splitter(&self, chunk_bytes: usize) -> Result<Box<dyn Splitter>> {
        Ok(Box::new(FileSplitter::new(self.settings.clone(), chunk_bytes)))
    }

    fn decode_chunk(&mut self, chunk: &Chunk, bytes: &[u8]) -> Result<Outcome> {
        let (table, buffers) = self.table(&chunk.context)?;
        table.decode_chunk(chunk, bytes, buffers)
    }

    fn originals(&mut self, chunk: &Chunk, bytes: &[u8], records: &[u32]) -> Result<Vec<Option<Vec<u8>>>> {
        let frame = self.table(&chunk.context)?.0.layout.frame;
        let charset = frame.charset(&self.settings)?;
        let (units, mut rest) = (charset.units(), bytes);
        let mut rows = Vec::with_capacity(chunk.records as usize);
        for single in Cutter::new(charset, frame.dialect, 1).cut(bytes, true, usize::MAX)? {
            let row;
            (row, rest) = rest.split_at(single.bytes as usize);
            let row = units.strip_suffix(row, b'\n').unwrap_or(row);
            rows.push(units.strip_suffix(row, b'\r').unwrap_or(row));
        }
        Ok(records.iter().map(|&record| rows.get(record as usize).map(|row| row.to_vec())).collect())
    }
}
