//! The values of a column chunk of text or bytes.

use cofferdam_sdk::Column;
use parquet::column::writer::{get_column_writer, get_typed_column_writer};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{DictionaryPage, Values, put_counted};
use super::dictionary::{Dictionary, Entries, Key, mix};

const WORD: usize = 8;
const WORDS: usize = 4;
/// A shorter value is its own key, with its length in the last byte.
const LONG: usize = WORDS * WORD;

/// For each length, the bits that such a value takes up.
static MASKS: [Key<WORDS>; LONG] = {
    let (mut masks, mut length) = ([[0; WORDS]; LONG], 1);
    while length < LONG {
        masks[length] = masks[length - 1];
        masks[length][(length - 1) / WORD] |= 0xff << ((length - 1) % WORD * 8);
        length += 1;
    }
    masks
};

pub struct Strings {
    properties: WriterPropertiesPtr,
    dictionary: Dictionary<WORDS>,
    keys: Vec<Key<WORDS>>,
    /// Where each entry begins in the dictionary's page, and where the last ends.
    starts: Vec<u32>,
    bounds: Option<(Vec<u8>, Vec<u8>)>,
}

impl Strings {
    pub fn new(properties: WriterPropertiesPtr) -> Self {
        Self {
            properties,
            dictionary: Dictionary::default(),
            keys: Vec::new(),
            starts: vec![0],
            bounds: None,
        }
    }
}

impl Values for Strings {
    fn index(&mut self, column: &Column, rows: &[u32], page: &mut DictionaryPage, indexes: &mut Vec<u32>) {
        let Self { dictionary, keys, starts, bounds, .. } = self;
        keys.resize(rows.len(), Key::default());
        fill_keys(column, rows, keys);
        dictionary.index(keys, &mut Stretch { column, rows, keys, page, starts, bounds }, indexes);
    }

    fn put_plain(&mut self, column: &Column, rows: &[u32], page: &mut Vec<u8>) {
        for value in rows.iter().map(|&row| column.bytes(row as usize)) {
            put_counted(value, page);
            widen(&mut self.bounds, value);
        }
    }

    /// The crate knows how to shorten long bounds, so it writes the two as a column of their own, to nowhere.
    fn statistics(self, descriptor: &ColumnDescPtr, nulls: u64) -> ParquetResult<Statistics> {
        let (nulls, mut nowhere) = (Some(nulls), TrackedWrite::new(std::io::sink()));
        let unbounded = Statistics::byte_array(None, None, None, nulls, false);
        let Some((least, greatest)) = self.bounds else { return Ok(unbounded) };
        let pages = Box::new(SerializedPageWriter::new(&mut nowhere));
        let mut writer = get_typed_column_writer::<ByteArrayType>(get_column_writer(
            descriptor.clone(),
            self.properties,
            pages,
        ));
        let values = [least, greatest].map(ByteArray::from);
        writer.write_batch(&values, Some(&[descriptor.max_def_level(); 2]), Some(&[0; 2]))?;
        let written = writer.close()?.metadata;
        let Some(Statistics::ByteArray(short)) = written.statistics() else { return Ok(unbounded) };
        let counted =
            ValueStatistics::new(short.min_opt().cloned(), short.max_opt().cloned(), None, nulls, false);
        Ok(counted.with_min_is_exact(short.min_is_exact()).with_max_is_exact(short.max_is_exact()).into())
    }
}

struct Stretch<'a> {
    column: &'a Column,
    rows: &'a [u32],
    keys: &'a [Key<WORDS>],
    page: &'a mut DictionaryPage,
    starts: &'a mut Vec<u32>,
    bounds: &'a mut Option<(Vec<u8>, Vec<u8>)>,
}

impl Stretch<'_> {
    fn value(&self, place: usize) -> &[u8] {
        self.column.bytes(self.rows[place] as usize)
    }

    #[inline(never)]
    fn is_long_entry(&self, place: usize, index: usize) -> bool {
        let entry = self.starts[index] as usize + size_of::<u32>()..self.starts[index + 1] as usize;
        let (one, other) = (self.value(place), &self.page.bytes[entry]);
        one.len() == other.len() && words(one).eq(words(other))
    }
}

impl Entries for Stretch<'_> {
    #[inline]
    fn is(&self, place: usize, index: u32) -> bool {
        self.keys[place][WORDS - 1] != u64::MAX || self.is_long_entry(place, index as usize)
    }

    fn add(&mut self, place: usize) {
        let value = self.column.bytes(self.rows[place] as usize);
        put_counted(value, &mut self.page.bytes);
        self.page.count += 1;
        self.starts.push(self.page.bytes.len() as u32);
        widen(self.bounds, value);
    }
}

/// Reads past a short value and masks that off, since a branch on its length would often be mispredicted.
#[inline(never)]
fn fill_keys(column: &Column, rows: &[u32], keys: &mut [Key<WORDS>]) {
    let (offsets, values) = (&column.offsets[..], &column.values[..]);
    for (&row, key) in rows.iter().zip(keys) {
        let (start, end) = (offsets[row as usize] as usize, offsets[row as usize + 1] as usize);
        match (values[start..].first_chunk(), end - start) {
            (Some(window), length @ ..LONG) => *key = short_key(window, length),
            _ => fill_unusual_key(&values[start..end], key),
        }
    }
}

#[inline(always)]
fn short_key(window: &[u8; LONG], length: usize) -> Key<WORDS> {
    let words = window.as_chunks::<WORD>().0;
    let mut key: Key<WORDS> = std::array::from_fn(|at| u64::from_le_bytes(words[at]) & MASKS[length][at]);
    key[WORDS - 1] |= (length as u64) << 56;
    key
}

/// For a long value, and for one at the end of its buffer.
#[inline(never)]
fn fill_unusual_key(value: &[u8], key: &mut Key<WORDS>) {
    if value.len() >= LONG {
        *key = [words(value).fold(0, mix), value.len() as u64, 0, u64::MAX];
        return;
    }
    let mut window = [0; LONG];
    window[..value.len()].copy_from_slice(value);
    *key = short_key(&window, value.len());
}

/// Of a long value. The last may overlap the one before it.
#[inline]
fn words(value: &[u8]) -> impl Iterator<Item = u64> {
    value.as_chunks::<WORD>().0.iter().chain(value.last_chunk()).map(|word| u64::from_le_bytes(*word))
}

#[inline]
fn widen(bounds: &mut Option<(Vec<u8>, Vec<u8>)>, value: &[u8]) {
    let (least, greatest) = bounds.get_or_insert_with(|| (value.to_vec(), value.to_vec()));
    if value < &least[..] {
        value.clone_into(least);
    } else if value > &greatest[..] {
        value.clone_into(greatest);
    }
}
