//! `cofferdam pipeline`.

use clap::{Args, Subcommand};
use reqwest::Method;

use super::client::Client;
use super::show::{count, or_dash, table, time};
use super::watch::overview;
use crate::Result;
use crate::positions::Selection;
use crate::serve::model::{DeadLetter, DeadLetters, Difference, Replay, Replayed, Reset, Status};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Deliver what it has read, and stop it until `resume`
    Pause { name: String },
    /// Start it again
    Resume { name: String },
    /// Move its positions; what it has written stays
    Reset {
        name: String,
        /// earliest, latest, an offset, a time such as 2026-03-01T09:30:00Z, or an age such as "2h ago"
        #[arg(long, value_name = "WHERE")]
        to: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Deliver what it has read, and delete it; its positions and outputs stay
    Delete { name: String },
    /// Show its newest dead letters
    DeadLetters {
        name: String,
        #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
        limit: u32,
    },
    /// Feed its sinks from its dead letters, without moving its positions
    Replay {
        name: String,
        /// Read its raw lane instead
        #[arg(long)]
        raw_lane: bool,
        /// Write only to this sink; may be repeated [default: all but the raw lane]
        #[arg(long = "sink", value_name = "NAME")]
        sinks: Vec<String>,
        /// Write it all, even to a sink that remembers an earlier replay of this range
        #[arg(long, requires = "raw_lane")]
        again: bool,
        /// The first to replay: an offset, a time or an age
        #[arg(long, value_name = "WHERE")]
        from: Option<String>,
        /// The first to leave out, in the same way
        #[arg(long, value_name = "WHERE")]
        to: Option<String>,
    },
}

pub async fn execute(client: &Client, Arguments { command }: Arguments) -> Result<()> {
    use Command::{Delete, Pause, Resume};
    let (Pause { name }
    | Resume { name }
    | Delete { name }
    | Command::Reset { name, .. }
    | Command::DeadLetters { name, .. }
    | Command::Replay { name, .. }) = &command;
    let path = client.pipeline_path(name).await?;
    let status: Status = match command {
        Pause { .. } => client.send(Method::POST, &format!("{path}/pause"), &()).await?,
        Resume { .. } => client.send(Method::POST, &format!("{path}/resume"), &()).await?,
        Command::Reset { to, selection: Selection { topics, partitions, files }, .. } => {
            client
                .send(Method::POST, &format!("{path}/reset"), &Reset { to, topics, partitions, files })
                .await?
        }
        Delete { name } => {
            return client
                .show(&client.delete::<Vec<Difference>>(&path).await?, |_| format!("deleted {name}\n"));
        }
        Command::DeadLetters { limit, .. } => {
            return client.show(&client.get(&format!("{path}/dead-letters?limit={limit}")).await?, letters);
        }
        Command::Replay { raw_lane, sinks, again, from, to, .. } => {
            let wanted = Replay { raw_lane, sinks, again, from, to };
            client.show(&client.send(Method::POST, &format!("{path}/replay"), &wanted).await?, replayed)?;
            if !raw_lane {
                tracing::info!("replayed letters are not marked, so another replay would send them again");
            }
            return Ok(());
        }
    };
    client.show(&status, |status| overview(std::slice::from_ref(status)))
}

fn letters(DeadLetters { letters, .. }: &DeadLetters) -> String {
    let row = |letter: DeadLetter| {
        [
            time(letter.time),
            letter.place,
            letter.stage,
            or_dash(letter.column),
            letter.reason,
            or_dash(letter.value),
        ]
    };
    table(["TIME", "FROM", "STAGE", "COLUMN", "REASON", "VALUE"], letters.iter().cloned().map(row))
}

fn replayed(Replayed { read, rejected, written }: &Replayed) -> String {
    let written: String =
        written.iter().map(|(sink, &records)| format!(", wrote {} to {sink}", count(records))).collect();
    format!("read {}, rejected {}{written}\n", count(*read), count(*rejected))
}
