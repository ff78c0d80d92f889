//! Gathers an Avro layout's records in tiles, and accounts for each.

use std::ops::Range;

use cofferdam_sdk::{Batch, Error, Outcome, Payload, Reject, Result};
use cofferdam_spelling::charset::{Bom, Charset};

use crate::cell::Cell;
use crate::columns::Columns;
use crate::framing::{END_OF_FILE, Framing};
use crate::rewrite::{Record, Refusal};
use crate::tile::{TILE_ROWS, Tile};
use crate::{Format, Records, WidthUnit};

/// Reads the records of one chunk, or of one batch of messages.
pub struct RecordReader<'a> {
    format: &'a Format,
    input: &'a [u8],
    width: usize,
    has_binary_slots: bool,
    tile: Tile<'a>,
    columns: Columns<'a>,
    /// The record behind each row, those in the tile included.
    origins: Vec<u32>,
    rejects: Vec<Reject>,
    skipped: Vec<u32>,
}

impl<'a> RecordReader<'a> {
    pub fn new(format: &'a Format, input: &'a [u8], records: usize) -> Self {
        let width = format.layout.width();
        let rows = records.min(4 * (input.len() / width + 1));
        Self {
            format,
            input,
            width,
            has_binary_slots: format.layout.has_binary_slots(),
            tile: Tile::new(&format.layout),
            columns: Columns::new(format, rows),
            origins: Vec::with_capacity(rows),
            rejects: Vec::new(),
            skipped: Vec::new(),
        }
    }

    pub fn read_chunk(&mut self, charset: &Charset, first_record: u64) -> Result<()> {
        let mut framing = Framing::new(self.format, charset).map_err(Error::bad_record)?;
        let (mut rest, mut index) = (self.input, 0);
        while !rest.is_empty() {
            let length = match framing.plain_record(rest) {
                Some((record, length)) => {
                    self.tile.push_plain(record);
                    self.note_row(index);
                    length
                }
                None => self.read_unusual(index, rest, charset, &mut framing).map_err(|reject| {
                    let column = reject.column.map(|name| format!(", column `{name}`")).unwrap_or_default();
                    Error::bad_record(format!(
                        "record {}{column}: {}. Without line breaks, the records after it cannot be found",
                        first_record + index as u64,
                        reject.reason
                    ))
                })?,
            };
            (rest, index) = (&rest[length..], index + 1);
        }
        Ok(())
    }

    /// Reads the record at the start of `rest`, and returns its length if that can be trusted.
    #[inline(never)]
    fn read_unusual(
        &mut self,
        index: usize,
        rest: &[u8],
        charset: &Charset,
        framing: &mut Framing,
    ) -> Result<usize, Reject> {
        let length = framing.find_end(rest).unwrap_or(rest.len());
        let record = self.record(index, &rest[..length], charset, false);
        match self.read(&record) {
            Err(Refusal::Encoding(reject)) if framing.counts_characters() => Err(reject),
            refused => {
                self.rejects.extend(refused.err().map(Refusal::into_reject));
                Ok(length)
            }
        }
    }

    pub fn read_message(&mut self, index: usize, range: Range<usize>) {
        let (onwards, message) = (&self.input[range.start..], &self.input[range]);
        let bom = Bom::at_start_of(message).filter(|_| !self.format.layout.slots()[0].kind.is_binary());
        let charset = match self.format.charsets.choose(bom) {
            Ok(charset) => charset,
            Err(reason) => return self.rejects.push(Reject::new(index, reason)),
        };
        let record = self.record(index, &message[bom.map_or(0, Bom::bytes)..], charset, true);
        let may_be_plain = bom.is_none() && charset.extends_ascii() && record.bytes.len() == self.width;
        if let Some(plain) = Cell::new(onwards, self.width).filter(|cell| may_be_plain && cell.is_plain()) {
            self.tile.push_plain(plain);
            self.note_row(index);
        } else if let Err(refusal) = self.read(&record) {
            self.rejects.push(refusal.into_reject());
        }
    }

    /// Reads a record that has neither a byte-order mark nor a line break.
    pub fn read_bare(&mut self, index: usize, range: Range<usize>, charset: &Charset, may_be_short: bool) {
        let (onwards, bytes) = (&self.input[range.start..], &self.input[range]);
        let may_be_plain = charset.extends_ascii() && bytes.len() == self.width;
        if let Some(plain) = Cell::new(onwards, self.width).filter(|cell| may_be_plain && cell.is_plain()) {
            self.tile.push_plain(plain);
            self.note_row(index);
        } else if let Err(refusal) =
            self.read(&Record { format: self.format, index, bytes, charset, may_be_short })
        {
            self.rejects.push(refusal.into_reject());
        }
    }

    /// Takes the line break off. `is_whole` says that the record cannot have been cut short.
    fn record<'r>(
        &self,
        index: usize,
        mut bytes: &'r [u8],
        charset: &'r Charset,
        is_whole: bool,
    ) -> Record<'r>
    where
        'a: 'r,
    {
        let (units, mut may_be_short) = (charset.units(), false);
        if self.format.records == Records::Lines {
            let line = units.strip_suffix(bytes, b'\n');
            may_be_short = is_whole || line.is_some();
            let before_mark = || units.strip_suffix(bytes, END_OF_FILE).filter(|_| !is_whole);
            bytes = line.or_else(before_mark).unwrap_or(bytes);
            while let Some(line) = units.strip_suffix(bytes, b'\r') {
                (bytes, may_be_short) = (line, true);
            }
        }
        Record { format: self.format, index, bytes, charset, may_be_short }
    }

    fn read(&mut self, record: &Record) -> Result<(), Refusal> {
        if record.is_blank_line() {
            self.skipped.push(record.index as u32);
            return Ok(());
        }
        // Where a byte is a character both ways give the same text, and decoding the whole is faster.
        let by_field = match record.charset {
            Charset::SingleByte { .. } => self.has_binary_slots,
            _ => self.format.unit == WidthUnit::Bytes,
        };
        self.tile
            .push_rewritten(|out| if by_field { record.cut_bytes(out) } else { record.cut_chars(out) })?;
        self.note_row(record.index);
        Ok(())
    }

    #[inline(always)]
    fn note_row(&mut self, index: usize) {
        self.origins.push(index as u32);
        if self.tile.len() == TILE_ROWS {
            self.empty_tile();
        }
    }

    fn empty_tile(&mut self) {
        self.columns.append(&mut self.tile);
        self.tile.clear();
    }

    pub fn finish(mut self) -> Outcome {
        self.empty_tile();
        let Self { columns, mut origins, mut rejects, skipped, .. } = self;
        let (mut rows, bad_rows) = columns.finish();
        if !bad_rows.is_empty() {
            let good = Reject::survivors(&bad_rows, rows.len);
            rejects.extend(
                bad_rows.into_iter().map(|reject| Reject { index: origins[reject.index as usize], ..reject }),
            );
            rows = rows.take(&good);
            origins = good.iter().map(|&row| origins[row as usize]).collect();
            rejects.sort_by_key(|reject| reject.index);
        }
        let batch = (rows.len > 0).then_some(Batch { payload: Payload::Rows(rows), origins });
        Outcome { batches: batch.into_iter().collect(), rejects, skipped }
    }
}
