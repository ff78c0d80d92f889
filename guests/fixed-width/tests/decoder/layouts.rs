//! Layout files.

use cofferdam_sdk::Error;

use super::*;

#[track_caller]
fn refusal(opened: Result<FixedWidth>) -> String {
    let Err(Error::BadOption { path, message }) = opened else { panic!("the layout was not refused") };
    assert_eq!(path, ["layout"]);
    assert_says(&message, &["layout.avsc"]);
    message
}

#[test]
fn the_schema_keeps_names_types_and_docs() {
    let layout = r#"{"type": "record", "name": "log", "namespace": "com.example", "fields": [
        {"name": "order no.", "doc": "Says \",]\" \\", "type": {"type": "long", "name": "n", "len": 8,},},
        {"name": "större", "type": ["null", {"type": "string", "len": 2}]},
        {"name": "c", "type": ["int", "null"], "len": 2.0},
        {"name": "d", "type": {"type": ["null", "int"], "logicalType": "date", "len": 10}},
        {"name": "e", "type": {"type": "fixed", "size": 9, "logicalType": "decimal", "precision": 9, "len": 9}},
        {"name": "f", "type": {"type": "long", "logicalType": "local-timestamp-nanos", "len": 29}},
    ],}"#;
    let schema = open_layout(layout, json!({})).unwrap().schema().unwrap();
    assert_eq!(
        schema.to_string(),
        "order no.: int64, större: text?, c: int32?, d: date?, e: decimal(9,0), f: local_timestamp(ns)"
    );
    assert_eq!(schema.metadata("record.type"), Some("com.example.log"));
    assert_eq!(schema.fields[0].metadata("avro.doc"), Some(r#"Says ",]" \"#));
    schema.check().unwrap();
}

#[test]
fn a_file_that_is_no_layout_is_refused() {
    for (layout, phrase) in [
        ("", "JSON"),
        ("{\"type\": \"record\",\n\"fields\": [1,] oops}", "line 2"),
        (&"[".repeat(100_000), "JSON"),
        (r#""string""#, "must be a record"),
        (r#"{"type": "record", "fields": []}"#, "1 to 20000 fields"),
        (r#"{"type": "record", "fields": [7]}"#, "field 1 has no `name`"),
    ] {
        assert_says(refusal(open_layout(layout, json!({}))), &[phrase]);
    }
}

#[test]
fn a_bad_field_is_named() {
    let timed =
        |logical, pattern| json!({"type": "long", "logicalType": logical, "pattern": pattern, "len": 9});
    for (kind, phrase) in [
        (json!("string"), "no `len`"),
        (json!({"len": 3}), "needs a `type`"),
        (json!({"type": "string", "len": 0}), "not 0"),
        (json!({"type": "string", "len": 1.5}), "not 1.5"),
        (json!({"type": "string", "len": "8"}), "whole number"),
        (json!({"type": "string", "len": u64::MAX}), "whole number"),
        (json!({"type": "string", "len": 1 << 20}), "greatest width"),
        (json!({"type": {"type": "string", "len": 2}, "len": 3}), "both 3 and 2"),
        (json!({"type": ["int", "string"], "len": 3}), "union"),
        (json!({"type": "array", "items": "int", "len": 3}), "`array`"),
        (json!({"type": "long", "logicalType": "timestamp", "len": 3}), "not known"),
        (json!({"type": "string", "logicalType": "date", "len": 3}), "int or long"),
        (json!({"type": "bytes", "logicalType": "decimal", "len": 3}), "`precision`"),
        (json!({"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 3, "len": 3}), "`scale`"),
        (json!({"type": "int", "pattern": "%Y%m%d", "len": 8}), "`logicalType`"),
        (json!({"type": "double", "implied_point": true, "len": 8}), "only to decimals"),
        (json!({"type": "enum", "symbols": ["A", "A"], "len": 1}), "different strings"),
        (json!({"type": "fixed", "size": 2, "len": 1}), "`size`"),
        (timed("date", "yyyyMMdd"), "whole date"),
        (timed("date", "%Y-%m"), "whole date"),
        (timed("date", "%F %"), "cannot be used"),
        (timed("time-millis", "%I:%M"), "%p"),
        (timed("time-millis", "HHmm"), "does not give a time"),
        (timed("time-millis", "%F %T"), "has a date"),
        (timed("timestamp-millis", "%F %M"), "part of a time"),
        (timed("timestamp-millis", "%F %T %Z"), "pattern"),
        (timed("timestamp-millis", "%F %T %Q"), "time zone"),
        (timed("local-timestamp-millis", "%F %T%z"), "offset"),
    ] {
        let fields = json!([{"name": "ok", "type": "int", "len": 1}, {"name": "bad", "type": kind}]);
        assert_says(refusal(open_fields(fields, json!({}))), &["field `bad`", phrase]);
    }
}

#[test]
fn names_may_not_repeat() {
    let field = json!({"name": "a", "type": "int", "len": 1});
    assert_says(refusal(open_fields(json!([field, field]), json!({}))), &["two fields are named `a`"]);
}

#[test]
fn an_attribute_that_was_meant_to_change_values_is_not_ignored() {
    let with = |attribute: &str| {
        open_fields(json!([{"name": "a", "type": {"type": "int", "len": 8, attribute: true}}]), json!({}))
    };
    for (attribute, advice) in [
        ("impliedPoint", "`implied_point`"),
        ("implied_decimal", "`implied_point`"),
        ("logicaltype", "`logicalType`"),
        ("patern", "`pattern`"),
        ("format", "`pattern`"),
        ("timeZone", "local-timestamp"),
    ] {
        assert_says(refusal(with(attribute)), &["field `a`", attribute, advice]);
    }
    assert!(with("connect.name").is_ok() && with("owner").is_ok());
}
