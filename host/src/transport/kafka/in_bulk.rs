//! Queues many messages in one call. One at a time, each costs a look-up of its topic and two readings of the clock.

use std::ffi::{CString, c_void};
use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as QUEUED;

const ANY_PARTITION: i32 = -1;

/// librdkafka's call takes no headers and no timestamp.
pub struct Plain<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Comes back with its delivery report.
    pub tag: usize,
}

/// Gives the place and the reason of each message that is not queued. Once the queue is full, none after it is.
pub fn queue<'a, C: ClientContext>(
    producer: &Client<C>,
    topic: &str,
    partition: Option<i32>,
    messages: impl Iterator<Item = Plain<'a>>,
) -> Vec<(usize, Code)> {
    let raw = |bytes: Option<&[u8]>| {
        bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr() as *mut c_void, bytes.len()))
    };
    let mut all = Vec::from_iter(messages.map(|Plain { key, value, tag }| {
        let ((key, key_len), (payload, len), _private) = (raw(key), raw(value), tag as *mut c_void);
        sys::rd_kafka_message_t {
            err: QUEUED,
            rkt: ptr::null_mut(),
            partition: 0,
            payload,
            len,
            key,
            key_len,
            offset: 0,
            _private,
        }
    }));
    // SAFETY: the client is live, and the name is terminated. No configuration means the client's own.
    let open = |name: CString| unsafe {
        sys::rd_kafka_topic_new(producer.native_ptr(), name.as_ptr(), ptr::null_mut())
    };
    let Some(handle) = CString::new(topic).ok().map(open).filter(|handle| !handle.is_null()) else {
        return (0..all.len()).map(|place| (place, Code::InvalidTopic)).collect();
    };
    // SAFETY: each key and value is borrowed for 'a, and is only read and copied during the call. The handle is released
    // once, and the queued messages hold their topic themselves.
    unsafe {
        let (partition, count) = (partition.unwrap_or(ANY_PARTITION), all.len() as i32);
        sys::rd_kafka_produce_batch(handle, partition, sys::RD_KAFKA_MSG_F_COPY, all.as_mut_ptr(), count);
        sys::rd_kafka_topic_destroy(handle);
    }
    let refused = all.iter().enumerate().filter(|(_, message)| message.err != QUEUED);
    refused.map(|(place, message)| (place, message.err.into())).collect()
}
