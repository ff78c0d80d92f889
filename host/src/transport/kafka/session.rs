//! One membership of a consumer group, driven by a thread of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::KafkaSource;
use super::assignment::CommitNote;
use super::client::Complaints;
use super::events::{Events, Rebalance, decline, list};
use super::gather::Gatherer;
use super::topic_id::{CHECK_TIMEOUT, topic_id};
use crate::flow::{Feed, Item, Unit};
use crate::retry::Backoff;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(100);
/// How long a message may wait for its batch to fill while others keep arriving.
const LINGER: Duration = Duration::from_millis(20);
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Held up for this long, the source pauses its partitions, and polls on to stay in the group.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// How long the group is kept waiting for the sinks to finish a revoked partition's records.
const REVOKE_WAIT: Duration = Duration::from_secs(30);

pub struct Session {
    consumer: Arc<BaseConsumer<Events>>,
    runtime: Handle,
    /// `None` until the group has first given this member its share, and while it is dealing again.
    gatherers: Option<Vec<Gatherer>>,
    /// Batches that the pipeline has no room for yet. They are not in any ledger.
    sealed: VecDeque<Unit>,
    paused: bool,
    outage: Option<Backoff>,
}

impl Session {
    pub fn join(source: &KafkaSource, runtime: Handle) -> Result<Self> {
        let consumer = Arc::new(KafkaSource::consumer(&source.spec)?);
        consumer.context().complaints.speak_up();
        if source.reading.look_only {
            *consumer.context().rebalance.lock() =
                Some(Rebalance::Assign(source.ends.keys().cloned().collect()));
        } else {
            consumer
                .subscribe(&source.spec.topics.iter().map(String::as_str).collect::<Vec<_>>())
                .map_err(failed)?;
        }
        Ok(Self { consumer, runtime, gatherers: None, sealed: VecDeque::new(), paused: false, outage: None })
    }

    /// True at the end that `--until-end` asks for, false if the feed stopped first.
    pub fn run(&mut self, source: &KafkaSource, feed: &Feed) -> Result<bool> {
        let (mut committed_at, mut checked_at) = (Instant::now(), Instant::now());
        while !feed.stop.is_cancelled() {
            let rebalance = self.consumer.context().rebalance.lock().take();
            match rebalance {
                Some(Rebalance::Assign(keys)) => self.assign(source, keys)?,
                Some(Rebalance::Revoke(keys)) => self.revoke(source, feed, keys)?,
                None => {}
            }
            self.hand_over(feed)?;
            let at_end = self.gatherers.as_ref().is_some_and(|all| all.iter().all(Gatherer::is_at_end));
            if source.reading.until_end && at_end && self.sealed.is_empty() {
                return self.check_topics(source).map(|()| true);
            }
            self.gather(source)?;
            if committed_at.elapsed() >= COMMIT_INTERVAL {
                committed_at = Instant::now();
                self.commit_or_warn(source, CommitMode::Async);
            }
            if checked_at.elapsed() >= TOPIC_CHECK_INTERVAL {
                self.check_topics(source)?;
                checked_at = Instant::now();
            }
        }
        Ok(false)
    }

    /// Polls until a batch is full, the messages run out, or the first has waited long enough.
    fn gather(&mut self, source: &KafkaSource) -> Result<()> {
        let gatherers = self.gatherers.as_deref_mut().unwrap_or_default();
        let (mut first_at, mut latest, mut caught_up) = (None, 0, false);
        loop {
            let wait = if first_at.is_some() || self.paused { Duration::ZERO } else { POLL };
            let message = match self.consumer.poll(wait) {
                Some(Ok(message)) => message,
                Some(Err(KafkaError::PartitionEOF(index))) => {
                    // The event does not name its topic, so it tells nothing if two could be meant.
                    let mut candidates = gatherers.iter_mut().filter(|gatherer| gatherer.key.1 == index);
                    if let (Some(only), None) = (candidates.next(), candidates.next()) {
                        only.pass_to_end();
                    }
                    caught_up = true;
                    break;
                }
                Some(Err(error)) => {
                    judge(&error, &self.consumer.context().complaints)?;
                    break;
                }
                None => {
                    caught_up = first_at.is_none();
                    break;
                }
            };
            let is_its = |gatherer: &Gatherer| {
                gatherer.key.1 == message.partition() && gatherer.key.0 == message.topic()
            };
            if !gatherers.get(latest).is_some_and(is_its) {
                // A message of a partition that was given up will be read by its next owner.
                let Some(found) = gatherers.iter().position(is_its) else { continue };
                latest = found;
            }
            let gatherer = &mut gatherers[latest];
            if !gatherer.push(&message) {
                return Err(Error::Superseded(format!(
                    "{} went back to offset {}",
                    gatherer.lease.partition,
                    message.offset()
                )));
            }
            source.tally.bytes_read.add(message.payload_len() + message.key_len());
            if gatherer.is_at_end() {
                self.consumer.pause(&list([&gatherer.key])).map_err(failed)?;
            }
            if gatherer.is_full() || first_at.get_or_insert_with(Instant::now).elapsed() > LINGER {
                break;
            }
        }
        // Positions also count the markers that were consumed without giving a message.
        if caught_up && let Ok(positions) = self.consumer.position() {
            for gatherer in gatherers.iter_mut() {
                if let Some(Offset::Offset(next)) =
                    positions.find_partition(&gatherer.key.0, gatherer.key.1).map(|entry| entry.offset())
                {
                    gatherer.pass_to(next as u64);
                }
            }
        }
        self.sealed.extend(gatherers.iter_mut().filter_map(Gatherer::seal));
        Ok(())
    }

