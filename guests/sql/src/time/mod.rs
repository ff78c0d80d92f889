//! Dates, times and intervals. The calendar is Gregorian for all years, and the only zone is UTC.

pub mod calendar;
pub mod format;
mod interval;
pub mod parse;
mod part;

pub use interval::Interval;
pub use part::Part;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
