//! A host with codecs and a registry, and short ways to call the connector.

use std::cell::{Cell, RefCell};
use std::io::{Read, Write};
use std::rc::Rc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use cofferdam_avro::{AvroDecoder, AvroEncoder};
use cofferdam_sdk::host::{self, Codec, Host, Level, Registered};
use cofferdam_sdk::{
    Chunk, Column, Decoder, Encoder, Error, Field, Messages, OptionFile, Outcome, Payload, Planned, Reject,
    Result, Rows, Schema, Shape, Target, parse_options,
};
use serde_json::{Value, json};

pub const MARKER: [u8; 16] = *b"0123456789abcdef";

#[derive(Default)]
pub struct State {
    /// Each with its subject.
    pub schemas: RefCell<Vec<(String, Registered)>>,
    pub down: Cell<bool>,
    pub calls: Cell<usize>,
    pub warnings: RefCell<Vec<String>>,
}

impl State {
    pub fn hold(&self, subject: &str, id: u32, schema: &Value) {
        let registered =
            Registered { id, format: "AVRO".into(), text: schema.to_string(), references: Vec::new() };
        self.schemas.borrow_mut().push((subject.into(), registered));
    }

    fn find(&self, wanted: impl Fn(&str, &Registered) -> bool) -> Result<Option<Registered>> {
        self.calls.set(self.calls.get() + 1);
        if self.down.get() {
            return Err(Error::retry("503"));
        }
        let schemas = self.schemas.borrow();
        Ok(schemas
            .iter()
            .rfind(|(subject, schema)| wanted(subject, schema))
            .map(|(_, schema)| schema.clone()))
    }
}

struct TestHost(Rc<State>);

pub fn install_host() -> Rc<State> {
    let state = Rc::new(State::default());
    host::install(TestHost(state.clone()));
    state
}

/// Snappy and deflate are real. The other codecs only put their name before the data, which shows
/// that the right one was asked for.
impl Host for TestHost {
    fn log(&self, _: Level, message: &str) {
        self.0.warnings.borrow_mut().push(message.into());
    }

    fn compress(&self, codec: Codec, data: &[u8]) -> Result<Vec<u8>> {
        match codec {
            Codec::Snappy => snap::raw::Encoder::new().compress_vec(data).map_err(Error::fatal),
            Codec::Deflate => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                encoder.write_all(data).and_then(|()| encoder.finish()).map_err(Error::fatal)
            }
            other => Ok([format!("{other:?}").as_bytes(), data].concat()),
        }
    }

    fn decompress(&self, codec: Codec, data: &[u8]) -> Result<Vec<u8>> {
        match codec {
            Codec::Snappy if snap::raw::decompress_len(data).is_ok_and(|length| length > 1 << 24) => {
                Err(Error::bad_record("too large"))
            }
            Codec::Snappy => snap::raw::Decoder::new().decompress_vec(data).map_err(Error::bad_record),
            Codec::Deflate => {
                let mut plain = Vec::new();
                flate2::read::DeflateDecoder::new(data).read_to_end(&mut plain).map_err(Error::bad_record)?;
                Ok(plain)
            }
            other => (data.strip_prefix(format!("{other:?}").as_bytes()).map(<[u8]>::to_vec))
                .ok_or_else(|| Error::bad_record("another codec wrote this")),
        }
    }

    fn crc32(&self, data: &[u8]) -> Result<u32> {
        Ok(crc32fast::hash(data))
    }

    fn schema_by_id(&self, id: u32) -> Result<Option<Registered>> {
        self.0.find(|_, schema| schema.id == id)
    }

    fn latest_schema(&self, subject: &str) -> Result<Option<Registered>> {
        self.0.find(|its_subject, _| its_subject == subject)
    }

    fn look_up_schema(&self, subject: &str, _: &str, text: &str) -> Result<Option<u32>> {
        let found = self.0.find(|its_subject, schema| its_subject == subject && schema.text == text)?;
        Ok(found.map(|schema| schema.id))
    }

    fn register_schema(&self, subject: &str, format: &str, text: &str) -> Result<u32> {
        Ok(self.look_up_schema(subject, format, text)?.unwrap_or_else(|| {
            let id = self.0.schemas.borrow().iter().map(|(_, schema)| schema.id).max().unwrap_or(0) + 1;
            self.0.hold(subject, id, &serde_json::from_str(text).unwrap());
            id
        }))
    }
}

