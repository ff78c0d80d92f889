#![no_main]

use cofferdam_fuzz::Sample;
use serde_json::json;

// pyarrow wrote these.
const FILES: [&[u8]; 3] = [
    include_bytes!("../samples/dictionaries.parquet"),
    include_bytes!("../samples/deltas.parquet"),
    include_bytes!("../samples/nested.parquet"),
];

cofferdam_fuzz::decoder_target!(
    cofferdam_parquet::ParquetDecoder,
    FILES.map(|file| Sample::new(json!({}), file)).into()
);
