use cofferdam_sdk::Decoder;
use cofferdam_sdk::testing::{Arrival, split_file};
use serde_json::{Value, json};

use crate::support::*;

fn nested(depth: usize) -> String {
    format!("{{\"c\":{}1{}}}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn nesting_is_kept_up_to_the_limit_and_refused_past_it() {
    for options in [json!({}), json!({ "columns": { "c": "json" } })] {
        let decoded = messages(&options, &[nested(1000), nested(1_000_000), "[".repeat(1_000_000)]);
        assert_eq!(decoded.json_rows(), [nested(1000)]);
        assert_says(&decoded.rejects[0].1.reason, "nested more than 1000 deep");
    }
}

#[test]
fn a_record_of_absent_fields_cannot_take_any_amount_of_memory() {
    let options = json!({ "columns": { "c": "list<struct<a: fixed_bytes(60000)>>" } });
    let decoded =
        messages(&options, &[format!("{{\"c\":[{}{{}}]}}", "{},".repeat(100_000)), "{\"c\":[{}]}".into()]);
    assert_says(&decoded.rejects[0].1.reason, "64 MiB");
    assert_eq!(decoded.json_rows().len(), 1);
}

#[test]
fn chunks_of_wide_rows_hold_few_records() {
    let (decoder, text) = (open(&json!({ "columns": { "a": "fixed_bytes(60000)" } })), "{}\n".repeat(1000));
    let chunks = split_file(&decoder, text.as_bytes(), Arrival::default()).unwrap();
    assert!(chunks.iter().all(|(chunk, _)| chunk.records < 300));
}

#[test]
fn many_keys_are_checked_without_comparing_each_pair() {
    let host = TestHost::install();
    let keys: String = (0..60_000).map(|n| format!("\"k{n}\":0,")).collect();
    let records = [format!("{{{keys}\"a\":1}}"), format!("{{{keys}\"k59999\":1}}")];
    let decoded = messages(&json!({ "columns": { "a": "int8" } }), &records);
    assert_eq!(decoded.json_rows(), [r#"{"a":1}"#]);
    assert_says(&decoded.rejects[0].1.reason, "\"k59999\" appears twice");
    assert_eq!(host.0.take().warnings.len(), 21);
}

#[test]
fn a_schema_that_doubles_at_each_reference_is_unrolled_less() {
    let level = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
    let mut levels: Value = (0..60)
        .map(|n| (n.to_string(), json!({ "properties": { "a": level(n + 1), "b": level(n + 1) } })))
        .collect();
    levels["60"] = json!(true);
    let schema = json!({ "$ref": "#/$defs/0", "$defs": levels });
    assert_eq!(open(&json!({ "schema": schema_file(&schema) })).schema().unwrap().flatten().len(), 126);
}
