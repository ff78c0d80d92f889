//! One membership of one topic's consumer group: takes partitions on, stores their offsets, and lets
//! them go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::IggySource;
use super::assignment::Assigned;
use super::ghosts;
use super::log::Log;
use super::reader::{Crew, Reader};
use super::source::Connections;
use crate::flow::{Feed, Item};
use crate::{Error, Result};

/// How often it asks for its share, and stores offsets.
const ROUND: Duration = Duration::from_secs(1);
/// A round while the topic stands still, so that many idle topics cost little.
const IDLE_ROUND: Duration = Duration::from_secs(5);
/// The server waits 30 s for a partition that it wants back, and may have begun a round ago.
const REVOKE_WAIT: Duration = Duration::from_secs(28);

struct Held {
    assigned: Assigned,
    release: CancellationToken,
    is_reading: bool,
    tenure: Option<DropGuard>,
}

impl Held {
    /// The offset for the group: all before it is acknowledged, or was before this reading.
    fn next(&self) -> u64 {
        self.assigned.lease.position().map_or(0, |position| position.offset).max(self.assigned.floor)
    }

    fn is_stored(&self, next: u64) -> bool {
        self.assigned.stored.unwrap_or(0) == next
    }

    async fn store(&mut self, next: u64) -> Result<bool> {
        let trail = &self.assigned.trail;
        let Connections { member, group, .. } = &*trail.connections;
        let is_stored = trail.log.topic.store(member, group, trail.index, next).await?;
        if is_stored {
            self.assigned.stored = Some(next);
        }
        Ok(is_stored)
    }

    /// For a partition that is let go.
    async fn store_last(&mut self) -> Result<()> {
        let (next, trail) = (self.next(), self.assigned.trail.clone());
        if self.is_stored(next)
            || trail.log.is_replaced.load(Ordering::Relaxed)
            || trail.log.outlook.borrow().is_none()
        {
            return Ok(());
        }
        trail.verify().await?;
        if !self.store(next).await? {
            let partition = trail.partition();
            tracing::warn!(
                "{partition} was taken away before its last commit, so some records may be read again"
            );
        }
        Ok(())
    }
}

type Readers = JoinSet<Result<u32>>;

pub struct Member {
    source: Arc<IggySource>,
    log: Arc<Log>,
    crew: Arc<Crew>,
    held: BTreeMap<u32, Held>,
    is_missing: bool,
    has_joined: bool,
}

impl Member {
    pub fn new(source: Arc<IggySource>, log: Arc<Log>) -> Self {
        log.is_replaced.store(false, Ordering::Relaxed);
        let crew = Crew { places: Semaphore::new(2 * source.spec.server.connections), doubt: Notify::new() };
        Self {
            source,
            log,
            crew: Arc::new(crew),
            held: BTreeMap::new(),
            is_missing: false,
            has_joined: false,
        }
    }

    /// Returns at the end that `--until-end` asks for. Safe to cancel, and to follow with `store_last`.
    pub async fn run(&mut self, feed: Feed) -> Result<()> {
        let (feed, mut readers) = (feed.for_topic(self.log.topic.name.as_str()), Readers::new());
        let (mut outlook, mut changed_at) = (self.log.outlook.subscribe(), Instant::now());
        loop {
            self.check_log().await?;
            let share = self.share().await?;
            if let Some(share) = &share {
                self.revoke(share, &feed, &mut readers).await?;
                self.assign(share, &feed, &mut readers).await?;
            }
            self.store().await?;
            self.report_lag();
            if self.source.reading.until_end && share.is_some() && self.is_at_end(&feed).await? {
                return Ok(());
            }
            let (crew, is_idle) =
                (self.crew.clone(), changed_at.elapsed() > IDLE_ROUND && self.is_caught_up());
            let pause = async {
                if is_idle && timeout(IDLE_ROUND - ROUND, outlook.changed()).await.is_ok() {
                    changed_at = Instant::now();
                }
                sleep(ROUND).await;
                if outlook.borrow_and_update().has_changed() {
                    changed_at = Instant::now();
                }
            };
            tokio::select! {
                Some(ended) = readers.join_next() => self.note_end(ended??),
                () = crew.doubt.notified() => {}
                () = pause => {}
            }
            while let Some(ended) = readers.try_join_next() {
                self.note_end(ended??);
            }
        }
    }

    fn is_caught_up(&self) -> bool {
        let is_stored = |held: &Held| {
            held.is_stored(held.next())
                && held.assigned.trail.last().is_none_or(|last| last.offset < held.next())
        };
        !self.source.reading.until_end && self.held.values().all(is_stored)
    }

    fn note_end(&mut self, index: u32) {
        self.held.entry(index).and_modify(|held| held.is_reading = false);
    }

    /// Notices what no reader would, because no new message comes of it.
    async fn check_log(&mut self) -> Result<()> {
        let (topic, outlook) = (&self.log.topic, self.log.outlook.borrow().clone());
        let was_missing = std::mem::replace(&mut self.is_missing, outlook.is_none());
        let Some(layout) = outlook else {
            if self.source.reading.until_end {
                return Err(Error::Damaged(format!("{topic} was deleted before it was read to its end")));
            }
            if !was_missing {
                tracing::warn!("{topic} was deleted");
            }
            return Ok(());
        };
        for (index, Held { assigned: Assigned { trail, .. }, .. }) in &self.held {
            let Some(extent) = layout.partitions.get(index) else { continue };
            // The outlook may only be older than the trail, so the server is asked.
            if extent.created != trail.extent.created {
                trail.live_extent().await?;
            } else if trail.last().is_some_and(|last| last.offset >= extent.end) {
                trail.verify().await?;
            }
        }
        Ok(())
    }

