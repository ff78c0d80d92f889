//! The connector, linked natively. `apache-avro` is the independent reader and writer.

mod decoding;
mod encoding;
mod files;
mod model;
mod properties;
mod registry;
mod resolution;
mod support;
