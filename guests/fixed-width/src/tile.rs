//! A few records, laid out so that a field is at the same offset from each one's pointer.
//!
//! Most records are ASCII and of full width, and stay in the input. Any other is rewritten as UTF-8
//! with bounds of its own, and its pointer is moved for each column. A tile is small enough to stay in
//! the processor's first cache while it is read once for each column.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use crate::cell::{BLOCK, Cell};
use crate::layout::Layout;

/// One `u32` has a bit for each.
pub const TILE_ROWS: usize = 32;

/// How many rows one turn of a hot loop takes. The sandbox checks its deadline on every turn, and
/// reloads most variables from the stack after it.
pub const GROUP_ROWS: usize = 8;

pub struct Tile<'a> {
    layout: &'a Layout,
    len: usize,
    starts: [*const u8; TILE_ROWS],
    /// The first `rewritten_len` are in use, each with its row. Later tiles use the buffers again.
    rewritten: Vec<(usize, Rewritten)>,
    rewritten_len: usize,
    /// Holds each row that came out of rewriting with the layout's own bounds.
    copies: [Vec<u8>; TILE_ROWS],
    /// For the column in hand, by how much each cell is longer than its slot, wrapping.
    growth: [usize; TILE_ROWS],
}

/// A record as UTF-8, its binary fields aside.
#[derive(Default)]
pub struct Rewritten {
    pub text: Vec<u8>,
    /// Where each field starts in `text`, and then where the last one ends. Empty if the
    /// layout's bounds hold.
    pub bounds: Vec<u32>,
}

impl<'a> Tile<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let (starts, growth) = ([std::ptr::null(); TILE_ROWS], [0; TILE_ROWS]);
        Self {
            layout,
            len: 0,
            starts,
            rewritten: Vec::new(),
            rewritten_len: 0,
            copies: Default::default(),
            growth,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.rewritten[..self.rewritten_len].iter().for_each(|&(row, _)| self.growth[row] = 0);
        (self.len, self.rewritten_len) = (0, 0);
    }

    /// Adds a record of the layout's width that has one byte for each character.
    #[inline(always)]
    pub fn push_plain(&mut self, record: Cell<'a>) {
        assert!(record.len() == self.layout.width());
        self.starts[self.len] = record.start();
        self.len += 1;
    }

    /// Adds the record that `rewrite` leaves in empty buffers, unless it fails.
    pub fn push_rewritten<E>(
        &mut self,
        rewrite: impl FnOnce(&mut Rewritten) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.rewritten.len() == self.rewritten_len {
            self.rewritten.push(Default::default());
        }
        let (row, record) = &mut self.rewritten[self.rewritten_len];
        record.text.clear();
        record.bounds.clear();
        rewrite(record)?;
        record.text.extend_from_slice(&[0; BLOCK]);
        if record.bounds.is_empty() {
            assert!(record.text.len() >= self.layout.width() + BLOCK);
            std::mem::swap(&mut self.copies[self.len], &mut record.text);
            self.starts[self.len] = self.copies[self.len].as_ptr();
        } else {
            *row = self.len;
            self.rewritten_len += 1;
        }
        self.len += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn column(&mut self, slot: usize) -> Cells<'_> {
        let span = self.layout.span(slot);
        let (mut bytes, mut is_even) = (span.len() * self.len, true);
        for &(row, Rewritten { ref text, ref bounds }) in &self.rewritten[..self.rewritten_len] {
            let field = &text[bounds[slot] as usize..bounds[slot + 1] as usize + BLOCK];
            let growth = (field.len() - BLOCK).wrapping_sub(span.len());
            (self.starts[row], self.growth[row]) = (field.as_ptr().wrapping_sub(span.start), growth);
            (bytes, is_even) = (bytes.wrapping_add(growth), is_even && growth == 0);
        }
        if !self.len.is_multiple_of(GROUP_ROWS) {
            let first = self.starts[0];
            self.starts[self.len..self.len.next_multiple_of(GROUP_ROWS)].fill(first);
        }
        Cells {
            starts: &self.starts,
            growth: &self.growth,
            len: self.len,
            offset: span.start,
            width: span.len(),
            bytes,
            is_even,
            text: PhantomData,
        }
    }
}

/// One field of each record in a tile.
pub struct Cells<'a> {
    starts: &'a [*const u8; TILE_ROWS],
    growth: &'a [usize; TILE_ROWS],
    len: usize,
    offset: usize,
    width: usize,
    bytes: usize,
    is_even: bool,
    text: PhantomData<&'a [u8]>,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// A set bit for each row.
    #[inline(always)]
    pub fn all_rows(&self) -> u32 {
        ((1_u64 << self.len) - 1) as u32
    }

    /// The sum of the cells' lengths.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Cell<'a> {
        let start = self.starts[..self.len][row].wrapping_add(self.offset);
        // SAFETY: a plain or copied row has the layout's width and a block more, so a block follows each
        // field. For any other, `Tile::column` took this range and a block from the tile's own buffer.
        unsafe { Cell::from_raw(start, self.width.wrapping_add(self.growth[row])) }
    }

    /// If every cell has the same length, one of `lengths`, visits each with its row and returns true.
    /// The first cell is repeated to fill the last group.
    #[inline(always)]
    pub fn visit_even(&self, lengths: RangeInclusive<usize>, mut visit: impl FnMut(usize, Cell<'a>)) -> bool {
        let Self { starts, len, offset, width, is_even, .. } = *self;
        if !is_even || !lengths.contains(&width) {
            return false;
        }
        for (starts, group) in starts.as_chunks::<GROUP_ROWS>().0.iter().zip(0..len.div_ceil(GROUP_ROWS)) {
            macro_rules! unrolled {
                ($($member:literal)*) => {$(
                    // SAFETY: as in `get`, with no growth. `Tile::column` filled the last group.
                    let cell = unsafe { Cell::from_raw(starts[$member].wrapping_add(offset), width) };
                    visit(group * GROUP_ROWS + $member, cell);
                )*};
            }
            unrolled!(0 1 2 3 4 5 6 7);
        }
        true
    }
}
