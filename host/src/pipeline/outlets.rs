//! Makes each kind of sink.

use std::sync::Arc;

use cofferdam_data::Target;

use super::guest_sink::{BatchingSink, OnRefusal};
use super::route::{Approach, Outlet, Route};
use crate::Result;
use crate::capability::Access;
use crate::flow::Sink;
use crate::lake::{CommitLog, Folders, LakeSink, LocalStore};
use crate::retry::Retry;
use crate::sandbox::{Encoder, Expressions, GuestSink, Role, Sandbox};
use crate::spec::{MessageSpec, SinkKind, SinkSpec, SourceSpec, StageSpec};
use crate::transport::iggy::IggySink;
use crate::transport::kafka::KafkaSink;
use crate::transport::memory::{Kept, MemorySink};
use crate::transport::numbered_files::NumberedFiles;
use crate::transport::outgoing::Packer;
use crate::transport::stdout::{Output, StdoutSink};

/// All that it takes to make a sink. It lasts the run, since new topics need new sinks.
pub struct Workshop {
    pub sandbox: Sandbox,
    pub access: Access,
    pub retry: Retry,
    pub source: SourceSpec,
    pub preview: Option<usize>,
    pub until_end: bool,
    /// Under `cofferdam test`, every sink only keeps what it gets, here.
    pub kept: Option<Arc<Kept>>,
}

pub struct OutletBuilder<'a> {
    pub workshop: &'a Workshop,
    pub sink: &'a SinkSpec,
    pub approach: &'a Arc<Approach>,
    /// Whether it is one of a templated sink's.
    pub is_per_topic: bool,
}

impl OutletBuilder<'_> {
    /// `log` is for a sink that stores positions.
    pub async fn build(&self, log: Option<Arc<CommitLog>>) -> Result<Arc<dyn Outlet>> {
        let (sink, retry) = (self.sink, self.workshop.retry.clone());
        if let Some(kept) = self.workshop.kept.clone() {
            return Ok(self.route(MemorySink { name: sink.name.clone(), kept }));
        }
        Ok(match &sink.kind {
            SinkKind::Stdout { encode } => {
                let output = match encode {
                    Some(stage) => Output::File(self.encoder(stage, Target::File).await?),
                    None => {
                        let json = self.approach.may_give_rows.then(|| sink.json_encoder());
                        Output::Lines(
                            self.optional_encoder(json.as_ref(), Target::Values { topic: String::new() })
                                .await?,
                        )
                    }
                };
                self.route(StdoutSink { output, limit: self.workshop.preview, retry })
            }
            SinkKind::Files { prefix, count, encode } => self.route(NumberedFiles::new(
                prefix.clone(),
                *count,
                self.encoder(encode, Target::File).await?,
                retry,
            )),
            SinkKind::Kafka { spec, encode } => {
                self.check_for_loop()?;
                let packer = self.packer("kafka", &spec.topic, &spec.messages, encode.as_ref()).await?;
                self.route(KafkaSink::new(spec.as_ref().clone(), packer, sink.batch, retry)?)
            }
            SinkKind::Iggy { spec, encode } => {
                self.check_for_loop()?;
                let packer = self.packer("iggy", &spec.topic, &spec.messages, encode.as_ref()).await?;
                self.route(IggySink::new(spec.as_ref().clone(), packer, sink.batch, retry)?)
            }
            SinkKind::Guest(stage) => {
                let open = |stage, _| GuestSink::open(stage);
                let guest = self.workshop.sandbox.open(stage, Role::Sink, Some(&sink.name), open).await?;
                let on_refusal = match (self.is_per_topic, self.workshop.until_end) {
                    (false, _) => OnRefusal::StopAll,
                    (true, false) => OnRefusal::Pause,
                    (true, true) => OnRefusal::SetAside,
                };
                self.route(BatchingSink::new(guest, sink.batch, retry, on_refusal))
            }
            SinkKind::ObjectStore { folder, encode, partition_by } => {
                let folders = self.expressions(partition_by.as_deref()).await?.map(Folders);
                // A template's sample has none, and is never started.
                let log = log.unwrap_or_else(|| {
                    Arc::new(CommitLog::new(Arc::new(LocalStore::new(folder.clone())), &[], None))
                });
                self.route(LakeSink::new(
                    log,
                    self.encoder(encode, Target::File).await?,
                    folders,
                    sink.batch,
                    retry,
                ))
            }
        })
    }

    /// A pattern easily matches the pipeline's own output, which would then go round without end.
    fn check_for_loop(&self) -> Result<()> {
        let topic = match (&self.workshop.source, &self.sink.kind) {
            _ if self.sink.is_templated() => return Ok(()),
            (SourceSpec::Kafka(source), SinkKind::Kafka { spec, .. })
                if source.cluster.brokers == spec.cluster.brokers && source.reads(&spec.topic) =>
            {
                &spec.topic
            }
            (SourceSpec::Iggy(source), SinkKind::Iggy { spec, .. })
                if source.server.address == spec.server.address
                    && source.reads(&spec.stream, &spec.topic) =>
            {
                &spec.topic
            }
            _ => return Ok(()),
        };
        let message =
            format!("the source reads the topic `{topic}` too, so records would go round without end");
        Err(self.sink.place.error(message).into())
    }

    async fn packer(
        &self,
        connector: &'static str,
        topic: &str,
        spec: &MessageSpec,
        encode: Option<&StageSpec>,
    ) -> Result<Packer> {
        let (expressions, topic) = (self.expressions(spec.expressions.as_ref()).await?, topic.to_owned());
        let keys =
            self.optional_encoder(spec.key_encode.as_ref(), Target::Keys { topic: topic.clone() }).await?;
        let values = self.optional_encoder(encode, Target::Values { topic: topic.clone() }).await?;
        Ok(Packer { connector, topic, spec: spec.clone(), values, keys, expressions })
    }

    async fn expressions(&self, spec: Option<&StageSpec>) -> Result<Option<Expressions>> {
        let Some(spec) = spec else { return Ok(None) };
        self.workshop
            .sandbox
            .open(spec, Role::Transform, Some(&self.sink.name), Expressions::open)
            .await
            .map(Some)
    }

    async fn encoder(&self, spec: &StageSpec, target: Target) -> Result<Encoder> {
        let open = |stage, threads| Encoder::open(stage, target.clone(), threads, self.sink.verify_all);
        self.workshop.sandbox.open(spec, Role::Encoder, Some(&self.sink.name), open).await
    }

    async fn optional_encoder(&self, spec: Option<&StageSpec>, target: Target) -> Result<Option<Encoder>> {
        match spec {
            Some(spec) => self.encoder(spec, target).await.map(Some),
            None => Ok(None),
        }
    }

    fn route(&self, sink: impl Sink) -> Arc<dyn Outlet> {
        Arc::new(Route { sink: Arc::new(sink), approach: self.approach.clone() })
    }
}
