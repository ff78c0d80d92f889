//! The parts of an object container file that reading and writing share.

use std::borrow::Cow;

use cofferdam_sdk::host::{self, Codec};
use cofferdam_sdk::{Error, Result};

pub const MAGIC: &[u8; 4] = b"Obj\x01";
pub const SCHEMA_KEY: &str = "avro.schema";
pub const CODEC_KEY: &str = "avro.codec";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    #[default]
    Snappy,
    Deflate,
    Zstd,
    Bzip2,
    Xz,
    // The specification's spellings are variants, since an alias would be missing from the options' schema.
    Null,
    Zstandard,
}

impl Compression {
    pub const ALL: [Self; 6] = [Self::None, Self::Snappy, Self::Deflate, Self::Zstd, Self::Bzip2, Self::Xz];

    /// As a file's header spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None | Self::Null => "null",
            Self::Snappy => "snappy",
            Self::Deflate => "deflate",
            Self::Zstd | Self::Zstandard => "zstandard",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    fn codec(self) -> Option<Codec> {
        match self {
            Self::None | Self::Null => None,
            Self::Snappy => Some(Codec::Snappy),
            Self::Deflate => Some(Codec::Deflate),
            Self::Zstd | Self::Zstandard => Some(Codec::Zstd),
            Self::Bzip2 => Some(Codec::Bzip2),
            Self::Xz => Some(Codec::Xz),
        }
    }

    /// A whole block of `records` datums.
    pub fn block(self, records: usize, datums: &[u8], marker: &[u8; 16]) -> Result<Vec<u8>> {
        let packed = match self.codec() {
            Some(codec) => Cow::Owned(host::compress(codec, datums)?),
            None => Cow::Borrowed(datums),
        };
        let checksum = if self == Self::Snappy { Some(host::crc32(datums)?.to_be_bytes()) } else { None };
        let checksum = checksum.as_slice().as_flattened();
        let size = packed.len() + checksum.len();
        let mut block = Vec::with_capacity(2 * crate::wire::MAX_VARINT_BYTES + size + marker.len());
        crate::wire::write_long(&mut block, records as i64);
        crate::wire::write_long(&mut block, size as i64);
        for part in [&packed, checksum, marker] {
            block.extend_from_slice(part);
        }
        Ok(block)
    }

    /// The datums in a block's content. Damage is [`Error::BadRecord`].
    pub fn unpack(self, content: &[u8]) -> Result<Cow<'_, [u8]>> {
        match self.codec() {
            None => Ok(Cow::Borrowed(content)),
            Some(Codec::Snappy) => {
                let (packed, checksum) =
                    content.split_last_chunk().ok_or_else(|| Error::bad_record("it has no checksum"))?;
                let datums = host::decompress(Codec::Snappy, packed)?;
                if host::crc32(&datums)? != u32::from_be_bytes(*checksum) {
                    return Err(Error::bad_record("its checksum does not match"));
                }
                Ok(Cow::Owned(datums))
            }
            Some(codec) => host::decompress(codec, content).map(Cow::Owned),
        }
    }
}
