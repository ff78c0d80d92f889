//! The types of schemas that have nothing inside.

use cofferdam_sdk::{DataType, TimeUnit};
use serde_json::Value;

use crate::syntax::Number;

pub fn string(schema: &Value) -> DataType {
    match schema["format"].as_str() {
        Some("date-time") => DataType::Timestamp(TimeUnit::Micro),
        Some("date") => DataType::Date,
        Some("uuid") => DataType::Uuid,
        Some("byte") => DataType::Bytes,
        _ if schema["contentEncoding"] == "base64" || schema["connect.type"] == "bytes" => DataType::Bytes,
        _ => DataType::Text,
    }
}

pub fn integer(schema: &Value) -> DataType {
    const PAST_INT64: f64 = (1_u64 << 63) as f64;
    let exceeds = |bound: &str| {
        schema[bound].as_i64().is_none()
            && schema[bound].as_f64().is_some_and(|bound| bound.abs() >= PAST_INT64)
    };
    let is_unsigned = schema["minimum"].as_u64().is_some();
    match schema["format"].as_str().or(schema["connect.type"].as_str()) {
        Some("int8") => DataType::Int8,
        Some("int16") => DataType::Int16,
        Some("int32") => DataType::Int32,
        Some("uint64") => DataType::Uint64,
        _ if exceeds("maximum") && is_unsigned && schema["maximum"].is_u64() => DataType::Uint64,
        _ if exceeds("maximum") || exceeds("minimum") => DataType::Decimal { precision: 38, scale: 0 },
        _ => DataType::Int64,
    }
}

/// The error is a `multipleOf` that is no number.
pub fn number(schema: &Value) -> Result<DataType, &Value> {
    let Some(step) = schema.get("multipleOf") else { return Ok(DataType::Float64) };
    Ok(match Number::new(step.as_number().ok_or(step)?.to_string().as_bytes()).places() {
        places @ ..=18 => DataType::Decimal { precision: 38, scale: places as u8 },
        _ => DataType::Float64,
    })
}

/// Of a value under `enum` or `const`.
pub fn constant(value: &Value) -> DataType {
    match value {
        Value::Null => DataType::Null,
        Value::Bool(_) => DataType::Boolean,
        Value::String(_) => DataType::Text,
        Value::Number(number) if number.is_i64() => DataType::Int64,
        Value::Number(number) if number.is_f64() => DataType::Float64,
        _ => DataType::Json,
    }
}
