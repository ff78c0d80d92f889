//! How records are told apart, in files and messages, and in EBCDIC.

use cofferdam_fixed_width::FixedWidth;
use cofferdam_sdk::testing;
use serde_json::{Value, json};

use crate::driver::*;

const ROWS: [&str; 2] = [r#"{"A":"ab"}"#, r#"{"A":"cd"}"#];
const FRAMED: [(&str, &[u8]); 6] = [
    ("rdw", b"\0\x06\0\0ab\0\x06\0\0cd"),
    ("rdw_blocks", b"\0\x10\0\0\0\x06\0\0ab\0\x06\0\0cd"),
    ("rdw_exclusive", b"\0\x02\0\0ab\0\x02\0\0cd"),
    ("u16_be", b"\0\x02ab\0\x02cd"),
    ("u32_be", b"\0\0\0\x02ab\0\0\0\x02cd"),
    ("u32_le", b"\x02\0\0\0ab\x02\0\0\0cd"),
];

/// The same record as a copybook and as a layout.
fn both(options: Value) -> [Value; 2] {
    [cobol("05 A PIC XX.", options.clone()), avro(record("r", &[("A", "string", 2)]), options)]
}

#[test]
fn lengths_before_records() {
    for (records, file) in FRAMED {
        for options in both(json!({"records": records})) {
            assert_both_ways(&options, file, &ROWS);
            assert_refused(&options, &file[..file.len() - 1], &["cut short"]);
        }
    }
}

#[test]
fn undeclared_lengths_name_their_option() {
    for (records, file) in FRAMED {
        for options in [both(json!({})), both(json!({"records": "fixed"}))].concat() {
            assert_refused(&options, file, &[&format!("`records: {records}`")]);
        }
    }
    assert_refused(&both(json!({"records": "rdw"}))[0], FRAMED[1].1, &["`records: rdw_blocks`"]);
    assert_refused(&both(json!({"records": "rdw"}))[0], b"abcdef", &["no length", "`records`"]);
    assert_refused(&both(json!({"records": "rdw"}))[0], b"\0\x06\x01\0ab", &["spanned"]);
    let binary = cobol("05 A PIC S9(9) COMP.", json!({"records": "fixed"}));
    assert_refused(&binary, hex("00080000 00000001 00080000 00000002"), &["`records: rdw`"]);
    assert_eq!(rows(&binary, hex("00080000 00000001 00000002")).len(), 3);
}

#[test]
fn a_block_must_hold_its_records() {
    let options = &both(json!({"records": "rdw_blocks"}))[0];
    assert_eq!(rows(options, b"\x80\0\0\x0a\0\x06\0\0ab\0\x0a\0\0\0\x06\0\0cd"), ROWS);
    assert_refused(options, b"\0\x09\0\0\0\x06\0\0ab", &["past its block"]);
    assert_refused(options, b"\0\x10\0\0\0\x06\0\0ab", &["within a block"]);
}

#[test]
fn ebcdic_lines_end_in_any_of_three_ways() {
    for options in both(json!({"encoding": "cp1047"})) {
        assert_both_ways(&options, hex("8182 15 8384 15"), &ROWS);
        assert_both_ways(&with(&options, json!({"line_ending": "crlf"})), hex("8182 0D25 8384 0D25"), &ROWS);
        assert_eq!(rows(&options, hex("8182 0A 40 15 8384 15 1A")), ROWS);
    }
}

#[test]
fn code_pages_differ_and_bytes_stay_as_they_are() {
    let layout = record("r", &[("t", "string", 2), ("n", "int", 2), ("b", "bytes", 1)]);
    for (page, text) in [("cp037", "¢¤"), ("ibm273", "Ä¤"), ("IBM01141", "Ä€"), ("ebcdic-cp-500", "[¤")]
    {
        let options = avro(layout.clone(), json!({"encoding": page, "records": "fixed"}));
        assert_both_ways(&options, hex("4A9F 60F7 F0"), &[&format!(r#"{{"t":"{text}","n":-7,"b":"8A=="}}"#)]);
    }
    assert_refused(&avro(layout, json!({"encoding": "ebcdic"})), "", &["cp037", "cp1047"]);
}

#[test]
fn the_wrong_family_of_encoding_is_named() {
    let layout = record("r", &[("t", "string", 6)]);
    for records in ["lines", "fixed"] {
        for options in [
            cobol("05 T PIC X(6).", json!({"records": records})),
            avro(layout.clone(), json!({"records": records})),
        ] {
            assert_refused(&options, hex("C88593939640 E69699938440"), &["EBCDIC", "`encoding`"]);
            assert_refused(
                &with(&options, json!({"encoding": "cp037"})),
                "Hello World ",
                &["ASCII", "`encoding`"],
            );
        }
    }
}

#[test]
fn binary_fields_may_hold_line_breaks() {
    let options = cobol("05 N PIC S9(4) COMP. 05 T PIC XX.", json!({}));
    assert_both_ways(&options, b"\x0a\x0dab\n\0\x0a  \n", &[r#"{"N":2573,"T":"ab"}"#, r#"{"N":10,"T":""}"#]);
    assert_eq!(rows(&options, b"\x0a\x0d  \r\n\0\x0d\n\n"), [r#"{"N":2573,"T":""}"#, r#"{"N":13,"T":""}"#]);
}

#[test]
fn lines_are_as_people_save_them() {
    let options = cobol("05 A PIC XX.", json!({"header_lines": 1}));
    let read = decode(&options, "\u{feff}title\r\nab\r\n\r\ncd\x1a").unwrap();
    assert_eq!((read.json_rows(), read.skipped), (ROWS.map(String::from).to_vec(), 1));
    assert_refused(&options, "title\nab\n\nabc\n", &["4: ", "3 bytes"]);
    assert_refused(&options, "title\nab  \n", &["FILLER"]);
    assert_refused(&options, "title\nab\nc", &["3: ", "cut short"]);
    assert_refused(&options, "title\nab\n\x1a\ncd\n", &["line 4", "joined"]);
    assert_refused(&options, "title\rab\rcd\r", &["CR alone"]);
}

#[test]
fn fixed_records_may_end_in_a_line_break_but_not_in_part_of_a_record() {
    let options = cobol("05 A PIC XXX.", json!({"records": "fixed"}));
    assert_eq!(rows(&options, "ab cd \r\n"), ROWS);
    assert_refused(&options, "ab cd", &["2: ", "2 bytes into a record of 3"]);
    assert_refused(&options, "ab \ncd \n", &["`records: lines`"]);
    assert_refused(&cobol("05 A PIC XXX.", json!({})), "ab cd ", &["`records: fixed`"]);
}

#[test]
fn a_message_is_one_record() {
    for (records, messages) in [
        ("lines", [&b"ab\r\n"[..], b"abc", b"cd"]),
        ("rdw", [b"\0\x06\0\0ab", b"\0\x07\0\0ab", b"\0\x06\0\0cd"]),
    ] {
        let mut decoder: FixedWidth =
            testing::open(&cobol("05 A PIC XX.", json!({"records": records}))).unwrap();
        let read = testing::decode_messages(&mut decoder, &messages).unwrap();
        assert_eq!((read.json_rows(), read.rejects[0].0), (ROWS.map(String::from).to_vec(), 2));
    }
}

#[test]
fn a_blank_line_does_not_join_a_short_line_that_has_binary_fields() {
    let options = cobol("01 R. 05 A PIC XX. 05 N PIC 9(4) COMP. 05 B PIC X(8).", json!({"compiler": "ibm"}));
    assert_eq!(rows(&options, b"cd\0\nfull one\n"), [r#"{"A":"cd","N":10,"B":"full one"}"#]);
    let read = decode(&options, b"\ncd\0\x02y\n").unwrap();
    assert_eq!((read.json_rows().len(), read.rejects.len()), (0, 1));
}
