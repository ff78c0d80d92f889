//! Finds the lines of a file. A chunk's context is the file's byte-order mark.

use std::rc::Rc;

use cofferdam_sdk::{Chunk, Error, Result, Splitter};
use cofferdam_spelling::charset::{Bom, Charsets, Units};

const MAX_LINE_BYTES: usize = 64 << 20;

/// The position after each line feed, in bytes that start with a whole unit.
pub fn line_ends(units: Units, bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\n', bytes).filter_map(move |at| match units {
        Units::Bytes => Some(at + 1),
        Units::LittleEndian => (at % 2 == 0 && bytes.get(at + 1) == Some(&0)).then_some(at + 2),
        Units::BigEndian => (at % 2 == 1 && bytes[at - 1] == 0).then_some(at + 1),
    })
}

pub struct LineSplitter {
    charsets: Rc<Charsets>,
    chunk_bytes: usize,
    /// What cannot be judged yet: the start of what may be a byte-order mark, or half a UTF-16 unit.
    held: Vec<u8>,
    /// Unknown until the file's start has been judged.
    units: Option<Units>,
    /// The bytes of the line in progress.
    line_bytes: usize,
    open: Chunk,
    chunks: Vec<Chunk>,
}

impl LineSplitter {
    pub fn new(charsets: Rc<Charsets>, chunk_bytes: usize) -> Self {
        Self {
            charsets,
            chunk_bytes: chunk_bytes.min(MAX_LINE_BYTES),
            held: Vec::new(),
            units: None,
            line_bytes: 0,
            open: Chunk { first_line: Some(1), ..Chunk::default() },
            chunks: Vec::new(),
        }
    }

    fn begin(&mut self, start: &[u8]) -> Result<Units> {
        let bom = Bom::at_start_of(start);
        self.open.context = start[..bom.map_or(0, Bom::bytes)].to_vec();
        Ok(*self.units.insert(self.charsets.choose(bom).map_err(Error::bad_record)?.units()))
    }

    fn extend_line(&mut self, bytes: usize) -> Result<()> {
        self.line_bytes += bytes;
        if self.line_bytes <= MAX_LINE_BYTES {
            return Ok(());
        }
        Err(Error::bad_record(format!(
            "line {} is over the limit of {} MiB; lines must end in LF or CRLF",
            self.open.line(self.open.records).unwrap_or_default(),
            MAX_LINE_BYTES >> 20
        )))
    }

    fn end_line(&mut self, is_record: bool) {
        self.open.bytes += std::mem::take(&mut self.line_bytes) as u32;
        self.open.records += u32::from(is_record);
        if self.open.bytes as usize >= self.chunk_bytes {
            self.close_chunk();
        }
    }

    fn close_chunk(&mut self) {
        if self.open.bytes > 0 {
            let (first_line, context) = (self.open.line(self.open.records), self.open.context.clone());
            let next = Chunk { first_line, context, ..Chunk::default() };
            self.chunks.push(std::mem::replace(&mut self.open, next));
        }
    }
}

impl Splitter for LineSplitter {
    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let joined = (!self.held.is_empty()).then(|| [&std::mem::take(&mut self.held), bytes].concat());
        let bytes = joined.as_deref().unwrap_or(bytes);
        let may_become_mark = bytes.len() < Bom::MAX_BYTES && matches!(bytes, [0 | 0xef | 0xfe | 0xff, ..]);
        let units = match self.units {
            Some(units) => units,
            None if bytes.is_empty() || (may_become_mark && !last) => {
                self.held = bytes.to_vec();
                return Ok(Vec::new());
            }
            None => self.begin(bytes)?,
        };
        let (bytes, half) = bytes.split_at(bytes.len() - if last { 0 } else { bytes.len() % units.size() });
        self.held.extend_from_slice(half);

        let mut start = 0;
        for end in line_ends(units, bytes) {
            self.extend_line(end - start)?;
            self.end_line(true);
            start = end;
        }
        self.extend_line(bytes.len() - start)?;
        if last {
            // Editors save an empty file as a byte-order mark alone.
            let is_first = self.open.line(self.open.records) == Some(1);
            self.end_line(self.line_bytes > if is_first { self.open.context.len() } else { 0 });
        }
        self.close_chunk();
        Ok(std::mem::take(&mut self.chunks))
    }
}
