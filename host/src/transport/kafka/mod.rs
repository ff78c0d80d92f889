//! The Kafka source and sink, on librdkafka.

mod assignment;
mod backlog;
mod client;
mod complaints;
mod confined;
mod events;
mod gather;
mod in_bulk;
mod polled;
mod positions;
mod producer;
mod session;
mod sink;
mod source;
mod survey;
mod topic_id;
mod transactions;

pub use positions::KafkaGroup;
pub use sink::KafkaSink;
pub use source::KafkaSource;
#[cfg(test)]
pub use transactions::{Broker, Entry, Protocol};
pub use transactions::{TransactionalKafka, kafka_transactions};
