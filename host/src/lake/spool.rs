//! Writes a large file straight to the disk, while the next part of it is being made.
//!
//! Every file here ends in a sync, so the page cache only adds work: in the weblog benchmark, filling
//! and flushing it was a fifth of all processor time.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tokio::task::{JoinHandle, spawn_blocking};

/// Direct writes must be aligned to the disk's sectors, in memory and in the file.
const ALIGNMENT: usize = 4096;
const BUFFER_BYTES: usize = 1 << 20;
const MAX_WRITES: usize = 4;

pub struct Spool {
    file: Arc<File>,
    /// What follows `offset` in the file.
    buffer: Buffer,
    offset: u64,
    writes: VecDeque<JoinHandle<io::Result<Buffer>>>,
}

/// The content begins at `start`, which is aligned.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// Takes as much as fits, and returns the rest.
    fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        if self.bytes.capacity() == 0 {
            self.bytes.reserve_exact(BUFFER_BYTES + ALIGNMENT);
            self.start = self.bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
            self.bytes.resize(self.start, 0);
        }
        let (taken, rest) = bytes.split_at(bytes.len().min(BUFFER_BYTES - self.content().len()));
        self.bytes.extend_from_slice(taken);
        rest
    }

    fn content(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl Spool {
    pub fn new(file: Arc<File>) -> Self {
        Self { file, buffer: Buffer::default(), offset: 0, writes: VecDeque::new() }
    }

    pub async fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        loop {
            bytes = self.buffer.fill(bytes);
            if bytes.is_empty() {
                return Ok(());
            }
            if self.offset == 0 {
                bypass_cache(&self.file, true);
            }
            let must_wait = self.writes.len() >= MAX_WRITES;
            let spare = match self.writes.pop_front_if(|write| must_wait || write.is_finished()) {
                Some(write) => write.await??,
                None => Buffer::default(),
            };
            let (file, offset, mut full) =
                (self.file.clone(), self.offset, std::mem::replace(&mut self.buffer, spare));
            self.offset += BUFFER_BYTES as u64;
            self.writes.push_back(spawn_blocking(move || {
                write_at(&file, full.content(), offset)?;
                full.bytes.truncate(full.start);
                Ok(full)
            }));
        }
    }

    /// Writes the rest, after which the file can be used in the ordinary way. It is not yet synced.
    pub async fn end(mut self) -> io::Result<()> {
        for write in self.writes.drain(..) {
            write.await??;
        }
        bypass_cache(&self.file, false);
        spawn_blocking(move || self.file.write_all_at(self.buffer.content(), self.offset)).await?
    }
}

fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    match file.write_all_at(bytes, offset) {
        // Some file systems take the flag, and then want another alignment.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            bypass_cache(file, false);
            file.write_all_at(bytes, offset)
        }
        written => written,
    }
}

/// Where the file system refuses, writes go through the cache, which is only slower.
#[cfg(target_os = "linux")]
fn bypass_cache(file: &File, bypass: bool) {
    use rustix::fs::OFlags;
    let _ = rustix::fs::fcntl_setfl(file, if bypass { OFlags::DIRECT } else { OFlags::empty() });
}

#[cfg(not(target_os = "linux"))]
fn bypass_cache(_: &File, _: bool) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn pieces_of_any_size_make_up_the_file() {
        let mut random = fastrand::Rng::with_seed(3);
        for length in [0, 1, BUFFER_BYTES, BUFFER_BYTES + 1, 9 * BUFFER_BYTES + 4097] {
            let mut content = vec![0; length];
            random.fill(&mut content);
            let file = tempfile::NamedTempFile::new().unwrap();
            let (mut spool, mut rest) = (Spool::new(Arc::new(file.reopen().unwrap())), &content[..]);
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(random.usize(..3 * BUFFER_BYTES).min(rest.len()));
                spool.append(piece).await.unwrap();
            }
            spool.end().await.unwrap();
            assert!(std::fs::read(file.path()).unwrap() == content, "{length} bytes");
        }
    }
}
