//! Finds the blocks of a container file, without keeping or opening them.

use cofferdam_sdk::{Chunk, Error, Result, Splitter};

use crate::container::{CODEC_KEY, Compression, MAGIC, SCHEMA_KEY};
use crate::convert::excerpt;
use crate::schema::AvroSchema;
use crate::wire::{MAX_VARINT_BYTES, unzigzag};

const MAX_HEADER_BYTES: usize = 16 << 20;
const MAX_BLOCK_BYTES: usize = 256 << 20;
const MAX_BLOCK_RECORDS: u32 = 1 << 22;
/// No codec needs more to say "nothing".
const MAX_EMPTY_BLOCK_BYTES: usize = 64;
/// Compressed blocks grow by a factor that only their records hint at.
const CHUNK_RECORDS: u32 = 16_384;
const ASSUMED_COMPRESSION: usize = 4;

pub const MARKER_BYTES: usize = 16;

/// What a chunk needs from the header. It is passed within a run, and never stored.
pub struct Context<'a> {
    /// Where the chunk starts in the file.
    pub offset: u64,
    pub compression: Compression,
    pub schema: &'a [u8],
}

impl<'a> Context<'a> {
    fn to_bytes(&self) -> Vec<u8> {
        [&self.offset.to_le_bytes()[..], &[self.compression as u8], self.schema].concat()
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        let (offset, [codec, schema @ ..]) = bytes.split_first_chunk()? else { return None };
        let compression = Compression::ALL.into_iter().find(|&compression| compression as u8 == *codec)?;
        Some(Self { offset: u64::from_le_bytes(*offset), compression, schema })
    }
}

/// Why bytes do not give what was asked of them.
pub enum Stop {
    NeedMore,
    Damaged(String),
}

pub struct BlockHead {
    pub records: u32,
    pub content_bytes: usize,
}

impl BlockHead {
    pub fn read(input: &mut &[u8]) -> Result<Self, Stop> {
        let records = read_count(input, MAX_BLOCK_RECORDS as usize, "records")? as u32;
        Ok(Self { records, content_bytes: read_count(input, MAX_BLOCK_BYTES, "bytes")? })
    }
}

struct Header {
    compression: Compression,
    schema: Vec<u8>,
    marker: [u8; MARKER_BYTES],
}

impl Header {
    fn read(input: &mut &[u8]) -> Result<Self, Stop> {
        if !MAGIC.starts_with(&input[..input.len().min(MAGIC.len())]) {
            return Err(Stop::Damaged(format!("it starts with {}, not with \"Obj\\x01\"", excerpt(input))));
        }
        take(input, MAGIC.len())?;
        let (mut schema, mut codec) = (None, b"null".as_slice());
        while let count @ (..=-1 | 1..) = read_long(input)? {
            if count < 0 {
                read_long(input)?;
            }
            for _ in 0..count.unsigned_abs() {
                let mut bytes =
                    || read_count(input, MAX_HEADER_BYTES, "bytes").and_then(|length| take(input, length));
                match (str::from_utf8(bytes()?), bytes()?) {
                    (Ok(SCHEMA_KEY), value) => schema = Some(value),
                    (Ok(CODEC_KEY), value) => codec = value,
                    _ => {}
                }
            }
        }
        let marker = *input.first_chunk().ok_or(Stop::NeedMore)?;
        take(input, MARKER_BYTES)?;
        let schema = schema.ok_or_else(|| Stop::Damaged("its header has no schema".into()))?;
        parse_schema(schema).map_err(Stop::Damaged)?;
        let compression = Compression::ALL.into_iter().find(|known| known.name().as_bytes() == codec);
        let compression =
            compression.ok_or_else(|| Stop::Damaged(format!("its codec {} is unknown", excerpt(codec))))?;
        Ok(Self { compression, schema: schema.to_vec(), marker })
    }
}

pub fn parse_schema(schema: &[u8]) -> Result<AvroSchema, String> {
    let text = str::from_utf8(schema).map_err(|_| "its schema is not UTF-8")?;
    AvroSchema::parse(text, &[]).map_err(|error| format!("its schema is not valid: {error}"))
}

pub struct FileSplitter {
    chunk_bytes: usize,
    /// The start of the header, or of a block's head, while the rest has not arrived.
    pending: Vec<u8>,
    header: Option<Header>,
    /// The block being passed: how many of its bytes are still to come, the marker included.
    block_left: usize,
    block_start: u64,
    block_records: u32,
    position: u64,
    chunk_start: u64,
    chunk_records: u32,
}

impl Splitter for FileSplitter {
    fn split(&mut self, mut bytes: &[u8], last: bool) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        while !bytes.is_empty() {
            let taken = match &self.header {
                None => self.read_header(bytes)?,
                Some(header) if self.block_left == 0 => self.read_block_head(bytes, header.compression)?,
                Some(header) => self.pass_block(bytes, header.marker)?,
            };
            bytes = &bytes[taken..];
            self.position += taken as u64;
            if self.block_left == 0 && self.pending.is_empty() {
                self.block_start = self.position;
                self.chunk_records += std::mem::take(&mut self.block_records);
                if self.is_chunk_full() {
                    chunks.push(self.end_chunk());
                }
            }
        }
        if last {
            self.check_end()?;
        }
        if self.block_start > self.chunk_start {
            chunks.push(self.end_chunk());
        }
        Ok(chunks)
    }
}

