//! Codecs at native speed, with bounded output.

use std::cell::RefCell;
use std::io::{self, Read};

use cofferdam_data::Error;

use super::Reply;

/// Slow codecs work a slice at a time, so that the caller's deadline can end the call between two.
const SLICE_BYTES: u64 = 256 << 10;
/// Keeps a hostile xz header from claiming a huge dictionary.
const MAX_XZ_MEMORY: u64 = 128 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Snappy,
    Deflate,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
}

thread_local! {
    /// The encoder's table, and an output buffer that need not be zeroed for each block.
    static SNAPPY: RefCell<(snap::raw::Encoder, Vec<u8>)> = RefCell::new((snap::raw::Encoder::new(), Vec::new()));
}

pub async fn compress(codec: Codec, data: &[u8]) -> Reply<Vec<u8>> {
    let failed = |error: io::Error| Error::fatal(format!("cannot compress with {codec:?}: {error}"));
    let level = flate2::Compression::default();
    let encoder: Box<dyn Read + Send> = match codec {
        Codec::Snappy => return compress_snappy(data).map_err(failed),
        Codec::Lz4 => return Ok(lz4_flex::block::compress(data)),
        Codec::Deflate => Box::new(flate2::bufread::DeflateEncoder::new(Sliced::new(data), level)),
        Codec::Gzip => Box::new(flate2::bufread::GzEncoder::new(Sliced::new(data), level)),
        // In one call the frame records its content's size, which some readers need.
        Codec::Zstd => return zstd::bulk::compress(data, zstd::DEFAULT_COMPRESSION_LEVEL).map_err(failed),
        Codec::Bzip2 => {
            Box::new(bzip2::bufread::BzEncoder::new(Sliced::new(data), bzip2::Compression::default()))
        }
        Codec::Xz => Box::new(liblzma::bufread::XzEncoder::new(Sliced::new(data), 3)),
    };
    drain(encoder, usize::MAX).await.map_err(failed)
}

fn compress_snappy(data: &[u8]) -> io::Result<Vec<u8>> {
    const MAX_KEPT_BYTES: usize = 4 << 20;
    SNAPPY.with_borrow_mut(|(encoder, scratch)| {
        let needed = snap::raw::max_compress_len(data.len());
        if needed > MAX_KEPT_BYTES {
            return Ok(encoder.compress_vec(data)?);
        }
        scratch.resize(needed.max(scratch.len()), 0);
        let length = encoder.compress(data, scratch)?;
        Ok(scratch[..length].to_vec())
    })
}

pub async fn decompress(codec: Codec, data: &[u8], limit: usize) -> Reply<Vec<u8>> {
    let damaged = |error: io::Error| {
        Error::bad_record(format!(
            "the {} data cannot be unpacked: {error}",
            format!("{codec:?}").to_lowercase()
        ))
    };
    let input = Sliced::new(data);
    let decoder: Box<dyn Read + Send> = match codec {
        Codec::Snappy => return decompress_snappy(data, limit).map_err(damaged),
        Codec::Lz4 => return decompress_lz4(data, limit).map_err(damaged),
        Codec::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(input)),
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Codec::Zstd => Box::new(zstd::Decoder::with_buffer(input).map_err(damaged)?),
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Codec::Xz => {
            let stream =
                liblzma::stream::Stream::new_stream_decoder(MAX_XZ_MEMORY, liblzma::stream::CONCATENATED);
            Box::new(liblzma::bufread::XzDecoder::new_stream(
                input,
                stream.map_err(|error| damaged(error.into()))?,
            ))
        }
    };
    drain(decoder, limit).await.map_err(damaged)
}

fn decompress_snappy(data: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    if snap::raw::decompress_len(data)? > limit {
        return Err(too_large(limit));
    }
    Ok(snap::raw::Decoder::new().decompress_vec(data)?)
}

/// A block does not state its size, so the room is doubled until it fits.
fn decompress_lz4(data: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut room = (data.len() * 4 + 64).min(limit);
    loop {
        match lz4_flex::block::decompress(data, room) {
            Err(lz4_flex::block::DecompressError::OutputTooSmall { .. }) if room < limit => {
                room = (room * 2).min(limit);
            }
            Err(lz4_flex::block::DecompressError::OutputTooSmall { .. }) => return Err(too_large(limit)),
            unpacked => return unpacked.map_err(io::Error::other),
        }
    }
}

async fn drain(mut reader: Box<dyn Read + Send + '_>, limit: usize) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    loop {
        match reader.by_ref().take(SLICE_BYTES).read_to_end(&mut output) {
            _ if output.len() > limit => return Err(too_large(limit)),
            Ok(read) if (read as u64) < SLICE_BYTES => return Ok(output),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => tokio::task::yield_now().await,
        }
    }
}

fn too_large(limit: usize) -> io::Error {
    let limit = bytesize::ByteSize(limit as u64);
    io::Error::other(format!("it holds more than {limit}, half of `limits.memory`"))
}

/// Input that says "would block" after each slice, since much input can make little output.
struct Sliced<'a> {
    rest: &'a [u8],
    left_in_slice: usize,
}

impl<'a> Sliced<'a> {
    fn new(rest: &'a [u8]) -> Self {
        Self { rest, left_in_slice: SLICE_BYTES as usize }
    }
}

impl io::BufRead for Sliced<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.left_in_slice == 0 && !self.rest.is_empty() {
            self.left_in_slice = SLICE_BYTES as usize;
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(&self.rest[..self.rest.len().min(self.left_in_slice)])
    }

    fn consume(&mut self, bytes: usize) {
        self.rest = &self.rest[bytes..];
        self.left_in_slice -= bytes;
    }
}

impl Read for Sliced<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = io::BufRead::fill_buf(self)?.read(buffer)?;
        io::BufRead::consume(self, read);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODECS: [Codec; 7] =
        [Codec::Snappy, Codec::Deflate, Codec::Gzip, Codec::Zstd, Codec::Bzip2, Codec::Xz, Codec::Lz4];

    #[tokio::test]
    async fn data_of_several_slices_comes_back_whole_and_cut_data_does_not() {
        let mut random = fastrand::Rng::with_seed(1);
        let data: Vec<u8> = (0..1_200_000).map(|_| random.u8(..64)).collect();
        for codec in CODECS {
            let packed = compress(codec, &data).await.unwrap();
            assert!(decompress(codec, &packed, data.len()).await.unwrap() == data, "{codec:?}");
            let cut = decompress(codec, &packed[..packed.len() / 2], data.len()).await;
            assert!(matches!(cut, Err(Error::BadRecord(_))), "{codec:?}");
        }
    }

    #[tokio::test]
    async fn output_past_the_limit_is_refused() {
        for codec in CODECS {
            let packed = compress(codec, &[0; 600_000]).await.unwrap();
            let error = decompress(codec, &packed, 599_999).await.unwrap_err();
            assert!(error.to_string().contains("limits.memory"), "{codec:?}: {error}");
        }
    }
}
