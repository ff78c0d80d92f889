//! What stands in for a pipeline's source and sinks under `cofferdam test`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use cofferdam_data::{Batch, Column, Kind, Messages, Shape};
use parking_lot::Mutex;

use crate::Result;
use crate::flow::{
    Content, Feed, Inbox, Lease, Locator, Mail, Packed, Partition, Position, Provenance, Sink, Source, Span,
    Unit,
};

const MAX_BATCH_MESSAGES: usize = 256;

#[derive(Debug, Clone)]
pub struct Message {
    pub partition: Partition,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    /// Milliseconds since 1970.
    pub timestamp: Option<i64>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// A message's offset is its index, whatever its partition.
pub struct MemorySource {
    pub messages: Vec<Message>,
    pub sinks: usize,
}

#[async_trait]
impl Source for MemorySource {
    async fn read(self: Arc<Self>, feed: Feed) -> Result<bool> {
        let (mut leases, mut start) = (HashMap::new(), 0);
        let runs = self.messages.chunk_by(|one, next| one.partition == next.partition);
        for run in runs.flat_map(|run| run.chunks(MAX_BATCH_MESSAGES)) {
            let (partition, offset) = (&run[0].partition, start + run.len() as u64);
            let lease = leases
                .entry(partition)
                .or_insert_with(|| Lease::new(partition.clone(), vec![0; self.sinks], None));
            let locator = match partition {
                Partition::File(_) => Locator::Lines(start + 1),
                _ => Locator::Offsets((start..offset).collect()),
            };
            let span = Span::new(lease.clone(), start, Position { offset, ..Position::default() }, locator);
            let Some(room) = feed.room().await else { return Ok(false) };
            room.send(Unit { span, content: Content::Messages(Box::new(columns(run))) }.into());
            start = offset;
        }
        Ok(true)
    }

    async fn close(self: Arc<Self>) -> Result<()> {
        Ok(())
    }
}

fn columns(messages: &[Message]) -> Messages {
    let push = |column: &mut Column, bytes: &Option<Vec<u8>>| match bytes {
        Some(bytes) => column.push_bytes(bytes),
        None => column.push_null(Messages::bytes_field()),
    };
    let (mut values, mut keys) = (Column::new(Messages::bytes_field()), Column::new(Messages::bytes_field()));
    let mut timestamps = Column::new(Messages::timestamps_field());
    let mut headers = Column::new(Messages::headers_field());
    for message in messages {
        push(&mut values, &message.value);
        push(&mut keys, &message.key);
        match message.timestamp {
            Some(millis) => timestamps.push(millis),
            None => timestamps.push_null(Messages::timestamps_field()),
        }
        for (name, value) in &message.headers {
            headers.children[0].push_bytes(name.as_bytes());
            push(&mut headers.children[1], value);
        }
        headers.end_list();
    }
    Messages { values, keys: Some(keys), timestamps: Some(timestamps), headers: Some(headers) }
}

/// What each sink got, by its name.
pub type Kept = Mutex<BTreeMap<String, Vec<Arc<Batch>>>>;

pub struct MemorySink {
    pub name: String,
    pub kept: Arc<Kept>,
}

#[async_trait]
impl Sink for MemorySink {
    type Parcel = Arc<Batch>;

    fn check_kind(&self, _: Kind) -> Result<()> {
        Ok(())
    }

    async fn plan(&self, _: &Shape) -> Result<Option<Shape>> {
        Ok(None)
    }

    async fn pack(&self, batch: &Arc<Batch>, _: Provenance<'_>) -> Result<Packed<Self::Parcel>> {
        Ok(Packed { parcel: batch.clone(), rejects: Vec::new() })
    }

    async fn deliver(self: Arc<Self>, mut inbox: Inbox<Self::Parcel>) -> Result<()> {
        loop {
            match inbox.next().await {
                Mail::Delivery(delivery) => {
                    self.kept.lock().entry(self.name.clone()).or_default().extend(delivery.parcels);
                    delivery.ticket.acknowledge();
                }
                Mail::Flush => {}
                Mail::End(_) => return Ok(()),
            }
        }
    }
}
