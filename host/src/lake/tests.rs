//! The commit protocol under crashes, lost replies and rival writers, on a real folder.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use cofferdam_data::Shape;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::commit_log::Commit;
use super::committer::DataFile;
use super::plain::PlainFiles;
use super::{CommitLog, LocalStore, Positions, Shelf, Slot, Store, Upload};
use crate::capability::input::InputFile;
use crate::flow::Position;
use crate::retry::Retry;
use crate::{Error, Result};

const KEY: &str = "kafka:t:0";

struct Flaky {
    inner: LocalStore,
    /// Every call fails once this many have been made: the process is gone.
    calls_left: AtomicUsize,
    loses_replies: bool,
    /// Runs just before the first record is put, as if this writer were frozen there.
    meanwhile: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Flaky {
    fn new(folder: &tempfile::TempDir) -> Self {
        let inner = LocalStore::new(folder.path().to_owned());
        Self { inner, calls_left: usize::MAX.into(), loses_replies: false, meanwhile: Mutex::new(None) }
    }

    fn alive(&self) -> Result<&LocalStore> {
        let spent =
            self.calls_left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
        spent.map(|_| &self.inner).map_err(|_| Error::Outage("crashed".into()))
    }
}

#[async_trait]
impl Store for Flaky {
    fn address(&self) -> String {
        self.inner.address()
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.alive()?.list(folder).await
    }

    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.alive()?.read(path).await
    }

    async fn fetch(&self, path: &str) -> Result<Option<InputFile>> {
        self.alive()?.fetch(path).await
    }

    async fn put_if_absent(&self, path: &str, content: Vec<u8>) -> Result<()> {
        let meanwhile = self.meanwhile.lock().take();
        futures::future::OptionFuture::from(meanwhile).await;
        self.alive()?.put_if_absent(path, content).await?;
        if self.loses_replies { Err(Error::Outage("no reply".into())) } else { Ok(()) }
    }

    async fn make_durable(&self, path: &str) -> Result<()> {
        self.alive()?.make_durable(path).await
    }

    async fn move_all(&self, moves: Vec<(String, String)>) -> Result<()> {
        for one in moves {
            self.alive()?.move_all(vec![one]).await?;
        }
        Ok(())
    }

    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        self.alive()?.delete_all(paths).await
    }

    async fn upload(&self, path: &str, header: Vec<u8>) -> Result<Box<dyn Upload>> {
        self.alive()?.upload(path, header).await
    }
}

/// Copies the records 0, 1, 2, ... of one partition, each into a file of its own.
struct Writer {
    log: CommitLog,
    key: &'static str,
    next: u64,
}

impl Writer {
    async fn start(store: Flaky, key: &'static str) -> Result<Self> {
        let files = PlainFiles::new(Arc::new(store), "pipeline.sink", "avro");
        let log = CommitLog::new(Arc::new(files), "pipeline.sink", None, Retry::default());
        log.open().await?;
        let next = log.claim(&[key.to_owned()]).await?.remove(0).map_or(0, |position| position.offset);
        Ok(Self { log, key, next })
    }

    async fn commit(&mut self, records: u64) -> Result<()> {
        let mut files = Vec::new();
        for record in self.next..self.next + records {
            let (path, mut upload) = self.log.create(&Slot::default(), Vec::new()).await?;
            upload.append(record.to_string().as_bytes()).await?;
            upload.finish(Vec::new()).await?;
            files.push(DataFile {
                path,
                slot: Slot::default(),
                shape: Shape::Raw,
                rows: 1,
                bytes: 1,
                columns: Vec::new(),
            });
        }
        self.next += records;
        let positions =
            Positions::from([(self.key.to_owned(), Position { offset: self.next, ..Position::default() })]);
        self.log.commit(Commit { positions, files, ..Commit::default() }).await
    }
}

fn contents(folder: &tempfile::TempDir, pattern: &str) -> Vec<u64> {
    let paths = glob::glob(folder.path().join(pattern).to_str().unwrap()).unwrap();
    let mut records: Vec<u64> =
        paths.map(|path| std::fs::read_to_string(path.unwrap()).unwrap().parse().unwrap()).collect();
    records.sort_unstable();
    records
}

#[tokio::test]
async fn a_crash_at_any_call_leaves_each_record_once() {
    for calls in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let doomed = async {
            let mut writer =
                Writer::start(Flaky { calls_left: calls.into(), ..Flaky::new(&folder) }, KEY).await?;
            writer.commit(2).await?;
            writer.commit(2).await
        };
        let survived = doomed.await.is_ok();
        let mut successor = Writer::start(Flaky::new(&folder), KEY).await.unwrap();
        successor.log.clear_orphans(Duration::ZERO).await.unwrap();
        successor.commit(5 - successor.next).await.unwrap();
        assert_eq!(contents(&folder, "*.avro"), [0, 1, 2, 3, 4], "crashed after {calls} calls");
        assert_eq!(contents(&folder, "**/*.part"), [0; 0], "crashed after {calls} calls");
        if survived {
            return assert!(calls > 10);
        }
    }
}

#[tokio::test]
async fn a_lost_reply_is_neither_a_failure_nor_a_second_copy() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::start(Flaky { loses_replies: true, ..Flaky::new(&folder) }, KEY).await.unwrap();
    writer.commit(1).await.unwrap();
    writer.commit(1).await.unwrap();
    assert_eq!(contents(&folder, "*.avro"), [0, 1]);
}

#[tokio::test]
async fn a_frozen_writer_stays_invisible_even_if_its_number_was_pruned() {
    for rival_commits in 1..=3 {
        let folder = tempfile::tempdir().unwrap();
        let mut rival = Writer::start(Flaky::new(&folder), KEY).await.unwrap();
        let store = Flaky::new(&folder);
        *store.meanwhile.lock() = Some(Box::pin(async move {
            for _ in 0..rival_commits {
                rival.commit(2).await.unwrap();
            }
        }));
        let mut frozen = Writer::start(store, KEY).await.unwrap();
        assert!(matches!(frozen.commit(1).await, Err(Error::Superseded(_))));
        assert_eq!(contents(&folder, "*.avro"), Vec::from_iter(0..rival_commits * 2));
        assert_eq!(contents(&folder, "**/*.part"), [0; 0]);
    }
}

#[tokio::test]
async fn writers_of_different_partitions_both_get_through() {
    let folder = tempfile::tempdir().unwrap();
    let mut other = Writer::start(Flaky::new(&folder), "kafka:t:1").await.unwrap();
    let store = Flaky::new(&folder);
    *store.meanwhile.lock() = Some(Box::pin(async move { other.commit(1).await.unwrap() }));
    Writer::start(store, KEY).await.unwrap().commit(2).await.unwrap();
    assert_eq!(contents(&folder, "*.avro"), [0, 0, 1]);
    assert_eq!(Writer::start(Flaky::new(&folder), "kafka:t:1").await.unwrap().next, 1);
}

#[tokio::test]
async fn a_writer_whose_files_were_cleared_as_orphans_cannot_commit_their_positions() {
    let folder = tempfile::tempdir().unwrap();
    let sweeper = Writer::start(Flaky::new(&folder), "kafka:t:1").await.unwrap();
    let store = Flaky::new(&folder);
    *store.meanwhile.lock() =
        Some(Box::pin(async move { sweeper.log.clear_orphans(Duration::ZERO).await.unwrap() }));
    let outcome = Writer::start(store, KEY).await.unwrap().commit(2).await;
    assert!(matches!(outcome, Err(Error::Superseded(_))));
    assert_eq!(Writer::start(Flaky::new(&folder), KEY).await.unwrap().next, 0);
}
