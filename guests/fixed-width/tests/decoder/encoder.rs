//! What the encoder writes, rejects and refuses.

use std::sync::Arc;

use cofferdam_sdk::{DataType, Encoder, Field, Payload, Rows, Schema, Target, TimeUnit};
use cofferdam_spelling::Scalar;
use serde_json::{Value, json};

use crate::assert_says;
use crate::driver::*;

/// One row of one column, `v`.
fn cell(data_type: DataType, text: Option<&str>) -> Rows {
    let field = Field::new("v", data_type).nullable();
    let mut rows = Rows { len: 1, ..Rows::with_capacity(Arc::new(Schema::new(vec![field.clone()])), 1) };
    match text {
        Some(text) => {
            Scalar::new(data_type, b'.', None).unwrap().push(text.as_bytes(), &mut rows.columns[0]).unwrap()
        }
        None => rows.columns[0].push_null(&field),
    }
    rows
}

/// The line, or why the value is rejected.
fn written(options: &Value, rows: &Rows) -> Result<String, String> {
    let mut block = encode(options, rows).unwrap();
    block.rejects.pop().map_or_else(
        || Ok(String::from_utf8(block.bytes).unwrap().replace('\n', "")),
        |reject| Err(reject.reason),
    )
}

#[track_caller]
fn assert_written(options: &Value, data_type: DataType, text: Option<&str>, expected: Result<&str, &str>) {
    match (written(options, &cell(data_type, text)), expected) {
        (Err(reason), Err(phrase)) => assert_says(reason, &[phrase]),
        (found, _) => assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text:?}"),
    }
}

const CENTS: DataType = DataType::Decimal { precision: 50, scale: 2 };
const MICROS: DataType = DataType::Timestamp(TimeUnit::Micro);

#[test]
fn a_copybook_field_takes_what_it_can_hold_exactly() {
    for (picture, data_type, text, expected) in [
        ("9(3)V9", DataType::Uint64, Some("12"), Ok("0120")),
        ("9(3)V9", CENTS, Some("1.50"), Ok("0015")),
        ("9(3)V9", DataType::Float64, Some("0.1"), Ok("0001")),
        ("9(3)V9", DataType::Text, Some("007"), Ok("0070")),
        ("9(3)V9", CENTS, None, Ok("    ")),
        ("X(10)", DataType::Date, Some("2020-07-09"), Ok("2020-07-09")),
        ("9(3)V9", CENTS, Some("1.55"), Err("after the point")),
        ("9(3)V9", CENTS, Some("1000"), Err("range")),
        ("9(3)V9", CENTS, Some("-1"), Err("range")),
        ("9(3)V9", CENTS, Some(&"9".repeat(48)), Err("range")),
        ("9(3)V9", DataType::Float64, Some("NaN"), Err("not a number")),
        ("9PP", DataType::Int32, Some("150"), Err("range")),
        ("9(4) COMP", DataType::Int32, Some("10000"), Err("range")),
        ("9(4) COMP", DataType::Null, None, Err("null")),
        ("9(4) COMP-6", DataType::Int32, None, Err("null")),
        ("9 BLANK WHEN ZERO", DataType::Int32, None, Err("null")),
        ("X(3)", DataType::Text, Some("abcd"), Err("width, 3")),
        ("X(3)", DataType::Text, Some("åå"), Err("width, 3")),
        ("X(3)", DataType::Text, Some("a "), Err("padding")),
        ("X(3)", DataType::Text, Some("a\nb"), Err("line break")),
        ("X(3)", DataType::Text, None, Err("coalesce")),
    ] {
        assert_written(&cobol(&format!("05 V PIC {picture}."), json!({})), data_type, text, expected);
    }
    let ibm =
        |clauses: &str| cobol(&format!("05 V {clauses}."), json!({"encoding": "cp037", "records": "fixed"}));
    assert_written(&ibm("PIC X"), DataType::Text, Some("€"), Err("'€'"));
    assert_written(&ibm("COMP-1"), DataType::Float64, Some("0.1"), Err("exactly"));
    assert_written(&ibm("COMP-2"), DataType::Float64, Some("1e100"), Err("exactly"));
    assert_written(&ibm("COMP-2"), DataType::Float64, Some("NaN"), Err("exactly"));
}

