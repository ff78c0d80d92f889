//! Cuts a file's bytes, as they arrive and in whatever encoding, into chunks of whole rows.

use std::mem::take;

use cofferdam_sdk::{Chunk, Error, Result};
use cofferdam_spelling::charset::{Charset, Units};
use encoding_rs::{BIG5, GB18030, GBK, SHIFT_JIS};

use super::scan::{BLOCK, Marks, Scanner};
use super::{Dialect, MAX_ROW_BYTES};

/// Any unit that is not an ASCII character.
const OTHER: u8 = 0x80;

/// Turns an encoding's units into one byte each, in which ASCII means what it seems to.
#[derive(Debug)]
enum Skeleton {
    Same,
    Utf16 {
        big_endian: bool,
        half: Option<u8>,
    },
    /// The second byte of a character may be `|` or `\`.
    DoubleByte {
        is_shift_jis: bool,
        after_lead: bool,
    },
}

impl Skeleton {
    fn new(charset: &Charset) -> Self {
        match *charset {
            Charset::Utf16 { big_endian } => Self::Utf16 { big_endian, half: None },
            Charset::MultiByte(encoding) if [SHIFT_JIS, GBK, GB18030, BIG5].contains(&encoding) => {
                Self::DoubleByte { is_shift_jis: encoding == SHIFT_JIS, after_lead: false }
            }
            _ => Self::Same,
        }
    }

    fn of<'a>(&mut self, mut bytes: &'a [u8], out: &'a mut Vec<u8>) -> &'a [u8] {
        out.clear();
        match self {
            Self::Same => return bytes,
            Self::Utf16 { big_endian, half } => {
                let turn = if *big_endian { 8 } else { 0 };
                let narrow = |pair| u16::from_le_bytes(pair).rotate_left(turn).min(OTHER.into()) as u8;
                if let (Some(first), [second, rest @ ..]) = (*half, bytes) {
                    out.push(narrow([first, *second]));
                    (*half, bytes) = (None, rest);
                }
                let (pairs, odd) = bytes.as_chunks();
                out.extend(pairs.iter().copied().map(narrow));
                *half = half.or(odd.first().copied());
            }
            Self::DoubleByte { is_shift_jis, after_lead } => out.extend(bytes.iter().map(|&byte| {
                let is_second = *after_lead;
                *after_lead = !is_second && byte > 0x80 && !(*is_shift_jis && matches!(byte, 0xa0..0xe0));
                if is_second && byte >= 0x40 { OTHER } else { byte }
            })),
        }
        out
    }
}

/// Offsets count the encoding's units from the end of the byte-order mark.
#[derive(Debug)]
pub struct Cutter {
    scanner: Scanner,
    skeleton: Skeleton,
    scratch: Vec<u8>,
    units: Units,
    chunk_units: u64,
    /// Bytes of the mark, and rows above the data, that are still to come.
    mark_bytes: usize,
    skip_rows: u64,
    offset: u64,
    line: u64,
    row_start: u64,
    row_line: u64,
    chunk_start: u64,
    chunk_line: u64,
    records: u32,
    lines: Vec<u32>,
}

/// One call's input and output.
struct Stretch<'a> {
    units: &'a [u8],
    chunks: Vec<Chunk>,
    max_chunks: usize,
}

impl Cutter {
    pub fn new(charset: &Charset, dialect: Dialect, chunk_bytes: usize) -> Self {
        Self {
            scanner: Scanner::new(dialect),
            skeleton: Skeleton::new(charset),
            scratch: Vec::new(),
            units: charset.units(),
            chunk_units: (chunk_bytes / charset.units().size()) as u64,
            mark_bytes: 0,
            skip_rows: 0,
            offset: 0,
            line: 1,
            row_start: 0,
            row_line: 1,
            chunk_start: 0,
            chunk_line: 1,
            records: 0,
            lines: Vec::new(),
        }
    }

    /// The byte-order mark and these rows become chunks of no records.
    pub fn skipping(self, mark_bytes: usize, skip_rows: u64) -> Self {
        Self { mark_bytes, skip_rows, ..self }
    }

    /// Chunks, without context, for all the rows that the bytes complete. Past `max_chunks` the rest is one.
    pub fn cut(&mut self, bytes: &[u8], last: bool, max_chunks: usize) -> Result<Vec<Chunk>> {
        let (mark, bytes) = bytes.split_at(self.mark_bytes.min(bytes.len()));
        self.mark_bytes -= mark.len();
        let mut scratch = take(&mut self.scratch);
        let units = self.skeleton.of(bytes, &mut scratch);
        let mut stretch = Stretch { units, chunks: Vec::new(), max_chunks };
        if !mark.is_empty() {
            stretch.chunks.push(Chunk { bytes: mark.len() as u32, ..Chunk::default() });
        }
        // The rest of a CRLF whose CR ended the last chunk.
        if self.scanner.is_after_return() && self.chunk_start == self.offset && units.starts_with(b"\n") {
            stretch.chunks.push(Chunk { bytes: self.units.size() as u32, ..Chunk::default() });
            self.chunk_start += 1;
        }

        let (blocks, tail) = units.as_chunks();
        let mut base = self.offset;
        for block in blocks {
            let marks = self.scanner.block(block);
            self.count(marks, base, &mut stretch)?;
            base += BLOCK as u64;
        }
        let marks = self.scanner.bytes(tail);
        self.count(marks, base, &mut stretch)?;
        if self.row_start > self.chunk_start {
            self.end_chunk(&mut stretch);
        }
        self.offset += units.len() as u64;
        self.check_length(self.offset)?;

        let mut chunks = stretch.chunks;
        self.scratch = scratch;
        if last {
            chunks.extend(self.unfinished_row()?);
        }
        Ok(chunks)
    }

