//! The file source. Each file is one partition, cut into pieces that decode on any thread.

mod framer;
mod inbox;
mod indexed;
mod input;
mod listing;
mod objects;
mod resume;
mod vet;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::BytesMut;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use twox_hash::XxHash3_128;

pub use self::framer::Framing;
use self::framer::{Framer, Reader};
use self::input::Input;
pub use self::listing::{Listed, Lister};
use self::resume::Due;
pub use self::resume::{mark, still_holds};
pub use self::vet::Vetting;
use crate::flow::{Feed, FileMark, Lease, Partition, Position, Source, Span, Tally, Unit};
use crate::lake::{CommitLog, Positions};
use crate::{Error, Result};

/// Large enough to make a call's cost vanish, and small enough to stay in a core's cache.
const MAX_CHUNK_BYTES: usize = 256 << 10;
const MIN_CHUNK_BYTES: usize = 4 << 10;
/// A small file is still cut into about this many pieces, for all threads and partitions to have some.
const MIN_CHUNKS: u64 = 16;
const COMMIT_INTERVAL: Duration = Duration::from_millis(250);
/// How long a stop waits for a read from a pipe, which may have taken bytes that cannot be put back.
const PIPE_GRACE: Duration = Duration::from_millis(100);
const CHANGED: &str = "it has changed since it was listed";

pub struct FileSource {
    lister: Lister,
    framing: Framing,
    vetting: Option<Vetting>,
    /// Empty if it watches.
    due: Vec<Due>,
    sink_logs: Vec<Option<Arc<CommitLog>>>,
    /// The positions of the sinks that store none of their own.
    own_log: Option<Arc<CommitLog>>,
    /// Files begun and not yet committed as finished, each with the offset that `own_log` has.
    open: Mutex<Vec<(Arc<Lease>, u64)>>,
    /// For `move_finished`: files that are moved once their reading, if they needed one, is durable.
    leaving: Mutex<Vec<(Listed, Option<Arc<Lease>>)>>,
    /// Keeps the last commit from passing the timer's.
    committing: tokio::sync::Mutex<()>,
    tally: Arc<Tally>,
}

impl FileSource {
    /// Works out what each sink lacks. `sink_logs` has an entry for every sink.
    pub async fn open(
        lister: Lister,
        files: Vec<Listed>,
        (framing, vetting): (Framing, Option<Vetting>),
        sink_logs: &[Option<Arc<CommitLog>>],
        own_log: Option<Arc<CommitLog>>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let mut ready = Vec::new();
        lister.count_marked(&files);
        for file in files.into_iter().filter(|_| lister.spec.watch.is_none()) {
            match lister.awaited(&file).await? {
                Some(reason) => report_waiting(&file, &reason),
                None => ready.push(file),
            }
        }
        let ((due, open, leaving, committing), sink_logs) = (Default::default(), sink_logs.to_vec());
        let mut source =
            Self { lister, framing, vetting, due, sink_logs, own_log, open, leaving, committing, tally };
        source.due = source.survey(ready).await?;
        if let Some(total) = source.due.iter().map(|due| Some(due.file.stamp?.size)).sum::<Option<u64>>() {
            source.tally.bytes_expected.add(total as usize);
        }
        Ok(source)
    }

    async fn survey(&self, files: Vec<Listed>) -> Result<Vec<Due>> {
        let (due, delivered) =
            resume::survey(&self.lister.spec, files, &self.sink_logs, self.own_log.as_deref()).await?;
        self.tally.files_skipped.add(delivered.len());
        delivered.into_iter().for_each(|file| self.move_when_finished(file, None));
        Ok(due)
    }

    fn move_when_finished(&self, file: Listed, reading: Option<Arc<Lease>>) {
        if self.lister.spec.drops.finished.is_some() && file.stamp.is_some() {
            self.leaving.lock().push((file, reading));
        }
    }

