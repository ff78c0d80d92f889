//! Passes pages through the host's codecs. The `parquet` crate is built without its own, and is told that
//! nothing is compressed.

use bytes::Bytes;
use cofferdam_sdk::host::{self, Codec};
use cofferdam_sdk::{Error, Result};
use parquet::basic::Compression;
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::errors::Result as ParquetResult;

use crate::carried;

fn host_codec(compression: Compression) -> Result<Option<Codec>> {
    Ok(Some(match compression {
        Compression::UNCOMPRESSED => return Ok(None),
        Compression::SNAPPY => Codec::Snappy,
        Compression::GZIP(_) => Codec::Gzip,
        Compression::ZSTD(_) => Codec::Zstd,
        Compression::LZ4 | Compression::LZ4_RAW => Codec::Lz4,
        Compression::BROTLI(_) | Compression::LZO => {
            let name = if compression == Compression::LZO { "LZO" } else { "Brotli" };
            return Err(Error::fatal(format!(
                "the file is compressed with {name}; write it again with snappy, zstd, gzip or lz4"
            )));
        }
    }))
}

fn buffer(page: &mut Page) -> &mut Bytes {
    let (Page::DataPage { buf, .. } | Page::DataPageV2 { buf, .. } | Page::DictionaryPage { buf, .. }) = page;
    buf
}

/// Takes only pages of the format's first version, which are compressed whole.
pub struct Packing<W> {
    pub pages: W,
    pub compression: Compression,
}

impl<W: PageWriter> PageWriter for Packing<W> {
    fn write_page(&mut self, plain: CompressedPage) -> ParquetResult<PageWriteSpec> {
        let mut page = plain.compressed_page().clone();
        if let Some(codec) = host_codec(self.compression).map_err(carried)? {
            *buffer(&mut page) = host::compress(codec, plain.data()).map_err(carried)?.into();
        }
        self.pages.write_page(CompressedPage::new(page, plain.uncompressed_size()))
    }

    fn close(&mut self) -> ParquetResult<()> {
        self.pages.close()
    }
}

pub fn unpack(mut page: Page, compression: Compression) -> Result<Page> {
    let Some(codec) = host_codec(compression)? else { return Ok(page) };
    let plain_bytes = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            def_levels_byte_len.saturating_add(rep_levels_byte_len) as usize
        }
        _ => 0,
    };
    let buffer = buffer(&mut page);
    let Some((levels, packed)) = buffer.split_at_checked(plain_bytes).filter(|(_, rest)| !rest.is_empty())
    else {
        return Ok(page);
    };
    let framed = (compression == Compression::LZ4).then(|| unpack_hadoop_frames(packed)).flatten();
    let values = framed.map_or_else(|| host::decompress(codec, packed), Ok)?;
    *buffer = if levels.is_empty() { values } else { [levels, &values].concat() }.into();
    Ok(page)
}

/// Under the codec `LZ4`, most writers put two sizes before each block, and some do not.
fn unpack_hadoop_frames(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    while !packed.is_empty() {
        let (plain_size, rest) = packed.split_first_chunk()?;
        let (packed_size, rest) = rest.split_first_chunk()?;
        let block;
        (block, packed) = rest.split_at_checked(u32::from_be_bytes(*packed_size) as usize)?;
        let block = host::decompress(Codec::Lz4, block).ok()?;
        plain.extend((block.len() == u32::from_be_bytes(*plain_size) as usize).then_some(block)?);
    }
    Some(plain)
}
