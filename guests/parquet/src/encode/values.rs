//! Hands one leaf's values to the `parquet` crate, in their physical type.

use bytes::Bytes;
use cofferdam_sdk::{Column, DataType, Layout, Reject, Rows, TimeUnit};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType as Physical};
use parquet::errors::{ParquetError, Result as ParquetResult};

use super::integers::MILLIS_PER_SECOND;
use super::levels::Levels;
use super::schema::{Leaf, Plan, decimal_bytes};

/// The rows with a count of seconds that overflows as milliseconds.
pub fn unfit_rows(plan: &Plan, rows: &Rows) -> Vec<Reject> {
    let in_seconds = |leaf: &&Leaf| {
        matches!(
            leaf.data_type,
            DataType::Timestamp(TimeUnit::Second) | DataType::LocalTimestamp(TimeUnit::Second)
        )
    };
    let leaves: Vec<&Leaf> = plan.leaves.iter().filter(in_seconds).collect();
    let judge = |row| {
        let overflows = |leaf: &&&Leaf| {
            let column = values_of(leaf, rows);
            let fits =
                |&value: &u32| column.get::<i64>(value as usize).checked_mul(MILLIS_PER_SECOND).is_some();
            !Levels::of(rows, &leaf.path, row..row + 1).values.iter().all(fits)
        };
        let name = &rows.schema.fields[leaves.iter().find(overflows)?.path[0]].name;
        Some(Reject::new(row, "the time is too far from 1970 for Parquet's milliseconds").in_column(name))
    };
    if leaves.is_empty() { Vec::new() } else { (0..rows.len).filter_map(judge).collect() }
}

/// For a dictionary, its values.
fn values_of<'a>(leaf: &Leaf, rows: &'a Rows) -> &'a Column {
    let column =
        leaf.path[1..].iter().fold(&rows.columns[leaf.path[0]], |column, &child| &column.children[child]);
    column.children.first().unwrap_or(column)
}

pub fn has_nan(leaf: &Leaf, rows: &Rows) -> bool {
    let column = values_of(leaf, rows);
    match leaf.data_type {
        DataType::Float32 => (0..column.len).any(|row| column.get::<f32>(row).is_nan()),
        DataType::Float64 => (0..column.len).any(|row| column.get::<f64>(row).is_nan()),
        _ => false,
    }
}

/// Whether a sample says that a dictionary of these numbers would be no shorter than they are. Building one, only to give
/// it up when it is full, costs more than writing them.
pub fn seldom_repeat(leaf: &Leaf, batches: &[Rows]) -> bool {
    const SAMPLE: usize = 4096;
    const PLACES: usize = 64;
    let Layout::Fixed(width @ (4 | 8)) = leaf.data_type.layout() else { return false };
    let total: usize = batches.iter().map(|rows| values_of(leaf, rows).len).sum();
    if total < 2 * SAMPLE {
        return false;
    }
    // Neighbours show runs, and stretches far apart show cycles.
    let (places, mut sample) = (batches.iter().step_by(batches.len().div_ceil(PLACES)), Vec::new());
    let stretch = SAMPLE / places.len();
    for rows in places {
        let values = values_of(leaf, rows).values.chunks_exact(width).take(stretch);
        sample.extend(values.map(|bytes| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))));
    }
    sample.sort_unstable();
    let (repeats, taken) =
        (sample.windows(2).filter(|pair| pair[0] == pair[1]).count() as u64, sample.len() as u64);
    // Among n values drawn from d, about n² / 2d repeat an earlier one. Here d is over half of all.
    taken >= SAMPLE as u64 / 2 && repeats * (total as u64) < taken * taken
}

/// Takes the leaf's buffers out of `rows`, so that they are freed early.
pub fn take(leaf: &Leaf, rows: &mut Rows) -> (Levels, Column) {
    let levels = Levels::of(rows, &leaf.path, 0..rows.len);
    let column = leaf.path[1..]
        .iter()
        .fold(&mut rows.columns[leaf.path[0]], |column, &child| &mut column.children[child]);
    (levels, column.children.pop().unwrap_or_else(|| std::mem::take(column)))
}

/// For a leaf of a fixed width that is not stored as an integer.
pub fn write(leaf: &Leaf, rows: &mut Rows, writer: &mut ColumnWriter<'_>) -> ParquetResult<()> {
    let (ref levels, mut column) = take(leaf, rows);
    match writer {
        ColumnWriter::BoolColumnWriter(writer) => put(writer, levels, |row| column.bool(row)),
        ColumnWriter::FloatColumnWriter(writer) => put(writer, levels, |row| column.get(row)),
        ColumnWriter::DoubleColumnWriter(writer) => put(writer, levels, |row| column.get(row)),
        ColumnWriter::ByteArrayColumnWriter(writer) if leaf.data_type == DataType::FixedBytes(0) => {
            put(writer, levels, |_| Bytes::new().into())
        }
        ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
            let Layout::Fixed(width) = leaf.data_type.layout() else { return Err(mismatch()) };
            let mut stored = width;
            if let DataType::Decimal { precision, .. } = leaf.data_type {
                column.values.chunks_exact_mut(width).for_each(<[u8]>::reverse);
                stored = decimal_bytes(precision);
            }
            let buffer = Bytes::from(column.values);
            put(writer, levels, |row| {
                ByteArray::from(buffer.slice((row + 1) * width - stored..(row + 1) * width)).into()
            })
        }
        _ => Err(mismatch()),
    }
}

fn put<T: Physical>(
    writer: &mut ColumnWriterImpl<'_, T>,
    levels: &Levels,
    value: impl Fn(usize) -> T::T,
) -> ParquetResult<()> {
    let values: Vec<T::T> = levels.values.iter().map(|&row| value(row as usize)).collect();
    let descriptor = writer.get_descriptor();
    let definition = (descriptor.max_def_level() > 0).then_some(&levels.definition[..]);
    let repetition = (descriptor.max_rep_level() > 0).then_some(&levels.repetition[..]);
    writer.write_batch(&values, definition, repetition).map(drop)
}

fn mismatch() -> ParquetError {
    ParquetError::General("a column has another type than was planned".into())
}
