//! Makes a pipeline's stages from its file.

use std::sync::Arc;

use cofferdam_data::Target;
use sha2::{Digest, Sha256};

use super::RunOptions;
use super::guest_sink::BatchingSink;
use super::route::{Outlet, Route};
use crate::Result;
use crate::capability::Access;
use crate::flow::{Rejections, Sink, SinkTally, Tally};
use crate::lake::{CommitLog, LakeSink, LocalStore};
use crate::retry::Retry;
use crate::sandbox::{Catalog, Decoder, Encoder, Engine, GuestSink, Role, Sandbox, Transform};
use crate::spec::{PipelineSpec, SinkKind, SinkSpec, SourceSpec, StageSpec};
use crate::transport::kafka::{KafkaSink, Packer};
use crate::transport::numbered_files::NumberedFiles;
use crate::transport::stdout::{Output, StdoutSink};

pub struct Stages {
    pub source_name: &'static str,
    /// Whether the decoder is given a file's bytes, and not messages.
    pub splits_files: bool,
    pub decoder: Option<Arc<Decoder>>,
    pub transforms: Vec<Transform>,
    pub outlets: Vec<Arc<dyn Outlet>>,
    /// For each sink, its commit records, if it stores positions with its data.
    pub sink_logs: Vec<Option<Arc<CommitLog>>>,
    /// A digest of all that decides which rows a file gives.
    pub recipe: String,
    pub rejections: Rejections,
    pub refuse_tombstones: bool,
    pub retry: Retry,
    pub threads: usize,
    pub tally: Arc<Tally>,
}

impl Stages {
    pub async fn build(
        engine: Arc<Engine>,
        spec: &PipelineSpec,
        options: &RunOptions,
        access: Access,
    ) -> Result<Self> {
        let catalog = Catalog::new(&spec.folder, &options.connector_dirs, &spec.connectors)?;
        catalog.check_shadows()?;
        let mut sandbox = Sandbox::new(engine, catalog, access, options.threads);
        let decoder = match &spec.decode {
            Some(stage) => Some(Arc::new(sandbox.open(stage, Role::Decoder, None, Decoder::open).await?)),
            None => None,
        };
        let transforms = open_transforms(&mut sandbox, &spec.transform, None).await?;
        let recipe = recipe(spec, decoder.as_deref(), &transforms);
        let sink_tally = |sink: &SinkSpec| {
            Arc::new(SinkTally {
                name: sink.name.clone(),
                destination: sink.destination(),
                ..SinkTally::default()
            })
        };
        let tally =
            Arc::new(Tally { sinks: spec.sinks.iter().map(sink_tally).collect(), ..Tally::default() });
        let (mut outlets, mut sink_logs) = (Vec::new(), Vec::new());
        for (index, sink) in spec.sinks.iter().enumerate() {
            let builder = SinkBuilder {
                sandbox: &mut sandbox,
                pipeline: spec,
                sink,
                index,
                tally: tally.sinks[index].clone(),
            };
            let (outlet, log) = builder.build(&recipe, options.preview).await?;
            outlets.push(outlet);
            sink_logs.push(log);
        }
        Ok(Self {
            source_name: if let SourceSpec::File(_) = spec.source { "file" } else { "kafka" },
            splits_files: matches!(&spec.source, SourceSpec::File(file) if file.framing.is_none()),
            decoder,
            transforms,
            outlets,
            sink_logs,
            recipe,
            rejections: Rejections { policy: spec.on_error, count: tally.rejected.clone() },
            refuse_tombstones: spec.refuse_tombstones,
            retry: spec.retry,
            threads: options.threads,
            tally,
        })
    }
}

async fn open_transforms(
    sandbox: &mut Sandbox,
    specs: &[StageSpec],
    owner: Option<&str>,
) -> Result<Vec<Transform>> {
    let mut transforms = Vec::new();
    for spec in specs {
        transforms.push(sandbox.open(spec, Role::Transform, owner, Transform::open).await?);
    }
    Ok(transforms)
}

