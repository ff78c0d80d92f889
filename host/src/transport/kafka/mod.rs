//! The Kafka source and sink, on librdkafka.

mod assignment;
mod client;
mod events;
mod gather;
mod outgoing;
mod producer;
mod session;
mod sink;
mod source;
mod topic_id;

pub use outgoing::Packer;
pub use sink::KafkaSink;
pub use source::{KafkaSource, Reading};
