//! Writes a large file straight to the disk, while the next part of it is being made.
//!
//! Every file here ends in a sync, so the page cache only adds work: each page would be
//! allocated, filled and flushed at once.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};

/// One huge page, which the kernel hands to the disk as one piece and not as 512.
const BUFFER_BYTES: usize = 2 << 20;
const MAX_WRITES: usize = 3;
/// Enough for two files at a time. A new huge page has to be cleared first.
const MAX_SPARE: usize = 2 * (MAX_WRITES + 1);

/// Huge pages that have been written, for any file to fill again.
static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

pub struct Spool {
    file: Arc<File>,
    /// Mapped, because direct writes must be aligned. Its first `filled` bytes follow `offset` in the file.
    buffer: MmapMut,
    is_huge: bool,
    filled: usize,
    offset: u64,
    writes: VecDeque<JoinHandle<io::Result<()>>>,
}

impl Spool {
    /// Unless one is spare, the first buffer has ordinary pages, so that a small file takes little memory.
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        let spare = SPARE.lock().pop();
        let (is_huge, buffer) = (spare.is_some(), spare.map_or_else(|| MmapMut::map_anon(BUFFER_BYTES), Ok)?);
        Ok(Self { file, buffer, is_huge, filled: 0, offset: 0, writes: VecDeque::new() })
    }

    pub async fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        loop {
            let taken;
            (taken, bytes) = bytes.split_at(bytes.len().min(BUFFER_BYTES - self.filled));
            self.buffer[self.filled..][..taken.len()].copy_from_slice(taken);
            self.filled += taken.len();
            if bytes.is_empty() {
                return Ok(());
            }
            self.write_buffer().await?;
        }
    }

    async fn write_buffer(&mut self) -> io::Result<()> {
        if self.offset == 0 {
            bypass_cache(&self.file, true);
        }
        if self.writes.len() >= MAX_WRITES
            && let Some(oldest) = self.writes.pop_front()
        {
            oldest.await??;
        }
        let (file, offset, full) =
            (self.file.clone(), self.offset, std::mem::replace(&mut self.buffer, huge_buffer()?));
        (self.offset, self.filled) = (offset + BUFFER_BYTES as u64, 0);
        let is_huge = std::mem::replace(&mut self.is_huge, true);
        self.writes.push_back(spawn_blocking(move || {
            write_at(&file, &full, offset).map(|()| give_back(full, is_huge))
        }));
        Ok(())
    }

    /// Writes the rest, after which the file can be used in the ordinary way. It is not yet synced.
    pub async fn end(mut self) -> io::Result<()> {
        for write in self.writes.drain(..) {
            write.await??;
        }
        bypass_cache(&self.file, false);
        let Self { file, buffer, is_huge, filled, offset, .. } = self;
        spawn_blocking(move || {
            file.write_all_at(&buffer[..filled], offset).map(|()| give_back(buffer, is_huge))
        })
        .await?
    }
}

fn give_back(buffer: MmapMut, is_huge: bool) {
    let mut spare = SPARE.lock();
    if is_huge && spare.len() < MAX_SPARE {
        spare.push(buffer);
    }
}

fn huge_buffer() -> io::Result<MmapMut> {
    if let Some(spare) = SPARE.lock().pop() {
        return Ok(spare);
    }
    let buffer = MmapMut::map_anon(BUFFER_BYTES)?;
    // Only advice: without huge pages it works the same.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    Ok(buffer)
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
            let (mut spool, mut rest) = (Spool::new(Arc::new(file.reopen().unwrap())).unwrap(), &content[..]);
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
