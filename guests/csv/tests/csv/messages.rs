use cofferdam_sdk::testing::decode_messages;
use serde_json::json;

use crate::support::*;

#[test]
fn each_message_is_one_row() {
    let mut decoder = decoder(&json!({ "columns": { "id": "int64", "name": "text" } })).unwrap();
    let messages: [&[u8]; 9] = [
        b"1,\"a\nb\"",
        b"2,\"open",
        b"3,c\r\n",
        b"4,d\n5,e",
        b"x,f",
        b",",
        b"",
        b"6,\xe5r",
        b"\xef\xbb\xbf7,\"\"\r",
    ];
    let decoded = decode_messages(&mut decoder, &messages).unwrap();
    let expected = [
        (json!(1), json!("a\nb")),
        (json!(3), json!("c")),
        (json!(null), json!(null)),
        (json!(7), json!("")),
    ];
    assert_eq!(values(&decoded), json!(expected.map(|(id, name)| json!({ "id": id, "name": name }))));
    let reasons = ["never closed", "more than one row", "whole number", "1 cell", "not UTF-8"];
    assert_eq!(decoded.rejects.len(), reasons.len());
    rejects(&decoded).iter().zip(reasons).for_each(|(reject, reason)| says(reject, &[reason]));
}

#[test]
fn many_messages_span_tiles() {
    let mut decoder =
        decoder(&json!({ "columns": { "a": "int64", "b": "text" }, "separator": "tab" })).unwrap();
    let messages: Vec<String> = (0..3000).map(|number| format!("{number}\tx{number}")).collect();
    let expected: Vec<_> =
        (0..3000).map(|number| json!({ "a": number, "b": format!("x{number}") })).collect();
    assert_eq!(values(&decode_messages(&mut decoder, &messages).unwrap()), json!(expected));
}

#[test]
fn messages_need_columns() {
    let refusal = decode_messages(&mut decoder(&json!({})).unwrap(), &["1,2"]).unwrap_err();
    says(&refusal.to_string(), &["`columns`"]);
}
