//! Derived and given schemas.

use cofferdam_sdk::{Column, DataType, Error, Field, I256, Native, Rows, Schema, Target, TimeUnit};
use serde_json::{Value, json};

use crate::support::*;

fn numbers<T: Native>(name: &str, data_type: DataType, values: &[T]) -> (Field, Column) {
    column(Field::new(name, data_type), |column, _| values.iter().for_each(|&value| column.push(value)))
}

fn strings(name: &str, data_type: DataType, values: &[&str]) -> (Field, Column) {
    column(Field::new(name, data_type), |column, _| {
        values.iter().for_each(|value| column.push_bytes(value.as_bytes()))
    })
}

/// Checks that the oracle can read the messages, and returns them as our decoder prints them.
fn read_back(encoded: &Encoded) -> Vec<String> {
    assert_eq!(oracle_read(&encoded.schema, &encoded.messages).len(), encoded.messages.len());
    lines(&decode(encoded.reader_options.clone(), &encoded.messages))
}

fn derived(rows: &Rows) -> Encoded {
    install_host();
    encode(json!({}), values(), rows).unwrap()
}

fn with_schema(schema: &Value, rows: &Rows) -> Result<Encoded, Error> {
    encode(json!({ "schema": file(schema) }), values(), rows)
}

#[test]
fn types_that_avro_lacks_keep_their_values() {
    let entries = vec![Field::new("k", DataType::Int16), Field::new("v", DataType::Boolean)];
    let encoded = derived(&rows([
        numbers("i8", DataType::Int8, &[i8::MIN]),
        numbers("u8", DataType::Uint8, &[u8::MAX]),
        numbers("u16", DataType::Uint16, &[u16::MAX]),
        numbers("u32", DataType::Uint32, &[u32::MAX]),
        numbers("u64", DataType::Uint64, &[u64::MAX]),
        numbers("s", DataType::Time(TimeUnit::Second), &[86_399i64]),
        numbers("ns", DataType::Time(TimeUnit::Nano), &[1i64]),
        numbers("at", DataType::Timestamp(TimeUnit::Second), &[-1i64]),
        numbers("local", DataType::LocalTimestamp(TimeUnit::Second), &[1i64]),
        strings("json", DataType::Json, &["[1]"]),
        column(Field::new("map", DataType::Map).with_children(entries), |map, _| {
            map.children[0].push(-3i16);
            map.children[1].push_bool(true);
            map.end_list();
        }),
    ]));
    let wanted = concat!(
        r#"{"i8":-128,"u8":255,"u16":65535,"u32":4294967295,"u64":18446744073709551615,"s":"23:59:59.000","#,
        r#""ns":"00:00:00.000000001","at":"1969-12-31T23:59:59.000Z","local":"1970-01-01T00:00:01.000","#,
        r#""json":"[1]","map":[{"key":-3,"value":true}]}"#
    );
    assert_eq!(read_back(&encoded), [wanted]);
}

