//! What the commands say: the log and the progress bar on standard error, and answers on standard output. All text
//! is made harmless here, on its way out.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::flow::Tally;
use crate::terminal::{printable, printable_json};
use crate::{Error, Result, Summary};

/// A longer cell pushes only the rest of its own row aside.
const WIDEST_COLUMN: usize = 60;

/// The bar that is showing, which must make way for each line.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn start_logging(level: Level, format: LogFormat) {
    IS_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    let ours = Targets::new().with_target("cofferdam", level);
    tracing_subscriber::registry().with(Lines).with(ours).init();
}

pub fn log_summary(summary: &Summary) {
    let text = summary.to_string();
    match IS_JSON.load(Ordering::Relaxed) {
        true => write_json(Level::INFO, text.lines().next().unwrap_or_default(), Some(summary)),
        false => tracing::info!("{text}"),
    }
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        struct Message(String);
        impl Visit for Message {
            fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
                self.0 += &format!("{value:?}");
            }
        }
        let mut message = Message(String::new());
        event.record(&mut message);
        match *event.metadata().level() {
            level if let Some(compartment) = crate::tenancy::current() => {
                (compartment.journal)(level, &message.0)
            }
            level if IS_JSON.load(Ordering::Relaxed) => write_json(level, &message.0, None),
            Level::ERROR => write_line(printable(&format!("error: {}", message.0))),
            Level::WARN => write_line(printable(&format!("warning: {}", message.0))),
            _ => write_line(printable(&message.0)),
        }
    }
}

fn write_json(level: Level, message: &str, summary: Option<&Summary>) {
    let mut line = json!({
        "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        "level": level.as_str().to_lowercase(),
        "message": message,
    });
    if let Some(summary) = summary {
        line["summary"] = json!(summary);
    }
    write_line(printable_json(&line));
}

fn write_line(line: String) {
    let line = line + "\n";
    // If standard error is closed there is nowhere to say so, and the data must still flow.
    let write = || drop(io::stderr().write_all(line.as_bytes()));
    let bar = BAR.lock().clone();
    bar.map_or_else(write, |bar| bar.suspend(write));
}

/// Shows while it lives, if standard error is a terminal.
pub struct Progress {
    _updates: AbortOnDropHandle<()>,
}

impl Progress {
    pub fn show(tally: Arc<Tally>) -> Option<Self> {
        if !io::stderr().is_terminal() || IS_JSON.load(Ordering::Relaxed) {
            return None;
        }
        let (bar, template) = match tally.bytes_expected.get() {
            0 => (ProgressBar::no_length(), "{spinner} {msg}, {decimal_bytes}, {decimal_bytes_per_sec}"),
            total => {
                (ProgressBar::new(total), "{bar:30} {percent:>3}% {msg}, {decimal_bytes_per_sec}, {eta} left")
            }
        };
        bar.set_style(ProgressStyle::with_template(template).ok()?);
        *BAR.lock() = Some(bar.clone());
        let updates = tokio::spawn(async move {
            loop {
                bar.set_message(format!("{} records", HumanCount(tally.read.get())));
                bar.set_position(tally.bytes_read.get());
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        Some(Self { _updates: AbortOnDropHandle::new(updates) })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = BAR.lock().take() {
            bar.finish_and_clear();
        }
    }
}

/// Prints a command's answer on standard output.
pub fn print(text: &str) -> Result<()> {
    io::stdout().write_all(printable(text).as_bytes()).map_err(Error::from_stdout)
}

/// Aligns rows of cells into lines.
pub fn table(rows: Vec<Vec<String>>) -> String {
    let mut widths: Vec<usize> = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_as_wide_as_its_widest_cell_up_to_a_limit() {
        let row = |cells: &[&str]| cells.iter().map(|cell| cell.to_string()).collect::<Vec<_>>();
        assert_eq!(table(vec![row(&["åäö", "b"]), row(&["c"]), row(&["d", "e"])]), "åäö  b\nc\nd    e\n");
        let long = "x".repeat(WIDEST_COLUMN + 1);
        assert_eq!(
            table(vec![row(&[long.as_str(), "a"]), row(&["", "b"])]),
            format!("{long}  a\n{}  b\n", " ".repeat(WIDEST_COLUMN))
        );
    }
}
