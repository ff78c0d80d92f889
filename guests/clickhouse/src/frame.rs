//! Compression. A request's body may be any number of packed pieces, one after the other.

use cityhash_rs::cityhash_102_128;
use cofferdam_sdk::Result;
use cofferdam_sdk::host::{self, Codec};

use crate::options::Compression;

/// One of ClickHouse's own frames is a checksum of the rest, a method, two sizes and the data.
const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = 9;
const LZ4_METHOD: u8 = 0x82;
const ZSTD_METHOD: u8 = 0x90;

impl Compression {
    pub fn pack(self, plain: &[u8]) -> Result<Vec<u8>> {
        let (method, packed) = match self {
            Self::Lz4 => (LZ4_METHOD, host::compress(Codec::Lz4, plain)?),
            Self::Zstd => (ZSTD_METHOD, host::compress(Codec::Zstd, plain)?),
            Self::Gzip => return host::compress(Codec::Gzip, plain),
            Self::None => return Ok(plain.to_vec()),
        };
        let sizes = [HEADER_BYTES + packed.len(), plain.len()].map(|size| (size as u32).to_le_bytes());
        let mut frame = [&[0; CHECKSUM_BYTES][..], &[method], sizes.as_flattened(), &packed].concat();
        // The crate puts the hash's first word in the upper half.
        let checksum = cityhash_102_128(&frame[CHECKSUM_BYTES..]).rotate_right(64);
        frame[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
        Ok(frame)
    }

    /// Only for what [`Self::pack`] gave.
    pub fn unpack(self, packed: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Lz4 => host::decompress(Codec::Lz4, &packed[CHECKSUM_BYTES + HEADER_BYTES..]),
            Self::Zstd => host::decompress(Codec::Zstd, &packed[CHECKSUM_BYTES + HEADER_BYTES..]),
            Self::Gzip => host::decompress(Codec::Gzip, packed),
            Self::None => Ok(packed.to_vec()),
        }
    }
}
