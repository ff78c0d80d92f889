//! The sources and sinks that the host implements. They move bytes, and know no data format.

pub mod discard;
pub mod file;
pub mod iggy;
pub mod kafka;
pub mod memory;
pub mod numbered_files;
pub mod outgoing;
pub mod polled;
pub mod replay;
pub mod stdout;
pub mod table;
