//! Cofferdam moves records from logs and files into stores and other logs. The host moves bytes and
//! commits positions; whatever knows a data format is a sandboxed WebAssembly component.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```

mod authoring;
mod capability;
#[doc(hidden)]
pub mod cli;
mod conformance;
mod distribution;
mod error;
mod flow;
mod lake;
mod observe;
mod pipeline;
mod positions;
mod rehearsal;
mod retry;
mod sandbox;
mod serve;
#[cfg(test)]
mod simulation;
mod spec;
mod tenancy;
mod terminal;
mod transport;

pub use error::{Error, Fault, Result};
pub use pipeline::{Control, EarlierOutput, Pipeline, RunOptions, SinkSummary, StageType, Status, Summary};
pub use sandbox::Engine;
pub use spec::{Diagnostic, PipelineSpec};
