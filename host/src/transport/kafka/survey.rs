//! Asks the brokers what has changed: which topics there are, their ids, and where partitions end.

use std::collections::HashMap;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;

use super::events::{Events, list};
use super::topic_id::{CHECK_TIMEOUT, topic_ids};
use crate::flow::now_millis;
use crate::spec::{KafkaSourceSpec, MAX_TOPICS};
use crate::{Error, Result};

pub struct Survey {
    /// Those that the source should read now.
    pub topics: Vec<String>,
    /// Without the topics that the brokers did not answer for.
    pub ids: HashMap<String, String>,
    pub ends: HashMap<(String, i32), u64>,
    /// In milliseconds since 1970.
    pub began: i64,
}

impl Survey {
    /// Blocks, for as long as a fetch that is waiting for messages takes, so it needs a thread of its own.
    /// With `pattern`, it looks for topics that have come or gone.
    pub fn take(
        consumer: &BaseConsumer<Events>,
        mut topics: Vec<String>,
        pattern: Option<&KafkaSourceSpec>,
        assigned: &[(String, i32)],
    ) -> Result<Self> {
        let began = now_millis();
        if let Some(spec) = pattern
            && let Ok(metadata) = consumer.fetch_metadata(None, CHECK_TIMEOUT)
        {
            topics = matching(spec, &metadata)?;
        }
        let mut partitions = list(assigned);
        let asked = partitions.set_all_offsets(Offset::End).ok().filter(|()| !assigned.is_empty());
        let found = asked.and_then(|()| consumer.offsets_for_times(partitions, CHECK_TIMEOUT).ok());
        let ends = found.iter().flat_map(|found| found.elements()).filter_map(|entry| match entry.offset() {
            Offset::Offset(end) => Some(((entry.topic().to_owned(), entry.partition()), end as u64)),
            _ => None,
        });
        Ok(Self {
            ends: ends.collect(),
            ids: topic_ids(consumer.client(), &topics, CHECK_TIMEOUT),
            topics,
            began,
        })
    }
}

/// The listed topics, and those that the pattern matches, in order.
pub fn matching(spec: &KafkaSourceSpec, all: &Metadata) -> Result<Vec<String>> {
    let names = all.topics().iter().map(|topic| topic.name()).filter(|name| spec.reads(name));
    let mut topics: Vec<String> = names.map(str::to_owned).chain(spec.topics.clone()).collect();
    topics.sort();
    topics.dedup();
    match topics.len() {
        ..=MAX_TOPICS => Ok(topics),
        count => Err(Error::Refused(format!(
            "`topic_pattern` matches {count} topics, and a pipeline may read {MAX_TOPICS}; split it in several"
        ))),
    }
}
