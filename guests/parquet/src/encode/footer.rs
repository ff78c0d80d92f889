//! A file's metadata. A group's summary is the footer of a file that holds only that group, at offset 0.

use cofferdam_sdk::{DataType, Footer, Statistics, TimeUnit};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader,
    ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::statistics::Statistics as Stored;

use super::schema::Plan;
use crate::MAGIC;

/// Readers choose their workarounds by this, and trust the statistics of a form that they can parse.
const CREATED_BY: &str = concat!("cofferdam version ", env!("CARGO_PKG_VERSION"), " (build parquet-rs)");

pub fn write(
    plan: &Plan,
    groups: Vec<RowGroupMetaData>,
    metadata: &[(String, String)],
) -> ParquetResult<Vec<u8>> {
    let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
    let pairs: Vec<_> =
        metadata.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
    let pairs = Some(pairs).filter(|pairs| !pairs.is_empty());
    let file = FileMetaData::new(1, rows, Some(CREATED_BY.into()), pairs, plan.descriptor.clone(), None);
    let mut bytes = Vec::new();
    ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish()?;
    Ok(bytes)
}

pub fn of_file(plan: &Plan, summaries: &[Vec<u8>], metadata: &[(String, String)]) -> ParquetResult<Footer> {
    let (mut groups, mut offset) = (Vec::new(), MAGIC.len() as i64);
    for summary in summaries {
        for group in ParquetMetaDataReader::decode_metadata(summary)?.into_builder().take_row_groups() {
            let (size, mut group) = (group.compressed_size(), group.into_builder());
            let moved = group.take_columns().into_iter().map(|column| {
                let (data, dictionary) = (column.data_page_offset(), column.dictionary_page_offset());
                let column = column.into_builder().set_data_page_offset(data + offset);
                column.set_dictionary_page_offset(dictionary.map(|page| page + offset)).build()
            });
            group = group.set_column_metadata(moved.collect::<ParquetResult<_>>()?).set_file_offset(offset);
            if let Ok(ordinal) = groups.len().try_into() {
                group = group.set_ordinal(ordinal);
            }
            groups.push(group.build()?);
            offset += size;
        }
    }
    let columns = (0..plan.leaves.len()).filter_map(|index| statistics(plan, index, &groups)).collect();
    Ok(Footer { bytes: write(plan, groups, metadata)?, columns })
}

fn statistics(plan: &Plan, index: usize, groups: &[RowGroupMetaData]) -> Option<Statistics> {
    let descriptor = plan.descriptor.column(index);
    let info = descriptor.self_type().get_basic_info();
    if !info.has_id() || descriptor.max_rep_level() > 0 {
        return None;
    }
    let chunks = || groups.iter().map(|group| group.column(index));
    let nulls = |chunk: &ColumnChunkMetaData| chunk.statistics()?.null_count_opt();
    let with_values = chunks().filter(|chunk| nulls(chunk) != Some(chunk.num_values() as u64));
    let bounds: Option<Vec<_>> =
        with_values.map(|chunk| bounds(chunk.statistics()?, plan.leaves[index].data_type)).collect();
    let widest = |(lower, upper): (Bound, Bound), (low, high): (Bound, Bound)| {
        (if low < lower { low } else { lower }, if high > upper { high } else { upper })
    };
    Some(Statistics {
        id: info.id(),
        bytes: chunks().map(|chunk| chunk.compressed_size() as u64).sum(),
        nulls: chunks().map(nulls).sum(),
        bounds: bounds
            .and_then(|all| all.into_iter().reduce(widest))
            .map(|(lower, upper)| (lower.bytes(), upper.bytes())),
    })
}

#[derive(PartialEq, PartialOrd)]
enum Bound {
    Integer(i128),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
}

impl Bound {
    fn bytes(self) -> Vec<u8> {
        match self {
            Self::Integer(value) => value.to_le_bytes().into(),
            Self::Float(value) => value.to_le_bytes().into(),
            Self::Double(value) => value.to_le_bytes().into(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

fn bounds(stored: &Stored, data_type: DataType) -> Option<(Bound, Bound)> {
    let bound = |bytes: &[u8]| {
        Some(match (data_type, stored) {
            (DataType::Time(unit) | DataType::Timestamp(unit) | DataType::LocalTimestamp(unit), _)
                if unit == TimeUnit::Second =>
            {
                return None;
            }
            (DataType::Uint32, _) => Bound::Integer(u32::from_le_bytes(bytes.try_into().ok()?).into()),
            (DataType::Uint64, _) => Bound::Integer(u64::from_le_bytes(bytes.try_into().ok()?).into()),
            (_, Stored::Int32(_)) => Bound::Integer(i32::from_le_bytes(bytes.try_into().ok()?).into()),
            (_, Stored::Int64(_)) => Bound::Integer(i64::from_le_bytes(bytes.try_into().ok()?).into()),
            (DataType::Decimal { .. }, _) => {
                Bound::Integer(crate::decode::big_endian(bytes)?.try_into().ok()?)
            }
            (_, Stored::Float(_)) => Bound::Float(f32::from_le_bytes(bytes.try_into().ok()?)),
            (_, Stored::Double(_)) => Bound::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
            _ => Bound::Bytes(bytes.to_vec()),
        })
    };
    bound(stored.min_bytes_opt()?).zip(bound(stored.max_bytes_opt()?))
}
