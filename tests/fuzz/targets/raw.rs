#![no_main]

use cofferdam_fuzz::Sample;
use serde_json::json;

cofferdam_fuzz::decoder_target!(
    cofferdam_raw::RawDecoder,
    vec![Sample::new(json!({}), *b"\0\xff\r\n"), Sample::new(json!({ "column": "body" }), "text")]
);
