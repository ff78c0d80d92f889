//! The built-in decoder and encoder of bytes.
