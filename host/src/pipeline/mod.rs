//! Plans a pipeline, and runs it.

mod batching;
mod build;
mod claim;
mod dead_letters;
mod decoders;
mod destination;
mod dispatch;
mod feedback;
mod fit;
mod follow;
mod lanes;
mod open;
mod origin;
mod outlets;
mod process;
mod rehearse;
mod route;
mod run;
mod sample;
mod services;
mod steps;
mod stored_letters;
mod summary;
mod switch;
mod tombstones;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use claim::lock;
pub use fit::StageType;
pub(crate) use open::own_log;
pub(crate) use origin::{Origin, Replay};
pub(crate) use rehearse::{Input, Rehearsed};
pub use run::Control;
pub(crate) use services::Services;
pub(crate) use stored_letters::newest_letters;
pub use summary::{SinkSummary, Status, Summary};

use self::build::Stages;
use self::open::Opened;
use self::rehearse::StandIns;
use crate::Result;
use crate::capability::Access;
use crate::flow::{Glimpses, Tally};
use crate::retry::Retry;
use crate::sandbox::Engine;
use crate::spec::{OnError, PipelineSpec, SinkSpec, Tombstones};

/// What a command line adds to a pipeline file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RunOptions {
    /// How many worker threads the runtime has, and so how many instances a stage may need.
    pub threads: usize,
    pub connector_dirs: Vec<PathBuf>,
    /// Stop at the end of the source as it stood at the start.
    pub until_end: bool,
    /// Print this many rows instead of using the sinks, and store nothing.
    pub preview: Option<usize>,
    /// Read everything again.
    pub from_start: Option<EarlierOutput>,
    pub(crate) stand_ins: Option<StandIns>,
    /// What is read in place of the pipeline's own source.
    pub(crate) origin: Option<Origin>,
    pub(crate) glimpses: Option<Arc<Glimpses>>,
    /// What takes the place of the source, the stores and the components that are sinks.
    #[cfg(test)]
    pub(crate) simulated: Option<Arc<crate::simulation::Instance>>,
}

/// What becomes of a pipeline's earlier output when it reads everything again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EarlierOutput {
    Keep,
    Replace,
}

impl Default for RunOptions {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            threads,
            connector_dirs: Vec::new(),
            until_end: false,
            preview: None,
            from_start: None,
            stand_ins: None,
            origin: None,
            glimpses: None,
            #[cfg(test)]
            simulated: None,
        }
    }
}

/// A pipeline that has passed every check, and has moved no data yet.
pub struct Pipeline {
    name: String,
    stages: Arc<Stages>,
    opened: Opened,
    /// As [`Self::check`] gives them.
    pub(crate) types: Vec<StageType>,
}

impl Pipeline {
    /// An error here is a refusal: no record has been read or written.
    pub async fn prepare(engine: Arc<Engine>, mut spec: PipelineSpec, options: &RunOptions) -> Result<Self> {
        let access = if options.preview.is_some() { Access::ReadOnly } else { Access::Full };
        let whole = spec.clone();
        if let Some(Origin::Replay(replay)) = &options.origin {
            replay.choose_sinks(&mut spec)?;
        }
        if options.preview.is_some() {
            spec.sinks =
                spec.sinks.first().map(|sink| SinkSpec::preview(sink.place.clone())).into_iter().collect();
            spec.dead_letters.clear();
            if let OnError::DeadLetter(..) = spec.on_error {
                spec.on_error = OnError::Skip;
            }
        }
        let stages = Stages::build(engine, &spec, options, access).await?;
        let (types, opened) = if let Some(origin) = &options.origin {
            (stages.fit(access).await?, Opened::without_state(origin.open(&whole, &stages).await?))
        } else {
            let claim = claim::claim(&spec, options).await?;
            if options.preview.is_none() && options.from_start.is_none() {
                switch::check_no_block_is_stranded(&spec, &stages).await?;
            }
            (stages.fit(access).await?, open::open(&spec, options, &stages, claim).await?)
        };
        Ok(Self { name: spec.name, stages: Arc::new(stages), opened, types })
    }

    /// Checks that the stages fit, and gives each one's payload type. Changes nothing, and without
    /// `connect` uses no network.
    pub async fn check(
        engine: Arc<Engine>,
        spec: &PipelineSpec,
        options: &RunOptions,
        connect: bool,
    ) -> Result<Vec<StageType>> {
        let access = if connect { Access::ReadOnly } else { Access::Offline };
        // A bad record among the samples is no fault of the pipeline's, and an outage must not be waited out.
        let (on_error, retry) = (OnError::Skip, Retry::AT_START);
        let mut spec = PipelineSpec {
            on_error,
            max_error_rate: None,
            tombstones: Tombstones::Skip,
            retry,
            ..spec.clone()
        };
        spec.sinks.iter_mut().for_each(|sink| sink.on_error = None);
        let stages = Stages::build(engine, &spec, options, access).await?;
        let mut types = stages.fit(access).await?;
        if let Some(log) = open::check_source(&spec, &stages, connect).await? {
            types.extend(stages.check_topics(&log.topics()).await?);
            types.extend(stages.check_samples(log).await?);
        }
        Ok(types)
    }

    /// The counts so far. They move while it runs.
    pub(crate) fn tally(&self) -> Arc<Tally> {
        self.stages.tally.clone()
    }
}
