//! Why a datum cannot become a row.

use crate::schema::MAX_VALUE_DEPTH;

/// The most that the nulls, defaults and empty items of one record may take in its columns.
/// They cost next to no input, so nothing else bounds them.
pub const MAX_FILLER_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the data ends in the middle of a value")]
    Truncated,
    #[error("a number runs over 64 bits")]
    LongVarint,
    #[error("{0} is too large for an int")]
    NotAnInt(i64),
    #[error("{0} is not a possible length")]
    Length(i64),
    #[error("the byte {0} is not a boolean")]
    NotABoolean(u8),
    #[error("the union has no branch {0}")]
    NoBranch(i64),
    #[error("the enum has no symbol {0}")]
    NoSymbol(i64),
    #[error("bytes are left over after the last field ({0} of them)")]
    Trailing(usize),
    #[error("the value is nested over {MAX_VALUE_DEPTH} deep")]
    TooDeep,
    #[error("the record's nulls, defaults and empty items take over {} MiB", MAX_FILLER_BYTES >> 20)]
    TooMuchFiller,
    /// The bytes are well-formed, but their value does not fit the column.
    #[error("{0}")]
    Value(Box<str>),
}

impl Fault {
    #[cold]
    pub fn value(reason: std::fmt::Arguments) -> Self {
        Self::Value(reason.to_string().into())
    }

    /// Whether the bytes do not follow the writer's schema.
    pub fn is_malformed(&self) -> bool {
        !matches!(self, Self::Value(_) | Self::TooDeep | Self::TooMuchFiller)
    }
}
