//! Protobuf to rows and back: messages that are bare or Confluent-framed, and length-delimited files.
//!
//! Both directions compile a plan for each message type and then move values straight between bytes and
//! columns, with no tree of values in between.

mod decode;
mod encode;
mod framing;
mod schema;
mod wire;

pub use decode::ProtobufDecoder;
pub use encode::ProtobufEncoder;

/// What a registry calls Protobuf.
const REGISTRY_FORMAT: &str = "PROTOBUF";

cofferdam_sdk::export_decoder!(ProtobufDecoder);
cofferdam_sdk::export_encoder!(ProtobufEncoder);
