//! Text: a message or a line of a file is one value of one column, and the reverse.

mod decode;
mod encode;
mod split;

pub use decode::TextDecoder;
pub use encode::TextEncoder;

cofferdam_sdk::export_decoder!(TextDecoder);
cofferdam_sdk::export_encoder!(TextEncoder);

/// A byte-order mark, once it is decoded.
const MARK: &[u8] = "\u{feff}".as_bytes();
