//! Why a pipeline was refused, or stopped.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;

use crate::spec::Diagnostic;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something in the pipeline file, with its line.
    #[error(transparent)]
    Spec(#[from] Diagnostic),
    /// What was asked for would repeat, replace or lose data, or cannot be done.
    #[error("{0}")]
    Refused(String),
    /// A service is away, and waiting may mend it.
    #[error("{0}")]
    Outage(String),
    /// An outage lasted longer than it may.
    #[error("{0}")]
    GaveUp(String),
    /// Another writer moved this pipeline's positions, so what is in flight must be read again.
    #[error("{0}")]
    Superseded(String),
    /// The source, or a store, does not hold what it should.
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Kafka(String),
    #[error("{0}")]
    Iggy(String),
    #[error("Kafka at {brokers} has no topic `{topic}`; create it, or correct the name")]
    NoTopic { brokers: String, topic: String },
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    #[error("{stage} {fault}")]
    Guest { stage: String, fault: Fault },
    /// A record was rejected under `on_error: fail`.
    #[error(
        "{0}\nTo leave out such records and go on, set `on_error: skip` or `on_error: {{ dead_letter: SINK }}` in a pipeline file."
    )]
    Rejected(String),
    /// More records were rejected than `max_error_rate` allows, or a dead letter was.
    #[error("{0}")]
    TooManyRejected(String),
    /// Some of the work may have been done: a sink failed as it finished a write, or a daemon as it made a change.
    #[error(transparent)]
    Unfinished(Box<Error>),
    /// Says which records were being processed.
    #[error("{place}: {source}")]
    At { place: String, source: Box<Error> },
    /// Standard output wants no more: its reader left, or a preview is complete.
    #[error("standard output was closed")]
    OutputClosed,
    #[error("internal error: {0}")]
    Internal(String),
}

/// What a connector did wrong, or reported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    #[error("{0}")]
    Trapped(String),
    #[error("ran past its deadline of {}; if it is only slow, raise `limits.deadline`", humantime::format_duration(*.0))]
    Deadline(Duration),
    #[error("needs more than its memory limit of {}; if it does not leak, raise `limits.memory`", ByteSize(*.0 as u64))]
    Memory(usize),
    #[error("broke the connector contract: {0}")]
    Contract(String),
    #[error("broke a rule of the sandbox: {0}")]
    Breach(String),
    #[error("reports: {0}")]
    Reported(cofferdam_data::Error),
}

impl Error {
    /// For `map_err`. `action` completes "cannot ... PATH".
    pub(crate) fn io<'a>(action: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Self + 'a {
        move |source| Self::Io { action: format!("{action} {}", path.display()), source }
    }

    pub(crate) fn temporary_file(source: io::Error) -> Self {
        Self::Io { action: "copy a file to the temporary folder".into(), source }
    }

    pub(crate) fn from_stdout(source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Io { action: "write to standard output".into(), source },
        }
    }

    pub(crate) fn at(self, place: impl ToString) -> Self {
        match self {
            Self::At { .. }
            | Self::Rejected(_)
            | Self::TooManyRejected(_)
            | Self::Spec(_)
            | Self::Superseded(_)
            | Self::OutputClosed => self,
            _ => Self::At { place: place.to_string(), source: Box::new(self) },
        }
    }

    /// Unlike `at`, it also marks an error that shows its line, since a template's line serves many topics.
    pub(crate) fn in_topic(self, topic: &str) -> Self {
        Self::At { place: format!("topic {topic}"), source: Box::new(self) }
    }

    pub(crate) fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Outage(_) | Self::Guest { fault: Fault::Reported(cofferdam_data::Error::Retry(_)), .. }
        )
    }

    /// Whether a sink turned down a whole write, for a reason that can be mended in its service.
    pub(crate) fn is_refused_write(&self) -> bool {
        match self {
            Self::At { source, .. } | Self::Unfinished(source) => source.is_refused_write(),
            Self::Spec(_) | Self::Guest { fault: Fault::Reported(_), .. } => !self.is_outage(),
            _ => false,
        }
    }

    /// Whether it ended a connector's instance, so that a new one might do better.
    pub(crate) fn is_trap(&self) -> bool {
        matches!(self, Self::Guest { fault: Fault::Trapped(_) | Fault::Deadline(_) | Fault::Memory(_), .. })
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.to_string())
    }
}
