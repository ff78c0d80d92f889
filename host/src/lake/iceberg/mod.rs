//! Iceberg tables. The `iceberg` crate gives the metadata's types and encodings. Catalogs, storage and the commit are
//! the host's own, because positions must be checked on every attempt and credentials refreshed.

mod catalog;
mod committer;
mod embedded;
mod expiry;
mod layout;
mod manifests;
mod partitions;
mod rest;
mod scan;
mod snapshot;
mod table;
mod types;
mod vended;

pub use committer::IcebergCommitter;
pub use embedded::find_table;
pub use table::Table;
