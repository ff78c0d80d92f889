//! A run of source records that travel together, and how to name each to the user.

use std::fmt;
use std::sync::Arc;

use cofferdam_data::SourceRange;

use super::{Lease, Partition, Position};

#[derive(Debug)]
pub struct Span {
    pub lease: Arc<Lease>,
    /// Where the span before it ended.
    pub start: u64,
    pub end: Position,
    pub locator: Locator,
    /// How much of the source lies before it, from 0 to 1, where that is known.
    pub progress: Option<f64>,
}

#[derive(Debug)]
pub enum Locator {
    /// One record a line, and this is the number of the first.
    Lines(u64),
    Records,
    /// Each record's offset, since a log may have gaps.
    Offsets(Vec<u64>),
}

impl Span {
    pub fn offset(&self, record: u32) -> u64 {
        match &self.locator {
            Locator::Offsets(offsets) => offsets[record as usize],
            _ => self.start + u64::from(record),
        }
    }

    pub fn range(&self, start: u64, end: u64) -> SourceRange {
        let (source, partition) = match &self.lease.partition {
            Partition::File(path) => (path.clone(), 0),
            Partition::Topic(topic, index) => (topic.clone(), *index),
        };
        SourceRange { source, partition, start, end }
    }

    /// Names the records from `first` to `last`, such as "a.txt, line 7".
    pub fn place(&self, first: u32, last: u32) -> String {
        let (unit, number): (_, &dyn Fn(u32) -> u64) = match &self.locator {
            Locator::Lines(line) => ("line", &|record| line.saturating_add(record.into())),
            Locator::Records => ("record", &|record| self.offset(record) + 1),
            Locator::Offsets(_) => ("offset", &|record| self.offset(record)),
        };
        let partition = &self.lease.partition;
        match first == last {
            true => format!("{partition}, {unit} {}", number(first)),
            false => format!("{partition}, {unit}s {} to {}", number(first), number(last)),
        }
    }

    /// Names the source records that a batch with these origins came from.
    pub fn place_of(&self, origins: &[u32]) -> String {
        match origins.first().zip(origins.last()) {
            Some((&first, &last)) => self.place(first, last),
            None => self.lease.partition.to_string(),
        }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if path == "-" => f.write_str("standard input"),
            Self::File(path) => f.write_str(&crate::terminal::one_line(path, 1000)),
            Self::Topic(topic, index) => write!(f, "topic {topic}, partition {index}"),
        }
    }
}
