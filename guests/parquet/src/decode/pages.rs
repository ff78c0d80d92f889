//! One column's pages, unpacked and checked, as the `parquet` crate's column reader takes them.

use std::collections::VecDeque;

use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::input::Input;
use super::soundness::is_sound;
use crate::carried;
use crate::codec::unpack;

pub struct Pages {
    stored: SerializedPageReader<Input>,
    compression: Compression,
    column: ColumnDescPtr,
    /// Read, and still packed. The crate's own way to look ahead panics on some damaged headers.
    ahead: VecDeque<Page>,
    has_dictionary: bool,
}

impl Pages {
    pub fn new(stored: SerializedPageReader<Input>, compression: Compression, column: ColumnDescPtr) -> Self {
        Self { stored, compression, column, ahead: VecDeque::new(), has_dictionary: false }
    }

    /// Leaves out the first pages, as far as their headers show that they lie within these rows. Gives the rows that are
    /// left.
    pub fn pass_over(&mut self, mut rows: usize) -> Result<usize> {
        while rows > 0
            && let Some(page) = self.read()?
        {
            match self.describe(&page) {
                PageMetadata { is_dict: true, .. } if self.ahead.is_empty() => self.ahead.push_back(page),
                PageMetadata { num_rows: Some(held), .. } if held <= rows => rows -= held,
                _ => {
                    self.ahead.push_back(page);
                    break;
                }
            }
        }
        Ok(rows)
    }

    /// Arrow's C++ writer can leave a data page empty, and the crate would take that for the column's end.
    fn read(&mut self) -> Result<Option<Page>> {
        self.stored
            .find(|page| !page.as_ref().is_ok_and(|page| page.is_data_page() && page.num_values() == 0))
            .transpose()
    }

    fn describe(&self, page: &Page) -> PageMetadata {
        let num_levels = page.is_data_page().then_some(page.num_values() as usize);
        let num_rows = match page {
            Page::DataPageV2 { num_rows, .. } => Some(*num_rows as usize),
            _ => num_levels.filter(|_| self.column.max_rep_level() == 0),
        };
        PageMetadata { num_rows, num_levels, is_dict: page.is_dictionary_page() }
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.peek_next_page()?;
        let Some(packed) = self.ahead.pop_front() else { return Ok(None) };
        let page = unpack(packed, self.compression).map_err(carried)?;
        if !is_sound(&page, &self.column, self.has_dictionary) {
            let name = self.column.path();
            return Err(ParquetError::General(format!(
                "a page of column {name} does not hold what its header says"
            )));
        }
        self.has_dictionary |= page.is_dictionary_page();
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        if self.ahead.is_empty() {
            let page = self.read()?;
            self.ahead.extend(page);
        }
        Ok(self.ahead.front().map(|page| self.describe(page)))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.peek_next_page()?.is_none())
    }
}
