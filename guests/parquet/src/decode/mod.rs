//! Parquet files to rows, a few hundred at a time, so that a row group of any size fits in memory.

mod assemble;
mod input;
mod leaf;
mod pages;
mod schema;
mod soundness;
mod thrift;

use std::sync::Arc;

use cofferdam_sdk::{
    Batch, Decoder, Description, Error, IndexedFile, Messages, Outcome, Payload, Piece, Reject, Result, Rows,
    Schema, host,
};
pub(crate) use leaf::big_endian;
use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::serialized_reader::SerializedPageReader;

use self::input::Input;
use self::pages::Pages;
use self::schema::Node;
use crate::{MAGIC, SUMMARY, recovered};

/// A dictionary lets a few bytes stand for any amount of rows, so their size is learnt from the first.
const FIRST_PIECE_ROWS: usize = 16;
const MAX_PIECE_ROWS: usize = 1 << 16;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ParquetDecoder {
    /// The unit in which the `INT96` timestamps of Spark, Hive and Impala are given. A value that does not
    /// fit it exactly is a bad record. The default is `micros`.
    #[serde(default)]
    int96: Int96Unit,
}

#[derive(Clone, Copy, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Int96Unit {
    #[default]
    Micros,
    Nanos,
}

impl Decoder for ParquetDecoder {
    type Options = Self;

    fn describe() -> Description {
        Description::new("parquet", env!("CARGO_PKG_VERSION"), SUMMARY).indexed()
    }

    fn open(options: Self) -> Result<Self> {
        Ok(options)
    }

    fn decode(&mut self, _: &Messages) -> Result<Outcome> {
        Err(Error::fatal(
            "Parquet is a format of files, not of messages; use a file source without `framing`",
        ))
    }

    fn open_file(&self, size: u64, first: u64, piece_bytes: usize) -> Result<Box<dyn IndexedFile>> {
        check_ends(size)?;
        let input = Arc::new(Input { size });
        let metadata = read_footer(size)?;
        let nodes = schema::read(metadata.file_metadata().schema(), self.int96)?;
        let schema = Schema::new(nodes.iter().map(|node| node.field.clone()).collect());
        schema.check().map_err(|why| Error::fatal(format!("the file's schema cannot be used: {why}")))?;
        let mut counts = metadata.row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
        let records = counts.try_fold(0_u64, |sum, count| sum.checked_add(count?));
        let records = records.filter(|&sum| sum == metadata.file_metadata().num_rows() as u64);
        let mut file = File {
            records: records
                .ok_or_else(|| inconsistent("the row groups do not add up to its count of rows"))?,
            input,
            metadata,
            nodes,
            schema: Arc::new(schema),
            next_group: 0,
            columns: Vec::new(),
            left_in_group: 0,
            piece_bytes,
            piece_rows: FIRST_PIECE_ROWS.min(piece_bytes.max(1)),
        };
        file.pass_over(first).map_err(damaged)?;
        Ok(Box::new(file))
    }
}

fn check_ends(size: u64) -> Result<()> {
    let magic_at = |offset| host::read_input(offset, MAGIC.len() as u32);
    let (first, last) = if size < 4 { Default::default() } else { (magic_at(0)?, magic_at(size - 4)?) };
    let fault = match (&first[..], &last[..]) {
        (MAGIC, MAGIC) => return Ok(()),
        (_, b"PARE") => "the file is encrypted, which is not supported",
        (MAGIC, _) => "the file has no footer: it is cut short, or still being written",
        (b"Obj\x01", _) => "this is an Avro file, not Parquet; use `decode: avro`",
        _ => "this is not a Parquet file: it does not begin with PAR1",
    };
    Err(Error::bad_record(fault))
}

fn read_footer(size: u64) -> Result<ParquetMetaData> {
    let end = size.checked_sub(8).ok_or_else(|| inconsistent("it is too short to have a footer"))?;
    let length = host::read_input(end, 4)?.try_into().map_or(0, u32::from_le_bytes);
    let start =
        end.checked_sub(length.into()).ok_or_else(|| inconsistent("its footer is longer than it is"))?;
    let footer = host::read_input(start, length)?;
    thrift::check(&footer[..]).map_err(damaged)?;
    // Nothing here uses statistics, and the crate panics on some.
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options)).map_err(damaged)
}

