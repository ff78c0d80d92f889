//! Applies `on_error`.

use std::sync::Arc;

use cofferdam_data::{Payload, Reject};

use super::{Counter, ErrorRate, Letterbox, Span, Ticket};
use crate::{Error, Result};

/// Past this many, a stage's rejects are counted but not listed.
const REJECTS_LISTED: u64 = 100;

#[derive(Clone)]
pub enum Policy {
    Fail,
    Skip,
    DeadLetter(Arc<Letterbox>),
    /// For a sink of dead letters, which have nowhere else to go.
    LastResort,
}

/// What becomes of the rejects of the pipeline's own stages, or of one sink's.
#[derive(Clone)]
pub struct Rejections {
    pub policy: Policy,
    pub count: Arc<Counter>,
    pub rate: Option<Arc<ErrorRate>>,
    /// For a sink: where the stages before it put their dead letters.
    pub upstream: Option<Arc<Letterbox>>,
}

/// The input that a stage rejected parts of.
#[derive(Clone, Copy)]
pub struct Blamed<'a> {
    pub stage: &'a str,
    pub span: &'a Span,
    /// Not yet acknowledged. A dead letter takes a share of it.
    pub ticket: &'a Ticket,
    /// Leads from a reject's index to its source record.
    pub origins: &'a [u32],
    /// Where it is still at hand.
    pub input: Option<&'a Payload>,
}

impl Blamed<'_> {
    fn describe(&self, reject: &Reject) -> String {
        Self::sentence(&self.span.place_of(&self.origins[reject.index as usize..][..1]), reject, self.stage)
    }

    pub fn sentence(place: &str, Reject { column, reason, .. }: &Reject, stage: &str) -> String {
        let column = column.as_ref().map(|name| format!(", column `{name}`")).unwrap_or_default();
        format!("{place}{column}: {reason} ({stage})")
    }
}

impl Rejections {
    /// Waits only while the sink of dead letters is behind.
    pub async fn handle(&self, blamed: Blamed<'_>, mut rejects: Vec<Reject>) -> Result<()> {
        rejects.sort_by_key(|reject| reject.index);
        let mut last_record = None;
        for reject in &rejects {
            let (describe, number) = (|| blamed.describe(reject), self.count.add(1));
            let verb = match &self.policy {
                Policy::Fail => return Err(Error::Rejected(describe())),
                Policy::LastResort => {
                    let message = format!("a dead letter was itself rejected: {}", describe());
                    return Err(Error::TooManyRejected(message));
                }
                Policy::Skip => "skipped",
                Policy::DeadLetter(_) => "rejected",
            };
            let record = blamed.origins[reject.index as usize];
            if let Some(rate) = self.rate.as_ref().filter(|_| last_record.replace(record) != Some(record)) {
                rate.count(blamed.span.ordinal + u64::from(record)).map_err(|excess| {
                    Error::TooManyRejected(format!("{excess}. The last: {}", describe()))
                })?;
            }
            match number {
                ..REJECTS_LISTED => tracing::warn!("{verb} {}", describe()),
                REJECTS_LISTED => tracing::warn!("more records are {verb}; `--verbose` lists them all"),
                _ => tracing::debug!("{verb} {}", describe()),
            }
        }
        match self.letterbox() {
            Some(letterbox) if !rejects.is_empty() => Box::pin(letterbox.post(blamed, &rejects)).await,
            _ => Ok(()),
        }
    }

    pub fn letterbox(&self) -> Option<&Arc<Letterbox>> {
        if let Policy::DeadLetter(letterbox) = &self.policy { Some(letterbox) } else { None }
    }

    /// Waits until the dead letters of all that has reached this sink are durable. A sink that stores
    /// positions asks before it commits.
    pub async fn settle_letters(&self) {
        for letterbox in self.upstream.iter().chain(self.letterbox()) {
            letterbox.settle().await;
        }
    }

    pub fn check_short_run(&self) -> Result<()> {
        self.rate.as_ref().map_or(Ok(()), |rate| rate.check_short_run().map_err(Error::TooManyRejected))
    }
}
