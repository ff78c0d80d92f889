//! Why a message cannot become a row.

use crate::schema::{Field, Number};
use crate::wire::{Damage, wire_name};

/// The most that one message may take in its columns, its own text and bytes aside. An empty message in a
/// list costs two bytes of input whatever its width, so nothing else bounds it.
const MAX_EXPANSION_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// The bytes are a message, but of some other type.
    #[error("{0}")]
    Mismatch(Box<str>),
    /// The bytes follow the schema, but their value does not fit the column.
    #[error("{0}")]
    Value(Box<str>),
    #[error("a field, a oneof or a map's key is given twice")]
    Overwritten,
    #[error("the message takes over {} MiB as columns", MAX_EXPANSION_BYTES >> 20)]
    TooLarge,
}

impl Fault {
    #[cold]
    pub fn value(reason: std::fmt::Arguments) -> Self {
        Self::Value(reason.to_string().into())
    }

    #[cold]
    pub fn wrong_wire(field: &Field, wire: u8) -> Self {
        let (name, number, found, wanted) =
            (&field.name, field.number, wire_name(wire), wire_name(field.wire));
        Self::Mismatch(format!("field {number} is {found}, and `{name}` must be {wanted}").into())
    }

    #[cold]
    pub fn out_of_range(number: Number, bits: u64) -> Self {
        Self::Mismatch(format!("the varint {bits} is too large for the type {number}").into())
    }

    #[cold]
    pub fn missing(field: &Field) -> Self {
        Self::Mismatch(format!("the required field `{}` is missing", field.name).into())
    }

    pub fn is_malformed(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Mismatch(_)) && *self != Self::Damaged(Damage::TooDeep)
    }
}

#[inline(always)]
pub fn check_text(bytes: &[u8]) -> Result<(), Fault> {
    if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() { Ok(()) } else { Err(not_text(bytes)) }
}

#[cold]
fn not_text(bytes: &[u8]) -> Fault {
    let shown = cofferdam_spelling::quote::quote(bytes);
    Fault::value(format_args!("the string {shown} is not UTF-8; declare the field as `bytes` to read it"))
}

/// What is left of [`MAX_EXPANSION_BYTES`].
pub struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_EXPANSION_BYTES)
    }

    #[inline(always)]
    pub fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        match self.0.checked_sub(bytes) {
            Some(left) => self.0 = left,
            None => return Err(Fault::TooLarge),
        }
        Ok(())
    }
}
