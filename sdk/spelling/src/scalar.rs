//! Pushes a text to a column of any type that has no children.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use cofferdam_data::{Column, DataType, Native};

use crate::{DecimalFormat, Fault, Temporal, TemporalFormat, float, integer};

#[derive(Debug, Clone)]
pub struct Scalar {
    data_type: DataType,
    mark: u8,
    temporal: Option<TemporalFormat>,
}

impl Scalar {
    /// `mark` is the decimal point, and `pattern` a `strftime` pattern for a date or time.
    pub fn new(data_type: DataType, mark: u8, pattern: Option<&str>) -> Result<Self, String> {
        let temporal = match data_type {
            DataType::Date => Some(Temporal::Date),
            DataType::Time(unit) => Some(Temporal::Time(unit)),
            DataType::Timestamp(unit) => Some(Temporal::Instant(unit)),
            DataType::LocalTimestamp(unit) => Some(Temporal::Local(unit)),
            DataType::List | DataType::Map | DataType::Struct | DataType::Dictionary => {
                return Err(format!("a {data_type} cannot be read from one text; use json"));
            }
            _ if pattern.is_some() => {
                return Err(format!("a pattern is for dates and times, not {data_type}"));
            }
            _ => None,
        };
        let temporal = temporal.map(|temporal| TemporalFormat::new(temporal, pattern)).transpose()?;
        Ok(Self { data_type, mark, temporal })
    }

    /// Bytes are spelt in base64. After a fault, the column is as it was.
    pub fn push(&self, text: &[u8], column: &mut Column) -> Result<(), Fault> {
        let data_type = self.data_type;
        let base64 = || BASE64.decode(text).map_err(|_| Fault::NotBase64);
        let utf8 = || simdutf8::basic::from_utf8(text).map_err(|_| Fault::NotUtf8);
        match (data_type, &self.temporal) {
            (DataType::Date, Some(format)) => column.push(format.parse(text)? as i32),
            (_, Some(format)) => column.push(format.parse(text)?),
            (DataType::Boolean, _) => column.push_bool(boolean(text)?),
            (DataType::Int8, _) => column.push(integer::<i8>(text, data_type)?),
            (DataType::Int16, _) => column.push(integer::<i16>(text, data_type)?),
            (DataType::Int32, _) => column.push(integer::<i32>(text, data_type)?),
            (DataType::Int64, _) => column.push(integer::<i64>(text, data_type)?),
            (DataType::Uint8, _) => column.push(integer::<u8>(text, data_type)?),
            (DataType::Uint16, _) => column.push(integer::<u16>(text, data_type)?),
            (DataType::Uint32, _) => column.push(integer::<u32>(text, data_type)?),
            (DataType::Uint64, _) => column.push(integer::<u64>(text, data_type)?),
            (DataType::Float32, _) => column.push(float::<f32>(text, self.mark)?),
            (DataType::Float64, _) => column.push(float::<f64>(text, self.mark)?),
            (DataType::Decimal { precision, scale }, _) => {
                let format = DecimalFormat { precision, scale, implied_point: false, mark: self.mark };
                match format.parse(text)? {
                    unscaled if precision <= 38 => unscaled.as_i128().write(&mut column.values),
                    unscaled => unscaled.write(&mut column.values),
                }
                column.end_row();
            }
            (DataType::Text, _) => column.push_bytes(utf8()?.as_bytes()),
            (DataType::Json, _) => {
                serde_json::from_str::<serde::de::IgnoredAny>(utf8()?).map_err(|_| Fault::NotJson)?;
                column.push_bytes(text);
            }
            (DataType::Bytes, _) => column.push_bytes(&base64()?),
            (DataType::FixedBytes(size), _) => match base64()? {
                bytes if bytes.len() == size as usize => column.push_fixed(&bytes),
                _ => return Err(Fault::Size(size as usize)),
            },
            (DataType::Uuid, _) => column.push_fixed(&uuid(text)?),
            _ => return Err(Fault::NotNull),
        }
        Ok(())
    }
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
