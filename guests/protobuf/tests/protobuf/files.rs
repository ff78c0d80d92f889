use cofferdam_sdk::Decoder;
use cofferdam_sdk::testing::{Arrival, Decoded, decode_file, split_file};
use serde_json::{Value, json};

use crate::support::*;

fn text_options(more: Value) -> Value {
    options(&proto3("message M { string s = 1; }"), more)
}

fn read_file(more: Value, file: &[u8], read_bytes: usize) -> Result<Decoded, String> {
    let arrival = Arrival { read_bytes, chunk_bytes: read_bytes * 3, is_pipe: false };
    decode_file(&mut open(&text_options(more)), file, arrival).map_err(|error| error.to_string())
}

fn stream(messages: &[Vec<u8>]) -> Vec<u8> {
    messages.iter().flat_map(|message| delimited(1, message).split_off(1)).collect()
}

#[test]
fn rows_do_not_depend_on_how_bytes_arrive() {
    let texts = [0, 1, 0, 0, 125, 126, 20_000, 3].map(|length| "x".repeat(length));
    let message = |text: &String| if text.is_empty() { Vec::new() } else { delimited(1, text.as_bytes()) };
    let file = stream(&texts.each_ref().map(message));
    let wanted = texts.map(|text| format!(r#"{{"s":"{text}"}}"#));
    for read_bytes in [1, 2, 7, 130, 1 << 20] {
        assert_eq!(read_file(json!({}), &file, read_bytes).unwrap().json_rows(), wanted);
    }
}

#[test]
fn a_file_that_is_cut_short_or_claims_too_much_is_refused() {
    assert_says(&read_file(json!({}), &[2, 10, 0, 3, 10], 9).unwrap_err(), "at byte 3 is cut short");
    assert_says(&read_file(json!({}), &[2, 10, 0, 0x80], 9).unwrap_err(), "at byte 3 is cut short");
    assert_says(&read_file(json!({}), &[0xff; 20], 9).unwrap_err(), "claims over 64 MiB");
}

#[test]
fn lengths_of_four_bytes_are_not_taken_for_empty_messages() {
    let file = [0, 0, 0, 3, 10, 1, b'a'];
    for read_bytes in [1, 100] {
        assert_says(&read_file(json!({}), &file, read_bytes).unwrap_err(), "`framing: length_prefixed`");
    }
    assert_eq!(read_file(json!({ "file_framing": "delimited" }), &file, 1).unwrap().records, 4);
    assert_eq!(read_file(json!({}), &[0], 1).unwrap().records, 1);
}

#[test]
fn a_file_may_be_one_message() {
    let file = delimited(1, b"abc");
    assert_eq!(
        read_file(json!({ "file_framing": "single" }), &file, 2).unwrap().json_rows(),
        [r#"{"s":"abc"}"#]
    );
    assert_says(&read_file(json!({}), &file, 2).unwrap_err(), "`file_framing: single`");
}

#[test]
fn a_dead_letter_is_the_message_without_its_length() {
    let (mut decoder, file) = (open(&text_options(json!({}))), stream(&[vec![10, 0], vec![8, 1]]));
    let (chunk, bytes) = &split_file(&decoder, &file, Arrival::default()).unwrap()[0];
    assert_eq!(decoder.decode_chunk(chunk, bytes).unwrap().rejects[0].index, 1);
    assert_eq!(decoder.originals(chunk, bytes, &[1]).unwrap(), [Some(vec![8, 1])]);
}

#[test]
fn chunks_of_wide_rows_hold_fewer_records() {
    let fields: String = (1..=1000).map(|number| format!("int64 f{number} = {number};")).collect();
    let decoder = open(&options(&proto3(&format!("message M {{ {fields} }}")), json!({})));
    let file = [2, 8, 1].repeat(10_000);
    assert!(
        split_file(&decoder, &file, Arrival::default())
            .unwrap()
            .iter()
            .all(|(chunk, _)| chunk.records < 2000)
    );
}
