use cofferdam_sdk::testing::{self, Arrival, Decoded};
use cofferdam_sdk::{
    DataType, Decoder, Encoder, Field, Payload, Result, Rows, Schema, Shape, Target, parse_options,
};
use cofferdam_text::{TextDecoder, TextEncoder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn decoder(options: Value) -> TextDecoder {
    testing::open(&options).unwrap()
}

fn encoder(options: Value) -> TextEncoder {
    TextEncoder::open(parse_options(&options.to_string()).unwrap(), Target::File).unwrap()
}

fn read(options: Value, file: &[u8]) -> Result<Decoded> {
    testing::decode_file(&mut decoder(options), file, Arrival::default())
}

fn texts(decoded: &Decoded) -> Vec<&str> {
    let columns = decoded.batches.iter().map(|rows| &rows.columns[0]);
    columns.flat_map(|column| (0..column.len).map(|row| str::from_utf8(column.bytes(row)).unwrap())).collect()
}

fn rows(values: &[Option<&str>]) -> Payload {
    let field = Field::new("line", DataType::Text).nullable();
    let mut rows = Rows::with_capacity(Schema::new(vec![field.clone()]).into(), 0);
    for value in values {
        match value {
            Some(text) => rows.columns[0].push_bytes(text.as_bytes()),
            None => rows.columns[0].push_null(&field),
        }
    }
    Payload::Rows(Rows { len: values.len(), ..rows })
}

#[test]
fn lines_lose_only_their_endings_and_marks() {
    let file = "\u{feff} a \r\n\nb\rc\n\u{feff}joined\nlast";
    assert_eq!(texts(&read(json!({}), file.as_bytes()).unwrap()), [" a ", "", "b\rc", "joined", "last"]);
    for empty in [&b""[..], b"\xef\xbb\xbf", b"\xff\xfe"] {
        assert_eq!(read(json!({}), empty).unwrap().records, 0);
    }
    assert!(read(json!({}), b"a\rb\r").unwrap_err().to_string().contains("CR alone"));
}

#[test]
fn a_line_in_another_encoding_is_rejected_and_names_the_option() {
    for (file, encoding, text) in
        [(&b"a\nb\xe5\r\nc\n"[..], "latin1", "bå"), (b"a\nb\0\r\nc\n", "utf-8", "b\0")]
    {
        let decoded = read(json!({}), file).unwrap();
        assert_eq!(texts(&decoded), ["a", "c"]);
        assert!(matches!(&decoded.rejects[..], [(2, reject)] if reject.reason.contains("`encoding`")));
        assert_eq!(texts(&read(json!({ "encoding": encoding }), file).unwrap()), ["a", text, "c"]);
    }
    assert!(read(json!({ "encoding": "latin1" }), b"\xff\xfea\0").is_err());
    assert!(testing::open::<TextDecoder>(&json!({ "encoding": "klingon" })).is_err());
}

#[test]
fn a_message_is_one_value_with_its_line_breaks() {
    let messages = [&b"a\r\nb\n"[..], b"", b"\xfe\xff\0\xe5", b"\xe5"];
    let decoded = testing::decode_messages(&mut decoder(json!({ "column": "body" })), &messages).unwrap();
    assert_eq!(texts(&decoded), ["a\r\nb\n", "", "å"]);
    assert_eq!((decoded.rejects[0].0, decoded.rejects[0].1.column.as_deref()), (4, Some("body")));
}

#[test]
fn a_short_line_is_not_held_back_and_an_endless_one_is_refused() {
    let mut splitter = decoder(json!({})).splitter(1 << 18).unwrap();
    assert_eq!(splitter.split(b"a\n", false).unwrap()[0].records, 1);
    let error = splitter.split(&vec![0; (64 << 20) + 1], false).unwrap_err();
    assert!(error.to_string().contains("line 2 is over the limit"));
}

#[test]
fn what_would_not_read_back_is_rejected() {
    let input = rows(&[Some("a"), None, Some("b\nc"), Some("d\r"), Some("\u{feff}e"), Some("")]);
    let block = encoder(json!({})).encode_block(&mut 0, &input, &[0; 16]).unwrap();
    assert_eq!((block.bytes.as_slice(), block.records, block.rejects.len()), (&b"a\n\n"[..], 2, 4));
    let outcome = encoder(json!({})).encode_messages(&mut 0, &input).unwrap();
    assert_eq!(outcome.batches[0].origins, [0, 2, 3, 5]);
}

#[test]
fn one_column_of_several_must_be_named() {
    let schema = Schema::new(vec![Field::new("a", DataType::Text), Field::new("b", DataType::Date)]);
    let shape = Shape::Rows(schema.into());
    assert_eq!(encoder(json!({ "column": "b" })).plan(&shape).unwrap().0, 1);
    for options in [json!({}), json!({ "column": "c" })] {
        assert!(encoder(options).plan(&shape).unwrap_err().to_string().contains("a: text, b: date"));
    }
}

/// With characters that have a line feed's byte in their UTF-16.
fn line() -> impl Strategy<Value = String> {
    let plain = any::<char>().prop_filter("a line's own", |c| !matches!(c, '\0' | '\n' | '\r' | '\u{feff}'));
    vec(prop_oneof![plain, prop::sample::select(&['\u{a00}', '\u{10a}', '\u{a0a}', '\u{100}'][..])], 0..6)
        .prop_map(String::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn lines_come_back_however_they_are_saved_and_arrive(
        lines in vec(line(), 0..10), crlf: bool, saving in 0..4, read_bytes in 1..20_usize, chunk_bytes in 1..40_usize,
    ) {
        let input = rows(&lines.iter().map(|line| Some(line.as_str())).collect::<Vec<_>>());
        let written = encoder(json!({})).encode_block(&mut 0, &input, &[0; 16]).unwrap().bytes;
        let text = String::from_utf8(written).unwrap().replace('\n', if crlf { "\r\n" } else { "\n" });
        let marked = format!("\u{feff}{text}");
        let file = match saving {
            0 => text.into_bytes(),
            1 => marked.into_bytes(),
            2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        };
        let arrival = Arrival { read_bytes, chunk_bytes, is_pipe: false };
        let decoded = testing::decode_file(&mut decoder(json!({})), &file, arrival).unwrap();
        prop_assert_eq!(texts(&decoded), lines);
    }
}
