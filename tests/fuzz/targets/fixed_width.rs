#![no_main]

use cofferdam_fixed_width::FixedWidth;
use cofferdam_fuzz::Sample;
use serde_json::{Value, json};

const LAYOUT: &str = r#"{"type": "record", "name": "shop.Order", "fields": [
    {"name": "k", "type": "string", "len": 1},
    {"name": "id", "type": ["null", "long"], "len": 4},
    {"name": "total", "type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2, "len": 6},
    {"name": "at", "type": "long", "logicalType": "timestamp-millis", "len": 19},
    {"name": "due", "type": "int", "logicalType": "date", "pattern": "%d/%m/%y", "len": 8},
    {"name": "note", "type": "string", "len": 4}]}"#;
const LINE: &str = "O0042-12.502020-07-09T09:59:5909/07/20Zoë \n";
const END: &str = r#"{"type": "record", "name": "End", "fields": [{"name": "k", "type": "string", "len": 1},
    {"name": "rows", "type": "int", "len": 2}, {"name": "ids", "type": "long", "len": 3}, {"name": "rest", "type": "null", "len": 1}]}"#;

const TEXT_COPYBOOK: &str = "\
000100 01  REC.                                                         TAG00001
000200* A comment.
000300     05  KIND       PIC X.
000400         88  IS-NUM VALUE 'N' THRU 'O'.
000500     05  AMOUNT     PIC S9(3)V9 SIGN LEADING.
000600     05  NAME       REDEFINES AMOUNT PIC X(4) JUSTIFIED.
000700     05  SHOWN      PIC $$,$$9.9CR BLANK WHEN ZERO.
000800     05  N          PIC 9.
000900     05  ITEM OCCURS 0 TO 3 DEPENDING ON N INDEXED BY I.
001000         10  CODE   PIC X OCCURS 2.
001100     05  FILLER     PIC X VALUE 'A
001200-    ''.
";
const TEXT_LINE: &str = "NJ234   $12.5CR1ab.\n";

const BINARY_COPYBOOK: &str =
    "01 HEAD. 05 K PIC X. 01 TAIL. 05 K PIC X. 05 N PIC 9 COMP-3. 05 S PIC S9(3)V9 COMP-3.
    01 A. 05 K PIC X. 05 V PIC S99V9 COMP-3. 05 B PIC S9(4) COMP SYNC. 05 F COMP-1. 05 P PIC 9PP COMP-6.
    01 B. 05 K PIC X. 05 BODY PIC X(3). 05 C REDEFINES BODY. 10 V PIC S9 TRAILING SEPARATE.";
const BINARY_RECORDS: [&[u8]; 4] =
    [b"\xc8", b"\xc1\x12\x5c\0\xff\xfe\xc2\x76\xa0\0\x01", b"\xc3\xf2\x60", b"\xe3\x2f\0\x10\x5c"];

fn layout(options: Value, text: &str, input: impl Into<Vec<u8>>) -> Sample {
    Sample::new(options, input).with_file("layout", "layout.avsc", text)
}

fn copybook(options: Value, text: &str, input: impl Into<Vec<u8>>) -> Sample {
    Sample::new(options, input).with_file("copybook", "rec.cpy", text)
}

fn mainframe(records: &str, start: &[u8], frame: fn(&[u8]) -> Vec<u8>) -> Sample {
    let options = json!({
        "encoding": "cp037",
        "records": records,
        "record_types": {"field": "K", "values": {"A": "A", "C": "C"}},
        "header": {"record": "HEAD", "values": {"K": "H"}},
        "trailer": {"record": "TAIL", "values": {"K": "T"}, "count": "N", "sums": {"S": "V"}},
    });
    copybook(options, BINARY_COPYBOOK, [start, &BINARY_RECORDS.map(frame).concat()].concat())
}

fn with_rdw(record: &[u8]) -> Vec<u8> {
    [&[0, record.len() as u8 + 4, 0, 0], record].concat()
}

fn samples() -> Vec<Sample> {
    let (both, bare) = (format!("[{LAYOUT}, {END}]"), LINE.trim_end_matches('\n'));
    let types = json!({"field": "k", "values": {"O": "Order", "E": "End"}});
    let trailer = json!({"record": "End", "count": "rows", "sums": {"ids": "id"}});
    let utf16 =
        |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let views = json!([{"field": "KIND", "values": {"N": "AMOUNT"}, "otherwise": "NAME"}]);
    let untyped = json!({"records": "rdw", "encoding": "cp500", "record_types": {"field": "K", "values": {"A": "A"}, "otherwise": "B"}});
    vec![
        layout(json!({"header_lines": 1}), LAYOUT, format!("title\n{LINE}{LINE}************\n")),
        layout(json!({"records": "fixed", "trim": "both"}), LAYOUT, bare.repeat(2)),
        layout(json!({"encoding": "shift_jis", "width_unit": "bytes"}), LAYOUT, LINE.replace('ë', "e")),
        layout(json!({"trailer": trailer}), &both, utf16(&format!("{LINE}E01042 \r\n"))),
        layout(json!({"record_types": types, "records": "unpadded"}), &both, format!("{bare}E01042 {bare}")),
        layout(json!({"record_types": types, "records": "fixed", "types_as": "schemas"}), &both, bare),
        layout(json!({"encoding": "cp1047"}), END, b"\xc5\xf0\xf1\xf0\xf4\xf2\x40\x15".repeat(2)),
        copybook(json!({"odo_slide": true, "header_lines": 1}), TEXT_COPYBOOK, TEXT_LINE.repeat(3)),
        copybook(
            json!({"compiler": "gnucobol", "redefines": views, "trim": "none"}),
            TEXT_COPYBOOK,
            utf16(TEXT_LINE),
        ),
        copybook(
            json!({"compiler": "ibm", "records": "unpadded"}),
            TEXT_COPYBOOK,
            TEXT_LINE.trim_end().repeat(2),
        ),
        copybook(
            untyped,
            BINARY_COPYBOOK,
            BINARY_RECORDS[1..3].iter().flat_map(|record| with_rdw(record)).collect::<Vec<_>>(),
        ),
        mainframe("rdw_blocks", &[0, 40, 0, 0], with_rdw),
        mainframe("unpadded", &[], <[u8]>::to_vec),
        mainframe("lines", &[], |record| [record, b"\x15"].concat()),
        mainframe("fixed", &[], |record| [record, &[0x40; 11][record.len()..]].concat()),
    ]
}

cofferdam_fuzz::decoder_target!(FixedWidth, samples());
