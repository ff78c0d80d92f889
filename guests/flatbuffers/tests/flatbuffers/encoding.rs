use cofferdam_sdk::{Column, DataType, Field, Native, Rows, Schema, Target, TimeUnit};
use serde_json::{Value, json};

use crate::support::*;

const TYPES: &str = "
    enum E : ubyte { A, B } enum F : ubyte (bit_flags) { X, Y } struct S { n: short; a: [byte:2]; }
    table P { key: string (required); value: int; } union U { P, S, text: string }";

/// The value of a field `x` after a round trip, or why there is none.
fn write(declared: &str, field: Field, push: impl FnOnce(&mut Column, &Field)) -> Result<Value, String> {
    let mut rows = Rows::with_capacity(Schema::new(vec![field.clone()]).into(), 1);
    push(&mut rows.columns[0], &field);
    rows.len = 1;
    let schema = format!("{TYPES} table T {{ other: int = 5; x: {declared}; }} root_type T;");
    let (decoded, rejects) = round_trip(&schema, &rows).map_err(|error| error.to_string())?;
    if let Some(reject) = rejects.first() {
        assert_eq!(reject.column.as_deref(), Some("x"));
        return Err(reject.reason.clone());
    }
    let row = values(&decoded).remove(0);
    assert_eq!(row["other"], 5);
    Ok(row["x"].clone())
}

fn number(declared: &str, data_type: DataType, value: impl Native) -> Result<Value, String> {
    write(declared, Field::new("x", data_type), |column, _| column.push(value))
}

fn bytes(declared: &str, data_type: DataType, value: impl AsRef<[u8]>) -> Result<Value, String> {
    write(declared, Field::new("x", data_type), |column, _| column.push_bytes(value.as_ref()))
}

#[test]
fn a_number_is_narrowed_only_if_it_stays_the_same() {
    let cents = DataType::Decimal { precision: 10, scale: 2 };
    assert_eq!(number("byte", DataType::Int64, -128_i64), Ok(json!(-128)));
    assert_eq!(number("float", DataType::Int64, 1_i64 << 24), Ok(json!(16_777_216.0)));
    assert_eq!(number("float", DataType::Float64, 0.5), Ok(json!(0.5)));
    assert_eq!(number("int", cents, -300_i128), Ok(json!(-3)));
    assert_eq!(number("string", cents, -305_i128), Ok(json!("-3.05")));
    assert_eq!(number("E", DataType::Int32, 1), Ok(json!("B")));
    for misfit in [
        number("byte", DataType::Int64, 128_i64),
        number("ulong", DataType::Int8, -1_i8),
        number("long", DataType::Uint64, u64::MAX),
        number("float", DataType::Int64, (1_i64 << 24) + 1),
        number("double", DataType::Uint64, u64::MAX),
        number("float", DataType::Float64, 0.1),
        number("int", cents, 305_i128),
        number("E", DataType::Int32, 256),
    ] {
        assert_fails(misfit, "does not fit");
    }
}

#[test]
fn text_and_bytes_convert() {
    assert_eq!(bytes("[ubyte]", DataType::Text, "hi"), Ok(json!("aGk=")));
    assert_eq!(bytes("string", DataType::Bytes, "å"), Ok(json!("å")));
    assert_eq!(bytes("string", DataType::Json, "[1, 2]"), Ok(json!("[1, 2]")));
    assert_eq!(bytes("F", DataType::Text, "X Y"), Ok(json!("X Y")));
    assert_eq!(bytes("E", DataType::Text, "200"), Ok(json!("200")));
    assert_fails(bytes("string", DataType::Bytes, [0xff]), "not UTF-8");
    assert_fails(bytes("E", DataType::Text, "C"), "does not fit");
    assert_fails(bytes("F", DataType::Text, "Y X"), "read back as \"X Y\"");
}

#[test]
fn a_null_never_becomes_a_default() {
    let null = |declared| write(declared, Field::new("x", DataType::Null), Column::push_null);
    assert_eq!(null("int = null"), Ok(Value::Null));
    assert_eq!(null("P"), Ok(Value::Null));
    for declared in ["int", "E", "string = \"a\"", "[int] = []"] {
        assert_fails(null(declared), "default");
    }
    assert_fails(null("string (required)"), "required");
    assert_eq!(number("int = null", DataType::Int32, 0), Ok(json!(0)));
}

