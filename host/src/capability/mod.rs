//! What the host does for connectors: one module for each import of the contract.

pub mod compress;
pub mod http;
pub mod input;
pub mod log;
pub mod registry;
pub mod schemas;

/// A capability's failure goes to the connector, which may pass it on.
type Reply<T> = Result<T, cofferdam_data::Error>;

/// How far a command lets connectors use the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Offline,
    /// Requests go out, but no write is begun, and registering a schema is only pretended.
    ReadOnly,
    Full,
}
