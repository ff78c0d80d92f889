//! What a run did, for people and for `--summary-json`.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::{Serialize, Serializer};

use crate::flow::Tally;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Done,
    /// It was asked to stop, and did so cleanly.
    Stopped,
    Failed,
    /// It failed before any data moved.
    Refused,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Of this format.
    version: u32,
    pub pipeline: String,
    pub status: Status,
    #[serde(serialize_with = "as_text")]
    pub error: Option<Error>,
    pub read: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub tombstones: u64,
    pub ignored_lines: u64,
    pub files_skipped: u64,
    pub files_failed: u64,
    pub bytes_read: u64,
    pub seconds: f64,
    /// Processor time in calls of connectors.
    pub guest_seconds: f64,
    pub sinks: BTreeMap<String, SinkSummary>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SinkSummary {
    #[serde(skip)]
    destination: String,
    pub written: u64,
    pub filtered: u64,
    pub rejected: u64,
    /// Messages that it was given from the raw lane.
    pub caught_up: u64,
}

fn as_text<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}

impl Summary {
    pub(super) fn new(pipeline: String, outcome: Result<Status>, tally: &Tally, elapsed: Duration) -> Self {
        let sinks = tally.sinks.iter().map(|sink| {
            let (written, filtered, rejected) =
                (sink.written.get(), sink.filtered.get(), sink.rejected.get());
            (
                sink.name.clone(),
                SinkSummary {
                    destination: sink.destination.clone(),
                    written,
                    filtered,
                    rejected,
                    caught_up: sink.caught_up.get(),
                },
            )
        });
        Self {
            version: 1,
            pipeline,
            status: *outcome.as_ref().unwrap_or(&Status::Failed),
            error: outcome.err(),
            read: tally.read.get(),
            filtered: tally.filtered.get(),
            rejected: tally.rejected.get(),
            tombstones: tally.tombstones.get(),
            ignored_lines: tally.ignored.get(),
            files_skipped: tally.files_skipped.get(),
            files_failed: tally.files_failed.get(),
            guest_seconds: tally.stages.seconds(),
            bytes_read: tally.bytes_read.get(),
            seconds: elapsed.as_secs_f64(),
            sinks: sinks.collect(),
        }
    }

    pub fn refused(pipeline: String, error: Error) -> Self {
        Self { status: Status::Refused, ..Self::new(pipeline, Err(error), &Tally::default(), Duration::ZERO) }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = format!("{:?}", self.status).to_lowercase();
        write!(f, "{}: {status} in {:.2} s", self.pipeline, self.seconds)?;
        if self.status == Status::Done
            && self.read == 0
            && self.sinks.values().all(|sink| sink.caught_up == 0)
        {
            f.write_str(", nothing new to read")?;
        }
        let mut line = |label: &str, count: u64, note: String| {
            f.write_str(format!("\n  {label:<9}{:>14}  {note}", HumanCount(count).to_string()).trim_end())
        };
        let size = |bytes: f64| ByteSize(bytes as u64).display().si().to_string();
        let (bytes, seconds) = (self.bytes_read as f64, self.seconds.max(1e-6));
        let rate = HumanCount((self.read as f64 / seconds) as u64);
        // A table's rows come decoded, and so without a size.
        let note = match self.bytes_read {
            0 => format!("({rate} records/s)"),
            _ => format!("in {} ({rate} records/s, {}/s)", size(bytes), size(bytes / seconds)),
        };
        line("read", self.read, note)?;
        for (name, sink) in &self.sinks {
            line("written", sink.written, format!("to {name} ({})", sink.destination))?;
            if sink.caught_up > 0 {
                line("caught up", sink.caught_up, format!("messages to {name}, from the raw lane"))?;
            }
        }
        let sum = |count: fn(&SinkSummary) -> u64| self.sinks.values().map(count).sum::<u64>();
        line("filtered", self.filtered + sum(|sink| sink.filtered), String::new())?;
        line("rejected", self.rejected + sum(|sink| sink.rejected), String::new())?;
        for (count, noun, note) in [
            (self.tombstones, "tombstone", ""),
            (self.ignored_lines, "line", " without a record"),
            (self.files_skipped, "file", " already delivered (`--from-start` reads everything again)"),
        ] {
            if count > 0 {
                line("skipped", count, format!("{noun}{}{note}", if count == 1 { "" } else { "s" }))?;
            }
        }
        Ok(())
    }
}
