//! Why a row gives no buffer.

use crate::lexer::SyntaxError;
use crate::trail::Trail;
use crate::{MAX_BUFFER_BYTES, MAX_TABLE_DEPTH};

pub type Result<T> = std::result::Result<T, Trail<Fault>>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{value} does not fit the field's type, {type_name}; cast it in `sql`, or change the schema")]
    DoesNotFit { value: String, type_name: String },
    #[error("{given} would be read back as {canonical}; spell it that way")]
    Respelt { given: String, canonical: String },
    #[error("the field is required, and has no value")]
    Missing,
    #[error(
        "a null would be read back as the field's default; make the field optional (`= null` for a scalar), or \
         use COALESCE"
    )]
    NullWithDefault,
    #[error("{found} items do not fit an array of exactly {wanted}")]
    ArrayLength { found: usize, wanted: usize },
    #[error("a union needs exactly one member that is not null")]
    NotOneVariant,
    #[error("the JSON has the key {0:?}, which the schema lacks")]
    UnknownKey(String),
    #[error("the JSON has the key {0:?} twice")]
    RepeatedKey(String),
    #[error("the JSON cannot be read: {0}")]
    Json(#[from] SyntaxError),
    #[error("the bytes are not UTF-8, as a string must be; declare the field as [ubyte]")]
    NotUtf8,
    #[error("the value is nested over {MAX_TABLE_DEPTH} tables deep")]
    TooDeep,
    #[error("the table's scalars and structs take over 64 KiB, which a vtable cannot address")]
    TableTooLarge,
    #[error("the buffer would be over the limit of {} MiB", MAX_BUFFER_BYTES >> 20)]
    BufferTooLarge,
}
