//! A store in a local folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rustix::fs::{CWD, RenameFlags};
use tokio::task::{JoinHandle, spawn_blocking};

use super::store::{Store, Upload};
use crate::{Error, Result};

const FLUSH_BYTES: usize = 4 << 20;

pub struct LocalStore {
    root: PathBuf,
}

impl LocalStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }
}

#[async_trait]
impl Store for LocalStore {
    fn address(&self) -> String {
        self.root.display().to_string()
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.root.join(folder);
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        spawn_blocking(move || {
            let names = fs::read_dir(&folder).and_then(|entries| entries.map(name).collect());
            Ok(unless_missing(names).map_err(Error::io("list", &folder))?.unwrap_or_default())
        })
        .await?
    }

    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let path = self.root.join(path);
        spawn_blocking(move || unless_missing(fs::read(&path)).map_err(Error::io("read", &path))).await?
    }

    async fn put_if_absent(&self, path: &str, content: Vec<u8>) -> Result<()> {
        let path = self.root.join(path);
        spawn_blocking(move || put_if_absent(&path, &content).map_err(Error::io("write", &path))).await?
    }

    async fn move_all(&self, moves: Vec<(String, String)>) -> Result<()> {
        let root = self.root.clone();
        spawn_blocking(move || {
            for (from, to) in &moves {
                let from = root.join(from);
                unless_missing(fs::rename(&from, root.join(to))).map_err(Error::io("move", &from))?;
            }
            // Even if another writer moved them: it may have stopped before it could sync.
            sync_parents(moves.iter().map(|(_, to)| root.join(to)))
        })
        .await?
    }

    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| self.root.join(path)).collect();
        spawn_blocking(move || {
            for path in &paths {
                unless_missing(fs::remove_file(path)).map_err(Error::io("delete", path))?;
            }
            sync_parents(paths.into_iter())
        })
        .await?
    }

    async fn upload(&self, path: &str, header: Vec<u8>) -> Result<Box<dyn Upload>> {
        let path = self.root.join(path);
        spawn_blocking(move || {
            let upload = LocalUpload::create(path.clone(), &header).map_err(Error::io("create", &path))?;
            Ok(Box::new(upload) as Box<dyn Upload>)
        })
        .await?
    }
}

struct LocalUpload {
    file: File,
    path: PathBuf,
    header_bytes: usize,
    kept: bool,
    /// Bytes appended since the disk was last asked to start writing, and that request.
    unflushed: usize,
    flushing: Option<JoinHandle<()>>,
}

impl LocalUpload {
    fn create(path: PathBuf, header: &[u8]) -> io::Result<Self> {
        create_folder(parent(&path))?;
        let file = File::options().read(true).write(true).create_new(true).open(&path)?;
        let mut upload =
            Self { file, path, header_bytes: header.len(), kept: false, unflushed: 0, flushing: None };
        upload.file.write_all(header)?;
        Ok(upload)
    }

    /// A draft beside `path`, whose name starts as its does.
    fn draft(path: &Path, header: &[u8]) -> io::Result<Self> {
        Self::create(path.with_added_extension(format!("{:016x}.tmp", fastrand::u64(..))), header)
    }

    fn finish_blocking(&mut self, header: &[u8]) -> io::Result<()> {
        if header.len() == self.header_bytes {
            self.file.write_all_at(header, 0)?;
            self.file.sync_all()?;
        } else {
            let mut copy = Self::draft(&self.path, header)?;
            self.file.seek(SeekFrom::Start(self.header_bytes as u64))?;
            io::copy(&mut self.file, &mut copy.file)?;
            copy.file.sync_all()?;
            fs::rename(&copy.path, &self.path)?;
        }
        sync_folder(parent(&self.path))?;
        self.kept = true;
        Ok(())
    }
}

#[async_trait]
impl Upload for LocalUpload {
    /// This only copies into the page cache, which is cheaper here than a hand-over to another thread.
    async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io("write", &self.path))?;
        self.unflushed += bytes.len();
        if self.unflushed >= FLUSH_BYTES && self.flushing.as_ref().is_none_or(JoinHandle::is_finished) {
            let file = self.file.try_clone().map_err(Error::io("write", &self.path))?;
            (self.unflushed, self.flushing) = (0, Some(spawn_blocking(move || start_writing_out(&file))));
        }
        Ok(())
    }

    async fn finish(mut self: Box<Self>, header: Vec<u8>) -> Result<()> {
        spawn_blocking(move || self.finish_blocking(&header).map_err(Error::io("finish", &self.path))).await?
    }
}

impl Drop for LocalUpload {
    fn drop(&mut self) {
        if !self.kept {
            // What cannot be deleted now is an orphan, which a later run clears.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Has the disk work while the file grows, and not only when it is synced. The pages that it has written
/// are freed for the next ones. This is only advice, so a failure does not matter.
fn start_writing_out(_file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(_file, 0, None, rustix::fs::Advice::DontNeed);
}

fn put_if_absent(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = LocalUpload::draft(path, content)?;
    draft.file.sync_all()?;
    let placed = match rustix::fs::renameat_with(CWD, &draft.path, CWD, path, RenameFlags::NOREPLACE) {
        // NFS, for one, has links but no such rename.
        Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOSYS | rustix::io::Errno::NOTSUP) => {
            fs::hard_link(&draft.path, path)
        }
        renamed => renamed.map_err(Into::into),
    };
    match placed {
        // A draft goes missing when a writer that is ahead prunes it.
        Err(error) if !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => Err(error),
        _ => sync_folder(parent(path)),
    }
}

/// Creates it and its parents so that they survive a power cut.
fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folder(parent(folder))?;
    fs::create_dir_all(folder)?;
    sync_folder(parent(folder))
}

/// Makes the folder's entries durable.
fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn sync_parents(paths: impl Iterator<Item = PathBuf>) -> Result<()> {
    let folders: BTreeSet<PathBuf> = paths.map(|path| parent(&path).to_owned()).collect();
    folders.iter().try_for_each(|folder| sync_folder(folder).map_err(Error::io("sync", folder)))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
