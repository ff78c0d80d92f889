//! A stage's log, limited in rate and made harmless.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Level;

use crate::terminal::one_line;

const LINES_PER_WINDOW: u32 = 20;
const WINDOW: Duration = Duration::from_secs(10);
pub const MAX_LINE_CHARS: usize = 2000;

pub struct Log {
    stage: String,
    /// When the window began, and the lines offered in it.
    window: Mutex<(Instant, u32)>,
}

impl Log {
    pub fn new(stage: String) -> Self {
        Self { stage, window: Mutex::new((Instant::now(), 0)) }
    }

    /// `message` is called only if the line will be printed.
    pub fn write(&self, level: Level, message: impl FnOnce() -> String) {
        if level > tracing::level_filters::LevelFilter::current() {
            return;
        }
        let offered = {
            let mut window = self.window.lock();
            if window.0.elapsed() > WINDOW {
                *window = (Instant::now(), 0);
            }
            window.1 = window.1.saturating_add(1);
            window.1
        };
        let line = match offered {
            ..=LINES_PER_WINDOW => one_line(&message(), MAX_LINE_CHARS),
            _ if offered == LINES_PER_WINDOW + 1 => {
                format!("further lines are left out for {} s", WINDOW.as_secs())
            }
            _ => return,
        };
        let stage = &self.stage;
        match level {
            Level::ERROR => tracing::error!("{stage}: {line}"),
            Level::WARN => tracing::warn!("{stage}: {line}"),
            Level::INFO => tracing::info!("{stage}: {line}"),
            _ => tracing::debug!("{stage}: {line}"),
        }
    }
}
