//! Finds the buffers of a file: size-prefixed ones in a row, or one that is the whole file.

use cofferdam_sdk::{Chunk, Error, Result, Splitter};
use cofferdam_spelling::quote::quote;

use super::framing::{Head, has_size_prefix, words};
use crate::{MAX_BUFFER_BYTES, WORD};

pub fn is_size_prefixed(chunk: &Chunk) -> bool {
    chunk.context == [1]
}

/// Each with its prefix.
pub fn buffers<'a>(chunk: &Chunk, mut bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let is_prefixed = is_size_prefixed(chunk);
    (0..chunk.records).map(move |_| {
        let stated =
            bytes.first_chunk().filter(|_| is_prefixed).map(|head| words(head)[0].saturating_add(WORD));
        let buffer;
        (buffer, bytes) = bytes.split_at(stated.unwrap_or(usize::MAX).min(bytes.len()));
        buffer
    })
}

pub struct FileSplitter {
    /// The option's word, and then that of the file's first bytes.
    size_prefixed: Option<bool>,
    chunk_bytes: usize,
    chunk_records: u32,
    /// The buffer in progress: where it starts in the file, its first bytes, and how many have come.
    start: u64,
    head: Head,
    seen: usize,
    /// With its prefix. It is known once the head is whole, and never for a buffer that is the whole file.
    size: Option<usize>,
    open: Chunk,
    chunks: Vec<Chunk>,
}

impl FileSplitter {
    /// `row_bytes` is the least that a row takes, however small its buffer is.
    pub fn new(size_prefixed: Option<bool>, chunk_bytes: usize, row_bytes: usize) -> Self {
        let chunk_bytes = chunk_bytes.min(MAX_BUFFER_BYTES);
        Self {
            size_prefixed,
            chunk_bytes,
            chunk_records: (8 * chunk_bytes / row_bytes.max(1)) as u32,
            start: 0,
            head: Head::default(),
            seen: 0,
            size: None,
            open: Chunk::default(),
            chunks: Vec::new(),
        }
    }

    fn read_head(&mut self) -> Result<()> {
        let looks_prefixed = has_size_prefix(&self.head);
        let is_prefixed = *self.size_prefixed.get_or_insert(looks_prefixed);
        let [stated, _] = words(&self.head);
        // A later buffer that starts wrongly is one bad record. In the first it casts doubt on all the sizes.
        let fault = match (is_prefixed, looks_prefixed || (is_prefixed && self.start > 0)) {
            (false, false) => return Ok(()),
            (false, true) => "starts with a size, but `size_prefixed` is false; remove the option".into(),
            (true, false) => "does not start with a size and an offset, but `size_prefixed` is true".into(),
            (true, true) if (2 * WORD..=MAX_BUFFER_BYTES - WORD).contains(&stated) => {
                self.size = Some(WORD + stated);
                return Ok(());
            }
            (true, true) => format!(
                "has {} at byte {}, where a size from 8 bytes to {} MiB should stand; it is damaged, or its \
                 buffers are not `size_prefixed`",
                quote(&self.head[..WORD]),
                self.start,
                MAX_BUFFER_BYTES >> 20
            ),
        };
        Err(Error::bad_record(format!("the file {fault}")))
    }

    fn end_buffer(&mut self) {
        self.open.bytes += self.seen as u32;
        self.open.records += 1;
        self.start += self.seen as u64;
        (self.seen, self.size) = (0, None);
        if self.open.bytes as usize >= self.chunk_bytes || self.open.records > self.chunk_records {
            self.close_chunk();
        }
    }

    fn close_chunk(&mut self) {
        if self.open.records > 0 {
            let context = vec![u8::from(self.size_prefixed == Some(true))];
            self.chunks.push(Chunk { context, ..std::mem::take(&mut self.open) });
        }
    }
}

impl Splitter for FileSplitter {
    fn split(&mut self, mut bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        while !bytes.is_empty() {
            let in_head = self.seen < self.head.len();
            let goal = if in_head { self.head.len() } else { self.size.unwrap_or(usize::MAX) };
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(goal - self.seen));
            if in_head {
                self.head[self.seen..][..piece.len()].copy_from_slice(piece);
            }
            self.seen += piece.len();
            match (self.seen == goal, in_head) {
                (true, true) => self.read_head()?,
                (true, false) => self.end_buffer(),
                _ if self.seen > MAX_BUFFER_BYTES => {
                    return Err(Error::bad_record(format!(
                        "the file has no size prefixes, so it is one buffer, and that is over the limit of {} MiB",
                        MAX_BUFFER_BYTES >> 20
                    )));
                }
                _ => {}
            }
        }
        if last && self.seen > 0 {
            if self.size_prefixed == Some(true) {
                let (seen, start) = (self.seen, self.start);
                let whole = self.size.map(|size| format!(" of {size}")).unwrap_or_default();
                return Err(Error::bad_record(format!(
                    "the file is cut short: the buffer at byte {start} has only {seen}{whole} bytes"
                )));
            }
            self.end_buffer();
        }
        self.close_chunk();
        Ok(std::mem::take(&mut self.chunks))
    }
}
