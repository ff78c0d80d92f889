//! Turns polled messages into the pipeline's units.

use std::io::Write;
use std::sync::{Arc, Once};

use cofferdam_data::{Column, Messages};
use iggy::prelude::{HeaderKind, HeaderValue};
use iggy_binary_protocol::responses::messages::poll_messages::PolledMessageView;
use iggy_binary_protocol::{WireHeaderKind, WireUserHeaderIterator, validate_user_headers};

use crate::flow::{Content, Lease, Locator, Position, Span, Unit};

const UNIT_BYTES: usize = 256 << 10;
/// What Iggy keeps beside each message.
pub const FRAME_BYTES: usize = 48;
/// Holds a message's headers where they do not follow Iggy's format, as when a producer encrypted them.
const UNREADABLE_HEADERS: &str = "iggy.headers";

/// Cuts one poll into units of like size.
pub struct Gatherer<'a> {
    lease: &'a Arc<Lease>,
    identity: Option<String>,
    unit_bytes: usize,
    units: Vec<Unit>,
    /// The open unit covers the offsets from `start` to `next`.
    start: u64,
    pub next: u64,
    messages: Messages,
    offsets: Vec<u64>,
    bytes: usize,
}

impl<'a> Gatherer<'a> {
    pub fn new(lease: &'a Arc<Lease>, identity: Option<String>, start: u64, poll_bytes: usize) -> Self {
        let unit_bytes = poll_bytes / ((poll_bytes + UNIT_BYTES / 2) / UNIT_BYTES).max(1);
        let (units, messages, offsets) = Default::default();
        Self { lease, identity, unit_bytes, units, start, next: start, messages, offsets, bytes: 0 }
    }

    pub fn push(&mut self, message: &PolledMessageView) {
        if self.messages.is_empty() {
            self.messages.values.values.reserve(self.unit_bytes);
        }
        self.messages.values.push_bytes(message.payload);
        // A producer need not give its own time.
        let micros = if message.origin_timestamp > 0 { message.origin_timestamp } else { message.timestamp };
        let timestamps =
            self.messages.timestamps.get_or_insert_with(|| Column::new(Messages::timestamps_field()));
        timestamps.push((micros / 1000) as i64);
        let headers = self.messages.headers.get_or_insert_with(|| Column::new(Messages::headers_field()));
        if !push_headers(headers, message.user_headers) {
            static WARNING: Once = Once::new();
            let (partition, offset) = (&self.lease.partition, message.offset);
            WARNING.call_once(|| {
                tracing::warn!(
                    "{partition}, offset {offset}: the headers cannot be told apart, and are read as one, `{UNREADABLE_HEADERS}`"
                )
            });
        }
        self.offsets.push(message.offset);
        self.next = message.offset.saturating_add(1);
        self.bytes += FRAME_BYTES + message.payload.len() + message.user_headers.len();
        if self.bytes >= self.unit_bytes {
            self.seal();
        }
    }

    pub fn finish(mut self) -> Vec<Unit> {
        self.seal();
        self.units
    }

    fn seal(&mut self) {
        let start = std::mem::replace(&mut self.start, self.next);
        if start == self.next {
            return;
        }
        let (messages, offsets) = (std::mem::take(&mut self.messages), std::mem::take(&mut self.offsets));
        self.bytes = 0;
        let end = Position::in_log(self.next, self.identity.clone());
        let span = Span::new(self.lease.clone(), start, end, Locator::Offsets(offsets));
        let content =
            if messages.is_empty() { Content::Nothing } else { Content::Messages(Box::new(messages)) };
        self.units.push(Unit { span, content });
    }
}

/// False if they are malformed, which the server does not check.
fn push_headers(column: &mut Column, headers: &[u8]) -> bool {
    let is_sound = validate_user_headers(headers).is_ok();
    if is_sound {
        for header in WireUserHeaderIterator::new(headers) {
            match (as_text(header.key_kind, header.key), std::str::from_utf8(header.key)) {
                (Some(text), _) => column.children[0].push_bytes(text.as_bytes()),
                (None, Ok(_)) => column.children[0].push_bytes(header.key),
                (None, Err(_)) => {
                    let names = &mut column.children[0];
                    // Writing to memory cannot fail.
                    let _ = write!(names.values, "{}", header.key.escape_ascii());
                    names.end_bytes();
                }
            }
            let text = as_text(header.value_kind, header.value);
            column.children[1].push_bytes(text.as_ref().map_or(header.value, String::as_bytes));
        }
    } else {
        column.children[0].push_bytes(UNREADABLE_HEADERS.as_bytes());
        column.children[1].push_bytes(headers);
    }
    column.end_list();
    is_sound
}

/// The text of a number or a boolean. All else keeps its bytes.
fn as_text(kind: WireHeaderKind, bytes: &[u8]) -> Option<String> {
    match HeaderKind::from_code(kind.0).ok()? {
        HeaderKind::Raw | HeaderKind::String => None,
        kind => Some(HeaderValue::from_raw(kind, bytes).ok()?.to_string_value()),
    }
}
