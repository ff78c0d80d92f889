//! Decides where a newly assigned partition begins, for the source and for each sink.

use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::KafkaSource;
use super::client::TIMEOUT;
use super::events::{Events, list};
use super::gather::Gatherer;
use super::topic_id::TopicWitness;
use crate::flow::{Lease, Partition, Position};
use crate::lake::{CommitLog, Found, Resumed, Takeover};
use crate::{Error, Result};

/// Stored with each committed offset.
#[derive(Serialize, Deserialize)]
pub struct CommitNote {
    pub version: u32,
    pub topic_id: Option<String>,
}

/// What the brokers hold of a partition.
struct Log {
    partition: Partition,
    id: Option<String>,
    oldest: u64,
    end: u64,
}

impl KafkaSource {
    /// Blocks. Every sink that stores positions has one for each partition afterwards.
    pub(super) fn take_on(
        &self,
        consumer: &Arc<BaseConsumer<Events>>,
        runtime: &Handle,
        assigned: &[(String, i32)],
    ) -> Result<Vec<Gatherer>> {
        let (mut sorted, mut gatherers) = (assigned.to_vec(), Vec::new());
        sorted.sort();
        for of_topic in sorted.chunk_by(|(one, _), (other, _)| one == other) {
            let sink_logs = runtime.block_on(self.sink_logs.for_source(&of_topic[0].0))?;
            gatherers.extend(self.take_on_topic(consumer, runtime, of_topic, sink_logs)?);
        }
        Ok(gatherers)
    }

    fn take_on_topic(
        &self,
        consumer: &Arc<BaseConsumer<Events>>,
        runtime: &Handle,
        assigned: &[(String, i32)],
        sink_logs: Vec<Option<Arc<CommitLog>>>,
    ) -> Result<Vec<Gatherer>> {
        let away = |error: KafkaError| Error::Outage(format!("Kafka did not say where to resume: {error}"));
        let committed = consumer.committed_offsets(list(assigned), TIMEOUT).map_err(away)?;
        let keys: Vec<String> =
            assigned.iter().map(|(topic, index)| Partition::Topic(topic.clone(), *index).key()).collect();
        let mut takeover = runtime.block_on(Takeover::claim(sink_logs, &keys))?;
        let (mut gatherers, mut witness) = (Vec::new(), None);
        for (number, key @ (topic, index)) in assigned.iter().enumerate() {
            let (oldest, end) = consumer.fetch_watermarks(topic, *index, TIMEOUT).map_err(away)?;
            let id = self.topic_ids.lock().get(topic).cloned();
            let log = Log {
                partition: Partition::Topic(topic.clone(), *index),
                id,
                oldest: oldest.max(0) as u64,
                end: end.max(0) as u64,
            };
            let rewinds = self.rewind.lock().contains(key);
            let entry = committed.find_partition(topic, *index);
            entry.as_ref().map(|entry| entry.error()).transpose().map_err(away)?;
            let of_group =
                entry.filter(|_| !rewinds).and_then(|entry| read_commit(entry.offset(), entry.metadata()));
            let was_there = self.oldest.get(&keys[number]).is_some_and(|first| first.identity == log.id);
            let group_start = || match &of_group {
                Some(position) => self.check_against(&log, position),
                // A partition that was added, or created again, during the run is new from its first record.
                None if self.spec.start_at_latest && !rewinds && was_there => {
                    Ok(self.ends.get(key).map_or(log.oldest, |&end| end.max(log.oldest)))
                }
                None => Ok(log.oldest),
            };
            let locate = |own: Option<&Position>| {
                let offset = own.map_or_else(group_start, |position| self.check_against(&log, position))?;
                let unchanged = own.filter(|own| own.offset == offset && own.is_akin(&log.id)).cloned();
                Ok(unchanged.unwrap_or_else(|| Position::in_log(offset, log.id.clone())))
            };
            let of_group = of_group.as_ref().map(|position| position.offset);
            let Resumed { held, floor } = takeover.resume(
                number,
                Found { partition: &log.partition, oldest: log.oldest, of_group },
                locate,
            )?;
            let end = self.reading.until_end.then(|| self.ends.get(key).map_or(0, |&end| end.min(log.end)));
            let witness = log.id.clone().map(|id| {
                let make = || {
                    Arc::new(TopicWitness { consumer: Arc::downgrade(consumer), topic: topic.clone(), id })
                        as _
                };
                Arc::clone(witness.get_or_insert_with(make))
            });
            let lease = Lease::new(log.partition, held, witness);
            gatherers.push(Gatherer::new(key.clone(), floor, lease, log.id, end));
        }
        runtime.block_on(takeover.finish())?;
        Ok(gatherers)
    }

    /// The offset to resume at, provided that the log still has the records from there on.
    fn check_against(&self, log: &Log, position: &Position) -> Result<u64> {
        let (offset, Log { oldest, end, .. }) = (position.offset, log);
        let gap = if !position.is_akin(&log.id) {
            format!("the topic was deleted and created again; the old one was read up to offset {offset}")
        } else if offset < *oldest {
            format!("offsets {offset} to {} were deleted before they were read", oldest - 1)
        } else if offset > *end {
            format!(
                "the position is {offset}, but the log now ends at {end}; it was cut back or created again"
            )
        } else {
            return Ok(offset);
        };
        self.accept_gap(format!("{}: {gap}", log.partition)).map(|()| *oldest)
    }

    /// Whether the topic that the partition was assigned from is known to be gone.
    pub(super) fn has_lost(&self, gatherer: &Gatherer) -> bool {
        gatherer.topic_id.as_ref().is_some_and(|id| self.topic_ids.lock().get(&gatherer.key.0) != Some(id))
    }

    pub(super) fn accept_gap(&self, gap: String) -> Result<()> {
        if !self.spec.resume_after_gap {
            return Err(Error::Damaged(format!(
                "{gap}. To go on at the oldest record, set `on_gap: resume` on the source"
            )));
        }
        tracing::warn!("{gap}; going on at the oldest record");
        Ok(())
    }
}

pub(super) fn read_commit(offset: Offset, note: &str) -> Option<Position> {
    let Offset::Offset(offset) = offset else { return None };
    // Other tools commit without a note, or with their own.
    let identity = serde_json::from_str::<CommitNote>(note).ok().and_then(|note| note.topic_id);
    Some(Position::in_log(offset.try_into().ok()?, identity))
}
