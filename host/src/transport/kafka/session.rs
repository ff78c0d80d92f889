//! One membership of a consumer group, driven by a thread of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::KafkaSource;
use super::assignment::CommitNote;
use super::backlog::Backlog;
use super::complaints::Complaints;
use super::events::{Events, Rebalance, decline, list};
use super::gather::Gatherer;
use super::survey::Survey;
use super::topic_id::{CHECK_TIMEOUT, topic_ids};
use crate::flow::Feed;
use crate::retry::Backoff;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(100);
/// A tenant's source is one of hundreds, whose idle polls add up. A message ends the wait at once.
const TENANTS_POLL: Duration = Duration::from_secs(1);
/// It waits this many times as long once no message has come since the last survey. A message ends the wait at once.
const TENANTS_REST: u32 = 3;
/// How long a message may wait for its batch to fill while others keep arriving.
const LINGER: Duration = Duration::from_millis(20);
/// Those after the first are not waited for, so the clock need not be read for each.
const MESSAGES_A_LOOK: u32 = 64;
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
/// While nothing comes. The first message brings the next survey forward.
const TENANTS_IDLE_SURVEY_INTERVAL: Duration = Duration::from_secs(20);
/// How long the group is kept waiting for the sinks to finish a revoked partition's records.
const REVOKE_WAIT: Duration = Duration::from_secs(30);
/// The same where one topic may be paused for long, and must not hold up the others.
const BRIEF_REVOKE_WAIT: Duration = Duration::from_secs(5);

pub struct Session {
    consumer: Arc<BaseConsumer<Events>>,
    runtime: Handle,
    /// `None` until the group has first given this member its share, and while it is dealing again.
    gatherers: Option<Vec<Gatherer>>,
    /// Where the partitions ended at the last survey.
    ends: HashMap<(String, i32), u64>,
    survey: Option<JoinHandle<Result<Survey>>>,
    outage: Option<Backoff>,
    idle_wait: Duration,
    idle_survey_interval: Duration,
    /// Since the last survey began.
    has_read: bool,
}

impl Session {
    pub fn join(source: &KafkaSource, runtime: Handle) -> Result<Self> {
        let consumer = Arc::new(KafkaSource::consumer(&source.spec)?);
        consumer.context().complaints.speak_up();
        let mut session = Self {
            consumer,
            runtime,
            gatherers: None,
            ends: source.ends.clone(),
            survey: None,
            outage: None,
            idle_wait: crate::tenancy::current().map_or(POLL, |_| TENANTS_POLL),
            idle_survey_interval: crate::tenancy::current()
                .map_or(SURVEY_INTERVAL, |_| TENANTS_IDLE_SURVEY_INTERVAL),
            has_read: true,
        };
        if source.reading.look_only {
            *session.consumer.context().rebalance.lock() =
                Some(Rebalance::Assign(source.ends.keys().cloned().collect()));
        } else {
            session.subscribe(&source.topics.lock())?;
        }
        Ok(session)
    }

