//! A file's first rows, as one dialect reads them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cofferdam_sdk::Schema;

use crate::syntax::{CONTROL_Z, Dialect, Row, Text, Tile};
use crate::value::looks_typed;

const MAX_ROWS: usize = 100;
const MAX_CELLS: usize = 100_000;

/// A row that is not blank.
#[derive(Debug)]
pub struct SampleRow {
    /// Among all of the file's rows, from 0.
    pub index: u64,
    /// Its offset in the text.
    pub start: usize,
    pub count: usize,
    /// Without quotes and padding. No more than a file may have are kept.
    pub cells: Vec<Vec<u8>>,
    /// How many of them are not empty.
    pub filled: usize,
    pub follows_blank: bool,
    pub has_stray: bool,
    /// Every cell is in quotes.
    pub is_quoted: bool,
    /// A space follows every separator, or at least every one before a cell without quotes.
    pub is_spaced: bool,
}

impl SampleRow {
    fn new(tile: &Tile, text: &Text, row: Row, dialect: Dialect) -> Self {
        let (mut cells, mut scratch) = (Vec::new(), Vec::new());
        let (mut has_stray, mut all_quoted, mut spaced, mut tight) = (false, true, 0, 0);
        for (place, raw) in tile.cells(text, row).take(Schema::MAX_FIELDS + 1).enumerate() {
            let unquoted = dialect.unquote(raw, &mut scratch);
            let (cell, is_quoted) = unquoted.unwrap_or((raw, false));
            has_stray |= unquoted.is_err();
            all_quoted &= is_quoted;
            spaced += usize::from(place > 0 && raw.starts_with(b" "));
            tight += usize::from(place > 0 && !raw.starts_with(b" ") && !is_quoted && !raw.is_empty());
            cells.push(trim(cell).to_vec());
        }
        Self {
            index: 0,
            start: tile.start(row),
            count: row.cells as usize,
            filled: cells.iter().filter(|cell| !cell.is_empty()).count(),
            cells,
            follows_blank: false,
            has_stray,
            is_quoted: all_quoted,
            is_spaced: spaced > 0 && tight == 0,
        }
    }

    /// How many cells it has up to the last that is not empty.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn first_filled(&self) -> &[u8] {
        self.cells.iter().find(|cell| !cell.is_empty()).map_or(&[], Vec::as_slice)
    }

    pub fn first_typed(&self) -> Option<&[u8]> {
        self.cells.iter().map(Vec::as_slice).find(|cell| looks_typed(cell))
    }
}

/// No-break spaces and a repeated byte-order mark are as invisible in a name as spaces are.
fn trim(cell: &[u8]) -> &[u8] {
    let is_padding = |character: char| character.is_whitespace() || character == '\u{feff}';
    str::from_utf8(cell).map_or(cell.trim_ascii(), |cell| cell.trim_matches(is_padding).as_bytes())
}

/// Visits each row with its index, until told to stop.
pub fn visit_rows(text: &Text, dialect: Dialect, mut visit: impl FnMut(&Tile, Row, u64) -> bool) {
    let (mut tile, mut start, mut index) = (Tile::default(), 0, 0);
    while start < text.len() {
        tile.clear();
        start = tile.scan(text, start..text.len(), dialect);
        for &row in &tile.rows {
            if !visit(&tile, row, index) {
                return;
            }
            index += 1;
        }
    }
}

/// `keeps_empty` counts a row of empty cells, unless it is a bare line break.
pub fn sample(text: &Text, dialect: Dialect, skip_rows: u64, keeps_empty: bool) -> Vec<SampleRow> {
    let (mut rows, mut cells, mut follows_blank) = (Vec::new(), 0, false);
    visit_rows(text, dialect, |tile, row, index| {
        if index < skip_rows || row.cells == 0 {
            return true;
        }
        let is_bare = matches!(tile.row(text, row), [] | [CONTROL_Z]);
        match (!is_bare).then(|| SampleRow::new(tile, text, row, dialect)) {
            Some(sampled) if sampled.filled > 0 || keeps_empty => {
                cells += sampled.cells.len();
                rows.push(SampleRow { index, follows_blank: std::mem::take(&mut follows_blank), ..sampled });
            }
            _ => follows_blank = true,
        }
        rows.len() < MAX_ROWS && cells < MAX_CELLS
    });
    rows
}

/// The most common number of cells; of equals, the one that comes first.
pub fn usual_count<'a>(rows: impl Iterator<Item = &'a SampleRow>) -> Option<usize> {
    let mut tally = BTreeMap::new();
    for row in rows {
        tally.entry(row.count).or_insert((0, Reverse(row.index))).0 += 1;
    }
    tally.into_iter().max_by_key(|&(_, rank)| rank).map(|(count, _)| count)
}
