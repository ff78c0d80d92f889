use std::sync::Arc;

use cofferdam_sdk::{Column, DataType, Field, I256, Rows, Schema, Target, TimeUnit};
use serde_json::{Value, json};

use crate::support::*;

fn rows(columns: Vec<(Field, Column)>) -> Rows {
    let (fields, columns): (_, Vec<Column>) = columns.into_iter().unzip();
    Rows { schema: Arc::new(Schema::new(fields)), len: columns[0].len, columns }
}

fn column(name: &str, data_type: DataType, fill: impl FnOnce(&mut Column, &Field)) -> (Field, Column) {
    let field = Field::new(name, data_type).nullable();
    let mut column = Column::new(&field);
    fill(&mut column, &field);
    (field, column)
}

fn text(data_type: DataType, value: &str) -> (Field, Column) {
    column("v", data_type, |column, _| column.push_bytes(value.as_bytes()))
}

fn number(data_type: DataType, value: impl cofferdam_sdk::Native) -> (Field, Column) {
    column("v", data_type, |column, _| column.push(value))
}

/// One row of a list, or of a map, with these children.
fn repeated(data_type: DataType, children: Vec<(Field, Column)>) -> (Field, Column) {
    let (mut fields, children): (Vec<Field>, _) = children.into_iter().unzip();
    fields[0].nullable &= data_type == DataType::List;
    let mut column = Column { offsets: vec![0], children, ..Column::default() };
    column.end_list();
    (Field::new("v", data_type).with_children(fields), column)
}

/// What reads back from a field `v` that is declared so, or why the column was not written.
fn through(declaration: &str, more: Value, column: (Field, Column)) -> String {
    let imports = [
        "google/protobuf/struct",
        "google/protobuf/timestamp",
        "google/protobuf/duration",
        "confluent/type/decimal",
    ];
    let imports = imports.map(|name| format!("import '{name}.proto';")).concat();
    let schema =
        proto3(&format!("{imports} enum E {{ A = 0; B = 1; }} message M {{ {declaration} v = 1; }}"));
    match encode(&options(&schema, more), topic(), &rows(vec![column])) {
        Err(error) => error.to_string(),
        Ok(Encoded { mut rejects, messages, reader_options }) => rejects.pop().unwrap_or_else(|| {
            read(&reader_options.unwrap_or_else(|| options(&schema, json!({}))), &messages[0])
        }),
    }
}

fn to(declaration: &str, column: (Field, Column)) -> String {
    through(declaration, json!({}), column)
}

