//! Has a component's decoder read what its encoder wrote, before any of it is sent.

use cofferdam_data::text::write_json;
use cofferdam_data::{Column, Field, Messages, Outcome, Payload, Rows};

use super::Decoder;
use crate::Result;

pub async fn messages(reader: &Decoder, encoded: &Messages, original: &Payload) -> Result<()> {
    compare(reader, &[reader.decode(encoded).await?], original)
}

pub async fn file(reader: &Decoder, mut file: &[u8], original: &Payload) -> Result<()> {
    let mut splitter = reader.splitter().await?;
    splitter.begin_file(file.len()).await?;
    let mut outcomes = Vec::new();
    for chunk in splitter.split(file, true).await? {
        let content;
        (content, file) = file.split_at(chunk.bytes as usize);
        if chunk.records > 0 {
            outcomes.push(reader.decode_chunk(&chunk, content).await?);
        }
    }
    compare(reader, &outcomes, original)
}

fn compare(reader: &Decoder, outcomes: &[Outcome], original: &Payload) -> Result<()> {
    let differs = |how: String| Err(reader.stage.breach(format!("its output does not read back: {how}")));
    if let Some(reject) = outcomes.iter().find_map(|outcome| outcome.rejects.first()) {
        return differs(reject.reason.clone());
    }
    let batches =
        || outcomes.iter().flat_map(|outcome| &outcome.batches).filter_map(|batch| batch.payload.rows());
    let count: usize = batches().map(|rows| rows.len).sum();
    if count != original.len() {
        return differs(format!("{} records became {count}", original.len()));
    }
    let Some(original) = original.rows() else { return Ok(()) };
    let mut first_row = 0;
    for rows in batches() {
        if let Some(field) = changed_column(original, first_row, rows) {
            return differs(format!("the values of column `{}` changed", field.name));
        }
        first_row += rows.len;
    }
    Ok(())
}

/// Only columns that kept their name and type are compared: a format may widen or rename the others.
fn changed_column<'a>(original: &'a Rows, first_row: usize, read: &Rows) -> Option<&'a Field> {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    let mut changed = |field: &Field, column: &Column| {
        let same_type = |(other, _): &(&Field, &Column)| other.type_name() == field.type_name();
        read.column(&field.name).filter(same_type).is_some_and(|(other_field, other)| {
            (0..read.len).any(|row| {
                before.clear();
                after.clear();
                write_json(&mut before, field, column, first_row + row);
                write_json(&mut after, other_field, other, row);
                before != after
            })
        })
    };
    original.fields().find(|(field, column)| changed(field, column)).map(|(field, _)| field)
}