/// Leaves out what does not change the rows: the order of keys, and where an option's file lies.
fn recipe(spec: &PipelineSpec, decoder: Option<&Decoder>, transforms: &[Transform]) -> String {
    fn forget_paths(options: &mut serde_json::Value) {
        match options {
            serde_json::Value::Object(file) if file.contains_key("base64") => drop(file.remove("path")),
            serde_json::Value::Object(entries) => entries.values_mut().for_each(forget_paths),
            serde_json::Value::Array(items) => items.iter_mut().for_each(forget_paths),
            _ => {}
        }
    }
    let stages = decoder
        .map(|decoder| &decoder.stage)
        .into_iter()
        .chain(transforms.iter().map(|transform| &transform.stage));
    let stages: Vec<_> = stages.map(|stage| (&stage.name, &stage.options)).collect();
    let framing = if let SourceSpec::File(file) = &spec.source {
        file.framing.map(|framing| framing as u8)
    } else {
        None
    };
    let mut recipe = serde_json::json!([framing, stages]);
    forget_paths(&mut recipe);
    recipe.sort_all_objects();
    format!("{:x}", Sha256::digest(recipe.to_string()))
}

struct SinkBuilder<'a> {
    sandbox: &'a mut Sandbox,
    pipeline: &'a PipelineSpec,
    sink: &'a SinkSpec,
    index: usize,
    tally: Arc<SinkTally>,
}

impl SinkBuilder<'_> {
    async fn build(
        mut self,
        recipe: &str,
        preview: Option<usize>,
    ) -> Result<(Arc<dyn Outlet>, Option<Arc<CommitLog>>)> {
        let (sink, retry) = (self.sink, self.pipeline.retry);
        let outlet = match &sink.kind {
            SinkKind::Stdout { encode } => {
                let may_get_rows = self.pipeline.decode.is_some()
                    || !self.pipeline.transform.is_empty()
                    || !sink.transform.is_empty();
                let output = match encode {
                    Some(stage) => Output::File(self.encoder(stage, Target::File).await?),
                    None => {
                        let (json, target) = (
                            may_get_rows.then(|| sink.json_encoder()),
                            Target::Values { topic: String::new() },
                        );
                        Output::Lines(self.optional_encoder(json.as_ref(), target).await?)
                    }
                };
                self.route("stdout", StdoutSink { output, limit: preview, retry }).await?
            }
            SinkKind::Files { prefix, count, encode } => {
                let files = NumberedFiles::new(
                    prefix.clone(),
                    *count,
                    self.encoder(encode, Target::File).await?,
                    retry,
                );
                self.route("files", files).await?
            }
            SinkKind::Kafka { spec, encode } => {
                let keys = self
                    .optional_encoder(spec.key_encode.as_ref(), Target::Keys { topic: spec.topic.clone() })
                    .await?;
                let values = self
                    .optional_encoder(encode.as_ref(), Target::Values { topic: spec.topic.clone() })
                    .await?;
                let packer = Packer { spec: spec.as_ref().clone(), values, keys };
                self.route("kafka", KafkaSink::new(packer, sink.batch, retry)?).await?
            }
            SinkKind::Guest(stage) => {
                let guest = self
                    .sandbox
                    .open(stage, Role::Sink, Some(&sink.name), |stage, _| GuestSink::open(stage))
                    .await?;
                self.route(&stage.connector.name, BatchingSink::new(guest, sink.batch, retry)).await?
            }
            SinkKind::ObjectStore { folder, encode } => {
                let store = Arc::new(LocalStore::new(folder.clone()));
                let log = Arc::new(CommitLog::new(
                    store,
                    &[&self.pipeline.name, &sink.name],
                    Some(recipe.to_owned()),
                ));
                let lake =
                    LakeSink::new(log.clone(), self.encoder(encode, Target::File).await?, sink.batch, retry);
                return Ok((self.route("object_store", lake).await?, Some(log)));
            }
        };
        Ok((outlet, None))
    }

    async fn encoder(&mut self, spec: &StageSpec, target: Target) -> Result<Encoder> {
        let open = |stage, threads| Encoder::open(stage, target.clone(), threads, self.sink.verify_all);
        self.sandbox.open(spec, Role::Encoder, Some(&self.sink.name), open).await
    }

    async fn optional_encoder(
        &mut self,
        spec: Option<&StageSpec>,
        target: Target,
    ) -> Result<Option<Encoder>> {
        match spec {
            Some(spec) => self.encoder(spec, target).await.map(Some),
            None => Ok(None),
        }
    }

    async fn route(self, connector: &str, sink: impl Sink) -> Result<Arc<dyn Outlet>> {
        let policy = self.sink.on_error.unwrap_or(self.pipeline.on_error);
        Ok(Arc::new(Route {
            sink: Arc::new(sink),
            connector: connector.to_owned(),
            index: self.index,
            transforms: open_transforms(self.sandbox, &self.sink.transform, Some(&self.sink.name)).await?,
            rejections: Rejections { policy, count: self.tally.rejected.clone() },
            retry: self.pipeline.retry,
            tally: self.tally,
        }))
    }
}
