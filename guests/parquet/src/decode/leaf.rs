//! Reads the next rows of one stored column, and turns its physical values into a leaf's.

use cofferdam_sdk::{Column, DataType, I256, Native, Reject, Result};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{DataType as Physical, Int96};
use parquet::errors::{ParquetError, Result as ParquetResult};

use super::assemble::{Assembled, Levels};
use super::schema::Node;
use super::{damaged, inconsistent};

/// Why a value cannot be held.
type Pushed = Result<(), &'static str>;

const SKIPPED_AT_ONCE: usize = 256;
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// By reading them: the crate cannot skip within some pages that other writers make.
pub fn skip(reader: &mut ColumnReader, rows: usize) -> ParquetResult<()> {
    fn discard<T: Physical>(reader: &mut ColumnReaderImpl<T>, mut rows: usize) -> ParquetResult<()> {
        while rows > 0 {
            let (mut levels, mut values) = (Levels::default(), Vec::new());
            let (definition, repetition) = (Some(&mut levels.definition), Some(&mut levels.repetition));
            match reader.read_records(rows.min(SKIPPED_AT_ONCE), definition, repetition, &mut values)?.0 {
                0 => return Err(ParquetError::EOF("a column ends before its row group".into())),
                read => rows = rows.saturating_sub(read),
            }
        }
        Ok(())
    }
    match reader {
        ColumnReader::BoolColumnReader(reader) => discard(reader, rows),
        ColumnReader::Int32ColumnReader(reader) => discard(reader, rows),
        ColumnReader::Int64ColumnReader(reader) => discard(reader, rows),
        ColumnReader::Int96ColumnReader(reader) => discard(reader, rows),
        ColumnReader::FloatColumnReader(reader) => discard(reader, rows),
        ColumnReader::DoubleColumnReader(reader) => discard(reader, rows),
        ColumnReader::ByteArrayColumnReader(reader) => discard(reader, rows),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => discard(reader, rows),
    }
}

pub fn read(node: &Node, reader: &mut ColumnReader, rows: usize) -> Result<Assembled> {
    let (leaf, data_type) = (Leaf { node, rows }, node.field.data_type);
    match reader {
        ColumnReader::BoolColumnReader(reader) => leaf.fill(reader, |column, &value| {
            column.push_bool(value);
            Ok(())
        }),
        ColumnReader::Int32ColumnReader(reader) => match data_type {
            DataType::Int32 | DataType::Uint32 | DataType::Date => leaf.fill(reader, copy),
            _ => leaf.fill(reader, |column, &value| push_integer(column, data_type, value.into())),
        },
        ColumnReader::Int64ColumnReader(reader) => match data_type {
            DataType::Decimal { .. } => {
                leaf.fill(reader, |column, &value| push_integer(column, data_type, value))
            }
            _ => leaf.fill(reader, copy),
        },
        ColumnReader::Int96ColumnReader(reader) => {
            leaf.fill(reader, |column, value| push_int96(column, data_type, value))
        }
        ColumnReader::FloatColumnReader(reader) => leaf.fill(reader, copy),
        ColumnReader::DoubleColumnReader(reader) => leaf.fill(reader, copy),
        ColumnReader::ByteArrayColumnReader(reader) => {
            leaf.fill(reader, |column, value| push_bytes(column, data_type, value.data()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            leaf.fill(reader, |column, value| push_bytes(column, data_type, value.data()))
        }
    }
}

#[derive(Clone, Copy)]
struct Leaf<'a> {
    node: &'a Node,
    rows: usize,
}

impl Leaf<'_> {
    fn fill<T: Physical>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        push: impl Fn(&mut Column, &T::T) -> Pushed,
    ) -> Result<Assembled> {
        let Self { node: Node { field, depth, .. }, rows } = self;
        let (mut levels, mut values) = (Levels::default(), Vec::new());
        let read = reader.read_records(
            rows,
            Some(&mut levels.definition),
            Some(&mut levels.repetition),
            &mut values,
        );
        let (records, _, count) = read.map_err(damaged)?;
        if records != rows {
            return Err(inconsistent(&format!("the column `{}` ends before its row group", field.name)));
        }
        levels.definition.resize(count, 0);
        levels.repetition.resize(count, 0);
        let (mut column, mut rejects, mut values) =
            (Column::with_capacity(field, count), Vec::new(), values.iter());
        let mut begun = 0;
        for (definition, repetition) in levels.iter() {
            begun += usize::from(repetition == 0);
            if definition < depth.present {
                continue;
            }
            let value = if definition == depth.defined && field.data_type != DataType::Null {
                values.next()
            } else {
                None
            };
            match value.map(|value| push(&mut column, value)) {
                Some(Ok(())) => continue,
                Some(Err(why)) => rejects.push(Reject::new(begun.saturating_sub(1), why)),
                None if definition > depth.defined => {
                    return Err(inconsistent("a level is higher than its schema allows"));
                }
                None => {}
            }
            column.push_null(field);
        }
        Ok(Assembled::new(field, column, levels, rejects))
    }
}