pub fn file(schema: &Value) -> Value {
    OptionFile::new("test.avsc", schema.to_string()).to_value()
}

/// A record called `R`.
pub fn record(fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
    json!({ "type": "record", "name": "R", "fields": fields })
}

pub fn oracle_schema(schema: &Value) -> apache_avro::Schema {
    apache_avro::Schema::parse(schema.clone()).unwrap_or_else(|error| panic!("{error}: {schema}"))
}

pub fn oracle_write(schema: &Value, values: &[Avro]) -> Vec<Vec<u8>> {
    let schema = oracle_schema(schema);
    let writer = GenericDatumWriter::builder(&schema).build().unwrap();
    values.iter().map(|value| writer.write_value_to_vec(value.clone()).unwrap()).collect()
}

pub fn oracle_read(schema: &Value, datums: &[Vec<u8>]) -> Vec<Avro> {
    let schema = oracle_schema(schema);
    let reader = GenericDatumReader::builder(&schema).build().unwrap();
    let read = |datum: &Vec<u8>| {
        let mut rest = datum.as_slice();
        let value = reader.read_value(&mut rest).unwrap();
        assert!(rest.is_empty(), "bytes are left after {value:?}");
        value
    };
    datums.iter().map(read).collect()
}

pub fn long(value: i64) -> Vec<u8> {
    oracle_write(&json!("long"), &[Avro::Long(value)]).remove(0)
}

pub fn string(value: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(value.as_ref().len() as i64), value.as_ref()].concat()
}

pub fn confluent(id: u32, datum: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), datum].concat()
}

pub fn decoder(options: Value) -> Result<AvroDecoder> {
    AvroDecoder::open(parse_options(&options.to_string())?)
}

pub fn decode_with(decoder: &mut AvroDecoder, messages: &[impl AsRef<[u8]>]) -> Outcome {
    let outcome = decoder.decode(&messages.iter().collect()).unwrap();
    outcome.check(messages.len()).unwrap();
    for rows in batches(&outcome) {
        rows.schema.check().unwrap();
        assert!(decoder.schema().is_none_or(|promised| promised == rows.schema));
    }
    outcome
}

pub fn decode(options: Value, messages: &[impl AsRef<[u8]>]) -> Outcome {
    decode_with(&mut decoder(options).unwrap(), messages)
}

pub fn decode_bare(schema: &Value, messages: &[impl AsRef<[u8]>]) -> Outcome {
    decode(json!({ "schema": file(schema) }), messages)
}

/// The file arrives in pieces of `piece` bytes.
pub fn split(content: &[u8], chunk_bytes: usize, piece: usize) -> Result<Vec<Chunk>> {
    let mut splitter = decoder(json!({}))?.splitter(chunk_bytes)?;
    let mut chunks = Vec::new();
    for bytes in content.chunks(piece) {
        chunks.extend(splitter.split(bytes, false)?);
    }
    chunks.extend(splitter.split(&[], true)?);
    assert_eq!(chunks.iter().map(|chunk| chunk.bytes as usize).sum::<usize>(), content.len());
    Ok(chunks)
}

/// Rejects are numbered through the whole file.
pub fn read_file(options: Value, mut content: &[u8]) -> Result<Outcome> {
    let (mut decoder, mut all, mut first) = (decoder(options)?, Outcome::default(), 0);
    for chunk in split(content, 4096, 1000)? {
        let bytes = content.split_off(..chunk.bytes as usize).unwrap();
        if chunk.records > 0 {
            let outcome = decoder.decode_chunk(&chunk, bytes)?;
            outcome.check(chunk.records as usize).unwrap();
            all.batches.extend(outcome.batches);
            all.rejects
                .extend(outcome.rejects.into_iter().map(|it| Reject { index: it.index + first, ..it }));
            first += chunk.records;
        }
    }
    Ok(all)
}

