//! The built-in FlatBuffers decoder and encoder.
