//! What a command reads in place of a pipeline's own source.

use std::sync::Arc;

use serde_json::Value as Json;

use super::build::Stages;
use crate::flow::Source;
use crate::lake::{ReplayableSink, SinkLogs, Table, Wanted};
use crate::spec::{FileSpec, PipelineSpec, Safeguard, SinkKind, SinkSpec, SourceSpec, TableSpec, suggest};
use crate::terminal::one_line;
use crate::transport::replay::{LaneReplay, LetterReplay, Window};
use crate::transport::table::TableSource;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub enum Origin {
    Replay(Replay),
    /// For a pipeline that decodes Parquet.
    Table(Box<TableSpec>),
}

#[derive(Debug, Clone)]
pub struct Replay {
    /// Whether it reads dead letters, and not the raw lane.
    pub dead_letters: bool,
    pub window: Window,
    /// An empty list leaves out only the raw lane.
    pub sinks: Vec<String>,
    /// Whether a sink that stores positions gets what it holds of an equal replay already.
    pub again: bool,
}

impl Origin {
    /// `whole` is the pipeline as it is written, and `stages` are of the part that runs.
    pub(super) async fn open(&self, whole: &PipelineSpec, stages: &Stages) -> Result<Arc<dyn Source>> {
        let replay = match (self, &stages.decoder) {
            (Self::Replay(replay), _) => replay,
            (Self::Table(spec), Some(decoder)) => {
                let table = Table::new(spec.as_ref().clone(), "", stages.retry.clone());
                table.load(false).await?.ok_or_else(|| Error::Refused(format!("there is no {spec}")))?;
                return Ok(Arc::new(TableSource {
                    files: table.files(Wanted::All).await?,
                    decoder: decoder.values.clone(),
                }));
            }
            (Self::Table(_), None) => return Err(Error::Internal("a table needs a decoder".into())),
        };
        let source = if replay.dead_letters {
            replay.letters(whole, stages).await?
        } else {
            replay.lane(whole, stages).await?
        };
        stages.prepare_topics(&source.topics()).await?;
        for log in stages.commit_logs().await {
            log.open().await?;
        }
        Ok(source)
    }
}

impl Replay {
    pub(super) fn choose_sinks(&self, spec: &mut PipelineSpec) -> Result<()> {
        spec.sinks.retain(|sink| sink.lane.is_none() && !matches!(sink.kind, SinkKind::Files { .. }));
        spec.sinks.iter_mut().for_each(|sink| sink.is_replayed = true);
        // Such a replay stores no positions, which is what a safeguard commits.
        if self.dead_letters || self.again {
            spec.sinks.iter_mut().for_each(|sink| sink.safeguard = Safeguard::None);
        }
        let names = || spec.sinks.iter().map(|sink| sink.name.as_str());
        if let Some(unknown) = self.sinks.iter().find(|wanted| names().all(|name| name != *wanted)) {
            return Err(Error::Refused(format!(
                "`{unknown}` is no sink that a replay can write to; {}",
                suggest(unknown, names())
            )));
        }
        spec.sinks.retain(|sink| self.sinks.is_empty() || self.sinks.contains(&sink.name));
        if spec.sinks.is_empty() {
            Err(Error::Refused("the pipeline has no sink that a replay can write to".into()))
        } else {
            Ok(())
        }
    }

    async fn lane(&self, whole: &PipelineSpec, stages: &Stages) -> Result<Arc<dyn Source>> {
        let logs = SinkLogs::new(whole, &whole.sinks, None, &stages.retry, stages.workshop.backends());
        let Some((lane, log)) = whole.raw_lane().zip(logs.raw_lane()) else {
            return Err(Error::Refused(format!(
                "the pipeline has no sink with `role: primary_raw`; to replay its dead letters, {}",
                crate::tenancy::advice("add `--dead-letters`", "leave out `--raw-lane`")
            )));
        };
        let (archive, resumes) =
            (stages.workshop.archive(lane, log.clone()).await?, whole.source.resumes_after_gap());
        let (window, sink_logs, tally) =
            (self.window.clone(), stages.sink_logs.clone(), stages.tally.clone());
        Ok(Arc::new(LaneReplay::open(archive, window, self.again, sink_logs, resumes, tally).await?))
    }

    async fn letters(&self, whole: &PipelineSpec, stages: &Stages) -> Result<Arc<dyn Source>> {
        if whole.dead_letters.is_empty() {
            return Err(Error::Refused("the pipeline keeps no dead letters".into()));
        }
        check_letters_decode_alone(whole, stages)?;
        let (logs, mut boxes) = (
            SinkLogs::new(whole, &whole.dead_letters, None, &stages.retry, stages.workshop.backends()),
            Vec::new(),
        );
        for (sink, log) in whole.dead_letters.iter().zip(logs.fixed()) {
            let (SinkKind::ObjectStore(lake), Some(log), []) = (&sink.kind, log, &sink.transform[..]) else {
                return Err(unreadable(sink));
            };
            if !lake.describes_itself() {
                return Err(unreadable(sink));
            }
            log.open().await?;
            let decoder = stages.workshop.reader(&lake.decode(), sink).await?;
            boxes.extend(
                log.committer.files(Wanted::All).await?.into_iter().map(|file| (file, decoder.clone())),
            );
        }
        tracing::info!("replayed letters are not marked, so another replay would send them again");
        let sinks = stages.sinks.iter().map(|sink| sink.spec.name.clone()).collect();
        Ok(Arc::new(LetterReplay {
            files: boxes,
            window: self.window.clone(),
            sinks,
            tally: stages.tally.clone(),
        }))
    }
}

/// A file's dead letter is decoded as a message, without what the rest of the file said, such as its header.
fn check_letters_decode_alone(whole: &PipelineSpec, stages: &Stages) -> Result<()> {
    let (SourceSpec::File(FileSpec { framing: None, .. }), Some(spec), Some(decoders)) =
        (&whole.source, &whole.decode, &stages.decoder)
    else {
        return Ok(());
    };
    let stage = &decoders.values.stage;
    let lacking = |(name, wanted): (&String, &Json)| match (&stage.options[name], wanted) {
        (given, Json::Bool(_)) if given != wanted => Some(format!("`{name}: {wanted}`")),
        (Json::Null, Json::String(hint)) => Some(format!("`{name}` ({hint})")),
        _ => None,
    };
    let settled_by_file = stage.manifest.options_schema["x-cofferdam-from-file"].as_object();
    let lacking: Vec<String> = settled_by_file.into_iter().flatten().filter_map(lacking).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let lacking = one_line(&lacking.join(", "), 1000);
    let message = format!(
        "a dead letter is decoded without its file; in a copy of this pipeline for the replay, set {lacking}"
    );
    Err(spec.connector.place.error(message).into())
}

fn unreadable(sink: &SinkSpec) -> Error {
    sink.place.error("dead letters can be replayed only from an `object_store` of Avro, Parquet or Iceberg that has no `transform` and no template").into()
}