    /// Sends the sealed batches, pausing the partitions for as long as the pipeline has no room.
    fn hand_over(&mut self, feed: &Feed) -> Result<()> {
        while !self.sealed.is_empty() {
            let patience = if self.paused { POLL } else { PAUSE_AFTER };
            let Some(room) = self.wait_for_room(feed, patience) else { break };
            if let Some(unit) = self.sealed.pop_front() {
                room.send(unit.into());
            }
        }
        let held_up = !self.sealed.is_empty();
        if std::mem::replace(&mut self.paused, held_up) != held_up {
            let unfinished = self.gatherers.iter().flatten().filter(|gatherer| !gatherer.is_at_end());
            let partitions = list(unfinished.map(|gatherer| &gatherer.key));
            if held_up { self.consumer.pause(&partitions) } else { self.consumer.resume(&partitions) }
                .map_err(failed)?;
        }
        Ok(())
    }

    fn wait_for_room<'a>(
        &self,
        feed: &'a Feed,
        patience: Duration,
    ) -> Option<tokio::sync::mpsc::Permit<'a, Item>> {
        self.runtime.block_on(async { tokio::time::timeout(patience, feed.room()).await.ok().flatten() })
    }

    fn assign(&mut self, source: &KafkaSource, keys: Vec<(String, i32)>) -> Result<()> {
        let taken =
            self.check_topics(source).and_then(|()| source.take_on(&self.consumer, &self.runtime, &keys));
        let added = taken.inspect_err(|_| decline(&self.consumer, Rebalance::Assign(keys.clone())))?;
        let mut starts = TopicPartitionList::new();
        for Gatherer { key: (topic, index), lease, .. } in &added {
            starts
                .add_partition_offset(topic, *index, Offset::Offset(lease.start() as i64))
                .map_err(failed)?;
        }
        match self.consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => self.consumer.incremental_assign(&starts),
            _ => self.consumer.assign(&starts),
        }
        .map_err(failed)?;
        // A partition stays paused from one assignment to the next.
        if self.paused { self.consumer.pause(&starts) } else { self.consumer.resume(&starts) }
            .map_err(failed)?;
        self.gatherers.get_or_insert_default().extend(added);
        // Without its start in the group, a run that is killed early would begin anew at a later `latest`.
        self.commit(source, CommitMode::Sync)
            .map_err(|error| Error::Outage(format!("Kafka did not store where the group starts: {error}")))?;
        source.rewind.lock().retain(|key| !keys.contains(key));
        Ok(())
    }

    /// Has the sinks finish the partitions' records, commits them, and lets the partitions go.
    fn revoke(&mut self, source: &KafkaSource, feed: &Feed, keys: Vec<(String, i32)>) -> Result<()> {
        let leaving = |gatherer: &Gatherer| keys.contains(&gatherer.key);
        let leases: Vec<_> = self
            .gatherers
            .iter()
            .flatten()
            .filter(|gatherer| leaving(gatherer))
            .map(|gatherer| gatherer.lease.clone())
            .collect();
        self.sealed.retain(|unit| leases.iter().all(|lease| lease.partition != unit.span.lease.partition));
        let (began, settled) = (Instant::now(), || leases.iter().all(|lease| lease.is_settled()));
        if let Some(room) = self.wait_for_room(feed, REVOKE_WAIT) {
            room.send(Item::Flush);
        }
        while !settled() && began.elapsed() < REVOKE_WAIT && !feed.stop.is_cancelled() {
            std::thread::sleep(Duration::from_millis(5));
        }
        if feed.stop.is_cancelled() {
            // The drain is about to finish them, and the last commit needs them to be still this member's.
            *self.consumer.context().rebalance.lock() = Some(Rebalance::Revoke(keys));
            return Ok(());
        }
        self.commit_or_warn(source, CommitMode::Sync);
        self.gatherers.iter_mut().for_each(|all| all.retain(|gatherer| !leaving(gatherer)));
        self.gatherers.take_if(|all| all.is_empty());
        decline(&self.consumer, Rebalance::Revoke(keys));
        match settled() {
            true => Ok(()),
            false => Err(Error::Superseded(
                "the group took back partitions whose records the sinks had not finished".into(),
            )),
        }
    }

    /// Notices a topic that was created again under its name, and brokers that have been away too long.
    fn check_topics(&mut self, source: &KafkaSource) -> Result<()> {
        let known = source.topic_ids.lock().clone();
        for (topic, old_id) in known {
            let Some(id) = topic_id(self.consumer.client(), &topic, CHECK_TIMEOUT) else {
                let complaint = self.consumer.context().complaints.last();
                let outage = Error::Outage(format!("Kafka does not answer for topic {topic}: {complaint}"));
                return self.outage.get_or_insert_with(|| source.reading.retry.backoff()).check(&outage);
            };
            self.outage = None;
            if id != old_id {
                // What was read since then must not be committed under either id.
                self.gatherers = None;
                let gap = format!("topic {topic} was deleted and created again during the run");
                source.accept_gap(gap.clone())?;
                source.rewind.lock().extend(source.ends.keys().filter(|(name, _)| *name == topic).cloned());
                source.topic_ids.lock().insert(topic, id);
                return Err(Error::Superseded(gap));
            }
        }
        Ok(())
    }

    fn commit(&mut self, source: &KafkaSource, mode: CommitMode) -> KafkaResult<()> {
        let all = matches!(mode, CommitMode::Sync)
            | self.consumer.context().commit_failed.swap(false, Ordering::Relaxed);
        let mut offsets = TopicPartitionList::new();
        for gatherer in self.gatherers.iter_mut().flatten() {
            let offset = gatherer.lease.position().map_or(0, |position| position.offset).max(gatherer.floor);
            if gatherer.offered.replace(offset) != Some(offset) || all {
                let mut entry = offsets.add_partition(&gatherer.key.0, gatherer.key.1);
                entry.set_offset(Offset::Offset(offset as i64))?;
                let note = CommitNote { version: 1, topic_id: gatherer.topic_id.clone() };
                entry.set_metadata(serde_json::to_string(&note).unwrap_or_default());
            }
        }
        if offsets.count() == 0 || source.reading.look_only {
            Ok(())
        } else {
            self.consumer.commit(&offsets, mode)
        }
    }

    fn commit_or_warn(&mut self, source: &KafkaSource, mode: CommitMode) {
        if let Err(error) = self.commit(source, mode) {
            self.consumer.context().commit_failed.store(true, Ordering::Relaxed);
            tracing::warn!("Kafka did not take a commit, so some records may be read again: {error}");
        }
    }

    pub fn commit_last(&mut self, source: &KafkaSource) -> Result<()> {
        match self.commit(source, CommitMode::Sync) {
            // The partitions have gone to another member, which reads on from the commit before.
            Err(error) if error.rdkafka_error_code().is_some_and(is_membership) => {
                tracing::warn!("the group changed before the last commit, so some records may be read again");
                Ok(())
            }
            committed => committed.map_err(failed),
        }
    }
}

