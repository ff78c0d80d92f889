//! The built-in CSV decoder and encoder.
