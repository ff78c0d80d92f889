//! What the host does for connectors: one module for each import of the contract.

pub mod compress;
pub mod gate;
pub mod http;
pub mod input;
pub mod log;
pub mod registry;
mod runtime;
pub mod schemas;
pub mod socket;
pub mod sql;
pub mod stand_in;
mod tls;

/// A capability's failure goes to the connector, which may pass it on.
type Reply<T> = Result<T, cofferdam_data::Error>;

/// A rule of the sandbox that a connector broke. The connector is not told, so it cannot hide it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Breach(pub String);

/// Why a use of the network gave nothing.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Reported(#[from] cofferdam_data::Error),
    #[error(transparent)]
    Breach(#[from] Breach),
}

/// For the host's own requests.
impl From<Failure> for cofferdam_data::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Reported(error) => error,
            Failure::Breach(breach) => Self::fatal(breach),
        }
    }
}

/// How far a command lets connectors use the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Offline,
    /// Requests go out, but no write is begun, and registering a schema is only pretended.
    ReadOnly,
    Full,
}
