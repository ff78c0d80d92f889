//! JSON to rows and back: messages, bare or Confluent-framed, and files of lines, documents or one array.
//!
//! The decoder reads each record once, straight into columns. It has its own parser because numbers must stay
//! exact, and because a tree or a tape of tokens in between would cost more than all the rest.

mod decode;
mod encode;
mod infer;
mod schema;
mod split;
mod syntax;

pub use decode::JsonDecoder;
pub use encode::JsonEncoder;

/// Stands before a schema's id.
const CONFLUENT_MAGIC: u8 = 0;
/// What a registry calls JSON Schema.
const REGISTRY_FORMAT: &str = "JSON";

cofferdam_sdk::export_decoder!(JsonDecoder);
cofferdam_sdk::export_encoder!(JsonEncoder);
