//! One sink beside a raw lane, and how far it has come in each partition.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Shared;
use crate::Result;
use crate::flow::{Lease, Partition, Position, Span, Tenure, Ticket};
use crate::pipeline::decoders::Decoders;
use crate::pipeline::route::{Lane, Place};

/// How long a follower may keep the source waiting, without a break, before it is left behind.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Seat {
    pub place: Box<dyn Place>,
    pub ticket: Ticket,
}

pub struct Follower {
    pub shared: Arc<Shared>,
    /// The index of its sink.
    pub sink: usize,
    /// Set once its sink has started.
    pub lane: OnceLock<Arc<dyn Lane>>,
    tracks: Mutex<HashMap<Partition, Arc<Track>>>,
    /// What is left of [`PATIENCE`].
    patience: Mutex<Duration>,
    /// Sent whenever a track changes.
    pub changed: watch::Sender<()>,
}

/// One partition. The live path serves it only when `sent` has reached `missed`, and catching up only until then, so
/// its spans reach the sink in order.
pub struct Track {
    pub tenure: Arc<Tenure>,
    pub decoder: Option<Arc<Decoders>>,
    /// The position that the raw lane holds for the sink.
    pub in_lane: Position,
    /// The sink's own ledger. Set once its position is known.
    pub lease: OnceLock<Arc<Lease>>,
    /// The sink's ledger from when this instance last had the partition.
    pub earlier: Option<Arc<Lease>>,
    /// All before this has a place in the sink's queue, or is in the sink.
    sent: AtomicU64,
    /// The source has passed all before this.
    missed: AtomicU64,
}

impl Track {
    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::SeqCst)
    }

    pub fn missed(&self) -> u64 {
        self.missed.load(Ordering::SeqCst)
    }

    pub fn is_behind(&self) -> bool {
        !self.tenure.ended.is_cancelled() && (self.lease.get().is_none() || self.sent() < self.missed())
    }

    /// `held` has an entry for every sink.
    pub fn begin(&self, held: Vec<u64>) {
        let lease = Lease::new(self.tenure.lease.partition.clone(), held, None);
        self.sent.store(lease.start(), Ordering::SeqCst);
        self.lease.get_or_init(|| lease);
    }
}

impl Follower {
    /// `topic` matters only to a template.
    pub fn start(shared: Arc<Shared>, sink: usize, topic: String) -> Arc<Self> {
        let (lane, tracks, changed) = Default::default();
        let follower =
            Arc::new(Self { shared: shared.clone(), sink, lane, tracks, patience: PATIENCE.into(), changed });
        let catching_up = shared.ended.clone().run_until_cancelled_owned(follower.clone().catch_up(topic));
        shared.spawn(catching_up.map(|ended| ended.unwrap_or(Ok(()))));
        follower
    }

    pub fn name(&self) -> &str {
        &self.shared.stages.sinks[self.sink].spec.name
    }

    /// A sink that the lane has no position for starts where the lane stands, and its next commit says so.
    pub async fn adopt(&self, tenure: Arc<Tenure>, decoder: Option<Arc<Decoders>>) {
        let (log, partition, start) =
            (&self.shared.archive.log, tenure.lease.partition.clone(), tenure.lease.start());
        let stored = log.follower(self.name(), &partition.key()).await;
        let in_lane = stored.unwrap_or(Position::in_log(start, tenure.identity.clone()));
        log.note_follower(self.name(), &partition.key(), in_lane.clone());
        let mut tracks = self.tracks.lock();
        let earlier =
            tracks.get(&partition).and_then(|old| old.lease.get().or(old.earlier.as_ref())).cloned();
        let (lease, sent, missed) = (OnceLock::new(), 0.into(), start.into());
        tracks.insert(partition, Arc::new(Track { tenure, decoder, in_lane, lease, earlier, sent, missed }));
        drop(tracks);
        self.changed.send_replace(());
    }

    pub fn behind(&self) -> Vec<Arc<Track>> {
        self.tracks.lock().values().filter(|track| track.is_behind()).cloned().collect()
    }

    pub async fn caught_up(&self) {
        self.until(|| self.behind().is_empty()).await;
    }

    pub async fn until(&self, condition: impl Fn() -> bool) {
        // The sender is a field of `self`, so it outlives the wait.
        drop(self.changed.subscribe().wait_for(|()| condition()).await);
    }

    /// It has nearly caught up, so waiting for it is worth while again.
    pub fn renew_patience(&self) {
        *self.patience.lock() = PATIENCE;
    }

    /// A seat for a span from the source, unless the sink holds the span already or must get it from the lane.
    pub async fn offer(&self, span: &Span) -> Option<Seat> {
        let track = self.tracks.lock().get(&span.lease.partition).cloned()?;
        let is_level = || track.lease.get().is_some() && track.sent() >= span.start;
        let mut reserve = std::pin::pin!(async {
            if !is_level() {
                self.until(is_level).await;
            }
            if track.sent() >= span.end.offset { None } else { self.lane.get()?.reserve().await }
        });
        let (patience, began) = (*self.patience.lock(), Instant::now());
        let place = match tokio::task::unconstrained(reserve.as_mut()).now_or_never() {
            Some(place) => Some(place).inspect(|_| self.renew_patience()),
            None if patience.is_zero() => None,
            None => {
                if track.sent() < span.start && track.lease.get().is_some() {
                    self.shared.flush.notify_one();
                }
                let place = timeout(patience, reserve).await.ok();
                *self.patience.lock() = patience.saturating_sub(began.elapsed());
                if place.is_none() {
                    tracing::warn!(
                        "the sink `{}` has fallen behind, and will catch up from the raw lane",
                        self.name()
                    );
                }
                place
            }
        };
        let seat = place.flatten().and_then(|place| self.seat(&track, place, span.end.clone()));
        track.missed.store(span.end.offset, Ordering::SeqCst);
        if seat.is_none() {
            self.changed.send_replace(());
        }
        seat
    }

    /// Enters the track's next span in the sink's ledger.
    pub fn seat(&self, track: &Track, place: Box<dyn Place>, end: Position) -> Option<Seat> {
        let (ticket, log) = (track.lease.get()?.enter(end.clone()), self.shared.archive.log.clone());
        let (sink, key) = (self.name().to_owned(), track.tenure.lease.partition.key());
        track.sent.store(end.offset, Ordering::SeqCst);
        ticket.on_durable(move || log.note_follower(&sink, &key, end));
        Some(Seat { place, ticket })
    }

    /// Offsets are lost to this sink. That is an error unless the source's `on_gap` allows it.
    pub fn accept_gap(&self, gap: String) -> Result<()> {
        let sink = self.name();
        if !self.shared.stages.workshop.source.resumes_after_gap() {
            return Err(crate::Error::Damaged(format!(
                "{gap}, so the sink `{sink}` cannot catch up. Restore the lane, or to go on without them, set `on_gap: resume` on the source"
            )));
        }
        tracing::warn!("{gap}; the sink `{sink}` goes on without them");
        Ok(())
    }
}
