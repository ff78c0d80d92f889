//! Turns columns into datums, a tile of rows at a time.
//!
//! Going row by row would choose each value's code anew. Here each row of a tile gets a slot that is
//! surely large enough, each column is spread over the slots by one tight loop, and the slots are
//! then packed together. The room left in a slot lets every store have a fixed width.
//! Structs and lists are done the same way, from the inside out.

use std::ops::Range;

use cofferdam_sdk::{Column, Error, Reject, Result, Rows};

use super::lane::Lane;
use super::store::{COPY_SLACK, copy};
use super::value::Part;

/// Few enough for the slots to stay in the first-level cache.
const TILE_ROWS: usize = 64;

/// Encoded rows, back to back.
#[derive(Default)]
pub struct Datums {
    pub bytes: Vec<u8>,
    /// Where each ends, after a leading 0.
    pub offsets: Vec<u32>,
    /// Ascending.
    pub rejects: Vec<Reject>,
}

/// Buffers that last from one batch to the next.
#[derive(Default)]
pub struct Tiler {
    slots: Vec<u8>,
    padded: Vec<u8>,
}

impl Tiler {
    /// Replaces the content of `out`.
    pub fn encode(&mut self, parts: &[Part], rows: &Rows, out: &mut Datums) -> Result<()> {
        out.bytes.clear();
        out.offsets.clear();
        out.rejects.clear();
        let lanes: Vec<_> =
            parts.iter().map(|part| Lane::for_part(part, &rows.columns, self, &mut out.rejects)).collect();
        out.rejects.sort_by_key(|reject| reject.index);
        out.rejects.dedup_by_key(|reject| reject.index);
        self.pack(&lanes, rows.len, out)
    }

    /// Fills `out`, which is empty but for its rejects, with the rows that are not among those.
    pub fn pack(&mut self, lanes: &[Lane], len: usize, out: &mut Datums) -> Result<()> {
        let fixed = lanes.iter().map(Lane::most_fixed_bytes).sum::<u64>();
        let variable: Vec<_> = lanes.iter().filter_map(Lane::variable).collect();
        let content = variable.iter().map(|column| column.values.len() as u64).sum::<u64>();
        if content + fixed * len as u64 > 1 << 30 {
            return Err(Error::fatal("the batch makes over 1 GiB of Avro; use smaller batches"));
        }
        out.bytes.reserve(content as usize + fixed as usize * len / 2);
        out.offsets.reserve(len + 1);
        out.offsets.push(0);

        let mut rejected = out.rejects.iter().map(|reject| reject.index as usize).peekable();
        for first in (0..len).step_by(TILE_ROWS) {
            let tile = first..len.min(first + TILE_ROWS);
            let limits = slot_limits(&variable, fixed as u32 + COPY_SLACK as u32, &tile)
                .ok_or_else(|| Error::fatal("a column's offsets do not fit its values"))?;
            let room = limits[tile.len() - 1] as usize;
            if self.slots.len() < room {
                self.slots.resize(room, 0);
            }
            let mut starts = [self.slots.as_mut_ptr(); TILE_ROWS];
            for (start, limit) in starts[1..].iter_mut().zip(&limits) {
                *start = start.wrapping_add(*limit as usize);
            }
            let mut ends = starts;
            for lane in lanes {
                // SAFETY: a slot has room for the most that all lanes write, and `COPY_SLACK` more.
                // `slot_limits` has checked the offsets.
                unsafe { lane.spread(&mut ends[..tile.len()], tile.clone(), &mut self.padded) };
            }
            out.bytes.reserve(room);
            let mut from = 0;
            while from < tile.len() {
                let to = rejected.next_if(|row| tile.contains(row)).map_or(tile.len(), |row| row - first);
                // SAFETY: each row is written and lies in its slot, with `COPY_SLACK` bytes after it.
                // `out.bytes` has room for all the slots whole.
                unsafe { append(&starts[from..to], &ends[from..to], &mut out.bytes, &mut out.offsets) };
                from = to + 1;
            }
        }
        Ok(())
    }
}

/// # Safety
/// Each row must be readable from its start to `COPY_SLACK` past its end. `bytes` must have room for
/// all of them, and `COPY_SLACK` more.
#[inline(never)]
unsafe fn append(starts: &[*mut u8], ends: &[*mut u8], bytes: &mut Vec<u8>, offsets: &mut Vec<u32>) {
    let (base, mut length) = (bytes.as_mut_ptr(), bytes.len());
    let mut row_ends = [0; TILE_ROWS];
    for ((&start, &end), row_end) in starts.iter().zip(ends).zip(&mut row_ends) {
        // SAFETY: the caller vouches for both sides.
        length = unsafe {
            copy(start, base.add(length), end.offset_from_unsigned(start)).offset_from_unsigned(base)
        };
        *row_end = length as u32;
    }
    // SAFETY: the rows were just copied there.
    unsafe { bytes.set_len(length) };
    offsets.extend_from_slice(&row_ends[..starts.len()]);
}

/// Where each row's slot ends. `None` unless the tile's offsets ascend within their values, which
/// the lanes trust with raw pointers.
fn slot_limits(variable: &[&Column], fixed: u32, tile: &Range<usize>) -> Option<[u32; TILE_ROWS]> {
    let mut limits = std::array::from_fn(|row| fixed.wrapping_mul(row as u32 + 1));
    for column in variable {
        let offsets = column.offsets.get(tile.start..=tile.end)?;
        let last = offsets[tile.len()];
        let ascends = match offsets.try_into() {
            Ok(whole) => add_lengths(&mut limits, whole),
            Err(_) => {
                add_lengths(&mut limits, &std::array::from_fn(|row| *offsets.get(row).unwrap_or(&last)))
            }
        };
        if !ascends || last as usize > column.values.len() {
            return None;
        }
    }
    Some(limits)
}

/// Adds to each row the bytes of the values up to its own, and returns whether the offsets ascend.
/// A known length and no early exit make it straight SIMD code.
#[inline(never)]
fn add_lengths(limits: &mut [u32; TILE_ROWS], offsets: &[u32; TILE_ROWS + 1]) -> bool {
    let mut signs = 0;
    for row in 0..TILE_ROWS {
        let end = offsets[row + 1];
        limits[row] = limits[row].wrapping_add(end.wrapping_sub(offsets[0]));
        signs |= end | end.wrapping_sub(offsets[row]);
    }
    (signs | offsets[0]) as i32 >= 0
}
