//! UTF-8 and UTF-16, which are all that JSON is saved in.

use std::ops::Range;

use cofferdam_sdk::{Error, Result};
use cofferdam_spelling::charset::{Bom, Units};

use crate::syntax::{Padded, Text};

/// In no UTF-8, and part of no JSON token.
const NOT_TEXT: u8 = 0xff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    pub const ALL: [Self; 3] = [Self::Utf8, Self::Utf16Le, Self::Utf16Be];

    /// Of a message.
    #[inline]
    pub fn marked(bytes: &[u8]) -> Self {
        match bytes {
            [0xff, 0xfe, ..] => Self::Utf16Le,
            [0xfe, 0xff, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// Of a file that starts so, and the length of its byte-order mark. `None` until enough has arrived.
    pub fn of_file(start: &[u8], last: bool) -> Result<Option<(Self, usize)>> {
        // JSON starts with ASCII, so without a mark the zero bytes tell.
        Ok(Some(match (Bom::at_start_of(start), start) {
            (_, [1..0x80, 1..=0xff, ..]) => (Self::Utf8, 0),
            _ if start.len() < Bom::MAX_BYTES && !last => return Ok(None),
            (Some(Bom::Utf32), _) | (_, [1..=0xff, 0, 0, 0, ..] | [0, 0, 0, 1..=0xff, ..]) => {
                return Err(Error::bad_record(
                    "the file is UTF-32 or not text; save it as UTF-8, or for messages behind their lengths, set \
                     `framing: length_prefixed` on the source",
                ));
            }
            (Some(bom), _) => (Self::marked(start), bom.bytes()),
            (None, [1..0x80, 0, ..]) => (Self::Utf16Le, 0),
            (None, [0, 1..0x80, ..]) => (Self::Utf16Be, 0),
            (None, _) => (Self::Utf8, 0),
        }))
    }

    pub fn units(self) -> Units {
        [Units::Bytes, Units::LittleEndian, Units::BigEndian][self as usize]
    }

    fn utf16(self, pairs: &[[u8; 2]]) -> impl Iterator<Item = u16> {
        let is_big_endian = self == Self::Utf16Be;
        pairs
            .iter()
            .map(move |&pair| if is_big_endian { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) })
    }

    /// One byte for each whole code unit, which is enough to find where records start and end.
    pub fn narrow<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if self == Self::Utf8 {
            return bytes;
        }
        scratch.clear();
        scratch.extend(self.utf16(bytes.as_chunks().0).map(|unit| unit.min(NOT_TEXT.into()) as u8));
        scratch
    }
}

/// Input, of which any stretch can be had as UTF-8.
#[derive(Default)]
pub struct Records {
    pub raw: Padded,
    transcoded: Padded,
    scratch: Vec<u8>,
}

impl Records {
    /// What is not UTF-16 becomes what is not UTF-8, so that its record is rejected.
    #[inline]
    pub fn text(&mut self, range: Range<usize>, encoding: Encoding) -> Text<'_> {
        if encoding == Encoding::Utf8 { self.raw.text(range) } else { self.transcode(range, encoding) }
    }

    #[inline(never)]
    fn transcode(&mut self, range: Range<usize>, encoding: Encoding) -> Text<'_> {
        let (pairs, rest) = self.raw.content()[range].as_chunks();
        self.scratch.clear();
        for character in char::decode_utf16(encoding.utf16(pairs)) {
            match character {
                Ok(ascii @ ..'\u{80}') => self.scratch.push(ascii as u8),
                Ok(character) => self.scratch.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                Err(_) => self.scratch.push(NOT_TEXT),
            }
        }
        self.scratch.extend(rest.iter().map(|_| NOT_TEXT));
        self.transcoded.set(&self.scratch);
        self.transcoded.whole()
    }
}
