//! The built-in decoder and encoder of text.
