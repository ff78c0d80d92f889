//! Finds the chunks of a file.

use cofferdam_sdk::{Chunk, Error, Result, Splitter};

use crate::wire::MAX_MESSAGE_BYTES;

const OTHER_FRAMINGS: &str = "a file must hold each message behind its length as a varint; for a file that is one \
                              message set `file_framing: single`, and for lengths of four bytes set \
                              `framing: length_prefixed` on the source";

/// For messages that each stand behind their length as a varint.
pub struct DelimitedSplitter {
    chunk_bytes: u64,
    max_records: u32,
    /// Whether the user said that this is the file's framing.
    is_declared: bool,
    /// The bytes that were taken so far.
    position: u64,
    chunk_start: u64,
    /// The complete messages since `chunk_start`, which end at `message_start`.
    records: u32,
    message_start: u64,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Length { value: u64, shift: u32 },
    Body { left: usize },
}

const BETWEEN_MESSAGES: State = State::Length { value: 0, shift: 0 };

impl DelimitedSplitter {
    pub fn new(chunk_bytes: usize, max_records: u32, is_declared: bool) -> Self {
        Self {
            chunk_bytes: chunk_bytes as u64,
            max_records,
            is_declared,
            position: 0,
            chunk_start: 0,
            records: 0,
            message_start: 0,
            state: BETWEEN_MESSAGES,
        }
    }

    fn end_message(&mut self, chunks: &mut Vec<Chunk>) -> Result<()> {
        // Lengths of four bytes would otherwise be read as three empty messages and a true one.
        if (self.message_start, self.position) == (1, 2) && !self.is_declared {
            return Err(Error::bad_record(
                "the file starts with two zero bytes; if its lengths have four bytes, set `framing: length_prefixed` \
                 on the source, and if its first messages are empty, set `file_framing: delimited`",
            ));
        }
        (self.state, self.message_start) = (BETWEEN_MESSAGES, self.position);
        self.records += 1;
        if self.position - self.chunk_start >= self.chunk_bytes || self.records >= self.max_records {
            self.end_chunk(chunks, false);
        }
        Ok(())
    }

    fn end_chunk(&mut self, chunks: &mut Vec<Chunk>, last: bool) {
        // The second byte may yet show that the first was no message.
        let is_doubtful = self.position == 1 && !self.is_declared && !last;
        if self.records > 0 && !is_doubtful {
            let bytes = (self.message_start - self.chunk_start) as u32;
            chunks.push(Chunk { bytes, records: std::mem::take(&mut self.records), ..Chunk::default() });
            self.chunk_start = self.message_start;
        }
    }

    fn refuse(&self, fault: &str) -> Error {
        Error::bad_record(format!("the message at byte {} {fault}; {OTHER_FRAMINGS}", self.message_start))
    }
}

impl Splitter for DelimitedSplitter {
    fn split(&mut self, mut bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        while let Some(&byte) = bytes.first() {
            let taken;
            (taken, self.state) = match self.state {
                State::Body { left } => {
                    (left.min(bytes.len()), State::Body { left: left.saturating_sub(bytes.len()) })
                }
                State::Length { value, shift } => match value | u64::from(byte & 0x7f) << shift {
                    value if value > MAX_MESSAGE_BYTES as u64 || shift > 28 => {
                        return Err(self.refuse(&format!("claims over {} MiB", MAX_MESSAGE_BYTES >> 20)));
                    }
                    value if byte >= 0x80 => (1, State::Length { value, shift: shift + 7 }),
                    value => (1, State::Body { left: value as usize }),
                },
            };
            bytes = &bytes[taken..];
            self.position += taken as u64;
            if let State::Body { left: 0 } = self.state {
                self.end_message(&mut chunks)?;
            }
        }
        if last && self.position > self.message_start {
            return Err(self.refuse("is cut short"));
        }
        self.end_chunk(&mut chunks, last);
        Ok(chunks)
    }
}

/// For a file that is one message.
#[derive(Default)]
pub struct SingleSplitter {
    length: usize,
}

impl Splitter for SingleSplitter {
    fn split(&mut self, bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        self.length += bytes.len();
        if self.length > MAX_MESSAGE_BYTES {
            return Err(Error::bad_record(format!(
                "a message may have at most {} MiB",
                MAX_MESSAGE_BYTES >> 20
            )));
        }
        let whole = Chunk { bytes: self.length as u32, records: 1, ..Chunk::default() };
        Ok(Vec::from_iter((last && self.length > 0).then_some(whole)))
    }
}
