//! The way to one sink: what it holds already is left out, its own transforms run, and its parcels
//! arrive in the source's order. The traits here hide each sink's type of parcel from the pipeline.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Messages};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::fit::{Fitting, Known};
use super::process::Steps;
use crate::Result;
use crate::capability::Access;
use crate::flow::{Awaited, Delivery, Ending, Inbox, Mail, Rejections, Sink, SinkTally, Span, Ticket};
use crate::retry::Retry;
use crate::sandbox::Transform;

#[async_trait]
pub trait Outlet: Send + Sync {
    async fn fit(&self, fitting: &mut Fitting, input: Known) -> Result<()>;

    /// Starts the sink's task. At most `depth` spans can wait for it.
    fn start(self: Arc<Self>, tasks: &mut JoinSet<Result<()>>, depth: usize) -> Box<dyn Lane>;
}

#[async_trait]
pub trait Lane: Send + Sync {
    /// Waits for the next place in the sink's queue; `None` if the sink has ended.
    async fn reserve(&self) -> Option<Box<dyn Place>>;
}

#[async_trait]
pub trait Place: Send {
    /// Gives the call that hands the result to the sink.
    async fn pack(self: Box<Self>, work: &Work<'_>) -> Result<Box<dyn FnOnce() + Send>>;

    /// Fills the place with a flush, or with the end.
    fn signal(self: Box<Self>, ending: Option<Ending>);
}

/// A span's records, after the pipeline's own transforms.
pub struct Work<'a> {
    pub span: &'a Arc<Span>,
    pub batches: &'a [Arc<Batch>],
    pub source: Option<&'a Messages>,
    pub ticket: &'a Ticket,
}

pub struct Route<S> {
    pub sink: Arc<S>,
    pub connector: String,
    /// Its place among the pipeline's sinks.
    pub index: usize,
    pub transforms: Vec<Transform>,
    pub rejections: Rejections,
    pub retry: Retry,
    pub tally: Arc<SinkTally>,
}

#[async_trait]
impl<S: Sink> Outlet for Route<S> {
    async fn fit(&self, fitting: &mut Fitting, input: Known) -> Result<()> {
        let input = fitting.through(&self.transforms, input).await?;
        let kinds = match &input {
            Known::Shape(shape) => Known::Kinds(vec![shape.kind()]),
            kinds => kinds.clone(),
        };
        let (accepts, plan) = (|kind| self.sink.check_kind(kind), |shape| self.sink.plan(shape));
        // A mistake in the file should not have to wait for a service.
        fitting.plan(&kinds, accepts, plan).await?;
        if fitting.access() != Access::Offline {
            self.sink.connect(fitting.access() == Access::ReadOnly).await?;
        }
        let output = match (fitting.plan(&input, accepts, plan).await?, &input) {
            (Some(Some(encoded)), _) => encoded.to_string(),
            (Some(None), Known::Shape(shape)) => shape.kind().to_string(),
            (_, Known::Shape(_)) => "not checked: it needs `--connect`".to_owned(),
            (_, Known::Kinds(_)) => "checked with the first record".to_owned(),
        };
        fitting.note(format!("sink `{}` (`{}`)", self.tally.name, self.connector), output);
        Ok(())
    }

    fn start(self: Arc<Self>, tasks: &mut JoinSet<Result<()>>, depth: usize) -> Box<dyn Lane> {
        let (places, queue) = mpsc::channel(depth);
        tasks.spawn(self.sink.clone().deliver(Inbox::new(
            queue,
            self.tally.clone(),
            self.rejections.clone(),
        )));
        Box::new(OpenLane { route: self, places })
    }
}

impl<S: Sink> Route<S> {
    /// `None` if the sink holds the whole span already, and is past it.
    async fn pack(&self, work: &Work<'_>) -> Result<Option<Delivery<S::Parcel>>> {
        let (span, held) = (work.span, work.span.lease.held[self.index]);
        let is_news = span.end.offset > held || (span.end.offset == held && span.end.is_finished_file());
        if !is_news {
            return Ok(None);
        }
        let lacking =
            |batch: &Arc<Batch>| match batch.origins.partition_point(|&record| span.offset(record) < held) {
                0 => batch.clone(),
                first => {
                    let rest: Vec<u32> = (first as u32..batch.origins.len() as u32).collect();
                    Arc::new(Batch {
                        payload: batch.payload.take(&rest),
                        origins: batch.origins[first..].to_vec(),
                    })
                }
            };
        let steps =
            Steps { span, retry: self.retry, rejections: &self.rejections, filtered: &self.tally.filtered };
        let mut parcels = Vec::new();
        for batch in steps.transform(&self.transforms, work.batches.iter().map(lacking).collect()).await? {
            if batch.payload.is_empty() {
                continue;
            }
            let packed = self.retry.run(|| self.sink.pack(&batch, work.source)).await;
            let packed = packed.map_err(|error| error.at(span.place_of(&batch.origins)))?;
            if !packed.rejects.is_empty() {
                self.rejections.handle(
                    &format!("sink `{}`", self.tally.name),
                    span,
                    &batch.origins,
                    packed.rejects,
                )?;
            }
            parcels.push(packed.parcel);
        }
        Ok(Some(Delivery {
            span: span.clone(),
            start: span.start.max(held),
            parcels,
            ticket: work.ticket.clone(),
        }))
    }
}

struct OpenLane<S: Sink> {
    route: Arc<Route<S>>,
    places: mpsc::Sender<Awaited<S::Parcel>>,
}

#[async_trait]
impl<S: Sink> Lane for OpenLane<S> {
    async fn reserve(&self) -> Option<Box<dyn Place>> {
        let (mail, place) = oneshot::channel();
        self.places.send(place).await.ok()?;
        Some(Box::new(Reserved { route: self.route.clone(), mail }))
    }
}

struct Reserved<S: Sink> {
    route: Arc<Route<S>>,
    /// Sending fails only if the sink has ended, and then its own error is the one to report.
    mail: oneshot::Sender<Option<Mail<S::Parcel>>>,
}

#[async_trait]
impl<S: Sink> Place for Reserved<S> {
    async fn pack(self: Box<Self>, work: &Work<'_>) -> Result<Box<dyn FnOnce() + Send>> {
        let mail = self.route.pack(work).await?.map(Mail::Delivery);
        Ok(Box::new(move || drop(self.mail.send(mail))))
    }

    fn signal(self: Box<Self>, ending: Option<Ending>) {
        drop(self.mail.send(Some(ending.map_or(Mail::Flush, Mail::End))));
    }
}
