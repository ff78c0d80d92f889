//! Reads a file or a pipe, unpacking gzip and zstd on the way.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::BytesMut;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::Listed;
use super::objects::Download;
use crate::flow::{Stamp, Tally};
use crate::{Error, Result};

/// File times are coarse. A file this fresh could change again without its stamp changing.
const STAMP_RESOLUTION: Duration = Duration::from_millis(50);

/// They are read, and counted, as it is opened.
const MAGIC_BYTES: u64 = 4;

type Reader = Box<dyn Read + Send + Sync>;

pub struct Input {
    path: PathBuf,
    /// Away only while a pipe is being read.
    reader: Option<Reader>,
    packed: bool,
    /// A regular file, with its stamp when it was opened, and whether that can be trusted.
    file: Option<(Arc<File>, Stamp, bool)>,
    tally: Arc<Tally>,
    /// How much of a plain file has been read.
    offset: u64,
    /// Of an object. Each read fails if the object no longer has it.
    object_stamp: Option<Stamp>,
}

impl Input {
    pub async fn open(listed: &Listed, tally: Arc<Tally>) -> Result<Self> {
        let listed = listed.clone();
        spawn_blocking(move || Self::open_blocking(&listed, tally).map_err(Error::io("read", &listed.path)))
            .await?
    }

    fn open_blocking(listed: &Listed, tally: Arc<Tally>) -> io::Result<Self> {
        let (inner, file): (Reader, _) = if listed.name == "-" {
            (Box::new(io::stdin()), None)
        } else if let Some(object) = &listed.object {
            (Box::new(Download::new(object.clone(), Handle::current())), None)
        } else {
            let file = Arc::new(File::open(&listed.path)?);
            let found = file.metadata()?;
            let stamp = Stamp::from(&found);
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(stamp.changed.0.max(0) as u64, stamp.changed.1 as u32);
            let is_settled = changed.elapsed().is_ok_and(|age| age > STAMP_RESOLUTION);
            (Box::new(file.clone()), found.is_file().then_some((file, stamp, is_settled)))
        };
        let (mut counted, mut magic) = (Counted { inner, tally: tally.clone() }, Vec::new());
        counted.by_ref().take(MAGIC_BYTES).read_to_end(&mut magic)?;
        let whole = io::Cursor::new(magic.clone()).chain(counted);
        let (reader, packed): (Reader, _) = match magic[..] {
            [0x1f, 0x8b, 0x08, _] => (Box::new(flate2::read::MultiGzDecoder::new(whole)), true),
            // The second is a skippable frame, with which parallel compressors begin.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                (Box::new(zstd::Decoder::new(whole)?), true)
            }
            _ => (Box::new(whole), false),
        };
        Ok(Self {
            path: listed.path.clone(),
            reader: Some(reader),
            packed,
            file,
            tally,
            offset: 0,
            object_stamp: listed.object.as_ref().and(listed.stamp),
        })
    }

    /// As it was when it was opened; `None` for a pipe.
    pub fn stamp(&self) -> Option<Stamp> {
        self.file.as_ref().map(|(_, stamp, _)| *stamp).or(self.object_stamp)
    }

    /// The file itself, if it is local and holds its content as it is.
    pub fn plain_file(&self) -> Option<Arc<File>> {
        self.file.as_ref().filter(|_| !self.packed).map(|(file, ..)| file.clone())
    }

    pub fn is_packed(&self) -> bool {
        self.packed
    }

    /// Appends up to `wanted` bytes, and says how many: 0 at the end.
    pub async fn fill(&mut self, buffer: &mut BytesMut, wanted: usize) -> Result<usize> {
        if let Some(file) = self.plain_file() {
            let fresh =
                append_from(&file, self.offset, buffer, wanted).map_err(Error::io("read", &self.path))?;
            let uncounted = |offset: u64| offset.saturating_sub(MAGIC_BYTES);
            self.tally
                .bytes_read
                .add((uncounted(self.offset + fresh as u64) - uncounted(self.offset)) as usize);
            self.offset += fresh as u64;
            return Ok(fresh);
        }
        let mut reader = self.reader.take().ok_or_else(|| Error::Internal("a read was cut short".into()))?;
        let (before, mut owned, is_file) = (buffer.len(), std::mem::take(buffer), self.file.is_some());
        let until_full = self.stamp().is_some();
        let read = move || {
            owned.resize(before + wanted, 0);
            let outcome = read_some(&mut reader, &mut owned[before..], until_full);
            (reader, owned, outcome)
        };
        // A file is read on the thread that will work on it. A pipe or a store may keep its reader waiting.
        let (reader, owned, outcome) = if is_file { read() } else { spawn_blocking(read).await? };
        (self.reader, *buffer) = (Some(reader), owned);
        let fresh = outcome.map_err(Error::io(if self.packed { "unpack" } else { "read" }, &self.path))?;
        buffer.truncate(before + fresh);
        Ok(fresh)
    }

    /// Refuses a file that was written to while it was read. Gives the stamp to remember it by, if any.
    pub fn check_unchanged(&self) -> Result<Option<Stamp>> {
        let Some((file, opened, is_settled)) = &self.file else { return Ok(self.object_stamp) };
        let now = Stamp::from(&file.metadata().map_err(Error::io("read", &self.path))?);
        if (now.size, now.modified) != (opened.size, opened.modified) {
            return Err(Self::changed());
        }
        Ok(is_settled.then_some(*opened))
    }

    pub fn changed() -> Error {
        Error::Damaged("the file changed while it was read; run again once it is complete".into())
    }

    /// Has the next reads give `copy`, which holds all that was read so far.
    pub fn put_back(&mut self, mut copy: File, has_ended: bool) -> Result<()> {
        copy.rewind().map_err(Error::temporary_file)?;
        // A terminal would be asked for more after its end.
        let rest = self.reader.take().filter(|_| !has_ended).unwrap_or_else(|| Box::new(io::empty()));
        self.reader = Some(Box::new(copy.chain(rest)));
        Ok(())
    }
}

/// Unlike [`Read`], it needs no room that has been zeroed first.
fn append_from(file: &File, offset: u64, buffer: &mut BytesMut, wanted: usize) -> io::Result<usize> {
    buffer.reserve(wanted);
    let mut filled = 0;
    while filled < wanted {
        let room = &mut buffer.spare_capacity_mut()[..wanted - filled];
        let read = match rustix::io::pread(file, room, offset + filled as u64) {
            Err(rustix::io::Errno::INTR) => continue,
            Ok(([], _)) => break,
            outcome => outcome?.0.len(),
        };
        // SAFETY: the kernel has just filled that much of the spare room.
        unsafe { buffer.set_len(buffer.len() + read) };
        filled += read;
    }
    Ok(filled)
}

/// Fills the buffer from a file, and takes what a pipe has.
fn read_some(reader: &mut Reader, buffer: &mut [u8], until_full: bool) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() && (until_full || filled == 0) {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

struct Counted {
    inner: Reader,
    tally: Arc<Tally>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.tally.bytes_read.add(read);
        Ok(read)
    }
}
