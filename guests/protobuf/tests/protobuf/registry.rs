use base64::Engine;
use cofferdam_sdk::{Decoder, Schema};
use serde_json::json;

use crate::support::*;

fn framed(id: u8, indexes: &[u8], body: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], indexes, body].concat()
}

#[test]
fn indexes_lead_to_the_message() {
    let message = |n| format!("message T{n} {{ int32 t{n} = 1; message Inner {{ int32 inner{n} = 1; }} }}");
    let options = json!({ "schemas": { "9": file(proto3(&(0..70).map(message).collect::<String>())) } });
    let cases: [(&[u8], _); 5] =
        [(&[0], "t0"), (&[2, 0], "t0"), (&[2, 4], "t2"), (&[4, 2, 0], "inner1"), (&[2, 0x80, 1], "t64")];
    let decoded = decode(&options, &cases.map(|(indexes, _)| framed(9, indexes, &[8, 5])));
    assert_eq!(decoded.json_rows(), cases.map(|(_, column)| format!(r#"{{"{column}":5}}"#)));
    let types: Vec<_> =
        decoded.batches.iter().map(|rows| rows.schema.metadata(Schema::RECORD_TYPE).unwrap()).collect();
    assert_eq!(types, ["T0", "T2", "T1.Inner", "T64"]);

    assert_says(&read(&options, &framed(9, &[4, 0, 2], &[])), "no message at the indexes [0, 1]");
    assert_says(&read(&options, &framed(9, &[1, 1], &[])), "not followed by message indexes");
    assert_says(&read(&options, &framed(8, &[0], &[])), "no schema with id 8");
    assert_says(&read(&options, &[8, 5]), "does not start with Confluent framing");
}

#[test]
fn indexes_that_depend_on_map_fields_are_not_guessed() {
    let schema = file(proto3(
        "message M { map<int32, int32> m = 1; message A { int32 a = 1; } message B { int32 b = 1; } }",
    ));
    let nested = |count: Option<bool>, index: u8| {
        read(
            &json!({ "schemas": { "1": schema }, "count_map_entries": count }),
            &framed(1, &[4, 0, index * 2], &[]),
        )
    };
    assert_eq!([nested(None, 0), nested(None, 2)], [r#"{"a":0}"#, r#"{"b":0}"#]);
    assert_says(&nested(None, 1), "set `count_map_entries`");
    assert_eq!([nested(Some(true), 1), nested(Some(false), 1)], [r#"{"a":0}"#, r#"{"b":0}"#]);
}

#[test]
fn references_form_a_diamond_in_either_spelling() {
    let host = FakeHost::install();
    let money = pool(&proto3("message Money { int64 cents = 1; }")).files().last().unwrap().encode_to_vec();
    let money = base64::engine::general_purpose::STANDARD.encode(money);
    let [line, fee] =
        ["Line", "Fee"].map(|name| proto3(&format!("import 'money'; message {name} {{ Money cost = 1; }}")));
    let order = proto3("import 'line'; import 'fee'; message Order { Line line = 1; Fee fee = 2; }");
    host.add("s", &order, &[("money", &money), ("line", &line), ("fee", &fee)]);
    host.add("s", &order, &[]);
    assert_eq!(
        read(&registry(), &framed(1, &[0], &[18, 4, 10, 2, 8, 3])),
        r#"{"line":null,"fee":{"cost":{"cents":3}}}"#
    );
    assert_says(&read(&registry(), &framed(2, &[0], &[])), "schema 2:2: the import line was not found");
}

const VERSIONS: [&str; 3] = [
    "enum E { A = 0; } message M { sint32 n = 1; string old = 2; E e = 3; }",
    "enum E { A = 0; B = 1; } message M { sint64 n = 1; E e = 3; bool new = 4; repeated int32 list = 5; }",
    "message M { string n = 1; }",
];

#[test]
fn compatible_versions_share_columns_whichever_comes_first() {
    let host = FakeHost::install();
    VERSIONS.into_iter().for_each(|version| _ = host.add("s", &proto3(version), &[]));
    let (old, new, other) =
        (framed(1, &[0], &[8, 1]), framed(2, &[0], &[24, 1, 40, 9]), framed(3, &[0], &[]));
    let decoded = decode(&registry(), &[&new, &old, &new, &other]);
    let rows = [
        r#"{"n":0,"old":null,"e":"B","new":false,"list":[9]}"#,
        r#"{"n":-1,"old":"","e":"A","new":null,"list":[]}"#,
    ];
    assert_eq!(decoded.json_rows(), [rows[0], rows[1], rows[0], r#"{"n":""}"#]);
    assert_eq!(decoded.batches.len(), 2);
    assert_eq!(decoded.batches[0].schema, decode(&registry(), &[&old, &new]).batches[0].schema);
}

#[test]
fn listed_versions_are_known_from_the_start() {
    let listed = |ids: &[usize]| {
        let files: serde_json::Value =
            ids.iter().map(|&id| (id.to_string(), file(proto3(VERSIONS[id])))).collect();
        open(&json!({ "schemas": files })).schema().map(|schema| schema.to_string())
    };
    assert_eq!(
        listed(&[0, 1]).unwrap(),
        "n: int64, old: text?, e: dictionary<text>, new: boolean?, list: list<int32>"
    );
    assert_eq!(listed(&[0, 2]), None);
}
