//! The rows of one partition that wait to be encoded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cofferdam_data::{Batch, Column, Payload, Rows, SourceRange};

use crate::flow::Span;

/// Small parts of batches are copied together, up to this size.
const GATHERED_BYTES: usize = 256 << 10;

/// For each partition of the source.
#[derive(Default)]
pub struct Ranges(pub BTreeMap<String, SourceRange>);

impl Ranges {
    pub fn cover(&mut self, key: &str, range: &SourceRange) {
        match self.0.get_mut(key) {
            Some(known) => known.end = range.end,
            None => drop(self.0.insert(key.to_owned(), range.clone())),
        }
    }
}

/// A delivery, for as long as any of its rows may still be rejected.
pub struct Origin {
    pub span: Arc<Span>,
    /// The index of its ticket.
    pub ticket: usize,
    pub key: String,
    pub range: SourceRange,
    kept: Arc<AtomicUsize>,
}

impl Origin {
    /// Until it is dropped, `kept` counts the originals that its span holds.
    pub fn new(span: Arc<Span>, start: u64, ticket: usize, kept: &Arc<AtomicUsize>) -> Self {
        kept.fetch_add(span.originals.size(), Ordering::Relaxed);
        let (key, range) = (span.lease.partition.key(), span.range(start, span.end.offset));
        Self { span, ticket, key, range, kept: kept.clone() }
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.kept.fetch_sub(self.span.originals.size(), Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Pile {
    parts: Vec<Part>,
    /// The source record of each row, in runs.
    pub sources: Vec<(Arc<Origin>, Vec<u32>)>,
    pub rows: usize,
    /// In its buffers.
    pub bytes: usize,
    /// With their spare room, and all else that it holds.
    pub memory: usize,
}

enum Part {
    Shared(Arc<Batch>),
    Gathered(Box<Payload>),
}

impl Pile {
    /// `records` ascend.
    pub fn add(&mut self, batch: &Arc<Batch>, records: &[u32], origin: &Arc<Origin>) {
        self.sources
            .push((origin.clone(), records.iter().map(|&record| batch.origins[record as usize]).collect()));
        self.rows += records.len();
        self.memory += 2 * size_of::<(Arc<Origin>, Vec<u32>)>() + 8 * records.len();
        let is_large = || records.len() == batch.origins.len() && batch.payload.size() >= GATHERED_BYTES / 4;
        let tail =
            if let Some(Part::Gathered(tail)) = self.parts.last_mut() { Some(&mut **tail) } else { None };
        let before = match (tail, &batch.payload) {
            _ if is_large() => {
                self.parts.push(Part::Shared(batch.clone()));
                (0, 0)
            }
            (Some(Payload::Rows(tail)), Payload::Rows(rows)) if sizes(tail).0 < GATHERED_BYTES => {
                let before = sizes(tail);
                tail.append(rows, records);
                before
            }
            _ => {
                self.parts.push(Part::Gathered(Box::new(batch.payload.take(records))));
                (0, 0)
            }
        };
        let Some(last) = self.parts.last().map(Part::payload) else { return };
        let after = last.rows().map_or((last.size(), last.size()), sizes);
        self.bytes += after.0 - before.0;
        self.memory += after.1 - before.1;
    }

    pub fn payloads(&self) -> Vec<&Payload> {
        self.parts.iter().map(Part::payload).collect()
    }

    /// Frees the rows, and keeps where they came from.
    pub fn drop_rows(&mut self) {
        self.parts = Vec::new();
    }
}

impl Part {
    fn payload(&self) -> &Payload {
        match self {
            Self::Shared(batch) => &batch.payload,
            Self::Gathered(payload) => payload,
        }
    }
}

/// The bytes that the rows use, and those that they take up.
fn sizes(rows: &Rows) -> (usize, usize) {
    fn footprint(column: &Column) -> usize {
        let buffers = column.values.capacity()
            + 4 * column.offsets.capacity()
            + column.validity.as_ref().map_or(0, Vec::capacity);
        size_of::<Column>() + buffers + column.children.iter().map(footprint).sum::<usize>()
    }
    (rows.columns.iter().map(Column::size).sum(), rows.columns.iter().map(footprint).sum())
}
