//! A Kafka consumer group's offsets, read and moved without joining it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use tokio::task::spawn_blocking;

use super::KafkaSource;
use super::assignment::{CommitNote, read_commit};
use super::client::TIMEOUT;
use super::events::{Events, list};
use super::survey::matching;
use super::topic_id::topic_ids;
use crate::flow::{Group, Partition, Standing};
use crate::spec::KafkaSourceSpec;
use crate::{Error, Result};

pub struct KafkaGroup(Arc<Client>);

struct Client {
    spec: KafkaSourceSpec,
    consumer: BaseConsumer<Events>,
}

impl KafkaGroup {
    pub fn new(spec: &KafkaSourceSpec) -> Result<Self> {
        Ok(Self(Arc::new(Client { spec: spec.clone(), consumer: KafkaSource::consumer(spec)? })))
    }

    async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&Client) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let client = self.0.clone();
        spawn_blocking(move || ask(&client)).await?
    }
}

#[async_trait]
impl Group for KafkaGroup {
    async fn survey(&self) -> Result<Vec<Standing>> {
        self.ask(|client| {
            let topics = client.topics()?.into_iter().map(|topic| client.survey(&topic));
            Ok(topics.collect::<Result<Vec<_>>>()?.concat())
        })
        .await
    }

    async fn members(&self) -> Result<usize> {
        self.ask(|Client { spec, consumer }| {
            let list = consumer.fetch_group_list(Some(&spec.group), TIMEOUT);
            let list = list.map_err(failed("say who is in the group"))?;
            Ok(list.groups().iter().map(|group| group.members().len()).sum())
        })
        .await
    }

    async fn offset_at(&self, standing: &Standing, time: SystemTime) -> Result<Option<u64>> {
        let (topic, index) = key(&standing.partition)?;
        let millis =
            time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos().div_ceil(1_000_000);
        self.ask(move |client| {
            let search = || {
                let mut times = TopicPartitionList::new();
                times.add_partition_offset(
                    &topic,
                    index,
                    Offset::Offset(millis.try_into().unwrap_or(i64::MAX)),
                )?;
                let found = client.consumer.offsets_for_times(times, TIMEOUT)?;
                found
                    .find_partition(&topic, index)
                    .map(|entry| entry.error().map(|()| entry.offset()))
                    .transpose()
            };
            match search().map_err(failed("find the offset of that time"))? {
                Some(Offset::Offset(offset)) => Ok(offset.try_into().ok()),
                Some(Offset::End) => Ok(None),
                _ => Err(Error::Kafka(format!("Kafka gave no offset for that time in topic {topic}"))),
            }
        })
        .await
    }

    async fn store(&self, offsets: &[(Standing, u64)]) -> Result<()> {
        let mut commit = TopicPartitionList::new();
        for (standing, offset) in offsets {
            let (topic, index) = key(&standing.partition)?;
            let mut entry = commit.add_partition(&topic, index);
            entry.set_offset(Offset::Offset(*offset as i64)).map_err(failed("take that offset"))?;
            let note = CommitNote { version: 1, topic_id: standing.identity.clone() };
            entry.set_metadata(serde_json::to_string(&note).unwrap_or_default());
        }
        // The brokers take a commit from outside only while the group is empty.
        self.ask(move |client| {
            client.consumer.commit(&commit, CommitMode::Sync).map_err(failed("take the new offsets"))
        })
        .await
    }
}

impl Client {
    fn listen(&self) {
        while self.consumer.poll(Duration::from_millis(10)).is_some() {}
    }

    fn topics(&self) -> Result<Vec<String>> {
        let Self { spec, consumer } = self;
        if spec.topic_pattern.is_none() {
            return Ok(spec.topics.clone());
        }
        let complaints = &consumer.context().complaints;
        matching(spec, &complaints.metadata(consumer.client(), &spec.cluster, None, &|| self.listen())?)
    }

    fn survey(&self, topic: &str) -> Result<Vec<Standing>> {
        let Self { spec, consumer } = self;
        let complaints = &consumer.context().complaints;
        let count = complaints.partitions(consumer.client(), &spec.cluster, topic, || self.listen())?;
        let identity = topic_ids(consumer.client(), &[topic.to_owned()], TIMEOUT).remove(topic);
        let keys: Vec<_> = (0..count).map(|index| (topic.to_owned(), index)).collect();
        let survey = || {
            let committed = consumer.committed_offsets(list(&keys), TIMEOUT)?;
            let mut standings = Vec::new();
            for entry in committed.elements() {
                entry.error()?;
                let (oldest, end) = consumer.fetch_watermarks(topic, entry.partition(), TIMEOUT)?;
                standings.push(Standing {
                    partition: Partition::Topic(topic.to_owned(), entry.partition()),
                    identity: identity.clone(),
                    oldest: oldest.max(0) as u64,
                    end: end.max(0) as u64,
                    stored: read_commit(entry.offset(), entry.metadata()),
                });
            }
            Ok(standings)
        };
        survey().map_err(failed("give the group's offsets"))
    }
}

fn key(partition: &Partition) -> Result<(String, i32)> {
    match partition {
        Partition::Topic(topic, index) => Ok((topic.clone(), *index)),
        other => Err(Error::Internal(format!("{other} is not in Kafka"))),
    }
}

fn failed(action: &str) -> impl FnOnce(KafkaError) -> Error {
    move |error| Error::Kafka(format!("Kafka did not {action}: {error}"))
}