    #[inline(always)]
    fn count(&mut self, marks: Marks, base: u64, stretch: &mut Stretch) -> Result<()> {
        let is_routine = (marks.breaks ^ marks.ends) | marks.strays | self.skip_rows == 0
            && self.line == self.chunk_line + u64::from(self.records)
            && base + (BLOCK as u64) < self.chunk_start + self.chunk_units.min(MAX_ROW_BYTES as u64 / 4);
        if is_routine {
            let rows = marks.ends.count_ones();
            self.records += rows;
            self.line += u64::from(rows);
            self.row_line = self.line;
            let after_last = base + u64::from(u64::BITS - marks.ends.leading_zeros());
            self.row_start = if rows > 0 { after_last } else { self.row_start };
        } else if marks.breaks | marks.strays != 0 {
            self.count_singly(marks, base, stretch)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn count_singly(&mut self, marks: Marks, base: u64, stretch: &mut Stretch) -> Result<()> {
        let mut events = marks.breaks | marks.strays;
        while events != 0 {
            let (bit, at) = (events & events.wrapping_neg(), base + u64::from(events.trailing_zeros()));
            events ^= bit;
            // One reject could hide any number of rows, and there is no telling where the next one starts.
            if marks.strays & bit != 0 && self.line > self.row_line {
                return Err(self.runaway(&format!("runs on to a quote inside a cell on line {}", self.line)));
            }
            self.line += u64::from(marks.breaks & bit != 0);
            if marks.ends & bit != 0 {
                self.end_row(at, stretch)?;
            }
        }
        Ok(())
    }

    fn end_row(&mut self, at: u64, stretch: &mut Stretch) -> Result<()> {
        self.check_length(at)?;
        let line = (self.row_line - self.chunk_line) as u32;
        (self.row_start, self.row_line) = (at + 1, self.line);
        let is_due = if self.skip_rows > 0 {
            self.skip_rows -= 1;
            self.skip_rows == 0
        } else {
            if line != self.records {
                self.lines.extend(self.lines.len() as u32..self.records);
                self.lines.push(line);
            }
            self.records += 1;
            self.row_start - self.chunk_start >= self.chunk_units && stretch.chunks.len() < stretch.max_chunks
        };
        if is_due {
            self.end_chunk(stretch);
        }
        Ok(())
    }

    /// Ends it after the last whole row, whose line break lies in this stretch.
    fn end_chunk(&mut self, stretch: &mut Stretch) {
        let has_feed = stretch.units[(self.row_start - 1 - self.offset) as usize..].starts_with(b"\r\n");
        let end = self.row_start + u64::from(has_feed);
        stretch.chunks.push(Chunk {
            bytes: (end - self.chunk_start) as u32 * self.units.size() as u32,
            records: take(&mut self.records),
            first_line: Some(self.chunk_line),
            lines: take(&mut self.lines),
            context: Vec::new(),
        });
        (self.chunk_start, self.chunk_line) = (end, self.row_line);
    }

    fn unfinished_row(&self) -> Result<Option<Chunk>> {
        if self.scanner.is_in_quotes() {
            return Err(self.runaway("is never closed"));
        }
        let half = u32::from(matches!(self.skeleton, Skeleton::Utf16 { half: Some(_), .. }));
        let bytes = (self.offset - self.chunk_start) as u32 * self.units.size() as u32 + half;
        let (records, first_line) = ((self.skip_rows == 0).into(), Some(self.row_line));
        Ok((bytes > 0).then(|| Chunk { bytes, records, first_line, ..Chunk::default() }))
    }

    fn check_length(&self, end: u64) -> Result<()> {
        // The LF of the CRLF before the row may be counted with it.
        if end - self.row_start <= (MAX_ROW_BYTES / self.units.size()) as u64 + 1 {
            return Ok(());
        }
        Err(Error::bad_record(format!(
            "line {}: the row is over the limit of {} MiB; is a quote not closed, or is the file not CSV?",
            self.row_line,
            MAX_ROW_BYTES >> 20
        )))
    }

    fn runaway(&self, how: &str) -> Error {
        Error::bad_record(format!(
            "line {}: a quote that opens in this row {how}; close it, or set `escape` if quotes are escaped, \
             or `quote: \"\"` if they are ordinary text",
            self.row_line
        ))
    }
}