#[test]
fn invalid_names_are_made_valid_and_come_back() {
    let encoded = derived(&rows(
        ["a b", "a_b", "a-b", "1st", "", "größe"].map(|name| numbers(name, DataType::Int32, &[1])),
    ));
    let names: Vec<_> =
        encoded.schema["fields"].as_array().unwrap().iter().map(|field| &field["name"]).collect();
    assert_eq!(names, ["a_b_2", "a_b", "a_b_3", "_1st", "_", "gr__e"]);
    assert_eq!(read_back(&encoded), [r#"{"a b":1,"a_b":1,"a-b":1,"1st":1,"":1,"größe":1}"#]);
}

#[test]
fn metadata_names_the_record_and_documents_its_fields() {
    let field = Field::new("a", DataType::Int32).nullable().with_metadata("avro.doc", "The a.");
    let mut input = rows([column(field, Column::push_null)]);
    input.schema = Schema {
        metadata: vec![(Schema::RECORD_TYPE.into(), "x.y.Web log".into())],
        ..(*input.schema).clone()
    }
    .into();
    let fields = json!([{ "name": "a", "type": ["null", "int"], "doc": "The a.", "default": null }]);
    assert_eq!(
        derived(&input).schema,
        json!({ "type": "record", "name": "Web_log", "namespace": "x.y", "fields": fields })
    );
}

fn rich_schema() -> Value {
    json!({ "type": "record", "name": "R", "namespace": "n", "doc": "A record.", "fields": [
        { "name": "e", "type": { "type": "enum", "name": "E", "symbols": ["A", "B"], "default": "A" }, "doc": "An enum." },
        { "name": "again", "type": ["n.E", "null"], "default": "B", "aliases": ["old"] },
        { "name": "n", "type": { "type": "int", "custom": 1 } },
    ]})
}

#[test]
fn a_schema_comes_back_with_all_its_attributes() {
    let decoded = decode_bare(&rich_schema(), &[[2, 0, 0, 6]]);
    assert_eq!(derived(only_batch(&decoded)).schema, rich_schema());
}

#[test]
fn a_changed_column_does_not_get_its_old_type() {
    let mut changed = only_batch(&decode_bare(&rich_schema(), &[[2, 0, 0, 6]])).clone();
    let mut schema = (*changed.schema).clone();
    (schema.fields[0], changed.columns[0]) = numbers("e", DataType::Float64, &[0.5]);
    changed.schema = schema.into();
    let encoded = derived(&changed);
    assert_eq!(read_back(&encoded), [r#"{"e":0.5,"again":"A","n":3}"#]);
    assert_eq!(encoded.schema["fields"][1]["type"][0]["symbols"], json!(["A", "B"]));
}

#[test]
fn a_given_schema_matches_by_name_and_fills_in_defaults() {
    let schema = json!({ "type": "record", "name": "R", "fields": [
        { "name": "b", "type": ["null", "string"] },
        { "name": "extra", "type": "string", "default": "none" },
        { "name": "renamed", "aliases": ["a"], "type": ["double", "int"] },
    ]});
    let input = rows([numbers("a", DataType::Int32, &[1]), strings("b", DataType::Text, &["x"])]);
    let wanted = r#"{"b":"x","extra":"none","renamed":{"double":null,"int":1}}"#;
    assert_eq!(read_back(&with_schema(&schema, &input).unwrap()), [wanted]);
}

#[test]
fn rows_that_cannot_fit_are_refused_when_planned() {
    let input = rows([numbers("a", DataType::Int32, &[1])]);
    let refusal = |fields: &[(&str, Value)]| with_schema(&record(fields), &input).unwrap_err();
    assert_says(refusal(&[]), "field `a`: the schema has no such field");
    assert_says(refusal(&[("a", json!("int")), ("b", json!("int"))]), "field `b`: it has no default");
    assert_says(
        refusal(&[("a", json!("string"))]),
        "field `a`: a column of int32 cannot be written as string",
    );
}

#[test]
fn a_value_that_would_change_is_rejected_alone() {
    let decimal = json!({ "type": "fixed", "name": "D", "size": 2, "logicalType": "decimal", "precision": 3, "scale": 1 });
    let logical = |base, name| json!({ "type": base, "logicalType": name });
    let (wide, uuid) =
        (DataType::Decimal { precision: 50, scale: 2 }, "00000000-0000-0000-0000-00000000000a");
    let nullable = column(Field::new("v", DataType::Int32).nullable(), |column, field| {
        column.push_null(field);
        column.push(1);
    });
    for (input, kind, reason, kept) in [
        (
            numbers("v", DataType::Int64, &[1i64 << 31, -5]),
            json!("int"),
            "2147483648 cannot be written as int",
            "-5",
        ),
        (numbers("v", DataType::Uint64, &[u64::MAX, 5]), json!("long"), "18446744073709551615 cannot", "5"),
        (numbers("v", DataType::Int64, &[i64::MAX, 5]), json!("double"), "as double", "5.0"),
        (
            numbers("v", DataType::Float64, &[0.1, 0.5]),
            json!("float"),
            "0.1 cannot be written as float",
            "0.5",
        ),
        (numbers("v", wide, &[I256::new(125), I256::new(-120)]), decimal.clone(), "1.25 cannot", "-1.2"),
        (
            numbers("v", DataType::Int32, &[100, -99]),
            decimal,
            "100 cannot be written as decimal(3,1)",
            "-99.0",
        ),
        (
            numbers("v", DataType::Timestamp(TimeUnit::Micro), &[1i64, 1000]),
            logical("long", "timestamp-millis"),
            "00.000001Z cannot",
            r#""1970-01-01T00:00:00.001Z""#,
        ),
        (
            strings("v", DataType::Text, &["C", "A"]),
            json!({ "type": "enum", "name": "E", "symbols": ["A"] }),
            r#""C" is not"#,
            r#""A""#,
        ),
        (
            strings("v", DataType::Text, &["x", uuid]),
            logical("string", "uuid"),
            "not a UUID",
            &format!("{uuid:?}"),
        ),
        (
            strings("v", DataType::Bytes, &["ab", "a"]),
            json!({ "type": "fixed", "name": "F", "size": 1 }),
            "1 bytes long",
            r#""YQ==""#,
        ),
        (nullable, json!("int"), "it is null", "1"),
        (
            strings("v", DataType::Json, &[r#"{"x":1}"#, "{}"]),
            json!({ "type": "record", "name": "I", "fields": [] }),
            "no such field",
            "{}",
        ),
    ] {
        let encoded = with_schema(&record(&[("v", kind)]), &rows([input])).unwrap();
        assert_eq!(read_back(&encoded), [format!(r#"{{"v":{kept}}}"#)]);
        assert_says(&reasons(&encoded.rejects)[0], "0 v");
        assert_says(&encoded.rejects[0].reason, reason);
    }
}

#[test]
fn a_key_of_one_column_is_that_value_alone() {
    install_host();
    let input = rows([strings("key", DataType::Text, &["string"])]);
    let encoded = encode(json!({}), Target::Keys { topic: "t".into() }, &input).unwrap();
    assert_eq!((encoded.schema, encoded.messages), (json!("string"), vec![string("string")]));
}

#[test]
fn messages_whose_schema_nobody_knows_give_a_warning() {
    let (state, input) = (install_host(), rows([numbers("a", DataType::Int32, &[1])]));
    with_schema(&record(&[("a", json!("int"))]), &input).unwrap();
    write_file(json!({}), &[&input]);
    assert!(state.warnings.borrow().is_empty());
    encode(json!({}), values(), &input).unwrap();
    assert_says(state.warnings.borrow().concat(), "set `registry` or `schema`");
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    for (options, target, option) in [
        (json!({ "registry": {} }), Target::File, "registry"),
        (json!({ "compression": "xz" }), values(), "compression"),
        (json!({ "framing": "confluent" }), values(), "framing"),
        (json!({ "use": "latest" }), values(), "use"),
        (json!({ "registry": {}, "use": "newest" }), values(), "use"),
        (json!({ "registry": {}, "exact": true }), values(), "exact"),
        (json!({ "registry": {}, "subject": "s", "subject_strategy": "record" }), values(), "subject"),
    ] {
        let Err(Error::BadOption { path, .. }) = encoder(options, target) else {
            panic!("`{option}` is not refused")
        };
        assert_eq!(path, [option]);
    }
}