#[test]
fn a_slot_takes_what_it_can_hold_exactly() {
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let instant = json!({"type": "long", "logicalType": "timestamp-micros"});
    let date = json!({"type": "int", "logicalType": "date", "pattern": "%d/%m/%y"});
    let moment = Some("9999-12-31T23:59:59.5Z");
    for (slot, len, data_type, text, expected) in [
        (json!("int"), 4, DataType::Int8, Some("-7"), Ok("-007")),
        (json!("int"), 2, DataType::Int8, Some("-17"), Err("width")),
        (json!("int"), 12, DataType::Int64, Some("3000000000"), Err("range")),
        (json!("int"), 2, DataType::Int8, None, Err("null")),
        (json!(["null", "string"]), 2, DataType::Text, Some(""), Err("nullif")),
        (json!("string"), 12, DataType::Text, Some("************"), Err("end of the file")),
        (decimal.clone(), 6, CENTS, Some("-1.5"), Ok("-01.50")),
        (decimal.clone(), 3, CENTS, Some("-0.5"), Ok("-.5")),
        (with(&decimal, json!({"implied_point": true})), 5, CENTS, Some("1.5"), Ok("00150")),
        (with(&decimal, json!({"decimal_mark": ","})), 4, CENTS, Some("1.5"), Ok("1,50")),
        (decimal, 9, CENTS, Some("100"), Err("range")),
        (json!("double"), 6, DataType::Float64, Some("1e100"), Ok(" 1e100")),
        (json!("float"), 20, DataType::Int32, Some("16777217"), Err("exactly")),
        (json!("boolean"), 1, DataType::Boolean, Some("true"), Ok("Y")),
        (json!("bytes"), 2, DataType::Bytes, Some("YQ=="), Err("2 bytes")),
        (json!({"type": "enum", "symbols": ["A"]}), 2, DataType::Text, Some("B"), Err("`symbols`")),
        (
            json!({"type": "string", "logicalType": "uuid"}),
            32,
            DataType::Uuid,
            Some(&"ab".repeat(16)),
            Ok(&"ab".repeat(16)),
        ),
        (instant.clone(), 27, MICROS, moment, Ok("9999-12-31T23:59:59.500000Z")),
        (instant.clone(), 16, MICROS, moment, Ok("99991231235959.5")),
        (instant, 19, MICROS, moment, Err("exactly")),
        (date.clone(), 8, DataType::Date, Some("2020-07-09"), Ok("09/07/20")),
        (date, 8, DataType::Date, Some("1920-07-09"), Err("exactly")),
    ] {
        let layout =
            json!({"type": "record", "name": "r", "fields": [{"name": "v", "type": slot, "len": len}]});
        assert_written(&avro(layout, json!({})), data_type, text, expected);
    }
}

#[test]
fn columns_go_by_name_and_none_is_dropped() {
    let rows = batch(&avro(record("r", &[("b", "int", 1), ("net-qty", "int", 1)]), json!({})), "12\n");
    let encode_as = |copybook| encode(&cobol(copybook, json!({})), &rows);
    assert_eq!(encode_as("05 NET-QTY PIC 9. 05 K PIC X VALUE 'k'. 05 B PIC 9.").unwrap().bytes, b"2k1\n");
    assert_says(encode_as("05 B PIC 9.").unwrap_err(), &["`net-qty`", "leave it out"]);
    assert_says(encode_as("05 NET-QTY PIC 9. 05 B PIC 9. 05 C PIC 9.").unwrap_err(), &["no column `C`"]);
    assert_says(encode_as("05 NET-QTY PIC 9. 05 B PIC 9 OCCURS 2.").unwrap_err(), &["`b` is int32", "list<"]);
}

#[test]
fn a_counter_is_filled_in_or_must_agree() {
    let counted = cobol("05 N PIC 9. 05 T PIC X OCCURS 1 TO 3 DEPENDING ON N.", json!({}));
    let from = |copybook, line| written(&counted, &batch(&cobol(copybook, json!({})), line));
    assert_eq!(from("05 T PIC X OCCURS 2.", "ab\n").unwrap(), "2ab");
    assert_says(from("05 N PIC 9. 05 T PIC X OCCURS 2.", "3ab\n").unwrap_err(), &["counter says 3"]);
    assert_says(from("05 T PIC X OCCURS 4.", "abcd\n").unwrap_err(), &["4 entries", "1 to 3"]);
}

#[test]
fn views_must_agree_with_each_other_and_with_their_field() {
    let apart = batch(&cobol("05 K PIC X. 05 A PIC XX. 05 B PIC 99.", json!({})), "a1234\n");
    let options = cobol("05 K PIC X. 05 A PIC XX. 05 B REDEFINES A PIC 99.", json!({}));
    assert_says(written(&options, &apart).unwrap_err(), &["disagrees"]);
    let chosen = with(&options, json!({"redefines": [{"field": "K", "values": {"a": "A", "b": "B"}}]}));
    let only_a = batch(&cobol("05 K PIC X. 05 A PIC XX.", json!({})), "b12\n");
    assert_says(written(&chosen, &only_a).unwrap_err(), &["chooses is null"]);
    assert_eq!(written(&options, &only_a).unwrap(), "b12");
}

#[test]
fn a_record_must_have_its_own_type_in_its_discriminator() {
    let copybook = "01 A. 05 K PIC X. 01 B. 05 K PIC X.";
    let options = cobol(copybook, json!({"record_types": {"field": "K", "values": {"a": "A", "b": "B"}}}));
    let rows = batch(&cobol(copybook, json!({"record": "A"})), "b\n");
    assert_says(written(&options, &rows).unwrap_err(), &["another record type"]);
}

#[test]
fn messages_have_no_line_break_and_a_key_needs_no_name() {
    let mut encoder =
        encoder(&cobol("05 ID PIC 99.", json!({})), Target::Keys { topic: "t".into() }).unwrap();
    let input = Payload::Rows(batch(&avro(record("r", &[("key", "int", 3)]), json!({})), "007\n100\n008\n"));
    let (mut plan, _) = encoder.plan(&input.shape()).unwrap();
    let outcome = encoder.encode_messages(&mut plan, &input).unwrap();
    outcome.check(3).unwrap();
    assert_eq!(
        Vec::from_iter(outcome.batches[0].payload.messages().unwrap().iter().flatten()),
        [b"07", b"08"]
    );
}

#[test]
fn blocks_are_no_larger_than_a_disk_takes() {
    let options = cobol("05 A PIC X(996).", json!({"records": "rdw_blocks"}));
    let file = encode(&options, &batch(&cobol("05 A PIC X.", json!({})), "a\n".repeat(33))).unwrap().bytes;
    assert_eq!((&file[..4], &file[32_004..32_008]), (&hex("7D04 0000")[..], &hex("03EC 0000")[..]));
}
