#![no_main]

use cofferdam_fuzz::Sample;
use serde_json::json;

const TEXT_SCHEMA: &[u8] = include_bytes!("../../cases/flatbuffers-size-prefixed/order.fbs");
const BINARY_SCHEMA: &[u8] = include_bytes!("../../cases/flatbuffers-binary-schema/order.bfbs");
const PREFIXED: &[u8] = include_bytes!("../../cases/flatbuffers-size-prefixed/input.bin");
const WHOLE: &[u8] = include_bytes!("../../cases/flatbuffers-binary-schema/input.bin");

fn samples() -> Vec<Sample> {
    let lenient = json!({ "unknown_fields": "ignore", "check_identifier": false });
    let strict = json!({ "unknown_fields": "reject", "size_prefixed": true, "max_expansion": 4 });
    let other_root = json!({ "unknown_fields": "ignore", "root": "Card", "size_prefixed": false });
    vec![
        Sample::new(lenient.clone(), PREFIXED).with_file("schema", "order.fbs", TEXT_SCHEMA),
        Sample::new(lenient.clone(), WHOLE).with_file("schema", "order.fbs", TEXT_SCHEMA),
        Sample::new(lenient, WHOLE).with_file("schema", "order.bfbs", BINARY_SCHEMA),
        Sample::new(strict, PREFIXED).with_file("schema", "order.bfbs", BINARY_SCHEMA),
        Sample::new(other_root, WHOLE).with_file("schema", "order.fbs", TEXT_SCHEMA),
    ]
}

cofferdam_fuzz::decoder_target!(cofferdam_flatbuffers::FlatBuffersDecoder, samples());
