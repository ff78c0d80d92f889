//! Gives a follower what it has missed, from the raw lane.

use std::sync::Arc;
use std::time::Duration;

use super::follower::{Follower, Track};
use crate::Result;
use crate::flow::{Content, Locator, Position, Span, Unit};
use crate::lake::Positions;
use crate::lake::raw::{Extent, Found, Run, Segment};

impl Track {
    fn is_in(&self, extent: &Extent) -> bool {
        extent.is_of(&self.tenure.lease.partition) && self.at(0).is_akin(&extent.identity)
    }

    fn at(&self, offset: u64) -> Position {
        Position::in_log(offset, self.tenure.identity.clone())
    }
}

impl Follower {
    /// Runs for as long as the source is read.
    pub async fn catch_up(self: Arc<Self>, topic: String) -> Result<()> {
        let outlet = self.shared.stages.sinks[self.sink].for_topic(&topic).await?;
        self.lane.get_or_init(|| self.shared.lanes.to(&outlet, false));
        loop {
            self.until(|| !self.behind().is_empty()).await;
            let mut tracks = self.behind();
            self.find_positions(tracks.iter().filter(|track| track.lease.get().is_none()).collect()).await?;
            self.changed.send_replace(());
            // Read before the segments are, which then reach at least as far.
            let stored = self.shared.archive.log.head().await.0;
            let stored = |track: &Track| {
                stored.get(&track.tenure.lease.partition.key()).map_or(0, |position| position.offset)
            };
            tracks.retain(|track| track.is_behind());
            let goals: Vec<_> = tracks
                .iter()
                .map(|track| (track.clone(), stored(track)))
                .filter(|(track, stored)| *stored > track.sent())
                .collect();
            if !goals.is_empty() {
                self.read_lane(goals).await?;
            } else if !tracks.is_empty() {
                self.await_commit(&tracks).await;
            }
        }
    }

    /// A sink that stores positions goes by its own, and is given a start where it has none.
    async fn find_positions(&self, tracks: Vec<&Arc<Track>>) -> Result<()> {
        let (Some(first), stages) = (tracks.first(), &self.shared.stages) else { return Ok(()) };
        let log = stages.sink_logs.of_sink(self.sink, first.tenure.lease.partition.topic()).await?;
        let keys: Vec<_> = tracks.iter().map(|track| track.tenure.lease.partition.key()).collect();
        let stored = match &log {
            Some(log) => {
                self.settle_earlier(&tracks).await;
                log.claim(&keys).await?
            }
            None => vec![None; keys.len()],
        };
        let (mut offsets, mut starts) = (Vec::new(), Positions::new());
        for ((track, key), own) in tracks.iter().zip(keys).zip(stored) {
            let mut position = own.clone().unwrap_or_else(|| track.in_lane.clone());
            if !position.is_akin(&track.tenure.identity) {
                let (partition, offset) = (&track.tenure.lease.partition, position.offset);
                self.accept_gap(format!("{partition} was created again, and of the old one the messages from offset {offset} on can only be replayed"))?;
                position = track.at(0);
            }
            offsets.push(position.offset);
            starts.extend((own.as_ref() != Some(&position)).then_some((key, position)));
        }
        if let Some(log) = log {
            log.advance(starts).await?;
        }
        tracks.iter().zip(offsets).for_each(|(track, offset)| track.begin(vec![offset; stages.sinks.len()]));
        Ok(())
    }

