//! One column while it is filled.

use std::ops::Range;

use cofferdam_sdk::Native;

/// A row is written where it belongs, in memory that starts as zeros. So fields may come in any order, and
/// one that is absent costs nothing: it is zero, empty or null already.
#[derive(Default)]
pub struct Buffer {
    /// For each row its value, or the 32-bit length of its text, bytes or list.
    pub cells: Vec<u8>,
    /// A byte a row, if it tracks presence.
    pub present: Vec<u8>,
    /// The text or bytes of all rows.
    pub bytes: Vec<u8>,
    /// The entries of all rows of a list or a map.
    pub entries: usize,
    width: usize,
    tracks_presence: bool,
    /// The rows that `cells` and `present` have room for.
    room: usize,
    expected_rows: usize,
}

impl Buffer {
    pub fn new(width: usize, tracks_presence: bool, expected_rows: usize) -> Self {
        Self { width, tracks_presence, expected_rows, ..Self::default() }
    }

    /// Makes room for a row, and marks it as not null.
    #[inline(always)]
    pub fn touch(&mut self, row: usize) {
        if row >= self.room {
            self.grow(row);
        }
        if let Some(present) = self.present.get_mut(row) {
            *present = 1;
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, row: usize) {
        self.resize((row + row / 2).max(self.expected_rows + self.expected_rows / 16) + 8);
    }

    pub fn resize(&mut self, rows: usize) {
        self.room = rows;
        for (buffer, width) in
            [(&mut self.cells, self.width), (&mut self.present, self.tracks_presence.into())]
        {
            buffer.reserve_exact((rows * width).saturating_sub(buffer.len()));
            buffer.resize(rows * width, 0);
        }
    }

    /// Writes the low bytes of a number to a column of at most 64 bits.
    #[inline(always)]
    pub fn set(&mut self, row: usize, bits: u64) {
        self.touch(row);
        match self.width {
            8 => self.cells.as_chunks_mut().0[row] = bits.to_le_bytes(),
            4 => self.cells.as_chunks_mut().0[row] = (bits as u32).to_le_bytes(),
            _ => self.cells[row] = bits as u8,
        }
    }

    pub fn set_wide(&mut self, row: usize, value: i128) {
        if self.width < 16 {
            return self.set(row, value as u64);
        }
        self.touch(row);
        self.cells.as_chunks_mut().0[row] = value.to_le_bytes();
    }

    /// Counts bytes or entries that were added to the last row.
    #[inline(always)]
    pub fn lengthen(&mut self, row: usize, by: usize) {
        self.touch(row);
        let cell = &mut self.cells.as_chunks_mut().0[row];
        *cell = (u32::from_le_bytes(*cell) + by as u32).to_le_bytes();
    }

    #[inline(always)]
    pub fn append(&mut self, row: usize, bytes: &[u8]) {
        self.lengthen(row, bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    /// Adds entries to the last row of a list, and returns the row that the first has in the children.
    #[inline(always)]
    pub fn add_entries(&mut self, row: usize, count: usize) -> usize {
        self.lengthen(row, count);
        self.entries += count;
        self.entries - count
    }

    pub fn length(&self, row: usize) -> usize {
        self.cells.as_chunks().0.get(row).map_or(0, |cell| u32::from_le_bytes(*cell) as usize)
    }

    pub fn total_length(&self, rows: Range<usize>) -> usize {
        rows.map(|row| self.length(row)).sum()
    }

    /// Whether two of the last rows are equal.
    pub fn has_duplicates(&self, rows: Range<usize>, holds_text: bool) -> bool {
        let (count, mut end) = (rows.len(), self.bytes.len());
        let values = rows.rev().map(|row| {
            if !holds_text {
                return self
                    .cells
                    .get(row * self.width..(row + 1) * self.width)
                    .unwrap_or(&[0; 8][..self.width]);
            }
            let length = self.length(row);
            end -= length;
            &self.bytes[end..][..length]
        });
        let mut few: [&[u8]; 8] = [&[]; 8];
        if count <= few.len() {
            return values.enumerate().any(|(index, value)| {
                few[index] = value;
                few[..index].contains(&value)
            });
        }
        let mut all: Vec<&[u8]> = values.collect();
        all.sort_unstable();
        all.windows(2).any(|pair| pair[0] == pair[1])
    }

    pub fn zero(&mut self, rows: Range<usize>) {
        let (start, end) = (rows.start.min(self.room), rows.end.min(self.room));
        self.cells[start * self.width..end * self.width].fill(0);
        self.present.get_mut(start..end).unwrap_or_default().fill(0);
    }

    /// Gives this number to the rows that were not written.
    pub fn fill_cells(&mut self, default: &[u8]) {
        for (cell, _) in
            self.cells.chunks_mut(self.width).zip(&self.present).filter(|(_, present)| **present == 0)
        {
            cell.copy_from_slice(&default[..self.width]);
        }
    }

    /// Gives these bytes to the rows that were not written.
    pub fn fill_bytes(&mut self, default: &[u8]) {
        let written = std::mem::take(&mut self.bytes);
        let mut rest = written.as_slice();
        for (cell, &present) in self.cells.as_chunks_mut().0.iter_mut().zip(&self.present) {
            let (own, after) = rest.split_at(u32::from_le_bytes(*cell) as usize);
            let value = if present == 0 { default } else { own };
            self.bytes.extend_from_slice(value);
            (*cell, rest) = ((value.len() as u32).to_le_bytes(), after);
        }
    }

    pub fn offsets(&self) -> Vec<u32> {
        let (mut offsets, mut end) = (vec![0; self.room + 1], 0);
        for (offset, cell) in offsets[1..].iter_mut().zip(self.cells.as_chunks::<4>().0) {
            end += u32::read(cell);
            *offset = end;
        }
        offsets
    }
}
