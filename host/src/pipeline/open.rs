//! Decides what a run will read: its source, the stored positions, and `--from-start`.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use super::build::Stages;
use super::claim::{Claim, check_numbered_files, keeps_nothing};
use super::feedback::check_outputs_are_not_read;
use super::switch::inherit_positions;
use super::{EarlierOutput, RunOptions};
use crate::flow::{Reading, Source};
use crate::lake::raw::Archive;
use crate::lake::{CommitLog, Positions, SinkLogs, escape, state_store};
use crate::retry::Retry;
use crate::sandbox::{GuestSource, Role};
use crate::spec::{FileSpec, GuestSourceSpec, OnError, PipelineSpec, SinkSpec, SourceSpec};
use crate::transport::file::{FileSource, Framing, Listed, Lister, Vetting};
use crate::transport::iggy::IggySource;
use crate::transport::kafka::KafkaSource;
use crate::transport::polled::PolledSource;
use crate::{Error, Result};

/// Among instances that share a store, a staged file this old has surely lost its writer.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Opened {
    pub source: Arc<dyn Source>,
    /// Whether the source can begin again from stored positions, after another writer has moved them.
    pub can_rejoin: bool,
    pub raw_lane: Option<Arc<Archive>>,
    _lock: Option<File>,
}

impl Opened {
    pub fn without_state(source: Arc<dyn Source>) -> Self {
        Self { source, can_rejoin: false, raw_lane: None, _lock: None }
    }
}

pub async fn open(
    spec: &PipelineSpec,
    options: &RunOptions,
    stages: &Stages,
    claim: Claim,
) -> Result<Opened> {
    let (look_only, from_start) = (options.preview.is_some(), options.from_start.is_some());
    let reading = Reading {
        until_end: options.until_end || look_only,
        from_start,
        look_only,
        retry: stages.retry.clone(),
    };
    let (source, can_rejoin): (Arc<dyn Source>, _) = match &spec.source {
        #[cfg(test)]
        _ if let Some(instance) = &options.simulated => {
            open_logs(stages, options, &[], &Positions::new()).await?;
            (instance.source(stages.sink_logs.clone(), &stages.retry), true)
        }
        SourceSpec::File(source) => {
            (Arc::new(open_files(spec, source, options, stages, claim.files).await?), false)
        }
        SourceSpec::Guest(source) => {
            let guest = open_guest(source, stages).await?;
            if from_start {
                // Earlier output must not go for the sake of a source that cannot be read.
                Retry::AT_START.run(|| guest.poll(None)).await?;
            }
            let own_log = own_log(spec, None, &stages.retry).filter(|_| !look_only);
            for log in own_log.iter().cloned().chain(stages.commit_logs().await) {
                log.open().await?;
                begin(&log, options, &Positions::new(), Duration::ZERO).await?;
            }
            if own_log.is_none() && !look_only && !from_start {
                inherit_positions(spec, stages, None).await?;
            }
            let sink_logs = stages.sink_logs.fixed();
            (
                Arc::new(
                    PolledSource::open(
                        guest,
                        source.poll_interval,
                        reading,
                        sink_logs,
                        own_log,
                        stages.tally.clone(),
                    )
                    .await?,
                ),
                false,
            )
        }
        SourceSpec::Kafka(source) => {
            let source =
                KafkaSource::open(source.clone(), reading, stages.sink_logs.clone(), stages.tally.clone())
                    .await?;
            open_logs(stages, options, &source.topics(), &source.oldest).await?;
            (Arc::new(source), true)
        }
        SourceSpec::Iggy(source) => {
            let source =
                IggySource::open(source.clone(), reading, stages.sink_logs.clone(), stages.tally.clone())
                    .await?;
            open_logs(stages, options, &source.topics(), &source.oldest).await?;
            (Arc::new(source), true)
        }
    };
    let raw_lane = match spec.raw_lane().zip(stages.sink_logs.raw_lane()) {
        Some((lane, log)) => Some(stages.workshop.archive(lane, log.clone()).await?),
        None => None,
    };
    Ok(Opened { source, can_rejoin, raw_lane, _lock: claim.lock })
}

/// For a source that is a log. `oldest` has each partition's first record.
async fn open_logs(
    stages: &Stages,
    options: &RunOptions,
    topics: &[String],
    oldest: &Positions,
) -> Result<()> {
    for topic in topics {
        stages.sink_logs.of(topic).await?;
        stages.letter_logs.of(topic).await?;
    }
    // A refusal must come before the reset.
    stages.prepare_topics(topics).await?;
    // The reset holds its own starts, or a run that is stopped now would go on at the group's.
    for (logs, starts) in [(&stages.sink_logs, oldest), (&stages.letter_logs, &Positions::new())] {
        for log in logs.all().await {
            log.open().await?;
            begin(&log, options, starts, ORPHAN_AGE).await?;
        }
    }
    Ok(())
}

async fn open_guest(source: &GuestSourceSpec, stages: &Stages) -> Result<GuestSource> {
    stages.workshop.sandbox.open(&source.stage, Role::Source, None, |stage, _| GuestSource::open(stage)).await
}

/// Where a source without a broker stores positions for the sinks that store none, if there are such sinks.
pub fn own_log(spec: &PipelineSpec, recipe: Option<String>, retry: &Retry) -> Option<Arc<CommitLog>> {
    let remembers = match &spec.source {
        SourceSpec::File(source) => source.remember && !spec.sinks.iter().all(keeps_nothing),
        _ => true,
    };
    let is_needed = remembers && !spec.sinks.iter().all(SinkSpec::stores_positions);
    is_needed.then(|| source_log(spec, recipe, retry))
}

