//! Copybooks as people have them.

use cofferdam_fixed_width::FixedWidth;
use cofferdam_sdk::{Decoder, OptionFile, testing};
use serde_json::json;

use crate::driver::*;

const ROW: &str = r#"{"PART_NO":"AB","NET_QTY":-123}"#;

fn numbered(lines: &[&str]) -> String {
    lines
        .iter()
        .zip(1..)
        .map(|(line, number)| format!("{:06}{line:<66}PART{number:04}\n", number * 100))
        .collect()
}

#[test]
fn every_way_of_writing_one_reads_the_same() {
    let continued = format!("     05 PART-NO PIC X(3) VALUE 'A. B{}", " ".repeat(20));
    for copybook in [
        "01 REC.\n05 PART-NO PIC X(3).\n05 NET-QTY PIC S9(3).",
        "01 rec.\r\n\t05 part-no\tpicture is xxx.\r\n\t05 net-qty pic s999 usage is display\r\n\x1a",
        "\u{feff}       01 REC.\r           05 PART-NO PIC X (3).\r           05 NET-QTY PIC S9(003).",
        "    05 PART-NO PIC X(3).\n    05 NET-QTY PIC S9(3).",
        ">>SOURCE FORMAT FREE\n*> it's a comment\n01 REC. *> so is this.\n 5 PART-NO; PIC A(3), VALUE SPACES. 5 NET-QTY PIC S9(3).",
        "       01 REC.\n      * 05 OLD PIC X.\n      /\n       EJECT\n       05 PART-NO PIC X(3).\n       88 IS-A VALUES ARE 'A.', \"B\" THRU 'C', X'00'.\n       05 NET-QTY PIC S9(3) VALUE -1.\n       66 BOTH RENAMES PART-NO THRU NET-QTY.\n       77 SPARE PIC 9.",
        "EXEC SQL DECLARE PARTS TABLE (PART_NO CHAR(3)) END-EXEC.\n01 DCLPARTS. 10 PART-NO PIC X(3). 10 NET-QTY PIC S999.",
        &format!(
            "       01 REC.\n       05 PART-NO PIC X(3).\n000300 05 NET-QTY PIC S9(3){}DISPLAY.",
            " ".repeat(60)
        ),
        &numbered(&[
            " 01 REC.",
            "* DON'T CHANGE",
            "     05 PART-NO",
            "        PIC X(3).",
            "D    05 DEBUG PIC X.",
            "     05 NET-QTY PIC S9(3).",
        ]),
        &numbered(&[" 01 REC.", &continued, "-    'C'.", "     05 NET-", "-       QTY PIC S9(3)."]),
    ] {
        let read = decode(&cobol(copybook, json!({})), "AB 12L\n")
            .unwrap_or_else(|error| panic!("{error}:\n{copybook}"));
        assert_eq!(read.json_rows(), [ROW], "{copybook}");
    }
}

#[test]
fn the_file_may_be_utf16_or_have_latin1_comments() {
    let text = "01 REC. *> Größe\n05 PART-NO PIC X(3). 05 NET-QTY PIC S9(3).";
    let latin1 = Vec::from_iter(text.chars().map(|character| character as u8));
    for content in [crate::utf16(&format!("\u{feff}{text}"), u16::to_le_bytes), latin1] {
        assert_eq!(
            rows(&json!({"copybook": OptionFile::new("rec.cpy", content).to_value()}), "AB 12L\n"),
            [ROW]
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    for (entry, phrase) in [
        ("05 A PIC N(4).", "national"),
        ("05 A USAGE POINTER.", "`POINTER`"),
        ("05 POINTER.", "`POINTER`"),
        ("05 A PIC 9(39).", "38 digits"),
        ("05 A PIC 9(19) COMP.", "18 digits"),
        ("05 A PIC X(0).", "count"),
        ("05 A PIC 9S9.", "out of place"),
        ("05 A PIC 99ZZ.", "COBOL allows"),
        ("05 A PIC X COMP-3.", "USAGE"),
        ("05 A PIC 9 SIGN LEADING.", "SIGN"),
        ("05 A.", "no PIC"),
        ("05 A PIC X PIC X.", "twice"),
        ("05 A PIC X VALUE 'open.", "closing quote"),
        ("COPY OTHER.", "COPY"),
        ("10 A PIC X.", "no group"),
        ("05 A REDEFINES ELSEWHERE PIC X.", "`ELSEWHERE`"),
        ("05 A PIC X OCCURS 5 DEPENDING ON NOTHING.", "`NOTHING`"),
        ("05 A PIC X OCCURS 5 DEPENDING ON FIRST.", "whole number"),
        ("05 A PIC X(1000) OCCURS 2000.", "greatest size"),
        ("05 A PIC X OCCURS 99999999999999.", "MiB"),
        ("88 A VALUE 'A' 05 B PIC X.", "period"),
        ("05 A PIC ZZ9,99.", "`decimal_point`"),
        ("05 A PIC Z.ZZ9,999.", "`decimal_point`"),
        ("05 A PIC 99 COMP.", "`binary_sizes`"),
        ("05 A PIC 9(4) COMP-5.", "`native_byte_order`"),
        ("05 A COMP-2.", "`floats`"),
        ("05 N PIC 9. 05 A PIC X OCCURS 5 DEPENDING ON N. 05 B PIC X.", "`odo_slide`"),
    ] {
        let copybook = format!("       01 REC.\n       05 FIRST PIC X.\n       {entry}\n");
        assert_refused(&cobol(&copybook, json!({})), "", &["rec.cpy, line 3", phrase]);
    }
    assert_refused(&cobol("01 R.\n05 A PIC X\n05 B PIC X.", json!({})), "", &["line 3", "period missing"]);
    assert_refused(&cobol("      * nothing\n", json!({})), "", &["no fields"]);
    assert_refused(&cobol("       05 A PIC X.\n*FIX*  05 B PIC X.", json!({})), "", &["line 2", "column 7"]);
    assert_refused(&json!({}), "", &["`layout`", "`copybook`"]);
}

#[test]
fn one_of_several_records_must_be_chosen() {
    let options = cobol("01 ONE. 05 A PIC X. 01 TWO-B. 05 B PIC 9.", json!({}));
    assert_refused(&options, "", &["ONE, TWO_B", "`record`", "`record_types`"]);
    assert_eq!(rows(&with(&options, json!({"record": "two-b"})), "7\n"), [r#"{"B":7}"#]);
    assert_refused(&with(&options, json!({"record": "THREE"})), "", &["`THREE`", "ONE, TWO_B"]);
}

#[test]
fn types_follow_pictures() {
    let copybook = "05 T PIC X. 05 I PIC 9(9). 05 L PIC S9(10). 05 W PIC 9(19) COMP-3. 05 D PIC S9(3)V99 COMP. \
        05 P PIC VPP9. 05 U PIC 9(18) COMP-5. 05 F COMP-1. 05 G. 10 T PIC X OCCURS 2. 10 T PIC 99/99.";
    let schema = testing::open::<FixedWidth>(&cobol(copybook, json!({"encoding": "cp037"})))
        .unwrap()
        .schema()
        .unwrap();
    let expected = "T: text, I: int32?, L: int64?, W: decimal(19,0)?, D: decimal(5,2), P: decimal(3,3)?, U: uint64, \
        F: float64, G: struct<T: list<text>, T_2: text>";
    assert_eq!((schema.to_string().as_str(), schema.metadata("record.type")), (expected, Some("REC")));
}
