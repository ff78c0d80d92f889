use cofferdam_sdk::testing;
use serde_json::json;

use crate::support::*;

#[test]
fn values_that_fit_are_exact() {
    for (column_type, value, printed) in [
        ("int64", "9007199254740993", None),
        ("int64", "-9223372036854775808", None),
        ("uint64", "18446744073709551615", None),
        ("int8", "-128", None),
        ("int32", "1.20e2", Some("120")),
        ("int64", "\"9007199254740993\"", Some("9007199254740993")),
        ("uint8", "-0", Some("0")),
        ("int64", "0e999999999999999999999", Some("0")),
        ("decimal(38,8)", "123456789012345678901234567890.12345678", None),
        ("decimal(38,18)", "-1234567890123456789", Some("-1234567890123456789.000000000000000000")),
        ("decimal(76,0)", &"9".repeat(76), None),
        ("decimal(4,2)", "1.50000", Some("1.50")),
        ("decimal(2,2)", "5E-2", Some("0.05")),
        ("float64", "-0", Some("-0.0")),
        ("float64", "1152921504606846976", Some("1.152921504606847e+18")),
        ("float64", "3.14159265358979323846", Some("3.141592653589793")),
        ("float64", "NaN", Some("\"NaN\"")),
        ("float32", "\"-Infinity\"", None),
        ("float32", "16777217.000000001", Some("16777218.0")),
        ("text", r#""\u00c5\ud83d\ude00\/\b""#, Some(r#""Å😀/\u0008""#)),
        ("json", "{ \"a b\" :\n[1.10, 1e400, \"\\u00c5 \"] }", Some(r#"{"a b":[1.10,1e400,"\u00c5 "]}"#)),
        ("timestamp(ms)", "\"2020-07-09T01:02:03.5-07:30\"", Some("\"2020-07-09T08:32:03.500Z\"")),
        ("timestamp(s)", "\"2020-07-09 01:02:03.000\"", Some("\"2020-07-09T01:02:03Z\"")),
        ("timestamp(ns)", "\"1677-09-21T00:12:43.145224192Z\"", None),
        ("date", "\"+300000-02-29\"", None),
        ("date", "\"2020\\u002d07-09\"", Some("\"2020-07-09\"")),
        ("local_timestamp(s)", "\"-0001-12-31T23:59:59\"", None),
        ("map<int32, list<boolean>>", r#"{"-1":[true,null],"2":[]}"#, None),
        ("struct<a: int64, b: text>", r#"{ "\u0062" : "x" }"#, Some(r#"{"a":null,"b":"x"}"#)),
    ] {
        assert_eq!(through(column_type, value).as_deref(), Ok(printed.unwrap_or(value)), "{column_type}");
    }
}

#[test]
fn values_that_would_change_are_rejected() {
    for (column_type, value, said) in [
        ("int64", "9223372036854775808", "does not fit int64"),
        ("uint64", "18446744073709551616", "does not fit"),
        ("uint8", "-1", "does not fit"),
        ("int64", "1e999999999999", "does not fit"),
        ("int64", "1.5", "not a whole number"),
        ("int64", "\"007\"", "\"007\" is not a number"),
        ("int64", "\"\"", "is not a number"),
        ("int64", "NaN", "is not a number"),
        ("int64", "true", "true is not a number"),
        ("decimal(4,2)", "1.005", "after the point"),
        ("decimal(4,2)", "100", "before the point"),
        ("float64", "9007199254740993", "changed by a float"),
        ("float32", "16777217", "changed by a float"),
        ("float64", "1e400", "too large or too small"),
        ("float32", "1e-60", "too large or too small"),
        ("text", "7", "not a string"),
        ("boolean", "1", "not true or false"),
        ("timestamp", "1594288799", "`pattern`"),
        ("timestamp(ms)", "\"2020-07-09T01:02:03.0001Z\"", "finer unit"),
        ("timestamp", "\"2020-07-09T23:59:60Z\"", "does not exist"),
        ("timestamp(ns)", "\"2263-01-01T00:00:00Z\"", "nanoseconds reach"),
        ("local_timestamp", "\"2020-07-09T01:02:03Z\"", "offset"),
        ("date", "\"2021-02-29\"", "does not exist"),
        ("date", "\"+9000000-01-01\"", "is not a date"),
        ("bytes", "\"a!\"", "base64"),
        ("list<int64>", "{}", "not an array"),
        ("text not null", "null", "`not null`"),
    ] {
        let reject = through(column_type, value).unwrap_err();
        assert_says(reject.reason, said);
        assert_eq!(reject.column.as_deref(), Some("c"));
    }
    let nested = through("list<struct<a: struct<b: int8 not null>>>", r#"[{"a":{}}]"#).unwrap_err();
    assert_eq!(nested.column.as_deref(), Some("c.a.b"));
}

#[test]
fn broken_records_are_rejected_wherever_the_fault_lies_and_leave_nothing_behind() {
    let good = r#"{"t":"x","m":{"k":1},"j":[1]}"#;
    for options in [json!({ "columns": { "t": "text", "m": "map<text, int64>", "j": "json" } }), json!({})] {
        for (bad, said) in [
            (&br#"{"t":"a","t":"b"}"#[..], "\"t\" appears twice"),
            (br#"{"t":null,"\u0074":"b"}"#, "appears twice"),
            (br#"{"m":{"k":1,"k":2}}"#, "appears twice"),
            (br#"{"j":[{"a":{"a":1},"\u0061":2}]}"#, "appears twice"),
            (br#"{"x":1,"y":1,"x":2}"#, "appears twice"),
            (br#"{"t":"\ud83d"}"#, "surrogate"),
            (br#"{"j":["\ude00\ud83d"]}"#, "surrogate"),
            (br#"{"x":"\ud83dx"}"#, "surrogate"),
            (b"{\"t\":\"\xe5\"}", "not valid UTF-8"),
            (b"{\"t\":\"a\tb\"}", "control character"),
            (br#"{"t":"\x"}"#, "backslash"),
            (br#"{"t":"a"} x"#, "at character 11"),
            (b"{\"t\":\"a\"}\0", "more follows"),
            (br#"{'t':"a"}"#, "a key in double quotes"),
            (br#"{"t":"a", }"#, "remove the trailing comma"),
            (br#"{"t":"a"} // note"#, "remove the comment"),
            (br#"{"m":{"k":01}}"#, "leading zeros"),
            (br#"{"j":[1.]}"#, "a digit"),
            (br#"{"j":[1}}"#, "`,` or `]`"),
            (br#"{"t":"a"#, "cut short"),
            (b"", "empty"),
        ] {
            let decoded = messages(&options, &[good.as_bytes(), bad, good.as_bytes()]);
            assert_eq!(decoded.json_rows(), [good, good], "{}", bad.escape_ascii());
            assert_says(&decoded.rejects[0].1.reason, said);
        }
    }
}

#[test]
fn a_message_cannot_run_on_into_the_next() {
    let decoded =
        messages(&json!({ "columns": { "n": "int64" } }), &["1", "2", "{\"n\"", ":3}", "\"4", "\""]);
    assert_eq!(decoded.json_rows(), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[test]
fn unknown_fields_follow_the_option() {
    let record = r#"{"a":1,"x":[1, 2],"l":[{"b":1},{"b":2,"y":null},null],"m":{"j":{},"k":{"z":3}}}"#;
    let with = |policy: &str| {
        let (host, declared) = (
            TestHost::install(),
            json!({ "a": "int8", "l": "list<struct<b: int8>>", "m": "map<text, struct<>>" }),
        );
        let decoded =
            messages(&json!({ "columns": declared, "unknown_fields": policy }), &[record, "{}", record]);
        (decoded, host.0.take().warnings)
    };
    let row = r#"{"a":1,"l":[{"b":1},{"b":2},null],"m":{"j":{},"k":{}}"#;
    let (warned, warnings) = with("warn");
    assert_eq!(warned.json_rows()[2], format!("{row}}}"));
    assert_eq!(warnings.len(), 3);
    assert_says(&warnings[1], "\"l.item.y\"");
    assert_eq!(with("ignore"), (warned, vec![]));
    assert_eq!(lines_of_rejects(&with("reject").0), [1, 3]);
    let kept = with("keep").0.json_rows();
    assert_eq!(
        kept[2],
        format!(r#"{row},"_unknown":{{"x":[1,2],"l":[null,{{"y":null}},null],"m":{{"k":{{"z":3}}}}}}}}"#)
    );
    assert!(kept[1].ends_with(r#""_unknown":null}"#));
}

#[test]
fn repeated_keys_can_be_kept_where_a_column_holds_them() {
    let options = json!({ "columns": { "m": "map<text, int8>", "j": "json" }, "duplicate_keys": "keep" });
    let kept = r#"{"m":{"k":1,"k":2},"j":{"k":1,"k":2}}"#;
    let decoded = messages(&options, &[kept, r#"{"j":1,"j":2}"#]);
    assert_eq!((decoded.json_rows(), lines_of_rejects(&decoded)), (vec![kept.to_owned()], vec![2]));
}

#[test]
fn a_value_alone_is_the_only_column() {
    let one = messages(&json!({ "columns": { "id": "text" } }), &[r#""a""#, r#"{"id":"b"}"#]);
    assert_eq!(one.json_rows(), [r#"{"id":"a"}"#, r#"{"id":"b"}"#]);
    let whole = messages(&json!({ "columns": { "doc": "json" }, "single_value": true }), &[r#"{"doc":1}"#]);
    assert_eq!(whole.json_rows(), [r#"{"doc":{"doc":1}}"#]);
    let two = messages(&json!({ "columns": { "a": "int8", "b": "int8" } }), &["1"]);
    assert_says(&two.rejects[0].1.reason, "is not an object");
}

#[test]
fn patterns_read_strings_and_numbers() {
    let declared = json!({ "d": { "type": "date", "pattern": "%Y-%d-%m" }, "t": { "type": "timestamp(s)", "pattern": "%s" } });
    let decoded = messages(&json!({ "columns": declared }), &[r#"{"d":"2020-07-09","t":86400}"#]);
    assert_eq!(decoded.json_rows(), [r#"{"d":"2020-09-07","t":"1970-01-02T00:00:00Z"}"#]);
}

#[test]
fn keys_match_in_any_order_and_at_any_length() {
    let (short, long) = ("k".repeat(29), "k".repeat(30));
    let mut decoder = open(&json!({ "columns": { &short: "int8", &long: "int8", "k\"": "int8" } }));
    let records = [json!({ &short: 1, &long: 2, "k\"": 3 }), json!({ "k\"": 3, &long: 2, &short: 1 })];
    let input = [0, 0, 1, 1, 0].map(|index| records[index].to_string());
    assert_eq!(
        testing::decode_messages(&mut decoder, &input).unwrap().json_rows(),
        vec![input[0].clone(); 5]
    );
}

#[test]
fn options_that_cannot_work_are_refused() {
    for (options, option) in [
        (json!({ "columns": { "a": "int" , "b": "float" } }), "columns"),
        (json!({ "columns": { "a": { "type": "list<date>", "pattern": "%F" } } }), "columns"),
        (json!({ "columns": { "a": "json", "b": "json" }, "single_value": true }), "columns"),
        (json!({ "unknown_fields": "keep" }), "unknown_fields"),
        (json!({ "registry": {}, "schema": schema_file(&json!({})) }), "registry"),
        (json!({ "registry": {}, "framing": "bare" }), "framing"),
        (json!({ "schemas": { "one": schema_file(&json!({})) } }), "schemas"),
    ] {
        assert_eq!(refusal(&options).0[0], option);
    }
}
