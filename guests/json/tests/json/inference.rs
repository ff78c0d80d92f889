use cofferdam_sdk::testing::{Arrival, decode_file, decode_messages};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn each_mix_of_values_gets_a_type_that_holds_them() {
    for (values, inferred) in [
        (&["1", "null", "-9223372036854775808", "9007199254740993"][..], "int64?"),
        (&["1", "9223372036854775808", "18446744073709551615"], "uint64?"),
        (&["-1", "9223372036854775808"], "decimal(38,0)?"),
        (&["18446744073709551616"], "decimal(38,0)?"),
        (&[&"9".repeat(39)], "decimal(76,0)?"),
        (&[&"9".repeat(77)], "json?"),
        (
            &["1", "0.1", "0.30000000000000004", "9007199254740992", "5e-324", "1.500000000000000000000"],
            "float64?",
        ),
        (&["1", "NaN", "-Infinity"], "float64?"),
        (&["0.5", "9007199254740993"], "decimal(38,1)?"),
        (&["0.10000000000000001"], "decimal(38,17)?"),
        (&["123456789012345678901234567890.12345678"], "decimal(38,8)?"),
        (&["1e400"], "json?"),
        (&["\"007\"", "\"2020-07-09\""], "text?"),
        (&["1", "\"1\""], "json?"),
        (&["null"], "null"),
        (&["{}"], "json?"),
        (&["[]", "[true]"], "list<boolean?>?"),
        (&["[1]", "[\"a\"]"], "list<json?>?"),
        (&["[1]", "{\"a\":1}"], "json?"),
        (
            &["{\"b\":1}", "{}", "{\"a\":[{\"x\":1}],\"b\":1.5}"],
            "struct<b: float64?, a: list<struct<x: int64?>?>?>?",
        ),
    ] {
        let decoded =
            file(&json!({}), values.iter().map(|value| format!("{{\"c\":{value}}}\n")).collect::<String>());
        assert_eq!((columns(&decoded), decoded.rejects), (format!("c: {inferred}"), vec![]), "{values:?}");
    }
}

#[test]
fn a_file_has_one_schema_and_a_pipe_widens() {
    let text = "{\"b\":1}\n".repeat(100) + "{\"a\":\"late\",\"b\":true}\n{\"b\":2}\n";
    let schemas = |is_pipe| {
        let arrival = Arrival { read_bytes: 80, chunk_bytes: 80, is_pipe };
        let decoded = decode_file(&mut open(&json!({})), text.as_bytes(), arrival).unwrap();
        assert_eq!(decoded.json_rows()[100..], [r#"{"b":true,"a":"late"}"#, r#"{"b":2,"a":null}"#]);
        let mut schemas: Vec<String> = decoded.batches.iter().map(|rows| rows.schema.to_string()).collect();
        schemas.dedup();
        schemas
    };
    assert_eq!(schemas(false), ["b: json?, a: text?"]);
    assert_eq!(schemas(true), ["b: int64?", "b: json?, a: text?"]);
}

#[test]
fn messages_widen_from_batch_to_batch_and_never_narrow() {
    let mut decoder = open(&json!({}));
    let mut next = |message| columns(&decode_messages(&mut decoder, &[message]).unwrap());
    assert_eq!(next(r#"{"b":1}"#), "b: int64?");
    assert_eq!(next(r#"{"a":"x","b":0.5}"#), "b: float64?, a: text?");
    assert_eq!(next(r#""key""#), "value: text?");
    assert_eq!(next(r#"{"b":1}"#), "b: float64?, a: text?");
}

#[test]
fn a_rejected_record_shapes_no_column() {
    let text = b"{\"a\":1}\n{\"a\":\"x\",\"new\":\n{\"a\":true,\"a\":1}\n{\"a\":\"\xff\"}\n12\n{\"a\":[]}}\n";
    let decoded = file(&json!({}), text);
    assert_eq!((columns(&decoded), lines_of_rejects(&decoded)), ("a: int64?".into(), vec![2, 3, 4, 5, 6]));
    assert_says(&decoded.rejects[0].1.reason, "cut short");
    assert_says(&decoded.rejects[3].1.reason, "is not an object");
}

#[test]
fn an_object_with_data_for_keys_becomes_json() {
    let records: Vec<String> =
        (0..300).map(|n| format!(r#"{{"id":{n},"by":{{"u{n}":{{"n":{n}}}}}}}"#)).collect();
    let decoded = messages(&json!({}), &records);
    assert_eq!((columns(&decoded), decoded.json_rows()), ("id: int64?, by: json?".into(), records));
}

#[test]
fn keys_past_the_last_column_are_kept_together() {
    let host = TestHost::install();
    let wide: Value = (0..1002).map(|n| (format!("k{n}"), json!(n))).collect();
    let rows = messages(&json!({}), &[wide.to_string(), r#"{"k0":7,"other":[]}"#.into()]).json_rows();
    assert!(rows[0].ends_with(r#""k999":999,"_unknown":{"k1000":1000,"k1001":1001}}"#));
    assert!(rows[1].starts_with(r#"{"k0":7,"#) && rows[1].ends_with(r#""_unknown":{"other":[]}}"#));
    assert_eq!(host.0.take().warnings.len(), 1);
}
