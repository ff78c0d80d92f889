//! The decoder and the encoder, driven natively as the host drives them.

mod cobol_values;
mod controls;
mod copybooks;
mod driver;
mod encoder;
mod encodings;
mod files;
mod framings;
mod layouts;
mod properties;
mod round_trips;
mod structures;
mod values;

use cofferdam_fixed_width::FixedWidth;
use cofferdam_sdk::text::write_json_row;
use cofferdam_sdk::{Chunk, Decoder, Messages, OptionFile, Outcome, Result, parse_options};
use serde_json::{Value, json};

fn open_layout(layout: &str, mut options: Value) -> Result<FixedWidth> {
    options["layout"] = OptionFile::new("layout.avsc", layout).to_value();
    FixedWidth::open(parse_options(&options.to_string())?)
}

fn open_fields(fields: Value, options: Value) -> Result<FixedWidth> {
    open_layout(&json!({"type": "record", "name": "r", "fields": fields}).to_string(), options)
}

/// A decoder for fields of primitive types, each given as name, type and width.
fn open(fields: &[(&str, &str, usize)], options: Value) -> FixedWidth {
    let field = |&(name, kind, len)| json!({"name": name, "type": {"type": kind, "len": len}});
    open_fields(fields.iter().map(field).collect(), options).unwrap()
}

/// What became of each record, under its number from 1.
#[derive(Debug, Default, PartialEq)]
struct Read {
    /// As JSON.
    rows: Vec<(u64, String)>,
    /// As `column: reason`.
    rejects: Vec<(u64, String)>,
    skipped: Vec<u64>,
}

impl Read {
    fn add(&mut self, outcome: Outcome, records: usize, first: u64) {
        outcome.check(records).unwrap();
        for batch in &outcome.batches {
            for (row, &origin) in batch.origins.iter().enumerate() {
                let mut json = Vec::new();
                write_json_row(&mut json, batch.payload.rows().unwrap(), row);
                self.rows.push((first + u64::from(origin), String::from_utf8(json).unwrap()));
            }
        }
        self.rejects.extend(outcome.rejects.into_iter().map(|reject| {
            (
                first + u64::from(reject.index),
                format!("{}: {}", reject.column.unwrap_or_default(), reject.reason),
            )
        }));
        self.skipped.extend(outcome.skipped.into_iter().map(|index| first + u64::from(index)));
    }

    #[track_caller]
    fn good_rows(&self) -> Vec<&str> {
        assert_eq!(self.rejects, []);
        self.rows.iter().map(|(_, row)| row.as_str()).collect()
    }

    fn row_numbers(&self) -> Vec<u64> {
        self.rows.iter().map(|(number, _)| *number).collect()
    }

    #[track_caller]
    fn assert_one_reject(&self, number: u64, phrases: &[&str]) {
        let [(found, reason)] = self.rejects.as_slice() else { panic!("not one reject: {self:?}") };
        assert_eq!(*found, number, "{reason}");
        assert_says(reason, phrases);
    }
}

#[track_caller]
fn assert_says(message: impl ToString, phrases: &[&str]) {
    let message = message.to_string();
    phrases.iter().for_each(|phrase| assert!(message.contains(phrase), "no {phrase:?} in: {message}"));
}

/// Hands the splitter pieces of these sizes, over and over.
fn split(decoder: &FixedWidth, file: &[u8], chunk_bytes: usize, sizes: &[usize]) -> Result<Vec<Chunk>> {
    let (mut splitter, mut chunks, mut rest) = (decoder.splitter(chunk_bytes)?, Vec::new(), file);
    for &size in sizes.iter().cycle() {
        let (piece, after) = rest.split_at(size.min(rest.len()));
        let last = size > rest.len();
        chunks.extend(splitter.split(piece, last)?);
        rest = after;
        if last {
            break;
        }
    }
    assert_eq!(chunks.iter().map(|chunk| chunk.bytes as usize).sum::<usize>(), file.len());
    Ok(chunks)
}

fn read_in_pieces(
    decoder: &mut FixedWidth,
    file: &[u8],
    chunk_bytes: usize,
    sizes: &[usize],
) -> Result<Read> {
    let (mut read, mut rest, mut next_record) = (Read::default(), file, 1);
    for chunk in split(decoder, file, chunk_bytes, sizes)? {
        let (bytes, after) = rest.split_at(chunk.bytes as usize);
        if chunk.records > 0 {
            let outcome = decoder.decode_chunk(&chunk, bytes)?;
            read.add(outcome, chunk.records as usize, chunk.first_line.unwrap_or(next_record));
        }
        (rest, next_record) = (after, next_record + u64::from(chunk.records));
    }
    Ok(read)
}

/// Reads the file whole, and checks that reading it a byte at a time comes to the same.
fn try_read(decoder: &mut FixedWidth, file: impl AsRef<[u8]>) -> Result<Read> {
    let whole = read_in_pieces(decoder, file.as_ref(), 1 << 18, &[usize::MAX]);
    assert_eq!(whole, read_in_pieces(decoder, file.as_ref(), 1 << 18, &[1]));
    whole
}

#[track_caller]
fn read(decoder: &mut FixedWidth, file: impl AsRef<[u8]>) -> Read {
    try_read(decoder, file).unwrap()
}

fn read_messages<T: AsRef<[u8]>>(decoder: &mut FixedWidth, messages: impl IntoIterator<Item = T>) -> Read {
    let (messages, mut read) = (Messages::from_iter(messages), Read::default());
    read.add(decoder.decode(&messages).unwrap(), messages.len(), 1);
    read
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}
