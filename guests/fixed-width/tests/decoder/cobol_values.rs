//! Each form of field, in both directions.

use serde_json::{Value, json};

use crate::driver::*;

fn field(clauses: &str, options: &Value) -> Value {
    cobol(&format!("05 V {clauses}."), with(options, json!({"records": "fixed"})))
}

#[track_caller]
fn assert_value(options: &Value, clauses: &str, bytes: impl AsRef<[u8]>, value: &str) {
    assert_both_ways(&field(clauses, options), bytes, &[&format!(r#"{{"V":{value}}}"#)]);
}

#[track_caller]
fn assert_read(options: &Value, clauses: &str, bytes: impl AsRef<[u8]>, value: &str) {
    assert_eq!(rows(&field(clauses, options), bytes), [format!(r#"{{"V":{value}}}"#)], "{clauses}");
}

#[test]
fn mainframe_forms() {
    let ibm = json!({"encoding": "IBM-037"});
    for (clauses, bytes, value) in [
        ("PIC X(4)", "E9 51 40 40", "\"Zé\""),
        ("PIC X(3) JUSTIFIED RIGHT", "40 40 C1", "\"A\""),
        ("PIC 999", "F0 F4 F2", "42"),
        ("PIC S9V99", "F1 F2 D3", "-1.23"),
        ("PIC S999", "F0 F0 C0", "0"),
        ("PIC S999 SIGN LEADING", "D1 F2 F3", "-123"),
        ("PIC S99 LEADING SEPARATE", "60 F1 F2", "-12"),
        ("PIC S99 SIGN IS TRAILING SEPARATE CHARACTER", "F1 F2 4E", "12"),
        ("PIC 99PPP", "F1 F2", "12000"),
        ("PIC SVPP99 COMP-3", "01 2D", "-0.0012"),
        ("PIC 999 BLANK WHEN ZERO", "40 40 40", "0"),
        ("PIC 999", "40 40 40", "null"),
        ("PIC 9(4) PACKED-DECIMAL", "01 23 4F", "1234"),
        ("PIC S9(36)V99 COMP-3", &format!("09{}9D", "99".repeat(18)), &format!("-{}.99", "9".repeat(36))),
        ("PIC 9(3) COMP-6", "01 23", "123"),
        ("PIC S99 COMP", "FF FE", "-2"),
        ("PIC S9(7)V99 BINARY", "00 01 82 4B", "988.91"),
        ("PIC S9(4) COMP-5", "80 00", "-32768"),
        ("PIC 9(18) COMP-5", "FFFFFFFF FFFFFFFF", "18446744073709551615"),
        ("PIC 9(5) COMP-X", "FF FF FF", "16777215"),
        ("COMP-1", "C2 76 A0 00", "-118.625"),
        ("COMP-2", "40 19 99 99 99 99 99 9A", "0.1"),
        ("COMP-2", "00000000 00000000", "0.0"),
        ("PIC ZZ9.99-", "40 F1 F2 4B F5 F0 60", "-12.50"),
    ] {
        assert_value(&ibm, clauses, hex(bytes), value);
    }
    for (clauses, bytes, value) in [
        ("PIC X(4)", "C1 00 40 00", "\"A\""),
        ("PIC S999", "F1 F2 F3", "123"),
        ("PIC 999", "00 00 00", "null"),
        ("PIC S999 COMP-3", "FF FF", "null"),
        ("PIC S999 COMP-3", "12 3B", "-123"),
        ("PIC S9(4) COMP", "7F FF", "32767"),
    ] {
        assert_read(&ibm, clauses, hex(bytes), value);
    }
}

#[test]
fn signs_in_ascii() {
    assert_value(&json!({}), "PIC S999", "12}", "-120");
    assert_value(&json!({}), "PIC S999", "12I", "129");
    assert_value(&json!({"compiler": "gnucobol"}), "PIC S999", "12y", "-129");
    assert_value(&json!({"signs": "ascii"}), "PIC S999 LEADING", "p12", "-12");
    assert_read(&json!({}), "PIC S9(4)", "  1J", "-11");
}

#[test]
fn compilers_differ() {
    let (gnucobol, micro_focus) = (json!({"compiler": "gnucobol"}), json!({"compiler": "micro_focus"}));
    assert_value(&gnucobol, "PIC S99 COMP", hex("FE"), "-2");
    assert_value(&gnucobol, "PIC 9(5) COMP-5", hex("01 02 00 00"), "513");
    assert_value(&gnucobol, "COMP-1", 1.5_f32.to_le_bytes(), "1.5");
    assert_value(&gnucobol, "BINARY-SHORT UNSIGNED", hex("FE FF"), "65534");
    assert_value(&micro_focus, "PIC 9(7) COMP", hex("00 02 01"), "513");
    assert_value(&micro_focus, "PIC S9(7) COMP", hex("00 00 02 01"), "513");
    assert_value(&json!({"byte_order": "little"}), "PIC S9(4) COMP", hex("FE FF"), "-2");
    assert_value(
        &json!({"floats": "ieee", "native_byte_order": "big"}),
        "COMP-2",
        0.1_f64.to_be_bytes(),
        "0.1",
    );
}

#[test]
fn edited_pictures() {
    for (picture, text, value) in [
        ("$$,$$9.99CR", "   $12.50CR", "-12.50"),
        ("$$,$$9.99CR", "$1,234.00  ", "1234.00"),
        ("$$,$$9.99DB", "  $234.00DB", "-234.00"),
        ("+ZZZ9", "+   7", "7"),
        ("----9", "  -42", "-42"),
        ("$***,**9.99", "$*****12.34", "12.34"),
        ("ZZZ.ZZ", "   .05", "0.05"),
        ("ZZZ.ZZ", "      ", "0.00"),
        ("***.**", "***.**", "0.00"),
        ("ZZ9V99", "  105", "1.05"),
        ("99/99/99", "01/02/03", "\"01/02/03\""),
    ] {
        assert_value(&json!({}), &format!("PIC {picture}"), text, value);
    }
    assert_value(&json!({"decimal_point": "comma"}), "PIC Z.ZZ9,99", "1.234,50", "1234.50");
    assert_read(&json!({}), "PIC ZZ9", "007", "7");
}

#[test]
fn a_bad_field_is_rejected_with_its_bytes() {
    for (clauses, bytes, phrase) in [
        ("PIC 999", &b"1x3"[..], "\"1x3\" (bytes 1-3) is not a DISPLAY number"),
        ("PIC 999", b"12 ", "not a DISPLAY number"),
        ("PIC 999", b"12A", "no S"),
        ("PIC S99 LEADING SEPARATE", b"+  ", "not a DISPLAY number"),
        ("PIC S999 COMP-3", b"\x12\x34", "X'1234' (bytes 1-2) is not packed"),
        ("PIC S999 COMP-3", b"\x1a\x3c", "not packed"),
        ("PIC 999 COMP-3", b"\x12\x3d", "no S"),
        ("PIC S99 COMP-3", b"\x12\x3c", "more digits"),
        ("PIC S99V99 COMP", b"\x7f\xff", "COMP-5"),
        ("PIC ZZ9.99", b"12.500", "edited picture"),
        ("PIC ZZ9.99", b" -2.50", "edited picture"),
        ("PIC XXX", b"a\xe9b", "`encoding`"),
    ] {
        assert_refused(&field(clauses, &json!({})), bytes, &["1: V: ", phrase]);
    }
}

#[test]
fn widths_count_bytes_unless_the_line_shows_otherwise() {
    let (options, row) = (cobol("05 A PIC X(4). 05 B PIC X(3).", json!({})), r#"{"A":"Zoë","B":"x"}"#);
    assert_eq!(rows(&options, "Zoëx  \nZoë x  \nZoë\n"), [row, row, r#"{"A":"Zoë","B":""}"#]);
    assert_refused(&options, "Zoë x\n", &["`width_unit`"]);
    assert_eq!(rows(&with(&options, json!({"width_unit": "chars"})), "Zoë x\n"), [row]);
    assert_eq!(rows(&with(&options, json!({"width_unit": "bytes"})), "Zoëx\n"), [row]);
    assert_eq!(rows(&options, crate::utf16("\u{feff}Zoë x\r\n", u16::to_le_bytes)), [row]);
}
