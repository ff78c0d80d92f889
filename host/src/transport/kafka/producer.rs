//! Sends messages, and collects the delivery report of every one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cofferdam_data::Column;
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;

use super::complaints::Complaints;
use super::confined::{self, Context};
use super::in_bulk::{self, Plain};
use super::polled::Polled;
use crate::spec::KafkaSinkSpec;
use crate::transport::outgoing::Outgoing;
use crate::{Error, Result};

const SIZE_LIMIT: &str = "message.max.bytes";
/// From librdkafka's default to the brokers'.
const USUAL_LIMITS: std::ops::RangeInclusive<usize> = 1_000_000..=1_048_588;

/// The messages that were not delivered, each with its reason.
pub type Failures = Vec<(u32, Code)>;

/// Messages for one topic.
#[derive(Clone, Copy)]
pub struct Sendable<'a> {
    pub topic: &'a str,
    pub values: &'a Column,
    pub keys: Option<&'a Column>,
    pub timestamps: Option<&'a Column>,
    pub headers: Option<&'a Column>,
    /// For a message's row. `None` leaves it to the partitioner.
    pub partition: &'a (dyn Fn(usize) -> Option<i32> + Sync),
}

/// Whether it is a message's own fault, or that of another in its request.
pub fn blames_content(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord | Code::InvalidTimestamp
    )
}

pub struct Producer {
    inner: Polled<Reports>,
    topic: String,
    pub partition_count: i32,
    next_flight: AtomicU32,
}

#[derive(Default)]
pub struct Reports {
    complaints: Complaints,
    flights: Mutex<BTreeMap<u32, Flight>>,
}

/// Messages that were sent together.
struct Flight {
    unreported: usize,
    failures: Failures,
    landed: oneshot::Sender<Failures>,
}

impl Reports {
    fn report(&self, flight: u32, message: u32, failure: Option<Code>) {
        let mut flights = self.flights.lock();
        let Some(waiting) = flights.get_mut(&flight) else { return };
        waiting.failures.extend(failure.map(|code| (message, code)));
        waiting.unreported -= 1;
        if waiting.unreported == 0
            && let Some(Flight { failures, landed, .. }) = flights.remove(&flight)
        {
            // Nobody listens once the run has failed, and then nothing is acknowledged.
            let _ = landed.send(failures);
        }
    }
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, _: &str, message: &str) {
        self.complaints.log(level, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(&error, reason);
    }
}

impl Context for Reports {
    fn complaints(&self) -> &Complaints {
        &self.complaints
    }
}

impl ProducerContext for Reports {
    /// The flight in the upper half and the message in the lower, so that a message allocates nothing.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        self.report((tag >> 32) as u32, tag as u32, result.as_ref().err().map(|(error, _)| code_of(error)));
    }
}

impl Producer {
    /// Blocks until the brokers have described the topic.
    pub fn connect(spec: &KafkaSinkSpec, mut config: ClientConfig) -> Result<Self> {
        let create =
            |config: &ClientConfig| confined::create(&spec.cluster, config, BaseProducer::<Reports>::client);
        let mut inner = create(&config)?;
        let partition_count =
            inner.context().complaints.partitions(inner.client(), &spec.cluster, &spec.topic, || {
                inner.poll(Duration::from_millis(10))
            })?;
        // Requests must fit the topic's limit, or every one of them is refused and sent again piecemeal.
        if config.get(SIZE_LIMIT).is_none()
            && let Some(limit) = topic_size_limit(&config, spec).filter(|limit| !USUAL_LIMITS.contains(limit))
        {
            inner = create(config.set(SIZE_LIMIT, limit.clamp(1000, 1_000_000_000).to_string()))?;
            inner.context().complaints.speak_up();
        }
        let inner = Polled::new(inner, |reports| !reports.flights.lock().is_empty())?;
        Ok(Self { inner, topic: spec.topic.clone(), partition_count, next_flight: AtomicU32::new(0) })
    }

    /// Has what is queued sent without lingering, and waits a moment for it.
    pub async fn hurry(&self) -> Result<()> {
        let producer = self.inner.producer.clone();
        // rdkafka's own `flush` raises the flag too briefly for the brokers' threads to see it.
        // SAFETY: the clone keeps the handle alive for the call, which any thread may make.
        let flush = move || unsafe { rdkafka::bindings::rd_kafka_flush(producer.client().native_ptr(), 50) };
        Ok(tokio::task::spawn_blocking(flush).await.map(drop)?)
    }

    /// Whether every message that was sent has been reported.
    pub fn is_idle(&self) -> bool {
        self.inner.producer.context().flights.lock().is_empty()
    }

    pub fn outage(&self) -> Error {
        let complaint = self.inner.producer.context().complaints.last();
        Error::Outage(format!("Kafka has not acknowledged messages for topic {}: {complaint}", self.topic))
    }