    /// Joins where need be: a broken connection takes the membership with it. `None` if that failed.
    async fn share(&mut self) -> Result<Option<Vec<u32>>> {
        let (Connections { member, group, .. }, topic) = (&*self.source.connections, &self.log.topic);
        if self.source.reading.look_only {
            return Ok(Some(self.log.at_start.partitions.keys().copied().collect()));
        }
        if self.is_missing {
            return Ok(None);
        }
        if let Some(share) = topic.share(member, group).await? {
            return Ok(Some(share));
        }
        // Another instance may be making the group again.
        if std::mem::replace(&mut self.has_joined, true) {
            sleep(ghosts::GRACE).await;
        }
        let Some(layout) = topic.layout(member).await? else { return Ok(None) };
        self.log.check_identity(&layout)?;
        ghosts::clear(&self.source.connections, &self.log, &layout).await?;
        topic.join(member, group).await?;
        let share = topic.share(member, group).await?;
        // The group may be a new one, or the server may have lost what was stored last.
        for &index in share.iter().flatten() {
            self.held.entry(index).and_modify(|held| held.assigned.stored = None);
        }
        Ok(share)
    }

    async fn assign(&mut self, share: &[u32], feed: &Feed, readers: &mut Readers) -> Result<()> {
        let added: Vec<u32> = share.iter().copied().filter(|index| !self.held.contains_key(index)).collect();
        if added.is_empty() {
            return Ok(());
        }
        for assigned in self.source.take_on(&self.log, &added).await? {
            let (index, release) = (assigned.trail.index, CancellationToken::new());
            let reader = Reader {
                source: self.source.clone(),
                crew: self.crew.clone(),
                trail: assigned.trail.clone(),
                lease: assigned.lease.clone(),
                end: assigned.end,
                release: release.clone(),
                feed: feed.clone(),
            };
            let mut held = Held { assigned, release, is_reading: true, tenure: None };
            // Without its start in the group, a run that is killed early would forget `latest` or a rewind.
            let start = held.next();
            if self.source.reading.look_only || held.is_stored(start) || held.store(start).await? {
                self.log.rewinds.lock().remove(&index);
                held.tenure =
                    Some(feed.announce(&held.assigned.lease, held.assigned.trail.extent.identity()));
                self.held.insert(index, held);
                readers.spawn(async move { reader.run().await.map(|()| index) });
            }
        }
        Ok(())
    }

    /// Has the sinks finish the partitions that are no longer in its share, and stores their offsets.
    async fn revoke(&mut self, share: &[u32], feed: &Feed, readers: &mut Readers) -> Result<()> {
        let leaving: Vec<u32> = self.held.keys().copied().filter(|index| !share.contains(index)).collect();
        if leaving.is_empty() {
            return Ok(());
        }
        leaving.iter().for_each(|index| self.held[index].release.cancel());
        let settling = async {
            while leaving.iter().any(|index| self.held[index].is_reading)
                && let Some(ended) = readers.join_next().await
            {
                self.note_end(ended??);
            }
            flush(feed).await;
            while !leaving.iter().all(|index| self.held[index].assigned.lease.is_settled()) {
                sleep(Duration::from_millis(5)).await;
            }
            Ok::<_, Error>(())
        };
        timeout(REVOKE_WAIT, settling).await.map_err(|_| {
            Error::Superseded(
                "the group took back partitions whose records the sinks had not finished".into(),
            )
        })??;
        for index in leaving {
            if let Some(held) = self.held.get_mut(&index) {
                held.store_last().await?;
                self.source.tally.lag.lock().remove(&held.assigned.lease.partition);
            }
            self.held.remove(&index);
        }
        Ok(())
    }

    async fn store(&mut self) -> Result<()> {
        for held in self.held.values_mut().filter(|_| !self.source.reading.look_only) {
            let next = held.next();
            if !held.is_stored(next) && held.assigned.trail.renew(next).await? {
                held.store(next).await?;
            }
        }
        Ok(())
    }

    pub async fn store_last(&mut self) -> Result<()> {
        for held in self.held.values_mut().filter(|_| !self.source.reading.look_only) {
            held.store_last().await?;
        }
        Ok(())
    }

    fn report_lag(&self) {
        let outlook = self.log.outlook.borrow();
        for (index, held) in &self.held {
            if let Some(extent) = outlook.as_ref().and_then(|layout| layout.partitions.get(index)) {
                let lag = extent.end.saturating_sub(held.next());
                self.source.tally.lag.lock().insert(held.assigned.lease.partition.clone(), lag);
            }
        }
    }

    /// The other members' partitions count too. A share may be empty only because the server has yet to
    /// notice that a member is gone, or to move a partition.
    async fn is_at_end(&self, feed: &Feed) -> Result<bool> {
        if self.held.values().any(|held| held.is_reading) {
            return Ok(false);
        }
        let Connections { member, group, .. } = &*self.source.connections;
        for (index, extent) in &self.log.at_start.partitions {
            let is_left = self.log.outlook.borrow().as_ref().is_some_and(|layout| {
                layout.partitions.get(index).is_some_and(|now| now.messages > 0 && now.end >= extent.end)
            });
            if is_left
                && !self.held.contains_key(index)
                && self.log.topic.stored(member, group, *index).await?.unwrap_or(0) < extent.end
            {
                // They may be waiting for this member's offsets in turn.
                flush(feed).await;
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut lag = self.source.tally.lag.lock();
        self.held.values().for_each(|held| _ = lag.remove(&held.assigned.lease.partition));
    }
}

async fn flush(feed: &Feed) {
    if let Some(room) = feed.room().await {
        room.send(Item::Flush);
    }
}
