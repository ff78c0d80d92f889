//! The arguments of `cofferdam replay`.

use std::path::PathBuf;

use clap::Args;

use crate::pipeline::Replay;
use crate::positions::Target;
use crate::transport::replay::Window;
use crate::{Error, Result};

#[derive(Args)]
pub struct ReplayArgs {
    pub file: PathBuf,
    /// Read the pipeline's dead letters, and not its raw lane
    #[arg(long)]
    dead_letters: bool,
    /// Write only to this sink; may be repeated [default: all but the raw lane]
    #[arg(long = "sink", value_name = "NAME")]
    sinks: Vec<String>,
    /// The first to replay: an offset, a time such as 2026-03-01T09:30:00Z, or an age such as "2h ago"
    #[arg(long, value_name = "WHERE")]
    from: Option<Target>,
    /// The first to leave out, in the same way
    #[arg(long, value_name = "WHERE")]
    to: Option<Target>,
    /// Only this topic, or in Iggy STREAM/TOPIC; may be repeated
    #[arg(long = "topic", value_name = "NAME")]
    topics: Vec<String>,
    /// Only this partition of each topic; may be repeated
    #[arg(long = "partition", value_name = "N")]
    partitions: Vec<i32>,
    /// Write it all, even to a sink that remembers an earlier replay of this range
    #[arg(long, conflicts_with = "dead_letters")]
    again: bool,
    /// Also write the closing summary to this file, as JSON
    #[arg(long, value_name = "PATH")]
    pub summary_json: Option<PathBuf>,
}

impl ReplayArgs {
    pub fn replay(&self) -> Result<Replay> {
        let window = Window::between(self.from, self.to).ok_or_else(|| {
            Error::Refused("`--from` must lie before `--to`, which is the first to be left out".into())
        })?;
        let window = Window { topics: self.topics.clone(), partitions: self.partitions.clone(), ..window };
        Ok(Replay { dead_letters: self.dead_letters, window, sinks: self.sinks.clone(), again: self.again })
    }
}
