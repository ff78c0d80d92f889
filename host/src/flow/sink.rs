//! What a sink does. Batches are packed on all threads at once, and delivered in order.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Kind, Reject, Shape};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Provenance, Rejections, SinkTally, Span, Ticket};
use crate::Result;

#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// A batch that is ready to go out.
    type Parcel: Send + 'static;

    /// Refuses a kind of payload that it cannot take.
    fn check_kind(&self, kind: Kind) -> Result<()>;

    /// Reaches its service before any data moves. With `read_only`, it changes nothing there.
    async fn connect(&self, _read_only: bool) -> Result<()> {
        Ok(())
    }

    /// Refuses a shape that it cannot take, and says what it would encode it as.
    async fn plan(&self, input: &Shape) -> Result<Option<Shape>>;

    async fn pack(&self, batch: &Arc<Batch>, source: Provenance<'_>) -> Result<Packed<Self::Parcel>>;

    /// Acknowledges each delivery's ticket once its parcels are durable, and not before.
    async fn deliver(self: Arc<Self>, inbox: Inbox<Self::Parcel>) -> Result<()>;
}

pub struct Packed<P> {
    pub parcel: P,
    pub rejects: Vec<Reject>,
}

/// What one span gave for one sink. It may be nothing, and still moves the position.
pub struct Delivery<P> {
    pub span: Arc<Span>,
    /// The span's start, unless the sink held its first records already.
    pub start: u64,
    pub parcels: Vec<P>,
    pub ticket: Ticket,
}

pub enum Mail<P> {
    Delivery(Delivery<P>),
    /// Make what has arrived durable now.
    Flush,
    End(Ending),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The source is at its end.
    Complete,
    /// The run was asked to stop.
    Stopped,
    /// Something failed. A sink finishes what it cannot take back, and drops the rest.
    Failed,
}

/// A place in a sink's queue: taken in the source's order, and filled when its span has been processed.
/// `None` is a span that the sink holds already.
pub type Awaited<P> = oneshot::Receiver<Option<Mail<P>>>;

pub struct Inbox<P> {
    places: mpsc::Receiver<Awaited<P>>,
    next: Option<Awaited<P>>,
    pub tally: Arc<SinkTally>,
    pub rejections: Rejections,
    /// Cancelled once the source reads no more.
    pub stop: CancellationToken,
}

impl<P> Inbox<P> {
    pub fn new(
        places: mpsc::Receiver<Awaited<P>>,
        tally: Arc<SinkTally>,
        rejections: Rejections,
        stop: CancellationToken,
    ) -> Self {
        Self { places, next: None, tally, rejections, stop }
    }

    /// Safe to cancel. A place that is never filled ends the mail, so nothing can pass a failed span.
    pub async fn next(&mut self) -> Mail<P> {
        loop {
            if self.next.is_none() {
                self.next = self.places.recv().await;
            }
            let Some(place) = &mut self.next else { return Mail::End(Ending::Failed) };
            let filled = place.await;
            self.next = None;
            if let Some(mail) = filled.unwrap_or(Some(Mail::End(Ending::Failed))) {
                return mail;
            }
        }
    }
}
