//! Decides what a run will read: the lock, the stored positions, and `--from-start`.

use std::fs::{self, File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use super::build::Stages;
use super::{EarlierOutput, RunOptions};
use crate::flow::Source;
use crate::lake::{CommitLog, LocalStore};
use crate::spec::{PipelineSpec, SinkKind, SinkSpec, SourceSpec};
use crate::transport::file::{self, FileSource, Listed};
use crate::transport::kafka::{KafkaSource, Reading};
use crate::{Error, Result};

/// Among instances that share a store, a staged file this old has surely lost its writer.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Opened {
    pub source: Arc<dyn Source>,
    /// Whether the source can begin again from stored positions, after another writer has moved them.
    pub can_rejoin: bool,
    _lock: Option<File>,
}

/// What can be settled before any service is contacted.
pub struct Claim {
    files: Vec<Listed>,
    lock: Option<File>,
}

fn prints(sink: &SinkSpec) -> bool {
    matches!(sink.kind, SinkKind::Stdout { .. })
}

fn stores_positions(sink: &SinkSpec) -> bool {
    matches!(sink.kind, SinkKind::ObjectStore { .. })
}

/// Each run of the sink `files` replaces the last, so it must see all of its input.
fn check_numbered_files(spec: &PipelineSpec) -> Result<()> {
    let forgets = matches!(&spec.source, SourceSpec::File(file) if !file.remember);
    match spec.sinks.iter().find(|sink| matches!(sink.kind, SinkKind::Files { .. })) {
        Some(sink) if !forgets => {
            let message = "`files` replaces its files in each run, so it needs a file source with `remember: false`; \
                           to add to earlier output, use `object_store`";
            Err(sink.place.error(message).into())
        }
        _ => Ok(()),
    }
}

pub fn claim(spec: &PipelineSpec, options: &RunOptions) -> Result<Claim> {
    check_numbered_files(spec)?;
    let keeps_output = |sink: &&SinkSpec| matches!(sink.kind, SinkKind::Kafka { .. } | SinkKind::Guest(_));
    if let (Some(EarlierOutput::Replace), Some(sink)) =
        (options.from_start, spec.sinks.iter().find(keeps_output))
    {
        let name = &sink.name;
        return Err(Error::Refused(format!(
            "`--overwrite` cannot take back what the sink `{name}` has written; use `--append`"
        )));
    }
    let SourceSpec::File(source) = &spec.source else { return Ok(Claim { files: Vec::new(), lock: None }) };
    let files = file::list(source)?;
    let stores =
        spec.sinks.iter().any(stores_positions) || (source.remember && !spec.sinks.iter().all(prints));
    Ok(Claim { files, lock: stores.then(|| lock(spec)).transpose()? })
}

/// The system lets go of it however the process ends.
fn lock(spec: &PipelineSpec) -> Result<File> {
    fs::create_dir_all(&spec.state_dir).map_err(Error::io("create the `state_dir`", &spec.state_dir))?;
    let path = spec.state_dir.join(format!("{}.lock", CommitLog::escape(&[&spec.name])));
    let file = File::create(&path).map_err(Error::io("create", &path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(Error::io("lock", &path)(error)),
        Err(TryLockError::WouldBlock) => Err(Error::Refused(format!(
            "the pipeline `{}` is already running; wait for that run, or stop it",
            spec.name
        ))),
    }
}

pub async fn open(
    spec: &PipelineSpec,
    options: &RunOptions,
    stages: &Stages,
    claim: Claim,
) -> Result<Opened> {
    let (sink_logs, tally) = (&stages.sink_logs, stages.tally.clone());
    let (source, can_rejoin): (Arc<dyn Source>, _) = match &spec.source {
        SourceSpec::File(source) => {
            let needs_own =
                source.remember && !spec.sinks.iter().all(prints) && !spec.sinks.iter().all(stores_positions);
            let store = Arc::new(LocalStore::new(spec.state_dir.clone()));
            let own_log = needs_own
                .then(|| Arc::new(CommitLog::new(store, &[&spec.name], Some(stages.recipe.clone()))));
            // The source's own goes first: a sink without a position would take it over.
            for log in own_log.iter().chain(sink_logs.iter().flatten()) {
                open_log(log, options, Duration::ZERO).await?;
                if source.remember && log.recipe_changed().await {
                    return Err(Error::Refused(
                        "`decode` or `transform` has changed since this pipeline read its files. To read them again, run \
                         with `--from-start` and `--append` or `--overwrite`; or undo the change"
                            .into(),
                    ));
                }
            }
            let source = FileSource::open(
                source.clone(),
                claim.files,
                stages.decoder.clone(),
                sink_logs,
                own_log,
                tally,
            );
            (Arc::new(source.await?), false)
        }
        SourceSpec::Kafka(source) => {
            let look_only = options.preview.is_some();
            let from_start = options.from_start.is_some();
            let reading = Reading {
                until_end: options.until_end || look_only,
                from_start,
                look_only,
                retry: spec.retry,
            };
            let source = KafkaSource::open(source.clone(), reading, sink_logs.clone(), tally).await?;
            for log in sink_logs.iter().flatten() {
                open_log(log, options, ORPHAN_AGE).await?;
            }
            (Arc::new(source), true)
        }
    };
    Ok(Opened { source, can_rejoin, _lock: claim.lock })
}

async fn open_log(log: &CommitLog, options: &RunOptions, orphan_age: Duration) -> Result<()> {
    log.open().await?;
    if let Some(earlier) = options.from_start {
        log.reset(earlier == EarlierOutput::Replace).await?;
    }
    log.clear_orphans(orphan_age).await
}

pub async fn check_source(spec: &PipelineSpec, connect: bool) -> Result<()> {
    check_numbered_files(spec)?;
    match (&spec.source, connect) {
        // A pipeline is often checked before its files arrive.
        (SourceSpec::File(source), false) => {
            drop(file::list(source).inspect_err(|error| tracing::warn!("{error}")))
        }
        (SourceSpec::File(source), true) => drop(file::list(source)?),
        (SourceSpec::Kafka(source), false) => drop(KafkaSource::configure(source)?),
        (SourceSpec::Kafka(source), true) => {
            let reading = Reading { until_end: true, from_start: false, look_only: true, retry: spec.retry };
            KafkaSource::open(source.clone(), reading, Vec::new(), Arc::default()).await?;
        }
    }
    Ok(())
}
