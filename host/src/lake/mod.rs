//! The object-store sink, the commit records that it shares with a file source's positions and with databases, and
//! the raw lane.

mod commit_log;
mod committer;
mod conform;
mod database;
mod file_format;
mod file_set;
mod folders;
mod iceberg;
mod journal;
mod local;
mod names;
mod pending;
mod pile;
mod plain;
pub mod raw;
mod record;
mod remote;
mod routing;
mod service;
mod sink;
mod sink_logs;
mod spool;
mod store;
mod stored;
mod takeover;
#[cfg(test)]
mod tests;

pub use commit_log::{CommitLog, Positions};
pub use file_format::{FileFormat, Parcel};
pub use file_set::{FileSet, Shelf};
pub use folders::Folders;
pub use journal::{Block, Journal, Part};
pub use local::LocalStore;
pub use names::{OWN_FOLDERS, escape, own_folder};
pub use pending::Pending;
pub use record::{Record, decode as decode_record, encode as encode_record};
pub use remote::RemoteStore;
pub use routing::{Router, Slot};
pub use service::{Service, Transactions};
pub use sink::LakeSink;
pub use sink_logs::{Backends, SinkLogs};
pub use store::{Store, Upload, state_store, store_at};
pub use stored::{ReplayableSink, StoredFile, Wanted};
pub use takeover::{Found, Resumed, Takeover};

pub use self::iceberg::{Table, find_table};
