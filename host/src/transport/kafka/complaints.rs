//! What librdkafka complains of, and the first contact with a cluster, whose failure only its complaints explain.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;

use super::client::TIMEOUT;
use super::confined::Context;
use crate::spec::Cluster;
use crate::tenancy::{self, Compartment, Reservation};
use crate::{Error, Result};

const QUIET_BETWEEN_WARNINGS: Duration = Duration::from_secs(5);
/// A topic that the brokers are just creating is unknown for a moment.
const NEW_TOPIC_GRACE: Duration = Duration::from_secs(3);

/// Passes on librdkafka's complaints, which come many times a second in an outage, at a bearable rate.
pub struct Complaints {
    heard: Mutex<Heard>,
    /// Of the thread that made the client.
    compartment: Option<Arc<Compartment>>,
    /// Kept here, since a context lasts as long as its client.
    pub buffers: Mutex<Option<Reservation>>,
}

impl Default for Complaints {
    fn default() -> Self {
        Self { heard: Mutex::default(), compartment: tenancy::current(), buffers: Mutex::default() }
    }
}

impl ClientContext for Complaints {
    fn log(&self, level: RDKafkaLogLevel, _: &str, message: &str) {
        Complaints::log(self, level, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Complaints::error(self, &error, reason);
    }
}

impl Context for Complaints {
    fn complaints(&self) -> &Complaints {
        self
    }
}

#[derive(Default)]
struct Heard {
    last: String,
    warned: Option<Instant>,
    /// Until the first contact, they are kept for its error and not printed.
    connected: bool,
    refused_credentials: bool,
}

impl Complaints {
    /// For a thread that the library has started for this client.
    pub fn adopt_this_thread(&self) {
        self.compartment.iter().for_each(Compartment::adopt_this_thread);
    }

    pub fn warn(&self, complaint: String) {
        self.adopt_this_thread();
        let mut heard = self.heard.lock();
        if heard.connected && heard.warned.is_none_or(|at| at.elapsed() > QUIET_BETWEEN_WARNINGS) {
            heard.warned = Some(Instant::now());
            tracing::warn!("Kafka: {complaint}");
        }
        heard.last = complaint;
    }

    pub fn speak_up(&self) {
        self.heard.lock().connected = true;
    }

    pub fn last(&self) -> String {
        Some(self.heard.lock().last.clone())
            .filter(|last| !last.is_empty())
            .unwrap_or_else(|| "no answer".to_owned())
    }

    pub fn log(&self, level: RDKafkaLogLevel, message: &str) {
        self.adopt_this_thread();
        tracing::debug!("librdkafka ({level:?}): {message}");
    }

    pub fn error(&self, error: &KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            // These add nothing to the complaint that came with them.
            Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF) => {}
            code => {
                self.heard.lock().refused_credentials |= code == Some(RDKafkaErrorCode::Authentication);
                self.warn(reason.to_owned());
            }
        }
    }

    /// Of one topic, or of all. Blocks. `listen` lets the client report what went wrong.
    pub fn metadata<C: ClientContext>(
        &self,
        client: &Client<C>,
        cluster: &Cluster,
        topic: Option<&str>,
        listen: &impl Fn(),
    ) -> Result<Metadata> {
        let (began, mut attempt_timeout) = (Instant::now(), Duration::from_secs(1));
        loop {
            if let Ok(metadata) = client.fetch_metadata(topic, attempt_timeout) {
                self.speak_up();
                return Ok(metadata);
            }
            listen();
            if began.elapsed() >= TIMEOUT || self.heard.lock().refused_credentials {
                return Err(Error::Outage(format!(
                    "cannot reach Kafka at {}: {}",
                    cluster.brokers,
                    self.last()
                )));
            }
            attempt_timeout = (attempt_timeout * 2).min(TIMEOUT.saturating_sub(began.elapsed()));
        }
    }

    /// How many partitions a topic has. Blocks.
    pub fn partitions<C: ClientContext>(
        &self,
        client: &Client<C>,
        cluster: &Cluster,
        topic: &str,
        listen: impl Fn(),
    ) -> Result<i32> {
        let (began, brokers) = (Instant::now(), &cluster.brokers);
        loop {
            let metadata = self.metadata(client, cluster, Some(topic), &listen)?;
            let found = metadata.topics().first();
            match found.map_or((None, 0), |found| {
                (found.error().map(RDKafkaErrorCode::from), found.partitions().len())
            }) {
                (None, count @ 1..) => return Ok(count as i32),
                _ if began.elapsed() <= NEW_TOPIC_GRACE => std::thread::sleep(Duration::from_millis(100)),
                (Some(RDKafkaErrorCode::UnknownTopicOrPartition) | None, _) => {
                    return Err(Error::NoTopic { brokers: brokers.clone(), topic: topic.to_owned() });
                }
                (Some(code), _) => {
                    return Err(Error::Kafka(format!(
                        "Kafka at {brokers} refuses the topic `{topic}`: {code}"
                    )));
                }
            }
        }
    }
}
