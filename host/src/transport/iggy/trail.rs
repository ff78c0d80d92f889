//! The last message that was polled from a partition. It serves twice.
//!
//! A purge, or a crash of the server, lets new messages take old offsets and leaves no other sign. So
//! the message is polled again with each poll and before each commit, and must still be the same.
//!
//! And when a member joins, the server moves a partition at once, unless the group has polled past its
//! stored offset; then it waits for the holder to store. So the message is also polled in the group's
//! name, which *reserves* the partition, whenever there are records whose offset is not stored yet.

use std::sync::Arc;
use std::time::Duration;

use iggy_binary_protocol::WirePollingStrategy;
use iggy_binary_protocol::responses::messages::poll_messages::PolledMessageView;
use parking_lot::Mutex;

use super::log::Log;
use super::source::Connections;
use super::topic::{Extent, Polled};
use crate::Result;
use crate::flow::Partition;

/// A partition that the server is still loading looks empty, so a short one gets a second look.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Print {
    pub offset: u64,
    checksum: u64,
    appended: u64,
}

impl From<&PolledMessageView<'_>> for Print {
    fn from(message: &PolledMessageView<'_>) -> Self {
        Self { offset: message.offset, checksum: message.checksum, appended: message.timestamp }
    }
}

#[derive(Default)]
struct State {
    last: Option<Print>,
    reserved: bool,
}

pub struct Trail {
    pub log: Arc<Log>,
    pub index: u32,
    /// As it was when the partition was assigned.
    pub extent: Extent,
    pub connections: Arc<Connections>,
    state: Mutex<State>,
}

impl Trail {
    pub fn new(log: Arc<Log>, index: u32, extent: Extent, connections: Arc<Connections>) -> Self {
        Self { log, index, extent, connections, state: Mutex::default() }
    }

    /// For a reading outside the group, which has nothing to reserve.
    pub fn waive_reservations(&self) {
        self.state.lock().reserved = true;
    }

    pub fn partition(&self) -> Partition {
        self.log.topic.partition(self.index)
    }

    pub fn last(&self) -> Option<Print> {
        self.state.lock().last
    }

    pub async fn poll(&self, offset: u64, count: u32) -> Result<Polled> {
        self.log
            .topic
            .poll(&self.connections.polls, self.index, WirePollingStrategy::offset(offset), count)
            .await
    }

    /// Begins at the message before `start`, if that is still there.
    pub async fn anchor(&self, start: u64) -> Result<()> {
        if let Some(offset) = start.checked_sub(1) {
            let found = self.poll(offset, 1).await?.first()?.as_ref().map(Print::from);
            self.live_extent().await?;
            self.state.lock().last = found.filter(|print| print.offset == offset);
        }
        Ok(())
    }

    /// Moves on to a later message. False if the partition cannot be reserved, as it is not this member's.
    pub async fn advance(&self, last: Print) -> Result<bool> {
        {
            let mut state = self.state.lock();
            if state.reserved {
                state.last = Some(last);
                return Ok(true);
            }
        }
        let reserved = self.reserve(last).await?;
        if reserved {
            let mut state = self.state.lock();
            (state.last, state.reserved) = (Some(last), true);
        }
        Ok(reserved)
    }

    /// Comes before storing `next`, which ends the reservation unless later records have renewed it.
    /// False if the partition is wanted elsewhere: storing now could let it go too early.
    pub async fn renew(&self, next: u64) -> Result<bool> {
        let Some(last) = self.last() else { return Ok(true) };
        let reserved = self.reserve(last).await?;
        // If the reader has moved on meanwhile, it did so under a reservation that is about to end.
        if last.offset < next {
            self.state.lock().reserved = false;
            return match self.last().filter(|later| *later != last) {
                Some(later) if reserved => self.reserve(later).await,
                _ => Ok(reserved),
            };
        }
        Ok(reserved)
    }

    async fn reserve(&self, last: Print) -> Result<bool> {
        let Connections { member, group, .. } = &*self.connections;
        match self.log.topic.poll_as_member(member, group, self.index, last.offset).await? {
            Some(polled) => self.compare(last, &polled).await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Fails if the partition no longer holds what was read from it.
    pub async fn verify(&self) -> Result<()> {
        let Some(last) = self.last() else { return Ok(()) };
        self.compare(last, &self.poll(last.offset, 1).await?).await
    }

    /// `polled` began at the offset of `last`.
    pub async fn compare(&self, last: Print, polled: &Polled) -> Result<()> {
        match polled.first()?.as_ref().map(Print::from) {
            // Retention may have taken it.
            Some(found) if found == last || found.offset > last.offset => return Ok(()),
            Some(_) => {}
            None if !self.ends_before(last.offset).await? => return Ok(()),
            None => {
                tokio::time::sleep(SECOND_LOOK_AFTER).await;
                if !self.ends_before(last.offset).await? {
                    return Ok(());
                }
            }
        }
        self.live_extent().await?;
        self.log.replaced(format!(
            "{}: the message at offset {} is gone or another; the topic was purged, or the server lost messages",
            self.partition(),
            last.offset
        ))
    }

    async fn ends_before(&self, offset: u64) -> Result<bool> {
        Ok(self.live_extent().await?.is_some_and(|extent| extent.end <= offset))
    }

    /// `None` if the partition is gone. Fails if another has taken its place.
    pub async fn live_extent(&self) -> Result<Option<Extent>> {
        let Some(layout) = self.log.topic.layout(&self.connections.polls).await? else { return Ok(None) };
        self.log.check_identity(&layout)?;
        match layout.partitions.get(&self.index) {
            Some(extent) if extent.created != self.extent.created => self
                .log
                .replaced(format!("{} was deleted and created again during the run", self.partition())),
            extent => Ok(extent.copied()),
        }
    }
}
