//! Reads one partition, one poll at a time, as far ahead of the stored offset as the pipeline has room.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::IggySource;
use super::gather::{FRAME_BYTES, Gatherer};
use super::topic::{Extent, Polled};
use super::trail::{Print, Trail};
use crate::flow::{Feed, Lease, Unit};
use crate::retry::Backoff;
use crate::{Error, Result};

/// Iggy limits a poll only by its count, so this bounds the reply when messages suddenly grow.
const MAX_POLL_MESSAGES: usize = 2048;
/// For the first poll, which has only the average to go by.
const FIRST_POLL_MESSAGES: usize = 16;
/// How much smaller than the partition's average the next messages are ever taken to be.
const MAX_SHRINKAGE: usize = 8;
const PAUSE: Duration = Duration::from_millis(100);
/// How many polls in a row may miss messages that the server has announced, before that is an outage.
const QUIET_MISSES: u32 = 10;

/// What the readers of one topic share.
pub struct Crew {
    /// A place is held from a poll until the pipeline has taken it. That bounds memory, and since each
    /// topic has its own places, one that is held up leaves the connections to the others.
    pub places: Semaphore,
    /// Tells the member that a partition may no longer be its own.
    pub doubt: Notify,
}

pub struct Reader {
    pub source: Arc<IggySource>,
    pub crew: Arc<Crew>,
    pub trail: Arc<Trail>,
    pub lease: Arc<Lease>,
    /// Where `--until-end` stops.
    pub end: u64,
    /// Ends the reading, once what was polled under a reservation has been handed over.
    pub release: CancellationToken,
    pub feed: Feed,
}

/// The units of one poll, and where the next begins.
struct Haul {
    units: Vec<Unit>,
    last: Option<Print>,
    next: u64,
}

impl Reader {
    pub async fn run(self) -> Result<()> {
        let (mut next, mut message_bytes, mut misses) = (self.lease.start(), None, Misses::default());
        self.trail.anchor(next).await?;
        while next < self.end {
            let polling = async {
                let extent = self.news(next).await?;
                let place = self.crew.places.acquire().await;
                let haul = self.poll(next, &extent, &mut message_bytes, &mut misses).await?;
                Ok::<_, Error>((place, haul))
            };
            let Some(polled) = self.release.run_until_cancelled(polling).await else { break };
            let (_place, haul) = polled?;
            if let Some(last) = haul.last
                && !self.advance(last).await?
            {
                break;
            }
            for unit in haul.units {
                let Some(room) = self.feed.room().await else { return Ok(()) };
                room.send(unit.into());
            }
            next = haul.next;
        }
        Ok(())
    }

    /// Waits until the watcher has seen a message at or after `next`.
    async fn news(&self, next: u64) -> Result<Extent> {
        let mut outlook = self.trail.log.outlook.subscribe();
        loop {
            let extent = (outlook.borrow_and_update().as_ref())
                .and_then(|layout| layout.partitions.get(&self.trail.index).copied());
            match extent {
                Some(extent) if extent.end > next => return Ok(extent),
                _ => outlook.changed().await.map_err(|error| Error::Internal(error.to_string()))?,
            }
        }
    }

