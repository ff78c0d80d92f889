//! What a cell's text means.

mod cell;
pub mod moment;
pub mod number;
mod parser;
pub mod quick;

pub use cell::{CellRules, Content};
pub use parser::{Misfit, Parser, Spelling};

/// Whether the text reads as a number, a date or a boolean, which a column's name seldom does.
pub fn looks_typed(text: &[u8]) -> bool {
    let is_number = |mark| {
        let read = number::read(text, mark, number::Thousands::Any, &mut Vec::new());
        read.is_some_and(|number| !number.is_word)
    };
    is_number(b'.') || is_number(b',') || moment::read(text).is_some() || true_or_false(text).is_some()
}

/// The only booleans that are inferred: `Y`, `no` and `1` may be anything.
pub fn true_or_false(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}
