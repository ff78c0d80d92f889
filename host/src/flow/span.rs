//! A run of source records that travel together, and how to name each to the user.

use std::sync::Arc;

use bytes::Bytes;
use cofferdam_data::{Batch, Chunk, Column, Messages, SourceColumn, SourceRange};

use super::{Lease, Partition, Position};
use crate::sandbox::Decoder;

pub struct Span {
    pub lease: Arc<Lease>,
    /// Where the span before it ended.
    pub start: u64,
    pub end: Position,
    pub locator: Locator,
    /// How much of the source lies before it, from 0 to 1, where that is known.
    pub progress: Option<f64>,
    /// How many records the run took in before it.
    pub ordinal: u64,
    pub originals: Originals,
    /// The timestamp of its last message, in milliseconds.
    pub time: Option<i64>,
}

/// A span's records as they were read. They are kept only where they may become dead letters.
pub enum Originals {
    NotKept,
    Messages(Arc<Batch>),
    Chunk(Arc<Decoder>, Chunk, Bytes),
}

impl Originals {
    /// However few of its records a sink is given, holding a span holds this much.
    pub fn size(&self) -> usize {
        match self {
            Self::NotKept => 0,
            Self::Messages(batch) => batch.payload.size(),
            Self::Chunk(_, _, bytes) => bytes.len(),
        }
    }
}

/// Where the records that a batch's origins point to came from.
#[derive(Clone, Copy)]
pub struct Provenance<'a> {
    pub span: &'a Span,
    /// The undecoded messages, if there were any.
    pub messages: Option<&'a Messages>,
}

impl Provenance<'_> {
    /// One value for each origin.
    pub fn column(&self, wanted: SourceColumn, origins: &[u32]) -> Column {
        let (field, partition) = (wanted.field(), &self.span.lease.partition);
        let mut column = Column::with_capacity(&field, origins.len());
        let text = match (wanted, partition) {
            (SourceColumn::Stream, _) => partition.stream(),
            (SourceColumn::Topic, _) => partition.topic(),
            (SourceColumn::File, Partition::File(path)) => Some(path.as_str()),
            _ => None,
        };
        let of_messages = self.messages.and_then(|messages| match wanted {
            SourceColumn::Key => messages.keys.as_ref(),
            SourceColumn::Timestamp => messages.timestamps.as_ref(),
            SourceColumn::Headers => messages.headers.as_ref(),
            _ => None,
        });
        if let Some(whole) = of_messages {
            return whole.take(&field, origins);
        }
        for &record in origins {
            match (wanted, text, self.span.locator.line(record)) {
                (_, Some(text), _) => column.push_bytes(text.as_bytes()),
                (SourceColumn::Partition, ..) => column.push(partition.index()),
                (SourceColumn::Offset, ..) => column.push(self.span.offset(record) as i64),
                (SourceColumn::Line, _, Some(line)) => column.push(line as i64),
                (SourceColumn::Headers, ..) => column.end_list(),
                _ => column.push_null(&field),
            }
        }
        column
    }
}

#[derive(Debug, Clone)]
pub enum Locator {
    /// One record a line, and this is the number of the first.
    Lines(u64),
    /// The line on which each record starts.
    StartLines(Vec<u64>),
    Records,
    /// Each record's offset, since a log may have gaps.
    Offsets(Vec<u64>),
}

impl Locator {
    pub fn of_chunk(chunk: &Chunk) -> Self {
        match chunk.first_line {
            None => Self::Records,
            Some(first) if chunk.lines.is_empty() => Self::Lines(first),
            Some(_) => Self::StartLines((0..chunk.records).filter_map(|record| chunk.line(record)).collect()),
        }
    }

    fn line(&self, record: u32) -> Option<u64> {
        match self {
            Self::Lines(first) => Some(first.saturating_add(record.into())),
            Self::StartLines(lines) => lines.get(record as usize).copied(),
            Self::Records | Self::Offsets(_) => None,
        }
    }
}

impl Span {
    pub fn new(lease: Arc<Lease>, start: u64, end: Position, locator: Locator) -> Self {
        Self {
            lease,
            start,
            end,
            locator,
            progress: None,
            ordinal: 0,
            originals: Originals::NotKept,
            time: None,
        }
    }

    pub fn offset(&self, record: u32) -> u64 {
        match &self.locator {
            Locator::Offsets(offsets) => offsets[record as usize],
            _ => self.start + u64::from(record),
        }
    }

    pub fn range(&self, start: u64, end: u64) -> SourceRange {
        let source = match &self.lease.partition {
            Partition::File(name) | Partition::Service(name) | Partition::Topic(name, _) => name.clone(),
            Partition::Iggy { stream, topic, .. } => format!("{stream}/{topic}"),
            letters @ Partition::DeadLetters => letters.key(),
        };
        SourceRange { source, partition: self.lease.partition.index(), start, end }
    }

    /// Names the records from `first` to `last`, such as "a.txt, line 7".
    pub fn place(&self, first: u32, last: u32) -> String {
        let (unit, number): (_, &dyn Fn(u32) -> u64) = match &self.locator {
            Locator::Lines(_) | Locator::StartLines(_) => {
                ("line", &|record| self.locator.line(record).unwrap_or(0))
            }
            Locator::Records => ("record", &|record| self.offset(record) + 1),
            Locator::Offsets(_) => ("offset", &|record| self.offset(record)),
        };
        let partition = &self.lease.partition;
        match number(first) == number(last) {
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
