//! The Iggy sink. Each partition has one request in flight, which keeps its order, and what arrives
//! meanwhile makes up the next.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use cofferdam_data::{Batch, Kind, Reject, Shape};
use iggy_binary_protocol::batch::MAX_TIMESTAMP_DELTA_MICROS;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::outgoing::{Entry, Parcel, Routing};
use super::pool::{Pool, on_network};
use super::topic::Topic;
use crate::flow::{Inbox, Mail, Packed, Provenance, Sink, SinkTally, Ticket};
use crate::retry::Retry;
use crate::spec::{BatchSpec, IggySinkSpec, Partitioning};
use crate::transport::outgoing::Packer;
use crate::{Error, Result};

const QUEUED_BYTES: usize = 16 << 20;
const REQUEST_BYTES: usize = 1 << 20;

pub struct IggySink {
    spec: IggySinkSpec,
    packer: Packer,
    topic: Topic,
    max_request: RequestLimit,
    retry: Retry,
    /// With the topic's count of partitions.
    connected: OnceLock<(Pool, u32)>,
    turn: AtomicU32,
}

struct RequestLimit {
    messages: usize,
    bytes: usize,
}

/// One partition's part of a parcel.
struct Part {
    parcel: Arc<(Parcel, OwnedSemaphorePermit)>,
    entries: Vec<Entry>,
    ticket: Ticket,
}

impl IggySink {
    pub fn new(spec: IggySinkSpec, packer: Packer, batch: BatchSpec, retry: Retry) -> Result<Self> {
        let max_request = RequestLimit {
            messages: batch.max_rows.unwrap_or(usize::MAX),
            bytes: batch.max_bytes.unwrap_or(REQUEST_BYTES).min(spec.max_message_bytes),
        };
        let topic = Topic::new(&spec.stream, &spec.topic)?;
        Ok(Self {
            spec,
            packer,
            topic,
            max_request,
            retry,
            connected: OnceLock::new(),
            turn: AtomicU32::new(0),
        })
    }

    fn connected(&self) -> Result<&(Pool, u32)> {
        self.connected.get().ok_or_else(|| Error::Internal("the Iggy sink was not connected".into()))
    }

    async fn distribute(self: Arc<Self>, mut inbox: Inbox<Parcel>) -> Result<()> {
        let (room, mut queues, mut senders) =
            (Arc::new(Semaphore::new(QUEUED_BYTES)), HashMap::new(), JoinSet::new());
        loop {
            let delivery = match unless_failed(&mut senders, inbox.next()).await? {
                Mail::Delivery(delivery) => delivery,
                // Nothing waits to be sent.
                Mail::Flush => continue,
                Mail::End(_) => break,
            };
            for mut parcel in delivery.parcels {
                let place = room.clone().acquire_many_owned(parcel.bytes.min(QUEUED_BYTES) as u32);
                let place = unless_failed(&mut senders, place)
                    .await?
                    .map_err(|why| Error::Internal(why.to_string()))?;
                let (by_partition, parcel) = (std::mem::take(&mut parcel.entries), Arc::new((parcel, place)));
                for (index, entries) in by_partition {
                    let queue = queues.entry(index).or_insert_with(|| {
                        let (queue, parts) = mpsc::unbounded_channel();
                        senders.spawn(self.clone().send_all(index, parts, inbox.tally.clone()));
                        queue
                    });
                    // If its sender has failed, the ticket is dropped and the error follows.
                    drop(queue.send(Part {
                        parcel: parcel.clone(),
                        entries,
                        ticket: delivery.ticket.clone(),
                    }));
                }
            }
            delivery.ticket.acknowledge();
        }
        drop(queues);
        while let Some(ended) = senders.join_next().await {
            ended??;
        }
        Ok(())
    }

