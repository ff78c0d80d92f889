use cofferdam_sdk::host::Host;
use cofferdam_sdk::testing::decode_messages;
use cofferdam_sdk::{Column, Decoder, Error, Messages};
use serde_json::{Value, json};

use crate::support::*;

fn version(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().unwrap().keys().collect();
    json!({ "type": "object", "required": required, "properties": properties })
}

#[test]
fn versions_widen_into_one_schema_in_whatever_order_they_come() {
    let host = TestHost::install();
    let old = host.add(&version(json!({ "id": { "type": "integer" }, "gone": { "type": "string" } })), &[]);
    let new = host.add(&version(json!({ "note": { "type": "string" }, "id": { "type": "number" } })), &[]);
    let (old, new) = (framed(old, r#"{"id":1,"gone":"x"}"#), framed(new, r#"{"id":1.5,"note":"y"}"#));
    for input in [[&old, &new, &old], [&new, &old, &new]] {
        let decoded = messages(&json!({ "registry": {} }), &input);
        assert_eq!((decoded.batches.len(), decoded.batches[0].len), (1, 3));
        assert_eq!(columns(&decoded), "id: float64, gone: text?, note: text?");
    }
}

#[test]
fn versions_that_conflict_have_batches_of_their_own() {
    let listed = |name| schema_file(&version(json!({ "id": { "type": name } })));
    let options = json!({ "schemas": { "1": listed("integer"), "2": listed("string") } });
    assert_eq!(open(&options).schema(), None);
    let decoded =
        messages(&options, &[framed(1, r#"{"id":1}"#), framed(2, r#"{"id":"a"}"#), framed(3, "{}")]);
    assert_eq!((decoded.batches.len(), columns(&decoded)), (2, "id: text".into()));
    assert_says(&decoded.rejects[0].1.reason, "`schemas` has no schema with id 3");
}

#[test]
fn references_chain_and_form_a_diamond() {
    let host = TestHost::install();
    let costs = version(json!({ "cost": { "$ref": "money.json" } }));
    let references =
        [("money.json", json!({ "type": "integer" })), ("line.json", costs.clone()), ("fee.json", costs)];
    let id = host.add(
        &version(json!({ "line": { "$ref": "line.json" }, "fee": { "$ref": "fee.json" } })),
        &references,
    );
    let decoded =
        messages(&json!({ "registry": {} }), &[framed(id, r#"{"line":{"cost":1},"fee":{"cost":2}}"#)]);
    assert_eq!(columns(&decoded), "line: struct<cost: int64>, fee: struct<cost: int64>");
}

#[test]
fn neither_an_outage_nor_an_unknown_id_is_remembered() {
    let (host, mut decoder) = (TestHost::install(), open(&json!({ "registry": {} })));
    let mut decode = || decode_messages(&mut decoder, &[framed(1, "\"key\"")]);
    host.0.borrow_mut().is_down = true;
    assert!(matches!(decode(), Err(Error::Retry(_))));
    host.0.borrow_mut().is_down = false;
    assert_says(&decode().unwrap().rejects[0].1.reason, "the registry has no schema with id 1");
    host.add(&json!({ "type": "string" }), &[]);
    assert_eq!(decode().unwrap().json_rows(), [r#"{"value":"key"}"#]);
}

#[test]
fn the_wrong_framing_or_format_is_named() {
    let avro = TestHost::install().register_schema("", "AVRO", "\"string\"").unwrap();
    let reason = |options: Value, message: &[u8]| messages(&options, &[message]).rejects.remove(0).1.reason;
    assert_says(reason(json!({ "registry": {} }), &framed(avro, "")), "with `avro`");
    assert_says(reason(json!({ "registry": {} }), b"{}"), "does not start with Confluent framing");
    assert_says(reason(json!({}), &framed(200, "{}")), "(id 200), set `registry`");

    let mut headers = Column::new(Messages::headers_field());
    headers.children[0].push_bytes(b"__value_schema_id");
    headers.children[1].push_bytes(&[1; 17]);
    headers.end_list();
    let input = Messages { headers: Some(headers), ..Messages::from_iter(["{}"]) };
    let outcome = open(&json!({ "registry": {} })).decode(&input).unwrap();
    assert_says(&outcome.rejects[0].reason, "`__value_schema_id` header");
}
