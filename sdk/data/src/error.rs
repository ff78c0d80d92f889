/// Why a connector's call failed, and so what the host does next.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An outage. The host waits and calls again.
    #[error("{0}")]
    Retry(String),
    /// Damage that no single record accounts for. Blame one record with a [`crate::Reject`] instead.
    #[error("{0}")]
    BadRecord(String),
    /// Trying again cannot help.
    #[error("{0}")]
    Fatal(String),
    /// An option is wrong; the host shows its line in the pipeline file.
    #[error("{message}")]
    BadOption { path: Vec<String>, message: String },
}

impl Error {
    pub fn retry(message: impl ToString) -> Self {
        Self::Retry(message.to_string())
    }

    pub fn bad_record(message: impl ToString) -> Self {
        Self::BadRecord(message.to_string())
    }

    pub fn fatal(message: impl ToString) -> Self {
        Self::Fatal(message.to_string())
    }

    pub fn bad_option(name: &str, message: impl ToString) -> Self {
        Self::BadOption { path: vec![name.to_owned()], message: message.to_string() }
    }
}
