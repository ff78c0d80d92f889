//! Drives copybooks, several record types and the encoder through the SDK's own harness.

use cofferdam_fixed_width::{FixedWidth, FixedWidthEncoder};
use cofferdam_sdk::testing::{self, Arrival, Decoded};
use cofferdam_sdk::{Block, Encoder, OptionFile, Payload, Result, Rows, Target, parse_options};
use serde_json::{Value, json};

use crate::assert_says;

pub fn cobol(copybook: &str, mut options: Value) -> Value {
    options["copybook"] = OptionFile::new("rec.cpy", copybook).to_value();
    options
}

pub fn avro(layout: Value, mut options: Value) -> Value {
    options["layout"] = OptionFile::new("layout.avsc", layout.to_string()).to_value();
    options
}

/// A record of fields that are given as name, type and width.
pub fn record(name: &str, fields: &[(&str, &str, usize)]) -> Value {
    let field = |&(name, kind, len)| json!({"name": name, "type": kind, "len": len});
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(field))})
}

pub fn with(options: &Value, changes: Value) -> Value {
    let mut options = options.clone();
    changes.as_object().unwrap().iter().for_each(|(name, value)| options[name] = value.clone());
    options
}

/// Spaces are ignored.
pub fn hex(digits: &str) -> Vec<u8> {
    let digits = digits.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// Reads the file whole, and checks that reading it a byte at a time comes to the same.
#[track_caller]
pub fn decode(options: &Value, file: impl AsRef<[u8]>) -> Result<Decoded> {
    let mut decoder: FixedWidth = testing::open(options)?;
    let [whole, bytewise] = [Arrival::default(), Arrival { read_bytes: 1, chunk_bytes: 64, is_pipe: true }]
        .map(|arrival| testing::decode_file(&mut decoder, file.as_ref(), arrival));
    let gist = |read: &Result<Decoded>| {
        let places = |read: &Decoded| Vec::from_iter(read.rejects.iter().map(|(place, _)| *place));
        read.as_ref().ok().map(|read| (read.json_rows(), places(read), read.skipped))
    };
    assert_eq!(gist(&whole), gist(&bytewise));
    whole
}

#[track_caller]
pub fn rows(options: &Value, file: impl AsRef<[u8]>) -> Vec<String> {
    let read = decode(options, file).unwrap();
    assert_eq!(read.rejects, []);
    read.json_rows()
}

/// The options or the file must fail, or a record be rejected, with these words.
#[track_caller]
pub fn assert_refused(options: &Value, file: impl AsRef<[u8]>, phrases: &[&str]) {
    let message = match decode(options, file) {
        Err(error) => error.to_string(),
        Ok(read) => {
            let (place, reject) =
                read.rejects.first().unwrap_or_else(|| panic!("it gave {:?}", read.json_rows()));
            format!("{place}: {}: {}", reject.column.clone().unwrap_or_default(), reject.reason)
        }
    };
    assert_says(message, phrases);
}

#[track_caller]
pub fn batch(options: &Value, file: impl AsRef<[u8]>) -> Rows {
    let mut read = testing::decode_file(
        &mut testing::open::<FixedWidth>(options).unwrap(),
        file.as_ref(),
        Arrival::default(),
    )
    .unwrap();
    assert_eq!(read.rejects, []);
    let mut all = read.batches.remove(0);
    read.batches.iter().for_each(|rows| all.append(rows, &Vec::from_iter(0..rows.len as u32)));
    all
}

pub fn encoder(options: &Value, target: Target) -> Result<FixedWidthEncoder> {
    FixedWidthEncoder::open(parse_options(&options.to_string())?, target)
}

/// A whole file. It must read back with the options that the encoder gives for that.
pub fn encode(options: &Value, rows: &Rows) -> Result<Block> {
    let (mut encoder, input) = (encoder(options, Target::File)?, Payload::Rows(rows.clone()));
    let (mut plan, planned) = encoder.plan(&input.shape())?;
    let header = encoder.file_header(&mut plan, &[0; 16], &[])?;
    let (mut block, footer) = if encoder.group_bytes().is_some() {
        let group = encoder.encode_group(&mut plan, vec![input])?;
        (group.block, encoder.file_footer(&mut plan, &[group.summary], &[])?.bytes)
    } else {
        (encoder.encode_block(&mut plan, &input, &[0; 16])?, Vec::new())
    };
    block.bytes = [header, block.bytes, footer].concat();
    if let Some(options) = planned.reader_options {
        let read = testing::decode_file(
            &mut testing::open::<FixedWidth>(&options)?,
            &block.bytes,
            Arrival::default(),
        )?;
        assert_eq!((read.json_rows().len(), read.rejects), (block.records as usize, Vec::new()));
    }
    Ok(block)
}

/// The file gives these rows, and they give the file.
#[track_caller]
pub fn assert_both_ways(options: &Value, file: impl AsRef<[u8]>, expected: &[&str]) {
    assert_eq!(rows(options, &file), expected);
    let block = encode(options, &batch(options, &file)).unwrap();
    assert_eq!(block.rejects, []);
    assert_eq!(block.bytes.escape_ascii().to_string(), file.as_ref().escape_ascii().to_string());
}