/// The methods that take bytes return how many of them they used.
impl FileSplitter {
    pub fn new(chunk_bytes: usize) -> Self {
        Self {
            chunk_bytes: chunk_bytes.min(MAX_BLOCK_BYTES),
            pending: Vec::new(),
            header: None,
            block_left: 0,
            block_start: 0,
            block_records: 0,
            position: 0,
            chunk_start: 0,
            chunk_records: 0,
        }
    }

    /// Reads something of at most `limit` bytes that may arrive in pieces.
    fn assemble<T>(
        &mut self,
        bytes: &[u8],
        limit: usize,
        read: impl Fn(&mut &[u8]) -> Result<T, Stop>,
    ) -> Result<(Option<T>, usize), String> {
        let before = self.pending.len();
        self.pending.extend_from_slice(&bytes[..bytes.len().min(limit - before)]);
        let mut rest = self.pending.as_slice();
        match read(&mut rest) {
            Ok(found) => {
                let taken = self.pending.len() - rest.len() - before;
                self.pending.clear();
                Ok((Some(found), taken))
            }
            Err(Stop::NeedMore) if self.pending.len() < limit => Ok((None, bytes.len())),
            Err(Stop::NeedMore) => Err(format!("its header is over {limit} bytes long")),
            Err(Stop::Damaged(reason)) => Err(reason),
        }
    }

    fn read_header(&mut self, bytes: &[u8]) -> Result<usize> {
        let (header, taken) = (self.assemble(bytes, MAX_HEADER_BYTES, Header::read))
            .map_err(|reason| Error::bad_record(format!("not a readable Avro container file: {reason}")))?;
        self.header = header;
        Ok(taken)
    }

    fn read_block_head(&mut self, bytes: &[u8], compression: Compression) -> Result<usize> {
        let start = self.block_start;
        let damaged =
            |reason: String| Error::bad_record(format!("the block at byte {start} is damaged: {reason}"));
        let (head, taken) = self.assemble(bytes, 2 * MAX_VARINT_BYTES, BlockHead::read).map_err(damaged)?;
        if let Some(BlockHead { records, content_bytes }) = head {
            let empty = if compression == Compression::None { 0 } else { MAX_EMPTY_BLOCK_BYTES };
            if records == 0 && content_bytes > empty {
                return Err(damaged(format!("it claims no records, but holds {content_bytes} bytes")));
            }
            self.block_records = records;
            self.block_left = content_bytes + MARKER_BYTES;
        }
        Ok(taken)
    }

    fn pass_block(&mut self, bytes: &[u8], marker: [u8; MARKER_BYTES]) -> Result<usize> {
        let content_left = self.block_left.saturating_sub(MARKER_BYTES);
        let taken = bytes.len().min(if content_left > 0 { content_left } else { self.block_left });
        if content_left == 0 && !marker[MARKER_BYTES - self.block_left..].starts_with(&bytes[..taken]) {
            let (start, at) = (self.block_start, self.position - (MARKER_BYTES - self.block_left) as u64);
            return Err(Error::bad_record(format!(
                "the block at byte {start} is damaged: the file's sync marker is not at byte {at}, where it ends"
            )));
        }
        self.block_left -= taken;
        Ok(taken)
    }

    /// The header is a chunk by itself.
    fn is_chunk_full(&self) -> bool {
        let is_plain = self.header.as_ref().is_some_and(|header| header.compression == Compression::None);
        let wanted = self.chunk_bytes / if is_plain { 1 } else { ASSUMED_COMPRESSION };
        self.chunk_start == 0
            || self.position - self.chunk_start >= wanted as u64
            || self.chunk_records >= CHUNK_RECORDS
    }

    fn end_chunk(&mut self) -> Chunk {
        let offset = std::mem::replace(&mut self.chunk_start, self.block_start);
        let records = std::mem::take(&mut self.chunk_records);
        let context =
            self.header.as_ref().filter(|_| records > 0).map(|Header { compression, schema, .. }| {
                Context { offset, compression: *compression, schema }.to_bytes()
            });
        Chunk {
            bytes: (self.block_start - offset) as u32,
            records,
            first_line: None,
            lines: Vec::new(),
            context: context.unwrap_or_default(),
        }
    }

    fn check_end(&self) -> Result<()> {
        let (start, end) = (self.block_start, self.position);
        let fault = match self.header {
            None if end == 0 => "the file is empty, so it is not an Avro container file".into(),
            None => format!("the file is cut short at byte {end}, within its header"),
            Some(_) if start < end => {
                format!("the file is cut short at byte {end}, within the block at byte {start}")
            }
            Some(_) => return Ok(()),
        };
        Err(Error::BadRecord(fault))
    }
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Stop> {
    input.split_off(..length).ok_or(Stop::NeedMore)
}

fn read_long(input: &mut &[u8]) -> Result<i64, Stop> {
    let mut bits = 0;
    for index in 0..MAX_VARINT_BYTES {
        let byte = take(input, 1)?[0];
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < if index == MAX_VARINT_BYTES - 1 { 2 } else { 0x80 } {
            return Ok(unzigzag(bits));
        }
    }
    Err(Stop::Damaged("a number runs over 64 bits".into()))
}

fn read_count(input: &mut &[u8], limit: usize, unit: &str) -> Result<usize, Stop> {
    let count = read_long(input)?;
    let fitting = usize::try_from(count).ok().filter(|&count| count <= limit);
    fitting
        .ok_or_else(|| Stop::Damaged(format!("it claims {count} {unit}, and from 0 to {limit} are allowed")))
}
