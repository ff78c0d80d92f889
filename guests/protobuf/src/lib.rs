//! The built-in Protobuf decoder and encoder.
