//! For unit tests: a fake host, and calls that drive each role as the real one would. They panic where the host
//! would find a breach.

mod decoder;
mod fake_host;

pub use decoder::{Arrival, Decoded, decode_file, decode_messages, open, split_file};
pub use fake_host::FakeHost;

use crate::text::write_json_row;
use crate::{Encoder, Outcome, Payload, Receipt, Reject, Result, Sink, Source, Transform, structs};

/// Rows to feed a connector. `columns` are as for [`structs::schema`].
pub fn rows(columns: &[(&str, &str)], rows: &[impl serde::Serialize]) -> Payload {
    let schema = structs::schema(columns).expect("the columns must be sound");
    let mut outcome = structs::collect(&schema, rows.iter().map(|row| Ok([row])));
    assert_eq!(outcome.rejects, [], "the rows must fit the columns");
    outcome.batches.remove(0).payload
}

/// Each row as JSON, or each message as text.
pub fn printed(outcome: &Outcome) -> Vec<String> {
    let print = |payload: &Payload, index| {
        let mut text = Vec::new();
        match payload.content() {
            Ok(messages) => text.extend(messages.values.bytes(index)),
            Err(rows) => write_json_row(&mut text, rows, index),
        }
        String::from_utf8_lossy(&text).into_owned()
    };
    let payloads = outcome.batches.iter().map(|batch| &batch.payload);
    payloads.flat_map(|payload| (0..payload.len()).map(move |index| print(payload, index))).collect()
}

pub fn transform<T: Transform>(transform: &mut T, input: Payload) -> Result<Outcome> {
    let ((mut plan, planned), records) = (transform.plan(&input.shape())?, input.len());
    let outcome = transform.apply(&mut plan, input)?;
    outcome.check(records).expect("the outcome must be sound");
    assert!(outcome.skipped.is_empty() || T::describe().filters, "only a transform that filters may skip");
    assert!(outcome.batches.iter().all(|batch| batch.payload.shape() == planned), "the shape was planned");
    Ok(outcome)
}

/// As messages.
pub fn encode(encoder: &mut impl Encoder, input: &Payload) -> Result<Outcome> {
    let (mut plan, planned) = encoder.plan(&input.shape())?;
    let outcome = encoder.encode_messages(&mut plan, input)?;
    outcome.check(input.len()).expect("the outcome must be sound");
    assert!(
        outcome.batches.iter().all(|batch| batch.payload.shape() == planned.output),
        "the shape was planned"
    );
    Ok(outcome)
}

/// One whole write.
pub fn write(sink: &mut impl Sink, input: Payload) -> Result<Receipt> {
    sink.plan(&input.shape())?;
    let (mut write, records) = (sink.begin(Vec::new(), "token".to_owned())?, input.len());
    sink.push(&mut write, input)?;
    let receipt = sink.finish(write)?;
    Reject::check_account(&receipt.rejects, receipt.written, records).expect("the receipt must be sound");
    Ok(receipt)
}

/// Polls until there is no more. Gives the messages as text, and the last cursor.
pub fn drain(source: &mut impl Source, cursor: Option<&str>) -> Result<(Vec<String>, String)> {
    let (mut messages, mut cursor) = (Vec::new(), cursor.map(str::to_owned));
    loop {
        let page = source.poll(cursor.as_deref())?;
        let has_moved = cursor.as_ref() != Some(&page.cursor);
        assert!(has_moved || page.messages.is_empty(), "messages move the cursor");
        messages.extend(
            page.messages.iter().map(|value| String::from_utf8_lossy(value.unwrap_or_default()).into()),
        );
        if !(page.more && has_moved) {
            return Ok((messages, page.cursor));
        }
        cursor = Some(page.cursor);
    }
}
