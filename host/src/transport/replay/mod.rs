//! The sources of `cofferdam replay`. They move no position that a live run goes by.

mod lane;
mod letters;

use std::ops::Range;

pub use lane::LaneReplay;
pub use letters::LetterReplay;

use crate::flow::Partition;

/// Which messages are replayed.
#[derive(Debug, Clone)]
pub struct Window {
    /// Of Iggy's, also as `STREAM/TOPIC`. An empty list leaves none out.
    pub topics: Vec<String>,
    pub partitions: Vec<i32>,
    pub offsets: Range<u64>,
    /// In milliseconds. A message without a time lies outside any.
    pub times: Option<Range<i64>>,
}

impl Window {
    fn has_partition(&self, partition: &Partition) -> bool {
        (self.topics.is_empty() || self.topics.iter().any(|name| partition.is_of_topic(name)))
            && (self.partitions.is_empty() || self.partitions.contains(&partition.index()))
    }

    fn has_time(&self, time: Option<i64>) -> bool {
        self.times.as_ref().is_none_or(|times| time.is_some_and(|time| times.contains(&time)))
    }
}
