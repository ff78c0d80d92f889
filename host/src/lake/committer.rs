//! What a backend adds to an encoder: a way to commit. A new table format is a new implementation of this.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cofferdam_data::{Shape, Statistics};

use super::record::{Move, Record};
use super::{Positions, ReplayableSink, Router, Service, Slot, Store};
use crate::Result;
use crate::capability::Access;

/// A finished file that waits for its commit.
#[derive(Debug, Clone)]
pub struct DataFile {
    /// In the committer's store.
    pub path: String,
    pub slot: Slot,
    pub shape: Shape,
    pub rows: u64,
    pub bytes: u64,
    pub columns: Vec<Statistics>,
}

/// A record that is to follow the one that the last sync gave, with all that it makes visible.
pub struct Proposal<'a> {
    pub record: &'a Record,
    /// Those of the record's positions that it sets.
    pub moved: &'a Positions,
    pub files: &'a [DataFile],
    /// Whether a service has a prepared write that goes with it.
    pub with_write: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The record stands, and its work is done.
    Taken,
    /// Sync, to see where things stand. The files' paths may be deleted without harm.
    Overtaken,
    /// As `Overtaken`, but a table may be listing the files.
    Unknown,
}

/// Its calls come one at a time, from a [`CommitLog`](super::CommitLog), except for `stage` and `store`.
#[async_trait]
pub trait Committer: ReplayableSink {
    /// For messages.
    fn address(&self) -> String;

    /// Where its files lie; `None` for a table that does not exist yet.
    fn store(&self) -> Option<Arc<dyn Store>>;

    /// Reaches the store or the catalog, and changes nothing.
    async fn probe(&self) -> Result<()>;

    /// For a backend that decides by itself how rows are laid out.
    fn router(self: Arc<Self>, _access: Access) -> Option<Box<dyn Router>> {
        None
    }

    /// For a backend that is a component.
    fn service(self: Arc<Self>) -> Option<Arc<Service>> {
        None
    }

    /// Gives the newest record, having finished its work.
    async fn sync(&self) -> Result<Record>;

    /// A path to write a file at, which is never used again. `folder` is empty, or ends in `/`.
    fn stage(&self, epoch: u64, folder: &str) -> String;

    /// What the next record must do to make these files visible, if they are not where they will stay.
    fn moves(&self, _files: &[DataFile]) -> Vec<Move> {
        Vec::new()
    }

    async fn propose(&self, proposal: Proposal<'_>) -> Result<Verdict>;

    /// For `--overwrite`: names all that the pipeline wrote before this epoch, as [`Record::deletes`] will take it.
    async fn earlier_output(&self, epoch: u64) -> Result<Vec<String>>;

    /// Files that wait for a commit, or never got one: each one's path, epoch and age.
    async fn staged(&self) -> Result<Vec<(String, u64, Duration)>> {
        Ok(Vec::new())
    }
}
