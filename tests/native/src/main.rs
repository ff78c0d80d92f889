//! Does a benchmark's job on one thread, with the connectors' own code and no sandbox. It has the host's libraries and
//! batch sizes, but none of its checks, digests or commits. It writes files through the page cache, which the host bypasses.

mod capabilities;
#[path = "../../../host/src/transport/kafka/in_bulk.rs"]
mod in_bulk;
mod sensors;
mod weblog;

use anyhow::{Result, bail};
use cofferdam_avro::AvroEncoder;
use cofferdam_parquet::ParquetEncoder;
use serde::de::DeserializeOwned;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH_BYTES: usize = 256 << 10;

fn options<T: DeserializeOwned>(value: serde_json::Value) -> Result<T> {
    Ok(serde_json::from_value(value)?)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["avro", input, layout, output] => weblog::to_file::<AvroEncoder>(input, layout, output),
        ["parquet", input, layout, output] => weblog::to_file::<ParquetEncoder>(input, layout, output),
        ["kafka", input, layout, brokers, registry, topic] => {
            weblog::to_kafka(input, layout, brokers, registry, topic)
        }
        ["sensors", brokers, registry, topic, query, server, table, rows] => {
            let (source, sink) = (
                sensors::Source { brokers, registry, topic },
                serde_json::json!({ "url": [server], "table": table }),
            );
            sensors::run(&source, query, options(sink)?, rows.parse()?)
        }
        _ => bail!(
            "usage: native avro|parquet INPUT LAYOUT OUTPUT | kafka INPUT LAYOUT BROKERS REGISTRY TOPIC | \
             sensors BROKERS REGISTRY TOPIC QUERY SERVER TABLE BLOCK_ROWS"
        ),
    }
}
