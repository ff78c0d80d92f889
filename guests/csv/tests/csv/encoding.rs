//! What the encoder writes.

use cofferdam_sdk::{Encoder, Payload, Rows, Target};
use serde_json::{Value, json};

use crate::support::*;

fn table(columns: Value, file: &str) -> Rows {
    let options = json!({ "columns": columns, "header": false, "separator": ",", "empty_rows": "keep" });
    read(options, file).unwrap().batches.remove(0)
}

fn text(options: Value, rows: &Rows) -> String {
    String::from_utf8(write(&options, rows).0).unwrap()
}

#[test]
fn options_shape_the_file() {
    let rows = table(json!({ "a;b": "text", "n": "decimal(4,2)" }), "\"x,\"\"y\"\"\",-1.5\n\"\",\nNULL,0\n");
    assert_eq!(text(json!({}), &rows), "\"a;b\",n\n\"x,\"\"y\"\"\",-1.50\n\"\",\nNULL,0.00\n");
    let options = json!({
        "header": false, "separator": ";", "decimal_mark": ",", "line_ending": "crlf", "bom": true, "null_value": "NULL",
    });
    assert_eq!(text(options, &rows), "\u{feff}\"x,\"\"y\"\"\";-1,50\r\n\"\";NULL\r\n\"NULL\";0,00\r\n");
}

#[test]
fn formulas_are_guarded() {
    let file = "=1+1,-1\n+a,-1\n-b,-1\n@c,-1\n\"\td\",-1\n\"\re\",-1\n'=f,-1\n'g,-1\n";
    let rows = table(json!({ "=t": "text", "n": "int8" }), file);
    let guarded = "'=t,n\n'=1+1,-1\n'+a,-1\n'-b,-1\n'@c,-1\n'\td,-1\n\"'\re\",-1\n''=f,-1\n'g,-1\n";
    assert_eq!(text(json!({}), &rows), guarded);
    assert_eq!(text(json!({ "formula_guard": false }), &rows), format!("=t,n\n{file}"));
    let restored = read(json!({ "formula_guard": true }), guarded).unwrap();
    assert_eq!(restored.batches[0].column("=t").unwrap().1, &rows.columns[0]);
}

#[test]
fn a_row_is_never_a_blank_line() {
    assert_eq!(text(json!({}), &table(json!({ "n": "int8" }), "1\n\n2\n")), "n\n1\n\"\"\n2\n");
    assert_eq!(rows(json!({}), "n\n1\n\"\"\n2\n")[1], json!({ "n": null }));
    let texts = table(json!({ "t": "text" }), "\n\"\"\n\" \"\n");
    assert_eq!(text(json!({}), &texts), "t\n\"\"\n\"\"\n\" \"\n");
    says(&logged(), &["null_value"]);
    assert_eq!(text(json!({ "null_value": "\\N" }), &texts), "t\n\\N\n\"\"\n\" \"\n");
}

#[test]
fn keys_are_not_guarded() {
    let payload = Payload::Rows(table(json!({ "t": "text" }), "-a\n"));
    let topic = || "topic".to_owned();
    for (target, expected) in
        [(Target::Keys { topic: topic() }, "-a"), (Target::Values { topic: topic() }, "'-a")]
    {
        let mut encoder = encoder(&json!({}), target).unwrap();
        let (mut plan, _) = encoder.plan(&payload.shape()).unwrap();
        let outcome = encoder.encode_messages(&mut plan, &payload).unwrap();
        assert_eq!(outcome.batches[0].payload.messages().unwrap().values.bytes(0), expected.as_bytes());
    }
    assert!(encoder(&json!({ "header": true }), Target::Values { topic: topic() }).is_err());
}
