//! The compacted topic that holds a sink's positions. Every call blocks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::spec::Cluster;
use crate::transport::kafka::client::{self, TIMEOUT};
use crate::transport::kafka::complaints::Complaints;
use crate::transport::kafka::confined;
use crate::transport::kafka::events::Events;
use crate::{Error, Result};

/// How long an open transaction is waited for. A commit takes milliseconds.
const PATIENCE: Duration = Duration::from_secs(3);
/// Compaction drops a deletion after a day, so a reader that has rested for long starts over.
const MAX_REST: Duration = Duration::from_secs(3600);
/// The newest segment is never compacted, and each start reads it.
const SEGMENT_BYTES: &str = "4194304";

pub struct PositionsTopic {
    cluster: Cluster,
    name: String,
    is_checked: bool,
    reader: Option<Reader>,
}

struct Reader {
    committed: BaseConsumer<Events>,
    /// Only such a client is told where the topic really ends.
    uncommitted: BaseConsumer<Events>,
    entries: BTreeMap<String, Vec<u8>>,
    next: i64,
    used: Instant,
}

impl PositionsTopic {
    pub fn new(cluster: Cluster, name: String) -> Self {
        Self { cluster, name, is_checked: false, reader: None }
    }

    /// Creates it if it is missing, and refuses one that would drop old positions.
    pub fn create(&mut self) -> Result<()> {
        if self.is_checked {
            return Ok(());
        }
        let (name, options) =
            (&self.name, AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT)));
        let admin = confined::create(
            &self.cluster,
            &client::configure(&self.cluster, &[])?,
            AdminClient::<Complaints>::inner,
        )?;
        let away = |error: KafkaError| {
            Error::Outage(format!("Kafka did not create or describe the topic {name}: {error}"))
        };
        let advice = "create it with `cleanup.policy=compact`, or name such a topic in `positions_topic`";
        if self.reader.as_ref().is_none_or(|reader| reader.next == 0) {
            let topic = NewTopic::new(name, 1, TopicReplication::Fixed(-1))
                .set("cleanup.policy", "compact")
                .set("segment.bytes", SEGMENT_BYTES);
            match block_on(admin.create_topics([&topic], &options)).map_err(away)?.pop() {
                Some(Err((_, Code::TopicAlreadyExists))) | Some(Ok(_)) | None => {}
                Some(Err(_))
                    if admin
                        .inner()
                        .fetch_metadata(Some(name), TIMEOUT)
                        .is_ok_and(|found| is_there(&found)) => {}
                Some(Err((
                    _,
                    code @ (Code::RequestTimedOut | Code::NotController | Code::ThrottlingQuotaExceeded),
                ))) => {
                    return Err(away(KafkaError::AdminOp(code)));
                }
                Some(Err((_, code))) => {
                    return Err(Error::Kafka(format!(
                        "Kafka does not create the topic {name}: {code}; {advice}"
                    )));
                }
            }
        }
        // A client that may not see the topic's settings is taken at its word.
        let described = block_on(admin.describe_configs([&ResourceSpecifier::Topic(name)], &options))
            .map_err(away)?
            .pop();
        let policy =
            described.and_then(Result::ok).and_then(|settings| settings.get("cleanup.policy")?.value.clone());
        if policy.is_some_and(|policy| policy != "compact") {
            return Err(Error::Kafka(format!("the topic {name} would delete old positions; {advice}")));
        }
        self.is_checked = true;
        Ok(())
    }

    /// Whether it has reached the end, and the last value of each key. A topic that does not exist is empty.
    pub fn read(&mut self) -> Result<(bool, BTreeMap<String, Vec<u8>>)> {
        let mut reader = match self.reader.take().filter(|reader| reader.used.elapsed() < MAX_REST) {
            Some(reader) => reader,
            None => Reader::new(&self.cluster)?,
        };
        // After a failure the topic may have to be created again.
        let is_whole = reader
            .catch_up(&self.cluster, &self.name, self.is_checked)
            .inspect_err(|_| self.is_checked = false)?;
        Ok((is_whole, self.reader.insert(Reader { used: Instant::now(), ..reader }).entries.clone()))
    }
}