    async fn poll(
        &self,
        next: u64,
        extent: &Extent,
        message_bytes: &mut Option<usize>,
        misses: &mut Misses,
    ) -> Result<Haul> {
        let count = poll_count(self.source.spec.poll_bytes, *message_bytes, extent);
        let count = (count as u64).min(self.end - next) as u32;
        let polled = match self.trail.last().filter(|last| last.offset + 1 == next) {
            Some(last) => {
                let polled = self.trail.poll(last.offset, count + 1).await?;
                self.trail.compare(last, &polled).await?;
                polled
            }
            None => {
                let polled = self.trail.poll(next, count).await?;
                self.trail.live_extent().await?;
                polled
            }
        };
        let mut haul = self.gather(next, &polled, message_bytes)?;
        if haul.next > next {
            *misses = Misses::default();
            return Ok(haul);
        }
        match self.trail.live_extent().await? {
            Some(Extent { messages: 0, end, .. }) if end > next => {
                self.accept_gap(next, end)?;
                let mut gatherer = Gatherer::new(&self.lease, self.trail.extent.identity(), next, 0);
                gatherer.next = end.min(self.end);
                (haul.next, haul.units) = (gatherer.next, gatherer.finish());
            }
            Some(extent) if extent.end > next && misses.count >= QUIET_MISSES => {
                let outage =
                    format!("Iggy does not give offset {next} of {}; see its log", self.lease.partition);
                let backoff = misses.backoff.get_or_insert_with(|| self.source.reading.retry.backoff());
                backoff.wait(Error::Outage(outage)).await?;
            }
            _ => tokio::time::sleep(PAUSE).await,
        }
        misses.count += 1;
        Ok(haul)
    }

    fn gather(&self, next: u64, polled: &Polled, message_bytes: &mut Option<usize>) -> Result<Haul> {
        let mut gatherer = Gatherer::new(&self.lease, self.trail.extent.identity(), next, polled.size());
        let (mut last, mut count, mut bytes) = (None, 0, 0);
        for message in polled.messages() {
            let message = message?;
            if message.offset > gatherer.next && gatherer.next < self.end {
                self.accept_gap(gatherer.next, message.offset)?;
                gatherer.next = message.offset.min(self.end);
            }
            if message.offset == gatherer.next && message.offset < self.end {
                gatherer.push(&message);
                (last, count, bytes) =
                    (Some(Print::from(&message)), count + 1, bytes + message.payload.len());
            }
        }
        self.source.tally.bytes_read.add(bytes);
        if count > 0 {
            *message_bytes = Some(polled.size() / (count + 1));
        }
        Ok(Haul { next: gatherer.next, units: gatherer.finish(), last })
    }

    fn accept_gap(&self, from: u64, to: u64) -> Result<()> {
        let (partition, last) = (&self.lease.partition, to - 1);
        self.trail
            .log
            .accept_gap(&format!("{partition}: offsets {from} to {last} were deleted before they were read"))
    }

    /// False if the partition was given up before it could be reserved.
    async fn advance(&self, last: Print) -> Result<bool> {
        while !self.trail.advance(last).await? {
            self.crew.doubt.notify_one();
            if self.release.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[derive(Default)]
struct Misses {
    count: u32,
    backoff: Option<Backoff>,
}

/// How many messages make about `poll_bytes`, going by the last poll's and the partition's average.
fn poll_count(poll_bytes: usize, recent: Option<usize>, extent: &Extent) -> usize {
    let average = (extent.bytes / extent.messages.max(1)) as usize;
    let (bytes, limit) = match recent {
        Some(recent) => (recent.max(average / MAX_SHRINKAGE), MAX_POLL_MESSAGES),
        None => (average, FIRST_POLL_MESSAGES),
    };
    (poll_bytes / bytes.max(FRAME_BYTES)).clamp(1, limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_is_sized_by_bytes() {
        let holding = |messages, bytes| Extent { messages, bytes, ..Extent::default() };
        assert_eq!(poll_count(1 << 18, Some(1 << 10), &holding(1 << 10, 1 << 20)), 256);
        assert_eq!(poll_count(1 << 18, Some(1 << 20), &holding(1 << 10, 1 << 20)), 1);
        assert_eq!(poll_count(1 << 18, Some(50), &holding(1 << 10, 50 << 10)), MAX_POLL_MESSAGES);
        // Small messages so far, but the partition has large ones somewhere.
        assert_eq!(poll_count(1 << 18, Some(50), &holding(1 << 10, 1 << 28)), 8);
        assert_eq!(poll_count(1 << 18, None, &holding(0, 0)), FIRST_POLL_MESSAGES);
    }
}
