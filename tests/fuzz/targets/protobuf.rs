#![no_main]

use cofferdam_fuzz::Sample;
use cofferdam_sdk::OptionFile;
use serde_json::json;

const PROTO3: &str = r#"syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "google/protobuf/struct.proto";
import "confluent/type/decimal.proto";
message M {
  enum E { A = 0; B = 1; }
  message Inner { repeated fixed32 f = 1; M again = 2; }
  sint32 n = 1; optional string s = 2; repeated E e = 3; map<string, Inner> m = 4;
  oneof o { bool b = 5; Inner i = 6; }
  google.protobuf.Timestamp at = 7; google.protobuf.Value v = 8; confluent.type.Decimal d = 300;
}"#;
const MESSAGE3: &[u8] = b"\x08\x03\x12\x02hi\x1a\x02\x01\x07\x22\x0b\x0a\x01k\x12\x06\x0a\x04\x01\0\0\0\
                          \x32\x0c\x12\x0a\x32\x08\x12\x06\x32\x04\x12\x02\x08\x01\x3a\x04\x08\x01\x10\x02\
                          \x42\x06\x32\x04\x0a\x02\x20\x01\xe2\x12\x05\x0a\x01\x85\x18\x02";

const PROTO2: &str = r#"package p;
message M {
  required int64 id = 1; optional string s = 2 [default = "x"]; map<int32, double> m = 3;
  repeated group G = 4 { optional M m = 1; repeated uint32 u = 2 [packed = true]; }
  extensions 10 to max;
}
extend M { optional float f = 10 [default = -inf]; }"#;
const MESSAGE2: &[u8] =
    b"\x08\x01\x1a\x02\x08\x01\x23\x0a\x02\x08\x02\x12\x01\x05\x24\x55\0\0\x80\x3f\x30\x01";

/// A descriptor set of `message M { repeated M m = 1; optional int32 n = 2; }`.
const DESCRIPTOR_SET: &[u8] =
    b"\x0a\x22\x0a\x01a\x22\x1d\x0a\x01M\x12\x0d\x0a\x01m\x18\x01\x20\x03\x28\x0b\x32\x02.M\
                                \x12\x09\x0a\x01n\x18\x02\x20\x01\x28\x05";

fn samples() -> Vec<Sample> {
    let stream = |message: &[u8]| [&[message.len() as u8], message].concat().repeat(2);
    let bare =
        |options, schema: &str, input| Sample::new(options, input).with_file("schema", "m.proto", schema);
    let file = |text: &str| OptionFile::new("m.proto", text).to_value();
    let newer = PROTO3.replace("sint32 n = 1;", "sint64 n = 1; bytes added = 9;");
    let schemas = json!({ "schemas": { "1": file(PROTO3), "2": file(&newer), "3": file(PROTO2) } });
    let plain = json!({ "well_known_types": false, "unknown_fields": "reject", "file_framing": "single" });
    vec![
        bare(json!({ "unknown_fields": "ignore" }), PROTO3, MESSAGE3.to_vec()),
        bare(json!({ "unknown_fields": "keep", "timestamp_unit": "us" }), PROTO3, stream(MESSAGE3)),
        bare(plain, PROTO3, MESSAGE3.to_vec()),
        bare(json!({ "unknown_fields": "keep" }), PROTO2, MESSAGE2.to_vec()),
        bare(json!({ "fill_defaults": false, "file_framing": "delimited" }), PROTO2, stream(MESSAGE2)),
        Sample::new(json!({}), *b"\x0a\x02\x10\x01\x10\x02").with_file("schema", "m.desc", DESCRIPTOR_SET),
        Sample::new(schemas, [b"\0\0\0\0\x01\0", MESSAGE3].concat()),
    ]
}

cofferdam_fuzz::decoder_target!(cofferdam_protobuf::ProtobufDecoder, samples());
