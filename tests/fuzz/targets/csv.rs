#![no_main]

use cofferdam_csv::CsvDecoder;
use cofferdam_fuzz::{Sample, decoder_target};
use serde_json::json;

const MIXED: &str = "Report,,,\r\n\r\nid,name,amount,at\r\n1,\"Åsa\n\"\"A\"\"\",\"1,234.5\",2024-03-25T14:05:09.25+01:00\r\n\
    2, 5\" nail,-2.5E+01,2024-01-02 03:04:05Z\r\n,,,\r\n\x1a";
const CONTINENTAL: &str = "sep=;\nnr;wer;preis;tag;\n007;'a;b';1.234,5;25.03.2024 2:05 PM;\n8;n/a;(1 000,25);2 Jan 2024;\nSumme;;;;\n";
const TYPED: &str = "-12,18446744073709551615,0.30000000000000004,1.5,-12.25,1e3,true,2020-07-09,09:59:59.993,\
    2020-07-09T09:59:59.123456789Z,+12020-07-09T09:59:59,\"a,\"\"b\"\"\",\"[1]\",AQID,123e4567-e89b-12d3-a456-426614174000,\n";

decoder_target!(CsvDecoder, {
    let types = [
        "int8 not null",
        "uint64",
        "float64",
        "float32",
        "decimal(6,2)",
        "decimal(76,10)",
        "boolean",
        "date",
        "time(ms)",
        "timestamp(ns)",
        "local_timestamp(s)",
        "text",
        "json",
        "bytes",
        "uuid",
        "null",
    ];
    let all: serde_json::Map<_, _> =
        (0..).zip(types).map(|(at, name)| (format!("c{at}"), json!(name))).collect();
    let two = json!({ "id": "int64", "name": "text" });
    let utf16: Vec<u8> = format!("\u{feff}{MIXED}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    vec![
        Sample::new(json!({}), MIXED),
        Sample::new(json!({}), utf16),
        Sample::new(json!({ "footer_rows": 1, "null_values": ["n/a"] }), CONTINENTAL),
        Sample::new(
            json!({ "date_pattern": "%d/%m/%y", "thousands": " " }),
            "a|b\n01/02/24|1 000\n1/2/24 3:04|2,5\n",
        ),
        Sample::new(json!({ "columns": all, "header": false, "empty_rows": "keep" }), TYPED),
        Sample::new(json!({ "columns": two, "other_columns": "infer", "missing_columns": "allow" }), MIXED),
        Sample::new(
            json!({ "columns": two, "other_columns": "ignore", "skip_rows": 2, "trim": true }),
            MIXED,
        ),
        Sample::new(
            json!({ "columns": two, "escape": "\\", "formula_guard": true }),
            "1,'=a\\,\\\r\nb\n2,\"\\\"\"\n",
        ),
        Sample::new(
            json!({ "header": false, "quote": "", "encoding": "windows-1253" }),
            b"1\t\"\xe1\n2\t\xe2\n",
        ),
        Sample::new(
            json!({ "columns": two, "encoding": "shift_jis", "separator": "|" }),
            b"1|\x83|\n2|\"\x95\\\"\n",
        ),
    ]
});
