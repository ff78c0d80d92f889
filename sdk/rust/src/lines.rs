//! For a decoder whose files have one record a line.

use crate::{Chunk, Error, Messages, Result, Splitter};

const MAX_LINE_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What [`Decoder::splitter`](crate::Decoder::splitter) returns for such a file.
pub fn splitter(chunk_bytes: usize) -> Box<dyn Splitter> {
    Box::new(Lines { chunk_bytes, lines_before: 0, line_bytes: 0 })
}

/// The records of a chunk that [`splitter`] found, without their LF or CRLF, or the file's byte-order mark.
pub fn of_chunk(chunk: &Chunk, bytes: &[u8]) -> Messages {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).filter(|_| chunk.first_line == Some(1)).unwrap_or(bytes);
    let lines = bytes.split(|&byte| byte == b'\n').take(chunk.records as usize);
    lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect()
}

struct Lines {
    chunk_bytes: usize,
    lines_before: u64,
    /// Of the line in progress.
    line_bytes: usize,
}

impl Lines {
    fn end_line(&mut self, chunks: &mut Vec<Chunk>) {
        self.lines_before += 1;
        let bytes = std::mem::take(&mut self.line_bytes) as u32;
        match chunks.last_mut().filter(|open| (open.bytes as usize) < self.chunk_bytes) {
            Some(open) => (open.bytes, open.records) = (open.bytes + bytes, open.records + 1),
            None => chunks.push(Chunk {
                bytes,
                records: 1,
                first_line: Some(self.lines_before),
                ..Chunk::default()
            }),
        }
    }
}

impl Splitter for Lines {
    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let (mut chunks, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', bytes) {
            self.line_bytes += end + 1 - start;
            start = end + 1;
            self.end_line(&mut chunks);
        }
        self.line_bytes += bytes.len() - start;
        if self.line_bytes > MAX_LINE_BYTES {
            let line = self.lines_before + 1;
            return Err(Error::bad_record(format!(
                "line {line} is over 64 MiB; lines must end in LF or CRLF"
            )));
        }
        if last && self.line_bytes > 0 {
            self.end_line(&mut chunks);
        }
        Ok(chunks)
    }
}
