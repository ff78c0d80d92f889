//! Rows to row groups. Each group is encoded as if it began the file, and the footer moves it to its place.

mod chunk;
mod dictionary;
mod footer;
mod hybrid;
mod integers;
mod levels;
mod schema;
mod strings;
mod values;

use std::sync::Arc;

use cofferdam_sdk::{
    Block, DataType, Description, Encoder, Error, Footer, Group, Kind, Outcome, Payload, Planned, Reject,
    Result, Rows, Shape, Target,
};
use parquet::basic::{Compression, Type as Physical};
use parquet::column::page::PageWriter;
use parquet::column::writer::get_column_writer;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use self::chunk::{ChunkWriter, Values};
use self::integers::Integers;
use self::schema::{Leaf, Plan};
use self::strings::Strings;
use crate::codec::Packing;
use crate::{MAGIC, SUMMARY, recovered};

const GROUP_BYTES: u32 = 64 << 20;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The codec of each page. `lz4` is Parquet's `LZ4_RAW`. The default is `snappy`.
    #[serde(default)]
    compression: Codec,
}

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Codec {
    None,
    #[default]
    Snappy,
    Zstd,
    Gzip,
    Lz4,
}

pub struct ParquetEncoder {
    compression: Compression,
    properties: Arc<WriterProperties>,
    without_dictionary: Arc<WriterProperties>,
}

impl Encoder for ParquetEncoder {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        Description::new("parquet", env!("CARGO_PKG_VERSION"), SUMMARY).produces(&[Kind::Raw])
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        if target != Target::File {
            return Err(no_messages());
        }
        let compression = match options.compression {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Zstd => Compression::ZSTD(Default::default()),
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Lz4 => Compression::LZ4_RAW,
        };
        let properties = WriterProperties::builder()
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let without_dictionary = Arc::new(properties.clone().set_dictionary_enabled(false).build());
        Ok(Self { compression, properties: Arc::new(properties.build()), without_dictionary })
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        Ok((Plan::new(schema)?, Planned { output: Shape::Raw, reader_options: Some(serde_json::json!({})) }))
    }

    fn encode_messages(&mut self, _: &mut Plan, _: &Payload) -> Result<Outcome> {
        Err(no_messages())
    }

    fn file_header(&mut self, _: &mut Plan, _: &[u8; 16], _: &[(String, String)]) -> Result<Vec<u8>> {
        Ok(MAGIC.to_vec())
    }

    fn group_bytes(&self) -> Option<u32> {
        Some(GROUP_BYTES)
    }

    fn encode_group(&mut self, plan: &mut Plan, inputs: Vec<Payload>) -> Result<Group> {
        let (mut batches, mut rejects, mut seen) = (Vec::new(), Vec::new(), 0);
        for input in inputs {
            let Payload::Rows(rows) = input else { return Err(not_rows()) };
            let (unfit, count) = (values::unfit_rows(plan, &rows), rows.len);
            batches.push(if unfit.is_empty() { rows } else { rows.take(&Reject::survivors(&unfit, count)) });
            rejects.extend(unfit.into_iter().map(|reject| Reject { index: reject.index + seen, ..reject }));
            seen += count as u32;
        }
        let records = seen - rejects.len() as u32;
        let (bytes, summary) = self.row_group(plan, &mut batches, records).map_err(failed)?;
        Ok(Group { block: Block { bytes, records, rejects }, summary })
    }

    fn file_footer(
        &mut self,
        plan: &mut Plan,
        summaries: &[Vec<u8>],
        metadata: &[(String, String)],
    ) -> Result<Footer> {
        footer::of_file(plan, summaries, metadata).map_err(failed)
    }
}

impl ParquetEncoder {
    /// Its bytes and its summary. One column at a time, so that only one dictionary is in the cache.
    fn row_group(
        &self,
        plan: &Plan,
        batches: &mut [Rows],
        records: u32,
    ) -> ParquetResult<(Vec<u8>, Vec<u8>)> {
        let (mut out, mut columns) = (TrackedWrite::new(Vec::new()), Vec::new());
        for (leaf, descriptor) in plan.leaves.iter().zip(plan.descriptor.columns()) {
            columns.push(self.column_chunk(leaf, descriptor.clone(), batches, &mut out)?);
        }
        let group = RowGroupMetaData::builder(plan.descriptor.clone())
            .set_num_rows(records.into())
            .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(columns);
        Ok((out.into_inner()?, footer::write(plan, vec![group.build()?], &[])?))
    }

    fn column_chunk(
        &self,
        leaf: &Leaf,
        descriptor: ColumnDescPtr,
        batches: &mut [Rows],
        out: &mut TrackedWrite<Vec<u8>>,
    ) -> ParquetResult<ColumnChunkMetaData> {
        let pages = Packing { pages: SerializedPageWriter::new(out), compression: self.compression };
        if matches!(leaf.data_type, DataType::Text | DataType::Json | DataType::Bytes) {
            let writer = ChunkWriter::new(descriptor, Strings::new(self.properties.clone()), pages, true);
            return self.own_chunk(writer, leaf, batches);
        }
        let with_dictionary = !values::seldom_repeat(leaf, batches);
        if let physical @ (Physical::INT32 | Physical::INT64) = descriptor.physical_type() {
            let integers = Integers::new(leaf.data_type, physical);
            return self.own_chunk(
                ChunkWriter::new(descriptor, integers, pages, with_dictionary),
                leaf,
                batches,
            );
        }
        let properties = if with_dictionary { &self.properties } else { &self.without_dictionary };
        let mut writer = get_column_writer(descriptor, properties.clone(), Box::new(pages));
        let has_nan = batches.iter().any(|rows| values::has_nan(leaf, rows));
        for rows in batches {
            values::write(leaf, rows, &mut writer)?;
        }
        let written = writer.close()?.metadata;
        let nulls = written.statistics().and_then(Statistics::null_count_opt);
        let chunk = written.into_builder().set_compression(self.compression);
        // Bounds leave NaN out, and readers would skip it, or delete it along with the values within them.
        match (has_nan, leaf.data_type) {
            (false, _) => chunk,
            (true, DataType::Float32) => {
                chunk.set_statistics(Statistics::float(None, None, None, nulls, false))
            }
            (true, _) => chunk.set_statistics(Statistics::double(None, None, None, nulls, false)),
        }
        .build()
    }

    fn own_chunk(
        &self,
        mut writer: ChunkWriter<impl Values, impl PageWriter>,
        leaf: &Leaf,
        batches: &mut [Rows],
    ) -> ParquetResult<ColumnChunkMetaData> {
        for rows in batches {
            let (levels, column) = values::take(leaf, rows);
            writer.write(&column, &levels)?;
        }
        writer.close()?.into_builder().set_compression(self.compression).build()
    }
}

fn failed(error: ParquetError) -> Error {
    recovered(error, |why| Error::fatal(format!("cannot write Parquet: {why}")))
}

fn no_messages() -> Error {
    Error::fatal("Parquet is a format of files, not of messages; use the sink `object_store`")
}

fn not_rows() -> Error {
    Error::fatal("the parquet encoder takes rows")
}