#[test]
fn narrowing_is_checked() {
    use DataType::*;
    let money = Decimal { precision: 9, scale: 2 };
    assert_eq!(to("sint32", number(Int64, -5_i64)), r#"{"v":-5}"#);
    assert_says(&to("uint32", number(Int64, -5_i64)), r#"v: "-5" cannot be held exactly by the type uint32"#);
    assert_says(&to("int64", number(Uint64, u64::MAX)), "cannot be held exactly");
    assert_says(&to("double", number(Int64, i64::MAX)), "cannot be held exactly");
    assert_eq!(to("float", number(Float64, -0.0_f64)), r#"{"v":-0.0}"#);
    assert_says(&to("float", number(Float64, 0.1_f64)), "cannot be held exactly");
    assert_eq!(to("int32", number(money, 1200_i128)), r#"{"v":12}"#);
    assert_says(&to("int32", number(money, 1201_i128)), "cannot be held exactly");
    assert_eq!(to("string", number(money, 1201_i128)), r#"{"v":"12.01"}"#);
    assert_eq!(to("google.protobuf.Duration", number(money, -150_i128)), r#"{"v":-1.500000000}"#);
    assert_eq!([to("E", text(Text, "B")), to("E", text(Text, "7"))], [r#"{"v":"B"}"#, r#"{"v":"7"}"#]);
    assert_says(&to("E", text(Text, "C")), "not a value of the enum `E`");
    assert_eq!(to("confluent.type.Decimal", text(Text, "-1.280")), r#"{"v":"-1.280"}"#);
    assert_says(&to("confluent.type.Decimal", text(Text, "007")), "not a decimal number");
    assert_says(
        &to("google.protobuf.Timestamp", number(Timestamp(TimeUnit::Second), i64::MAX)),
        "years 1 to 9999",
    );
    assert_says(&to("int32", text(Text, "1")), "the column `v` is text?, which does not convert to int32");
}

#[test]
fn a_null_never_turns_into_zero_unasked() {
    let null = || column("v", DataType::Int32, Column::push_null);
    assert_eq!(to("optional int32", null()), r#"{"v":null}"#);
    assert_says(&to("int32", null()), "`nulls: omit`");
    assert_eq!(through("int32", json!({ "nulls": "omit" }), null()), r#"{"v":0}"#);
    assert_says(&to("repeated int32", repeated(DataType::List, vec![null()])), "the list holds a null");
    let map = repeated(DataType::Map, vec![number(DataType::Int32, 1), null()]);
    assert_says(&through("map<int32, int32>", json!({ "nulls": "omit" }), map), "a map cannot hold");
}

#[test]
fn a_null_within_json_never_turns_into_zero_unasked() {
    let schema = proto3(
        "message M { In v = 1; } message In { int32 plain = 1; repeated int32 list = 2; optional int32 some = 3; }",
    );
    let rejects = |json: &str, more: Value| {
        encode(&options(&schema, more), topic(), &rows(vec![text(DataType::Json, json)]))
            .unwrap()
            .rejects
            .concat()
    };
    for json in [r#"{"plain":null}"#, r#"{"list":null}"#] {
        assert_says(&rejects(json, json!({})), "`nulls: omit`");
        assert_eq!(rejects(json, json!({ "nulls": "omit" })), "");
    }
    assert_eq!(rejects(r#"{"some":null}"#, json!({})), "");
}

#[test]
fn what_a_reader_would_overwrite_is_rejected() {
    let twice =
        || column("v", DataType::Int32, |column, _| [0, 0].into_iter().for_each(|key: i32| column.push(key)));
    assert_says(&to("map<int32, int32>", repeated(DataType::Map, vec![twice(), twice()])), "a key twice");
    let both = rows(["a", "b"].map(|name| column(name, DataType::Int32, |column, _| column.push(0))).into());
    let refused =
        |schema: &str| encode(&options(schema, json!({})), topic(), &both).map(|encoded| encoded.rejects);
    assert_says(
        &refused("message M { oneof o { int32 a = 1; int32 b = 2; } }").unwrap()[0],
        "are in one oneof",
    );
    assert_says(
        &refused("message M { optional int32 a = 1; }").unwrap_err().to_string(),
        "no field for the column `b`",
    );
    let lacking = refused("message M { optional int32 a = 1; optional int32 b = 2; required int32 c = 3; }");
    assert_says(&lacking.unwrap_err().to_string(), "required field `c`");
}

#[test]
fn json_becomes_a_value_only_if_it_keeps_its_digits() {
    let value = |json| to("google.protobuf.Value", text(DataType::Json, json));
    assert_eq!(
        value(r#" {"b": [1.0, 0.1, null, true], "a": "é"}"#),
        r#"{"v":{"b":[1,0.1,null,true],"a":"é"}}"#
    );
    assert_says(&value("9007199254740993"), "cannot be held exactly");
    assert_says(&value("1e999"), "cannot be held exactly");
    assert_says(&value(r#"{"a":1,"a":2}"#), r#"the key "a" twice"#);
    assert_says(&value(&("[".repeat(2000) + &"]".repeat(2000))), "nested over 200 deep");
    assert_says(&to("M", text(DataType::Json, r#"{"w":1}"#)), r#"no field for the JSON key "w""#);
}

#[test]
fn a_derived_schema_takes_every_type_and_name() {
    use DataType::*;
    let host = FakeHost::install();
    let columns = [
        ("a b", number(Uint8, 200_u8)),
        ("a_b", number(Uint64, u64::MAX)),
        ("AB", number(Decimal { precision: 76, scale: 1 }, 1 - I256::new(10).pow(76))),
        ("1st", number(Date, -719_162)),
        ("日", number(Time(TimeUnit::Milli), 1001_i64)),
        ("at", number(Timestamp(TimeUnit::Milli), 253_402_300_799_999_i64)),
        ("local", number(LocalTimestamp(TimeUnit::Second), 0_i64)),
        ("message", column("v", Null, Column::push_null)),
        ("row", repeated(List, vec![repeated(List, vec![number(Int16, -1_i16)])])),
        ("m", repeated(Map, vec![number(Date, 0), text(Json, "{}")])),
        ("k", repeated(Map, vec![number(Uuid, 0_i128), repeated(List, vec![text(Bytes, "x")])])),
        ("KEntry", number(FixedBytes(1), 0_u8)),
    ];
    let input =
        rows(columns.map(|(name, (field, column))| (Field { name: name.into(), ..field }, column)).into());
    let encoded = encode(&registry(), topic(), &input).unwrap();
    assert_eq!(host.schemas.borrow()[0].0, "t-value");
    let wanted = json!({
        "a_b_2": 200, "a_b": u64::MAX, "AB_3": format!("-{}.9", "9".repeat(75)), "f_1st": "0001-01-01",
        "f__": "00:00:01.001000000", "at": "9999-12-31T23:59:59.999Z", "local": "1970-01-01T00:00:00",
        "message": null, "row": [{ "values": [-1] }], "m": [{ "key": "1970-01-01", "value": "{}" }],
        "k": { "00000000-0000-0000-0000-000000000000": { "values": ["eA=="] } }, "KEntry_4": "AA==",
    });
    assert_eq!(
        read(&json!({ "registry": {}, "timestamp_unit": "ms" }), &encoded.messages[0]),
        wanted.to_string()
    );
    assert_eq!(read(&encoded.reader_options.unwrap(), &encoded.messages[0]), wanted.to_string());
}

#[test]
fn every_date_reads_back() {
    FakeHost::install();
    let days =
        (-719_162..=2_932_896).step_by(997).chain(10_950..12_500).chain([2_932_896, 2_932_897, -719_163]);
    let input =
        rows(vec![column("v", DataType::Date, |column, _| days.for_each(|day: i32| column.push(day)))]);
    let encoded = encode(&registry(), topic(), &input).unwrap();
    let kept: Vec<u32> = (0..input.len as u32 - 2).collect();
    assert_eq!(decode(&registry(), &encoded.messages).batches[0].columns, input.take(&kept).columns);
}

#[test]
fn the_registry_gives_the_schema_or_takes_it() {
    let (host, input) = (FakeHost::install(), rows(vec![number(DataType::Int32, 5)]));
    let schema = proto3("package p; message A {} message M { int64 v = 1; message Key { int32 id = 1; } }");
    let write = |mut options: Value, target| {
        options["registry"] = json!({});
        encode(&options, target, &input)
            .map(|encoded| encoded.messages.concat())
            .map_err(|error| error.to_string())
    };
    assert_says(
        &write(json!({ "use": "latest" }), topic()).unwrap_err(),
        "no schema under the subject `t-value`",
    );
    assert_says(&write(json!({ "auto_register": false }), topic()).unwrap_err(), "`auto_register` is off");
    assert_eq!(write(options(&schema, json!({})), topic()).unwrap(), [0, 0, 0, 0, 1, 2, 2, 8, 5]);
    assert_eq!(
        write(json!({ "use": "latest", "message": "M" }), topic()).unwrap(),
        [0, 0, 0, 0, 1, 2, 2, 8, 5]
    );
    let key = write(json!({ "use": 1, "message": "Key" }), Target::Keys { topic: "t".into() });
    assert_eq!(key.unwrap(), [0, 0, 0, 0, 1, 4, 2, 0, 8, 5]);
    write(options(&schema, json!({ "subject_strategy": "topic_record" })), topic()).unwrap();
    assert_eq!(host.schemas.borrow()[1].0, "t-p.M");
}

#[test]
fn output_that_no_reader_could_read_is_refused() {
    let refused = |options: Value, target| {
        encode(&options, target, &rows(vec![number(DataType::Int32, 5)])).err().unwrap().to_string()
    };
    assert_says(&refused(json!({}), topic()), "`schema` or `registry` is needed");
    assert_says(&refused(json!({}), Target::File), "`schema` is needed");
    let imported = cofferdam_sdk::OptionFile::new("a.proto", "").to_value();
    let with_import =
        options("import 'a.proto'; message M {}", json!({ "registry": {}, "import_paths": [[imported]] }));
    assert_says(&refused(with_import, topic()), "a schema with references cannot be registered");
}
