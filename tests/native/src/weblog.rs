//! A fixed-width file, to a file or to Kafka.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cofferdam_avro::AvroEncoder;
use cofferdam_fixed_width::FixedWidth;
use cofferdam_sdk::{Decoder, Encoder, OptionFile, Payload, Shape, Target};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};
use serde_json::json;

use crate::in_bulk::{self, Plain};
use crate::{BATCH_BYTES, capabilities, options};

/// As many messages as may wait for the broker.
const MAX_QUEUED: i32 = 30_000;
/// The host ends a row group at an eighth of the sink's default `memory`. Larger ones would need fewer dictionaries.
const MAX_GROUP_BYTES: usize = 32 << 20;

fn open(layout: &str) -> Result<(FixedWidth, Shape)> {
    let layout = OptionFile::new(layout, fs::read(layout)?).to_value();
    let decoder = FixedWidth::open(options(json!({ "layout": layout }))?)?;
    let shape = Shape::Rows(decoder.schema().context("a layout settles the schema")?);
    Ok((decoder, shape))
}

fn for_each_batch(
    input: &str,
    decoder: &mut FixedWidth,
    mut take: impl FnMut(Payload) -> Result<()>,
) -> Result<()> {
    let (mut file, mut splitter) = (File::open(input)?, decoder.splitter(BATCH_BYTES)?);
    let mut unsplit = Vec::with_capacity(4 * BATCH_BYTES);
    loop {
        let (seen, mut start) = (unsplit.len(), 0);
        let is_last = (&mut file).take(BATCH_BYTES as u64).read_to_end(&mut unsplit)? == 0;
        for chunk in splitter.split(&unsplit[seen..], is_last)? {
            if chunk.records > 0 {
                let outcome = decoder.decode_chunk(&chunk, &unsplit[start..][..chunk.bytes as usize])?;
                outcome.batches.into_iter().try_for_each(|batch| take(batch.payload))?;
            }
            start += chunk.bytes as usize;
        }
        unsplit.drain(..start);
        if is_last {
            return Ok(());
        }
    }
}

pub fn to_file<E: Encoder>(input: &str, layout: &str, output: &str) -> Result<()> {
    capabilities::install("");
    let ((mut decoder, shape), marker) = (open(layout)?, [7; 16]);
    let mut encoder = E::open(options(json!({ "compression": "snappy" }))?, Target::File)?;
    let (mut plan, mut file) = (encoder.plan(&shape)?.0, File::create(output)?);
    file.write_all(&encoder.file_header(&mut plan, &marker, &[])?)?;
    let Some(group_bytes) = encoder.group_bytes() else {
        let write = |rows| Ok(file.write_all(&encoder.encode_block(&mut plan, &rows, &marker)?.bytes)?);
        for_each_batch(input, &mut decoder, write)?;
        return Ok(file.sync_all()?);
    };
    let (mut group, mut bytes, mut summaries) = (Vec::new(), 0, Vec::new());
    let mut write = |rows| {
        let encoded = encoder.encode_group(&mut plan, rows)?;
        summaries.push(encoded.summary);
        anyhow::Ok(file.write_all(&encoded.block.bytes)?)
    };
    for_each_batch(input, &mut decoder, |rows| {
        bytes += rows.size();
        group.push(rows);
        if bytes >= MAX_GROUP_BYTES.min(group_bytes as usize) {
            bytes = 0;
            write(std::mem::take(&mut group))?;
        }
        Ok(())
    })?;
    if !group.is_empty() {
        write(group)?;
    }
    file.write_all(&encoder.file_footer(&mut plan, &summaries, &[])?.bytes)?;
    Ok(file.sync_all()?)
}

pub fn to_kafka(input: &str, layout: &str, brokers: &str, registry: &str, topic: &str) -> Result<()> {
    capabilities::install(registry);
    let (mut decoder, shape) = open(layout)?;
    let mut encoder =
        AvroEncoder::open(options(json!({ "registry": {} }))?, Target::Values { topic: topic.into() })?;
    let mut plan = encoder.plan(&shape)?.0;
    let settings = [("bootstrap.servers", brokers), ("enable.idempotence", "true"), ("linger.ms", "100")];
    let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let producer: BaseProducer = ClientConfig::from_iter(settings).create()?;
    let metadata = producer.client().fetch_metadata(Some(topic), Duration::from_secs(10))?;
    let mut turns = (0..metadata.topics()[0].partitions().len() as i32).cycle();
    for_each_batch(input, &mut decoder, |rows| {
        let (outcome, partition) =
            (encoder.encode_messages(&mut plan, &rows)?, turns.next().context("no partition")?);
        let values =
            outcome.batches.iter().filter_map(|batch| batch.payload.messages()).flat_map(|all| all.iter());
        let messages = values.map(|value| Plain { key: None, value, tag: 0 });
        let refused = in_bulk::queue(producer.client(), topic, Some(partition), messages);
        ensure!(refused.is_empty(), "librdkafka refuses messages: {refused:?}");
        producer.poll(Duration::ZERO);
        while producer.in_flight_count() > MAX_QUEUED {
            std::thread::sleep(Duration::from_millis(2));
            producer.poll(Duration::ZERO);
        }
        Ok(())
    })?;
    // The crate's own `flush` spins while it waits.
    while producer.in_flight_count() > 0 {
        std::thread::sleep(Duration::from_millis(2));
        producer.poll(Duration::ZERO);
        ensure!(producer.client().fatal_error().is_none(), "the producer has failed");
    }
    Ok(())
}
