//! Between the contract's flat, tagged types and the SDK's nested ones. Buffers move; none is copied.

use std::cell::RefCell;
use std::sync::Arc;

use super::imports::cofferdam::connector::schemas;
use super::wit;
use crate::{Column, Error, Messages, Outcome, Payload, Recent, Reject, Result, Rows, Schema, Shape};

cofferdam_data::mirror_plain_types!(wit);

#[derive(Clone, PartialEq, Eq)]
enum Interned {
    Rows(Arc<Schema>),
    Encoded(Arc<[u8]>),
}

thread_local! {
    /// Tags that this instance has met, so that a batch costs no call to the host.
    static KNOWN: RefCell<Recent<u32, Interned>> = RefCell::default();
}

fn intern(schema: Interned) -> Result<u32> {
    KNOWN.with_borrow_mut(|known| {
        if let Some((tag, _)) = known.find(|_, candidate| *candidate == schema) {
            return Ok(*tag);
        }
        let tag = schemas::intern(&match &schema {
            Interned::Rows(schema) => schemas::Schema::Rows(schema.as_ref().into()),
            Interned::Encoded(bytes) => schemas::Schema::Encoded(bytes.to_vec()),
        })?;
        known.insert(tag, schema);
        Ok(tag)
    })
}

fn resolve(tag: u32) -> Result<Interned> {
    KNOWN.with_borrow_mut(|known| {
        if let Some(schema) = known.get(&tag) {
            return Ok(schema.clone());
        }
        let schema = match schemas::resolve(tag).ok_or_else(wrong_tag)? {
            schemas::Schema::Rows(flat) => Interned::Rows(Arc::new(flat.try_into().map_err(Error::fatal)?)),
            schemas::Schema::Encoded(bytes) => Interned::Encoded(bytes.into()),
        };
        known.insert(tag, schema.clone());
        Ok(schema)
    })
}

fn wrong_tag() -> Error {
    Error::fatal("the host sent a tag that names no schema of its kind")
}

pub(super) fn intern_rows(schema: Arc<Schema>) -> Result<u32> {
    intern(Interned::Rows(schema))
}

fn resolve_rows(tag: u32) -> Result<Arc<Schema>> {
    if let Interned::Rows(schema) = resolve(tag)? { Ok(schema) } else { Err(wrong_tag()) }
}

fn resolve_encoded(tag: u32) -> Result<Arc<[u8]>> {
    if let Interned::Encoded(schema) = resolve(tag)? { Ok(schema) } else { Err(wrong_tag()) }
}

pub(super) fn shape_in(shape: wit::Shape) -> Result<Shape> {
    let tag = shape.schema.ok_or_else(wrong_tag);
    Ok(match shape.kind {
        wit::Kind::Raw => Shape::Raw,
        wit::Kind::Text => Shape::Text,
        wit::Kind::Json => Shape::Json,
        wit::Kind::Avro => Shape::Avro(resolve_encoded(tag?)?),
        wit::Kind::Protobuf => Shape::Protobuf(resolve_encoded(tag?)?),
        wit::Kind::Flatbuffer => Shape::Flatbuffer(resolve_encoded(tag?)?),
        wit::Kind::Rows => Shape::Rows(resolve_rows(tag?)?),
    })
}

pub(super) fn shape_out(shape: Shape) -> Result<wit::Shape> {
    let kind = shape.kind().into();
    let schema = match shape {
        Shape::Raw | Shape::Text | Shape::Json => None,
        Shape::Avro(schema) | Shape::Protobuf(schema) | Shape::Flatbuffer(schema) => {
            Some(intern(Interned::Encoded(schema))?)
        }
        Shape::Rows(schema) => Some(intern_rows(schema)?),
    };
    Ok(wit::Shape { kind, schema })
}

fn column_in(wit::Column { length, validity, offsets, values }: wit::Column) -> Column {
    Column { len: length as usize, validity, offsets, values, children: Vec::new() }
}

/// Appends the column and its descendants in pre-order.
fn flatten(Column { len, validity, offsets, values, children }: Column, flat: &mut Vec<wit::Column>) {
    flat.push(wit::Column { length: len as u32, validity, offsets, values });
    children.into_iter().for_each(|child| flatten(child, flat));
}

