//! The values of a column chunk that Parquet stores as `INT32` or `INT64`.

use cofferdam_sdk::{Column, DataType, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::errors::Result as ParquetResult;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{DictionaryPage, Values};
use super::dictionary::{Dictionary, Entries, Key};

pub const MILLIS_PER_SECOND: i64 = 1000;

pub struct Integers {
    data_type: DataType,
    is_narrow: bool,
    dictionary: Dictionary<1>,
    /// Of the present stretch.
    numbers: Vec<Key<1>>,
    /// As [`Self::order`] gives them. They are crossed until there is a value.
    bounds: (i64, i64),
}

impl Integers {
    pub fn new(data_type: DataType, physical: Physical) -> Self {
        let (is_narrow, bounds) = (physical == Physical::INT32, (i64::MAX, i64::MIN));
        Self { data_type, is_narrow, dictionary: Dictionary::default(), numbers: Vec::new(), bounds }
    }

    /// The bit to flip, so that the numbers compare as signed ones.
    fn order(&self) -> i64 {
        if self.data_type == DataType::Uint64 { i64::MIN } else { 0 }
    }

    fn read(&mut self, column: &Column, rows: &[u32]) {
        match self.data_type {
            DataType::Int8 => self.fill(rows, |row| column.get::<i8>(row).into()),
            DataType::Int16 => self.fill(rows, |row| column.get::<i16>(row).into()),
            DataType::Int32 | DataType::Date => self.fill(rows, |row| column.get::<i32>(row).into()),
            DataType::Uint8 => self.fill(rows, |row| column.get::<u8>(row).into()),
            DataType::Uint16 => self.fill(rows, |row| column.get::<u16>(row).into()),
            DataType::Uint32 => self.fill(rows, |row| column.get::<u32>(row).into()),
            DataType::Decimal { .. } => self.fill(rows, |row| column.get::<i128>(row) as i64),
            DataType::Time(TimeUnit::Second)
            | DataType::Timestamp(TimeUnit::Second)
            | DataType::LocalTimestamp(TimeUnit::Second) => {
                self.fill(rows, |row| column.get::<i64>(row) * MILLIS_PER_SECOND)
            }
            _ => self.fill(rows, |row| column.get(row)),
        }
    }

    #[inline(never)]
    fn fill(&mut self, rows: &[u32], number: impl Fn(usize) -> i64) {
        let (order, (mut least, mut greatest)) = (self.order(), self.bounds);
        self.numbers.clear();
        self.numbers.extend(rows.iter().map(|&row| {
            let number = number(row as usize);
            (least, greatest) = (least.min(number ^ order), greatest.max(number ^ order));
            [number as u64]
        }));
        self.bounds = (least, greatest);
    }
}

impl Values for Integers {
    fn index(&mut self, column: &Column, rows: &[u32], page: &mut DictionaryPage, indexes: &mut Vec<u32>) {
        self.read(column, rows);
        let Self { dictionary, numbers, is_narrow, .. } = self;
        dictionary.index(numbers, &mut Stretch { numbers, is_narrow: *is_narrow, page }, indexes);
    }

    fn put_plain(&mut self, column: &Column, rows: &[u32], page: &mut Vec<u8>) {
        self.read(column, rows);
        self.numbers.iter().for_each(|&[number]| put(number, self.is_narrow, page));
    }

    fn statistics(self, descriptor: &ColumnDescPtr, nulls: u64) -> ParquetResult<Statistics> {
        fn stored<T>(bounds: [Option<T>; 2], nulls: u64, is_signed: bool) -> ValueStatistics<T> {
            let [least, greatest] = bounds;
            // Old readers know only the fields that compare as signed.
            ValueStatistics::new(least, greatest, None, Some(nulls), false)
                .with_backwards_compatible_min_max(is_signed)
        }
        let ((least, greatest), is_signed) = (self.bounds, descriptor.sort_order().is_signed());
        let bounds = [least, greatest].map(|bound| (least <= greatest).then_some(bound ^ self.order()));
        Ok(if self.is_narrow {
            stored(bounds.map(|bound| bound.map(|wide| wide as i32)), nulls, is_signed).into()
        } else {
            stored(bounds, nulls, is_signed).into()
        })
    }
}

struct Stretch<'a> {
    numbers: &'a [Key<1>],
    is_narrow: bool,
    page: &'a mut DictionaryPage,
}

impl Entries for Stretch<'_> {
    /// A number is its own key.
    fn is(&self, _: usize, _: u32) -> bool {
        true
    }

    fn add(&mut self, place: usize) {
        put(self.numbers[place][0], self.is_narrow, &mut self.page.bytes);
        self.page.count += 1;
    }
}

#[inline(always)]
fn put(number: u64, is_narrow: bool, page: &mut Vec<u8>) {
    if is_narrow {
        page.extend_from_slice(&(number as u32).to_le_bytes());
    } else {
        page.extend_from_slice(&number.to_le_bytes());
    }
}
