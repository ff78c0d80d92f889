//! Copies rows of vectors into a new one. A query that filters or unnests spends most of its time here.

use std::rc::Rc;

use cofferdam_sdk::Layout;

use super::{Vector, bit, bits};
use crate::types::Kind;

/// Among the rows for [`Vector::gather_or_null`], one that is null.
pub const NO_ROW: u32 = u32::MAX;

/// In WebAssembly a copy of unknown length is a call to the host, and one of this length two instructions.
const BLOCK: usize = 16;

impl Vector {
    /// These rows, in this order.
    pub fn gather(&self, rows: &[u32]) -> Self {
        let gather_bits = |source: &[u8]| bits(rows.len(), |at| bit(source, rows[at] as usize));
        let validity = self.validity.as_deref().map(gather_bits);
        let mut out = Self::new(self.kind, rows.len(), validity, Vec::new());
        let children = |rows| self.children.iter().map(|child| Rc::new(child.gather(rows))).collect();
        match self.kind.layout() {
            Layout::Nothing => {}
            Layout::Bits => out.values = gather_bits(&self.values),
            Layout::Fixed(width) => {
                out.values = match width {
                    1 => gather_fixed::<1>(&self.values, rows),
                    2 => gather_fixed::<2>(&self.values, rows),
                    4 => gather_fixed::<4>(&self.values, rows),
                    8 => gather_fixed::<8>(&self.values, rows),
                    16 => gather_fixed::<16>(&self.values, rows),
                    _ => rows.iter().flat_map(|&row| self.fixed(row as usize, width)).copied().collect(),
                };
                // A dictionary's values.
                out.children.clone_from(&self.children);
            }
            Layout::Variable => {
                out.offsets = self.gather_offsets(rows);
                out.values = self.gather_bytes(rows, &out.offsets);
            }
            Layout::Repeated => {
                out.offsets = self.gather_offsets(rows);
                out.children = children(&self.gather_entries(rows, &out.offsets));
            }
            Layout::Fields => out.children = children(rows),
        }
        out
    }

    fn gather_offsets(&self, rows: &[u32]) -> Vec<u32> {
        let (mut offsets, mut end) = (vec![0; rows.len() + 1], 0_u64);
        for (offset, &row) in offsets[1..].iter_mut().zip(rows) {
            end += u64::from(self.offsets[row as usize + 1] - self.offsets[row as usize]);
            *offset = end as u32;
        }
        assert!(end < 1 << 31, "a column of this batch would have over 2 GiB");
        offsets
    }

    fn gather_bytes(&self, rows: &[u32], offsets: &[u32]) -> Vec<u8> {
        let total = offsets[rows.len()] as usize;
        // A short value is copied with what follows it, which the next value then overwrites.
        let mut out = vec![0; total + 2 * BLOCK];
        for (&row, &at) in rows.iter().zip(offsets) {
            let (range, target) = (self.range(row as usize), &mut out[at as usize..]);
            let len = range.end - range.start;
            match (self.values[range.start..].first_chunk::<{ 2 * BLOCK }>(), target.first_chunk_mut()) {
                (Some(source), Some(target)) if len <= 2 * BLOCK => *target = *source,
                _ => target[..len].copy_from_slice(&self.values[range]),
            }
        }
        out.truncate(total);
        out
    }

    fn gather_entries(&self, rows: &[u32], offsets: &[u32]) -> Vec<u32> {
        const AHEAD: usize = 4;
        let total = offsets[rows.len()] as usize;
        // Writing a few entries whatever the length saves a branch that short lists would mispredict.
        let mut entries = vec![0; total + AHEAD];
        for (&row, ends) in rows.iter().zip(offsets.windows(2)) {
            let (first, at, len) = (self.offsets[row as usize], ends[0] as usize, ends[1] - ends[0]);
            entries[at..at + AHEAD].copy_from_slice(&[first, first + 1, first + 2, first + 3]);
            (AHEAD as u32..len).for_each(|index| entries[at + index as usize] = first + index);
        }
        entries.truncate(total);
        entries
    }

    /// As [`Self::gather`], and [`NO_ROW`] gives a null.
    pub fn gather_or_null(&self, rows: &[u32]) -> Self {
        let present: Vec<u32> = rows.iter().copied().filter(|&row| row != NO_ROW).collect();
        let found = self.gather(&present);
        if present.len() == rows.len() {
            return found;
        }
        let mut next = 0..;
        let place = |&row: &u32| if row == NO_ROW { None } else { next.next() };
        let places: Vec<u32> = rows.iter().map(place).map(|at| at.unwrap_or(present.len() as u32)).collect();
        Self::concat(&[&found, &self.nulls(1)]).gather(&places)
    }

    /// So many nulls of the same type.
    fn nulls(&self, len: usize) -> Self {
        let mut out = Self::new(self.kind, len, Some(vec![0; len.div_ceil(8)]), Vec::new());
        let children = |len| self.children.iter().map(|child| Rc::new(child.nulls(len))).collect();
        match self.kind.layout() {
            Layout::Nothing => {}
            Layout::Bits => out.values = vec![0; len.div_ceil(8)],
            Layout::Fixed(width) => {
                (out.values, out.children) = (vec![0; len * width], self.children.clone())
            }
            Layout::Variable | Layout::Repeated => {
                (out.offsets, out.children) = (vec![0; len + 1], children(0))
            }
            Layout::Fields => out.children = children(len),
        }
        out
    }

    /// Joins one or more vectors of one type, which share any dictionaries.
    pub fn concat(parts: &[&Self]) -> Self {
        let (kind, len) = (parts[0].kind, parts.iter().map(|part| part.len).sum());
        let join_bits = |test: fn(&Self, usize) -> bool| {
            let mut all = parts.iter().flat_map(|part| (0..part.len).map(move |row| test(part, row)));
            bits(len, |_| all.next() == Some(true))
        };
        let mut out = Self::new(kind, len, None, Vec::new());
        if parts.iter().any(|part| part.validity.is_some()) {
            out.validity = Some(join_bits(|part, row| !part.is_null(row)));
        }
        if kind == Kind::Boolean {
            out.values = join_bits(|part, row| bit(&part.values, row));
        } else {
            parts.iter().for_each(|part| out.values.extend_from_slice(&part.values));
        }
        for part in parts.iter().filter(|part| !part.offsets.is_empty()) {
            let start = out.offsets.pop().unwrap_or(0);
            out.offsets.extend(part.offsets.iter().map(|offset| start + offset));
        }
        let join_child = |index: usize| {
            Rc::new(Self::concat(&parts.iter().map(|part| &*part.children[index]).collect::<Vec<_>>()))
        };
        out.children = match kind {
            Kind::Dictionary => parts[0].children.clone(),
            _ => (0..parts[0].children.len()).map(join_child).collect(),
        };
        out
    }
}

fn gather_fixed<const WIDTH: usize>(values: &[u8], rows: &[u32]) -> Vec<u8> {
    let values = values.as_chunks::<WIDTH>().0;
    rows.iter().map(|&row| values[row as usize]).collect::<Vec<_>>().into_flattened()
}
