//! A field's text as a value. The parsers here take text without its padding, and define what is
//! accepted; [`quick`] and [`Stencil`] read the commonest spellings faster, and give up on the rest.

mod number;
mod pattern;
pub mod quick;
mod stencil;
mod temporal;

pub use number::{DecimalFormat, float, long};
pub use stencil::Stencil;
pub use temporal::{Temporal, TemporalFormat};

/// What is wrong with a field. It reads on from the field's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is blank; to read that as null, make the type a union with \"null\"")]
    Blank,
    #[error("is not a whole number; correct it, or check the field's type and the `len`s before it")]
    NotInteger,
    #[error("does not fit an int; make the field a long")]
    IntOverflow,
    #[error("does not fit a long; make the field a decimal")]
    LongOverflow,
    #[error("is not a number such as -12{0}5; correct it, or check the field's type and `decimal_mark`")]
    NotNumber(char),
    #[error("is too large or too small for the field's type; use a double or a decimal")]
    FloatRange,
    #[error("has more than {0} digits before the point; raise the decimal's `precision`")]
    Precision(u8),
    #[error("has more than {0} digits after the point; raise the decimal's `scale`")]
    Scale(u8),
    #[error("has a decimal point, but the layout says `implied_point`")]
    PointNotImplied,
    #[error("is not a boolean; true is J, Y, T, 1, true or yes, and false is N, F, 0, false or no")]
    NotBoolean,
    #[error("is not a UUID")]
    NotUuid,
    #[error("is not one of the enum's `symbols`")]
    NotSymbol,
    #[error("does not have {0} bytes, the `size` of the fixed")]
    Size(usize),
    #[error("is not {0}; for another form, give the field a `pattern`")]
    NotTemporal(&'static str),
    #[error("does not match the pattern {0}")]
    Pattern(Box<str>),
    #[error("has a year of fewer than four digits; for two, write %y in the `pattern`")]
    ShortYear,
    #[error("names a day that does not exist")]
    NoSuchDay,
    #[error("names a time that does not exist; the last of a day is 23:59:59")]
    NoSuchTime,
    #[error("has more than {0} digits after the seconds; use a type with a finer unit")]
    TooFine(u32),
    #[error("has a time of day, which a date cannot hold; use a timestamp")]
    TimeInDate,
    #[error("has an offset from UTC, which only a timestamp-millis, -micros or -nanos can hold")]
    Offset,
    #[error("lies outside 1677 to 2262, the years that nanoseconds reach; use microseconds")]
    TimestampRange,
}

pub fn boolean(text: &[u8]) -> Result<bool, Fault> {
    let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_any(&["j", "y", "t", "1", "true", "yes"]) {
        Ok(true)
    } else if is_any(&["n", "f", "0", "false", "no"]) {
        Ok(false)
    } else {
        Err(Fault::NotBoolean)
    }
}

pub fn uuid(text: &[u8]) -> Result<[u8; 16], Fault> {
    uuid::Uuid::try_parse_ascii(text).map(uuid::Uuid::into_bytes).map_err(|_| Fault::NotUuid)
}

pub fn symbol(text: &[u8], symbols: &[String]) -> Result<u32, Fault> {
    let index = symbols.iter().position(|symbol| symbol.as_bytes() == text);
    index.map(|index| index as u32).ok_or(Fault::NotSymbol)
}
