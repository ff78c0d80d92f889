//! The object-store sink, and the commit records that it shares with a file source's positions.

mod commit_log;
mod folders;
mod local;
mod record;
mod sink;
mod sink_logs;
mod spool;
mod store;
#[cfg(test)]
mod tests;

pub use commit_log::{CommitLog, Positions};
pub use folders::Folders;
pub use local::LocalStore;
pub use sink::LakeSink;
pub use sink_logs::SinkLogs;
pub use store::{Store, Upload};
