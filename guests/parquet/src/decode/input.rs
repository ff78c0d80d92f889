//! The host's file, as the `parquet` crate wants it.

use std::io::{self, BufReader, Read};

use bytes::Bytes;
use cofferdam_sdk::host;
use parquet::errors::Result as ParquetResult;
use parquet::file::reader::{ChunkReader, Length};

use super::thrift;
use crate::carried;

/// Only the headers of pages are read as a stream.
const HEADER_BYTES: usize = 1024;

pub struct Input {
    pub size: u64,
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Input {
    type T = BufReader<Rest>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let header =
            || BufReader::with_capacity(HEADER_BYTES, Rest { offset: start.min(self.size), size: self.size });
        thrift::check(header()).map(|()| header())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(host::read_input(start, length as u32).map_err(carried)?.into())
    }
}

pub struct Rest {
    offset: u64,
    size: u64,
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.size - self.offset).min(buffer.len() as u64) as usize;
        buffer[..length]
            .copy_from_slice(&host::read_input(self.offset, length as u32).map_err(io::Error::other)?);
        self.offset += length as u64;
        Ok(length)
    }
}
