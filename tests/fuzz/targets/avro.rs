#![no_main]

use cofferdam_fuzz::Sample;
use cofferdam_sdk::OptionFile;
use serde_json::json;

const SCHEMA: &str = r#"{"type": "record", "name": "n.Node", "fields": [
    {"name": "id", "type": "long"},
    {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "string"}}},
    {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["a", "b"]}, "default": "a"},
    {"name": "any", "type": ["null", "double", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
    {"name": "next", "type": ["null", "Node"]}
]}"#;
const NARROW: &str = r#"{"type": "record", "name": "n.Node", "fields": [
    {"name": "id", "type": "double"}, {"name": "note", "type": "string", "default": "none"}
]}"#;
const DATUM: &[u8] = b"\x0e\x02\x02k\x02\x04hi\x00\x00\x02\x04\x04\x01\x02\x02\x02\x00\x00\x00\x00";

fn samples() -> Vec<Sample> {
    let (schema, narrow) =
        (OptionFile::new("a.avsc", SCHEMA).to_value(), OptionFile::new("b.avsc", NARROW).to_value());
    vec![
        Sample::new(json!({}), include_bytes!("../../cases/avro-logical-types/input.avro")),
        Sample::new(json!({}), include_bytes!("../../cases/avro-union-branches/input.avro")),
        Sample::new(json!({}), DATUM).with_file("schema", "a.avsc", SCHEMA),
        Sample::new(json!({ "schema": schema }), DATUM).with_file("reader_schema", "b.avsc", NARROW),
        Sample::new(json!({ "schemas": { "1": schema, "2": narrow } }), [b"\0\0\0\0\x01", DATUM].concat()),
    ]
}

cofferdam_fuzz::decoder_target!(cofferdam_avro::AvroDecoder, samples());
