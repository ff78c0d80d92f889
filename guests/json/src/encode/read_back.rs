//! The options with which the host reads the encoder's output back.

use cofferdam_sdk::{DataType, Field, Schema};
use cofferdam_spelling::{Columns, parse_type, spell_type};
use serde_json::{Value, json};

use super::Plan;

/// Columns that might not read back bit for bit are left undeclared, so that only their grammar is checked.
pub fn options(rows: &Schema, plan: &Plan) -> Option<Value> {
    let exact: Vec<Field> =
        rows.fields.iter().filter(|field| is_exact(field) && is_spelt(field)).cloned().collect();
    if exact.is_empty() {
        return None;
    }
    let (framing, records) =
        if plan.prefix.is_some() { ("confluent", None) } else { ("bare", Some("lines")) };
    Some(json!({
        "columns": Columns::spell(&exact),
        "single_value": plan.is_single_value,
        "unknown_fields": "ignore",
        "duplicate_keys": "keep",
        "framing": framing,
        "records": records,
    }))
}

/// JSON has one NaN for the many of a float. A json value loses its white space, and its `null` reads as no value.
fn is_exact(field: &Field) -> bool {
    !matches!(field.data_type, DataType::Float32 | DataType::Float64 | DataType::Json)
        && field.children.iter().all(is_exact)
}

/// Whether `columns` can name the type.
pub fn is_spelt(field: &Field) -> bool {
    parse_type(&field.name, &spell_type(field)).is_ok()
}