fn flatten_exactly<const N: usize>(column: Column) -> Result<[wit::Column; N]> {
    let mut flat = Vec::with_capacity(N);
    flatten(column, &mut flat);
    flat.try_into().map_err(|_| Error::fatal("a column of messages has the wrong number of children"))
}

pub(super) fn messages_in(messages: wit::Messages) -> Messages {
    Messages {
        values: column_in(messages.values),
        keys: messages.keys.map(column_in),
        timestamps: messages.timestamps.map(column_in),
        headers: messages.headers.map(|wit::Headers { entries, names, values }| Column {
            children: vec![column_in(names), column_in(values)],
            ..column_in(entries)
        }),
    }
}

pub(super) fn messages_out(messages: Messages) -> Result<wit::Messages> {
    let single = |column| flatten_exactly(column).map(|[column]| column);
    let headers = |column| {
        flatten_exactly(column).map(|[entries, names, values]| wit::Headers { entries, names, values })
    };
    Ok(wit::Messages {
        values: single(messages.values)?,
        keys: messages.keys.map(single).transpose()?,
        timestamps: messages.timestamps.map(single).transpose()?,
        headers: messages.headers.map(headers).transpose()?,
    })
}

pub(super) fn payload_in(payload: wit::Payload) -> Result<Payload> {
    let tagged = |case: fn(Arc<[u8]>, Messages) -> Payload, tagged: wit::Tagged| {
        Ok(case(resolve_encoded(tagged.schema)?, messages_in(tagged.messages)))
    };
    match payload {
        wit::Payload::Raw(messages) => Ok(Payload::Raw(messages_in(messages))),
        wit::Payload::Text(messages) => Ok(Payload::Text(messages_in(messages))),
        wit::Payload::Json(messages) => Ok(Payload::Json(messages_in(messages))),
        wit::Payload::Avro(content) => tagged(Payload::Avro, content),
        wit::Payload::Protobuf(content) => tagged(Payload::Protobuf, content),
        wit::Payload::Flatbuffer(content) => tagged(Payload::Flatbuffer, content),
        wit::Payload::Rows(wit::Rows { schema, count, columns }) => {
            Rows::from_flat(resolve_rows(schema)?, count as usize, columns.into_iter().map(column_in))
                .map(Payload::Rows)
                .map_err(Error::fatal)
        }
    }
}

fn payload_out(payload: Payload) -> Result<wit::Payload> {
    let tagged = |schema, messages| -> Result<_> {
        Ok(wit::Tagged { schema: intern(Interned::Encoded(schema))?, messages: messages_out(messages)? })
    };
    Ok(match payload {
        Payload::Raw(messages) => wit::Payload::Raw(messages_out(messages)?),
        Payload::Text(messages) => wit::Payload::Text(messages_out(messages)?),
        Payload::Json(messages) => wit::Payload::Json(messages_out(messages)?),
        Payload::Avro(schema, messages) => wit::Payload::Avro(tagged(schema, messages)?),
        Payload::Protobuf(schema, messages) => wit::Payload::Protobuf(tagged(schema, messages)?),
        Payload::Flatbuffer(schema, messages) => wit::Payload::Flatbuffer(tagged(schema, messages)?),
        Payload::Rows(rows) => {
            let mut columns = Vec::with_capacity(rows.columns.len());
            rows.columns.into_iter().for_each(|column| flatten(column, &mut columns));
            wit::Payload::Rows(wit::Rows {
                schema: intern_rows(rows.schema)?,
                count: rows.len as u32,
                columns,
            })
        }
    })
}

pub(super) fn rejects_out(rejects: Vec<Reject>) -> Vec<wit::Reject> {
    rejects
        .into_iter()
        .map(|Reject { index, column, reason }| wit::Reject { index, column, reason })
        .collect()
}

pub(super) fn outcome_out(outcome: Outcome) -> Result<wit::Outcome> {
    let batches = outcome.batches.into_iter();
    let batches =
        batches.map(|batch| Ok(wit::Batch { payload: payload_out(batch.payload)?, origins: batch.origins }));
    Ok(wit::Outcome {
        batches: batches.collect::<Result<_>>()?,
        rejects: rejects_out(outcome.rejects),
        skipped: outcome.skipped,
    })
}