struct File {
    input: Arc<Input>,
    metadata: ParquetMetaData,
    nodes: Vec<Node>,
    schema: Arc<Schema>,
    records: u64,
    next_group: usize,
    /// Of the group before `next_group`.
    columns: Vec<ColumnReader>,
    left_in_group: u64,
    piece_bytes: usize,
    piece_rows: usize,
}

impl File {
    fn pass_over(&mut self, mut rows: u64) -> ParquetResult<()> {
        while let Some(group) = self.metadata.row_groups().get(self.next_group).filter(|_| rows > 0) {
            let Some(rest) = rows.checked_sub(group.num_rows() as u64) else { return self.open_group(rows) };
            (rows, self.next_group) = (rest, self.next_group + 1);
        }
        Ok(())
    }

    /// Leaves out its rows before `first`.
    fn open_group(&mut self, first: u64) -> ParquetResult<()> {
        let group = self.metadata.row_groups().get(self.next_group);
        let group = group.ok_or_else(|| ParquetError::EOF("there are no more row groups".into()))?;
        (self.next_group, self.left_in_group) = (self.next_group + 1, group.num_rows() as u64 - first);
        self.columns.clear();
        for chunk in group.columns().iter().filter(|_| group.num_rows() > 0) {
            // Some versions of parquet-mr write 0 for a column without a dictionary.
            let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset != 0);
            let start = dictionary.unwrap_or(chunk.data_page_offset());
            if chunk.file_path().is_some_and(|path| !path.is_empty())
                || start < 0
                || chunk.compressed_size() < 0
            {
                return Err(ParquetError::General(format!(
                    "column {} does not lie in this file",
                    chunk.column_path()
                )));
            }
            let plain = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
            let plain = plain.set_dictionary_page_offset(dictionary).build()?;
            let pages =
                SerializedPageReader::new(self.input.clone(), &plain, group.num_rows() as usize, None)?;
            let mut pages = Pages::new(pages, chunk.compression(), chunk.column_descr_ptr());
            let within_page = pages.pass_over(first as usize)?;
            let mut reader = get_column_reader(chunk.column_descr_ptr(), Box::new(pages));
            leaf::skip(&mut reader, within_page)?;
            self.columns.push(reader);
        }
        Ok(())
    }
}

impl IndexedFile for File {
    fn records(&self) -> u64 {
        self.records
    }

    fn read_piece(&mut self) -> Result<Piece> {
        while self.left_in_group == 0 {
            self.open_group(0).map_err(damaged)?;
        }
        let len = self.left_in_group.min(self.piece_rows as u64) as usize;
        self.left_in_group -= len as u64;
        let (mut readers, mut columns, mut rejects) = (self.columns.iter_mut(), Vec::new(), Vec::new());
        for node in &self.nodes {
            let assembled = assemble::column(node, &mut readers, len)?;
            rejects.extend(assembled.rejects.into_iter().map(|reject| reject.in_column(&node.field.name)));
            columns.push(assembled.column);
        }
        let payload = Payload::Rows(Rows { schema: self.schema.clone(), len, columns });
        let fitting = self.piece_bytes as u64 * len as u64 / payload.size().max(1) as u64;
        self.piece_rows = fitting.clamp(1, (8 * self.piece_rows).min(MAX_PIECE_ROWS) as u64) as usize;
        Ok(Piece { records: len as u32, outcome: without_bad_rows(Batch::one_to_one(payload), rejects) })
    }
}

/// A file can hold what its own types forbid, such as text that is not UTF-8.
fn without_bad_rows(batch: Batch, mut rejects: Vec<Reject>) -> Outcome {
    if batch.payload.check().is_err() {
        let judge = |&row: &u32| Some(Reject::new(row as usize, batch.payload.take(&[row]).check().err()?));
        rejects.extend(batch.origins.iter().filter_map(judge));
    } else if rejects.is_empty() {
        return batch.into();
    }
    rejects.sort_by_key(|reject| reject.index);
    rejects.dedup_by_key(|reject| reject.index);
    let good = batch.take(&Reject::survivors(&rejects, batch.origins.len()));
    Outcome { rejects, ..good.into() }
}

fn damaged(error: ParquetError) -> Error {
    recovered(error, |why| inconsistent(&why))
}

fn inconsistent(why: &str) -> Error {
    Error::bad_record(format!("the Parquet file is damaged: {why}"))
}