fn is_there(metadata: &rdkafka::metadata::Metadata) -> bool {
    metadata.topics().iter().any(|topic| !topic.partitions().is_empty())
}

impl Reader {
    fn new(cluster: &Cluster) -> Result<Self> {
        let consumer = |isolation| {
            // It joins no group, but the library asks for a name.
            let mut config = client::configure(cluster, &[("group.id", "cofferdam")])?;
            config
                .set("enable.auto.commit", "false")
                .set("auto.offset.reset", "earliest")
                .set("allow.auto.create.topics", "false");
            config.set("isolation.level", isolation).set("fetch.wait.max.ms", "10");
            confined::create(cluster, &config, BaseConsumer::client)
        };
        let (committed, uncommitted) = (consumer("read_committed")?, consumer("read_uncommitted")?);
        Ok(Self { committed, uncommitted, entries: BTreeMap::new(), next: 0, used: Instant::now() })
    }

    fn end(&self, cluster: &Cluster, topic: &str, must_exist: bool) -> Result<i64> {
        let (client, listen) =
            (&self.uncommitted, || while self.uncommitted.poll(Duration::ZERO).is_some() {});
        listen();
        if self.next == 0 && !must_exist {
            let metadata =
                client.context().complaints.metadata(client.client(), cluster, Some(topic), &listen)?;
            match metadata.topics().first().and_then(|found| found.error()).map(Code::from) {
                Some(Code::UnknownTopicOrPartition) => return Ok(0),
                Some(code @ Code::TopicAuthorizationFailed) => {
                    return Err(Error::Kafka(format!("Kafka refuses the topic {topic}: {code}")));
                }
                _ => {}
            }
        }
        Ok(client.fetch_watermarks(topic, 0, TIMEOUT).map_err(away(topic))?.1)
    }

    fn catch_up(&mut self, cluster: &Cluster, topic: &str, must_exist: bool) -> Result<bool> {
        let end = self.end(cluster, topic, must_exist)?;
        if end < self.next {
            (self.next, self.entries) = Default::default();
        }
        if end == self.next {
            return Ok(true);
        }
        let mut start = TopicPartitionList::new();
        let offset = if self.next == 0 { Offset::Beginning } else { Offset::Offset(self.next) };
        start
            .add_partition_offset(topic, 0, offset)
            .and_then(|()| self.committed.assign(&start))
            .map_err(away(topic))?;
        let mut moved = Instant::now();
        while self.next < end && moved.elapsed() < PATIENCE {
            let before = self.next;
            match self.committed.poll(Duration::from_millis(5)) {
                Some(Ok(message)) => {
                    let key = String::from_utf8_lossy(message.key().unwrap_or_default()).into_owned();
                    match message.payload() {
                        Some(value) => self.entries.insert(key, value.to_vec()),
                        None => self.entries.remove(&key),
                    };
                    self.next = message.offset() + 1;
                }
                Some(Err(error)) if error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed) => {
                    return Err(Error::Kafka(format!("Kafka refuses the topic {topic}: {error}")));
                }
                // The position also counts markers, and the messages of aborted transactions.
                _ => {
                    let position = self
                        .committed
                        .position()
                        .ok()
                        .and_then(|all| all.find_partition(topic, 0)?.offset().to_raw());
                    self.next = self.next.max(position.unwrap_or(0));
                }
            }
            moved = if self.next > before { Instant::now() } else { moved };
        }
        self.committed.unassign().map_err(away(topic))?;
        Ok(self.next >= end)
    }
}

fn away(topic: &str) -> impl FnOnce(KafkaError) -> Error {
    move |error| Error::Outage(format!("Kafka did not give the positions in topic {topic}: {error}"))
}
