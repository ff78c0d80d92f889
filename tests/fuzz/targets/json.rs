#![no_main]

use cofferdam_fuzz::Sample;
use cofferdam_sdk::OptionFile;
use serde_json::json;

const RECORD: &str = r#"{"id":-12,"big":18446744073709551615,"f":0.30000000000000004,"g":1.5e3,"d":"12.50",
"s":"\u00c5\ud83d\ude00 \"å\"","b":true,"at":"2020-07-09T09:59:59.993+02:00","day":"+12020-07-09","n":null,
"raw":"AAE=","u":"00000000-0000-4000-8000-000000000001","l":[{"x":1,"y":[NaN]},null],"m":{"1":"a","2":null},
"k":{"[1]":{}},"j":{"a":[1, {"b":2}]},"epoch":86400}"#;

const SCHEMA: &str = r##"// An order
{"$id":"https://example.com/order","type":"object","required":["id"],
 "properties":{"id":{"type":"integer","minimum":-99},"f":{"type":["number","null"]},"s":{"enum":["a",null]},
  "g":{"type":"number","multipleOf":0.01},"at":{"type":"string","format":"date-time"},"j":{"$ref":"#"},
  "l":{"type":"array","items":{"oneOf":[{"$ref":"#item"},{"type":"null"}]}},"big":{"x-cofferdam-type":"uint64"},
  "m":{"additionalProperties":{"$ref":"order#/$defs/name"}},},
 "$defs":{"name":{"type":"string","nullable":true},
  "item":{"$anchor":"item","allOf":[{"properties":{"x":{"const":1}}},{"properties":{"z":true}}]}}}"##;

fn samples() -> Vec<Sample> {
    let columns = json!({
        "id": "int32 not null", "big": "uint64", "f": "float64", "g": "float32", "d": "decimal(40,2)", "s": "text",
        "b": "boolean", "at": "timestamp(ns)", "day": "date", "n": "decimal(9,2)", "raw": "bytes", "u": "uuid",
        "l": "list<struct<y: list<float64>>>", "m": "map<int8, text>", "k": "map<list<int64>, struct<>>",
        "j": "json", "epoch": { "type": "timestamp(s)", "pattern": "%s" },
    });
    let line = RECORD.replace('\n', "");
    let (lines, array) = (format!("{line}\r\n\n{{\"id\":1}}\n"), format!("[\n{RECORD},\n{{\"id\":1}}]"));
    let utf16: Vec<u8> = format!("\u{feff}{array}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let listed = |text: &str| OptionFile::new("v.json", text).to_value();
    let versions = json!({ "1": listed(SCHEMA), "2": listed(r#"{"properties":{"id":{"type":"number"}}}"#) });
    vec![
        Sample::new(json!({}), lines.clone()),
        Sample::new(json!({}), utf16),
        Sample::new(json!({ "duplicate_keys": "keep" }), format!("{RECORD}{RECORD} 1 \"a\"")),
        Sample::new(json!({ "records": "array" }), "[1,[2.5],\"a\"] [null]"),
        Sample::new(json!({ "columns": columns }), lines),
        Sample::new(json!({ "columns": columns, "unknown_fields": "keep" }), RECORD),
        Sample::new(json!({ "columns": { "s": "text" }, "unknown_fields": "ignore" }), array),
        Sample::new(
            json!({ "columns": { "v": "json" }, "single_value": true, "records": "lines" }),
            "[1]\n{}",
        ),
        Sample::new(json!({ "unknown_fields": "keep" }), line.replace("NaN", "0"))
            .with_file("schema", "s.json", SCHEMA),
        Sample::new(json!({ "schemas": versions }), format!("\0\0\0\0\x01{RECORD}")),
    ]
}

cofferdam_fuzz::decoder_target!(cofferdam_json::JsonDecoder, samples());
