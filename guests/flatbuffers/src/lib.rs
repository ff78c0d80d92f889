//! FlatBuffers to rows and back, led by a schema in either form: `.fbs` text or a binary `.bfbs`.
//!
//! No generated code takes part. Each offset is checked as it is followed, so there is no separate pass that
//! verifies a buffer.

mod decode;
mod encode;
mod lexer;
mod schema;
mod trail;

pub use decode::FlatBuffersDecoder;
pub use encode::FlatBuffersEncoder;

cofferdam_sdk::export_decoder!(FlatBuffersDecoder);
cofferdam_sdk::export_encoder!(FlatBuffersEncoder);

/// The size of an offset, of a vector's length, of a size prefix and of a file identifier.
const WORD: usize = 4;
/// A vtable starts with its own size and its table's. Two bytes for each slot follow.
const VTABLE_HEADER: usize = 4;
const MAX_BUFFER_BYTES: usize = 64 << 20;
/// How deep tables may lie in tables. The format's own verifiers stop at 64 unless they are told otherwise.
const MAX_TABLE_DEPTH: usize = 128;
