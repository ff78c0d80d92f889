//! A message as a row of the raw lane, and back.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use cofferdam_data::{Column, DataType, Field, Messages, Rows, Schema, SourceColumn, TimeUnit};
use twox_hash::XxHash3_128;

use crate::flow::{Partition, Provenance, Span};

/// The column by whose bounds a table's files are searched.
pub const READ_AT: &str = "read_at";

pub fn lane_schema() -> Arc<Schema> {
    static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
        let bytes = |name| Field::new(name, DataType::Bytes).nullable();
        // Not a map, in which most readers let no name repeat.
        let header = Field::new("header", DataType::Struct)
            .with_children(vec![Field::new("name", DataType::Text), bytes("value")]);
        let fields = vec![
            Field::new("stream", DataType::Text).nullable(),
            Field::new("topic", DataType::Text),
            Field::new("partition", DataType::Int32),
            Field::new("offset", DataType::Int64),
            // A producer can send any number, and not every one fits a table's timestamps.
            Field::new("timestamp", DataType::Int64).nullable(),
            bytes("key"),
            Field::new("headers", DataType::List).with_children(vec![header]),
            bytes("value"),
            Field::new(READ_AT, DataType::Timestamp(TimeUnit::Micro)),
        ];
        Arc::new(Schema {
            fields,
            metadata: vec![(Schema::RECORD_TYPE.to_owned(), "cofferdam.RawMessage".to_owned())],
        })
    });
    SCHEMA.clone()
}

pub fn lane_rows(span: &Span, messages: &Messages) -> Rows {
    let (source, all) =
        (Provenance { span, messages: Some(messages) }, Vec::from_iter(0..messages.len() as u32));
    let column = |wanted| source.column(wanted, &all);
    let mut headers = column(SourceColumn::Headers);
    headers.children = vec![Column {
        len: headers.children[0].len,
        children: std::mem::take(&mut headers.children),
        ..Column::default()
    }];
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
    let read_at = Column { len: all.len(), values: now.to_le_bytes().repeat(all.len()), ..Column::default() };
    let of_source = [
        SourceColumn::Stream,
        SourceColumn::Topic,
        SourceColumn::Partition,
        SourceColumn::Offset,
        SourceColumn::Timestamp,
        SourceColumn::Key,
    ];
    let columns =
        of_source.into_iter().map(column).chain([headers, messages.values.clone(), read_at]).collect();
    Rows { schema: lane_schema(), len: all.len(), columns }
}

/// The columns of rows in the lane's schema.
pub struct View<'a> {
    stream: &'a Column,
    topic: &'a Column,
    partition: &'a Column,
    offset: &'a Column,
    timestamp: &'a Column,
    key: &'a Column,
    headers: &'a Column,
    value: &'a Column,
    read_at: &'a Column,
}

impl<'a> View<'a> {
    pub fn of(rows: &'a Rows) -> Self {
        let [stream, topic, partition, offset, timestamp, key, headers, value, read_at] =
            std::array::from_fn(|index| &rows.columns[index]);
        Self { stream, topic, partition, offset, timestamp, key, headers, value, read_at }
    }

    pub fn is_of(&self, row: usize, partition: &Partition) -> bool {
        self.partition.get::<i32>(row) == partition.index()
            && Some(self.topic.bytes(row)) == partition.topic().map(str::as_bytes)
            && self.stream.nullable_bytes(row) == partition.stream().map(str::as_bytes)
    }

    pub fn offset(&self, row: usize) -> u64 {
        self.offset.get(row)
    }

    pub fn timestamp(&self, row: usize) -> Option<i64> {
        (!self.timestamp.is_null(row)).then(|| self.timestamp.get(row))
    }

    pub fn read_at(&self, row: usize) -> i64 {
        self.read_at.get(row)
    }

    /// Of the message's offset, timestamp, key, headers and value. `scratch` is only room.
    pub fn digest(&self, row: usize, scratch: &mut Vec<u8>) -> u64 {
        scratch.clear();
        let mut put = |part: Option<&[u8]>| {
            scratch.extend(part.map_or(u32::MAX, |bytes| bytes.len() as u32).to_le_bytes());
            scratch.extend(part.unwrap_or_default());
        };
        put(Some(self.offset.fixed(row, 8)));
        put(self.timestamp(row).map(|_| self.timestamp.fixed(row, 8)));
        put(self.key.nullable_bytes(row));
        for entry in self.headers.range(row) {
            self.headers.children[0].children.iter().for_each(|part| put(part.nullable_bytes(entry)));
        }
        put(self.value.nullable_bytes(row));
        XxHash3_128::oneshot(scratch) as u64
    }
}

/// The reverse of [`lane_rows`].
pub fn into_messages(rows: Rows) -> Messages {
    let mut columns = rows.columns.into_iter().skip(4);
    let [timestamps, keys, headers, values] = std::array::from_fn(|_| columns.next());
    let headers =
        headers.map(|mut list| Column { children: list.children.pop().unwrap_or_default().children, ..list });
    Messages { values: values.unwrap_or_default(), keys, timestamps, headers }
}
