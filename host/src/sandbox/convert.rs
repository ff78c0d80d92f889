//! Between the contract's flat, tagged types and the host's nested ones. No buffer is copied here.

use std::sync::Arc;

use cofferdam_data::{Batch, Column, Malformed, Messages, Outcome, Payload, Reject, Rows, Schema, Shape};

use super::Stage;
use super::bindings::types as wit;
use crate::capability::schemas::{Interned, Schemas};
use crate::error::Fault;
use crate::terminal::one_line;

cofferdam_data::mirror_plain_types!(wit);

type Lifted<T> = Result<T, Malformed>;

impl Stage {
    pub(super) fn lower_shape(&self, shape: &Shape) -> crate::Result<wit::Shape> {
        let schema = match shape {
            Shape::Raw | Shape::Text | Shape::Json => None,
            Shape::Avro(schema) | Shape::Protobuf(schema) | Shape::Flatbuffer(schema) => {
                Some(Interned::Encoded(schema.clone()))
            }
            Shape::Rows(schema) => Some(Interned::Rows(schema.clone())),
        };
        let schema = schema.map(|schema| self.grants.schemas.intern(schema)).transpose();
        Ok(wit::Shape {
            kind: shape.kind().into(),
            schema: schema.map_err(|full| self.blame(Fault::Reported(full)))?,
        })
    }

    /// `columns` is room for the list of columns that the result borrows.
    pub(super) fn lower_payload<'a>(
        &self,
        payload: &'a Payload,
        columns: &'a mut Vec<wit::ColumnParam<'a>>,
    ) -> crate::Result<wit::PayloadParam<'a>> {
        let schema = self.lower_shape(&payload.shape())?.schema.unwrap_or_default();
        let tagged = |messages| wit::TaggedParam { schema, messages: self.lower_messages(messages) };
        Ok(match payload {
            Payload::Raw(messages) => wit::PayloadParam::Raw(self.lower_messages(messages)),
            Payload::Text(messages) => wit::PayloadParam::Text(self.lower_messages(messages)),
            Payload::Json(messages) => wit::PayloadParam::Json(self.lower_messages(messages)),
            Payload::Avro(_, messages) => wit::PayloadParam::Avro(tagged(messages)),
            Payload::Protobuf(_, messages) => wit::PayloadParam::Protobuf(tagged(messages)),
            Payload::Flatbuffer(_, messages) => wit::PayloadParam::Flatbuffer(tagged(messages)),
            Payload::Rows(rows) => lower_rows(schema, rows.len, [&rows.columns, &[]], columns),
        })
    }

    pub(super) fn lower_messages<'a>(&self, messages: &'a Messages) -> wit::MessagesParam<'a> {
        let asked_for = |column: &'a Option<Column>| column.as_ref().filter(|_| self.manifest.reads_metadata);
        wit::MessagesParam {
            values: lower_column(&messages.values),
            keys: asked_for(&messages.keys).map(lower_column),
            timestamps: asked_for(&messages.timestamps).map(lower_column),
            headers: asked_for(&messages.headers).map(|headers| wit::HeadersParam {
                entries: lower_column(headers),
                names: lower_column(&headers.children[0]),
                values: lower_column(&headers.children[1]),
            }),
        }
    }
}

/// The columns of both `parts`, as one batch of rows.
pub fn lower_rows<'a>(
    schema: u32,
    count: usize,
    parts: [&'a [Column]; 2],
    columns: &'a mut Vec<wit::ColumnParam<'a>>,
) -> wit::PayloadParam<'a> {
    fn flatten<'a>(nested: &'a [Column], flat: &mut Vec<wit::ColumnParam<'a>>) {
        for column in nested {
            flat.push(lower_column(column));
            flatten(&column.children, flat);
        }
    }
    parts.into_iter().for_each(|part| flatten(part, columns));
    wit::PayloadParam::Rows(wit::RowsParam { schema, count: count as u32, columns })
}

fn lower_column(column: &Column) -> wit::ColumnParam<'_> {
    let Column { len, validity, offsets, values, .. } = column;
    wit::ColumnParam { length: *len as u32, validity: validity.as_deref(), offsets, values }
}

fn wrong_tag() -> Malformed {
    Malformed::new("it used a tag that names no schema of that kind")
}

