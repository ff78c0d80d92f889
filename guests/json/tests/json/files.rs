use cofferdam_sdk::Decoder;
use cofferdam_sdk::testing::{Arrival, split_file};
use serde_json::{Value, json};

use crate::support::*;

const ROWS: [&str; 2] = [r#"{"id":1,"s":"Å😀]}\\\"","l":[{"x":1}]}"#, r#"{"id":2,"s":"\\","l":[]}"#];

fn declared() -> Value {
    json!({ "columns": { "id": "int64" }, "unknown_fields": "ignore" })
}

#[test]
fn every_layout_and_encoding_gives_the_same_rows() {
    let [one, two] = ROWS;
    let pretty = ROWS.map(|row| format!("{:#}", row.parse::<Value>().unwrap()));
    for text in [
        format!("{one}\n{two}\n"),
        format!("\r\n {one} \r\n\t\r\n\r\n{two}"),
        format!("{one}\r{two}\r"),
        format!("{one}\n\u{feff}{two}\n"),
        format!("{one}{two}"),
        pretty.join("\n"),
        pretty.join("").replace("  ", ""),
        format!("[{one},{two}]"),
        format!("\n[\r\n{}\n]\n\n", pretty.join(" ,\n")),
    ] {
        let marked = format!("\u{feff}{text}");
        let in_utf16 =
            [&text, &marked].map(|text| [utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)]);
        for bytes in [text.into_bytes(), marked.into_bytes()].iter().chain(in_utf16.as_flattened()) {
            let decoded = file(&json!({}), bytes);
            assert_eq!((decoded.json_rows(), decoded.rejects), (ROWS.map(String::from).into(), vec![]));
        }
    }
    assert_eq!(
        messages(&json!({}), &[utf16(&format!("\u{feff}{one}"), u16::to_be_bytes)]).json_rows(),
        [one]
    );
}

#[test]
fn files_without_records_give_no_rows() {
    for text in ["", "\n \n", "\u{feff}", "[]", " [ ]\n"] {
        assert_eq!(file(&json!({}), text).records, 0);
    }
}

#[test]
fn a_line_cut_anywhere_costs_only_itself() {
    for cut in (1..ROWS[0].len()).map(|end| &ROWS[0].as_bytes()[..end]) {
        for place in 0..3 {
            let mut lines = ROWS.map(str::as_bytes).to_vec();
            lines.insert(place, cut);
            let decoded = file(&json!({}), lines.join(&b'\n'));
            assert_eq!(decoded.json_rows(), ROWS);
            assert_eq!(lines_of_rejects(&decoded), [place as u64 + 1]);
        }
    }
}

#[test]
fn an_object_around_lines_is_one_record() {
    let decoded = file(&json!({}), "{\"items\":[\n{\"a\":1},\n{\"a\":2}\n]}\n");
    assert_eq!(decoded.json_rows(), [r#"{"items":[{"a":1},{"a":2}]}"#]);
}

#[test]
fn an_array_cut_anywhere_fails_before_any_row() {
    let text = format!("[{},\n12,\"a\",{}]", ROWS[0], ROWS[1]);
    for end in 1..text.len() {
        for options in [json!({}), declared()] {
            assert_says(try_file(&options, &text.as_bytes()[..end]).unwrap_err(), "cut short");
        }
    }
    let mut splitter = open(&declared()).splitter(1).unwrap();
    assert_eq!(splitter.look_ahead(b"[{},", false), Ok(true));
    assert!(splitter.look_ahead(b"", true).is_err());
    assert_eq!(open(&declared()).splitter(1).unwrap().look_ahead(b"{\"id\":1}\n{", false), Ok(false));
}

#[test]
fn damage_between_records_fails_the_file_at_its_line() {
    for (text, said) in [
        ("[{},\n{}\n{}]", "line 3: expected `,` or `]`"),
        ("[{},\n]", "line 2: remove the trailing comma"),
        ("[{},\n,{}]", "line 2: expected a value"),
        ("// rows\n[\n{}\n]", "line 1: remove the comment"),
        ("```json\n{\n\"a\": [\n{}\n]}\n```", "line 1: remove the Markdown fence"),
        ("[{}]\n\nx", "line 3: \"x\" follows the end"),
        ("[1]\n[2]\n", "line 2: another array follows"),
        ("[\n{\"a\":\"b},\n{}]", "line 2: a string is not closed"),
        ("{\n\"a\":1}}", "line 2: expected a value"),
        ("{\n\"a\":1}\n{\n\"a\":2\n{\n\"a\":3}", "starts on line 3"),
    ] {
        assert_says(try_file(&json!({}), text).unwrap_err(), said);
    }
    assert_says(try_file(&json!({}), b"\xff\xfe\0\0{\0\0\0").unwrap_err(), "UTF-32");
    assert_says(try_file(&json!({}), b"\xff\xfe{\0}\0\n").unwrap_err(), "cut short");
}

#[test]
fn the_option_settles_what_several_arrays_mean() {
    let read = |records| file(&json!({ "records": records }), "[1]\n[2,3]\n").json_rows().concat();
    assert_eq!(read("lines"), r#"{"value":[1]}{"value":[2,3]}"#);
    assert_eq!(read("array"), r#"{"value":1}{"value":2}{"value":3}"#);
}

#[test]
fn a_bad_element_is_rejected_with_its_line_and_its_bytes() {
    let bad = "{\r\n  \"x\": 0,\r\n  \"id\": \"abc\"\r\n }";
    let text = format!("[\r\n {{\"id\": 1}},\r\n\r\n {bad}, {{\"id\": 3}}\r\n]");
    let decoded = file(&declared(), &text);
    assert_eq!((decoded.json_rows().len(), lines_of_rejects(&decoded)), (2, vec![4]));
    assert_says(&decoded.rejects[0].1.reason, "on line 6");
    assert_says(&decoded.rejects[0].1.reason, "element 2");

    let le = |text| utf16(text, u16::to_le_bytes);
    for (bytes, original) in
        [(text.clone().into_bytes(), bad.into()), (le(&text), le(bad)), (le("{ }\r\n\r\n{x\r\n"), le("{x"))]
    {
        let mut decoder = open(&declared());
        let (chunk, bytes) = split_file(&decoder, &bytes, Arrival::default()).unwrap().remove(0);
        assert_eq!(decoder.originals(&chunk, bytes, &[1]).unwrap(), [Some(original)]);
    }
}

#[test]
fn half_a_surrogate_pair_in_utf16_rejects_its_line() {
    let le = |text| utf16(text, u16::to_le_bytes);
    let decoded =
        file(&json!({}), [le("{\"s\":\""), vec![0x3d, 0xd8], le("\"}\n{\"s\":\"\u{0a22}\"}")].concat());
    assert_eq!((decoded.json_rows().len(), lines_of_rejects(&decoded)), (1, vec![1]));
}

#[test]
fn a_large_array_is_cut_into_chunks_as_its_bytes_arrive() {
    let text = format!("[{}]", vec![ROWS[0]; 1000].join(","));
    let arrival = Arrival { read_bytes: 4096, chunk_bytes: 1024, is_pipe: true };
    let chunks = split_file(&open(&declared()), text.as_bytes(), arrival).unwrap();
    assert!(chunks.iter().all(|(chunk, _)| chunk.bytes < 2048));
    assert_eq!(chunks.iter().map(|(chunk, _)| chunk.records).sum::<u32>(), 1000);
    assert_eq!(
        open(&declared()).splitter(1024).unwrap().split(b"{\"id\":1}\n{", false).unwrap()[0].records,
        1
    );
}
