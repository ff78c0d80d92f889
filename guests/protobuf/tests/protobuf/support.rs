use std::cell::RefCell;
use std::rc::Rc;

use cofferdam_protobuf::{ProtobufDecoder, ProtobufEncoder};
use cofferdam_sdk::host::{self, Host, Level, Registered};
use cofferdam_sdk::testing::{self, Decoded};
use cofferdam_sdk::{Encoder, OptionFile, Payload, Reject, Result, Rows, Target, parse_options};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use serde_json::{Value, json};

pub fn file(text: impl Into<Vec<u8>>) -> Value {
    OptionFile::new("test.proto", text).to_value()
}

pub fn proto3(declarations: &str) -> String {
    format!("syntax = \"proto3\";\n{declarations}")
}

/// Options for the message `M` of a schema, with these added.
pub fn options(schema: &str, mut more: Value) -> Value {
    more["schema"] = file(schema);
    more["message"] = "M".into();
    more
}

pub fn open(options: &Value) -> ProtobufDecoder {
    testing::open(options).unwrap()
}

pub fn refusal(options: &Value) -> String {
    testing::open::<ProtobufDecoder>(options).err().expect("the options are refused").to_string()
}

pub fn decode(options: &Value, messages: &[impl AsRef<[u8]>]) -> Decoded {
    testing::decode_messages(&mut open(options), messages).unwrap()
}

/// The row as JSON, or the column and reason of its reject.
pub fn read(options: &Value, message: &[u8]) -> String {
    let decoded = decode(options, &[message]);
    decoded.json_rows().pop().unwrap_or_else(|| describe(&decoded.rejects[0].1))
}

pub fn describe(reject: &Reject) -> String {
    format!("{}: {}", reject.column.as_deref().unwrap_or("-"), reject.reason)
}

#[track_caller]
pub fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "{text:?} lacks {phrase:?}");
}

pub fn pool(schema: &str) -> DescriptorPool {
    struct Only(String);
    impl FileResolver for Only {
        fn open_file(&self, name: &str) -> Result<File, protox::Error> {
            if name == "test.proto" {
                File::from_source(name, &self.0)
            } else {
                Err(protox::Error::file_not_found(name))
            }
        }
    }
    let mut files = ChainFileResolver::new();
    files.add(Only(schema.into()));
    files.add(GoogleFileResolver::new());
    protox::Compiler::with_file_resolver(files).open_file("test.proto").unwrap().descriptor_pool()
}

pub fn message_type(schema: &str) -> MessageDescriptor {
    pool(schema).get_message_by_name("M").unwrap()
}

/// The bytes of an `M` that is given in the text format.
pub fn written(schema: &str, text: &str) -> Vec<u8> {
    DynamicMessage::parse_text_format(message_type(schema), text).unwrap().encode_to_vec()
}

pub fn delimited(number: u32, content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut out);
    out
}

pub struct Encoded {
    pub messages: Vec<Vec<u8>>,
    pub rejects: Vec<String>,
    pub reader_options: Option<Value>,
}

pub fn topic() -> Target {
    Target::Values { topic: "t".into() }
}

pub fn encode(options: &Value, target: Target, rows: &Rows) -> Result<Encoded> {
    let (mut encoder, input) =
        (ProtobufEncoder::open(parse_options(&options.to_string())?, target)?, Payload::Rows(rows.clone()));
    let (mut plan, planned) = encoder.plan(&input.shape())?;
    let outcome = encoder.encode_messages(&mut plan, &input)?;
    outcome.check(rows.len).unwrap();
    let messages = outcome.batches[0].payload.messages().unwrap().iter().map(|bytes| bytes.unwrap().to_vec());
    let rejects = outcome.rejects.iter().map(describe).collect();
    Ok(Encoded { messages: messages.collect(), rejects, reader_options: planned.reader_options })
}

/// A registry whose ids count from 1, and a log.
#[derive(Clone, Default)]
pub struct FakeHost {
    pub schemas: Rc<RefCell<Vec<(String, Registered)>>>,
    pub warnings: Rc<RefCell<Vec<String>>>,
}

impl FakeHost {
    pub fn install() -> Self {
        let fake = Self::default();
        host::install(fake.clone());
        fake
    }

    pub fn add(&self, subject: &str, text: &str, references: &[(&str, &str)]) -> u32 {
        let mut schemas = self.schemas.borrow_mut();
        let references = references.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
        let id = schemas.len() as u32 + 1;
        schemas.push((
            subject.into(),
            Registered { id, format: "PROTOBUF".into(), text: text.into(), references },
        ));
        id
    }

    fn last(&self, is_wanted: impl Fn(&str, &Registered) -> bool) -> Option<Registered> {
        self.schemas
            .borrow()
            .iter()
            .rfind(|(subject, schema)| is_wanted(subject, schema))
            .map(|found| found.1.clone())
    }
}

impl Host for FakeHost {
    fn log(&self, _: Level, message: &str) {
        self.warnings.borrow_mut().push(message.into());
    }

    fn schema_by_id(&self, id: u32) -> Result<Option<Registered>> {
        Ok(self.last(|_, schema| schema.id == id))
    }

    fn latest_schema(&self, wanted: &str) -> Result<Option<Registered>> {
        Ok(self.last(|subject, _| subject == wanted))
    }

    fn look_up_schema(&self, wanted: &str, _: &str, text: &str) -> Result<Option<u32>> {
        Ok(self.last(|subject, schema| subject == wanted && schema.text == text).map(|schema| schema.id))
    }

    fn register_schema(&self, subject: &str, _: &str, text: &str) -> Result<u32> {
        Ok(self.add(subject, text, &[]))
    }
}

pub fn registry() -> Value {
    json!({ "registry": {} })
}
