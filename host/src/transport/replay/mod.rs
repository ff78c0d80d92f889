//! The sources of `cofferdam replay`. They move no position that a live run goes by.

mod lane;
mod letters;

use std::ops::Range;

pub use lane::LaneReplay;
pub use letters::LetterReplay;

use cofferdam_data::Messages;

use crate::flow::{Content, Partition, Tally};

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

/// Counts the values and keys as read, as a Kafka source does.
fn counted(messages: Messages, tally: &Tally) -> Content {
    let keys = messages.keys.as_ref().map_or(0, |keys| keys.values.len());
    tally.bytes_read.add(messages.values.values.len() + keys);
    Content::Messages(Box::new(messages))
}
