//! A few records whose fields can be found without a branch.
//!
//! Most records are ASCII and of full width: they stay in the input, and share the layout's bounds.
//! Any other is rewritten as UTF-8 with bounds of its own. A tile is small enough to stay in the
//! processor's first cache while it is read once for each column.

use std::marker::PhantomData;

use crate::cell::{BLOCK, Cell};
use crate::layout::Layout;

/// One `u32` has a bit for each.
pub const TILE_ROWS: usize = 32;

#[derive(Clone, Copy)]
struct Row {
    text: *const u8,
    bounds: *const u32,
}

pub struct Tile<'a> {
    layout: &'a Layout,
    rows: Vec<Row>,
    /// The rows that were rewritten, in order. Each has its own buffers, which later tiles use again.
    rewritten: Vec<Rewritten>,
    rewritten_in_use: usize,
    growth: usize,
}

/// A record as UTF-8, its binary fields aside.
#[derive(Default)]
pub struct Rewritten {
    pub text: Vec<u8>,
    /// Where each field starts in `text`, and then where the last one ends.
    pub bounds: Vec<u32>,
}

impl<'a> Tile<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self {
            layout,
            rows: Vec::with_capacity(TILE_ROWS),
            rewritten: Vec::new(),
            rewritten_in_use: 0,
            growth: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        (self.rewritten_in_use, self.growth) = (0, 0);
    }

    /// Adds a record of the layout's width that has one byte for each character.
    #[inline(always)]
    pub fn push_plain(&mut self, record: Cell<'a>) {
        assert!(record.len() == self.layout.width());
        self.rows.push(Row { text: record.start(), bounds: self.layout.bounds().as_ptr() });
    }

    /// Adds the record that `rewrite` leaves in empty buffers, unless it fails.
    pub fn push_rewritten<E>(
        &mut self,
        rewrite: impl FnOnce(&mut Rewritten) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.rewritten.len() == self.rewritten_in_use {
            self.rewritten.push(Rewritten::default());
        }
        let record = &mut self.rewritten[self.rewritten_in_use];
        record.text.clear();
        record.bounds.clear();
        rewrite(record)?;

        let (bounds, slots) = (&record.bounds, self.layout.slots());
        assert!(bounds.len() == slots.len() + 1 && bounds[slots.len()] as usize <= record.text.len());
        for (span, slot) in bounds.windows(2).zip(slots) {
            assert!(span[0] <= span[1]);
            self.growth += ((span[1] - span[0]) as usize).saturating_sub(slot.width);
        }
        record.text.extend_from_slice(&[0; BLOCK]);
        self.rows.push(Row { text: record.text.as_ptr(), bounds: bounds.as_ptr() });
        self.rewritten_in_use += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn column(&self, slot: usize) -> Cells<'_> {
        let max_bytes = self.layout.slots()[slot].width * self.rows.len() + self.growth;
        Cells { rows: &self.rows, slot, max_bytes, text: PhantomData }
    }
}

/// One field of each record in a tile.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    rows: &'a [Row],
    slot: usize,
    max_bytes: usize,
    text: PhantomData<&'a [u8]>,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.rows.len()
    }

    /// Together the cells hold no more than this.
    #[inline(always)]
    pub fn max_bytes(self) -> usize {
        self.max_bytes
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Cell<'a> {
        let Row { text, bounds } = self.rows[row];
        // SAFETY: `Tile::column` checked the slot. Both ways into a tile ensure one ascending bound more
        // than slots, and a block after the last. The buffers are borrowed for the tile's life, or
        // are its own and untouched until it is cleared.
        unsafe {
            let (start, end) = (*bounds.add(self.slot) as usize, *bounds.add(self.slot + 1) as usize);
            Cell::from_raw(text.add(start), end - start)
        }
    }
}