    /// False if the feed stopped first.
    async fn read_file(
        &self,
        due: &Due,
        lease: &Arc<Lease>,
        reader: &mut Reader<'_>,
        feed: &Feed,
    ) -> Result<bool> {
        match feed.stop.run_until_cancelled(self.passes_vetting(due, reader)).await.transpose()? {
            Some(true) => {}
            moved_aside => return Ok(moved_aside.is_some()),
        }
        let read = async {
            // An indexed file counts as read when its records are.
            let tally = if let Reader::Indexed(_) = reader { Arc::default() } else { self.tally.clone() };
            let Some(input) =
                feed.stop.run_until_cancelled(Input::open(&due.file, tally)).await.transpose()?
            else {
                return Ok(false);
            };
            // Its turn may come long after it was found ready, or was vetted.
            if input.stamp() != due.file.stamp && self.lister.spec.drops.is_in_use() {
                report_waiting(&due.file, CHANGED);
                return Ok(true);
            }
            if input.stamp() != due.file.stamp && due.held.iter().any(|&held| held > 0) {
                return Err(Error::Damaged(
                    "the file changed after this run found where to go on in it; run again".into(),
                ));
            }
            let remembered = self.lister.spec.remember && input.stamp().is_some();
            if remembered && self.own_log.is_some() {
                self.open.lock().push((lease.clone(), due.held_by_source));
            }
            self.move_when_finished(due.file.clone(), Some(lease.clone()));
            let identity = (!remembered).then(|| format!("{:032x}", fastrand::u128(..)));
            match reader {
                Reader::InOrder(framer) => {
                    self.read_in_order(&due.file, input, lease, identity, framer, feed).await
                }
                Reader::Indexed(reader) => self.read_indexed(input, lease, identity, reader, feed).await,
            }
        };
        read.await
            .map_err(|error| if let Error::Io { .. } = error { error } else { error.at(&lease.partition) })
    }

