//! Encodings, byte-order marks and the unit of widths.

use cofferdam_sdk::Error;

use super::*;

const FIELDS: &[(&str, &str, usize)] = &[("a", "string", 4), ("b", "string", 2)];

fn decoder(options: Value) -> FixedWidth {
    open(FIELDS, options)
}

fn row(a: &str, b: &str) -> String {
    json!({"a": a, "b": b}).to_string()
}

#[test]
fn a_byte_order_mark_chooses_the_encoding() {
    // Each of these letters has a line feed for one of its bytes in UTF-16.
    let text = "\u{feff}Ċ\u{a00}Ā😀ok\r\nab\n************\r\n";
    for file in [text.into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        assert_eq!(
            read(&mut decoder(json!({})), file).good_rows(),
            [row("Ċ\u{a00}Ā😀", "ok"), row("ab", "")]
        );
    }
}

#[test]
fn a_mark_that_contradicts_the_option_fails_the_file() {
    let little = utf16("\u{feff}abcdef\n", u16::to_le_bytes);
    for encoding in ["utf-8", "utf-16be", "latin1"] {
        let error = try_read(&mut decoder(json!({"encoding": encoding})), &little).unwrap_err();
        assert_says(error, &["UTF-16LE", "`encoding`"]);
    }
    for encoding in ["UTF-16", "utf-16le"] {
        assert_eq!(
            read(&mut decoder(json!({"encoding": encoding})), &little).good_rows(),
            [row("abcd", "ef")]
        );
    }
    assert_says(try_read(&mut decoder(json!({})), b"\xff\xfe\0\0a\0\0\0").unwrap_err(), &["UTF-32"]);
}

#[test]
fn utf16_without_a_mark_needs_its_byte_order() {
    let file = utf16("abcdef\n", u16::to_be_bytes);
    assert_eq!(read(&mut decoder(json!({"encoding": "utf-16be"})), &file).good_rows(), [row("abcd", "ef")]);
    assert_says(try_read(&mut decoder(json!({"encoding": "utf-16"})), &file).unwrap_err(), &["utf-16be"]);
    read(&mut decoder(json!({})), &file).assert_one_reject(1, &["UTF-16"]);
}

#[test]
fn damaged_utf16_is_rejected() {
    let mut file = utf16("\u{feff}abcdef\n", u16::to_le_bytes);
    assert_eq!(read(&mut decoder(json!({})), [&file[..], b"\x1a"].concat()).good_rows().len(), 1);
    read(&mut decoder(json!({})), [&file[..], b"a"].concat()).assert_one_reject(2, &["UTF-16LE"]);
    file[11] = 0xd8;
    read(&mut decoder(json!({})), file).assert_one_reject(1, &["b: ", "not valid UTF-16LE"]);
}

