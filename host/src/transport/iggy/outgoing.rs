//! Fits a batch's messages to what Iggy takes, and gives each its partition.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::BytesMut;
use bytesize::ByteSize;
use cofferdam_data::{Column, Reject};
use iggy::prelude::{HeaderKind, MAX_USER_HEADERS_SIZE};
use iggy_binary_protocol::encode_user_headers;
use iggy_binary_protocol::requests::messages::RawMessage;
use twox_hash::XxHash32;

use super::gather::FRAME_BYTES;
use crate::terminal::one_line;
use crate::transport::outgoing::Outgoing;

const HEADER_FIELD_BYTES: std::ops::RangeInclusive<usize> = 1..=255;

pub struct Parcel {
    values: Column,
    headers: BytesMut,
    /// By partition, in order.
    pub entries: BTreeMap<u32, Vec<Entry>>,
    pub bytes: usize,
}

/// One message of a parcel.
#[derive(Clone)]
pub struct Entry {
    row: usize,
    headers: std::ops::Range<usize>,
    /// In microseconds.
    pub time: u64,
    pub bytes: usize,
}

pub struct Routing {
    pub partitions: u32,
    pub by_key: bool,
    /// For messages that neither name a partition nor have a key.
    pub turn: u32,
}

impl Parcel {
    /// The rejects' indexes are those of `outgoing`.
    pub fn new(outgoing: Outgoing, routing: &Routing, max_message_bytes: usize) -> (Self, Vec<Reject>) {
        let Outgoing { messages, partitions, .. } = outgoing;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let (mut headers, mut entries) = (BytesMut::new(), BTreeMap::<_, Vec<_>>::new());
        let (mut bytes, mut rejects) = (0, Vec::new());
        for row in 0..messages.len() {
            let start = headers.len();
            let entry = encode_headers(messages.headers.as_ref(), row, &mut headers).and_then(|()| {
                let size = check_value(
                    messages.values.nullable_bytes(row),
                    headers.len() - start,
                    max_message_bytes,
                )?;
                let time = time(messages.timestamps.as_ref(), row)?.unwrap_or(now);
                Ok(Entry { row, headers: start..headers.len(), time, bytes: FRAME_BYTES + size })
            });
            let key =
                messages.keys.as_ref().filter(|_| routing.by_key).and_then(|keys| keys.nullable_bytes(row));
            let partition = match (&partitions, key) {
                (Some(partitions), _) => partitions[row] as u32,
                // As Iggy's own clients do it.
                (None, Some(key)) => XxHash32::oneshot(0, key) % routing.partitions,
                (None, None) => routing.turn % routing.partitions,
            };
            match entry {
                Ok(entry) => {
                    bytes += entry.bytes;
                    entries.entry(partition).or_default().push(entry);
                }
                Err(reason) => {
                    headers.truncate(start);
                    rejects.push(Reject::new(row, reason));
                }
            }
        }
        (Self { values: messages.values, headers, entries, bytes }, rejects)
    }

    pub fn message(&self, entry: &Entry) -> RawMessage<'_> {
        RawMessage {
            id: fastrand::u128(1..),
            origin_timestamp: entry.time,
            headers: Some(&self.headers[entry.headers.clone()]),
            payload: self.values.bytes(entry.row),
        }
    }
}

/// Gives the size of the value and the headers together.
fn check_value(value: Option<&[u8]>, header_bytes: usize, limit: usize) -> Result<usize, String> {
    match value.map(<[u8]>::len) {
        None => Err("Iggy has no tombstones".to_owned()),
        Some(0) => Err("a message in Iggy cannot be empty".to_owned()),
        Some(size) if size + header_bytes > limit => Err(format!(
            "this message of {} bytes is over the `max_message_size` of {}",
            size + header_bytes,
            ByteSize(limit as u64)
        )),
        Some(size) => Ok(size + header_bytes),
    }
}

fn time(timestamps: Option<&Column>, row: usize) -> Result<Option<u64>, String> {
    let Some(millis) = timestamps.filter(|column| !column.is_null(row)).map(|column| column.get::<i64>(row))
    else {
        return Ok(None);
    };
    let micros = u64::try_from(millis).ok().and_then(|millis| millis.checked_mul(1000));
    micros.map(Some).ok_or_else(|| format!("Iggy cannot hold the timestamp {millis}"))
}

/// Iggy has no null, so a header that is null is left out.
fn encode_headers(headers: Option<&Column>, row: usize, out: &mut BytesMut) -> Result<(), String> {
    let Some(headers) = headers else { return Ok(()) };
    let start = out.len();
    for index in headers.range(row) {
        let (name, Some(value)) =
            (headers.children[0].bytes(index), headers.children[1].nullable_bytes(index))
        else {
            continue;
        };
        if !HEADER_FIELD_BYTES.contains(&name.len()) || !HEADER_FIELD_BYTES.contains(&value.len()) {
            return Err(format!(
                "the header `{}` has a name of {} bytes and a value of {}, and Iggy takes 1 to 255 of each",
                one_line(&String::from_utf8_lossy(name), 60),
                name.len(),
                value.len()
            ));
        }
        let kind = if std::str::from_utf8(value).is_ok() { HeaderKind::String } else { HeaderKind::Raw };
        encode_user_headers(&[(HeaderKind::String.as_code(), name, kind.as_code(), value)], out);
        if out.len() - start > MAX_USER_HEADERS_SIZE as usize {
            return Err(format!("the headers are over Iggy's limit of {MAX_USER_HEADERS_SIZE} bytes"));
        }
    }
    Ok(())
}
