//! Seeded round trips against prost-reflect.

use cofferdam_sdk::testing::Decoded;
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::{Value, json};

use crate::oracle::{Random, row};
use crate::support::*;

const PROTO3: &str = r#"syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
enum E { ZERO = 0; ONE = 1; MINUS = -5; }
message Leaf { int32 n = 1; optional string s = 2; repeated bool flags = 3; }
message Tree {
  Tree left = 1; repeated Tree more = 2; map<sint32, Leaf> leaves = 3; repeated sfixed32 numbers = 4;
  oneof payload { E e = 5; bytes raw = 6; Leaf leaf = 7; google.protobuf.Timestamp at = 8; }
  float weight = 9; google.protobuf.StringValue label = 10;
}
message M {
  double a = 1; float b = 2; int32 c = 3; int64 d = 4; uint32 e = 5; uint64 f = 6; sint32 g = 7; sint64 h = 8;
  fixed32 i = 9; fixed64 j = 10; sfixed32 k = 11; sfixed64 l = 12; bool m = 13; string n = 14; bytes o = 15;
  E symbol = 16; optional int32 maybe = 17; optional E maybe_symbol = 300; Leaf leaf = 536870911;
  repeated sint64 packed = 18; repeated uint32 unpacked = 19 [packed = false]; repeated double doubles = 20;
  repeated string texts = 21; repeated Leaf leaves = 22; repeated E symbols = 23;
  map<string, int64> counts = 24; map<bool, Leaf> by_flag = 25; map<uint64, google.protobuf.Timestamp> times = 26;
  oneof choice { int64 number = 27; string text = 28; Leaf picked = 29; }
  google.protobuf.Timestamp at = 30; google.protobuf.Int64Value wrapped = 31;
  repeated google.protobuf.StringValue wrappers = 32; Tree tree = 33;
}"#;

const PROTO2: &str = r#"syntax = "proto2";
enum E { ONE = 1; ZERO = 0; }
message Link { required sint64 id = 1; optional Link next = 2; optional string tag = 3 [default = "none"];
               optional group Extra = 4 { optional int32 x = 1 [default = -4]; } }
message M {
  required int32 id = 1; optional string name = 2 [default = "é\n"]; optional double ratio = 3 [default = 1.5];
  optional bool on = 4 [default = true]; optional E e = 5; optional E preset = 6 [default = ONE];
  repeated int64 plain = 7; repeated fixed64 packed = 8 [packed = true]; optional bytes raw = 9 [default = "\001"];
  optional group One = 10 { optional uint32 a = 1; repeated group Many = 2 { required string b = 1; } }
  optional Link link = 11; map<int32, string> names = 12; optional float f = 13;
}"#;

fn each_schema(seed: u64, check: impl Fn(&str, &mut Random, Vec<Vec<u8>>)) {
    for schema in [PROTO3, PROTO2] {
        let (mut random, descriptor) = (Random(seed), message_type(schema));
        let messages = (0..120).map(|_| random.message(&descriptor, 0).encode_to_vec()).collect();
        check(schema, &mut random, messages);
    }
}

fn rows(decoded: &Decoded) -> Vec<Value> {
    decoded.json_rows().iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[track_caller]
fn assert_read_alike(schema: &str, decoded: &Decoded, messages: &[Vec<u8>]) {
    assert_eq!((decoded.rejects.as_slice(), rows(decoded).len()), (&[][..], messages.len()));
    let descriptor = message_type(schema);
    for (found, bytes) in rows(decoded).into_iter().zip(messages) {
        assert_eq!(found, row(&DynamicMessage::decode(descriptor.clone(), bytes.as_slice()).unwrap()));
    }
}

#[test]
fn rows_hold_what_was_written() {
    each_schema(1, |schema, _, messages| {
        assert_read_alike(schema, &decode(&options(schema, json!({})), &messages), &messages);
    });
}

#[test]
fn concatenated_messages_merge() {
    each_schema(2, |schema, _, messages| {
        let joined: Vec<Vec<u8>> = messages.chunks(3).map(<[_]>::concat).collect();
        assert_read_alike(schema, &decode(&options(schema, json!({})), &joined), &joined);
    });
}

#[test]
fn rows_are_written_back_as_they_were() {
    each_schema(3, |schema, _, messages| {
        let decoded = decode(&options(schema, json!({ "fill_defaults": false })), &messages);
        let encoded = encode(&options(schema, json!({})), topic(), &decoded.batches[0]).unwrap();
        assert_eq!(encoded.rejects, [""; 0]);
        assert_read_alike(schema, &decode(&options(schema, json!({})), &messages), &encoded.messages);
    });
}

#[test]
fn a_damaged_message_leaves_its_neighbours_whole() {
    each_schema(4, |schema, random, messages| {
        let damage = |bytes: &Vec<u8>| {
            let mut bytes = [bytes, &[0xff][..]].concat();
            let at = random.below(bytes.len());
            bytes.insert(at, random.next() as u8);
            // No bytes that end so are a message, unless they end within a value.
            [bytes, vec![0xff; 200]].concat()
        };
        let mixed: Vec<Vec<u8>> =
            messages.iter().map(damage).zip(messages.clone()).flat_map(<[_; 2]>::from).collect();
        let decoded = decode(&options(schema, json!({ "unknown_fields": "ignore" })), &mixed);
        assert_eq!(decoded.rejects.len(), messages.len());
        assert_read_alike(schema, &Decoded { rejects: Vec::new(), ..decoded }, &messages);
    });
}

#[test]
fn kept_unknown_fields_survive_a_round_trip() {
    let older = proto3("message Leaf { int32 n = 1; } message M { int32 c = 3; repeated Leaf leaves = 22; }");
    let (mut random, descriptor) = (Random(5), message_type(PROTO3));
    let messages: Vec<_> = (0..40).map(|_| random.message(&descriptor, 0).encode_to_vec()).collect();
    let decoded = decode(&options(&older, json!({ "unknown_fields": "keep" })), &messages);
    let encoded = encode(&options(&older, json!({})), topic(), &decoded.batches[0]).unwrap();
    assert_read_alike(PROTO3, &decode(&options(PROTO3, json!({})), &messages), &encoded.messages);
}
