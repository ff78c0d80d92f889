//! The messages that stand for one value.

use super::{Field, Kind, Label};

pub const NANOS_IN_SECOND: i64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Date,
    TimeOfDay,
    /// Confluent's, in which each value has its own scale.
    Decimal,
    /// One scalar, with presence.
    Wrapper,
    /// `Struct` and `ListValue`: JSON's object and array.
    Collection,
    /// Any JSON value.
    Value,
}

impl WellKnown {
    /// The seconds of the years 1 to 9999.
    pub const TIMESTAMP_SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
    /// 10,000 years.
    pub const MAX_DURATION_SECONDS: u64 = 315_576_000_000;

    /// A schema may declare these names itself, so the fields must be the usual ones too.
    pub(super) fn recognise(name: &str, fields: &[Field]) -> Option<Self> {
        let (known, types): (_, &[&str]) = match name.strip_prefix("google.protobuf.").unwrap_or(name) {
            short if short == name => match name {
                "google.type.Date" => (Self::Date, &["int32"; 3]),
                "google.type.TimeOfDay" => (Self::TimeOfDay, &["int32"; 4]),
                "google.type.Decimal" => (Self::Wrapper, &["string"]),
                "confluent.type.Decimal" => (Self::Decimal, &["bytes", "uint32", "int32"]),
                _ => return None,
            },
            "Timestamp" => (Self::Timestamp, &["int64", "int32"]),
            "Duration" => (Self::Duration, &["int64", "int32"]),
            "DoubleValue" => (Self::Wrapper, &["double"]),
            "FloatValue" => (Self::Wrapper, &["float"]),
            "Int64Value" => (Self::Wrapper, &["int64"]),
            "UInt64Value" => (Self::Wrapper, &["uint64"]),
            "Int32Value" => (Self::Wrapper, &["int32"]),
            "UInt32Value" => (Self::Wrapper, &["uint32"]),
            "BoolValue" => (Self::Wrapper, &["bool"]),
            "StringValue" => (Self::Wrapper, &["string"]),
            "BytesValue" => (Self::Wrapper, &["bytes"]),
            "Struct" | "ListValue" => (Self::Collection, &["message"]),
            "Value" => (Self::Value, &["enum", "double", "string", "bool", "message", "message"]),
            _ => return None,
        };
        let label = match known {
            Self::Collection => Label::Repeated,
            Self::Value => Label::Optional,
            _ => Label::Implicit,
        };
        let is_usual = |((field, number), wanted): ((&Field, u32), &&str)| {
            let is_of_type = match &field.kind {
                Kind::Number(number) => number.to_string() == *wanted,
                Kind::Enum(_) => *wanted == "enum",
                Kind::String => *wanted == "string",
                Kind::Bytes => *wanted == "bytes",
                Kind::Message(_) => *wanted == "message",
            };
            is_of_type && (field.number, field.label) == (number, label)
        };
        (fields.len() == types.len() && fields.iter().zip(1..).zip(types).all(is_usual)).then_some(known)
    }
}
