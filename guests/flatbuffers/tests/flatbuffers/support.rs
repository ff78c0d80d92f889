//! Buffers from the format's own builder, and short ways to run the connector.

use cofferdam_flatbuffers::{FlatBuffersDecoder, FlatBuffersEncoder};
use cofferdam_sdk::testing::{self, Decoded};
use cofferdam_sdk::{Encoder, OptionFile, Payload, Reject, Result, Rows, Target, parse_options};
use flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset};
use serde_json::{Value, json};

pub type Builder = FlatBufferBuilder<'static>;
pub type Table = WIPOffset<TableFinishedWIPOffset>;

/// Where a vtable has the field with this id.
pub const fn slot(id: u16) -> u16 {
    4 + 2 * id
}

pub fn table(builder: &mut Builder, fields: impl FnOnce(&mut Builder)) -> Table {
    let start = builder.start_table();
    fields(builder);
    builder.end_table(start)
}

pub fn build_framed(
    size_prefixed: bool,
    identifier: Option<&str>,
    root: impl FnOnce(&mut Builder) -> Table,
) -> Vec<u8> {
    let mut builder = Builder::new();
    let root = root(&mut builder);
    if size_prefixed {
        builder.finish_size_prefixed(root, identifier);
    } else {
        builder.finish(root, identifier);
    }
    builder.finished_data().to_vec()
}

pub fn build(root: impl FnOnce(&mut Builder) -> Table) -> Vec<u8> {
    build_framed(false, None, root)
}

pub const NOTE: &str = "table Note { id: int; text: string; } root_type Note;";

pub fn note(builder: &mut Builder, id: i32, text: &str) -> Table {
    let text = builder.create_string(text);
    table(builder, |builder| {
        builder.push_slot_always(slot(0), id);
        builder.push_slot_always(slot(1), text);
    })
}

pub fn options(schema: impl Into<Vec<u8>>, mut more: Value) -> Value {
    more["schema"] = OptionFile::new("test.fbs", schema).to_value();
    more
}

pub fn open(schema: impl Into<Vec<u8>>, more: Value) -> Result<FlatBuffersDecoder> {
    testing::open(&options(schema, more))
}

pub fn decode(schema: &str, more: Value, messages: &[impl AsRef<[u8]>]) -> Decoded {
    testing::decode_messages(&mut open(schema, more).unwrap(), messages).unwrap()
}

pub fn values(decoded: &Decoded) -> Vec<Value> {
    decoded.json_rows().iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

/// The row of one message, or why it has none.
pub fn read(schema: &str, more: Value, message: &[u8]) -> Result<Value, String> {
    let decoded = decode(schema, more, &[message]);
    decoded
        .rejects
        .first()
        .map_or_else(|| Ok(values(&decoded).remove(0)), |(_, reject)| Err(reject.reason.clone()))
}

pub fn encoder(schema: &str, more: Value, target: Target) -> Result<FlatBuffersEncoder> {
    FlatBuffersEncoder::open(parse_options(&options(schema, more).to_string())?, target)
}

/// The messages as the encoder's own reader sees them, and the encoder's rejects.
pub fn round_trip(schema: &str, rows: &Rows) -> Result<(Decoded, Vec<Reject>)> {
    let mut encoder = encoder(schema, json!({}), Target::Values { topic: "t".into() })?;
    let input = Payload::Rows(rows.clone());
    let (mut plan, planned) = encoder.plan(&input.shape())?;
    let outcome = encoder.encode_messages(&mut plan, &input)?;
    outcome.check(rows.len).unwrap();
    let messages: Vec<&[u8]> = outcome.batches[0].payload.messages().unwrap().iter().flatten().collect();
    let mut reader = testing::open::<FlatBuffersDecoder>(&planned.reader_options.unwrap())?;
    let decoded = testing::decode_messages(&mut reader, &messages)?;
    assert_eq!(decoded.rejects, []);
    Ok((decoded, outcome.rejects))
}

#[track_caller]
pub fn assert_fails<T, E: ToString>(result: Result<T, E>, phrase: &str) {
    let Err(error) = result else { panic!("it succeeded, where it should say {phrase:?}") };
    assert!(error.to_string().contains(phrase), "{:?} lacks {phrase:?}", error.to_string());
}
