//! What flows between a pipeline's stages.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::{Column, DataType, Field, Malformed, Schema, TimeUnit};

/// Typed records.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rows {
    pub schema: Arc<Schema>,
    pub len: usize,
    /// One for each of the schema's fields.
    pub columns: Vec<Column>,
}

impl Rows {
    /// Empty columns for the schema. Push one value to each, then add one to `len`.
    pub fn with_capacity(schema: Arc<Schema>, rows: usize) -> Self {
        let columns = schema.fields.iter().map(|field| Column::with_capacity(field, rows)).collect();
        Self { schema, len: 0, columns }
    }

    /// Drops whatever was pushed past `len`: the way out of a record that turns out to be bad.
    pub fn abandon_row(&mut self) {
        for (column, field) in self.columns.iter_mut().zip(&self.schema.fields) {
            column.truncate(field, self.len);
        }
    }

    pub fn column(&self, name: &str) -> Option<(&Field, &Column)> {
        self.fields().find(|(field, _)| field.name == name)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&Field, &Column)> {
        self.schema.fields.iter().zip(&self.columns)
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let columns = self.fields().map(|(field, column)| column.take(field, rows)).collect();
        Self { schema: self.schema.clone(), len: rows.len(), columns }
    }

    /// Appends these rows of another batch of the same schema.
    pub fn append(&mut self, other: &Self, rows: &[u32]) {
        for (column, (field, others)) in self.columns.iter_mut().zip(other.fields()) {
            column.append(field, others, rows);
        }
        self.len += rows.len();
    }

    /// Arranges childless columns, given in pre-order, under the schema's fields.
    pub fn from_flat(
        schema: Arc<Schema>,
        len: usize,
        mut flat: impl Iterator<Item = Column>,
    ) -> Result<Self, Malformed> {
        fn nest(fields: &[Field], flat: &mut impl Iterator<Item = Column>) -> Option<Vec<Column>> {
            let nested = |field: &Field| {
                let column = flat.next()?;
                Some(Column { children: nest(&field.children, flat)?, ..column })
            };
            fields.iter().map(nested).collect()
        }
        match nest(&schema.fields, &mut flat) {
            Some(columns) if flat.next().is_none() => Ok(Self { schema, len, columns }),
            _ => Err(Malformed::new("the batch does not have one column for each field of its schema")),
        }
    }
}

/// Undecoded records.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Messages {
    /// Bytes, with a null for each tombstone.
    pub values: Column,
    pub keys: Option<Column>,
    /// Milliseconds since 1970.
    pub timestamps: Option<Column>,
    pub headers: Option<Column>,
}

impl Messages {
    /// The field of `values` and of `keys`.
    pub fn bytes_field() -> &'static Field {
        static FIELD: LazyLock<Field> = LazyLock::new(|| Field::new("value", DataType::Bytes).nullable());
        &FIELD
    }

    pub fn timestamps_field() -> &'static Field {
        static FIELD: LazyLock<Field> =
            LazyLock::new(|| Field::new("timestamp", DataType::Timestamp(TimeUnit::Milli)).nullable());
        &FIELD
    }

    pub fn headers_field() -> &'static Field {
        static FIELD: LazyLock<Field> = LazyLock::new(|| {
            let entries = vec![Field::new("name", DataType::Text), Messages::bytes_field().clone()];
            Field::new("headers", DataType::Map).with_children(entries)
        });
        &FIELD
    }

    pub fn len(&self) -> usize {
        self.values.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each value in order; `None` is a tombstone.
    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.len()).map(|index| self.values.nullable_bytes(index))
    }

    /// The columns that are present, each with its field.
    pub fn parts(&self) -> impl Iterator<Item = (&'static Field, &Column)> {
        [
            (Self::bytes_field(), Some(&self.values)),
            (Self::bytes_field(), self.keys.as_ref()),
            (Self::timestamps_field(), self.timestamps.as_ref()),
            (Self::headers_field(), self.headers.as_ref()),
        ]
        .into_iter()
        .filter_map(|(field, column)| Some((field, column?)))
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let take = |column: &Option<Column>, field| column.as_ref().map(|column| column.take(field, rows));
        Self {
            values: self.values.take(Self::bytes_field(), rows),
            keys: take(&self.keys, Self::bytes_field()),
            timestamps: take(&self.timestamps, Self::timestamps_field()),
            headers: take(&self.headers, Self::headers_field()),
        }
    }
}

