//! The one file that an indexed decoder may read.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use cofferdam_data::Error;

use super::Reply;

#[derive(Clone)]
pub enum InputFile {
    Disk { file: Arc<File>, size: u64 },
    Memory(Bytes),
}

impl InputFile {
    pub fn on_disk(file: Arc<File>) -> io::Result<Self> {
        Ok(Self::Disk { size: file.metadata()?.len(), file })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Disk { size, .. } => *size,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub fn read(&self, offset: u64, length: usize, limit: usize) -> Reply<Vec<u8>> {
        if offset.checked_add(length as u64).is_none_or(|end| end > self.size()) {
            return Err(Error::bad_record(format!(
                "the file is damaged: it has no {length} bytes at offset {offset}"
            )));
        }
        if length > limit {
            let limit = ByteSize(limit as u64);
            return Err(Error::bad_record(format!(
                "a part of the file is over {limit}, half of `limits.memory`"
            )));
        }
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..][..length].to_vec()),
            Self::Disk { file, .. } => {
                let mut bytes = vec![0; length];
                let read = file.read_exact_at(&mut bytes, offset);
                read.map(|()| bytes).map_err(|why| Error::fatal(format!("cannot read the file: {why}")))
            }
        }
    }
}
