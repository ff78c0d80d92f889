//! The raw lane's index. Each commit adds a segment, which says what the commit's files hold and names the segment
//! before it. So a reader can tell a gap in the source's offsets from rows that have gone missing.

use cofferdam_data::{Column, Rows};
use serde::{Deserialize, Serialize};

use super::rows::View;
use crate::flow::{Partition, Span};

/// Never changed once written.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Segment {
    pub previous: Option<String>,
    /// Empty where a table lists the files.
    pub files: Vec<String>,
    pub extents: Vec<Extent>,
    /// Of its rows in memory.
    #[serde(skip)]
    pub bytes: usize,
}

/// All the messages of one partition from `start` up to but not including `end`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Extent {
    pub stream: Option<String>,
    pub topic: String,
    pub partition: i32,
    pub identity: Option<String>,
    pub start: u64,
    pub end: u64,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Contents {
    pub messages: u64,
    /// The wrapping sum of the messages' digests.
    pub digest: u64,
    /// The least and the greatest.
    pub timestamps: Option<(i64, i64)>,
    pub read_at: Option<(i64, i64)>,
    #[serde(skip)]
    bytes: usize,
}

impl Contents {
    pub fn of(rows: &Rows) -> Self {
        let (view, mut scratch) = (View::of(rows), Vec::new());
        let of_row = |row| Self {
            messages: 1,
            digest: view.digest(row, &mut scratch),
            timestamps: view.timestamp(row).map(|time| (time, time)),
            read_at: Some((view.read_at(row), view.read_at(row))),
            bytes: 0,
        };
        (0..rows.len)
            .map(of_row)
            .fold(Self { bytes: rows.columns.iter().map(Column::size).sum(), ..Self::default() }, Self::join)
    }

    fn join(self, other: Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            digest: self.digest.wrapping_add(other.digest),
            timestamps: hull([self.timestamps, other.timestamps]),
            read_at: hull([self.read_at, other.read_at]),
            bytes: self.bytes + other.bytes,
        }
    }
}

fn hull(ranges: impl IntoIterator<Item = Option<(i64, i64)>>) -> Option<(i64, i64)> {
    ranges.into_iter().flatten().reduce(|(least, greatest), (low, high)| (least.min(low), greatest.max(high)))
}

impl Segment {
    pub const USUAL_BYTES: usize = 64 << 20;

    /// Takes in a span from `start` on, whose rows have these contents.
    pub fn add(&mut self, span: &Span, start: u64, contents: impl IntoIterator<Item = Contents>) {
        let (partition, contents) =
            (&span.lease.partition, contents.into_iter().fold(Contents::default(), Contents::join));
        self.bytes += contents.bytes;
        match self.extents.iter_mut().rfind(|extent| extent.end == start && extent.is_of(partition)) {
            Some(extent) => (extent.end, extent.contents) = (span.end.offset, extent.contents.join(contents)),
            None => self.extents.push(Extent {
                stream: partition.stream().map(str::to_owned),
                topic: partition.topic().unwrap_or_default().to_owned(),
                partition: partition.index(),
                identity: span.end.identity.clone(),
                start,
                end: span.end.offset,
                contents,
            }),
        }
    }

    /// The bounds of its rows' `read_at`; `None` if it has no rows.
    pub fn read_at(&self) -> Option<(i64, i64)> {
        hull(self.extents.iter().map(|extent| extent.contents.read_at))
    }
}

impl Extent {
    pub fn of(&self) -> Partition {
        Partition::of_log(self.stream.as_deref(), &self.topic, self.partition)
    }

    pub fn is_of(&self, partition: &Partition) -> bool {
        (self.stream.as_deref(), Some(self.topic.as_str()), self.partition)
            == (partition.stream(), partition.topic(), partition.index())
    }
}
