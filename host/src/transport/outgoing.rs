//! Turns a batch into a log's messages: values, keys, headers and partitions.

use std::sync::Arc;

use cofferdam_data::text::write_value;
use cofferdam_data::{Batch, Column, DataType, Field, Kind, Messages, Payload, Reject, Rows, Schema, Shape};

use crate::flow::{Packed, Provenance};
use crate::sandbox::{Encoded, Encoder, Expressions};
use crate::spec::{MessageSpec, Operand, OperandKind, Partitioning, suggest};
use crate::{Error, Result};

pub struct Packer {
    /// The sink's connector and topic, for messages.
    pub connector: &'static str,
    pub topic: String,
    pub spec: MessageSpec,
    pub values: Option<Encoder>,
    pub keys: Option<Encoder>,
    pub expressions: Option<Expressions>,
}

/// What operands can name: a batch's columns, and the values of the expressions.
#[derive(Clone, Copy)]
struct Scope<'a> {
    rows: &'a Rows,
    computed: &'a Rows,
}

pub struct Outgoing {
    pub messages: Messages,
    pub partitions: Option<Vec<i32>>,
    /// The source record of each message.
    pub origins: Vec<u32>,
}

impl Packer {
    pub fn check_kind(&self, kind: Kind) -> Result<()> {
        match &self.values {
            Some(encoder) => encoder.stage.check_accepts(kind),
            None if kind == Kind::Rows => Err(self.spec.place.error(format!(
                "this sink would get rows, and a topic holds bytes; put `encode: {{ avro: {{ registry: URL }} }}` \
                 or `encode: {{ json: {{}} }}` beside `{}`", self.connector
            )).into()),
            None => Ok(()),
        }
    }

