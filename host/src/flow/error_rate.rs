//! `max_error_rate`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Counter;

/// Fewer records than this say little about a rate, so they are held to the allowance of this many.
const MIN_SAMPLE: u64 = 100;
const MIN_WINDOW: u64 = 10_000;
/// A window is long enough to allow at least this many.
const MIN_ALLOWANCE: f64 = 100.0;
/// Far more than can have records in flight.
const WINDOWS_KEPT: usize = 4096;

/// Counts rejected source records in windows of the source, so that a long good run cannot hide a bad turn. A
/// record counts in the window in which it was read, however late a sink rejects it.
pub struct ErrorRate {
    limit: f64,
    window: u64,
    /// How many records the run has taken in.
    entered: Arc<Counter>,
    rejected: Mutex<BTreeMap<u64, u64>>,
}

impl ErrorRate {
    pub fn new(limit: f64, entered: Arc<Counter>) -> Self {
        let window = ((MIN_ALLOWANCE / limit) as u64).max(MIN_WINDOW);
        Self { limit, window, entered, rejected: Mutex::default() }
    }

    /// Counts the record with this ordinal. The error says how far over the limit that is.
    pub fn count(&self, ordinal: u64) -> Result<(), String> {
        let (number, mut windows) = (ordinal / self.window, self.rejected.lock());
        if windows.len() > WINDOWS_KEPT {
            windows.pop_first();
        }
        let rejected = windows.entry(number).or_default();
        *rejected += 1;
        let among = if number == 0 { self.entered.get().min(self.window) } else { self.window };
        self.judge(*rejected, among, (self.limit * among.max(MIN_SAMPLE) as f64).ceil())
    }

    /// For the end of a run that was too short for `count` to judge.
    pub fn check_short_run(&self) -> Result<(), String> {
        match (self.entered.get(), self.rejected.lock().get(&0)) {
            (among @ ..MIN_SAMPLE, Some(&rejected)) => {
                self.judge(rejected, among, self.limit * among as f64).map_err(|why| {
                    why + "; so short a run is judged at its end, and the positions have moved past them"
                })
            }
            _ => Ok(()),
        }
    }

    fn judge(&self, rejected: u64, among: u64, allowed: f64) -> Result<(), String> {
        match rejected as f64 > allowed {
            true => Err(format!(
                "{rejected} of {among} records were rejected, which is more than `max_error_rate`, {}, allows",
                self.limit
            )),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(records: usize, limit: f64) -> ErrorRate {
        let entered = Arc::new(Counter::default());
        entered.add(records);
        ErrorRate::new(limit, entered)
    }

    #[test]
    fn rejects_that_come_late_and_all_at_once_count_where_they_were_read() {
        let rate = after(1_000_000, 0.01);
        assert!((0..1_000_000).step_by(101).all(|ordinal| rate.count(ordinal).is_ok()));
    }

    #[test]
    fn a_long_good_run_does_not_hide_a_bad_turn() {
        let rate = after(50_000_000, 0.01);
        assert_eq!((49_990_000..).position(|ordinal| rate.count(ordinal).is_err()), Some(100));
    }

    #[test]
    fn a_bad_first_record_fails_only_a_run_that_ends_there() {
        let rate = after(1, 0.001);
        assert!(rate.count(0).is_ok());
        assert!(rate.check_short_run().is_err());
    }
}
