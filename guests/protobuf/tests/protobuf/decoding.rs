use serde_json::{Value, json};

use crate::support::*;

fn plain(fields: &str) -> Value {
    options(&proto3(&format!("message M {{ {fields} }}")), json!({}))
}

/// Reads one field `v` of a type from this import.
fn read_one(import: &str, type_name: &str, more: Value, content: &[u8]) -> String {
    let schema = proto3(&format!("import '{import}.proto'; message M {{ {type_name} v = 1; }}"));
    read(&options(&schema, more), &delimited(1, content))
}

fn numbers(values: &[i64]) -> Vec<u8> {
    let mut out = Vec::new();
    values
        .iter()
        .zip(1..)
        .for_each(|(value, number)| prost::encoding::int64::encode(number, value, &mut out));
    out
}

#[test]
fn repeated_numbers_may_be_packed_or_not_in_one_message() {
    assert_eq!(
        read(&plain("repeated int32 v = 1;"), &[8, 1, 10, 2, 2, 3, 10, 0, 8, 4]),
        r#"{"v":[1,2,3,4]}"#
    );
    assert_says(
        &read(&plain("repeated fixed32 v = 1;"), &[10, 5, 1, 0, 0, 0, 9]),
        "v: the message does not follow",
    );
}

#[test]
fn a_map_entry_may_lack_its_key_or_value() {
    let options = plain("message I { int32 n = 1; } map<string, I> m = 1; map<int32, int32> k = 2;");
    assert_eq!(
        read(&options, &[10, 0, 18, 2, 16, 5, 18, 4, 16, 6, 8, 0]),
        r#"{"m":{"":{"n":0}},"k":{"0":6}}"#
    );
}

