//! How text formats spell values, types and characters: what fixed-width, CSV, JSON and text share.
//!
//! A parser here takes text without padding or quotes. It never rounds, cuts or guesses.

pub mod charset;
mod declared;
mod fault;
mod number;
mod pattern;
pub mod quote;
mod scalar;
pub mod temporal;
mod type_name;

pub use declared::{Columns, Declared};
pub use fault::Fault;
pub use number::{DecimalFormat, float, integer, long};
pub use scalar::{Scalar, boolean, uuid};
pub use temporal::{Temporal, TemporalFormat};
pub use type_name::{parse_type, spell_type};