pub fn lift_row_schema(tag: u32, schemas: &Schemas) -> Lifted<Arc<Schema>> {
    if let Some(Interned::Rows(schema)) = schemas.resolve(tag) { Ok(schema) } else { Err(wrong_tag()) }
}

fn lift_encoded_schema(tag: u32, schemas: &Schemas) -> Lifted<Arc<[u8]>> {
    if let Some(Interned::Encoded(schema)) = schemas.resolve(tag) { Ok(schema) } else { Err(wrong_tag()) }
}

pub fn lift_shape(shape: wit::Shape, schemas: &Schemas) -> Lifted<Shape> {
    let encoded = || lift_encoded_schema(shape.schema.ok_or_else(wrong_tag)?, schemas);
    match shape.kind {
        wit::Kind::Raw => Ok(Shape::Raw),
        wit::Kind::Text => Ok(Shape::Text),
        wit::Kind::Json => Ok(Shape::Json),
        wit::Kind::Avro => encoded().map(Shape::Avro),
        wit::Kind::Protobuf => encoded().map(Shape::Protobuf),
        wit::Kind::Flatbuffer => encoded().map(Shape::Flatbuffer),
        wit::Kind::Rows => lift_row_schema(shape.schema.ok_or_else(wrong_tag)?, schemas).map(Shape::Rows),
    }
}

fn lift_column(column: wit::ColumnResult) -> Column {
    let wit::ColumnResult { length, validity, offsets, values } = column;
    Column { len: length as usize, validity, offsets, values, children: Vec::new() }
}

pub fn lift_messages(messages: wit::MessagesResult) -> Messages {
    let headers = messages.headers.map(|headers| {
        let children = [headers.names, headers.values].map(lift_column).into();
        Column { children, ..lift_column(headers.entries) }
    });
    let [keys, timestamps] = [messages.keys, messages.timestamps].map(|column| column.map(lift_column));
    Messages { values: lift_column(messages.values), keys, timestamps, headers }
}

fn lift_payload(payload: wit::PayloadResult, schemas: &Schemas) -> Lifted<Payload> {
    use wit::PayloadResult as Case;
    let (case, tagged): (fn(_, _) -> _, _) = match payload {
        Case::Raw(messages) => return Ok(Payload::Raw(lift_messages(messages))),
        Case::Text(messages) => return Ok(Payload::Text(lift_messages(messages))),
        Case::Json(messages) => return Ok(Payload::Json(lift_messages(messages))),
        Case::Rows(rows) => {
            let (schema, columns) =
                (lift_row_schema(rows.schema, schemas)?, rows.columns.into_iter().map(lift_column));
            return Rows::from_flat(schema, rows.count as usize, columns).map(Payload::Rows);
        }
        Case::Avro(tagged) => (Payload::Avro, tagged),
        Case::Protobuf(tagged) => (Payload::Protobuf, tagged),
        Case::Flatbuffer(tagged) => (Payload::Flatbuffer, tagged),
    };
    Ok(case(lift_encoded_schema(tagged.schema, schemas)?, lift_messages(tagged.messages)))
}

impl Stage {
    pub(super) fn lift_rejects(&self, rejects: Vec<wit::Reject>) -> Vec<Reject> {
        // A reason quotes its record, so only a secret that the connector has seen is looked for.
        let has_seen_secrets = !rejects.is_empty() && !self.grants.http.gate.allow.revealed.is_empty();
        let redact = has_seen_secrets.then(|| self.grants.http.redactor());
        let tidy = |text: String, max_chars| {
            one_line(&redact.as_ref().map(|redact| redact(&text)).unwrap_or(text), max_chars)
        };
        let lift = |wit::Reject { index, column, reason }| Reject {
            index,
            column: column.map(|name| tidy(name, 200)),
            reason: tidy(reason, 1000),
        };
        rejects.into_iter().map(lift).collect()
    }

    /// The result is not yet checked.
    pub(super) fn lift_outcome(&self, outcome: wit::Outcome) -> Lifted<Outcome> {
        let lift = |batch: wit::Batch| {
            Ok(Batch { payload: lift_payload(batch.payload, &self.grants.schemas)?, origins: batch.origins })
        };
        let batches = outcome.batches.into_iter().map(lift).collect::<Lifted<_>>()?;
        Ok(Outcome { batches, rejects: self.lift_rejects(outcome.rejects), skipped: outcome.skipped })
    }
}
