use std::cell::RefCell;
use std::rc::Rc;

use cofferdam_json::JsonDecoder;
use cofferdam_sdk::host::{self, Host, Level, Registered};
use cofferdam_sdk::testing::{self, Arrival, Decoded};
use cofferdam_sdk::{Error, OptionFile, Reject, Result};
use serde_json::{Value, json};

pub fn open(options: &Value) -> JsonDecoder {
    testing::open(options).unwrap()
}

pub fn refusal(options: &Value) -> (Vec<String>, String) {
    match testing::open::<JsonDecoder>(options).err() {
        Some(Error::BadOption { path, message }) => (path, message),
        other => panic!("{options} gave {other:?}"),
    }
}

pub fn messages(options: &Value, messages: &[impl AsRef<[u8]>]) -> Decoded {
    testing::decode_messages(&mut open(options), messages).unwrap()
}

/// Reads a file, and checks that the sizes of reads and chunks make no difference.
pub fn try_file(options: &Value, file: impl AsRef<[u8]>) -> Result<Decoded> {
    let read = |arrival| testing::decode_file(&mut open(options), file.as_ref(), arrival);
    let summary = |read: &Result<Decoded>| read.clone().map(|read| (read.json_rows(), read.rejects));
    let whole = read(Arrival::default());
    for (read_bytes, chunk_bytes) in [(1, 1), (7, 1000), (67, 20)] {
        let pieces = read(Arrival { read_bytes, chunk_bytes, is_pipe: false });
        assert_eq!(summary(&pieces), summary(&whole), "in reads of {read_bytes}");
    }
    whole
}

pub fn file(options: &Value, file: impl AsRef<[u8]>) -> Decoded {
    try_file(options, file).unwrap()
}

pub fn columns(decoded: &Decoded) -> String {
    decoded.batches.last().expect("there are rows").schema.to_string()
}

pub fn lines_of_rejects(decoded: &Decoded) -> Vec<u64> {
    decoded.rejects.iter().map(|(line, _)| *line).collect()
}

/// How a value prints after a column of this type, or why it is rejected.
pub fn through(column_type: &str, value: &str) -> Result<String, Reject> {
    let decoded = messages(&json!({ "columns": { "c": column_type } }), &[format!("{{\"c\":{value}}}")]);
    match decoded.json_rows().first() {
        Some(row) => Ok(row["{\"c\":".len()..row.len() - 1].to_owned()),
        None => Err(decoded.rejects[0].1.clone()),
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, phrase: &str) {
    assert!(text.to_string().contains(phrase), "{:?} lacks {phrase:?}", text.to_string());
}

pub fn schema_file(schema: &Value) -> Value {
    OptionFile::new("schema.json", serde_json::to_string_pretty(schema).unwrap()).to_value()
}

pub fn framed(id: u32, json: &str) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), json.as_bytes()].concat()
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[derive(Default)]
pub struct World {
    pub warnings: Vec<String>,
    /// With their subjects.
    pub schemas: Vec<(String, Registered)>,
    pub is_down: bool,
}

/// A log and a registry for this thread.
#[derive(Clone, Default)]
pub struct TestHost(pub Rc<RefCell<World>>);

impl TestHost {
    pub fn install() -> Self {
        let own = Self::default();
        host::install(own.clone());
        own
    }

    pub fn add(&self, schema: &Value, references: &[(&str, Value)]) -> u32 {
        let id = self.register_schema("", "JSON", &schema.to_string()).unwrap();
        let references = references.iter().map(|(name, schema)| (name.to_string(), schema.to_string()));
        self.0.borrow_mut().schemas[id as usize - 1].1.references = references.collect();
        id
    }
}

impl Host for TestHost {
    fn log(&self, _: Level, message: &str) {
        self.0.borrow_mut().warnings.push(message.to_owned());
    }

    fn schema_by_id(&self, id: u32) -> Result<Option<Registered>> {
        let world = self.0.borrow();
        let found = world.schemas.iter().map(|(_, schema)| schema).find(|schema| schema.id == id);
        if world.is_down { Err(Error::retry("503")) } else { Ok(found.cloned()) }
    }

    fn look_up_schema(&self, subject: &str, _: &str, text: &str) -> Result<Option<u32>> {
        let schemas = &self.0.borrow().schemas;
        Ok(schemas.iter().find(|known| known.0 == subject && known.1.text == text).map(|known| known.1.id))
    }

    fn register_schema(&self, subject: &str, format: &str, text: &str) -> Result<u32> {
        let schemas = &mut self.0.borrow_mut().schemas;
        let id = schemas.len() as u32 + 1;
        let schema = Registered { id, format: format.into(), text: text.into(), references: Vec::new() };
        schemas.push((subject.into(), schema));
        Ok(id)
    }
}
