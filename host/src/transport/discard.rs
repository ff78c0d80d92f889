//! The sink `discard` counts records and keeps none: for checking an input, and for timing the other stages.

use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Kind, Shape};

use crate::Result;
use crate::flow::{Inbox, Mail, Packed, Provenance, Sink};

pub struct Discard;

#[async_trait]
impl Sink for Discard {
    /// How many records.
    type Parcel = usize;

    fn check_kind(&self, _: Kind) -> Result<()> {
        Ok(())
    }

    async fn plan(&self, _: &Shape) -> Result<Option<Shape>> {
        Ok(None)
    }

    async fn pack(&self, batch: &Arc<Batch>, _: Provenance<'_>) -> Result<Packed<usize>> {
        Ok(Packed { parcel: batch.payload.len(), rejects: Vec::new() })
    }

    async fn deliver(self: Arc<Self>, mut inbox: Inbox<usize>) -> Result<()> {
        loop {
            match inbox.next().await {
                Mail::Delivery(delivery) => {
                    inbox.tally.written.add(delivery.parcels.iter().sum());
                    delivery.ticket.acknowledge();
                }
                Mail::Flush => {}
                Mail::End(_) => return Ok(()),
            }
        }
    }
}
