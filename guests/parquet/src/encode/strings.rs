//! Writes a column chunk of text or bytes. The crate's own writer counts a reference to each value and compares it with
//! both bounds, which took most of the time of the benchmark "weblog to Parquet".

use cofferdam_sdk::Column;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{get_column_writer, get_typed_column_writer};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::{Dictionary, put_plain};
use super::hybrid;
use super::levels::Levels;

/// A page, and the dictionary, end with the batch that takes them past these.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_ENTRIES: usize = 1 << 15;

pub struct StringWriter<W> {
    descriptor: ColumnDescPtr,
    pages: W,
    /// `None` once it is written. Later values are plain.
    dictionary: Option<Dictionary>,
    /// The data pages that must follow the dictionary's.
    held: Vec<Page>,
    filling: Filling,
    bounds: Option<(Vec<u8>, Vec<u8>)>,
    totals: Totals,
}

#[derive(Default)]
struct Filling {
    entries: usize,
    repetition: Vec<u32>,
    definition: Vec<u32>,
    indexes: Vec<u32>,
    plain: Vec<u8>,
}

#[derive(Default)]
struct Totals {
    entries: usize,
    nulls: usize,
    stored_bytes: usize,
    plain_bytes: usize,
    dictionary_offset: Option<i64>,
    data_offset: Option<i64>,
}

impl<W: PageWriter> StringWriter<W> {
    pub fn new(descriptor: ColumnDescPtr, pages: W) -> Self {
        let (held, filling, totals) = Default::default();
        Self {
            descriptor,
            pages,
            dictionary: Some(Dictionary::default()),
            held,
            filling,
            bounds: None,
            totals,
        }
    }

    pub fn write(&mut self, column: &Column, levels: &Levels) -> ParquetResult<()> {
        let (filling, entries) = (&mut self.filling, levels.definition.len().max(levels.values.len()));
        filling.entries += entries;
        self.totals.nulls += entries - levels.values.len();
        filling.repetition.extend(levels.repetition.iter().map(|&level| level as u32));
        filling.definition.extend(levels.definition.iter().map(|&level| level as u32));
        let values = levels.values.iter().map(|&row| column.bytes(row as usize));
        match &mut self.dictionary {
            Some(dictionary) => filling.indexes.extend(values.map(|value| dictionary.index_of(value))),
            None => widen(&mut self.bounds, values.inspect(|value| put_plain(value, &mut filling.plain))),
        }
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.page.len() >= PAGE_BYTES) {
            self.end_dictionary()
        } else if self.filling.entries >= PAGE_ENTRIES || self.filling.plain.len() >= PAGE_BYTES {
            self.end_page()
        } else {
            Ok(())
        }
    }

    fn end_page(&mut self) -> ParquetResult<()> {
        let (Filling { entries, repetition, definition, indexes, plain }, mut bytes) =
            (std::mem::take(&mut self.filling), Vec::new());
        if entries == 0 {
            return Ok(());
        }
        let (repeats, defined) = (self.descriptor.max_rep_level(), self.descriptor.max_def_level());
        for (levels, highest) in [(repetition, repeats), (definition, defined)] {
            if highest > 0 {
                let mut encoded = Vec::new();
                hybrid::encode(&levels, hybrid::width_of(highest as u32), &mut encoded);
                put_plain(&encoded, &mut bytes);
            }
        }
        let encoding = match self.dictionary.as_ref().filter(|_| !indexes.is_empty()) {
            Some(dictionary) => {
                let width = hybrid::width_of(dictionary.count() - 1).max(1);
                bytes.push(width as u8);
                hybrid::encode(&indexes, width, &mut bytes);
                Encoding::RLE_DICTIONARY
            }
            None => {
                bytes.extend_from_slice(&plain);
                Encoding::PLAIN
            }
        };
        self.totals.entries += entries;
        let page = Page::DataPage {
            buf: bytes.into(),
            num_values: entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        if self.dictionary.is_none() {
            return self.put(page);
        }
        self.held.push(page);
        Ok(())
    }

    fn end_dictionary(&mut self) -> ParquetResult<()> {
        self.end_page()?;
        if let Some(dictionary) = self.dictionary.take().filter(|dictionary| dictionary.count() > 0) {
            widen(&mut self.bounds, dictionary.values());
            let (num_values, buf) = (dictionary.count(), dictionary.page.into());
            self.put(Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false })?;
        }
        std::mem::take(&mut self.held).into_iter().try_for_each(|page| self.put(page))
    }

    fn put(&mut self, page: Page) -> ParquetResult<()> {
        let (size, totals) = (page.buffer().len(), &mut self.totals);
        let offset =
            if page.is_data_page() { &mut totals.data_offset } else { &mut totals.dictionary_offset };
        let written = self.pages.write_page(CompressedPage::new(page, size))?;
        offset.get_or_insert(written.offset as i64);
        totals.stored_bytes += written.compressed_size;
        totals.plain_bytes += written.uncompressed_size;
        Ok(())
    }

    pub fn close(mut self, properties: WriterPropertiesPtr) -> ParquetResult<ColumnChunkMetaData> {
        self.end_dictionary()?;
        let (statistics, totals) = (self.statistics(properties)?, self.totals);
        let indexed = totals.dictionary_offset.map(|_| Encoding::RLE_DICTIONARY);
        ColumnChunkMetaData::builder(self.descriptor)
            .set_encodings([Encoding::PLAIN, Encoding::RLE].into_iter().chain(indexed).collect())
            .set_num_values(totals.entries as i64)
            .set_total_compressed_size(totals.stored_bytes as i64)
            .set_total_uncompressed_size(totals.plain_bytes as i64)
            .set_dictionary_page_offset(totals.dictionary_offset)
            .set_data_page_offset(totals.data_offset.unwrap_or(0))
            .set_statistics(statistics)
            .build()
    }

    /// The crate knows how to shorten long bounds, so it writes the two as a column of their own, to nowhere.
    fn statistics(&self, properties: WriterPropertiesPtr) -> ParquetResult<Statistics> {
        let (nulls, mut nowhere) = (Some(self.totals.nulls as u64), TrackedWrite::new(std::io::sink()));
        let unbounded = Statistics::byte_array(None, None, None, nulls, false);
        let Some((least, greatest)) = &self.bounds else { return Ok(unbounded) };
        let pages = Box::new(SerializedPageWriter::new(&mut nowhere));
        let mut writer = get_typed_column_writer::<ByteArrayType>(get_column_writer(
            self.descriptor.clone(),
            properties,
            pages,
        ));
        let values = [least, greatest].map(|bound| ByteArray::from(bound.clone()));
        writer.write_batch(&values, Some(&[self.descriptor.max_def_level(); 2]), Some(&[0; 2]))?;
        let written = writer.close()?.metadata;
        let Some(Statistics::ByteArray(short)) = written.statistics() else { return Ok(unbounded) };
        let counted =
            ValueStatistics::new(short.min_opt().cloned(), short.max_opt().cloned(), None, nulls, false);
        Ok(counted.with_min_is_exact(short.min_is_exact()).with_max_is_exact(short.max_is_exact()).into())
    }
}

fn widen<'a>(bounds: &mut Option<(Vec<u8>, Vec<u8>)>, values: impl Iterator<Item = &'a [u8]>) {
    for value in values {
        let (least, greatest) = bounds.get_or_insert_with(|| (value.to_vec(), value.to_vec()));
        if value < &least[..] {
            value.clone_into(least);
        } else if value > &greatest[..] {
            value.clone_into(greatest);
        }
    }
}