#[test]
fn a_map_is_a_vector_of_entries() {
    let entry = vec![Field::new("k", DataType::Text), Field::new("v", DataType::Int64)];
    let written = write("[P]", Field::new("x", DataType::Map).with_children(entry), |column, _| {
        column.children[0].push_bytes(b"a");
        column.children[1].push(2_i64);
        column.end_list();
    });
    assert_eq!(written, Ok(json!([{ "key": "a", "value": 2 }])));
}

#[test]
fn json_is_written_as_the_fields_type() {
    let write = |declared, text: &str| bytes(declared, DataType::Json, text);
    assert_eq!(write("[float]", r#"[0.1, 2, "NaN"]"#), Ok(json!([0.1, 2.0, "NaN"])));
    assert_eq!(write("[double]", "[0.10000000000000001, 1.50E2, 0.0]"), Ok(json!([0.1, 150.0, 0.0])));
    assert_eq!(write("ulong", "18446744073709551615"), Ok(json!(u64::MAX)));
    assert_eq!(write("P", r#"{"key": "\u00e5"}"#), Ok(json!({ "key": "å", "value": 0 })));
    let unions = write("[U]", r#"[null, {"S": {"n": 1, "a": [2, 3]}}]"#);
    assert_eq!(unions, Ok(json!([null, { "P": null, "S": { "n": 1, "a": [2, 3] }, "text": null }])));
    for (declared, text, phrase) in [
        ("float", "0.123456789012", "does not fit"),
        ("double", "9007199254740993", "does not fit"),
        ("double", "9007199254740993.0", "does not fit"),
        ("double", "0.12345678901234567890123", "does not fit"),
        ("float", "0.100000000000000000001", "does not fit"),
        ("double", "1e999", "does not fit"),
        ("int", "true", "does not fit"),
        ("[int]", "[null]", "does not fit"),
        ("P", "[]", "does not fit"),
        ("P", r#"{"value": 1}"#, "in `x.key`, the field is required"),
        ("P", r#"{"key": "a", "extra": 1}"#, "\"extra\""),
        ("P", r#"{"key": "a", "key": "b"}"#, "twice"),
        ("S", r#"{"n": 1, "a": [1]}"#, "exactly 2"),
        ("S", r#"{"a": [1, 2]}"#, "does not fit"),
        ("U", "{}", "exactly one"),
        ("U", r#"{"text": "a", "P": {"key": "a"}}"#, "exactly one"),
        ("P", &("[".repeat(100_000) + &"]".repeat(100_000)), "nested"),
    ] {
        assert_fails(write(declared, text), phrase);
    }
}

#[test]
fn columns_that_cannot_fit_are_refused_before_any_row() {
    let refusal = |field: Field, declared: &str| {
        let schema = format!("{TYPES} table T {{ {declared}; }} root_type T;");
        round_trip(&schema, &Rows::with_capacity(Schema::new(vec![field]).into(), 0))
    };
    let x = |data_type| Field::new("x", data_type);
    assert_fails(refusal(x(DataType::Int32), "y: int"), "`x` has no field in `T`");
    assert_fails(refusal(x(DataType::Int32), "x: int; y: P (required)"), "`y` is missing");
    assert_fails(refusal(x(DataType::Float64), "x: long"), "`x` is float64, which cannot be written as long");
    assert_fails(refusal(x(DataType::Timestamp(TimeUnit::Milli)), "x: long"), "epoch_ms");
    let half = x(DataType::Struct).with_children(vec![Field::new("n", DataType::Int16)]);
    assert_fails(refusal(half, "x: S"), "`x.a` is missing");
    assert_fails(encoder(NOTE, json!({ "size_prefixed": false }), Target::File), "only its size");
}

#[test]
fn a_table_too_large_for_its_vtable_is_rejected() {
    let schema = "struct Big { all: [ubyte:65535]; } table T { x: Big; } root_type T;";
    let field = Field::new("x", DataType::Struct).with_children(vec![Field::new("all", DataType::Bytes)]);
    let mut rows = Rows::with_capacity(Schema::new(vec![field]).into(), 1);
    rows.columns[0].children[0].push_bytes(&[1; 65535]);
    rows.columns[0].end_row();
    rows.len = 1;
    assert!(round_trip(schema, &rows).unwrap().1[0].reason.contains("64 KiB"));
}
