//! Reads a source that is a component, and stores its cursor once the sinks have acknowledged all before it.
//!
//! After a crash, sinks that store cursors with their data may stand at different ones. A cursor cannot be compared,
//! and a page need not come again with the same bounds, so each cursor is followed by itself until two meet.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::flow::{Content, Feed, Lease, Locator, Partition, Position, Reading, Source, Span, Tally, Unit};
use crate::lake::{CommitLog, Positions};
use crate::retry::Contact;
use crate::sandbox::{GuestSource, Page};
use crate::{Error, Fault, Result};

const COMMIT_INTERVAL: Duration = Duration::from_millis(250);
/// What a lease says of a sink that another track serves.
const NOT_SERVED: u64 = u64::MAX;

pub struct PolledSource {
    guest: GuestSource,
    partition: Partition,
    /// `None` stops at the end.
    rest: Option<Duration>,
    contact: Contact,
    was_refused: AtomicBool,
    tally: Arc<Tally>,
    /// For each sink.
    starts: Vec<Position>,
    /// For the sinks that store no cursor, with the index of one of them.
    own_log: Option<(Arc<CommitLog>, usize)>,
    /// The leases that have served that sink, oldest first.
    own_leases: Mutex<Vec<Arc<Lease>>>,
    committed: tokio::sync::Mutex<Option<Position>>,
}

/// The sinks that stand at one cursor.
struct Track {
    position: Position,
    lease: Arc<Lease>,
    has_more: bool,
}

impl PolledSource {
    /// `sink_logs` has an entry for every sink. All the logs are open.
    pub async fn open(
        guest: GuestSource,
        poll_interval: Duration,
        reading: Reading,
        sink_logs: &[Option<Arc<CommitLog>>],
        own_log: Option<Arc<CommitLog>>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let partition = Partition::Service(guest.stage.name.clone());
        let keys = [partition.key()];
        let mut stored = Vec::new();
        for log in [&own_log].into_iter().chain(sink_logs) {
            stored.push(if let Some(log) = log { log.claim(&keys).await?.remove(0) } else { None });
        }
        let own = stored.remove(0);
        Ok(Self {
            guest,
            partition,
            tally,
            rest: (!reading.until_end).then_some(poll_interval),
            contact: Contact::new(reading.retry),
            was_refused: AtomicBool::new(false),
            starts: stored.into_iter().map(|stored| stored.or(own.clone()).unwrap_or_default()).collect(),
            own_log: own_log.zip(sink_logs.iter().position(Option::is_none)),
            own_leases: Mutex::default(),
            committed: own.into(),
        })
    }

    fn lease(&self, serves: impl Fn(usize) -> bool) -> Arc<Lease> {
        let held = (0..self.starts.len()).map(|sink| if serves(sink) { 0 } else { NOT_SERVED }).collect();
        let lease = Lease::new(self.partition.clone(), held, None);
        if self.own_log.as_ref().is_some_and(|&(_, sink)| serves(sink)) {
            self.own_leases.lock().push(lease.clone());
        }
        lease
    }

    /// Adds it, as one with any track that stands at the same cursor.
    fn join(&self, tracks: &mut Vec<Track>, track: Track) {
        let Some(other) = tracks.iter_mut().find(|other| other.position.cursor == track.position.cursor)
        else {
            return tracks.push(track);
        };
        other.lease = self.lease(|sink| other.lease.held[sink].min(track.lease.held[sink]) != NOT_SERVED);
        other.position.offset = other.position.offset.max(track.position.offset);
        other.has_more |= track.has_more;
    }

    /// The first poll is also the first to try the address, the login and the options against the service.
    async fn poll(&self, cursor: Option<&str>) -> Result<Page> {
        let polled = self.contact.run(|| self.guest.poll(cursor)).await;
        let is_refusal = matches!(
            polled,
            Err(Error::Spec(_) | Error::GaveUp(_) | Error::Guest { fault: Fault::Reported(_), .. })
        );
        self.was_refused.store(is_refusal && !self.contact.has_answered(), Ordering::Relaxed);
        polled
    }

    /// False if the feed stopped first.
    async fn follow(&self, feed: &Feed) -> Result<bool> {
        let mut tracks = Vec::new();
        for (index, start) in self.starts.iter().enumerate() {
            let lease = self.lease(|sink| sink == index);
            self.join(&mut tracks, Track { position: start.clone(), lease, has_more: true });
        }
        loop {
            let due = tracks.iter().enumerate().filter(|(_, track)| track.has_more);
            let Some((furthest_behind, _)) = due.min_by_key(|(_, track)| track.position.offset) else {
                let Some(rest) = self.rest else { return Ok(true) };
                tokio::time::sleep(rest).await;
                tracks.iter_mut().for_each(|track| track.has_more = true);
                continue;
            };
            let Track { position: start, lease, .. } = tracks.swap_remove(furthest_behind);
            let Page { messages, cursor, more } = self.poll(start.cursor.as_deref()).await?;
            self.tally.bytes_read.add(messages.values.values.len());
            let offset = start.offset + messages.len() as u64;
            let end = Position { offset, cursor: Some(cursor), ..Position::default() };
            if end != start {
                let Some(room) = feed.room().await else { return Ok(false) };
                let content =
                    if messages.is_empty() { Content::Nothing } else { Content::Messages(messages.into()) };
                let span = Span::new(lease.clone(), start.offset, end.clone(), Locator::Records);
                room.send(Unit { span, content }.into());
            }
            self.join(&mut tracks, Track { position: end, lease, has_more: more });
        }
    }

    /// A lease's position counts only once all that its forerunners hold is durable.
    fn durable(&self) -> Option<Position> {
        let (leases, mut durable) = (self.own_leases.lock(), None);
        for lease in leases.iter() {
            let is_settled = lease.is_settled();
            durable = lease.position().or(durable);
            if !is_settled {
                break;
            }
        }
        durable
    }

    async fn commit(&self) -> Result<()> {
        let mut committed = self.committed.lock().await;
        let news = self.durable().filter(|durable| Some(durable) != committed.as_ref());
        let (Some((log, _)), Some(position)) = (&self.own_log, news) else { return Ok(()) };
        log.advance(Positions::from([(self.partition.key(), position.clone())])).await?;
        *committed = Some(position);
        Ok(())
    }
}

#[async_trait]
impl Source for PolledSource {
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        let ended = feed.stop.child_token();
        let follow = async {
            let _ending = ended.clone().drop_guard();
            ended.run_until_cancelled(self.follow(&feed)).await.unwrap_or(Ok(false))
        };
        // A commit is never cut short.
        let commit = async {
            let _ending = ended.clone().drop_guard();
            while ended.run_until_cancelled(tokio::time::sleep(COMMIT_INTERVAL)).await.is_some() {
                self.commit().await?;
            }
            Ok(())
        };
        let (followed, committed): (_, Result<()>) = tokio::join!(follow, commit);
        committed.and(followed)
    }

    fn was_refused(&self) -> bool {
        self.was_refused.load(Ordering::Relaxed)
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        self.commit().await
    }
}