pub(super) fn source_log(spec: &PipelineSpec, recipe: Option<String>, retry: &Retry) -> Arc<CommitLog> {
    let owner = escape(&[&spec.name]);
    Arc::new(CommitLog::in_store(state_store(&spec.state_dir, &owner, retry), &owner, recipe, retry.clone()))
}

pub(super) fn changed_recipe() -> Error {
    Error::Refused(format!(
        "`decode` or `transform` has changed since this pipeline read its files. Undo the change, or read them again with {}",
        crate::tenancy::advice(
            "`--from-start`: `--append` keeps the earlier output, and `--overwrite` deletes all of it",
            "`cofferdam pipeline reset NAME --to earliest`, which keeps the earlier output"
        )
    ))
}

async fn open_files(
    spec: &PipelineSpec,
    source: &FileSpec,
    options: &RunOptions,
    stages: &Stages,
    files: Vec<Listed>,
) -> Result<FileSource> {
    let own_log = own_log(spec, Some(stages.recipe.clone()), &stages.retry);
    let watch = source.watch.filter(|_| !options.until_end && options.preview.is_none());
    // The source's own goes first: a sink without a position would take it over.
    let logs: Vec<_> = own_log.iter().cloned().chain(stages.commit_logs().await).collect();
    let (resumes, mut has_read_before) = (source.remember && options.from_start.is_none(), false);
    for log in &logs {
        log.open().await?;
        has_read_before |= resumes && log.has_files().await;
        if resumes && log.recipe_changed().await {
            return Err(changed_recipe());
        }
    }
    if resumes && own_log.is_none() {
        inherit_positions(spec, stages, Some(stages.recipe.clone())).await?;
    }
    // An inbox may be empty for a night, but a glob that has never matched is more likely mistyped.
    if files.is_empty() && !has_read_before && source.watch.is_none() {
        return Err(no_match(source));
    }
    for log in &logs {
        begin(log, options, &Positions::new(), Duration::ZERO).await?;
    }
    let framing = match (source.framing, &stages.decoder) {
        (None, Some(decoders)) => Framing::Decoder {
            decoder: decoders.values.clone(),
            retry: stages.retry.clone(),
            singly: options.preview.is_some(),
        },
        (framing, _) => Framing::Host(framing.unwrap_or(crate::spec::Framing::Lines)),
    };
    let vetting = stages.decoder.as_ref().map(|decoders| Vetting {
        decoder: decoders.values.clone(),
        retry: stages.retry.clone(),
        is_strict: matches!(spec.on_error, OnError::Fail),
    });
    let mut source = FileSpec { watch, ..source.clone() };
    if options.preview.is_some() {
        (source.drops.finished, source.drops.failed) = (None, None);
    }
    FileSource::open(
        Lister::new(&source, &stages.retry),
        files,
        (framing, vetting),
        stages.sink_logs.fixed(),
        own_log,
        stages.tally.clone(),
    )
    .await
}

fn no_match(source: &FileSpec) -> Error {
    let pattern =
        if source.remote.is_some() { source.path.clone().into() } else { source.folder.join(&source.path) };
    source.place.error(format!("no file matches {}", pattern.display())).into()
}

async fn begin(
    log: &CommitLog,
    options: &RunOptions,
    starts: &Positions,
    orphan_age: Duration,
) -> Result<()> {
    if let Some(earlier) = options.from_start {
        log.reset(starts, earlier == EarlierOutput::Replace).await?;
    }
    log.clear_orphans(orphan_age).await
}

/// If it is a log and may `connect`, gives a reader that starts at the group's offsets and stores nothing.
pub async fn check_source(
    spec: &PipelineSpec,
    stages: &Stages,
    connect: bool,
) -> Result<Option<Arc<dyn Source>>> {
    check_numbered_files(spec)?;
    if let SourceSpec::File(source) = &spec.source {
        check_outputs_are_not_read(spec, source)?;
    }
    let readers = Vec::from_iter(spec.sinks.first().map(|sink| SinkSpec::preview(sink.place.clone())));
    let logs = Arc::new(SinkLogs::new(spec, &readers, None, &spec.retry, stages.workshop.backends()));
    let reading = Reading { until_end: true, from_start: false, look_only: true, retry: spec.retry.clone() };
    match (&spec.source, connect) {
        (SourceSpec::File(FileSpec { remote: Some(_), .. }), false) => {}
        (SourceSpec::File(source), _) => {
            match Lister::new(source, &Retry::AT_START).list().await.and_then(|files| {
                if files.is_empty() && source.watch.is_none() { Err(no_match(source)) } else { Ok(()) }
            }) {
                // A pipeline is often checked before its files arrive.
                Err(absent) if !connect => tracing::warn!("{absent}"),
                listed => listed?,
            }
        }
        (SourceSpec::Kafka(source), false) => drop(KafkaSource::configure(source)?),
        (SourceSpec::Kafka(source), true) => {
            return Ok(Some(Arc::new(
                KafkaSource::open(source.clone(), reading, logs, Arc::default()).await?,
            )));
        }
        (SourceSpec::Guest(source), _) => {
            let guest = open_guest(source, stages).await?;
            if connect {
                Retry::AT_START.run(|| guest.poll(None)).await?;
            }
        }
        (SourceSpec::Iggy(_), false) => {}
        (SourceSpec::Iggy(source), true) => {
            return Ok(Some(Arc::new(
                IggySource::open(source.clone(), reading, logs, Arc::default()).await?,
            )));
        }
    }
    Ok(None)
}
