//! Batches that the pipeline has no room for yet. They are not in any ledger.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::mpsc::Permit;

use crate::flow::{Feed, Item, Partition, Unit};

/// Held up for this long, the source pauses partitions, and polls on to stay in the group.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
const WAIT_WHILE_PAUSED: Duration = Duration::from_millis(100);

pub struct Backlog {
    pub feed: Feed,
    runtime: Handle,
    /// One for each topic where topics have sinks of their own, else one for all.
    queues: BTreeMap<String, Queue>,
}

struct Queue {
    feed: Feed,
    units: VecDeque<Unit>,
    paused: bool,
}

impl Backlog {
    pub fn new(feed: Feed, runtime: Handle) -> Self {
        Self { feed, runtime, queues: BTreeMap::new() }
    }

    fn key<'a>(&self, topic: &'a str) -> &'a str {
        if self.feed.is_per_topic() { topic } else { "" }
    }

    pub fn push(&mut self, unit: Unit) {
        let topic = unit.span.lease.partition.topic().unwrap_or_default();
        let open = || Queue { feed: self.feed.for_topic(topic), units: VecDeque::new(), paused: false };
        let key = self.key(topic).to_owned();
        self.queues.entry(key).or_insert_with(open).units.push_back(unit);
    }

    pub fn is_empty(&self) -> bool {
        self.queues.values().all(|queue| queue.units.is_empty())
    }

    pub fn is_paused(&self, topic: &str) -> bool {
        self.queues.get(self.key(topic)).is_some_and(|queue| queue.paused)
    }

    /// Whether `hand_over` is what waits, and not the poll.
    pub fn is_wholly_paused(&self) -> bool {
        self.is_paused("")
    }

    pub fn forget(&mut self, partition: &Partition) {
        if let Some(queue) = self.queues.get_mut(self.key(partition.topic().unwrap_or_default())) {
            queue.units.retain(|unit| unit.span.lease.partition != *partition);
        }
    }

    /// Sends what there is room for. True if a topic is now paused that was not, or the reverse.
    pub fn hand_over(&mut self) -> bool {
        let (deadline, mut changed) = (Instant::now() + PAUSE_AFTER, false);
        for Queue { feed, units, paused } in self.queues.values_mut() {
            while !units.is_empty() {
                let patience = match (*paused, feed.is_per_topic()) {
                    (false, _) => deadline.saturating_duration_since(Instant::now()),
                    (true, false) => WAIT_WHILE_PAUSED,
                    (true, true) => Duration::ZERO,
                };
                let Some(room) = wait_for_room(&self.runtime, feed, patience) else { break };
                if let Some(unit) = units.pop_front() {
                    room.send(unit.into());
                }
            }
            let held_up = !units.is_empty();
            changed |= std::mem::replace(paused, held_up) != held_up;
        }
        changed
    }

    /// Asks the sinks to make durable what they have, as far as they can be reached by the deadline.
    pub fn flush(&self, deadline: Instant) {
        let mut queues: Vec<&Queue> = self.queues.values().collect();
        queues.sort_by_key(|queue| queue.paused);
        for Queue { feed, .. } in queues {
            if let Some(room) =
                wait_for_room(&self.runtime, feed, deadline.saturating_duration_since(Instant::now()))
            {
                room.send(Item::Flush);
            }
        }
    }
}

fn wait_for_room<'a>(runtime: &Handle, feed: &'a Feed, patience: Duration) -> Option<Permit<'a, Item>> {
    let wait =
        || runtime.block_on(async { tokio::time::timeout(patience, feed.room()).await.ok().flatten() });
    feed.items.try_reserve().ok().or_else(|| (!patience.is_zero()).then(wait)?)
}