impl Default for Messages {
    fn default() -> Self {
        Self { values: Column::new(Self::bytes_field()), keys: None, timestamps: None, headers: None }
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Messages {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut messages = Self::default();
        values.into_iter().for_each(|value| messages.values.push_bytes(value.as_ref()));
        messages
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Raw,
    Text,
    Json,
    Avro,
    Protobuf,
    Flatbuffer,
    Rows,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// All that is known of a payload before it exists.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Shape {
    Raw,
    Text,
    Json,
    Avro(Arc<[u8]>),
    Protobuf(Arc<[u8]>),
    Flatbuffer(Arc<[u8]>),
    Rows(Arc<Schema>),
}

impl Shape {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Raw => Kind::Raw,
            Self::Text => Kind::Text,
            Self::Json => Kind::Json,
            Self::Avro(_) => Kind::Avro,
            Self::Protobuf(_) => Kind::Protobuf,
            Self::Flatbuffer(_) => Kind::Flatbuffer,
            Self::Rows(_) => Kind::Rows,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(schema) => write!(f, "rows({schema})"),
            other => other.kind().fmt(f),
        }
    }
}

/// The case is the only label: there is nothing beside the bytes that could disagree with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Payload {
    Raw(Messages),
    Text(Messages),
    Json(Messages),
    Avro(Arc<[u8]>, Messages),
    Protobuf(Arc<[u8]>, Messages),
    Flatbuffer(Arc<[u8]>, Messages),
    Rows(Rows),
}

impl Payload {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Raw(_) => Shape::Raw,
            Self::Text(_) => Shape::Text,
            Self::Json(_) => Shape::Json,
            Self::Avro(schema, _) => Shape::Avro(schema.clone()),
            Self::Protobuf(schema, _) => Shape::Protobuf(schema.clone()),
            Self::Flatbuffer(schema, _) => Shape::Flatbuffer(schema.clone()),
            Self::Rows(rows) => Shape::Rows(rows.schema.clone()),
        }
    }

    /// The messages of any kind but `Rows`, else the rows.
    pub fn content(&self) -> Result<&Messages, &Rows> {
        match self {
            Self::Raw(messages) | Self::Text(messages) | Self::Json(messages) => Ok(messages),
            Self::Avro(_, messages) | Self::Protobuf(_, messages) | Self::Flatbuffer(_, messages) => {
                Ok(messages)
            }
            Self::Rows(rows) => Err(rows),
        }
    }

    pub fn messages(&self) -> Option<&Messages> {
        self.content().ok()
    }

    pub fn into_messages(self) -> Option<Messages> {
        match self {
            Self::Raw(messages) | Self::Text(messages) | Self::Json(messages) => Some(messages),
            Self::Avro(_, messages) | Self::Protobuf(_, messages) | Self::Flatbuffer(_, messages) => {
                Some(messages)
            }
            Self::Rows(_) => None,
        }
    }

    pub fn rows(&self) -> Option<&Rows> {
        self.content().err()
    }

    pub fn len(&self) -> usize {
        self.content().map_or_else(|rows| rows.len, Messages::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes in its buffers.
    pub fn size(&self) -> usize {
        match self.content() {
            Ok(messages) => messages.parts().map(|(_, column)| column.size()).sum(),
            Err(rows) => rows.columns.iter().map(Column::size).sum(),
        }
    }

    /// These records, in this order.
    pub fn take(&self, records: &[u32]) -> Self {
        match self {
            Self::Raw(messages) => Self::Raw(messages.take(records)),
            Self::Text(messages) => Self::Text(messages.take(records)),
            Self::Json(messages) => Self::Json(messages.take(records)),
            Self::Avro(schema, messages) => Self::Avro(schema.clone(), messages.take(records)),
            Self::Protobuf(schema, messages) => Self::Protobuf(schema.clone(), messages.take(records)),
            Self::Flatbuffer(schema, messages) => Self::Flatbuffer(schema.clone(), messages.take(records)),
            Self::Rows(rows) => Self::Rows(rows.take(records)),
        }
    }
}
