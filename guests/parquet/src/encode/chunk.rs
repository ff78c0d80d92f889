//! Writes the pages of a column chunk of strings or integers. The crate's own writer took over twice as long in the
//! benchmark "weblog to Parquet".

use cofferdam_sdk::Column;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::hybrid;
use super::levels::Levels;

/// A page, and the dictionary, end with the batch that takes them past these.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_ENTRIES: usize = 1 << 15;
/// So many values are encoded at a time, so that their keys stay in the cache.
const STRETCH: usize = 512;

/// Encodes one kind of values, and keeps their bounds. None of the `rows` is null.
pub trait Values {
    /// Adds those that are new to `page`.
    fn index(&mut self, column: &Column, rows: &[u32], page: &mut DictionaryPage, indexes: &mut Vec<u32>);
    fn put_plain(&mut self, column: &Column, rows: &[u32], page: &mut Vec<u8>);
    fn statistics(self, descriptor: &ColumnDescPtr, nulls: u64) -> ParquetResult<Statistics>;
}

#[derive(Default)]
pub struct DictionaryPage {
    pub bytes: Vec<u8>,
    pub count: u32,
}

pub struct ChunkWriter<V, W> {
    descriptor: ColumnDescPtr,
    values: V,
    pages: W,
    /// `None` once it is written. Later values are plain.
    dictionary: Option<DictionaryPage>,
    /// The data pages that must follow the dictionary's.
    held: Vec<Page>,
    filling: Filling,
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

impl<V: Values, W: PageWriter> ChunkWriter<V, W> {
    pub fn new(descriptor: ColumnDescPtr, values: V, pages: W, with_dictionary: bool) -> Self {
        let (held, filling, totals) = Default::default();
        let dictionary = with_dictionary.then(DictionaryPage::default);
        Self { descriptor, values, pages, dictionary, held, filling, totals }
    }

    pub fn write(&mut self, column: &Column, levels: &Levels) -> ParquetResult<()> {
        let (filling, entries) = (&mut self.filling, levels.definition.len().max(levels.values.len()));
        filling.entries += entries;
        self.totals.nulls += entries - levels.values.len();
        filling.repetition.extend(levels.repetition.iter().map(|&level| level as u32));
        filling.definition.extend(levels.definition.iter().map(|&level| level as u32));
        for rows in levels.values.chunks(STRETCH) {
            match &mut self.dictionary {
                Some(page) => self.values.index(column, rows, page, &mut filling.indexes),
                None => self.values.put_plain(column, rows, &mut filling.plain),
            }
        }
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.bytes.len() >= PAGE_BYTES) {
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
                put_counted(&encoded, &mut bytes);
            }
        }
        let encoding = match self.dictionary.as_ref().filter(|_| !indexes.is_empty()) {
            Some(dictionary) => {
                let width = hybrid::width_of(dictionary.count - 1).max(1);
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
        if let Some(dictionary) = self.dictionary.take().filter(|dictionary| dictionary.count > 0) {
            let (num_values, buf) = (dictionary.count, dictionary.bytes.into());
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

    pub fn close(mut self) -> ParquetResult<ColumnChunkMetaData> {
        self.end_dictionary()?;
        let totals = self.totals;
        let statistics = self.values.statistics(&self.descriptor, totals.nulls as u64)?;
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
}

/// Puts the bytes behind their length.
pub fn put_counted(bytes: &[u8], page: &mut Vec<u8>) {
    page.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    page.extend_from_slice(bytes);
}
