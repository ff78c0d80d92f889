//! Standard error: the log and the progress bar. All text is made harmless here, on its way out.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::flow::Tally;
use crate::terminal::printable;
use crate::{Error, Result};

/// The bar that is showing, which must make way for each line.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn start_logging(verbose: bool) {
    let ours = Targets::new().with_target("cofferdam", if verbose { Level::DEBUG } else { Level::INFO });
    tracing_subscriber::registry().with(Lines).with(ours).init();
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
        let mut line = Message(match *event.metadata().level() {
            Level::ERROR => "error: ".into(),
            Level::WARN => "warning: ".into(),
            _ => String::new(),
        });
        event.record(&mut line);
        // If standard error is closed there is nowhere to say so, and the data must still flow.
        let write = || drop(io::stderr().write_all((printable(&line.0) + "\n").as_bytes()));
        let bar = BAR.lock().clone();
        bar.map_or_else(write, |bar| bar.suspend(write));
    }
}

/// Shows while it lives, if standard error is a terminal.
pub struct Progress {
    _updates: AbortOnDropHandle<()>,
}

impl Progress {
    pub fn show(tally: Arc<Tally>) -> Option<Self> {
        if !io::stderr().is_terminal() {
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
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}  ", width(column).unwrap_or(0).min(60)));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
