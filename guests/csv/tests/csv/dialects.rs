//! Separators, quotes, line ends, encodings and damaged rows.

use cofferdam_sdk::Decoder;
use cofferdam_sdk::testing::{self, Arrival};
use serde_json::{Value, json};

use crate::support::*;

const CLEAN: &str = "id,name\n1,\"Åsa\n漢\"\n2,Bo\n";

fn clean() -> Value {
    json!([{ "id": 1, "name": "Åsa\n漢" }, { "id": 2, "name": "Bo" }])
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let mut files: Vec<Vec<u8>> = [
        "id,name\r\n1,\"Åsa\n漢\"\r\n2,Bo\r\n",
        "id,name\r1,\"Åsa\n漢\"\r2,Bo",
        "id,name\r\r\n1,\"Åsa\n漢\"\n\n  \n,\n2,Bo\r\n,\n\x1a",
        "id,name\n1,\"Åsa\n漢\"\n2,Bo\x1a",
        "\u{feff}\"id\",\"name\"\n\"1\",\"Åsa\n漢\"\n\"\",\"\"\n\"2\",\"Bo\"\n",
        "id, name\n1, \"Åsa\n漢\" \n2, Bo\n",
        " id ,name\u{a0},,\n1,\"Åsa\n漢\",,\n2,Bo,,\n",
        "id,name\n1,\"Åsa\n漢\",\n2,Bo,\n",
        "id,name,\n1,\"Åsa\n漢\"\n2,Bo\n",
        "'id','name'\n1,'Åsa\n漢'\n2,'Bo'\n",
        "sep=:\nid:name\n1:\"Åsa\n漢\"\n2:Bo\n",
        "Report,\n,\nid,name\n1,\"Åsa\n漢\"\n2,Bo\n",
        "# From: x\n# To: y\nid,name\n1,\"Åsa\n漢\"\n2,Bo\n",
    ]
    .map(Vec::from)
    .into();
    files.extend([",", ";", "\t", "|"].map(|separator| CLEAN.replace(',', separator).into_bytes()));
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        files.extend([utf16(CLEAN, bytes), utf16(&format!("\u{feff}{CLEAN}\r\n"), bytes)]);
    }
    for options in [json!({}), json!({ "columns": { "id": "int32", "name": "text" } })] {
        for file in &files {
            assert_eq!(rows(options.clone(), file), clean(), "{}", file.escape_ascii());
            assert_eq!(values(&read_as(&options, file, PIPE).unwrap()), clean(), "{}", file.escape_ascii());
        }
    }
}

