//! Avro to rows and back: container files, and messages that are bare, single-object or Confluent-framed.
//!
//! Both directions compile a plan for each schema and then move values straight between bytes and
//! columns. A tree of values in between, as `apache-avro` builds, is about ten times slower.

mod container;
mod convert;
mod decode;
mod encode;
mod framing;
mod schema;
mod wire;

pub use decode::AvroDecoder;
pub use encode::AvroEncoder;

cofferdam_sdk::export_decoder!(AvroDecoder);
cofferdam_sdk::export_encoder!(AvroEncoder);
