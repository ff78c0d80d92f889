use cofferdam_raw::{RawDecoder, RawEncoder};
use cofferdam_sdk::testing::{self, Arrival};
use cofferdam_sdk::{DataType, Decoder, Encoder, Field, Payload, Rows, Schema, Shape, Target, parse_options};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn decoder() -> RawDecoder {
    testing::open(&json!({})).unwrap()
}

fn encoder(options: Value) -> RawEncoder {
    RawEncoder::open(parse_options(&options.to_string()).unwrap(), Target::File).unwrap()
}

#[test]
fn an_empty_file_has_no_record_and_a_huge_one_is_refused() {
    assert_eq!(testing::decode_file(&mut decoder(), b"", Arrival::default()).unwrap().records, 0);
    let mut splitter = decoder().splitter(1 << 18).unwrap();
    assert_eq!(splitter.split(&vec![0; 64 << 20], false), Ok(Vec::new()));
    assert!(splitter.split(&[0], true).unwrap_err().to_string().contains("64 MiB"));
}

#[test]
fn the_column_must_be_clear_and_hold_bytes() {
    let schema = Schema::new(vec![Field::new("a", DataType::Int32), Field::new("b", DataType::Text)]);
    let plan = |options| encoder(options).plan(&Shape::Rows(schema.clone().into())).map(|(index, _)| index);
    assert_eq!(plan(json!({ "column": "b" })), Ok(1));
    assert!(plan(json!({})).unwrap_err().to_string().contains("set `column`"));
    assert!(plan(json!({ "column": "a" })).unwrap_err().to_string().contains("`a` is int32"));
}

#[test]
fn a_dictionary_gives_its_values_and_a_null_is_rejected() {
    let field =
        Field::new("a", DataType::Dictionary).nullable().with_children(vec![Field::new("v", DataType::Text)]);
    let mut rows = Rows::with_capacity(Schema::new(vec![field.clone()]).into(), 0);
    let column = &mut rows.columns[0];
    ["x", "yz"].iter().for_each(|text| column.children[0].push_bytes(text.as_bytes()));
    column.push(1_u32);
    column.push_null(&field);
    column.push(0_u32);
    let input = Payload::Rows(Rows { len: 3, ..rows });
    let block = encoder(json!({})).encode_block(&mut 0, &input, &[0; 16]).unwrap();
    assert_eq!((block.bytes.as_slice(), block.records, block.rejects[0].index), (&b"yzx"[..], 2, 1));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn messages_come_back_unchanged(messages in vec(vec(any::<u8>(), 0..20), 0..10)) {
        let input = Payload::Rows(testing::decode_messages(&mut decoder(), &messages).unwrap().batches.remove(0));
        let outcome = encoder(json!({})).encode_messages(&mut 0, &input).unwrap();
        prop_assert_eq!(&outcome.batches[0].payload, &Payload::Raw(messages.iter().collect()));
    }

    #[test]
    fn a_file_is_one_record_however_it_arrives(file in vec(any::<u8>(), 1..100), read_bytes in 1..20_usize) {
        let arrival = Arrival { read_bytes, chunk_bytes: 8, is_pipe: false };
        let mut decoded = testing::decode_file(&mut decoder(), &file, arrival).unwrap();
        let block = encoder(json!({})).encode_block(&mut 0, &Payload::Rows(decoded.batches.remove(0)), &[0; 16]);
        prop_assert_eq!((decoded.records, block.unwrap().bytes), (1, file));
    }
}
