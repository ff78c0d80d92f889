//! Replays the raw lane.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use async_trait::async_trait;
use twox_hash::XxHash3_128;

use super::{Window, counted};
use crate::flow::{Feed, Lease, Locator, Partition, Position, Source, Span, Tally, Unit};
use crate::lake::SinkLogs;
use crate::lake::raw::{Archive, Extent, Found, Run, Segment};
use crate::{Error, Result};

pub struct LaneReplay {
    archive: Arc<Archive>,
    segments: Vec<Segment>,
    window: Window,
    sink_logs: Arc<SinkLogs>,
    /// What a sink that stores positions keeps this replay's under. With none, each run delivers everything.
    name: Option<String>,
    resume_after_gap: bool,
    tally: Arc<Tally>,
}

/// How far one partition has been sent.
struct Progress {
    lease: Arc<Lease>,
    /// Where the first extent in the window starts.
    first: u64,
    next: u64,
}

impl LaneReplay {
    pub async fn open(
        archive: Arc<Archive>,
        window: Window,
        again: bool,
        sink_logs: Arc<SinkLogs>,
        resume_after_gap: bool,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        archive.log.open().await?;
        let segments = archive.history(|_| false).await?;
        if !segments
            .iter()
            .flat_map(|segment| &segment.extents)
            .any(|extent| window.has_partition(&extent.of()))
        {
            return Err(Error::Refused(format!(
                "the raw lane in {} holds no such messages",
                archive.log.address()
            )));
        }
        let range = format!(
            "{}-{}-{:?}",
            window.offsets.start,
            window.offsets.end,
            window.times.as_ref().map(|times| [times.start, times.end])
        );
        let name = (!again).then(|| format!("{:08x}", XxHash3_128::oneshot(range.as_bytes()) as u32));
        Ok(Self { archive, segments, window, sink_logs, name, resume_after_gap, tally })
    }

    async fn begin(&self, extent: &Extent) -> Result<Progress> {
        let partition = extent.of();
        let identity = extent.identity.as_deref().unwrap_or_default();
        let key = self.name.as_ref().map(|name| format!("replay:{name}:{identity}:{}", partition.key()));
        let mut held = Vec::new();
        for log in self.sink_logs.of(&extent.topic).await? {
            let stored = match log.zip(key.clone()) {
                Some((log, key)) => log.claim(&[key]).await?.pop().flatten(),
                None => None,
            };
            held.push(stored.map_or(0, |position| position.offset));
        }
        if let Some(offset) = held.iter().max().filter(|&&offset| offset > 0) {
            tracing::info!(
                "{partition}: a sink holds this replay up to offset {offset} already, and is not given that again; `--again` repeats it"
            );
        }
        let lease = Lease::replayed(partition, held, key);
        let next = lease.start().max(self.window.offsets.start).max(extent.start);
        Ok(Progress { first: extent.start, next, lease })
    }

    /// Refuses to pass over what the lane lacks of the window, between this extent and its partition's last.
    fn check_lead(&self, before: Option<&Extent>, extent: &Extent) -> Result<()> {
        let (partition, Window { offsets, times, .. }) = (extent.of(), &self.window);
        let is_whole = self.segments.first().is_none_or(|oldest| oldest.previous.is_none());
        let from = match before {
            Some(before) => before.end,
            None if is_whole && offsets.start == 0 => extent.start,
            None => 0,
        };
        let may_hold_time = times.as_ref().is_none_or(|times| {
            before.and_then(|before| before.contents.timestamps).is_none_or(|(_, last)| last < times.end)
                && extent.contents.timestamps.is_none_or(|(first, _)| times.start <= first)
        });
        let missing = from.max(offsets.start)..extent.start.min(offsets.end);
        if !missing.is_empty() && may_hold_time {
            self.accept_gap(format!(
                "{partition}: the raw lane lacks offsets {} to {}",
                missing.start,
                missing.end - 1
            ))?;
        }
        Ok(())
    }

    fn accept_gap(&self, gap: String) -> Result<()> {
        if !self.resume_after_gap {
            return Err(Error::Damaged(format!(
                "{gap}. Choose another range, or to go on without them, set `on_gap: resume` on the source"
            )));
        }
        tracing::warn!("{gap}");
        Ok(())
    }

    fn may_hold_time(&self, extent: &Extent) -> bool {
        let overlaps = |times: &std::ops::Range<i64>| {
            extent.contents.timestamps.is_some_and(|(first, last)| first < times.end && times.start <= last)
        };
        self.window.times.as_ref().is_none_or(overlaps)
    }

    /// False if the feed stopped first.
    async fn send(&self, found: &Found, progress: &mut Progress, feed: &Feed) -> Result<bool> {
        found.gap()?.map(|gap| self.accept_gap(gap)).transpose()?;
        let feed = feed.for_topic(&found.extent.topic);
        while let Some(Run { offsets, messages }) = found.run(progress.next, self.window.offsets.end) {
            let time = |index: u32| {
                messages
                    .timestamps
                    .as_ref()
                    .filter(|times| !times.is_null(index as usize))
                    .map(|times| times.get(index as usize))
            };
            let wanted: Vec<u32> =
                (0..offsets.len() as u32).filter(|&index| self.window.has_time(time(index))).collect();
            let end = Position::in_log(offsets[offsets.len() - 1] + 1, found.extent.identity.clone());
            let locator = Locator::Offsets(wanted.iter().map(|&index| offsets[index as usize]).collect());
            let span = Span::new(
                progress.lease.clone(),
                std::mem::replace(&mut progress.next, end.offset),
                end,
                locator,
            );
            let Some(room) = feed.room().await else { return Ok(false) };
            room.send(Unit { span, content: counted(messages.take(&wanted), &self.tally) }.into());
        }
        Ok(true)
    }
}

#[async_trait]
impl Source for LaneReplay {
    fn topics(&self) -> Vec<String> {
        let extents = self
            .segments
            .iter()
            .flat_map(|segment| &segment.extents)
            .filter(|extent| self.window.has_partition(&extent.of()));
        Vec::from_iter(extents.map(|extent| extent.topic.clone()).collect::<std::collections::BTreeSet<_>>())
    }

    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        let mut partitions = BTreeMap::<(Partition, Option<String>), Progress>::new();
        let key = |extent: &Extent| (extent.of(), extent.identity.clone());
        let (mut latest, offsets) = (BTreeMap::new(), &self.window.offsets);
        for segment in &self.segments {
            let mut wanted = Vec::new();
            for extent in segment.extents.iter().filter(|extent| self.window.has_partition(&extent.of())) {
                self.check_lead(latest.insert(key(extent), extent), extent)?;
                if extent.end <= offsets.start || offsets.end <= extent.start || !self.may_hold_time(extent) {
                    continue;
                }
                let &mut Progress { first, next, .. } = match partitions.entry(key(extent)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.begin(extent).await?),
                };
                if extent.start.max(offsets.start) < first {
                    return Err(Error::Refused(format!(
                        "{}: the raw lane got the offsets below {first} after the later ones; replay them apart, with \
                         `--to {first}` and `--from {first}`",
                        extent.of()
                    )));
                }
                wanted.extend((next < extent.end.min(offsets.end)).then(|| extent.clone()));
            }
            for found in self.archive.search(segment, wanted).await? {
                if let Some(progress) = partitions.get_mut(&key(&found.extent))
                    && !self.send(&found, progress, &feed).await?
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        Ok(())
    }
}