    /// Only a file that is not remembered has an `identity`.
    async fn read_in_order(
        &self,
        listed: &Listed,
        mut input: Input,
        lease: &Arc<Lease>,
        identity: Option<String>,
        framer: &mut Framer<'_>,
        feed: &Feed,
    ) -> Result<bool> {
        let (is_pipe, remembered) = (input.stamp().is_none(), identity.is_none());
        let chunk_bytes = match input.stamp().filter(|_| !input.is_packed()) {
            Some(stamp) => ((stamp.size / MIN_CHUNKS) as usize).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES),
            None => MAX_CHUNK_BYTES,
        };
        let begun = feed.stop.run_until_cancelled(framer.begin_file(chunk_bytes, listed, &mut input)).await;
        if begun.transpose()?.is_none() {
            return Ok(false);
        }
        let (mut pending, mut hasher) = (BytesMut::new(), XxHash3_128::new());
        let (mut offset, mut bytes) = (0, 0);
        loop {
            // With what is left over, one read makes one chunk.
            let (left_over, wanted) = (pending.len(), chunk_bytes - pending.len().min(chunk_bytes / 2));
            let Some(fresh) = unless_stopped(feed, input.fill(&mut pending, wanted)).await.transpose()?
            else {
                if is_pipe && left_over > 0 {
                    tracing::warn!(
                        "{}: stopped {left_over} bytes into record {}, which is not delivered",
                        lease.partition,
                        offset + 1
                    );
                }
                return Ok(false);
            };
            let (last, progress) = (fresh == 0, self.progress(pending.len()));
            let stamp = if last { input.check_unchanged()? } else { None };
            let mut pieces = framer.cut(&mut pending, fresh, offset).await?.into_iter().peekable();
            while let Some(piece) = pieces.next() {
                let (start, finished) = (offset, last && pieces.peek().is_none());
                offset += piece.records;
                bytes += piece.bytes.len() as u64;
                let file = remembered.then(|| {
                    hasher.write(&piece.bytes);
                    FileMark {
                        bytes,
                        digest: resume::digest(&hasher),
                        finished,
                        stamp: stamp.filter(|_| finished),
                    }
                });
                if finished || offset > lease.start().max(start) {
                    let end = Position { offset, identity: identity.clone(), file, cursor: None };
                    let span = Span { progress, ..Span::new(lease.clone(), start, end, piece.locator) };
                    // A stop does not cut this short: what was taken from a pipe cannot be read again.
                    let Ok(room) = feed.items.reserve().await else { return Ok(false) };
                    room.send(Unit { span, content: piece.content }.into());
                }
            }
            if last {
                return Ok(true);
            }
        }
    }

    fn progress(&self, unsent_bytes: usize) -> Option<f64> {
        let (read, expected) = (self.tally.bytes_read.get(), self.tally.bytes_expected.get());
        (expected > 0).then(|| read.saturating_sub(unsent_bytes as u64) as f64 / expected as f64)
    }

    async fn read_all(&self, feed: &Feed) -> Result<bool> {
        let mut reader = Reader::new(&self.framing).await?;
        if let Some(interval) = self.lister.spec.watch {
            return self.watch(interval, &mut reader, feed).await.map(|()| false);
        }
        for due in &self.due {
            if !self.read_file(due, &due.lease(), &mut reader, feed).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn commit(&self) -> Result<()> {
        let _turn = self.committing.lock().await;
        let is_durable =
            |lease: &Arc<Lease>| lease.position().is_some_and(|position| position.is_finished_file());
        let finished: Vec<_> =
            self.leaving.lock().extract_if(.., |(_, lease)| lease.as_ref().is_none_or(is_durable)).collect();
        if let Some(log) = &self.own_log {
            log.advance(self.take_positions()).await?;
        }
        // After a crash here, the next run finds them delivered, and moves them.
        for ((file, _), folder) in finished.iter().zip(self.lister.spec.drops.finished.iter().cycle()) {
            self.lister.move_aside(file, folder, None).await?;
        }
        Ok(())
    }

    fn take_positions(&self) -> Positions {
        let mut positions = Positions::new();
        self.open.lock().retain(|(lease, held)| {
            // While a sink that was behind catches up, the stored position must not go back.
            let Some(position) =
                lease.position().filter(|position| position.offset >= *held || position.is_finished_file())
            else {
                return true;
            };
            let finished = position.is_finished_file();
            positions.insert(lease.partition.key(), position);
            !finished
        });
        positions
    }
}

fn report_waiting(file: &Listed, reason: &str) {
    tracing::info!("{} is not ready: {reason}", Partition::File(file.name.clone()));
}

/// Begins no read once the feed has stopped, and gives one that has begun a moment to end.
async fn unless_stopped<T>(feed: &Feed, read: impl Future<Output = T>) -> Option<T> {
    let give_up = async {
        feed.stop.cancelled().await;
        tokio::time::sleep(PIPE_GRACE).await;
    };
    tokio::select! {
        biased;
        read = read, if !feed.stop.is_cancelled() => Some(read),
        () = give_up => None,
    }
}

#[async_trait]
impl Source for FileSource {
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        let (source, ended) = (self.clone(), CancellationToken::new());
        let timer = ended.clone();
        let mut committer = AbortOnDropHandle::new(tokio::spawn(async move {
            while timer.run_until_cancelled(tokio::time::sleep(COMMIT_INTERVAL)).await.is_some() {
                source.commit().await?;
            }
            Ok::<_, Error>(())
        }));
        let read = tokio::select! {
            read = self.read_all(&feed) => read,
            committed = &mut committer => return committed?.map(|()| false),
        };
        // A commit is never cut short, since it has taken its positions off the list.
        ended.cancel();
        committer.await??;
        read
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        self.commit().await?;
        // A run that watches is stopped from outside, long after.
        match self.tally.files_failed.get() {
            failed @ 1.. if self.lister.spec.watch.is_none() => Err(Error::Damaged(format!(
                "files that failed, and were moved to `move_failed` with their reasons: {failed}"
            ))),
            _ => Ok(()),
        }
    }
}