    /// Keys come first, which is the order in which Kafka's own serializers register their schemas.
    pub async fn plan(&self, input: &Shape) -> Result<Option<Shape>> {
        self.check_kind(input.kind())?;
        let schema = if let Shape::Rows(schema) = input { schema.clone() } else { Arc::default() };
        let computed = match &self.expressions {
            Some(expressions) => expressions.plan(input).await?,
            None => Arc::default(),
        };
        let empty =
            Scope { rows: &Rows::with_capacity(schema, 0), computed: &Rows::with_capacity(computed, 0) };
        self.headers(empty)?;
        self.partitions(empty, 0, &mut Vec::new())?;
        let key = self.key_rows(empty)?;
        if let Some(encoder) = &self.keys {
            encoder.plan(&Shape::Rows(key.0.schema)).await?;
        }
        match &self.values {
            Some(encoder) => encoder.plan(input).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn pack(
        &self,
        batch: &Batch,
        source: Provenance<'_>,
        partition_count: i32,
    ) -> Result<Packed<Outgoing>> {
        self.check_kind(batch.payload.shape().kind())?;
        let Some(expressions) = &self.expressions else {
            return self
                .pack_with(batch, &Rows::with_capacity(Arc::default(), 0), source.messages, partition_count)
                .await;
        };
        let computed =
            expressions.values(&batch.payload, &|column| source.column(column, &batch.origins)).await?;
        let survivors = (!computed.rejects.is_empty()).then(|| batch.take(&computed.records));
        let mut packed = self
            .pack_with(
                survivors.as_ref().unwrap_or(batch),
                &computed.values,
                source.messages,
                partition_count,
            )
            .await?;
        packed.rejects.iter_mut().for_each(|reject| reject.index = computed.records[reject.index as usize]);
        packed.rejects.extend(computed.rejects);
        Ok(packed)
    }

    async fn pack_with(
        &self,
        batch: &Batch,
        computed: &Rows,
        source: Option<&Messages>,
        partition_count: i32,
    ) -> Result<Packed<Outgoing>> {
        let count = batch.payload.len();
        let no_columns = Rows { schema: Arc::default(), len: count, columns: Vec::new() };
        let scope = Scope { rows: batch.payload.rows().unwrap_or(&no_columns), computed };
        let mut rejects = Vec::new();
        let mut partitions = self.partitions(scope, partition_count, &mut rejects)?;
        let (keys, headers) = (self.keys(scope, &mut rejects).await?, self.headers(scope)?);
        let mut messages = match &self.values {
            Some(encoder) => {
                let Encoded { messages, origins, rejects: refused } =
                    encoder.messages(&batch.payload).await?;
                rejects.extend(refused);
                Messages { values: spread(messages.values, &origins, count), ..Messages::default() }
            }
            None => batch.payload.messages().cloned().unwrap_or_default(),
        };
        // The source's key keeps a key's records in order. Its headers may describe bytes that are gone.
        let inherit = |part: fn(&Messages) -> &Option<Column>, field| {
            Some(part(source?).as_ref()?.take(field, &batch.origins))
        };
        messages.keys =
            keys.or(messages.keys).or_else(|| inherit(|source| &source.keys, Messages::bytes_field()));
        messages.headers = headers.or(messages.headers);
        if self.values.is_none() {
            messages.headers =
                messages.headers.or_else(|| inherit(|source| &source.headers, Messages::headers_field()));
            messages.timestamps = messages
                .timestamps
                .or_else(|| inherit(|source| &source.timestamps, Messages::timestamps_field()));
        }
        let mut origins = batch.origins.clone();
        if !rejects.is_empty() {
            rejects.sort_by_key(|reject| reject.index);
            rejects.dedup_by_key(|reject| reject.index);
            let kept = Reject::survivors(&rejects, count);
            messages = messages.take(&kept);
            origins = kept.iter().map(|&row| origins[row as usize]).collect();
            partitions = partitions.map(|all| kept.iter().map(|&row| all[row as usize]).collect());
        }
        Ok(Packed { parcel: Outgoing { messages, partitions, origins }, rejects })
    }

    /// The key's columns, and the rows that they are of. Where a lone column is null, there is no key.
    fn key_rows(&self, scope: Scope<'_>) -> Result<(Rows, Vec<u32>)> {
        let parts =
            self.spec
                .key
                .iter()
                .map(|operand| {
                    if self.keys.is_some() { evaluate(operand, scope) } else { evaluate_flat(operand, scope) }
                })
                .collect::<Result<Vec<_>>>()?;
        let (mut fields, mut columns): (Vec<Field>, Vec<Column>) = parts.into_iter().unzip();
        let mut keyed: Vec<u32> = (0..scope.rows.len as u32).collect();
        if let ([field], [column]) = (&mut fields[..], &mut columns[..])
            && field.nullable
        {
            keyed.retain(|&row| !is_null(field, column, row as usize));
            *column = Column { validity: None, ..column.take(field, &keyed) };
            field.nullable = field.data_type == DataType::Null;
        }
        let schema = Schema::new(fields);
        if let (Err(fault), [first, ..]) = (schema.check(), &self.spec.key[..]) {
            return Err(first.place.error(format!("this key cannot be used: {fault}")).into());
        }
        Ok((Rows { schema: Arc::new(schema), len: keyed.len(), columns }, keyed))
    }

    async fn keys(&self, scope: Scope<'_>, rejects: &mut Vec<Reject>) -> Result<Option<Column>> {
        if self.spec.key.is_empty() {
            return Ok(None);
        }
        let (key_rows, keyed) = self.key_rows(scope)?;
        let Some(encoder) = &self.keys else {
            let mut keys = Column::new(Messages::bytes_field());
            for row in 0..key_rows.len {
                push_as_bytes(&mut keys, &key_rows.schema.fields[0], &key_rows.columns[0], row)?;
            }
            return Ok(Some(spread(keys, &keyed, scope.rows.len)));
        };
        let encoded = encoder.messages(&Payload::Rows(key_rows)).await?;
        rejects.extend(
            encoded
                .rejects
                .into_iter()
                .map(|reject| Reject { index: keyed[reject.index as usize], ..reject }),
        );
        let placed: Vec<u32> = encoded.origins.iter().map(|&index| keyed[index as usize]).collect();
        Ok(Some(spread(encoded.messages.values, &placed, scope.rows.len)))
    }

    fn headers(&self, scope: Scope<'_>) -> Result<Option<Column>> {
        if self.spec.headers.is_empty() {
            return Ok(None);
        }
        let parts =
            self.spec.headers.iter().map(|(name, operand)| Ok((name, evaluate_flat(operand, scope)?)));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let mut headers = Column::new(Messages::headers_field());
        for row in 0..scope.rows.len {
            for (name, (field, column)) in &parts {
                headers.children[0].push_bytes(name.as_bytes());
                push_as_bytes(&mut headers.children[1], field, column, row)?;
                check_size(headers.children[0].values.len())?;
            }
            headers.end_list();
        }
        Ok(Some(headers))
    }

    fn partitions(
        &self,
        scope: Scope<'_>,
        count: i32,
        rejects: &mut Vec<Reject>,
    ) -> Result<Option<Vec<i32>>> {
        use DataType::{Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64};
        let Partitioning::Column(operand) = &self.spec.partitioning else { return Ok(None) };
        let (field, column) = evaluate(operand, scope)?;
        if !matches!(field.data_type, Int8 | Int16 | Int32 | Int64 | Uint8 | Uint16 | Uint32 | Uint64) {
            let message = format!(
                "a partition is a whole number, and this is {}; to partition by it, make it the `key`",
                field.type_name()
            );
            return Err(operand.place.error(message).into());
        }
        let mut text = Vec::new();
        let partition = |row| {
            text.clear();
            cofferdam_data::text::write_json(&mut text, &field, &column, row);
            let text = String::from_utf8_lossy(&text);
            text.parse().ok().filter(|index| (0..count).contains(index)).unwrap_or_else(|| {
                let reason = format!(
                    "{text} is not a partition of topic {}, which has 0 to {}",
                    self.topic,
                    count - 1
                );
                rejects.push(Reject::new(row, reason).in_column(&field.name));
                0
            })
        };
        Ok(Some((0..scope.rows.len).map(partition).collect()))
    }
}

fn evaluate(operand: &Operand, scope: Scope<'_>) -> Result<(Field, Column)> {
    let (text, rows) = (&operand.text, scope.rows);
    if let OperandKind::Expression(index) = operand.kind {
        let (field, column) = scope
            .computed
            .fields()
            .nth(index)
            .ok_or_else(|| operand.place.error("the SQL transform gave no value for this"))?;
        return Ok((field.clone(), column.clone()));
    }
    if let OperandKind::Literal = operand.kind {
        check_size(text.len().saturating_mul(rows.len))?;
        let repeated: Messages = std::iter::repeat_n(text, rows.len).collect();
        return Ok((Field::new("literal", DataType::Text), repeated.values));
    }
    let (field, column) = rows.column(text).ok_or_else(|| {
        let advice = match rows.columns.is_empty() {
            true => {
                "undecoded messages have none; add `decode`, or put fixed text in single quotes".to_owned()
            }
            false => suggest(text, rows.schema.fields.iter().map(|field| field.name.as_str())),
        };
        operand.place.error(format!("there is no column `{text}`; {advice}"))
    })?;
    Ok((field.clone(), column.clone()))
}

/// For a key or a header that goes out as text.
fn evaluate_flat(operand: &Operand, scope: Scope<'_>) -> Result<(Field, Column)> {
    let (field, column) = evaluate(operand, scope)?;
    if field.data_type.is_nested() {
        return Err(operand
            .place
            .error(format!("a {} has no plain text; only `key_encode` can take it", field.data_type))
            .into());
    }
    Ok((field, column))
}

/// A dictionary, or fixed text, can stand for far more bytes than its batch has.
fn check_size(bytes: usize) -> Result<()> {
    match bytes <= 256 << 20 {
        true => Ok(()),
        false => Err(Error::Refused("the keys or headers of one batch are over the limit of 256 MiB".into())),
    }
}

fn is_null(field: &Field, column: &Column, row: usize) -> bool {
    field.data_type == DataType::Null || column.is_null(row)
}

/// Bytes go as they are, and all else as its text.
fn push_as_bytes(out: &mut Column, field: &Field, column: &Column, row: usize) -> Result<()> {
    match field.data_type {
        _ if is_null(field, column, row) => out.push_null(Messages::bytes_field()),
        DataType::Bytes => out.push_bytes(column.bytes(row)),
        DataType::FixedBytes(width) => out.push_bytes(column.fixed(row, width as usize)),
        _ => {
            write_value(&mut out.values, field, column, row);
            out.end_bytes();
        }
    }
    check_size(out.values.len())
}

/// Puts the values at these ascending rows, among `len` that are otherwise null.
fn spread(values: Column, rows: &[u32], len: usize) -> Column {
    if rows.len() == len {
        return values;
    }
    let (mut spread, mut next) = (Column::new(Messages::bytes_field()), rows.iter().enumerate().peekable());
    for row in 0..len as u32 {
        match next.next_if(|(_, at)| **at == row).and_then(|(index, _)| values.nullable_bytes(index)) {
            Some(value) => spread.push_bytes(value),
            None => spread.push_null(Messages::bytes_field()),
        }
    }
    spread
}
