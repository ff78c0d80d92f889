//! Runs connectors: compiled once, limited in time and memory, and never believed.

mod bindings;
mod cache;
mod catalog;
mod compiler;
mod connector;
mod convert;
mod decoder;
mod encoder;
mod engine;
mod expressions;
mod file_reader;
mod instance;
mod network;
mod pool;
mod read_back;
mod sink;
mod source;
mod stage;
mod state;
mod transform;
mod usage;
mod wasi;

pub use catalog::{Catalog, Entry};
pub use compiler::compile_for_parent;
pub use connector::{CONTRACT_VERSION, Connector, Manifest, Role};
pub use decoder::{Decoder, Splitter};
pub use encoder::{Encoded, Encoder};
pub use engine::Engine;
pub use expressions::Expressions;
pub use file_reader::{FileReader, IndexedReader};
pub use sink::GuestSink;
pub use source::{GuestSource, Page};
pub use stage::{Sandbox, Stage};
pub use transform::{SourceColumns, Transform};
pub use usage::{StageName, Usage, Usages};
