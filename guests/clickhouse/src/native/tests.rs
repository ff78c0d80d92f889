//! Tests of the encoder, with a reader of their own.
