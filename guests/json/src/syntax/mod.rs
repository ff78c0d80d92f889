//! JSON's grammar, read in place. Each function takes a position in a [`Text`], and gives the one after what
//! it read.

mod check;
mod digits;
mod fault;
mod keys;
mod number;
pub mod string;
mod text;

pub use check::{Checker, MAX_NESTING, Rigour, compact};
pub use digits::{POWERS_OF_TEN, Plain, digits};
pub use fault::{Fault, Parsed, Problem, expected, habit};
pub use keys::Keys;
pub use number::{Number, not_finite, skip_number};
pub use text::{Next, Padded, Text, is_space};
