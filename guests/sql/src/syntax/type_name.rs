//! The names of types, as a cast writes them.

use cofferdam_sdk::TimeUnit;
use sqlparser::ast::{ArrayElemTypeDef, DataType};

use crate::error::{Result, refuse, unknown};
use crate::functions::map::struct_type;
use crate::types::{INSTANT, Kind, TIME, TIMESTAMP, Type};

const NAMES: [(Kind, &str); 25] = [
    (Kind::Boolean, "BOOLEAN,BOOL,LOGICAL"),
    (Kind::Int(1), "TINYINT,INT1"),
    (Kind::Int(2), "SMALLINT,INT2,INT16,SHORT"),
    (Kind::Int(4), "INTEGER,INT,INT4,INT32,SIGNED"),
    (Kind::Int(8), "BIGINT,INT8,INT64,LONG"),
    (Kind::Int(16), "HUGEINT,INT128"),
    (Kind::Uint(1), "UTINYINT,UINT8"),
    (Kind::Uint(2), "USMALLINT,UINT16"),
    (Kind::Uint(4), "UINTEGER,UINT32"),
    (Kind::Uint(8), "UBIGINT,UINT64"),
    (Kind::Float, "FLOAT,REAL,FLOAT4"),
    (Kind::Double, "DOUBLE,DOUBLE PRECISION,FLOAT8"),
    (Kind::Decimal(18, 3), "DECIMAL,NUMERIC,DEC"),
    (Kind::Text, "VARCHAR,TEXT,STRING,CHAR,CHARACTER VARYING"),
    (Kind::Json, "JSON"),
    (Kind::Blob, "BLOB,BYTEA,BINARY,VARBINARY"),
    (Kind::Uuid, "UUID"),
    (Kind::Date, "DATE"),
    (TIME, "TIME,TIME WITHOUT TIME ZONE"),
    (TIMESTAMP, "TIMESTAMP,DATETIME,TIMESTAMP_US,TIMESTAMP WITHOUT TIME ZONE"),
    (Kind::Timestamp(TimeUnit::Second), "TIMESTAMP_S"),
    (Kind::Timestamp(TimeUnit::Milli), "TIMESTAMP_MS"),
    (Kind::Timestamp(TimeUnit::Nano), "TIMESTAMP_NS"),
    (INSTANT, "TIMESTAMPTZ,TIMESTAMP WITH TIME ZONE"),
    (Kind::Interval, "INTERVAL"),
];

pub fn lower(data_type: &DataType, depth: usize) -> Result<Type> {
    let inner = |data_type| lower(data_type, depth + 1);
    match data_type {
        _ if depth > 32 => refuse!("a type is nested over 32 deep"),
        DataType::Array(ArrayElemTypeDef::SquareBracket(item, None)) => inner(item).map(Type::list),
        DataType::Array(_) => refuse!("write a list's type as in INTEGER[]"),
        DataType::Map(key, value, _) => Ok(Type::map(inner(key)?, inner(value)?)),
        DataType::Struct(fields, _) => {
            let mut types = Vec::new();
            for field in fields {
                types.push(
                    inner(&field.field_type)?.named(field.field_name.as_ref().map_or("", |name| &name.value)),
                );
            }
            struct_type(types)
        }
        _ => named(&data_type.to_string().to_ascii_uppercase()),
    }
}

/// Takes a name and what follows it in parentheses.
fn named(text: &str) -> Result<Type> {
    let (name, modifiers) =
        text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((text, ""));
    let modifiers: Vec<&str> =
        modifiers.split(',').map(str::trim_ascii).filter(|part| !part.is_empty()).collect();

    let Some((kind, _)) = NAMES.iter().find(|(_, names)| names.split(',').any(|known| known == name)) else {
        return Err(unknown("type", text, &NAMES.map(|(_, names)| names.split(',').next().unwrap_or(names))));
    };
    let numbers: Option<Vec<u8>> = modifiers.iter().map(|number| number.parse().ok()).collect();
    let kind = match (*kind, numbers.as_deref()) {
        (kind, Some([])) | (kind @ Kind::Text, _) => kind,
        (Kind::Decimal(..), Some(&[precision @ 1..=76])) => Kind::Decimal(precision, 0),
        (Kind::Decimal(..), Some(&[precision @ 1..=76, scale])) if scale <= precision => {
            Kind::Decimal(precision, scale)
        }
        (Kind::Decimal(..), _) => {
            refuse!("a DECIMAL has 1 to 76 digits, and no more than those after the point")
        }
        (TIMESTAMP, Some(&[digits @ 0..=9])) => Kind::Timestamp(
            [TimeUnit::Second, TimeUnit::Milli, TimeUnit::Micro, TimeUnit::Nano]
                [usize::from(digits.div_ceil(3))],
        ),
        _ => refuse!("there is no type `{text}`"),
    };
    Ok(kind.into())
}