#[test]
fn quotes_and_escapes() {
    let text = |options, cell: &str| rows(options, format!("a,b\n1,{cell}\n2,x\n"))[0]["b"].clone();
    assert_eq!(text(json!({}), "5\" nail"), "5\" nail");
    assert_eq!(text(json!({}), r#""C:\dir\""#), "C:\\dir\\");
    assert_eq!(text(json!({}), r#""say \"hi\", \\ ok""#), "say \"hi\", \\ ok");
    assert_eq!(text(json!({}), "\"a\\\"b\nc\""), "a\"b\nc");
    assert_eq!(text(json!({}), "'Lee, Jo'"), "Lee, Jo");
    assert_eq!(text(json!({}), "'tis'"), "'tis'");
    assert_eq!(text(json!({}), " padded "), " padded ");
    assert_eq!(text(json!({ "trim": true }), " padded "), "padded");
    assert_eq!(text(json!({ "quote": "" }), "\"Big\" Jo"), "\"Big\" Jo");
    assert_eq!(text(json!({ "escape": "\\" }), "a\\,b\\\r\nc\\d"), "a,b\r\nc\\d");
}

#[test]
fn a_separator_in_doubt_is_asked_for() {
    stops(json!({ "header": false }), "1;1,5\n2;2,5\n", &["line 1", "`separator`"]);
    assert_eq!(rows(json!({}), "url\nhttp://a;b\nc\nd\n")[0], json!({ "url": "http://a;b" }));
    assert_eq!(
        rows(json!({ "columns": { "p": "float64" } }), "p\n1,5\n2\n"),
        json!([{ "p": 1.5 }, { "p": 2.0 }])
    );
}

#[test]
fn damaged_rows_are_rejects_on_their_lines() {
    let file = "a,b\r\n1,\"x\r\ny\"\r\n2,x,\r\n3\r\n4,\"x\"y\r\n5,z\r\n6,z";
    let decoded = read(json!({}), file).unwrap();
    let [long, short, stray] = &rejects(&decoded)[..] else { panic!("{decoded:?}") };
    says(long, &["line 4", "3 cells, not 2"]);
    says(short, &["line 5", "1 cell"]);
    says(stray, &["line 6", "closing quote"]);
    assert_eq!(decoded.json_rows().len(), 3);

    let mut decoder = decoder(&json!({})).unwrap();
    let chunks = testing::split_file(&decoder, file.as_bytes(), Arrival::default()).unwrap();
    let (chunk, bytes) = chunks.iter().find(|(chunk, _)| chunk.records > 0).unwrap();
    let originals = decoder.originals(chunk, bytes, &[0, 2]).unwrap();
    assert_eq!(originals, [Some(b"1,\"x\r\ny\"".to_vec()), Some(b"3".to_vec())]);
}

#[test]
fn an_unclosed_quote_stops_the_file() {
    stops(json!({}), "a,b\n1,x\n2,\"open\n3,y\n", &["line 3", "never closed"]);
    stops(json!({}), "a,b\n1,\"open\n2,y\n3,\"z\"\n", &["line 2", "line 4"]);
    stops(json!({}), "\"a,b\n1,x\n", &["line 1", "never closed"]);
}

#[test]
fn a_legacy_encoding_is_named_and_never_assumed() {
    let encode = |encoding: &'static encoding_rs::Encoding, text| encoding.encode(text).0.into_owned();
    let russian = encode(encoding_rs::WINDOWS_1251, "a,b\n1,Москва столица России\n");
    stops(json!({}), &russian, &["line 2", "encoding: windows-1251"]);
    assert_eq!(rows(json!({ "encoding": "windows-1251" }), &russian)[0]["b"], "Москва столица России");
    says(
        &rejects(&read(json!({ "encoding": "utf-8" }), &russian).unwrap())[0],
        &["line 2", "not valid UTF-8"],
    );

    // The second bytes of these characters are a pipe and a backslash.
    let japanese = encode(encoding_rs::SHIFT_JIS, "a|b\nポ\"|\"表\"\n");
    let options = json!({ "encoding": "shift_jis", "escape": "\\" });
    assert_eq!(rows(options, japanese), json!([{ "a": "ポ\"", "b": "表" }]));

    let mut broken = utf16("\u{feff}a,b\n1,x\n2,y\n3,z", u16::to_le_bytes);
    broken.splice(22..24, [0x00, 0xd8]);
    let decoded = read(json!({}), &broken[..broken.len() - 1]).unwrap();
    assert_eq!((decoded.json_rows().len(), decoded.rejects.len()), (1, 2));
    stops(json!({}), b"PK\x03\x04rest", &["Excel workbook"]);
}

#[test]
fn a_pipe_with_declared_columns_gives_rows_at_once() {
    let decoder = decoder(&json!({ "columns": { "a": "int64", "b": "float64" } })).unwrap();
    let chunks = decoder.splitter(1 << 20).unwrap().split(b"b,a\n1.5,2\n2.5,", false).unwrap();
    assert_eq!(chunks.iter().map(|chunk| chunk.records).sum::<u32>(), 1);

    let mut splitter = decoder.splitter(1 << 20).unwrap();
    let start = format!("a,b\n{}", format!("1,{}2\n", " ".repeat(500)).repeat(2200));
    assert!(!splitter.look_ahead(start.as_bytes(), false).unwrap());
}

#[test]
fn limits_are_refusals() {
    let refusal = |file: String| read_as(&json!({}), file, Arrival::default()).unwrap_err().to_string();
    says(&refusal(format!("a,b\n1,2\n3,\"{}", "x".repeat(17 << 20))), &["line 3", "16 MiB"]);
    says(&refusal("a,".repeat(20_001) + "\n"), &["20000 columns"]);
    let commas = format!("a,b\n1,2\nx{}\n3,4\n", ",".repeat(1_100_000));
    let decoded = read_as(&json!({}), commas, Arrival::default()).unwrap();
    says(&rejects(&decoded)[0], &["line 3", "over 20000 cells"]);
    assert_eq!(values(&decoded)[1], json!({ "a": 3, "b": 4 }));
}

#[test]
fn bad_options_are_named() {
    for (options, path) in [
        (json!({ "separator": "::" }), "separator"),
        (json!({ "quote": ";" }), "quote"),
        (json!({ "encoding": "iso-2022-jp" }), "encoding"),
        (json!({ "decimal_mark": ",", "thousands": "," }), "thousands"),
        (json!({ "date_pattern": "DD/MM/YYYY" }), "date_pattern"),
        (json!({ "columns": { "tags": "list<text>" } }), "columns.tags"),
    ] {
        let Err(cofferdam_sdk::Error::BadOption { path: found, .. }) = decoder(&options) else {
            panic!("{options}")
        };
        assert_eq!(found.join("."), path);
    }
}
