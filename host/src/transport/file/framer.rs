//! Cuts a file's bytes into pieces of whole records.

use bytes::{Bytes, BytesMut};
use cofferdam_data::Messages;

use crate::flow::{Content, Locator};
use crate::sandbox::{Decoder, Splitter};
use crate::spec::Framing;
use crate::{Error, Result};

/// The most that may be read without completing a record, or a block of them.
const MAX_RECORD_BYTES: usize = 64 << 20;

pub enum Framer {
    Decoder(Box<Splitter>),
    Host(Framing),
}

pub struct Piece {
    pub bytes: Bytes,
    pub records: u64,
    pub locator: Locator,
    pub content: Content,
}

impl Framer {
    pub async fn new(framing: Option<Framing>, decoder: Option<&Decoder>) -> Result<Self> {
        Ok(match (framing, decoder) {
            (None, Some(decoder)) => Self::Decoder(Box::new(decoder.splitter().await?)),
            (framing, _) => Self::Host(framing.unwrap_or(Framing::Lines)),
        })
    }

    pub async fn begin_file(&mut self, chunk_bytes: usize) -> Result<()> {
        match self {
            Self::Decoder(splitter) => splitter.begin_file(chunk_bytes).await,
            Self::Host(_) => Ok(()),
        }
    }

    /// Takes whole records off the front of `pending`, whose last `fresh` bytes are new. When none are,
    /// the file has ended, and there is at least one piece. `offset` counts the records before.
    pub async fn cut(&mut self, pending: &mut BytesMut, fresh: usize, offset: u64) -> Result<Vec<Piece>> {
        let (last, mut pieces) = (fresh == 0, Vec::new());
        match self {
            Self::Decoder(splitter) => {
                for chunk in splitter.split(&pending[pending.len() - fresh..], last).await? {
                    let (bytes, records) =
                        (pending.split_to(chunk.bytes as usize).freeze(), chunk.records.into());
                    let locator = chunk.first_line.map_or(Locator::Records, Locator::Lines);
                    let content =
                        if records == 0 { Content::Nothing } else { Content::Chunk(chunk, bytes.clone()) };
                    pieces.push(Piece { bytes, records, locator, content });
                }
            }
            Self::Host(framing) => {
                let (messages, used, locator) = match framing {
                    Framing::Lines => cut_lines(pending, fresh, offset),
                    Framing::LengthPrefixed => cut_length_prefixed(pending, last, offset)?,
                };
                if used > 0 {
                    let (bytes, records) = (pending.split_to(used).freeze(), messages.len() as u64);
                    pieces.push(Piece {
                        bytes,
                        records,
                        locator,
                        content: Content::Messages(Box::new(messages)),
                    });
                }
            }
        }
        if pending.len() > MAX_RECORD_BYTES {
            let number = offset + pieces.iter().map(|piece| piece.records).sum::<u64>() + 1;
            return Err(Error::Damaged(format!(
                "record {number} is over the limit of 64 MiB; is the format the right one?"
            )));
        }
        if last && pieces.is_empty() {
            pieces.push(Piece {
                bytes: Bytes::new(),
                records: 0,
                locator: Locator::Records,
                content: Content::Nothing,
            });
        }
        Ok(pieces)
    }
}

fn cut_lines(pending: &[u8], fresh: usize, offset: u64) -> (Messages, usize, Locator) {
    let old = pending.len() - fresh;
    let used = match fresh {
        0 => pending.len(),
        _ => memchr::memrchr(b'\n', &pending[old..]).map_or(0, |newline| old + newline + 1),
    };
    let whole = &pending[..used];
    let whole = whole.strip_prefix(b"\xef\xbb\xbf").filter(|_| offset == 0).unwrap_or(whole);
    let lines = whole.split_inclusive(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line));
    (lines.collect(), used, Locator::Lines(offset + 1))
}

fn cut_length_prefixed(pending: &[u8], last: bool, offset: u64) -> Result<(Messages, usize, Locator)> {
    let (mut messages, mut rest) = (Messages::default(), pending);
    while let Some((length, after)) = rest.split_first_chunk() {
        let length = u32::from_be_bytes(*length) as usize;
        // The messages before a fault go out first.
        if length > MAX_RECORD_BYTES && messages.is_empty() {
            return Err(Error::Damaged(format!(
                "record {} claims {length} bytes, over the limit of 64 MiB; is the file really `length_prefixed`?",
                offset + 1
            )));
        }
        let Some((message, after)) = after.split_at_checked(length) else { break };
        messages.values.push_bytes(message);
        rest = after;
    }
    if last && !rest.is_empty() {
        return Err(Error::Damaged(format!(
            "the file ends in the middle of record {}",
            offset + messages.len() as u64 + 1
        )));
    }
    Ok((messages, pending.len() - rest.len(), Locator::Records))
}
