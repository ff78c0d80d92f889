use std::cell::RefCell;

use cofferdam_csv::{CsvDecoder, CsvEncoder};
use cofferdam_sdk::host::{self, Host, Level};
use cofferdam_sdk::testing::{self, Arrival, Decoded};
use cofferdam_sdk::{Encoder, Payload, Result, Rows, Target, parse_options};
use serde_json::{Value, json};

pub const PIPE: Arrival = Arrival { read_bytes: 64 << 10, chunk_bytes: 64 << 10, is_pipe: true };

thread_local! {
    static LOG: RefCell<String> = RefCell::default();
}

struct Logger;

impl Host for Logger {
    fn log(&self, _: Level, message: &str) {
        LOG.with_borrow_mut(|log| *log += message);
    }
}

/// All that was logged since the last decoder or encoder was opened.
pub fn logged() -> String {
    LOG.take()
}

fn start_log() {
    host::install(Logger);
    LOG.take();
}

pub fn decoder(options: &Value) -> Result<CsvDecoder> {
    start_log();
    testing::open(options)
}

pub fn read_as(options: &Value, file: impl AsRef<[u8]>, arrival: Arrival) -> Result<Decoded> {
    testing::decode_file(&mut decoder(options)?, file.as_ref(), arrival)
}

/// Also checks that the result is the same when the file arrives a byte at a time, and a row to a chunk.
pub fn read(options: Value, file: impl AsRef<[u8]>) -> Result<Decoded> {
    let essence = |result: &Result<Decoded>| {
        let lines = |decoded: &Decoded| Vec::from_iter(decoded.rejects.iter().map(|(line, _)| *line));
        result.as_ref().ok().map(|decoded| (decoded.json_rows(), lines(decoded), decoded.records))
    };
    let bytewise = read_as(&options, &file, Arrival { read_bytes: 1, chunk_bytes: 1, is_pipe: false });
    let whole = read_as(&options, &file, Arrival::default());
    assert_eq!(essence(&bytewise), essence(&whole));
    whole
}

#[track_caller]
pub fn values(decoded: &Decoded) -> Value {
    decoded.json_rows().iter().map(|row| serde_json::from_str::<Value>(row).unwrap()).collect()
}

#[track_caller]
pub fn rows(options: Value, file: impl AsRef<[u8]>) -> Value {
    let decoded = read(options, file).unwrap();
    assert_eq!(decoded.rejects, []);
    values(&decoded)
}

#[track_caller]
pub fn says(message: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} in {message}");
}

#[track_caller]
pub fn stops(options: Value, file: impl AsRef<[u8]>, phrases: &[&str]) {
    says(&read(options, file).unwrap_err().to_string(), phrases);
}

/// Each with its line.
pub fn rejects(decoded: &Decoded) -> Vec<String> {
    decoded.rejects.iter().map(|(line, reject)| format!("line {line}: {}", reject.reason)).collect()
}

/// A file with these values in its second column, `v`.
pub fn column_file(cells: &[&str]) -> String {
    cells.iter().fold("k;v\n".to_owned(), |file, cell| file + "x;" + cell + "\n")
}

/// The type of `v`, and its values as JSON.
#[track_caller]
pub fn column(options: Value, cells: &[&str]) -> String {
    let decoded = read(options, column_file(cells)).unwrap();
    assert_eq!(decoded.rejects, []);
    let printed = decoded.json_rows();
    let values: Vec<&str> = printed.iter().map(|row| &row[r#"{"k":"x","v":"#.len()..row.len() - 1]).collect();
    format!("{} {}", decoded.batches[0].schema.fields[1].data_type, values.join(" "))
}

pub fn declared(data_type: impl Into<Value>) -> Value {
    json!({ "columns": { "k": "text", "v": data_type.into() } })
}

pub fn encoder(options: &Value, target: Target) -> Result<CsvEncoder> {
    start_log();
    CsvEncoder::open(parse_options(&options.to_string())?, target)
}

/// The file, and the options that read it back.
pub fn write(options: &Value, rows: &Rows) -> (Vec<u8>, Value) {
    let (mut encoder, payload) = (encoder(options, Target::File).unwrap(), Payload::Rows(rows.clone()));
    let (mut plan, planned) = encoder.plan(&payload.shape()).unwrap();
    let header = encoder.file_header(&mut plan, &[0; 16], &[]).unwrap();
    let block = encoder.encode_block(&mut plan, &payload, &[0; 16]).unwrap();
    assert_eq!((block.records as usize, block.rejects), (rows.len, vec![]));
    ([header, block.bytes].concat(), planned.reader_options.unwrap())
}
