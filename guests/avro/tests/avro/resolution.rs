//! Reading with another schema than the writer's.

use cofferdam_sdk::{Decoder, Outcome};
use serde_json::{Value, json};

use crate::support::*;

fn resolve(writer: Value, reader: Value, datums: &[Vec<u8>]) -> Outcome {
    decode(json!({ "schema": file(&writer), "reader_schema": file(&reader) }), datums)
}

fn refusal(writer: Value, reader: Value) -> String {
    decoder(json!({ "schema": file(&writer), "reader_schema": file(&reader) })).err().unwrap().to_string()
}

fn logical(base: &str, name: &str) -> Value {
    json!({ "type": base, "logicalType": name })
}

#[test]
fn aliases_rename_records_and_fields() {
    let reader = json!({ "type": "record", "name": "New", "aliases": ["R"], "fields": [
        { "name": "b", "aliases": ["a"], "type": "float" },
    ]});
    assert_eq!(lines(&resolve(record(&[("a", json!("long"))]), reader, &[long(3)])), [r#"{"b":3.0}"#]);
}

#[test]
fn defaults_of_every_shape_fill_missing_fields() {
    let inner =
        json!({ "type": "record", "name": "I", "fields": [{ "name": "x", "type": "int", "default": 4 }] });
    let reader = json!({ "type": "record", "name": "R", "fields": [
        { "name": "bytes", "type": "bytes", "default": "\u{ff}" },
        { "name": "day", "type": logical("int", "date"), "default": 1 },
        { "name": "nan", "type": "double", "default": "NaN" },
        { "name": "inner", "type": inner, "default": {} },
        { "name": "map", "type": { "type": "map", "values": ["null", "I"] }, "default": { "k": { "x": 1 } } },
        { "name": "own", "type": "int" },
    ]});
    assert_eq!(
        lines(&resolve(record(&[("own", json!("int"))]), reader, &[long(9)])),
        [r#"{"bytes":"/w==","day":"1970-01-02","nan":"NaN","inner":{"x":4},"map":{"k":{"x":1}},"own":9}"#]
    );
}

#[test]
fn an_unknown_symbol_takes_the_default_or_is_rejected() {
    let writer = json!({ "type": "enum", "name": "E", "symbols": ["A", "B"] });
    let mut reader = json!({ "type": "enum", "name": "E", "symbols": ["OTHER", "A"] });
    let datums = [long(0), long(1)];
    assert_says(&resolve(writer.clone(), reader.clone(), &datums).rejects[0].reason, "neither the symbol B");
    reader["default"] = json!("OTHER");
    assert_eq!(lines(&resolve(writer, reader, &datums)), [r#"{"value":"A"}"#, r#"{"value":"OTHER"}"#]);
}

#[test]
fn a_union_prefers_the_same_type_and_rejects_only_the_branch_that_does_not_fit() {
    let datums = [long(0), [long(1), long(5)].concat(), [long(2), vec![1]].concat()];
    let outcome = resolve(json!(["null", "int", "boolean"]), json!(["double", "int", "null"]), &datums);
    assert_eq!(lines(&outcome), [r#"{"value":null}"#, r#"{"value":{"double":null,"int":5}}"#]);
    assert_says(&reasons(&outcome.rejects)[0], "2 value: the writer's boolean cannot be read");

    let outcome = resolve(json!(["null", "int"]), json!("long"), &datums[..2]);
    assert_eq!((lines(&outcome), outcome.rejects[0].index), (vec![r#"{"value":5}"#.to_owned()], 0));
}

#[test]
fn strings_and_bytes_stand_for_each_other() {
    assert_eq!(lines(&resolve(json!("string"), json!("bytes"), &[string("a")])), [r#"{"value":"YQ=="}"#]);
    let outcome = resolve(json!("bytes"), json!("string"), &[string("a"), string([0xff])]);
    assert_eq!((lines(&outcome), outcome.rejects[0].index), (vec![r#"{"value":"a"}"#.to_owned()], 1));
}

#[test]
fn a_timestamp_changes_its_unit_only_without_loss() {
    let (millis, micros) = (logical("long", "timestamp-millis"), logical("long", "timestamp-micros"));
    let outcome = resolve(millis.clone(), micros.clone(), &[long(1), long(i64::MAX)]);
    assert_eq!(
        (lines(&outcome), outcome.rejects.len()),
        (vec![r#"{"value":"1970-01-01T00:00:00.001000Z"}"#.into()], 1)
    );
    let outcome = resolve(micros, millis, &[long(2000), long(2001)]);
    assert_eq!(
        (lines(&outcome), outcome.rejects.len()),
        (vec![r#"{"value":"1970-01-01T00:00:00.002Z"}"#.into()], 1)
    );
}

#[test]
fn schemas_that_do_not_fit_are_refused_at_once() {
    let decimal =
        |scale| json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale });
    let one = |kind| record(&[("v", kind)]);
    assert_says(
        refusal(one(json!("long")), one(json!("int"))),
        "field `v`: the writer's long cannot be read as the reader's int",
    );
    assert_says(refusal(record(&[]), one(json!("int"))), "field `v`: the writer's schema lacks it");
    assert_says(refusal(decimal(2), decimal(3)), "decimal(9,2)");
    assert_says(refusal(logical("int", "date"), logical("long", "timestamp-millis")), "date cannot be read");
    assert_says(
        refusal(record(&[]), json!({ "type": "record", "name": "Other", "fields": [] })),
        "record Other",
    );
}

fn user_versions() -> [Value; 2] {
    [
        record(&[("id", json!("int")), ("gone", json!("string"))]),
        record(&[("id", json!("long")), ("new", json!("int"))]),
    ]
}

#[test]
fn alternating_versions_make_one_batch_with_every_field() {
    let (state, [v1, v2]) = (install_host(), user_versions());
    state.hold("t-value", 1, &v1);
    state.hold("t-value", 2, &v2);
    let pair =
        [confluent(1, &[long(1), string("x")].concat()), confluent(2, &[long(1 << 40), long(7)].concat())];
    let outcome = decode(json!({ "registry": {} }), &pair.iter().cycle().take(10_000).collect::<Vec<_>>());
    assert_eq!(only_batch(&outcome).len, 10_000);
    assert_eq!(
        lines(&outcome)[..2],
        [r#"{"id":1,"gone":"x","new":null}"#, r#"{"id":1099511627776,"gone":null,"new":7}"#]
    );
    assert_eq!(state.calls.get(), 2);

    // Another instance meets the versions the other way round, and one at a time.
    let mut other = decoder(json!({ "registry": {} })).unwrap();
    let schemas = [1, 0, 1].map(|at| only_batch(&decode_with(&mut other, &[&pair[at]])).schema.clone());
    assert_eq!(schemas[0].to_string(), "id: int64, new: int32");
    assert_eq!([&schemas[1], &schemas[2]], [&only_batch(&outcome).schema; 2]);
}

#[test]
fn a_renamed_field_stays_one_column() {
    let v2 = json!({ "type": "record", "name": "R", "fields": [{ "name": "b", "aliases": ["a"], "type": "int" }] });
    let schemas = json!({ "1": file(&record(&[("a", json!("int"))])), "2": file(&v2), "3": file(&record(&[("b", json!("long"))])) });
    let outcome = decode(json!({ "schemas": schemas }), &[1, 2, 3].map(|id| confluent(id, &long(id.into()))));
    assert_eq!(lines(&outcome), [r#"{"b":1}"#, r#"{"b":2}"#, r#"{"b":3}"#]);
}

#[test]
fn versions_of_a_recursive_record_merge() {
    let v1 = record(&[("next", json!(["null", "R"]))]);
    let v2 = record(&[("next", json!(["null", "R"])), ("other", json!(["R", "null"]))]);
    let outcome = decode(
        json!({ "schemas": { "1": file(&v1), "2": file(&v2) } }),
        &[confluent(1, &[2, 0]), confluent(2, &[0, 2])],
    );
    assert_eq!(only_batch(&outcome).len, 2);
    assert_eq!(lines(&outcome)[0], r#"{"next":{"next":null,"other":null},"other":null}"#);
}

#[test]
fn a_version_that_would_change_values_starts_a_new_batch() {
    let schemas =
        json!({ "1": file(&record(&[("v", json!("long"))])), "2": file(&record(&[("v", json!("double"))])) });
    let mut decoder = decoder(json!({ "schemas": schemas })).unwrap();
    assert_eq!(decoder.schema(), None);
    let big = confluent(1, &long(i64::MAX));
    let outcome = decode_with(&mut decoder, &[&big, &big, &confluent(2, &0.5f64.to_le_bytes()), &big]);
    assert_eq!(batches(&outcome).map(|rows| rows.len).collect::<Vec<_>>(), [2, 1, 1]);
    assert_eq!(lines(&outcome)[1..3], [r#"{"v":9223372036854775807}"#, r#"{"v":0.5}"#]);
}
