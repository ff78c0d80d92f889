//! Why a buffer gives no row.

use crate::trail::Trail;
use crate::{MAX_BUFFER_BYTES, MAX_TABLE_DEPTH};

pub type Result<T> = std::result::Result<T, Trail<Fault>>;

const CHECK_SCHEMA: &str = "it is damaged, or was not written with this `schema` and `root`";

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("a value at byte {at} does not lie within the buffer's {size} bytes; {CHECK_SCHEMA}")]
    OutOfBounds { at: usize, size: usize },
    #[error("the buffer has no valid {what} at byte {at}; {CHECK_SCHEMA}")]
    Invalid { what: &'static str, at: usize },
    #[error("the string {0} is not UTF-8; to read it as bytes, declare the field as [ubyte]")]
    NotUtf8(String),
    #[error("the field is required, and the buffer lacks it")]
    Missing,
    #[error("the buffer lacks this string, and a .bfbs file does not record its default; use the .fbs file")]
    UnrecordedDefault,
    #[error("the union's types and values do not match; {CHECK_SCHEMA}")]
    UnpairedUnion,
    #[error("{0}; update the schema, or set `unknown_fields` to `warn` or `ignore`")]
    Unknown(String),
    #[error("tables are nested over {MAX_TABLE_DEPTH} deep")]
    TooDeep,
    #[error(
        "the buffer's {size} bytes expand to over {limit} as a row; if it rightly shares or omits that much, \
         raise `max_expansion`"
    )]
    Expansion { size: usize, limit: usize },
    #[error("the row would be over {} MiB larger than its buffer", MAX_BUFFER_BYTES >> 20)]
    RowTooLarge,
    #[error("{0} is too short to be a FlatBuffer")]
    TooShort(String),
    #[error(
        "the buffer has {found} where the schema's file_identifier {wanted} belongs; if its writer leaves the \
         identifier out, set `check_identifier: false`"
    )]
    Identifier { found: String, wanted: String },
    #[error("the buffer starts with its size, but `size_prefixed` is false; remove the option")]
    UnexpectedPrefix,
    #[error(
        "the size prefix says {stated} bytes, but {found} follow it; the message is not one whole buffer, or \
         `size_prefixed` is wrong"
    )]
    WrongPrefix { stated: usize, found: usize },
    #[error(
        "another buffer starts at byte {0}; buffers can follow each other only in a file, each behind its size \
         (`size_prefixed`)"
    )]
    SecondBuffer(usize),
}
