//! What a source does, and what it hands to the pipeline.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cofferdam_data::{Chunk, Messages};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Span, Ticket};
use crate::Result;

pub enum Content {
    /// Only a position, such as the end of a file or a transaction's marker.
    Nothing,
    Chunk(Chunk, Bytes),
    Messages(Box<Messages>),
}

pub struct Unit {
    pub span: Span,
    pub content: Content,
}

pub enum Item {
    Unit(Box<Unit>, Ticket),
    /// Asks every sink to make what it has durable now.
    Flush,
}

/// The way into the pipeline. It is short, so that a slow sink holds up its source.
#[derive(Clone)]
pub struct Feed {
    pub items: mpsc::Sender<Item>,
    /// Once cancelled, the source reads no more.
    pub stop: CancellationToken,
}

impl Feed {
    /// Waits for room; `None` if the source should stop instead. Safe to cancel.
    pub async fn room(&self) -> Option<mpsc::Permit<'_, Item>> {
        self.stop.run_until_cancelled(self.items.reserve()).await?.ok()
    }
}

impl From<Unit> for Item {
    /// Enters the unit in its partition's ledger, so units must be converted in order.
    fn from(unit: Unit) -> Self {
        let ticket = unit.span.lease.enter(unit.span.end.clone());
        Self::Unit(Box::new(unit), ticket)
    }
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Reads until the source ends, which gives true, or the feed stops.
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool>;

    /// Follows each `read`, once the sinks have finished: commits what they acknowledged.
    async fn close(self: Arc<Self>) -> Result<()>;
}
