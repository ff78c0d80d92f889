use cofferdam_sdk::{Decoder, OptionFile};
use serde_json::{Value, json};

use crate::support::*;

fn folder(files: &[(&str, &str)]) -> Value {
    files.iter().map(|(path, text)| OptionFile::new(*path, proto3(text)).to_value()).collect()
}

fn columns(options: &Value) -> String {
    open(options).schema().unwrap().to_string()
}

#[test]
fn a_schema_reads_the_same_however_it_was_saved() {
    let clean =
        "// é\nsyntax = \"proto3\";\nmessage M {\n\tint32 a = 1; // one\n\tstring b = 2; /* two */\n}\n";
    let utf16 = [0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\n{clean}\x1a"),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(columns(&json!({ "schema": file(saved) })), "a: int32, b: text");
    }
}

#[test]
fn an_error_names_the_file_and_the_line() {
    let refused = |text: &str| refusal(&json!({ "schema": file(proto3(text)) }));
    assert_says(&refused("message M {\nint32 a = ;\n}"), "test.proto:3");
    assert_says(&refused("message\u{a0}M {}"), r#"test.proto:2:8: invalid token, at "\u{a0}M {}""#);
    assert_says(&refused("message M {\n\nNope a = 1;\n}"), "test.proto:4: name 'Nope' is not defined");
    assert_says(&refused("\nimport 'a/b.proto';"), "test.proto:3: the import a/b.proto was not found");
    assert_says(
        &refusal(&json!({ "schema": file("\nedition = \"2023\";") })),
        "test.proto:2: Protobuf editions",
    );
    assert_says(&refused(&"message M {".repeat(5000)), "test.proto:2");
}

#[test]
fn the_message_is_named_where_there_is_a_choice() {
    let schema =
        file(proto3("package p; message A { message X {} } message B { int32 b = 1; message X {} }"));
    let with = |name: &str| json!({ "schema": schema, "message": name });
    assert_says(&refusal(&json!({ "schema": schema })), "p.A, p.B, p.A.X, p.B.X");
    assert_says(&refusal(&with("X")), "several messages: p.A.X, p.B.X");
    assert_says(&refusal(&with("C")), "`C` is not among");
    ["B", "p.B", ".p.B"].into_iter().for_each(|name| assert_eq!(columns(&with(name)), "b: int32"));
    assert_says(&refusal(&json!({})), "`schema` is needed");
    assert_says(&refusal(&json!({ "registry": {}, "message": "B" })), "names its own type");
}

#[test]
fn imports_are_found_in_folders_and_public_ones_chain() {
    let first = folder(&[("a.proto", "import public 'x/b.proto';"), ("loop.proto", "import 'loop.proto';")]);
    let second =
        folder(&[("x/b.proto", "import public 'c.proto';"), ("c.proto", "message C { bool c = 1; }")]);
    let with = |text: &str| options(&proto3(text), json!({ "import_paths": [first, second] }));
    assert_eq!(columns(&with("import 'a.proto'; message M { C c = 1; }")), "c: struct<c: boolean>?");
    assert_says(
        &refusal(&with("import 'loop.proto';")),
        "loop.proto:2: importing loop.proto goes in a circle",
    );
}

#[test]
fn every_built_in_import_compiles() {
    let names = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text \
                 money month phone_number postal_address quaternion timeofday";
    let imports: String =
        names.split(' ').map(|name| format!("import 'google/type/{name}.proto';")).collect();
    let schema = proto3(&format!(
        "{imports} import 'confluent/meta.proto'; import 'confluent/type/variant.proto';
         message M {{ google.type.LatLng at = 1 [(confluent.field_meta) = {{ doc: 'where' }}]; }}"
    ));
    assert_eq!(columns(&options(&schema, json!({}))), "at: struct<latitude: float64, longitude: float64>?");
}

#[test]
fn a_descriptor_set_stands_for_its_source() {
    let schema = proto3(
        "import 'google/protobuf/duration.proto'; message M { google.protobuf.Duration d = 2; bool b = 1; }",
    );
    assert_eq!(
        columns(&json!({ "schema": file(pool(&schema).encode_to_vec()) })),
        "d: decimal(21,9)?, b: boolean"
    );
}

#[test]
fn a_map_may_be_spelled_out_as_the_registry_prints_it() {
    let with = |key: &str| {
        let entry = format!("message E {{ option map_entry = true; {key} key = 1; int32 value = 2; }}");
        options(&proto3(&format!("message M {{ repeated E m = 1; {entry} }}")), json!({}))
    };
    assert_eq!(columns(&with("string")), "m: map<text, int32>");
    assert_says(&refusal(&with("double")), "is not a key and a value");
}