#[test]
fn latin1_is_not_windows_1252() {
    let first =
        |encoding| read(&mut decoder(json!({"encoding": encoding})), b"\x80\xe4\xff\n").rows.remove(0).1;
    for latin1 in ["iso-8859-1", "ISO_8859-1", "latin1", "Latin-1"] {
        assert_eq!(first(latin1), r#"{"a":"\u0080äÿ","b":""}"#);
    }
    assert_eq!([first("windows-1252"), first("cp1252")], [row("€äÿ", ""), row("€äÿ", "")]);
    read(&mut decoder(json!({"encoding": "ascii"})), b"abcd\xe4\n").assert_one_reject(1, &["b: ", "ascii"]);
}

#[test]
fn invalid_bytes_name_the_column_and_the_option() {
    let read = read(&mut decoder(json!({})), b"\xc3\xa5bcd\xe4f\nabcdef\n");
    read.assert_one_reject(1, &["b: ", "\\xe4", "characters 5-6", "`encoding`"]);
    assert_eq!(read.row_numbers(), [2]);
}

#[test]
fn invalid_bytes_fail_a_file_that_is_cut_by_counting_characters() {
    let error = try_read(&mut decoder(json!({"records": "fixed"})), b"abcdefab\xb0defabcdef").unwrap_err();
    assert!(matches!(error, Error::BadRecord(_)));
    assert_says(error, &["record 2, column `a`", "`encoding`"]);
}

#[test]
fn widths_count_characters_or_bytes() {
    let bytes = || decoder(json!({"width_unit": "bytes"}));
    assert_eq!(read(&mut bytes(), "åäö\nå\n").good_rows(), [row("åä", "ö"), row("å", "")]);
    read(&mut bytes(), "abcåd\n").assert_one_reject(1, &["a: ", "bytes 1-4", "width_unit"]);
    read(&mut bytes(), "åäöåäö\n").assert_one_reject(1, &["12 bytes", "width_unit: chars"]);
    read(&mut decoder(json!({})), "å  x \n").assert_one_reject(1, &["width_unit: bytes"]);
    assert_eq!(
        read(&mut bytes(), utf16("\u{feff}😀x\na\n", u16::to_le_bytes)).good_rows(),
        [row("😀", "x"), row("a", "")]
    );
}

#[test]
fn utf8_read_as_latin1_is_noticed_by_its_length() {
    read(&mut decoder(json!({"encoding": "latin1"})), "åb  c \n")
        .assert_one_reject(1, &["UTF-8", "`encoding`"]);
}

#[test]
fn multi_byte_encodings_count_either_way() {
    // In Shift_JIS the second byte of 表 is a backslash.
    for encoding in ["shift_jis", "euc-jp", "gb18030", "big5", "euc-kr"] {
        let file = encoding_rs::Encoding::for_label(encoding.as_bytes()).unwrap().encode("表示ab\n").0;
        assert_eq!(read(&mut decoder(json!({"encoding": encoding})), &file).good_rows(), [row("表示ab", "")]);
        for records in ["lines", "fixed"] {
            let options = json!({"encoding": encoding, "width_unit": "bytes", "records": records});
            assert_eq!(read(&mut decoder(options), &file).good_rows(), [row("表示", "ab")]);
        }
    }
}

#[test]
fn a_shift_state_may_not_outlast_its_line() {
    let mut decoder = decoder(json!({"encoding": "iso-2022-jp"}));
    let file = encoding_rs::ISO_2022_JP.encode("表示ab表示\nabcdef\n").0;
    assert_eq!(read(&mut decoder, file).good_rows(), [row("表示ab", "表示"), row("abcd", "ef")]);
    read(&mut decoder, b"a\x1b(J\\\n").assert_one_reject(1, &["shift back"]);
}

#[test]
fn bytes_are_the_inputs_own() {
    let fields = [("raw", "bytes", 3), ("gap", "null", 1), ("text", "string", 2)];
    let expected = [r#"{"raw":"/wog","gap":null,"text":"ä"}"#];
    let mut latin1 = open(&fields, json!({"encoding": "latin1", "records": "fixed"}));
    assert_eq!(read(&mut latin1, b"\xff\n \xfe\xe4 ").good_rows(), expected);
    let mut utf8 = open(&fields, json!({"width_unit": "bytes", "records": "fixed"}));
    assert_eq!(read(&mut utf8, b"\xff\n \xfe\xc3\xa4").good_rows(), expected);
}

#[test]
fn impossible_options_are_refused_at_once() {
    let field = json!([{"name": "a", "type": "string", "len": 3}]);
    for (options, option, phrase) in [
        (json!({"encoding": "klingon"}), "encoding", "\"klingon\""),
        (json!({"encoding": "iso-2022-kr"}), "encoding", "not known"),
        (json!({"encoding": "sjis", "records": "fixed"}), "width_unit", "width_unit: bytes"),
        (json!({"encoding": "utf-16le", "width_unit": "bytes"}), "width_unit", "field `a`"),
    ] {
        let Err(Error::BadOption { path, message }) = open_fields(field.clone(), options) else {
            panic!("{phrase}")
        };
        assert_eq!(path, [option]);
        assert_says(message, &[phrase]);
    }
}