fn copy<T: Native>(column: &mut Column, value: &T) -> Pushed {
    column.push(*value);
    Ok(())
}

fn push_integer(column: &mut Column, data_type: DataType, value: i64) -> Pushed {
    fn narrow<T: Native + TryFrom<i64>>(column: &mut Column, value: i64) -> Pushed {
        copy(column, &T::try_from(value).map_err(|_| "the number lies outside its column's own type")?)
    }
    match data_type {
        DataType::Int8 => narrow::<i8>(column, value),
        DataType::Int16 => narrow::<i16>(column, value),
        DataType::Uint8 => narrow::<u8>(column, value),
        DataType::Uint16 => narrow::<u16>(column, value),
        DataType::Decimal { .. } => narrow::<i128>(column, value),
        _ => copy(column, &value),
    }
}

fn push_int96(column: &mut Column, data_type: DataType, value: &Int96) -> Pushed {
    let (&[low, high, day], DataType::Timestamp(unit)) = (value.data(), data_type) else {
        return Err("this is no timestamp");
    };
    let in_day = (u64::from(high) << 32 | u64::from(low)) as i64;
    let nanos =
        (i128::from(day as i32) - JULIAN_DAY_OF_1970) * 86_400 * NANOS_PER_SECOND + i128::from(in_day);
    let per_unit = NANOS_PER_SECOND / i128::from(unit.per_second());
    if nanos % per_unit != 0 {
        return Err("the time has nanoseconds; to keep them, set `int96: nanos`");
    }
    copy(
        column,
        &i64::try_from(nanos / per_unit)
            .map_err(|_| "the time is too far from 1970 for the unit in `int96`")?,
    )
}

fn push_bytes(column: &mut Column, data_type: DataType, bytes: &[u8]) -> Pushed {
    const TOO_LONG: &str = "the decimal has more digits than its precision";
    match (data_type, bytes) {
        (DataType::Decimal { .. }, []) => return Err("the decimal has no bytes"),
        (DataType::Decimal { precision: ..=38, .. }, _) => {
            column.push(big_endian(bytes).and_then(|value| i128::try_from(value).ok()).ok_or(TOO_LONG)?);
        }
        (DataType::Decimal { .. }, _) => column.push(big_endian(bytes).ok_or(TOO_LONG)?),
        (DataType::Float32, &[low, high]) => column.push(half::f16::from_le_bytes([low, high]).to_f32()),
        (DataType::Uuid | DataType::FixedBytes(_), _) => column.push_fixed(bytes),
        _ => column.push_bytes(bytes),
    }
    Ok(())
}

/// Two's complement, of any length that fits.
pub fn big_endian(bytes: &[u8]) -> Option<I256> {
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { 0xff } else { 0 };
    let (excess, digits) = bytes.split_at(bytes.len().saturating_sub(32));
    let mut extended = [sign; 32];
    extended[32 - digits.len()..].copy_from_slice(digits);
    (excess.iter().all(|&byte| byte == sign) && (extended[0] ^ sign) < 0x80)
        .then(|| I256::from_be_bytes(extended))
}
