use cofferdam_sdk::{Decoder, OptionFile};
use serde_json::{Value, json};

use crate::support::*;

fn columns_of(schema: &Value) -> String {
    open(&json!({ "schema": schema_file(schema) })).schema().unwrap().to_string()
}

#[test]
fn schemas_map_to_types() {
    let object = |name: &str| json!({ "type": "object", "properties": { name: { "type": "integer" } }, "required": [name] });
    for (schema, column) in [
        (json!({ "type": ["string", "null"], "format": "date-time" }), "timestamp(us)?"),
        (json!({ "type": "string", "format": "uuid", "nullable": true }), "uuid?"),
        (json!({ "type": "string", "contentEncoding": "base64" }), "bytes"),
        (json!({ "type": "integer", "minimum": 0, "maximum": u64::MAX }), "uint64"),
        (json!({ "type": "integer", "minimum": i64::MIN, "maximum": i64::MAX }), "int64"),
        (json!({ "type": "number", "multipleOf": 0.01 }), "decimal(38,2)"),
        (json!({ "oneOf": [{ "type": "null" }, { "type": "integer", "connect.type": "int32" }] }), "int32?"),
        (json!({ "anyOf": [{ "$ref": "#/$defs/a~1b%20c" }, { "type": "null" }] }), "date?"),
        (json!({ "$ref": "#day" }), "date"),
        (json!({ "type": ["integer", "number"] }), "float64"),
        (json!({ "type": ["integer", "string"] }), "json"),
        (json!({ "enum": ["a", "b", null] }), "text?"),
        (json!({ "oneOf": [{ "const": 1 }, { "const": 2 }] }), "int64"),
        (json!({}), "json?"),
        (json!({ "type": "object" }), "json"),
        (json!({ "type": "object", "additionalProperties": { "type": "boolean" } }), "map<text, boolean>"),
        (json!({ "type": "array", "items": object("a") }), "list<struct<a: int64>>"),
        (json!({ "type": "array", "prefixItems": [true], "items": { "type": "string" } }), "json"),
        (json!({ "allOf": [object("a"), object("b")] }), "struct<a: int64, b: int64>"),
        (json!({ "oneOf": [object("a"), object("b")] }), "struct<a: int64?, b: int64?>"),
    ] {
        let definitions = json!({ "a/b c": { "type": "string", "format": "date", "$anchor": "day" } });
        let root = json!({ "type": "object", "properties": { "c": schema }, "required": ["c"], "$defs": definitions });
        assert_eq!(columns_of(&root), format!("c: {column}"), "{schema}");
    }
    assert_eq!(columns_of(&json!({ "type": "string" })), "value: text");
}

#[test]
fn recursion_ends_in_a_json_column() {
    let schema = json!({ "type": "object", "properties": { "next": { "$ref": "#" } } });
    assert_eq!(columns_of(&schema), "next: struct<next: struct<next: json?>?>?");
    let chain = format!("{}null{}", "{\"next\":".repeat(50), "}".repeat(50));
    assert_eq!(messages(&json!({ "schema": schema_file(&schema) }), &[&chain]).json_rows(), [chain]);
    assert_eq!(columns_of(&json!({ "$ref": "#" })), "value: json?");
}

#[test]
fn a_number_that_no_float_printed_is_rejected_until_columns_gives_its_type() {
    let mut options =
        json!({ "schema": schema_file(&json!({ "properties": { "n": { "type": "number" } } })) });
    let records =
        [r#"{"n":1234567890123456789012345678.9}"#, r#"{"n":1.234567890123456789}"#, r#"{"n":0.5}"#];
    assert_eq!(lines_of_rejects(&messages(&options, &records)), [1, 2]);
    options["columns"] = json!({ "n": "json" });
    assert_eq!(messages(&options, &records).json_rows(), records);
}

#[test]
fn the_schema_of_an_array_describes_the_file_that_is_one() {
    let schema = json!({ "type": "array", "items": { "properties": { "a": { "type": "integer" } } } });
    let options = json!({ "schema": schema_file(&schema) });
    assert_eq!(file(&options, r#"[{"a":1}]"#).json_rows(), [r#"{"a":1}"#]);
    assert_eq!(messages(&options, &[r#"[{"a":1}]"#]).json_rows(), [r#"{"value":[{"a":1}]}"#]);
}

#[test]
fn references_reach_other_files() {
    let saved = |path, content: Value| OptionFile::new(path, content.to_string()).to_value();
    let folder = json!([
        saved("a/money.json", json!({ "properties": { "cents": { "$ref": "./unit.json#/$defs/u" } } })),
        saved("a/unit.json", json!({ "$defs": { "u": { "type": "integer" } } })),
        saved("b/unit.json", json!({ "$id": "https://example.com/b", "type": "string" })),
        OptionFile::new("data.json", "not JSON").to_value(),
    ]);
    let schema = json!({ "properties": { "m": { "$ref": "a/money.json" }, "u": { "$ref": "https://example.com/b" } } });
    let decoder = open(&json!({ "schema": schema_file(&schema), "import_paths": [folder] }));
    assert_eq!(decoder.schema().unwrap().to_string(), "m: struct<cents: int64?>?, u: text?");
    let ambiguous =
        json!({ "schema": schema_file(&json!({ "$ref": "unit.json" })), "import_paths": [folder] });
    assert_says(refusal(&ambiguous).1, "names no schema");
}

#[test]
fn a_schema_reads_the_same_as_people_save_it() {
    let text = "\u{feff}// rows\r\n{\t\"properties\": { /**/ /*/ \"x\" */\r\n\"a//b\": {\"type\": \"string\",}, # end\r\n},}";
    for content in [text.into(), utf16(text, u16::to_le_bytes)] {
        let decoder = open(&json!({ "schema": OptionFile::new("s.json", content).to_value() }));
        assert_eq!(decoder.schema().unwrap().to_string(), "a//b: text?");
    }
}

#[test]
fn a_schemas_fault_names_its_file_and_line() {
    for (property, said) in [
        (r#"{"type": "long"}"#, "s.json, line 2: \"long\" is not a type"),
        (r##"{"$ref": "#/$defs/x"}"##, "s.json, line 2: \"#/$defs/x\" refers to nothing"),
        (r#"{"type": "number", "multipleOf": "0.1"}"#, "s.json, line 2: \"0.1\" is no `multipleOf`"),
        (r#""string""#, "s.json, line 2: \"string\" is no schema"),
        (r#"{}, "a": {}"#, "s.json: on line 2, the key \"a\" appears twice"),
        (r#"{"type" "string"}"#, "s.json: on line 2, this is not JSON"),
    ] {
        let content = format!("{{\"properties\": {{\n\"a\": {property}\n}}}}");
        let (path, message) = refusal(&json!({ "schema": OptionFile::new("s.json", content).to_value() }));
        assert_eq!(path, ["schema"]);
        assert_says(message, said);
    }
}
