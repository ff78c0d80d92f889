//! Bytes as they are: a message or a whole file is one value of one column, and the reverse.

mod decode;
mod encode;

pub use decode::RawDecoder;
pub use encode::RawEncoder;

cofferdam_sdk::export_decoder!(RawDecoder);
cofferdam_sdk::export_encoder!(RawEncoder);