    async fn send_all(
        self: Arc<Self>,
        index: u32,
        mut queue: mpsc::UnboundedReceiver<Part>,
        tally: Arc<SinkTally>,
    ) -> Result<()> {
        let (pool, _) = self.connected()?;
        while let Some(first) = queue.recv().await {
            let size = |part: &Part| part.entries.iter().map(|entry| entry.bytes).sum::<usize>();
            let (mut bytes, mut parts) = (size(&first), vec![first]);
            while bytes < self.max_request.bytes / 2
                && let Ok(part) = queue.try_recv()
            {
                bytes += size(&part);
                parts.push(part);
            }
            let all: Vec<_> = parts
                .iter()
                .flat_map(|part| part.entries.iter().map(|entry| (&part.parcel.0, entry)))
                .collect();
            let mut rest = &all[..];
            while !rest.is_empty() {
                let request;
                (request, rest) = rest.split_at(self.max_request.fit(rest.iter().map(|(_, entry)| *entry)));
                let messages: Vec<_> = request.iter().map(|(parcel, entry)| parcel.message(entry)).collect();
                self.topic.send(pool, index, &messages).await?;
                tally.written.add(messages.len());
            }
            parts.into_iter().for_each(|part| part.ticket.acknowledge());
        }
        Ok(())
    }
}

/// A sender ends only by failing, for as long as its queue is open.
async fn unless_failed<T>(senders: &mut JoinSet<Result<()>>, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        Some(ended) = senders.join_next() => ended?.and(Err(Error::Internal("a sender ended early".into()))),
        done = work => Ok(done),
    }
}

impl RequestLimit {
    /// How many of these one request can hold; at least one. Its times must lie within about 71 minutes.
    fn fit<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> usize {
        let (mut bytes, mut earliest, mut latest) = (0, u64::MAX, 0);
        let fits = |entry: &&Entry| {
            (bytes, earliest, latest) =
                (bytes + entry.bytes, earliest.min(entry.time), latest.max(entry.time));
            bytes <= self.bytes && latest - earliest <= MAX_TIMESTAMP_DELTA_MICROS
        };
        entries.take(self.messages).take_while(fits).count().max(1)
    }
}

#[async_trait]
impl Sink for IggySink {
    type Parcel = Parcel;

    fn check_kind(&self, kind: Kind) -> Result<()> {
        self.packer.check_kind(kind)
    }

    async fn connect(&self, _read_only: bool) -> Result<()> {
        let (pool, topic) =
            (Pool::new(&self.spec.server, self.spec.server.connections, None), self.topic.clone());
        let (layout, pool) =
            on_network(async move { Ok((topic.required_layout(&pool).await?, pool)) }).await?;
        if layout.partitions.is_empty() {
            return Err(Error::Iggy(format!("{} has no partitions; add one", self.topic)));
        }
        drop(self.connected.set((pool.with_retry(self.retry.clone()), layout.partitions.len() as u32)));
        Ok(())
    }

    async fn plan(&self, input: &Shape) -> Result<Option<Shape>> {
        self.packer.plan(input).await
    }

    async fn pack(&self, batch: &Arc<Batch>, source: Provenance<'_>) -> Result<Packed<Parcel>> {
        let partitions = self.connected()?.1;
        let Packed { parcel: outgoing, mut rejects } =
            self.packer.pack(batch, source, partitions as i32).await?;
        let by_key = matches!(self.packer.spec.partitioning, Partitioning::ByKey);
        let routing = Routing { partitions, by_key, turn: self.turn.fetch_add(1, Ordering::Relaxed) };
        let (parcel, refused) = Parcel::new(outgoing, &routing, self.spec.max_message_bytes);
        if !refused.is_empty() {
            rejects.sort_by_key(|reject| reject.index);
            let rows = Reject::survivors(&rejects, batch.origins.len());
            rejects.extend(
                refused.into_iter().map(|reject| Reject { index: rows[reject.index as usize], ..reject }),
            );
        }
        Ok(Packed { parcel, rejects })
    }

    async fn deliver(self: Arc<Self>, inbox: Inbox<Parcel>) -> Result<()> {
        on_network(self.distribute(inbox)).await
    }
}
