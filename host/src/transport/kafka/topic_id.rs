//! A topic's id, which changes when the topic is deleted and created again. rdkafka has no safe call for it.

use std::ffi::CString;
use std::sync::Weak;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientContext, bindings as sys};

use super::events::Events;
use crate::flow::Witness;
use crate::{Error, Result};

/// For checks during a run, which brokers that are away must not hold up for long.
pub const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// librdkafka reads on at the old offset in a topic that was created again, and does not say so.
#[derive(Debug)]
pub struct TopicWitness {
    pub consumer: Weak<BaseConsumer<Events>>,
    pub topic: String,
    pub id: String,
}

#[async_trait]
impl Witness for TopicWitness {
    async fn confirm(&self) -> Result<()> {
        let (consumer, topic) = (self.consumer.clone(), self.topic.clone());
        let ask = move || topic_id(consumer.upgrade()?.client(), &topic, CHECK_TIMEOUT);
        match tokio::task::spawn_blocking(ask).await? {
            Some(id) if id != self.id => Err(Error::Superseded(format!("topic {} has a new id", self.topic))),
            _ => Ok(()),
        }
    }
}

/// `None` if the brokers did not say: they are away, too old to have ids, or have no such topic. Blocks.
pub fn topic_id<C: ClientContext>(client: &Client<C>, topic: &str, timeout: Duration) -> Option<String> {
    let name = CString::new(topic).ok()?;
    // SAFETY: `client` keeps its handle alive, and `name` outlives the collection, which copies it. The
    // collection, the queue and the event are each made here and destroyed once, after their last use.
    // A reply that comes after its queue is destroyed is dropped by librdkafka.
    unsafe {
        let queue = sys::rd_kafka_queue_new(client.native_ptr());
        let topics = sys::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        sys::rd_kafka_DescribeTopics(client.native_ptr(), topics, std::ptr::null(), queue);
        sys::rd_kafka_TopicCollection_destroy(topics);
        let event = sys::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
        let id = event.as_mut().and_then(|event| {
            let id = read_id(event);
            sys::rd_kafka_event_destroy(event);
            id
        });
        sys::rd_kafka_queue_destroy(queue);
        id
    }
}

/// # Safety
///
/// `event` must be a live event of librdkafka's.
unsafe fn read_id(event: *mut sys::rd_kafka_event_t) -> Option<String> {
    // SAFETY: each pointer belongs to the live event, and is checked for null, or against the count
    // of its array, before it is used.
    unsafe {
        let result = sys::rd_kafka_event_DescribeTopics_result(event);
        if result.is_null()
            || sys::rd_kafka_event_error(event) != sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
        {
            return None;
        }
        let mut count = 0;
        let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 || !sys::rd_kafka_TopicDescription_error(*descriptions).is_null() {
            return None;
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(*descriptions).as_ref()?;
        let halves =
            (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        (halves != (0, 0)).then(|| format!("{:016x}{:016x}", halves.0, halves.1))
    }
}
