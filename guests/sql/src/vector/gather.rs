//! Copies rows of vectors into a new one. A query that filters or unnests spends most of its time here.

use std::rc::Rc;

use cofferdam_sdk::Layout;

use super::{Vector, bit, bits};
use crate::types::Kind;

/// Among the rows for [`Vector::gather_or_null`], one that is null.
pub const NO_ROW: u32 = u32::MAX;

/// In WebAssembly a copy of unknown length is a call to the host, and one of this length is not.
const BLOCK: usize = 32;

impl Vector {
    /// These rows, in this order.
    pub fn gather(&self, rows: &[u32]) -> Self {
        let gather_bits = |source: &[u8]| bits(rows.len(), |at| bit(source, rows[at] as usize));
        let validity = self.validity.as_deref().map(gather_bits);
        let mut out = Self::new(self.kind, rows.len(), validity, Vec::new());
        let children = |rows: &[u32]| self.children.iter().map(|child| Rc::new(child.gather(rows))).collect();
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
            Layout::Variable => (out.offsets, out.values) = self.gather_bytes(rows),
            Layout::Repeated => {
                let (offsets, entries) = self.gather_entries(rows);
                (out.offsets, out.children) = (offsets, children(&entries));
            }
            Layout::Fields => out.children = children(rows),
        }
        out
    }

    /// The offsets and the bytes of these rows.
    fn gather_bytes(&self, rows: &[u32]) -> (Vec<u32>, Vec<u8>) {
        let source = self.values.as_slice();
        // A short value is copied with what follows it, which the next value then overwrites.
        self.gather_ranges(
            rows,
            BLOCK,
            #[inline(always)]
            |target, start, len| match source[start..].first_chunk::<BLOCK>() {
                Some(block) if len <= BLOCK => target[..BLOCK].copy_from_slice(block),
                _ => copy_long(target, &source[start..start + len]),
            },
        )
    }

    /// The offsets of these rows, and where their entries lie in the children.
    fn gather_entries(&self, rows: &[u32]) -> (Vec<u32>, Vec<u32>) {
        // Writing four whatever the length saves a branch that short lists would mispredict.
        self.gather_ranges(
            rows,
            4,
            #[inline(always)]
            |target, start, len| {
                target[..4].copy_from_slice(&[0, 1, 2, 3].map(|index| start as u32 + index));
                (4..len).for_each(|index| target[index] = (start + index) as u32);
            },
        )
    }

    /// `write` gets the place for a row, with `slack` to spare, and the start and length of the row's range.
    #[inline(always)]
    fn gather_ranges<T: Copy + Default>(
        &self,
        rows: &[u32],
        slack: usize,
        write: impl Fn(&mut [T], usize, usize),
    ) -> (Vec<u32>, Vec<T>) {
        let (starts, ends) = (&self.offsets[..self.len], &self.offsets[1..=self.len]);
        let likely = u64::from(self.offsets[self.len]) * rows.len() as u64 / self.len.max(1) as u64;
        let mut out = vec![T::default(); (likely + likely / 8).min(1 << 20) as usize + slack];
        let (mut offsets, mut at) = (vec![0; rows.len() + 1], 0);
        // Each turn of a loop checks the deadline, so it does four rows. A closure would not be inlined four times.
        macro_rules! put {
            ($row:expr) => {{
                let start = starts[$row as usize] as usize;
                let len = ends[$row as usize] as usize - start;
                if at + len + slack > out.len() {
                    grow(&mut out, at + len + slack);
                }
                write(&mut out[at..], start, len);
                at += len;
                at as u32
            }};
        }
        let ((fours, rest), (four_offsets, last_offsets)) =
            (rows.as_chunks::<4>(), offsets[1..].as_chunks_mut::<4>());
        for (offsets, &[a, b, c, d]) in four_offsets.iter_mut().zip(fours) {
            *offsets = [put!(a), put!(b), put!(c), put!(d)];
        }
        for (offset, &row) in last_offsets.iter_mut().zip(rest) {
            *offset = put!(row);
        }
        out.truncate(at);
        (offsets, out)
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

#[cold]
fn grow<T: Copy + Default>(out: &mut Vec<T>, needed: usize) {
    out.resize(needed.saturating_add(needed / 4), T::default());
}

/// Inlined, it would be merged with the copy of a block.
#[inline(never)]
fn copy_long(target: &mut [u8], source: &[u8]) {
    target[..source.len()].copy_from_slice(source);
}

fn gather_fixed<const WIDTH: usize>(values: &[u8], rows: &[u32]) -> Vec<u8> {
    gather_slice(values.as_chunks::<WIDTH>().0, rows).into_flattened()
}

pub fn gather_slice<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    let ((fours, rest), value) = (rows.as_chunks::<4>(), |row: u32| values[row as usize]);
    let mut out = Vec::with_capacity(fours.len() + 1);
    out.extend(fours.iter().map(|&[a, b, c, d]| [value(a), value(b), value(c), value(d)]));
    let mut out = out.into_flattened();
    out.extend(rest.iter().copied().map(value));
    out
}
