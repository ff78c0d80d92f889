//! The commit records of a pipeline's sinks. A sink with a templated `url` has them in each of its folders.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::{CommitLog, LocalStore};
use crate::Result;
use crate::spec::{SinkKind, SinkSpec};

#[derive(Default)]
pub struct SinkLogs {
    pipeline: String,
    recipe: Option<String>,
    sinks: Vec<SinkSpec>,
    /// For each sink, its log, if it stores positions and has only one folder.
    fixed: Vec<Option<Arc<CommitLog>>>,
    /// By the sink's index and the folder. Each is open.
    templated: Mutex<BTreeMap<(usize, PathBuf), Arc<CommitLog>>>,
}

impl SinkLogs {
    /// Touches no store.
    pub fn new(pipeline: &str, sinks: &[SinkSpec], recipe: Option<String>) -> Self {
        let mut logs =
            Self { pipeline: pipeline.to_owned(), recipe, sinks: sinks.to_vec(), ..Self::default() };
        let fixed = |sink: &SinkSpec| Some(logs.make(sink, folder(sink).filter(|_| !sink.is_templated())?));
        logs.fixed = sinks.iter().map(fixed).collect();
        logs
    }

    fn make(&self, sink: &SinkSpec, folder: PathBuf) -> Arc<CommitLog> {
        let store = Arc::new(LocalStore::new(folder));
        Arc::new(CommitLog::new(store, &[&self.pipeline, &sink.name], self.recipe.clone()))
    }

    /// An entry for every sink, for a source that has no topics.
    pub fn fixed(&self) -> &[Option<Arc<CommitLog>>] {
        &self.fixed
    }

    /// Whether any sink stores positions.
    pub fn any(&self) -> bool {
        self.sinks.iter().any(|sink| folder(sink).is_some())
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
        let Some(topic) = topic.filter(|_| sink.is_templated() && folder(sink).is_some()) else {
            return Ok(self.fixed[index].clone());
        };
        let Some(folder) = folder(&sink.for_topic(topic)?) else { return Ok(None) };
        let (key, mut templated) = ((index, folder.clone()), self.templated.lock().await);
        if !templated.contains_key(&key) {
            let log = self.make(sink, folder);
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

fn folder(sink: &SinkSpec) -> Option<PathBuf> {
    if let SinkKind::ObjectStore { folder, .. } = &sink.kind { Some(folder.clone()) } else { None }
}
