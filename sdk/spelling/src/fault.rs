//! Why a text is no value of its column's type.

use cofferdam_data::DataType;

/// It reads on from the quoted text: `"12x" is not a whole number`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is not a whole number; correct it, or check the column's type")]
    NotInteger,
    #[error("does not fit {0}; give the column a wider type, such as a decimal")]
    Overflow(DataType),
    #[error("is not a number such as -12{0}5; correct it, or check the column's type and `decimal_mark`")]
    NotNumber(char),
    #[error("is too large or too small for the column's type; use a wider float or a decimal")]
    FloatRange,
    #[error("has more than {0} digits before the point; raise the decimal's precision")]
    Precision(u8),
    #[error("has more than {0} digits after the point; raise the decimal's scale")]
    Scale(u8),
    #[error("has a decimal point, but the layout says `implied_point`")]
    PointNotImplied,
    #[error("is not a boolean; true is J, Y, T, 1, true or yes, and false is N, F, 0, false or no")]
    NotBoolean,
    #[error("is not a UUID")]
    NotUuid,
    #[error("is not base64")]
    NotBase64,
    #[error("is not valid UTF-8")]
    NotUtf8,
    #[error("is not JSON")]
    NotJson,
    #[error("is a value, where the column holds only null")]
    NotNull,
    #[error("does not have {0} bytes, the size of the column's type")]
    Size(usize),
    #[error("is not {0}; for another form, give the column a `pattern`")]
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
    #[error("has an offset from UTC, which only a timestamp that is not local can hold")]
    Offset,
    #[error("lies outside 1677 to 2262, the years that nanoseconds reach; use microseconds")]
    TimestampRange,
}