#[test]
fn values_that_a_library_would_change_are_rejected() {
    assert_says(
        &read(&plain("int32 v = 1;"), &numbers(&[1 << 31])),
        "2147483648 is too large for the type int32",
    );
    assert_says(&read(&plain("uint32 v = 1;"), &numbers(&[-1])), "too large for the type uint32");
    assert_says(&read(&plain("bool v = 1;"), &numbers(&[2])), "too large for the type bool");
    assert_says(
        &read(&plain("string v = 1;"), &[8, 1]),
        "field 1 is a varint, and `v` must be length-delimited",
    );
    let nested = plain("message I { string s = 1; } repeated I v = 1;");
    assert_says(&read(&nested, &[10, 3, 10, 1, 0xff]), r#"v.s: the string "\xFF" is not UTF-8"#);
}

#[test]
fn other_formats_are_named() {
    assert_says(&read(&plain("int32 v = 1;"), &[0, 0, 0, 0, 7, 0, 8, 1]), "Confluent framing (id 7)");
    assert_says(&read(&plain("int32 v = 1;"), br#"{"v": 1}"#), "is JSON");
}

#[test]
fn a_required_field_may_come_in_a_later_part() {
    let options = options(
        "message I { required int32 a = 1; optional int32 b = 2; } message M { optional I i = 1; }",
        json!({}),
    );
    assert_says(
        &read(&options, &[10, 2, 16, 2]),
        "i.a: the message does not follow `M`: the required field `a`",
    );
    assert_eq!(read(&options, &[10, 2, 16, 2, 10, 2, 8, 1]), r#"{"i":{"a":1,"b":2}}"#);
}

#[test]
fn extensions_are_columns_and_defaults_can_be_left_null() {
    let schema = "message M { optional int32 a = 1 [default = 7]; extensions 10 to 20; }
                  extend M { optional int32 a = 10; repeated string b = 11; }";
    let message = [80, 3, 90, 1, b'x'];
    assert_eq!(read(&options(schema, json!({})), &message), r#"{"a":7,"[a]":3,"b":["x"]}"#);
    assert_eq!(
        read(&options(schema, json!({ "fill_defaults": false })), &[]),
        r#"{"a":null,"[a]":null,"b":[]}"#
    );
}

#[test]
fn unknown_fields_are_never_dropped_silently() {
    let (host, schema) = (FakeHost::install(), proto3("message M { int32 a = 1; }"));
    let with = |policy: &str| options(&schema, json!({ "unknown_fields": policy }));
    // Field 2 is a group with a group in it.
    let message = [19, 27, 28, 20, 8, 1];
    assert_eq!(read(&with("keep"), &message), r#"{"a":1,"_unknown_fields":"ExscFA=="}"#);
    assert_says(&read(&with("reject"), &message), "field 2 of `M` is not in the schema");
    assert_eq!(read(&with("ignore"), &message), r#"{"a":1}"#);
    assert_says(&read(&with("ignore"), &[19, 28]), "a group ends that was not begun");
    assert!(host.warnings.borrow().is_empty());

    let decoded = decode(&options(&schema, json!({})), &[&[40, 1, 8][..], &message, &message]);
    assert_eq!((decoded.json_rows().len(), host.warnings.borrow().len()), (2, 1));
    assert_says(&host.warnings.borrow()[0], "field 2 of `M`");
}

#[test]
fn timestamps_are_exact_or_rejected_with_the_way_out() {
    let at = |more, parts: &[i64]| {
        read_one("google/protobuf/timestamp", "google.protobuf.Timestamp", more, &numbers(parts))
    };
    let (year_one, micros) = (-62_135_596_800, json!({ "timestamp_unit": "us" }));
    assert_eq!(at(json!({}), &[-1, 5]), r#"{"v":"1969-12-31T23:59:59.000000005Z"}"#);
    assert_eq!(at(json!({}), &[-9_223_372_037, 145_224_192]), r#"{"v":"1677-09-21T00:12:43.145224192Z"}"#);
    assert_says(&at(json!({}), &[year_one]), "`timestamp_unit: us`");
    assert_eq!(at(micros.clone(), &[year_one]), r#"{"v":"0001-01-01T00:00:00.000000Z"}"#);
    assert_says(&at(micros, &[0, 1]), "finer than `timestamp_unit`");
    assert_says(&at(json!({}), &[0, -1]), "seconds 0, nanos -1 is out of range");
    assert_eq!(at(json!({ "well_known_types": false }), &[0, -1]), r#"{"v":{"seconds":0,"nanos":-1}}"#);
}

#[test]
fn other_well_known_types_become_one_value() {
    let one = |import, name, content: &[u8]| read_one(import, name, json!({}), content);
    let duration =
        |parts: &[i64]| one("google/protobuf/duration", "google.protobuf.Duration", &numbers(parts));
    assert_eq!(duration(&[-315_576_000_000, -1]), r#"{"v":-315576000000.000000001}"#);
    assert_says(&duration(&[1, -1]), "out of range");
    let date = |parts: &[i64]| one("google/type/date", "google.type.Date", &numbers(parts));
    assert_eq!(date(&[2024, 2, 29]), r#"{"v":"2024-02-29"}"#);
    assert_says(&date(&[0, 2, 28]), "`well_known_types: false`");
    let time = one("google/type/timeofday", "google.type.TimeOfDay", &numbers(&[23, 59, 58, 7]));
    assert_eq!(time, r#"{"v":"23:59:58.000000007"}"#);
    let decimal = |content: &[u8]| one("confluent/types/decimal", "confluent.type.Decimal", content);
    assert_eq!(decimal(&[10, 2, 0xff, 0x38, 24, 4]), r#"{"v":"-0.0200"}"#);
    assert_says(&decimal(&[10, 1, 1, 24, 0xff, 0xff, 0xff, 0x7f]), "out of range");
    assert_eq!(one("google/protobuf/empty", "google.protobuf.Empty", &[]), r#"{"v":{}}"#);
    let any = one("google/protobuf/any", "google.protobuf.Any", &[10, 1, b'u', 18, 1, 0]);
    assert_eq!(any, r#"{"v":{"type_url":"u","value":"AA=="}}"#);
}

#[test]
fn a_struct_is_json() {
    let schema = proto3("import 'google/protobuf/struct.proto'; message M { google.protobuf.Struct v = 1; }");
    let with = |value: &str| {
        read(
            &options(&schema, json!({})),
            &written(&schema, &format!("v {{ fields {{ key: 'k' value {{ {value} }} }} }}")),
        )
    };
    let items = [
        "number_value: 3",
        "number_value: 0.5",
        "null_value: NULL_VALUE",
        "string_value: ','",
        "struct_value {}",
    ];
    let list: String = items.map(|item| format!("values {{ {item} }}")).concat();
    assert_eq!(with(&format!("list_value {{ {list} }}")), r#"{"v":{"k":[3,0.5,null,",",{}]}}"#);
    assert_says(&with("number_value: inf"), "JSON cannot hold the number inf");
}

#[test]
fn a_look_alike_of_a_well_known_type_is_a_struct() {
    let schema =
        proto3("package google.protobuf; message Timestamp { string s = 1; } message M { Timestamp v = 1; }");
    assert_eq!(read(&options(&schema, json!({})), &[10, 0]), r#"{"v":{"s":""}}"#);
}

#[test]
fn recursion_becomes_json_and_has_a_limit() {
    let options = plain("M next = 1;");
    let nested = |depth| (0..depth).fold(Vec::new(), |inner, _| delimited(1, &inner));
    let decoded = decode(&options, &[nested(200), nested(201), nested(5000), vec![19; 100_000]]);
    assert_eq!(decoded.batches[0].schema.to_string(), "next: struct<next: struct<next: json?>?>?");
    assert_eq!(decoded.json_rows(), [format!("{}null{}", r#"{"next":"#.repeat(201), "}".repeat(201))]);
    decoded.rejects.iter().for_each(|(_, reject)| assert_says(&reject.reason, "nested over 200 deep"));
}

#[test]
fn a_small_message_cannot_expand_without_bound() {
    let fields: String = (1..=1000).map(|number| format!("int64 f{number} = {number};")).collect();
    let options = plain(&format!("message Wide {{ {fields} }} repeated Wide v = 1;"));
    let decoded = decode(&options, &[[10, 0].repeat(10_000), [10, 0].repeat(2)]);
    assert_says(&decoded.rejects[0].1.reason, "over 64 MiB as columns");
    assert_eq!(decoded.batches[0].columns[0].offsets, [0, 2]);
}

#[test]
fn a_schema_that_doubles_at_each_level_is_not_unrolled() {
    let levels: String =
        (0..40).map(|n| format!("message L{n} {{ L{0} a = 1; L{0} b = 2; }}", n + 1)).collect();
    let options = plain(&format!("{levels} message L40 {{ int32 n = 1; }} L0 top = 1;"));
    assert_eq!(
        decode(&options, &[[10, 2, 18, 0]]).json_rows(),
        [r#"{"top":{"a":null,"b":{"a":null,"b":null}}}"#]
    );
}
