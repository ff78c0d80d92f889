//! Decides which rows share files.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Reject, Shape};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::names::looks_like_data;
use crate::Result;
use crate::flow::Provenance;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A partition of the output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    /// Empty, or with a closing `/`.
    pub folder: String,
    /// For a table, which keeps them in its metadata: the partition's values, in its own encoding.
    pub values: Vec<Option<Vec<u8>>>,
}

pub struct Routed {
    /// Record for record the input, in the form in which it is stored.
    pub batch: Arc<Batch>,
    /// Each record is in one of these, or rejected.
    pub groups: Vec<(Slot, Vec<u32>)>,
    pub rejects: Vec<Reject>,
}

#[async_trait]
pub trait Router: Send + Sync {
    /// Refuses a shape, or gives the one that it would store. Changes nothing.
    async fn plan(&self, input: &Shape) -> Result<Shape>;

    /// Makes its destination ready for this shape, before any row has come.
    async fn prepare(&self, _input: &Shape) -> Result<()> {
        Ok(())
    }

    async fn route(&self, batch: &Arc<Batch>, source: Provenance<'_>) -> Result<Routed>;
}

/// Text for a folder's name, in which it cannot end the name, nor make it look like a data file's.
pub fn escape_in_folder(text: &[u8]) -> String {
    match percent_encode(text, ESCAPED).to_string() {
        escaped if looks_like_data(&escaped) => escaped.replace('.', "%2E"),
        escaped => escaped,
    }
}

/// `NAME=`, in a form that readers do not take for a hidden folder's.
pub fn folder_key(name: &str) -> String {
    let escaped = escape_in_folder(name.as_bytes());
    escaped.strip_prefix('.').map_or(format!("{escaped}="), |rest| format!("%2E{rest}="))
}
