//! Each module becomes the `src/lib.rs` of a new project.

mod decoder;
mod encoder;
mod sink;
mod source;
mod transform;

pub use {decoder::Connector as Decoder, encoder::Connector as Encoder, sink::Connector as Sink};
pub use {source::Connector as Source, transform::Connector as Transform};