    /// A rebalance waits only for the lane, so the sink may have yet to commit rows from before it.
    async fn settle_earlier(&self, tracks: &[&Arc<Track>]) {
        let is_open = || tracks.iter().flat_map(|track| &track.earlier).any(|lease| !lease.is_settled());
        if let Some(lane) = self.lane.get().filter(|_| is_open()) {
            lane.signal(None).await;
        }
        while is_open() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// What it lacks has been read, but the lane has yet to commit it.
    async fn await_commit(&self, tracks: &[Arc<Track>]) {
        // A sink that is stalled should not cut the lane's files short.
        if let Some(lane) = self.lane.get() {
            lane.signal(None).await;
        }
        self.renew_patience();
        self.shared.flush.notify_one();
        let is_committed = |track: &Arc<Track>| {
            !track.is_behind()
                || track.tenure.lease.position().is_some_and(|position| position.offset > track.sent())
        };
        while !tracks.iter().any(is_committed) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Brings each track to its goal, or as far as the source has passed.
    async fn read_lane(&self, goals: Vec<(Arc<Track>, u64)>) -> Result<()> {
        let (archive, mut unreached) =
            (&self.shared.archive, Vec::from_iter(goals.iter().map(|(track, _)| track)));
        let is_enough = |segment: &Segment| {
            let reaches = |track: &Track, extent: &Extent| {
                extent.is_of(&track.tenure.lease.partition)
                    && (extent.start <= track.sent() || !track.is_in(extent))
            };
            unreached.retain(|track| !segment.extents.iter().any(|extent| reaches(track, extent)));
            unreached.is_empty()
        };
        let mut goals = goals.clone();
        for segment in archive.history(is_enough).await? {
            // One that has been level may have been served live since, and is left to the next round.
            goals.retain(|(track, _)| track.is_behind());
            let track_of = |extent: &Extent| {
                goals.iter().position(|(track, _)| track.is_in(extent) && extent.end > track.sent())
            };
            let wanted =
                segment.extents.iter().filter(|extent| track_of(extent).is_some()).cloned().collect();
            for found in archive.search(&segment, wanted).await? {
                let Some(index) = goals.iter().position(|(track, _)| track.is_in(&found.extent)) else {
                    continue;
                };
                if !self.feed(&goals[index].0, &found).await? {
                    goals.remove(index);
                }
            }
        }
        for (track, goal) in goals.iter().filter(|(track, _)| track.is_behind()) {
            self.pass_gap(track, *goal).await?;
        }
        Ok(())
    }

    /// False if the track has become level, or is no longer this instance's.
    async fn feed(&self, track: &Track, found: &Found) -> Result<bool> {
        found.gap()?.map(|gap| self.accept_gap(gap)).transpose()?;
        self.pass_gap(track, found.extent.start).await?;
        while track.is_behind() && track.sent() < found.extent.end {
            let (from, missed) = (track.sent(), track.missed());
            let run = found.run(from, found.extent.end.min(missed));
            let end = run
                .as_ref()
                .and_then(|run| run.offsets.last())
                .map_or(found.extent.end.min(missed), |last| last + 1);
            self.send(track, end, run).await;
            if end == missed {
                return Ok(false);
            }
        }
        Ok(track.is_behind())
    }

    async fn pass_gap(&self, track: &Track, next: u64) -> Result<()> {
        let (sent, next) = (track.sent(), next.min(track.missed()));
        if sent < next {
            self.accept_gap(format!(
                "{}: the raw lane lacks offsets {sent} to {}",
                track.tenure.lease.partition,
                next - 1
            ))?;
            self.send(track, next, None).await;
        }
        Ok(())
    }

    /// The span from where the track stands to `end`.
    async fn send(&self, track: &Track, end: u64, run: Option<Run>) {
        let place = if let Some(lane) = self.lane.get() { lane.reserve().await } else { None };
        let start = track.sent();
        // Without a place the sink has ended, and so will the run.
        let Some(seat) = place.and_then(|place| self.seat(track, place, track.at(end))) else {
            return std::future::pending().await;
        };
        let (offsets, content) = run.map_or((Vec::new(), Content::Nothing), |Run { offsets, messages }| {
            (offsets, Content::Messages(Box::new(messages)))
        });
        self.shared.stages.tally.sinks[self.sink].caught_up.add(offsets.len());
        let span = Span::new(track.tenure.lease.clone(), start, track.at(end), Locator::Offsets(offsets));
        self.shared.serve(track.decoder.clone(), Unit { span, content }, vec![seat]);
        self.changed.send_replace(());
    }
}
