//! Types, framings and faults of single messages.

use apache_avro::types::Value as Avro;
use cofferdam_sdk::{Column, Decoder, Error, Messages};
use serde_json::{Value, json};

use crate::support::*;

fn columns(schema: &Value) -> String {
    decoder(json!({ "schema": file(schema) })).unwrap().schema().unwrap().to_string()
}

/// Why a record with one field `v` of this type is rejected.
fn fault(kind: Value, datum: &[u8]) -> String {
    reasons(&decode_bare(&record(&[("v", kind)]), &[datum]).rejects).remove(0)
}

#[test]
fn unknown_and_invalid_logical_types_fall_back_to_the_base_type() {
    let schema = record(&[
        ("a", json!({ "type": "string", "logicalType": "colour" })),
        ("b", json!({ "type": "string", "logicalType": "date" })),
        ("c", json!({ "type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 3 })),
        ("d", json!({ "type": "bytes", "logicalType": "decimal", "precision": 77 })),
        ("e", json!({ "type": "fixed", "name": "E", "size": 1, "logicalType": "decimal", "precision": 3 })),
        ("f", json!({ "type": "fixed", "name": "F", "size": 1, "logicalType": "decimal", "precision": 2 })),
    ]);
    assert_eq!(columns(&schema), "a: text, b: text, c: bytes, d: bytes, e: fixed_bytes(1), f: decimal(2,0)");
}

#[test]
fn schemas_that_bend_the_rules_are_read() {
    let schema = json!({ "type": "record", "name": "my-record", "namespace": null, "fields": [
        { "name": "a b", "type": { "type": "string", "avro.java.string": "String", "name": "x", "len": 3 } },
        { "name": "c", "type": ["string", "null"], "default": 7 },
        { "name": "d", "type": { "type": { "type": "array", "items": "int" } } },
    ]});
    assert_eq!(columns(&schema), "a b: text, c: text?, d: list<int32>");
}

#[test]
fn a_schema_that_is_not_a_record_gives_the_column_value() {
    assert_eq!(lines(&decode_bare(&json!("string"), &[string("hi")])), [r#"{"value":"hi"}"#]);
}

#[test]
fn branches_of_one_short_name_take_their_full_names() {
    let fixed = |name| json!({ "type": "fixed", "name": name, "size": 1 });
    let schema = record(&[("v", json!([fixed("a.X"), fixed("b.X"), fixed("b.Y")]))]);
    assert_eq!(columns(&schema), "v: struct<a.X: fixed_bytes(1)?, b.X: fixed_bytes(1)?, Y: fixed_bytes(1)?>");
}

#[test]
fn an_array_may_come_in_several_blocks_with_sizes() {
    let schema = record(&[("v", json!({ "type": "array", "items": "int" }))]);
    let datum = [-2, 2, 7, 8, 1, 9, 0].map(long).concat();
    assert_eq!(lines(&decode_bare(&schema, &[&datum])), [r#"{"v":[7,8,9]}"#]);
    let skipping = json!({ "schema": file(&schema), "reader_schema": file(&record(&[])) });
    assert_eq!(lines(&decode(skipping, &[&datum])), ["{}"]);
}

#[test]
fn each_fault_names_its_column_and_cause() {
    let logical = |base, name| json!({ "type": base, "logicalType": name, "precision": 2 });
    let array = |items| json!({ "type": "array", "items": items });
    for (kind, datum, wanted) in [
        (json!("string"), string(b"caf\xe9"), r#"not UTF-8 from its byte 3: "\xe9""#),
        (json!("string"), long(5), "ends in the middle of a value"),
        (json!("string"), long(-5), "-5 is not a possible length"),
        (json!("int"), long(1 << 31), "2147483648 is too large for an int"),
        (json!("long"), vec![0xff; 11], "runs over 64 bits"),
        (json!("boolean"), vec![2], "the byte 2 is not a boolean"),
        (json!(["null", "int"]), long(2), "no branch 2"),
        (json!(["null", "int", "string"]), long(-1), "no branch -1"),
        (json!({ "type": "enum", "name": "E", "symbols": ["A"] }), long(1), "no symbol 1"),
        (logical("bytes", "decimal"), string([100]), "over 2 digits"),
        (logical("bytes", "decimal"), string([[1].as_slice(), &[0; 32]].concat()), "over 2 digits"),
        (logical("bytes", "decimal"), string([]), "has no bytes"),
        (logical("int", "time-millis"), long(86_400_000), "86400000 is not within a day"),
        (logical("string", "uuid"), string("nope"), r#""nope" is not a UUID"#),
        (logical("string", "uuid"), string("0".repeat(32)), "is not a UUID"),
        (array("long"), long(1 << 30), "ends in the middle of a value"),
        (array("null"), [long(1 << 30), long(0)].concat(), "take over 16 MiB"),
    ] {
        let reason = fault(kind, &datum);
        assert_says(&reason, "0 v: ");
        assert_says(&reason, wanted);
    }
    assert_says(fault(json!("int"), &[2, 0, 0]), "left over after the last field (2 of them)");
}

#[test]
fn a_character_split_between_two_strings_is_not_text() {
    let outcome = decode_bare(&json!("string"), &[string(b"\xc3"), string(b"\xa9"), string("é")]);
    assert_eq!((lines(&outcome), outcome.rejects.len()), (vec![r#"{"value":"é"}"#.to_owned()], 2));
}

#[test]
fn messages_in_another_format_are_named() {
    let options = json!({ "schemas": { "1": file(&json!("int")) } });
    let messages: [&[u8]; 7] = [
        br#"{"id": 1}"#,
        b"\x07abcdef",
        b"",
        &confluent(4711, &[2]),
        b"Obj\x01",
        b"\xc3\x01abcdefgh",
        &confluent(1, &[]),
    ];
    let wanted = [
        "is JSON",
        "Confluent framing",
        "Confluent framing",
        "id 4711",
        "container file",
        "single-object",
        "schema 1",
    ];
    let reasons = reasons(&decode(options, &messages).rejects);
    assert_eq!(reasons.len(), wanted.len());
    reasons.iter().zip(wanted).for_each(|(reason, wanted)| assert_says(reason, wanted));

    assert_says(fault(json!("int"), br#"{"v": 1}"#), "is JSON");
    assert_says(fault(json!("int"), &confluent(9, &[2])), "Confluent framing (id 9)");
}

#[test]
fn a_schema_id_in_a_header_is_named() {
    let mut headers = Column::new(Messages::headers_field());
    headers.children[0].push_bytes(b"__value_schema_id");
    headers.children[1].push_bytes(&[1; 17]);
    headers.end_list();
    let input = Messages { headers: Some(headers), ..[long(7)].iter().collect() };
    let outcome =
        decoder(json!({ "schemas": { "1": file(&json!("int")) } })).unwrap().decode(&input).unwrap();
    outcome.check(1).unwrap();
    assert_says(&outcome.rejects[0].reason, "`__value_schema_id` header");
}

#[test]
fn single_object_framing_matches_the_oracle_both_ways() {
    let schema = json!({ "type": "record", "name": "R", "namespace": "a.b", "doc": "ignored", "fields": [
        { "name": "e", "type": { "type": "enum", "name": "E", "symbols": ["X"] }, "default": "X" },
        { "name": "again", "type": { "type": "array", "items": "E" } },
    ]});
    let value =
        Avro::Record(vec![("e".into(), Avro::Enum(0, "X".into())), ("again".into(), Avro::Array(vec![]))]);
    let mut message = Vec::new();
    let mut writer =
        apache_avro::GenericSingleObjectWriter::new_with_capacity(&oracle_schema(&schema), 64).unwrap();
    writer.write_value(value, &mut message).unwrap();

    let options = json!({ "schema": file(&schema), "framing": "single_object" });
    let outcome = decode(options.clone(), &[&message]);
    assert_eq!(encode(options.clone(), values(), only_batch(&outcome)).unwrap().messages, [message.clone()]);

    message[2] ^= 1;
    assert_says(&decode(options, &[message]).rejects[0].reason, "has the fingerprint");
}

fn linked_list(links: usize) -> (Value, Vec<u8>) {
    let schema = record(&[("n", json!("int")), ("next", json!(["null", "R"]))]);
    (schema, [[2, 2].repeat(links - 1), vec![2, 0]].concat())
}

#[test]
fn a_recursive_record_has_three_levels_of_columns_and_then_json() {
    let (schema, datum) = linked_list(5);
    assert_eq!(columns(&schema), "n: int32, next: struct<n: int32, next: struct<n: int32, next: json?>?>?");
    let wanted = format!("{}null{}", r#"{"n":1,"next":"#.repeat(5), "}".repeat(5));
    assert_eq!(lines(&decode_bare(&schema, &[datum])), [wanted]);
}

#[test]
fn endless_nesting_is_rejected() {
    // Unoptimised, a level takes far more stack than it does in the component.
    let test = || {
        let ((schema, deep), (_, fine)) = (linked_list(1_000_000), linked_list(250));
        let outcome = decode_bare(&schema, &[&deep, &fine]);
        assert_eq!(reasons(&outcome.rejects), ["0 next.next.next: the value is nested over 512 deep"]);
        let skipping = json!({ "schema": file(&schema), "reader_schema": file(&record(&[])) });
        assert_says(&decode(skipping, &[&deep]).rejects[0].reason, "nested over 512 deep");
        assert_says(fault(json!("R"), &[]), "nested over 512 deep");
    };
    std::thread::Builder::new().stack_size(32 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_schema_that_would_make_too_many_columns_becomes_json() {
    let mut schema = json!("int");
    for level in 0..30 {
        let again = if level == 0 { json!("int") } else { json!(format!("L{}", level - 1)) };
        schema = record(&[("a", schema), ("b", again)]);
        schema["name"] = json!(format!("L{level}"));
    }
    assert_eq!(columns(&schema), "a: json, b: json");
}

#[test]
fn wrong_options_name_the_option() {
    let int = file(&json!("int"));
    for (options, option, wanted) in [
        (json!({ "schema": int, "registry": {} }), "registry", "keep one"),
        (json!({ "framing": "confluent" }), "framing", "needs `registry` or `schemas`"),
        (json!({ "registry": {}, "framing": "bare" }), "framing", "needs `schema`"),
        (json!({ "schemas": { "one": int } }), "schemas.one", "not a schema id"),
        (
            json!({ "schema": file(&record(&[("a", json!("Nope"))])) }),
            "schema",
            "field `a`: the type `Nope` is not defined",
        ),
        (
            json!({ "schema": file(&record(&[("a", json!("int")), ("a", json!("int"))])) }),
            "schema",
            "`a` twice",
        ),
    ] {
        let Err(Error::BadOption { path, message }) = decoder(options) else {
            panic!("`{wanted}` is not refused")
        };
        assert_eq!(path.join("."), option);
        assert_says(message, wanted);
    }
    let messages = [[2]].iter().collect();
    assert_says(
        decoder(json!({})).unwrap().decode(&messages).unwrap_err(),
        "set `registry`, `schemas` or `schema`",
    );
}
