//! Reads the raw lane back. A segment's messages are given out only once all of them have been found, unchanged.

use std::sync::Arc;

use cofferdam_data::{Messages, Rows};

use super::rows::{View, into_messages, lane_schema};
use super::{Extent, Segment};
use crate::flow::Partition;
use crate::lake::{CommitLog, ReplayableSink, Wanted};
use crate::sandbox::Decoder;
use crate::{Error, Result};

const BATCH_BYTES: usize = 256 << 10;

pub struct Archive {
    pub log: Arc<CommitLog>,
    pub sink: Arc<dyn ReplayableSink>,
    pub decoder: Arc<Decoder>,
}

/// What the lane holds of one extent.
pub struct Found {
    pub extent: Extent,
    partition: Partition,
    batches: Vec<Rows>,
    /// Each message's offset, batch and row: in order, and each offset once.
    order: Vec<(u64, u32, u32)>,
}

/// Messages that follow each other.
pub struct Run {
    pub offsets: Vec<u64>,
    pub messages: Messages,
}

impl Archive {
    /// Goes back from the newest segment for as long as `is_enough` says no, and gives those that it met, the oldest
    /// first.
    pub async fn history(&self, mut is_enough: impl FnMut(&Segment) -> bool) -> Result<Vec<Segment>> {
        let (mut name, mut segments) = (self.log.head().await.1, Vec::new());
        let mut seen = std::collections::HashSet::new();
        while let Some(next) = name.take().filter(|name| seen.insert(name.clone()))
            && let Some(segment) = self.log.segment(&next).await?
        {
            name = segment.previous.clone().filter(|_| !is_enough(&segment));
            segments.push(segment);
        }
        segments.reverse();
        Ok(segments)
    }

    /// Looks for the messages of these extents of the segment. A service may have stored them in any order, and twice.
    pub async fn search(&self, segment: &Segment, extents: Vec<Extent>) -> Result<Vec<Found>> {
        let start =
            |extent: Extent| Found { partition: extent.of(), extent, batches: Vec::new(), order: Vec::new() };
        let mut found: Vec<Found> = extents.into_iter().map(start).collect();
        if found.iter().all(|found| found.extent.contents.messages == 0) {
            return Ok(found);
        }
        for file in self.sink.files(Wanted::Of(segment)).await? {
            let Some(mut reader) = file.open(&self.decoder, Some(&lane_schema())).await? else { continue };
            while let Some(rows) = reader.next().await? {
                found.iter_mut().for_each(|found| found.take_own(&rows));
            }
        }
        for found in &mut found {
            found.order.sort_unstable();
            found.order.dedup_by_key(|&mut (offset, ..)| offset);
        }
        Ok(found)
    }
}

impl Found {
    fn take_own(&mut self, rows: &Rows) {
        let (view, Extent { start, end, contents, .. }) = (View::of(rows), &self.extent);
        let Some((earliest, latest)) = contents.read_at else { return };
        let is_own = |&row: &usize| {
            (*start..*end).contains(&view.offset(row))
                && (earliest..=latest).contains(&view.read_at(row))
                && view.is_of(row, &self.partition)
        };
        let own: Vec<u32> = (0..rows.len).filter(is_own).map(|row| row as u32).collect();
        if !own.is_empty() {
            let batch = self.batches.len() as u32;
            self.order
                .extend(own.iter().zip(0..).map(|(&row, index)| (view.offset(row as usize), batch, index)));
            self.batches.push(rows.take(&own));
        }
    }

    /// Says what is missing, if anything is. Messages that differ from those that were written are an error.
    pub fn gap(&self) -> Result<Option<String>> {
        let (Self { partition, extent: Extent { start, end, contents, .. }, .. }, count) =
            (self, self.order.len() as u64);
        let place = format!("{partition}, offsets {start} to {}", end.saturating_sub(1));
        if count < contents.messages {
            return Ok(Some(format!(
                "{place}: the raw lane holds only {count} of these {} messages",
                contents.messages
            )));
        }
        let (views, mut scratch) = (Vec::from_iter(self.batches.iter().map(View::of)), Vec::new());
        let digests = self
            .order
            .iter()
            .map(|&(_, batch, row)| views[batch as usize].digest(row as usize, &mut scratch));
        match digests.fold(0, u64::wrapping_add) == contents.digest {
            true => Ok(None),
            false => Err(Error::Damaged(format!(
                "{place}: the messages in the raw lane are not those that were written to it"
            ))),
        }
    }

    /// The next batch of the messages from offset `from` up to but not including `to`; `None` if there are none.
    pub fn run(&self, from: u64, to: u64) -> Option<Run> {
        let rest = &self.order[self.order.partition_point(|&(offset, ..)| offset < from)..];
        let rest = &rest[..rest.partition_point(|&(offset, ..)| offset < to)];
        let (mut rows, mut offsets) = (Rows::with_capacity(lane_schema(), 0), Vec::new());
        for alike in rest.chunk_by(|one, next| one.1 == next.1) {
            rows.append(
                &self.batches[alike[0].1 as usize],
                &Vec::from_iter(alike.iter().map(|&(.., row)| row)),
            );
            offsets.extend(alike.iter().map(|&(offset, ..)| offset));
            if rows.columns.iter().map(cofferdam_data::Column::size).sum::<usize>() >= BATCH_BYTES {
                break;
            }
        }
        (!offsets.is_empty()).then(|| Run { offsets, messages: into_messages(rows) })
    }
}
