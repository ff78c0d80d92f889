//! Cuts a file into chunks of whole records, and infers its columns on the way.

mod context;
mod detect;
mod encoding;
mod framer;
mod nesting;
mod pass;

use cofferdam_sdk::{Chunk, Error, Foresight, Result, Splitter};

pub use self::context::Context;
pub use self::encoding::{Encoding, Records};
pub use self::framer::Layout;
use self::framer::{Boundary, Frame};
use self::pass::{Pass, Progress};
use crate::decode::null_bytes;
use crate::infer::Inference;
use crate::syntax::Rigour;

/// The host's own limit.
const MAX_RECORD_BYTES: usize = 64 << 20;
/// What a chunk may take as columns even if its records are empty.
const MAX_CHUNK_PADDING: usize = 16 << 20;

pub enum Columns {
    Declared { row_bytes: usize },
    Inferred(Rigour),
}

pub struct FileSplitter {
    layout: Option<Layout>,
    chunk_bytes: u64,
    ahead: Pass,
    pass: Pass,
    /// Until it has seen the whole file. In a pipe it runs here, so that every instance has the same columns.
    sampler: Option<Sampler>,
    inferred_columns: Vec<u8>,
    row_bytes: usize,
    /// Where the next chunk starts.
    start: Boundary,
    records_before: u64,
}

/// Shows each record to the inference.
struct Sampler {
    inference: Inference,
    /// From `offset` of the file to the last byte that has arrived.
    records: Records,
    offset: u64,
}

impl FileSplitter {
    pub fn new(layout: Option<Layout>, columns: Columns, chunk_bytes: usize) -> Self {
        let (sampler, row_bytes, inferred_columns) = match columns {
            Columns::Declared { row_bytes } => (None, row_bytes, Vec::new()),
            Columns::Inferred(rigour) => {
                let inference = Inference::new(rigour);
                let columns = inference.file().to_bytes();
                (Some(Sampler { inference, records: Records::default(), offset: 0 }), 0, columns)
            }
        };
        Self {
            layout,
            // A read and the rest of the one before it should make one chunk, not one and a sliver.
            chunk_bytes: chunk_bytes as u64 * 5 / 4,
            ahead: Pass::new(layout),
            pass: Pass::new(layout),
            sampler,
            inferred_columns,
            row_bytes,
            start: Boundary::default(),
            records_before: 0,
        }
    }

    fn infer(&mut self, bytes: &[u8], progress: Option<&Progress>) -> Result<()> {
        let Some(Sampler { inference, records, offset }) = &mut self.sampler else { return Ok(()) };
        if records.raw.size() > MAX_RECORD_BYTES {
            return Err(too_long());
        }
        records.raw.append(bytes);
        let Some(progress) = progress else { return Ok(()) };
        for frame in &progress.frames {
            let range = (frame.start.offset - *offset) as usize..(frame.end - *offset) as usize;
            inference.observe(records.text(range, progress.encoding));
        }
        records.raw.discard((progress.boundary.offset - *offset) as usize);
        *offset = progress.boundary.offset;
        if inference.take_change() {
            let inferred = inference.file();
            (self.inferred_columns, self.row_bytes) = (inferred.to_bytes(), null_bytes(&inferred.record));
        }
        Ok(())
    }

    fn cut(&mut self, frames: &[Frame], end: Boundary, progress: &Progress) -> Chunk {
        let context = Context {
            encoding: progress.encoding,
            layout: progress.layout,
            passed: self.start.passed,
            records_before: self.records_before,
            columns: if frames.is_empty() { &[] } else { &self.inferred_columns },
        };
        let first_line = frames.first().map(|frame| frame.line);
        let lines = frames.iter().map(|frame| (frame.line - frames[0].line) as u32);
        let chunk = Chunk {
            bytes: (end.offset - self.start.offset) as u32,
            records: frames.len() as u32,
            first_line,
            lines: if lines.clone().eq(0..frames.len() as u32) { Vec::new() } else { lines.collect() },
            context: context.to_bytes(),
        };
        (self.start, self.records_before) = (end, self.records_before + frames.len() as u64);
        chunk
    }
}

impl Splitter for FileSplitter {
    fn foresight(&self) -> Foresight {
        let has_nothing_to_learn = self.sampler.is_none() && self.layout == Some(Layout::Lines);
        if has_nothing_to_learn { Foresight::None } else { Foresight::Wanted }
    }

    /// Even with declared columns, a file that is not lines can fail as a whole, and should before its first row.
    fn look_ahead(&mut self, bytes: &[u8], last: bool) -> Result<bool> {
        let progress = self.ahead.feed(bytes, last)?;
        self.infer(bytes, progress.as_ref())?;
        if last {
            self.sampler = None;
        }
        Ok(self.sampler.is_some() || progress.is_none_or(|progress| progress.layout != Layout::Lines))
    }

    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let progress = self.pass.feed(bytes, last)?;
        self.infer(bytes, progress.as_ref())?;
        let Some(progress) = progress else { return Ok(Vec::new()) };
        let mut chunks = Vec::new();
        if self.start.offset < progress.text_start {
            chunks.push(self.cut(&[], Boundary { offset: progress.text_start, ..self.start }, &progress));
        }
        let most_records = (MAX_CHUNK_PADDING / self.row_bytes.max(4)).max(1);
        let mut frames = progress.frames.as_slice();
        while self.start.offset < progress.boundary.offset {
            let fitting = frames.partition_point(|frame| frame.end - self.start.offset <= self.chunk_bytes);
            let (taken, rest) = frames.split_at(fitting.clamp(1, most_records).min(frames.len()));
            let end = rest.first().map_or(progress.boundary, |next| next.start);
            chunks.push(self.cut(taken, end, &progress));
            frames = rest;
        }
        Ok(chunks)
    }
}

fn too_long() -> Error {
    Error::bad_record(format!(
        "a record is longer than {} MiB; the file must be JSON Lines, documents or one array of smaller records, \
         and not an object around them",
        MAX_RECORD_BYTES >> 20
    ))
}
