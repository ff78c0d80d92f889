//! An index of the cells of a few rows: few enough that reading them column by column stays in the cache.

use std::ops::Range;

use super::scan::{BLOCK, Scanner};
use super::{Dialect, Text};

const TILE_BYTES: usize = 16 << 10;
/// Wide rows make a larger tile, so that each column still has a run of cells.
const MIN_ROWS: usize = 32;
const MAX_TILE_BYTES: usize = 256 << 10;
/// A row that goes past this has far too many cells to be read, so the rest of them are not kept.
const MAX_BOUNDS: usize = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// The index of its first cell's start in the tile's bounds.
    pub first: u32,
    /// Zero if the text ends within its quotes.
    pub cells: u32,
}

#[derive(Debug, Default)]
pub struct Tile {
    /// The offset after each delimiter. Only the first `used` mean anything.
    bounds: Vec<u32>,
    used: usize,
    pub rows: Vec<Row>,
    /// Whether text follows some closing quote.
    pub has_strays: bool,
}

impl Tile {
    pub fn clear(&mut self) {
        self.rows.clear();
        (self.used, self.has_strays) = (0, false);
    }

    pub fn is_full(&self) -> bool {
        self.used >= TILE_BYTES / 4
    }

    /// Adds rows from the start of the range, and returns where the next one starts.
    pub fn scan(&mut self, text: &Text, range: Range<usize>, dialect: Dialect) -> usize {
        let (bytes, mut scanner) = (text.padded(), Scanner::new(dialect));
        let (mut first, mut used, mut next) = (self.used, self.used + 1, range.start);
        self.room(first)[0] = range.start as u32;
        let mut at = range.start;
        while at < range.end {
            let marks = scanner.block(bytes[at..].first_chunk().expect("the text is padded"));
            let within = u64::MAX >> BLOCK.saturating_sub(range.end - at);
            let (delimiters, mut ends) = (marks.delimiters & within, marks.ends & within);
            self.has_strays |= marks.strays & within != 0;
            let before = used.min(MAX_BOUNDS);
            used = before + list_bits(delimiters, at as u32 + 1, self.room(before));
            if ends != 0 {
                while ends != 0 {
                    let bit = ends.trailing_zeros();
                    let last = before + (delimiters & !(u64::MAX << bit)).count_ones() as usize;
                    let end = at + bit as usize;
                    let feed = usize::from(bytes[end] == b'\r' && bytes[end + 1] == b'\n');
                    self.rows.push(Row { first: first as u32, cells: (last - first) as u32 });
                    (first, next, ends) = (last + feed, end + 1 + feed, ends & (ends - 1));
                }
                let size = next - range.start;
                if size >= TILE_BYTES && (self.rows.len() >= MIN_ROWS || size >= MAX_TILE_BYTES) {
                    self.used = used;
                    return next;
                }
            }
            at += BLOCK;
        }
        if next < range.end {
            self.rows.push(Row { first: first as u32, cells: 0 });
        }
        self.used = used;
        range.end
    }

    #[inline(always)]
    fn room(&mut self, at: usize) -> &mut [u32; BLOCK] {
        if self.bounds.len() < at + BLOCK {
            std::hint::cold_path();
            self.bounds.resize(at + 16 * BLOCK, 0);
        }
        self.bounds[at..].first_chunk_mut().expect("room was just made")
    }

    /// For [`Self::span`].
    pub fn bounds(&self) -> &[u32] {
        &self.bounds
    }

    /// Where the cell lies whose start is `bounds[index]`.
    #[inline(always)]
    pub fn span(bounds: &[u32], index: u32) -> Range<usize> {
        let end = bounds[index as usize + 1];
        bounds[index as usize] as usize..end as usize - 1
    }

    pub fn start(&self, row: Row) -> usize {
        self.bounds[row.first as usize] as usize
    }

    pub fn cell<'a>(&self, text: &'a Text, row: Row, cell: u32) -> &'a [u8] {
        &text.padded()[Self::span(&self.bounds, row.first + cell)]
    }

    pub fn cells<'a>(&self, text: &'a Text, row: Row) -> impl Iterator<Item = &'a [u8]> {
        (0..row.cells).map(move |cell| self.cell(text, row, cell))
    }

    /// A row that is closed, without its line break.
    pub fn row<'a>(&self, text: &'a Text, row: Row) -> &'a [u8] {
        &text.padded()[self.start(row)..self.bounds[(row.first + row.cells) as usize] as usize - 1]
    }
}

/// Writes `base` plus the index of each set bit, and returns how many. It writes four at a time whether or
/// not they exist, because a loop that stops exactly would be mispredicted in every block.
#[inline(always)]
fn list_bits(mut bits: u64, base: u32, out: &mut [u32; BLOCK]) -> usize {
    let count = bits.count_ones() as usize;
    let mut four = |at: usize| {
        for slot in &mut out[at & (BLOCK - 4)..][..4] {
            *slot = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
    };
    four(0);
    four(4);
    let mut written = 8;
    while written < count {
        four(written);
        written += 4;
    }
    count
}
