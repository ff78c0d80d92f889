//! Counts what became of every record.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cofferdam_data::Reject;

use super::Span;
use crate::spec::OnError;
use crate::{Error, Result};

/// Past this many, a stage's rejects are counted but not listed.
const REJECTS_LISTED: u64 = 100;

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Returns the count before.
    pub fn add(&self, amount: usize) -> u64 {
        self.0.fetch_add(amount as u64, Ordering::Relaxed)
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    pub read: Counter,
    /// Of the source as it is stored, so before unpacking.
    pub bytes_read: Counter,
    /// The size of all that will be read, where that is known.
    pub bytes_expected: Counter,
    /// Files that earlier runs finished.
    pub files_skipped: Counter,
    /// Lines that the decoder found to be no records, such as blank ones.
    pub ignored: Counter,
    pub tombstones: Counter,
    pub filtered: Counter,
    pub rejected: Arc<Counter>,
    pub sinks: Vec<Arc<SinkTally>>,
}

#[derive(Debug, Default)]
pub struct SinkTally {
    pub name: String,
    /// Where it writes, for the summary.
    pub destination: String,
    /// Counted once they are durable.
    pub written: Counter,
    pub filtered: Counter,
    pub rejected: Arc<Counter>,
}

/// Applies `on_error`.
#[derive(Debug, Clone)]
pub struct Rejections {
    pub policy: OnError,
    pub count: Arc<Counter>,
}

impl Rejections {
    /// `origins` leads from a reject's index to its source record.
    pub fn handle(&self, stage: &str, span: &Span, origins: &[u32], mut rejects: Vec<Reject>) -> Result<()> {
        rejects.sort_by_key(|reject| reject.index);
        for Reject { index, column, reason } in rejects {
            let describe = || {
                let column = column.map(|name| format!(", column `{name}`")).unwrap_or_default();
                format!("{}{column}: {reason} ({stage})", span.place_of(&origins[index as usize..][..1]))
            };
            match (self.policy, self.count.add(1)) {
                (OnError::Fail, _) => return Err(Error::Rejected(describe())),
                (OnError::Skip, ..REJECTS_LISTED) => tracing::warn!("skipped {}", describe()),
                (OnError::Skip, REJECTS_LISTED) => {
                    tracing::warn!("more records are skipped; `--verbose` lists them all")
                }
                (OnError::Skip, _) => tracing::debug!("skipped {}", describe()),
            }
        }
        Ok(())
    }
}
