use cofferdam_json::JsonEncoder;
use cofferdam_sdk::testing::Decoded;
use cofferdam_sdk::{
    Column, DataType, Encoder, Field, Payload, Result, Rows, Schema, Shape, Target, parse_options,
};
use cofferdam_spelling::parse_type;
use serde_json::{Value, json};

use crate::support::*;

pub fn values() -> Target {
    Target::Values { topic: "t".into() }
}

pub struct Written {
    pub messages: Vec<Vec<u8>>,
    pub shape: Shape,
    reader_options: Option<Value>,
}

impl Written {
    /// As the host does it: nothing may be rejected, and a column that keeps its type must keep its values.
    pub fn read_back(&self, rows: &Rows) -> Option<Decoded> {
        let decoded = messages(self.reader_options.as_ref()?, &self.messages);
        assert_eq!(decoded.rejects, []);
        for (field, column) in decoded.batches[0].fields() {
            let (original_field, original) = rows.column(&field.name).unwrap();
            assert!(field != original_field || column == original, "{field} changed");
        }
        Some(decoded)
    }
}

pub fn encode(options: &Value, target: Target, rows: &Rows) -> Result<Written> {
    let mut encoder = JsonEncoder::open(parse_options(&options.to_string())?, target)?;
    let (mut plan, planned) = encoder.plan(&Shape::Rows(rows.schema.clone()))?;
    let outcome = encoder.encode_messages(&mut plan, &Payload::Rows(rows.clone()))?;
    outcome.check(rows.len).unwrap();
    let payload = &outcome.batches[0].payload;
    assert_eq!(payload.shape(), planned.output);
    let messages = payload.messages().unwrap().iter().map(|message| message.unwrap().to_vec()).collect();
    Ok(Written { messages, shape: planned.output, reader_options: planned.reader_options })
}

fn one_row(columns: Vec<(Field, Column)>) -> Rows {
    let (fields, columns): (_, Vec<_>) = columns.into_iter().unzip();
    Rows { schema: Schema::new(fields).into(), len: 1, columns }
}

fn column(name: &str, type_name: &str, push: impl Fn(&mut Column)) -> (Field, Column) {
    let field = parse_type(name, type_name).unwrap();
    let mut column = Column::new(&field);
    push(&mut column);
    (field, column)
}

#[test]
fn what_json_cannot_give_back_is_not_compared() {
    let deep = format!("{}{{\"k\":1,\"k\":\"\\ud800\"}}{}", "[ ".repeat(5000), "]".repeat(5000));
    let huge = Field::new("huge", DataType::FixedBytes(70_000));
    let mut symbols = Column::new(&Field::new("", DataType::Text));
    symbols.push_bytes(b"red");
    let colour =
        Field::new("colour", DataType::Dictionary).with_children(vec![Field::new("", DataType::Text)]);
    let rows = one_row(vec![
        column("nan", "float64", |column| column.push(-f64::NAN)),
        column("deep", "json", |column| column.push_bytes(deep.as_bytes())),
        (huge, Column { len: 1, values: vec![0; 70_000], ..Column::default() }),
        (colour, Column { len: 1, values: vec![0; 4], children: vec![symbols], ..Column::default() }),
        column("day", "date", |column| column.push(i32::MIN)),
    ]);
    let read = encode(&json!({}), values(), &rows).unwrap().read_back(&rows).unwrap();
    assert_eq!(read.json_rows(), [r#"{"colour":"red","day":"-5877641-06-23"}"#]);

    let empty = encode(&json!({}), values(), &one_row(vec![])).unwrap();
    assert_eq!((empty.messages, empty.reader_options), (vec![b"{}".to_vec()], None));
}

#[test]
fn a_file_reads_back_too() {
    let rows = one_row(vec![column("a", "text", |column| column.push_bytes(b"x\ny"))]);
    let mut encoder = JsonEncoder::open(parse_options("{}").unwrap(), Target::File).unwrap();
    let (mut plan, planned) = encoder.plan(&Shape::Rows(rows.schema.clone())).unwrap();
    let block = encoder.encode_block(&mut plan, &Payload::Rows(rows.clone()), &[0; 16]).unwrap();
    assert_eq!(block.bytes, b"{\"a\":\"x\\ny\"}\n");
    assert_eq!(file(&planned.reader_options.unwrap(), block.bytes).batches, [rows]);
}

#[test]
fn with_a_registry_messages_are_framed_and_their_schema_registered() {
    let host = TestHost::install();
    let rows = one_row(vec![column("id", "int64 not null", |column| column.push(7_i64))]);
    let unregistered = json!({ "registry": {}, "auto_register": false });
    assert_says(
        encode(&unregistered, values(), &rows).err().unwrap(),
        "not registered under the subject `t-value`",
    );

    let written = encode(&json!({ "registry": {} }), values(), &rows).unwrap();
    assert_eq!((&written.messages[0], &written.shape), (&framed(1, r#"{"id":7}"#), &Shape::Raw));
    assert!(written.read_back(&rows).is_some());
    assert_eq!(encode(&unregistered, values(), &rows).unwrap().messages, written.messages);
    let key = encode(&json!({ "registry": {} }), Target::Keys { topic: "t".into() }, &rows).unwrap();
    assert_eq!(key.messages, [framed(2, "7")]);
    encode(&json!({ "registry": {}, "subject": "mine" }), values(), &rows).unwrap();
    encode(&json!({ "registry": {}, "subject_strategy": "topic_record" }), values(), &rows).unwrap();

    let schemas = host.0.take().schemas;
    assert_eq!(
        Vec::from_iter(schemas.iter().map(|(subject, _)| subject)),
        ["t-value", "t-key", "mine", "t-Row"]
    );
    assert_says(&schemas[0].1.text, r#""properties":{"id":{"type":"integer"}},"required":["id"]"#);
    assert_says(encode(&json!({ "registry": {} }), Target::File, &rows).err().unwrap(), "is for messages");
    assert_says(encode(&json!({ "subject": "s" }), values(), &rows).err().unwrap(), "needs a `registry`");
}