    fn subscribe(&mut self, topics: &[String]) -> Result<()> {
        if topics.is_empty() {
            self.consumer.unsubscribe();
            self.gatherers.get_or_insert_default();
            return Ok(());
        }
        self.consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>()).map_err(failed)
    }

    /// True at the end that `--until-end` asks for, false if the feed stopped first.
    pub fn run(&mut self, source: &KafkaSource, feed: Feed) -> Result<bool> {
        let (mut committed_at, mut surveyed_at) = (Instant::now(), Instant::now());
        let mut backlog = Backlog::new(feed, self.runtime.clone());
        while !backlog.feed.stop.is_cancelled() {
            let rebalance = self.consumer.context().rebalance.lock().take();
            match rebalance {
                Some(Rebalance::Assign(keys)) => self.assign(source, &backlog, keys)?,
                Some(Rebalance::Revoke(keys)) => self.revoke(source, &mut backlog, keys)?,
                None => {}
            }
            if backlog.hand_over() {
                self.pause_and_resume(&backlog)?;
            }
            let at_end = self.gatherers.as_ref().is_some_and(|all| all.iter().all(Gatherer::is_at_end));
            if source.reading.until_end && at_end && backlog.is_empty() {
                return self.check_topics(source).map(|()| true);
            }
            self.gather(source, &mut backlog)?;
            if committed_at.elapsed() >= COMMIT_INTERVAL {
                committed_at = Instant::now();
                self.commit_or_warn(source, CommitMode::Async);
                self.report_lag(source);
            }
            let is_idle = !self.has_read && backlog.is_empty();
            let survey_interval = if is_idle { self.idle_survey_interval } else { SURVEY_INTERVAL };
            if let Some(thread) = self.survey.take_if(|thread| thread.is_finished()) {
                let survey =
                    thread.join().map_err(|_| Error::Internal("the survey of Kafka failed".into()))?;
                self.follow(source, survey?)?;
                surveyed_at = Instant::now();
            } else if self.survey.is_none() && surveyed_at.elapsed() >= survey_interval {
                self.has_read = false;
                self.begin_survey(source)?;
            }
        }
        Ok(false)
    }

    /// Polls until a batch is full, the messages run out, or the first has waited long enough.
    fn gather(&mut self, source: &KafkaSource, backlog: &mut Backlog) -> Result<()> {
        let gatherers = self.gatherers.as_deref_mut().unwrap_or_default();
        let (mut first_at, mut latest, mut caught_up) = (None, 0, false);
        let (mut count, mut bytes) = (0, 0);
        let is_idle = backlog.is_empty() && !source.reading.until_end && !gatherers.is_empty();
        let patience = match is_idle {
            true if self.idle_wait == TENANTS_POLL && !self.has_read => TENANTS_REST * TENANTS_POLL,
            true => self.idle_wait,
            false => POLL,
        };
        loop {
            let wait =
                if first_at.is_some() || backlog.is_wholly_paused() { Duration::ZERO } else { patience };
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
            self.has_read = true;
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
            (count, bytes) = (count + 1, bytes + message.payload_len() + message.key_len());
            if gatherer.is_at_end() {
                self.consumer.pause(&list([&gatherer.key])).map_err(failed)?;
            }
            let began = first_at.get_or_insert_with(Instant::now);
            if gatherer.is_full() || (count % MESSAGES_A_LOOK == 0 && began.elapsed() > LINGER) {
                break;
            }
        }
        source.tally.bytes_read.add(bytes);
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
        gatherers.iter_mut().filter_map(Gatherer::seal).for_each(|unit| backlog.push(unit));
        Ok(())
    }

    /// Partitions are paused for as long as the pipeline has no room for their batches.
    fn pause_and_resume(&mut self, backlog: &Backlog) -> Result<()> {
        for gatherer in self.gatherers.iter_mut().flatten() {
            let paused = gatherer.is_at_end() || backlog.is_paused(&gatherer.key.0);
            // Either call drops what was fetched ahead, so it is made only on a change.
            if gatherer.paused.replace(paused) != Some(paused) {
                let partition = list([&gatherer.key]);
                if paused { self.consumer.pause(&partition) } else { self.consumer.resume(&partition) }
                    .map_err(failed)?;
            }
        }
        Ok(())
    }

    fn assign(&mut self, source: &KafkaSource, backlog: &Backlog, keys: Vec<(String, i32)>) -> Result<()> {
        let taken =
            self.check_topics(source).and_then(|()| source.take_on(&self.consumer, &self.runtime, &keys));
        let mut added = taken.inspect_err(|_| decline(&self.consumer, Rebalance::Assign(keys.clone())))?;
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
        for gatherer in &mut added {
            gatherer.tenure = Some(backlog.feed.announce(&gatherer.lease, gatherer.topic_id.clone()));
        }
        self.gatherers.get_or_insert_default().extend(added);
        // A partition stays paused from one assignment to the next.
        self.pause_and_resume(backlog)?;
        // Without its start in the group, a run that is killed early would begin anew at a later `latest`.
        self.commit(source, CommitMode::Sync)
            .map_err(|error| Error::Outage(format!("Kafka did not store where the group starts: {error}")))?;
        source.rewind.lock().retain(|key| !keys.contains(key));
        Ok(())
    }

    /// Has the sinks finish the partitions' records, commits them, and lets the partitions go.
    fn revoke(
        &mut self,
        source: &KafkaSource,
        backlog: &mut Backlog,
        keys: Vec<(String, i32)>,
    ) -> Result<()> {
        let leaving = |gatherer: &Gatherer| keys.contains(&gatherer.key);
        let leases: Vec<_> = self
            .gatherers
            .iter()
            .flatten()
            .filter(|gatherer| leaving(gatherer))
            .map(|gatherer| gatherer.lease.clone())
            .collect();
        leases.iter().for_each(|lease| backlog.forget(&lease.partition));
        // Late writes only repeat records, except in a sink that stores positions.
        let (feed, may_outlast) = (&backlog.feed, backlog.feed.is_per_topic() && !source.sink_logs.any());
        let deadline = Instant::now() + if may_outlast { BRIEF_REVOKE_WAIT } else { REVOKE_WAIT };
        let settled = || leases.iter().all(|lease| lease.is_settled());
        backlog.flush(deadline);
        while !settled() && Instant::now() < deadline && !feed.stop.is_cancelled() {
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
        match settled() || may_outlast {
            true => Ok(()),
            false => Err(Error::Superseded(
                "the group took back partitions whose records the sinks had not finished".into(),
            )),
        }
    }

    fn begin_survey(&mut self, source: &KafkaSource) -> Result<()> {
        let (consumer, topics) = (self.consumer.clone(), source.topics.lock().clone());
        let pattern =
            (source.spec.topic_pattern.is_some() && !source.reading.until_end).then(|| source.spec.clone());
        let assigned: Vec<_> = self.gatherers.iter().flatten().map(|gatherer| gatherer.key.clone()).collect();
        let survey = move || Survey::take(&consumer, topics, pattern.as_ref(), &assigned);
        let thread = std::thread::Builder::new().name("kafka-survey".into()).spawn(survey);
        self.survey = Some(thread.map_err(|source| Error::Io { action: "start a thread".into(), source })?);
        Ok(())
    }

    fn follow(&mut self, source: &KafkaSource, Survey { topics, ids, ends, began }: Survey) -> Result<()> {
        source.note_ends(&ends, began);
        self.ends.extend(ends);
        let before = std::mem::replace(&mut *source.topics.lock(), topics.clone());
        if before != topics {
            for topic in before.iter().filter(|topic| !topics.contains(topic)) {
                tracing::warn!("topic {topic} was deleted, with any records that were not yet read");
                source.topic_ids.lock().remove(topic);
            }
            for topic in topics.iter().filter(|topic| !before.contains(topic)) {
                tracing::info!("found the new topic {topic}");
            }
            self.subscribe(&topics)?;
        }
        self.compare_ids(source, ids)?;
        // Had the group not yet taken the old partitions back, they would go on at the old topic's offsets.
        let outlived = |gatherer: &&Gatherer| {
            source.has_lost(gatherer) && source.topic_ids.lock().contains_key(&gatherer.key.0)
        };
        match self.gatherers.iter().flatten().find(outlived) {
            Some(gatherer) => Err(Error::Superseded(format!("topic {} is a new one", gatherer.key.0))),
            None => Ok(()),
        }
    }

    fn report_lag(&self, source: &KafkaSource) {
        let lag = |gatherer: &Gatherer| {
            let position =
                gatherer.lease.position().map_or(gatherer.lease.start(), |position| position.offset);
            let end = self.ends.get(&gatherer.key).copied().unwrap_or(0).max(gatherer.next);
            (gatherer.lease.partition.clone(), end.saturating_sub(position))
        };
        *source.tally.lag.lock() = self.gatherers.iter().flatten().map(lag).collect();
    }

    fn check_topics(&mut self, source: &KafkaSource) -> Result<()> {
        let known: Vec<String> = source.topic_ids.lock().keys().cloned().collect();
        self.compare_ids(source, topic_ids(self.consumer.client(), &known, CHECK_TIMEOUT))
    }

    /// Notices a topic that was created again under its name, and brokers that have been away too long.
    fn compare_ids(&mut self, source: &KafkaSource, mut live: HashMap<String, String>) -> Result<()> {
        let known = source.topic_ids.lock().clone();
        let unknown = live.iter().filter(|(topic, _)| !known.contains_key(*topic));
        source.topic_ids.lock().extend(unknown.map(|(topic, id)| (topic.clone(), id.clone())));
        let mut silent = None;
        for (topic, old_id) in known {
            let Some(id) = live.remove(&topic) else {
                silent = Some(topic);
                continue;
            };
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
        let Some(topic) = silent else {
            self.outage = None;
            return Ok(());
        };
        let complaint = self.consumer.context().complaints.last();
        let outage = Error::Outage(format!("Kafka does not answer for topic {topic}: {complaint}"));
        self.outage.get_or_insert_with(|| source.reading.retry.backoff()).check(&outage)
    }

    fn commit(&mut self, source: &KafkaSource, mode: CommitMode) -> KafkaResult<()> {
        let all = matches!(mode, CommitMode::Sync)
            | self.consumer.context().commit_failed.swap(false, Ordering::Relaxed);
        let mut offsets = TopicPartitionList::new();
        // A commit names its topic, so a deleted topic's offset could land on its successor.
        for gatherer in self.gatherers.iter_mut().flatten().filter(|gatherer| !source.has_lost(gatherer)) {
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
        self.survey.take().map(JoinHandle::join);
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
