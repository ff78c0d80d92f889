//! Both directions with a schema registry.

use cofferdam_sdk::{DataType, Decoder, Error, Field, Rows, Target};
use serde_json::{Value, json};

use crate::support::*;

fn input() -> Rows {
    rows([
        column(Field::new("id", DataType::Int32), |column, _| column.push(1)),
        column(Field::new("name", DataType::Text).nullable(), |column, _| column.push_bytes(b"a")),
    ])
}

/// The schema of [`input`], as a fixed-width layout.
fn layout() -> Value {
    record(&[
        ("id", json!({ "type": "int", "name": "id", "len": 4 })),
        ("name", json!([{ "type": "string", "name": "name", "len": 9 }, "null"])),
    ])
}

fn send(mut options: Value) -> Result<Encoded, Error> {
    options["registry"] = json!({});
    encode(options, values(), &input())
}

#[test]
fn an_outage_is_retried_and_no_failure_is_remembered() {
    let state = install_host();
    let (mut decoder, message) = (decoder(json!({ "registry": {} })).unwrap(), [confluent(5, &long(1))]);
    state.down.set(true);
    assert!(matches!(decoder.decode(&message.iter().collect()), Err(Error::Retry(_))));
    assert!(matches!(send(json!({})), Err(Error::Retry(_))));
    state.down.set(false);
    assert_eq!(
        reasons(&decode_with(&mut decoder, &message).rejects),
        ["0 -: the registry has no schema with id 5"]
    );
    state.hold("s", 5, &json!("int"));
    assert_eq!(lines(&decode_with(&mut decoder, &message)), [r#"{"value":1}"#]);
}

#[test]
fn references_may_chain_and_form_a_diamond() {
    let state = install_host();
    let named = |name: &str, fields: &[(&str, Value)]| {
        let mut schema = record(fields);
        schema["name"] = json!(name);
        (name.to_owned(), schema.to_string())
    };
    state.hold("t-value", 1, &record(&[("l", json!("a.Left")), ("r", json!("b.Right"))]));
    state.schemas.borrow_mut()[0].1.references = vec![
        named("a.Shared", &[("n", json!("int"))]),
        named("a.Left", &[("s", json!("Shared"))]),
        named("b.Right", &[("s", json!("a.Shared"))]),
    ];
    let message = confluent(1, &[2, 4]);
    let decoded = decode(json!({ "registry": {} }), &[&message]);
    assert_eq!(lines(&decoded), [r#"{"l":{"s":{"n":1}},"r":{"s":{"n":2}}}"#]);

    let encoded = encode(json!({ "registry": {}, "use": 1 }), values(), only_batch(&decoded)).unwrap();
    assert_eq!(encoded.messages, [message]);
    assert_eq!(oracle_read(&encoded.schema, &[vec![2, 4]]).len(), 1);
}

#[test]
fn a_schema_of_another_format_rejects_its_messages() {
    let state = install_host();
    state.hold("s", 1, &json!({}));
    state.schemas.borrow_mut()[0].1.format = "PROTOBUF".into();
    assert_says(
        &decode(json!({ "registry": {} }), &[confluent(1, &[])]).rejects[0].reason,
        "is PROTOBUF, not Avro",
    );
}

#[test]
fn the_schema_is_registered_under_its_subject_when_planned() {
    for (options, target, subject) in [
        (json!({ "registry": {} }), values(), "t-value"),
        (json!({ "registry": {} }), Target::Keys { topic: "t".into() }, "t-key"),
        (json!({ "registry": {}, "subject": "mine" }), values(), "mine"),
        (json!({ "registry": {}, "subject_strategy": "record" }), values(), "Row"),
        (json!({ "registry": {}, "subject_strategy": "topic_record" }), values(), "t-Row"),
    ] {
        let state = install_host();
        encoder(options.clone(), target.clone()).unwrap();
        assert_eq!(state.calls.get(), 0);
        let encoded = encode(options, target, &input()).unwrap();
        assert_eq!(state.schemas.borrow()[0].0, subject);
        assert_eq!(encoded.messages, [confluent(1, b"\x02\x02\x02a")]);
        state.down.set(true);
        assert_eq!(lines(&decode(encoded.reader_options, &encoded.messages)), [r#"{"id":1,"name":"a"}"#]);
    }
}

#[test]
fn without_auto_register_the_schema_must_be_there() {
    let state = install_host();
    assert_says(send(json!({ "auto_register": false })).unwrap_err(), "under the subject `t-value`");
    assert!(state.schemas.borrow().is_empty());
    let registered = send(json!({})).unwrap();
    assert_eq!(send(json!({ "auto_register": false })).unwrap().messages, registered.messages);
}

#[test]
fn a_schema_that_the_rows_do_not_fit_is_not_registered() {
    let state = install_host();
    assert_says(send(json!({ "schema": file(&record(&[])) })).unwrap_err(), "do not fit");
    assert!(state.schemas.borrow().is_empty());
}

#[test]
fn use_writes_with_the_registered_schema() {
    let state = install_host();
    assert_says(send(json!({ "use": "latest" })).unwrap_err(), "no schema under the subject `t-value`");
    assert_says(send(json!({ "use": 3 })).unwrap_err(), "no schema under id 3");
    state.hold("t-value", 3, &layout());
    state.hold("t-value", 4, &record(&[("name", json!("string")), ("id", json!("long"))]));
    assert_eq!(send(json!({ "use": 3, "exact": true })).unwrap().messages, [confluent(3, b"\x02\x00\x02a")]);
    assert_eq!(send(json!({ "use": "latest" })).unwrap().messages, [confluent(4, b"\x02a\x02")]);
}

#[test]
fn exact_names_the_first_difference() {
    let (id, name) = (("id", json!("int")), ("name", json!(["null", "string"])));
    for (fields, wanted) in [
        (vec![name.clone(), id.clone()], "field 1 is `name` there, and `id` in the rows"),
        (vec![("id", json!("long")), name.clone()], "field `id`: it is int64 there, and int32 in the rows"),
        (
            vec![("id", json!({ "type": "int", "logicalType": "date" })), name.clone()],
            "field `id`: it is date there",
        ),
        (
            vec![id.clone(), ("name", json!("string"))],
            "field `name`: it is text there, and text? in the rows",
        ),
        (vec![id.clone()], "field `name`: only the rows have it"),
        (vec![id, name, ("more", json!("int"))], "field `more`: the rows do not have it"),
    ] {
        install_host().hold("t-value", 7, &record(&fields));
        let Err(Error::Fatal(reason)) = send(json!({ "use": 7, "exact": true })) else { panic!("{wanted}") };
        assert_says(reason, &format!("the registry holds a different schema under id 7: {wanted}"));
    }
}

#[test]
fn exact_registers_an_absent_schema_only_under_the_wanted_id() {
    let state = install_host();
    assert_says(
        send(json!({ "use": 1, "exact": true, "auto_register": false })).unwrap_err(),
        "no schema under id 1",
    );
    assert!(state.schemas.borrow().is_empty());
    assert_eq!(send(json!({ "use": 1, "exact": true })).unwrap().messages[0][..5], [0, 0, 0, 0, 1]);
    assert_says(send(json!({ "use": 9, "exact": true })).unwrap_err(), "gave id 1");
}
