//! Gathers one partition's messages into batches.

use std::borrow::Cow;
use std::ffi::CStr;
use std::ptr;
use std::sync::{Arc, Once};

use cofferdam_data::{Column, Messages};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as FOUND;
use rdkafka::{Message, bindings as sys};
use tokio_util::sync::DropGuard;

use crate::flow::{Content, Lease, Locator, Position, Span, Unit};

const MAX_BATCH_BYTES: usize = 256 << 10;
/// Roughly what a message's offset, timestamp and bounds take.
const OVERHEAD_BYTES: usize = 28;

pub struct Gatherer {
    /// The topic, and the partition's number.
    pub key: (String, i32),
    pub lease: Arc<Lease>,
    pub topic_id: Option<String>,
    /// The least offset that may be committed to the group, and the last that was offered to it.
    pub floor: u64,
    pub offered: Option<u64>,
    /// What librdkafka was last told.
    pub paused: Option<bool>,
    pub tenure: Option<DropGuard>,
    /// Where `--until-end` stops.
    end: Option<u64>,
    /// The open batch covers the offsets from `start` to `next`.
    start: u64,
    pub next: u64,
    messages: Messages,
    offsets: Vec<u64>,
    bytes: usize,
    /// Of the next batch's values.
    expected_bytes: usize,
}

impl Gatherer {
    pub fn new(
        key: (String, i32),
        floor: u64,
        lease: Arc<Lease>,
        topic_id: Option<String>,
        end: Option<u64>,
    ) -> Self {
        let (start, messages, offsets) = (lease.start(), Messages::default(), Vec::new());
        Self {
            key,
            lease,
            topic_id,
            floor,
            offered: None,
            paused: None,
            tenure: None,
            end,
            start,
            next: start,
            messages,
            offsets,
            bytes: 0,
            expected_bytes: 0,
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BATCH_BYTES
    }

    /// Passes offsets that hold no message: markers, aborted transactions, and what was compacted away.
    pub fn pass_to(&mut self, offset: u64) {
        self.next = self.next.max(offset.min(self.end.unwrap_or(u64::MAX)));
    }

    /// The brokers have said that no more messages lie before their end, which `--until-end`'s does not pass.
    pub fn pass_to_end(&mut self) {
        self.pass_to(self.end.unwrap_or(0));
    }

    /// False if the message lies before others that were read, which means that the log was cut back.
    pub fn push(&mut self, message: &BorrowedMessage) -> bool {
        let offset = message.offset() as u64;
        if offset < self.next {
            return false;
        }
        self.pass_to(offset);
        if self.is_at_end() {
            return true;
        }
        let (bytes, timestamps, headers) =
            (Messages::bytes_field(), Messages::timestamps_field(), Messages::headers_field());
        if self.offsets.is_empty() {
            let expected = self.expected_bytes.min(MAX_BATCH_BYTES);
            self.messages.values.values.reserve_exact(expected + expected / 16);
        }
        push_nullable(&mut self.messages.values, message.payload());
        push_nullable(self.messages.keys.get_or_insert_with(|| Column::new(bytes)), message.key());
        let column = self.messages.timestamps.get_or_insert_with(|| Column::new(timestamps));
        match message.timestamp().to_millis() {
            Some(millis) => column.push(millis),
            None => column.push_null(timestamps),
        }
        let column = self.messages.headers.get_or_insert_with(|| Column::new(headers));
        for (name, value) in raw_headers(message) {
            let text = name.to_string_lossy();
            if let Cow::Owned(_) = text {
                static WARNING: Once = Once::new();
                let partition = &self.lease.partition;
                WARNING.call_once(|| {
                    tracing::warn!(
                        "{partition}, offset {offset}: a header's name is not UTF-8, and is read as `{text}`"
                    )
                });
            }
            column.children[0].push_bytes(text.as_bytes());
            push_nullable(&mut column.children[1], value);
            self.bytes += text.len() + value.map_or(0, <[u8]>::len);
        }
        column.end_list();
        self.offsets.push(offset);
        self.bytes += message.payload_len() + message.key_len() + OVERHEAD_BYTES;
        self.next = offset + 1;
        true
    }

    /// Closes the open batch, if it covers any offset.
    pub fn seal(&mut self) -> Option<Unit> {
        let start = std::mem::replace(&mut self.start, self.next);
        if start == self.next {
            return None;
        }
        let (messages, offsets) = (std::mem::take(&mut self.messages), std::mem::take(&mut self.offsets));
        // After a full batch another is likely, and growing to it would copy it twice.
        self.expected_bytes = if self.is_full() { messages.values.values.len() } else { 0 };
        self.bytes = 0;
        let end = Position::in_log(self.next, self.topic_id.clone());
        let span = Span::new(self.lease.clone(), start, end, Locator::Offsets(offsets));
        Some(Unit {
            span,
            content: if messages.is_empty() {
                Content::Nothing
            } else {
                Content::Messages(Box::new(messages))
            },
        })
    }
}

fn push_nullable(column: &mut Column, value: Option<&[u8]>) {
    match value {
        Some(value) => column.push_bytes(value),
        None => column.push_null(Messages::bytes_field()),
    }
}

/// rdkafka's own iterator panics at a name that is not UTF-8, which any producer can send.
fn raw_headers<'a>(message: &'a BorrowedMessage) -> impl Iterator<Item = (&'a CStr, Option<&'a [u8]>)> {
    let mut headers = ptr::null_mut();
    // SAFETY: the message is live, and owns the headers that this points to.
    let has_headers = unsafe { sys::rd_kafka_message_headers(message.ptr(), &mut headers) } == FOUND;
    (0..).take_while(move |_| has_headers).map_while(move |index| {
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: for an index that it finds, librdkafka gives a terminated name, and a value that is
        // null or has `length` bytes. Both last as long as the message, which is borrowed for 'a.
        unsafe {
            (sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut length) == FOUND).then(
                || {
                    (
                        CStr::from_ptr(name),
                        (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), length)),
                    )
                },
            )
        }
    })
}
