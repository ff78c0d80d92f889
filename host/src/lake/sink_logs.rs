//! The commit records of a pipeline's sinks. A sink with a template has them in each of its folders or tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Mutex;
use twox_hash::XxHash3_128;

use super::committer::Committer;
use super::iceberg::IcebergCommitter;
use super::names::escape;
use super::plain::PlainFiles;
use super::{CommitLog, Service, Store, Transactions, state_store, store_at};
use crate::Result;
use crate::retry::Retry;
use crate::spec::{Backend, Location, PipelineSpec, Safeguard, SinkKind, SinkSpec, StateDir};

/// What commit records are kept in.
pub trait Backends: Send + Sync {
    /// For a sink whose service has them. It touches nothing yet.
    fn transactions(&self, sink: &SinkSpec, owner: &str) -> Option<Box<dyn Transactions>>;

    fn store(&self, location: &Location, owner: &str, retry: &Retry) -> Arc<dyn Store> {
        store_at(location, owner, retry)
    }
}

/// A sink's index, and what tells its destinations apart.
type Destination = (usize, Vec<String>);

pub struct SinkLogs {
    pipeline: String,
    state_dir: StateDir,
    backends: Arc<dyn Backends>,
    has_raw_lane: bool,
    recipe: Option<String>,
    retry: Retry,
    sinks: Vec<SinkSpec>,
    /// For each sink, its log, if it stores positions and is no template.
    fixed: Vec<Option<Arc<CommitLog>>>,
    /// Each is open.
    templated: Mutex<BTreeMap<Destination, Arc<CommitLog>>>,
}

impl SinkLogs {
    /// Touches no store.
    pub fn new(
        pipeline: &PipelineSpec,
        sinks: &[SinkSpec],
        recipe: Option<String>,
        retry: &Retry,
        backends: Arc<dyn Backends>,
    ) -> Self {
        let mut logs = Self {
            pipeline: pipeline.name.clone(),
            state_dir: pipeline.state_dir.clone(),
            backends,
            has_raw_lane: pipeline.raw_lane().is_some(),
            recipe,
            retry: retry.clone(),
            sinks: sinks.to_vec(),
            fixed: Vec::new(),
            templated: Mutex::default(),
        };
        logs.fixed = sinks.iter().map(|sink| logs.make(sink).filter(|_| !sink.is_templated())).collect();
        logs
    }

    /// A log that is not shared, and not open. `None` for a sink that stores no positions.
    pub fn make(&self, sink: &SinkSpec) -> Option<Arc<CommitLog>> {
        let (owner, retry) = (&escape(&[&self.pipeline, &sink.name]), &self.retry);
        let committer: Arc<dyn Committer> = match &sink.kind {
            SinkKind::ObjectStore(lake) => match &lake.backend {
                Backend::Files { location, .. } => Arc::new(PlainFiles::new(
                    self.backends.store(location, owner, retry),
                    owner,
                    &lake.extension(),
                )),
                Backend::Iceberg(spec) => {
                    Arc::new(IcebergCommitter::new(spec.as_ref().clone(), owner, retry.clone()))
                }
            },
            _ if sink.safeguard == Safeguard::Transactions => {
                Arc::new(Service::new(self.backends.transactions(sink, owner)?, &sink.name, retry.clone()))
            }
            // A journal, or a raw lane that a service holds.
            _ if sink.stores_positions() => {
                // The tables of a template lie side by side in `state_dir`.
                let writer = self.journal_writer(sink);
                let names = [&writer, &sink.name].into_iter().chain(&sink.filled_in).map(String::as_str);
                let owner = &escape(&Vec::from_iter(names));
                Arc::new(PlainFiles::new(self.state_store(owner, retry), owner, ""))
            }
            _ => return None,
        };
        let log = CommitLog::new(committer, owner, self.recipe.clone(), retry.clone());
        Some(Arc::new(if sink.safeguard == Safeguard::Transactions && self.has_raw_lane {
            log.lazily()
        } else {
            log
        }))
    }

    /// Whoever finds a journal's block sends it to their own table. A replay may run beside the pipeline, from a copy of
    /// its file that names another, so it has a journal for each table.
    fn journal_writer(&self, sink: &SinkSpec) -> String {
        if !sink.is_replayed {
            return self.pipeline.clone();
        }
        let address = XxHash3_128::oneshot(sink.likely_address().join("\n").as_bytes());
        format!("{} replay {:016x}", self.pipeline, address as u64)
    }

    pub fn state_store(&self, owner: &str, retry: &Retry) -> Arc<dyn Store> {
        match &self.state_dir {
            StateDir::At(location) => self.backends.store(location, owner, retry),
            database => state_store(database, owner, retry),
        }
    }

    /// An entry for every sink, for a source that has no topics.
    pub fn fixed(&self) -> &[Option<Arc<CommitLog>>] {
        &self.fixed
    }

    /// Whether any sink stores positions.
    pub fn any(&self) -> bool {
        self.sinks.iter().any(SinkSpec::stores_positions)
    }

    pub fn raw_lane(&self) -> Option<&Arc<CommitLog>> {
        self.sinks.first()?.lane.as_ref().and(self.fixed[0].as_ref())
    }

    /// As `of`, for the sinks that the source's position waits for.
    pub async fn for_source(&self, topic: &str) -> Result<Vec<Option<Arc<CommitLog>>>> {
        match self.raw_lane() {
            Some(lane) => Ok(vec![Some(lane.clone())]),
            None => self.of(topic).await,
        }
    }

    /// An entry for every sink: where it stores this topic's positions, if it does.
    pub async fn of(&self, topic: &str) -> Result<Vec<Option<Arc<CommitLog>>>> {
        let mut logs = Vec::new();
        for index in 0..self.sinks.len() {
            logs.push(self.of_sink(index, Some(topic)).await?);
        }
        Ok(logs)
    }

    pub async fn of_sink(&self, index: usize, topic: Option<&str>) -> Result<Option<Arc<CommitLog>>> {
        let sink = &self.sinks[index];
        let Some(topic) = topic.filter(|_| sink.is_templated() && sink.stores_positions()) else {
            return Ok(self.fixed[index].clone());
        };
        let sink = sink.for_topic(topic)?;
        // The host cannot tell where a component writes.
        let destination = if let SinkKind::Guest(_) = sink.kind {
            sink.filled_in.clone()
        } else {
            vec![sink.destination()]
        };
        let (key, mut templated) = ((index, destination), self.templated.lock().await);
        if !templated.contains_key(&key)
            && let Some(log) = self.make(&sink)
        {
            log.open().await?;
            templated.insert(key.clone(), log);
        }
        Ok(templated.get(&key).cloned())
    }

    /// All that are known so far, each once.
    pub async fn all(&self) -> Vec<Arc<CommitLog>> {
        self.fixed.iter().flatten().chain(self.templated.lock().await.values()).cloned().collect()
    }
}
