//! Avro from Kafka, through SQL, to ClickHouse.

use std::time::Duration;

use anyhow::{Context, Result};
use cofferdam_avro::AvroDecoder;
use cofferdam_clickhouse::ClickHouse;
use cofferdam_sdk::{Decoder, Messages, Recent, Sink, Transform, host};
use cofferdam_sql::Sql;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;

use crate::{BATCH_BYTES, capabilities, options};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Source<'a> {
    pub brokers: &'a str,
    pub registry: &'a str,
    pub topic: &'a str,
}

impl Source<'_> {
    /// To the topic's end.
    fn for_each_batch(&self, mut take: impl FnMut(&Messages) -> Result<()>) -> Result<()> {
        let settings = [
            ("bootstrap.servers", self.brokers),
            ("group.id", "native"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "32768"),
        ];
        let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        let consumer: BaseConsumer = ClientConfig::from_iter(settings).create()?;
        let (metadata, mut starts) =
            (consumer.fetch_metadata(Some(self.topic), PATIENCE)?, TopicPartitionList::new());
        for partition in metadata.topics()[0].partitions() {
            starts.add_partition_offset(self.topic, partition.id(), Offset::Beginning)?;
        }
        consumer.assign(&starts)?;
        let (mut unfinished, mut batch) = (starts.count(), Messages::default());
        while unfinished > 0 {
            match consumer.poll(PATIENCE).context("Kafka is silent")? {
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                message => batch.values.push_bytes(message?.payload().unwrap_or_default()),
            }
            if batch.values.values.len() >= BATCH_BYTES || unfinished == 0 {
                take(&std::mem::take(&mut batch))?;
            }
        }
        Ok(())
    }
}

pub fn run(
    source: &Source,
    query: &str,
    table: <ClickHouse as Sink>::Options,
    block_rows: usize,
) -> Result<()> {
    capabilities::install(source.registry);
    let mut decoder = AvroDecoder::open(options(json!({ "registry": {} }))?)?;
    let (mut sql, mut plans) = (Sql::open(options(query.into())?)?, Recent::default());
    let mut sink = ClickHouse::open(table)?;
    sink.connect()?;
    let begin = |sink: &mut ClickHouse| sink.begin(Vec::new(), format!("{:012x}-native", host::now() / 1000));
    let (mut write, mut rows) = (begin(&mut sink)?, 0);
    source.for_each_batch(|messages| {
        for decoded in decoder.decode(messages)?.batches {
            let (plan, _) = plans.get_or_make(decoded.payload.shape(), |shape| sql.plan(shape))?;
            for batch in sql.apply(plan, decoded.payload)?.batches {
                rows += batch.payload.len();
                sink.push(&mut write, batch.payload)?;
            }
        }
        if rows >= block_rows {
            let next = begin(&mut sink)?;
            sink.finish(std::mem::replace(&mut write, next))?;
            rows = 0;
        }
        Ok(())
    })?;
    Ok(sink.finish(write).map(drop)?)
}