pub fn batches(outcome: &Outcome) -> impl Iterator<Item = &Rows> {
    outcome.batches.iter().map(|batch| batch.payload.rows().unwrap())
}

pub fn only_batch(outcome: &Outcome) -> &Rows {
    assert_eq!((outcome.batches.len(), &outcome.rejects), (1, &Vec::new()));
    batches(outcome).next().unwrap()
}

pub fn lines(outcome: &Outcome) -> Vec<String> {
    let line = |rows, row| {
        let mut text = Vec::new();
        cofferdam_sdk::text::write_json_row(&mut text, rows, row);
        String::from_utf8(text).unwrap()
    };
    batches(outcome).flat_map(|rows| (0..rows.len).map(move |row| line(rows, row))).collect()
}

/// Each as `index column: reason`.
pub fn reasons(rejects: &[Reject]) -> Vec<String> {
    let line = |it: &Reject| format!("{} {}: {}", it.index, it.column.as_deref().unwrap_or("-"), it.reason);
    rejects.iter().map(line).collect()
}

pub fn column(field: Field, fill: impl FnOnce(&mut Column, &Field)) -> (Field, Column) {
    let mut column = Column::new(&field);
    fill(&mut column, &field);
    (field, column)
}

pub fn rows(columns: impl IntoIterator<Item = (Field, Column)>) -> Rows {
    let (fields, columns): (Vec<_>, Vec<Column>) = columns.into_iter().unzip();
    let rows = Rows { schema: Schema::new(fields).into(), len: columns[0].len, columns };
    rows.check().unwrap();
    rows
}

pub fn encoder(options: Value, target: Target) -> Result<AvroEncoder> {
    AvroEncoder::open(parse_options(&options.to_string())?, target)
}

pub fn values() -> Target {
    Target::Values { topic: "t".into() }
}

#[derive(Debug)]
pub struct Encoded {
    pub schema: Value,
    pub reader_options: Value,
    pub messages: Vec<Vec<u8>>,
    pub rejects: Vec<Reject>,
}

pub fn encode(options: Value, target: Target, rows: &Rows) -> Result<Encoded> {
    let (mut encoder, input) = (encoder(options, target)?, Payload::Rows(rows.clone()));
    let (mut plan, Planned { output, reader_options }) = encoder.plan(&input.shape())?;
    let outcome = encoder.encode_messages(&mut plan, &input)?;
    outcome.check(rows.len).unwrap();
    let payload = &outcome.batches[0].payload;
    assert_eq!(payload.shape(), output);
    let Shape::Avro(schema) = output else { panic!("the output is {output}") };
    let messages = payload.messages().into_iter().flat_map(Messages::iter);
    Ok(Encoded {
        schema: serde_json::from_slice(&schema).unwrap(),
        reader_options: reader_options.unwrap(),
        messages: messages.map(|message| message.unwrap().to_vec()).collect(),
        rejects: outcome.rejects,
    })
}

/// The header, then one block for each batch.
pub fn write_file(options: Value, batches: &[&Rows]) -> Vec<Vec<u8>> {
    let mut encoder = encoder(options, Target::File).unwrap();
    let (mut plan, _) = encoder.plan(&Shape::Rows(batches[0].schema.clone())).unwrap();
    let mut parts =
        vec![encoder.file_header(&mut plan, &MARKER, &[("origin".into(), "test".into())]).unwrap()];
    for &rows in batches {
        let block = encoder.encode_block(&mut plan, &Payload::Rows(rows.clone()), &MARKER).unwrap();
        Reject::check_account(&block.rejects, block.records, rows.len).unwrap();
        parts.push(block.bytes);
    }
    parts
}

#[track_caller]
pub fn assert_says(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "`{text}` does not say `{wanted}`");
}