impl Drop for Session {
    /// The consumer leaves the group as it is dropped, and waits for an answer to each rebalance.
    fn drop(&mut self) {
        self.consumer.context().leaving.store(true, Ordering::Relaxed);
        let unanswered = self.consumer.context().rebalance.lock().take();
        if let Some(rebalance) = unanswered {
            decline(&self.consumer, rebalance);
        }
    }
}

/// librdkafka mends most of what it reports.
fn judge(error: &KafkaError, complaints: &Complaints) -> Result<()> {
    match error {
        // Joining again finds out, and says, which records are gone.
        KafkaError::MessageConsumption(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
            Err(Error::Superseded("a partition no longer has the next record".into()))
        }
        KafkaError::MessageConsumptionFatal(_)
        | KafkaError::MessageConsumption(
            Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::InvalidSessionTimeout
            | Code::InconsistentGroupProtocol | Code::InvalidGroupId
            // librdkafka would go on behind records that it cannot unpack.
            | Code::BadCompression | Code::BadMessage | Code::NotImplemented,
        ) => Err(Error::Kafka(format!("{error}: {}", complaints.last()))),
        _ => Ok(()),
    }
}

fn is_membership(code: Code) -> bool {
    matches!(
        code,
        Code::RebalanceInProgress | Code::UnknownMemberId | Code::IllegalGeneration | Code::AssignmentLost
    )
}

fn failed(error: KafkaError) -> Error {
    Error::Kafka(format!("Kafka: {error}"))
}
