//! What a source does, and what it hands to the pipeline.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cofferdam_data::{Chunk, Column, Messages, Piece};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Lease, Span, Ticket};
use crate::Result;
use crate::retry::Retry;

/// How this run reads a log.
#[derive(Debug, Clone)]
pub struct Reading {
    /// Stop at the end of each partition as it stood at the start.
    pub until_end: bool,
    /// Begin at the oldest record, whatever the group has committed.
    pub from_start: bool,
    /// Neither join the group nor commit.
    pub look_only: bool,
    pub retry: Retry,
}

pub enum Content {
    /// Only a position, such as the end of a file or a transaction's marker.
    Nothing,
    Chunk(Chunk, Bytes),
    Messages(Box<Messages>),
    /// Of an indexed file, which its source has decoded.
    Decoded(Piece),
}

impl Content {
    /// In bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Chunk(_, bytes) => bytes.len(),
            Self::Messages(messages) => {
                let beside = [&messages.keys, &messages.headers].into_iter().flatten().map(Column::size);
                messages.values.values.len() + beside.sum::<usize>()
            }
            Self::Decoded(piece) => piece.outcome.batches.iter().map(|batch| batch.payload.size()).sum(),
        }
    }

    /// The timestamp of its last message, in milliseconds.
    pub fn time(&self) -> Option<i64> {
        let Self::Messages(messages) = self else { return None };
        let (column, last) = (messages.timestamps.as_ref()?, messages.len().checked_sub(1)?);
        (!column.is_null(last)).then(|| column.get(last))
    }
}

/// Tells that a log's partition is now this instance's to read.
pub struct Tenure {
    pub lease: Arc<Lease>,
    pub identity: Option<String>,
    /// Cancelled when it no longer is.
    pub ended: CancellationToken,
}

pub struct Unit {
    pub span: Span,
    pub content: Content,
}

pub enum Item {
    Unit(Box<Unit>, Ticket),
    /// Asks every sink to make what it has durable now.
    Flush,
}

/// The way into the pipeline. It is short, so that a slow sink holds up its source.
#[derive(Clone)]
pub struct Feed {
    pub items: mpsc::Sender<Item>,
    /// Once cancelled, the source reads no more.
    pub stop: CancellationToken,
    /// Only where each topic has sinks of its own.
    topics: Option<Arc<TopicFeeds>>,
    /// Only where there is a raw lane.
    tenures: Option<mpsc::UnboundedSender<Tenure>>,
}

struct TopicFeeds {
    senders: Mutex<HashMap<String, mpsc::Sender<Item>>>,
    branches: mpsc::UnboundedSender<Branch>,
}

/// The pipeline's end of a feed.
pub struct Branch {
    pub topic: Option<String>,
    pub items: mpsc::Receiver<Item>,
}

impl Feed {
    /// Each branch, and the list of them, ends once the source has dropped all its feeds.
    pub fn new(stop: CancellationToken, per_topic: bool) -> (Self, mpsc::UnboundedReceiver<Branch>) {
        let (branches, opened) = mpsc::unbounded_channel();
        let items = open_branch(&branches, None);
        let topics = per_topic.then(|| Arc::new(TopicFeeds { senders: Mutex::default(), branches }));
        (Self { items, stop, topics, tenures: None }, opened)
    }

    /// From now on, the partitions that the source takes on arrive here.
    pub fn tenures(&mut self) -> mpsc::UnboundedReceiver<Tenure> {
        let (tenures, announced) = mpsc::unbounded_channel();
        self.tenures = Some(tenures);
        announced
    }

    /// A log's source calls this before it sends any of a partition's units, and keeps the result for as long as it
    /// has the partition.
    pub fn announce(&self, lease: &Arc<Lease>, identity: Option<String>) -> DropGuard {
        // The topic's own sinks start now, since they may have another instance's writes to finish.
        lease.partition.topic().map(|topic| self.for_topic(topic));
        let ended = CancellationToken::new();
        self.tenures
            .as_ref()
            .map(|tenures| tenures.send(Tenure { lease: lease.clone(), identity, ended: ended.clone() }));
        ended.drop_guard()
    }

    /// Whether one topic can be held up while the others go on.
    pub fn is_per_topic(&self) -> bool {
        self.topics.is_some()
    }

    /// The feed for a topic's units and flushes. A log's source must use no other for them.
    pub fn for_topic(&self, topic: &str) -> Self {
        let Some(feeds) = &self.topics else { return self.clone() };
        let mut senders = feeds.senders.lock();
        let items =
            senders.entry(topic.to_owned()).or_insert_with(|| open_branch(&feeds.branches, Some(topic)));
        Self { items: items.clone(), ..self.clone() }
    }

    /// Waits for room; `None` if the source should stop instead. Safe to cancel.
    pub async fn room(&self) -> Option<mpsc::Permit<'_, Item>> {
        self.stop.run_until_cancelled(self.items.reserve()).await?.ok()
    }
}

fn open_branch(branches: &mpsc::UnboundedSender<Branch>, topic: Option<&str>) -> mpsc::Sender<Item> {
    let (sender, items) = mpsc::channel(1);
    // If the pipeline has ended, the feed is closed from the start.
    drop(branches.send(Branch { topic: topic.map(str::to_owned), items }));
    sender
}

impl From<Unit> for Item {
    /// Enters the unit in its partition's ledger, so units must be converted in order.
    fn from(unit: Unit) -> Self {
        let ticket = unit.span.lease.enter(unit.span.end.clone());
        Self::Unit(Box::new(unit), ticket)
    }
}

#[async_trait]
pub trait Source: Send + Sync {
    /// The topics that it found at the start.
    fn topics(&self) -> Vec<String> {
        Vec::new()
    }

    /// Reads until the source ends, which gives true, or the feed stops.
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool>;

    /// Whether `read` failed because its service would not give it anything, which `open` could not yet tell.
    fn was_refused(&self) -> bool {
        false
    }

    /// Follows each `read`, once the sinks have finished: commits what they acknowledged.
    async fn close(self: Arc<Self>) -> Result<()>;
}