    pub fn fatal_error(&self) -> Option<String> {
        self.inner.producer.client().fatal_error().map(|(_, reason)| reason)
    }

    /// For the calls that block.
    pub fn handle(&self) -> Arc<BaseProducer<Reports>> {
        self.inner.producer.clone()
    }

    /// Queues these messages, of which there is at least one. The reply comes once each is reported.
    pub async fn send(
        &self,
        outgoing: &Outgoing,
        indexes: &[u32],
        partition: Option<i32>,
    ) -> oneshot::Receiver<Failures> {
        let Outgoing { messages, partitions, .. } = outgoing;
        let sendable = Sendable {
            topic: &self.topic,
            values: &messages.values,
            keys: messages.keys.as_ref(),
            timestamps: messages.timestamps.as_ref(),
            headers: messages.headers.as_ref(),
            partition: &|row| partitions.as_ref().map(|all| all[row]).or(partition),
        };
        self.send_columns(sendable, indexes).await
    }

    /// As [`Self::send`].
    pub async fn send_columns(&self, messages: Sendable<'_>, indexes: &[u32]) -> oneshot::Receiver<Failures> {
        let (flight, (landed, reply)) =
            (self.next_flight.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let reports = self.inner.producer.context();
        reports
            .flights
            .lock()
            .insert(flight, Flight { unreported: indexes.len(), failures: Vec::new(), landed });
        self.inner.wake();
        let mut rest = indexes;
        while !rest.is_empty() {
            let (mut taken, refused) = self.queue_first(messages, rest, flight);
            for (place, code) in refused {
                if code == Code::QueueFull {
                    taken = place;
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    break;
                }
                reports.report(flight, rest[place], Some(code));
            }
            rest = &rest[taken..];
        }
        reply
    }

    /// Offers the first message to the queue, with those that can go in the same call. Gives how many, and those refused.
    fn queue_first(&self, messages: Sendable<'_>, rows: &[u32], flight: u32) -> (usize, Vec<(usize, Code)>) {
        let (producer, first) = (&self.inner.producer, rows[0] as usize);
        let (partition, tag) = ((messages.partition)(first), |row: usize| (flight as usize) << 32 | row);
        let rows = rows.iter().map(|&row| row as usize);
        let is_alike = |&row: &usize| messages.is_plain(row) && (messages.partition)(row) == partition;
        match rows.clone().take_while(is_alike).count() {
            0 | 1 => {
                let refusal = producer.send(messages.record(first, tag(first))).err();
                (1, Vec::from_iter(refusal.map(|(error, _)| (0, code_of(&error)))))
            }
            count => {
                let plain = |row| Plain {
                    key: messages.key(row),
                    value: messages.values.nullable_bytes(row),
                    tag: tag(row),
                };
                (
                    count,
                    in_bulk::queue(producer.client(), messages.topic, partition, rows.take(count).map(plain)),
                )
            }
        }
    }
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

impl<'a> Sendable<'a> {
    fn is_plain(self, row: usize) -> bool {
        self.timestamps.is_none_or(|all| all.is_null(row))
            && self.headers.is_none_or(|all| all.range(row).is_empty())
    }

    fn key(self, row: usize) -> Option<&'a [u8]> {
        self.keys?.nullable_bytes(row)
    }

    fn record(self, row: usize, tag: usize) -> BaseRecord<'a, [u8], [u8], usize> {
        let headers = self.headers.filter(|headers| !headers.range(row).is_empty()).map(|headers| {
            headers.range(row).fold(OwnedHeaders::new(), |all, entry| {
                let key = String::from_utf8_lossy(headers.children[0].bytes(entry));
                all.insert(Header { key: &key, value: headers.children[1].nullable_bytes(entry) })
            })
        });
        let timestamp = self.timestamps.filter(|all| !all.is_null(row)).map(|all| all.get::<i64>(row));
        BaseRecord {
            topic: self.topic,
            partition: (self.partition)(row),
            payload: self.values.nullable_bytes(row),
            key: self.key(row),
            // The library would put the present in the place of 0.
            timestamp: timestamp.map(|millis| if millis == 0 { 1 } else { millis }),
            headers,
            delivery_opaque: tag,
        }
    }
}

/// `None` if the brokers do not say, as when this client may write the topic but not describe it.
fn topic_size_limit(config: &ClientConfig, spec: &KafkaSinkSpec) -> Option<usize> {
    let admin = confined::create(&spec.cluster, config, AdminClient::<Complaints>::inner).ok()?;
    let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(2)));
    let described = futures::executor::block_on(
        admin.describe_configs([&ResourceSpecifier::Topic(&spec.topic)], &options),
    );
    // Dropping it waits for its polling thread.
    std::thread::spawn(move || drop(admin));
    described.ok()?.pop()?.ok()?.get("max.message.bytes")?.value.as_ref()?.parse().ok()
}
