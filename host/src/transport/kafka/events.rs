//! What librdkafka tells a consumer besides messages.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::complaints::Complaints;
use super::confined::Context;

pub enum Rebalance {
    Assign(Vec<(String, i32)>),
    Revoke(Vec<(String, i32)>),
}

#[derive(Default)]
pub struct Events {
    pub complaints: Complaints,
    /// The group waits until the session has answered this.
    pub rebalance: Mutex<Option<Rebalance>>,
    pub leaving: AtomicBool,
    pub commit_failed: AtomicBool,
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, _: &str, message: &str) {
        self.complaints.log(level, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(&error, reason);
    }
}

impl Context for Events {
    fn complaints(&self) -> &Complaints {
        &self.complaints
    }
}

impl ConsumerContext for Events {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let keys =
            list.elements().iter().map(|entry| (entry.topic().to_owned(), entry.partition())).collect();
        let rebalance = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(keys),
            _ => Rebalance::Revoke(keys),
        };
        match self.leaving.load(Ordering::Relaxed) {
            true => decline(consumer, rebalance),
            false => *self.rebalance.lock() = Some(rebalance),
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result {
            tracing::debug!("a commit failed, and will be repeated: {error}");
            self.commit_failed.store(true, Ordering::Relaxed);
        }
    }
}

/// Answers a rebalance by reading none of its partitions.
pub fn decline(consumer: &BaseConsumer<Events>, rebalance: Rebalance) {
    let answered = match (consumer.rebalance_protocol(), rebalance) {
        (RebalanceProtocol::Cooperative, Rebalance::Assign(_)) => {
            consumer.incremental_assign(&TopicPartitionList::new())
        }
        (RebalanceProtocol::Cooperative, Rebalance::Revoke(keys)) => {
            consumer.incremental_unassign(&list(&keys))
        }
        _ => consumer.unassign(),
    };
    if let Err(error) = answered {
        tracing::warn!("cannot give up partitions: {error}");
    }
}

pub fn list<'a>(keys: impl IntoIterator<Item = &'a (String, i32)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (topic, index) in keys {
        list.add_partition(topic, *index);
    }
    list
}
