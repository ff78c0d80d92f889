//! Schemas, columns and batches, as the host and the connectors both hold them.
//!
//! The buffers have Arrow's layout, but this is not arrow-rs: that crate adds over a megabyte to
//! every component, and a column here is exactly what crosses the sandbox's boundary.

pub mod changes;
mod check;
mod column;
mod error;
mod mirror;
mod outcome;
mod payload;
mod recent;
mod schema;
mod source_column;
pub mod text;

pub use check::Malformed;
pub use column::{Column, Native};
pub use error::Error;
pub use ethnum::I256;
pub use outcome::{
    Batch, Block, Chunk, Footer, Foresight, Group, Outcome, Piece, Receipt, Reject, SourceRange, Statistics,
    Target,
};
pub use payload::{Kind, Messages, Payload, Rows, Shape};
pub use recent::Recent;
pub use schema::{DataType, Field, Layout, Metadata, Schema, TimeUnit};
pub use source_column::SourceColumn;
