#![no_main]

use cofferdam_fuzz::Sample;
use serde_json::json;

fn samples() -> Vec<Sample> {
    vec![
        Sample::new(json!({}), "\u{feff}Växjö\r\n\nlast"),
        Sample::new(json!({}), *b"\xff\xfea\0\r\0\n\0\n\x01\n\0"),
        Sample::new(json!({ "encoding": "utf-16" }), *b"\xfe\xff\0a\0\n\xd8\x3e\xdd\xab"),
        Sample::new(json!({ "encoding": "utf-16be" }), *b"\0a\0\n\0b"),
        Sample::new(json!({ "encoding": "windows-1252", "column": "line" }), *b"V\xe4xj\xf6\n\x80\n"),
        Sample::new(json!({ "encoding": "shift_jis" }), *b"\x8a\xbf\x8e\x9a\n"),
        Sample::new(json!({ "encoding": "iso-2022-jp" }), *b"\x1b$B4A\x1b(B\n"),
    ]
}

cofferdam_fuzz::decoder_target!(cofferdam_text::TextDecoder, samples());
