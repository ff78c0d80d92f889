//! Runs a pipeline's decoder and transforms on given input, with no network and no state.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_data::Batch;

use super::build::Stages;
use super::claim::claim;
use super::open::{self, Opened};
use super::{Control, Pipeline, RunOptions};
use crate::capability::Access;
use crate::capability::registry::GivenSchemas;
use crate::sandbox::Engine;
use crate::spec::{Drops, Key, OnError, PipelineSpec, Safeguard, SinkKind, SinkSpec, SourceSpec};
use crate::transport::memory::{Kept, MemorySource, Message};
use crate::{Error, Result};

/// A name that no sink of a pipeline file has.
const REJECTS: &str = "\0rejects";

/// What takes the place of the registry and the sinks.
#[derive(Debug, Clone)]
pub struct StandIns {
    pub(super) schemas: Arc<GivenSchemas>,
    pub(super) kept: Arc<Kept>,
}

pub enum Input<'a> {
    Messages(&'a [Message]),
    /// Takes the place of a file source's `path`.
    File(&'a Path),
}

pub struct Rehearsed {
    /// What each sink got, after its `when` and its own transforms.
    pub sinks: BTreeMap<String, Vec<Arc<Batch>>>,
    /// A dead letter for every rejection, whatever `on_error` says.
    pub letters: Vec<Arc<Batch>>,
}

impl Pipeline {
    /// The outer error is a refusal, and the inner one a failure while it ran.
    pub(crate) async fn rehearse(
        engine: Arc<Engine>,
        spec: &PipelineSpec,
        options: &RunOptions,
        schemas: Arc<GivenSchemas>,
        input: Input<'_>,
    ) -> Result<Result<Rehearsed>> {
        let (mut spec, kept) = (without_services(spec), Arc::<Kept>::default());
        let options =
            RunOptions { stand_ins: Some(StandIns { schemas, kept: kept.clone() }), ..options.clone() };
        if let (SourceSpec::File(source), Input::File(path)) = (&mut spec.source, &input) {
            (source.remember, source.watch, source.remote, source.drops) =
                (false, None, None, Drops::default());
            source.folder = path.parent().unwrap_or(Path::new("")).to_owned();
            source.path = Path::new(".").join(path.file_name().unwrap_or_default()).display().to_string();
        }
        let stages = Stages::build(engine, &spec, &options, Access::Offline).await?;
        stages.fit(Access::Offline).await?;
        let opened = match (input, &spec.source) {
            (Input::Messages(messages), _) => Opened::without_state(Arc::new(MemorySource {
                messages: messages.to_vec(),
                sinks: spec.sinks.len(),
            })),
            (Input::File(_), SourceSpec::File(_)) => {
                open::open(&spec, &options, &stages, claim(&spec, &options).await?).await?
            }
            (Input::File(_), _) => return Err(Error::Internal("a file cannot stand in for a log".into())),
        };
        let pipeline = Self { name: spec.name, stages: Arc::new(stages), opened, types: Vec::new() };
        if let Some(error) = pipeline.run(&Control::default()).await.error {
            return Ok(Err(error));
        }
        let mut sinks = std::mem::take(&mut *kept.lock());
        Ok(Ok(Rehearsed { letters: sinks.remove(REJECTS).unwrap_or_default(), sinks }))
    }
}

/// Its sinks become ones that store no positions, and all rejects go to one of them.
fn without_services(spec: &PipelineSpec) -> PipelineSpec {
    let mut spec = spec.clone();
    spec.sinks.retain(|sink| sink.lane.is_none());
    for sink in &mut spec.sinks {
        sink.safeguard = Safeguard::None;
        (sink.kind, sink.template, sink.on_error) = (SinkKind::Stdout { encode: None }, None, None);
    }
    if let Some(place) = spec.sinks.first().map(|sink| sink.place.clone()) {
        spec.dead_letters = vec![SinkSpec { name: REJECTS.to_owned(), ..SinkSpec::preview(place.clone()) }];
        spec.on_error = OnError::DeadLetter(Key { name: REJECTS.to_owned(), place }, None);
    }
    spec.max_error_rate = None;
    // Without a network, no outage ends.
    spec.retry.give_up_after = Some(Duration::ZERO);
    spec
}
