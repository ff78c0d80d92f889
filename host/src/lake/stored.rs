//! Reads back what a sink has stored.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Payload, Piece, Reject, Rows, Schema};

use super::Store;
use super::conform::{Conformer, Matching};
use super::raw::Segment;
use crate::sandbox::{Decoder, FileReader};
use crate::{Error, Result};

/// A sink that acknowledges only what is durable, and that can be read back. Only such a sink may hold the raw lane.
#[async_trait]
pub trait ReplayableSink: Send + Sync {
    async fn files(&self, wanted: Wanted<'_>) -> Result<Vec<StoredFile>>;
}

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// The oldest first.
    All,
    /// Those that may hold messages of a raw lane's segment.
    Of(&'a Segment),
}

pub struct StoredFile {
    pub store: Arc<dyn Store>,
    pub path: String,
    /// The schema of the table that lists it.
    pub table: Option<Arc<Schema>>,
}

pub struct StoredRows {
    reader: FileReader,
    address: String,
    /// The schemas that its rows are brought to, in turn.
    targets: Vec<Arc<Schema>>,
    /// Worked out for the schema of the last batch.
    conformers: Option<(Arc<Schema>, Vec<Conformer>)>,
    ready: std::vec::IntoIter<cofferdam_data::Batch>,
}

impl StoredFile {
    pub fn address(&self) -> String {
        format!("{}/{}", self.store.address().trim_end_matches('/'), self.path)
    }

    /// `None` if it has been deleted. With a `schema`, the rows come in it, their columns matched by name.
    pub async fn open(
        &self,
        decoder: &Arc<Decoder>,
        schema: Option<&Arc<Schema>>,
    ) -> Result<Option<StoredRows>> {
        let (Some(file), address) = (self.store.fetch(&self.path).await?, self.address()) else {
            return Ok(None);
        };
        let reader = FileReader::open(decoder.clone(), file).await.map_err(|error| error.at(&address))?;
        let targets = self.table.iter().chain(schema).cloned().collect();
        Ok(Some(StoredRows { reader, address, targets, conformers: None, ready: Vec::new().into_iter() }))
    }
}

impl StoredRows {
    pub async fn next(&mut self) -> Result<Option<Rows>> {
        self.read().await.map_err(|error| error.at(&self.address))
    }

    async fn read(&mut self) -> Result<Option<Rows>> {
        loop {
            if let Some(Payload::Rows(rows)) = self.ready.next().map(|batch| batch.payload) {
                return self.conform(rows).map(Some);
            }
            let Some(Piece { outcome, .. }) = self.reader.next().await? else { return Ok(None) };
            check(&outcome.rejects)?;
            self.ready = outcome.batches.into_iter();
        }
    }

    fn conform(&mut self, mut rows: Rows) -> Result<Rows> {
        self.conformers.take_if(|(known, _)| *known != rows.schema);
        if self.conformers.is_none() {
            let sources = [&rows.schema].into_iter().chain(&self.targets);
            let plan = |(source, target): (&Arc<Schema>, &Arc<Schema>)| {
                Conformer::new(source, target.clone(), Matching::Stored)
            };
            let conformers =
                sources.zip(&self.targets).map(plan).collect::<Result<_, _>>().map_err(Error::Damaged)?;
            self.conformers = Some((rows.schema.clone(), conformers));
        }
        for conformer in self.conformers.iter().flat_map(|(_, conformers)| conformers) {
            let rejects;
            (rows, rejects) = conformer.apply(&rows);
            check(&rejects)?;
        }
        Ok(rows)
    }
}

fn check(rejects: &[Reject]) -> Result<()> {
    let Some(Reject { column, reason, .. }) = rejects.first() else { return Ok(()) };
    Err(Error::Damaged(format!(
        "a row cannot be read{}: {reason}",
        column.as_ref().map(|name| format!(", in column `{name}`")).unwrap_or_default()
    )))
}
