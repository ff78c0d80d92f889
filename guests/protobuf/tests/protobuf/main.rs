//! The Protobuf guest, natively. prost-reflect is the independent reader and writer.

mod decoding;
mod encoding;
mod files;
mod oracle;
mod properties;
mod registry;
mod schemas;
mod support;
