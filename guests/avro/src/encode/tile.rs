//! Turns columns into datums, a tile of rows at a time.
//!
//! Going row by row would choose each value's code anew. Here each row of a tile gets a slot that is
//! surely large enough, each column is spread over the slots by one tight loop, and the slots are
//! then packed together. The room left in a slot lets every store have a fixed width.

use std::ops::Range;

use cofferdam_sdk::{Column, Error, Reject, Result, Rows};

use super::value::{Part, Writer};
use crate::wire::{MAX_VARINT_BYTES, SLACK, copy_short, zigzag};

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

/// One field of the record, in a form that a tight loop can spread.
struct Lane<'a> {
    values: Values<'a>,
    union: Option<Union<'a>>,
}

enum Values<'a> {
    Constant(&'a [u8]),
    Booleans(&'a [u8]),
    Ints(&'a [[u8; 4]]),
    Longs(&'a [[u8; 8]]),
    Floats(&'a [[u8; 4]]),
    Doubles(&'a [[u8; 8]]),
    Strings(&'a Column),
    /// What the general writer made of a column.
    Encoded(Column),
}

/// The encoded branch numbers that stand for a null, and before a value.
#[derive(Clone, Copy)]
struct Union<'a> {
    validity: Option<&'a [u8]>,
    null: u8,
    value: u8,
}

impl Tiler {
    /// Replaces the content of `out`.
    pub fn encode(&mut self, parts: &[Part], rows: &Rows, out: &mut Datums) -> Result<()> {
        out.bytes.clear();
        out.offsets.clear();
        out.rejects.clear();
        let lanes: Vec<_> = parts.iter().map(|part| Lane::new(part, rows, &mut out.rejects)).collect();
        out.rejects.sort_by_key(|reject| reject.index);
        out.rejects.dedup_by_key(|reject| reject.index);

        let fixed = lanes.iter().map(Lane::most_fixed_bytes).sum::<u64>();
        let variable: Vec<_> = lanes.iter().filter_map(Lane::variable).collect();
        let content = variable.iter().map(|column| column.values.len() as u64).sum::<u64>();
        if content + (fixed + SLACK as u64) * rows.len as u64 > i32::MAX as u64 / 2 {
            return Err(Error::fatal("the batch makes over 1 GiB of Avro; use smaller batches"));
        }
        // The loops below trust the offsets with raw pointers.
        if !variable.iter().all(|column| has_sound_offsets(column, rows.len)) {
            return Err(Error::fatal("a column's offsets do not fit its values"));
        }
        out.bytes.reserve(content as usize + fixed as usize * rows.len / 2);
        out.offsets.reserve(rows.len + 1);
        out.offsets.push(0);

        let mut rejected = out.rejects.iter().map(|reject| reject.index as usize).peekable();
        for first in (0..rows.len).step_by(TILE_ROWS) {
            let tile = first..rows.len.min(first + TILE_ROWS);
            let starts = slot_starts(&variable, fixed as u32 + SLACK as u32, &tile);
            let room = starts[tile.len()] as usize;
            if self.slots.len() < room {
                self.slots.resize(room, 0);
            }
            let base = self.slots.as_mut_ptr();
            let starts = starts.map(|start| base.wrapping_add(start as usize));
            let mut ends = starts;
            for lane in &lanes {
                // SAFETY: a slot has room for the most that all lanes write, and `SLACK` more.
                unsafe { lane.spread(&mut ends[..tile.len()], tile.clone(), &mut self.padded) };
            }
            out.bytes.reserve(room);
            for ((row, start), end) in tile.zip(starts).zip(ends) {
                if rejected.next_if_eq(&row).is_none() {
                    // SAFETY: `start..end` is written and lies in a slot, which has `SLACK` bytes after
                    // it. `out.bytes` has room for all the slots whole.
                    unsafe {
                        let (at, length) = (out.bytes.len(), end.offset_from_unsigned(start));
                        copy(start, out.bytes.as_mut_ptr().add(at), length);
                        out.bytes.set_len(at + length);
                    }
                    out.offsets.push(out.bytes.len() as u32);
                }
            }
        }
        Ok(())
    }
}

fn has_sound_offsets(column: &Column, rows: usize) -> bool {
    let offsets = &column.offsets;
    // Folding, unlike stopping at the first fault, compiles to SIMD.
    offsets.len() == rows + 1
        && offsets[rows] as usize <= column.values.len()
        && offsets.iter().zip(&offsets[1..]).fold(0, |bad, (start, end)| bad | u32::from(start > end)) == 0
}

/// Where each row's slot starts, and after those where the last one ends.
fn slot_starts(variable: &[&Column], fixed: u32, tile: &Range<usize>) -> [u32; TILE_ROWS + 1] {
    let mut starts = std::array::from_fn(|row| fixed.wrapping_mul(row as u32));
    for column in variable {
        let offsets = &column.offsets[tile.start..=tile.end];
        let add = |(start, offset): (&mut u32, &u32)| *start += offset - offsets[0];
        match <&[u32; TILE_ROWS + 1]>::try_from(offsets) {
            // A known length unrolls.
            Ok(whole) => starts.iter_mut().zip(whole).for_each(add),
            Err(_) => starts.iter_mut().zip(offsets).for_each(add),
        }
    }
    starts
}

impl<'a> Lane<'a> {
    fn new(part: &'a Part, rows: &'a Rows, rejects: &mut Vec<Reject>) -> Self {
        let (column, name, writer) = match part {
            Part::Constant(bytes) => return Self { values: Values::Constant(bytes), union: None },
            Part::Column { index, name, writer } => (&rows.columns[*index], name, writer),
        };
        Self::plain(writer, column).unwrap_or_else(|| {
            let mut encoded = Column { offsets: Vec::with_capacity(rows.len + 1), ..Column::default() };
            encoded.offsets.push(0);
            encoded.values.reserve(column.size());
            for row in 0..rows.len {
                if let Err(misfit) = writer.write(&mut encoded.values, column, row) {
                    let misfit = misfit.within(name);
                    rejects.push(Reject::new(row, &misfit.reason).in_column(misfit.column()));
                }
                encoded.end_bytes();
            }
            Self { values: Values::Encoded(encoded), union: None }
        })
    }

    /// `None` for a column that needs the general writer.
    fn plain(writer: &Writer, column: &'a Column) -> Option<Self> {
        let one_byte = |branch: usize| (branch < 64).then_some(branch as u8 * 2);
        let validity = column.validity.as_deref();
        let values = match writer {
            Writer::Required(inner) if validity.is_none() => return Self::plain(inner, column),
            Writer::Nullable(null, inner) => {
                let lane = Self::plain(inner, column)?;
                return Some(Self {
                    union: Some(Union { validity, null: one_byte(*null)?, ..lane.union? }),
                    ..lane
                });
            }
            Writer::Branch(branch, inner) => {
                let union = Some(Union { validity: None, null: 0, value: one_byte(*branch)? });
                return Some(Self { union, ..Self::plain(inner, column)? });
            }
            Writer::Boolean => Values::Booleans(&column.values),
            Writer::Int => Values::Ints(column.values.as_chunks().0),
            Writer::Long => Values::Longs(column.values.as_chunks().0),
            Writer::Verbatim(4) => Values::Floats(column.values.as_chunks().0),
            Writer::Verbatim(8) => Values::Doubles(column.values.as_chunks().0),
            Writer::Bytes => Values::Strings(column),
            _ => return None,
        };
        Some(Self { values, union: None })
    }

    /// The most that a row takes, beside its share of [`Self::variable`].
    fn most_fixed_bytes(&self) -> u64 {
        let value = match self.values {
            Values::Constant(bytes) => bytes.len(),
            Values::Booleans(_) => 1,
            Values::Ints(_) | Values::Strings(_) => 5,
            Values::Longs(_) => MAX_VARINT_BYTES,
            Values::Floats(_) => 4,
            Values::Doubles(_) => 8,
            Values::Encoded(_) => 0,
        };
        value as u64 + u64::from(self.union.is_some())
    }

    fn variable(&self) -> Option<&Column> {
        match &self.values {
            Values::Strings(column) => Some(column),
            Values::Encoded(column) => Some(column),
            _ => None,
        }
    }

    /// Appends each row's value at its cursor.
    ///
    /// # Safety
    /// Each cursor must have room for the most that its row takes in this lane, and `SLACK` more.
    /// The offsets must be sound.
    #[inline(never)]
    unsafe fn spread(&self, cursors: &mut [*mut u8], tile: Range<usize>, padded: &mut Vec<u8>) {
        let (union, first) = (self.union, tile.start);
        // SAFETY: no closure advances by more than `most_fixed_bytes` and the value's own length, or
        // stores over `SLACK` bytes past that. `with_slack` makes the same overrun safe to read.
        unsafe {
            match &self.values {
                Values::Constant(bytes) => {
                    let from = pad(bytes, padded);
                    each(cursors, union, first, |to, _| copy(from, to, bytes.len()));
                }
                Values::Booleans(bits) => {
                    each(cursors, union, first, |to, at| put(to, [bit(bits, first + at)]))
                }
                Values::Ints(values) => {
                    let values = &values[tile][..cursors.len()];
                    each(cursors, union, first, |to, at| {
                        put_int(to, i32::from_le_bytes(*values.get_unchecked(at)))
                    });
                }
                Values::Longs(values) => {
                    let values = &values[tile][..cursors.len()];
                    each(cursors, union, first, |to, at| {
                        put_long(to, i64::from_le_bytes(*values.get_unchecked(at)))
                    });
                }
                Values::Floats(values) => {
                    let values = &values[tile];
                    each(cursors, union, first, |to, at| put(to, values[at]));
                }
                Values::Doubles(values) => {
                    let values = &values[tile];
                    each(cursors, union, first, |to, at| put(to, values[at]));
                }
                Values::Strings(column) => {
                    let value = with_slack(column, tile, padded);
                    each(cursors, union, first, |to, at| {
                        let (from, length) = value(at);
                        if length <= SLACK {
                            copy_short(from, put(to, [length as u8 * 2]));
                            to.add(1 + length)
                        } else {
                            copy(from, put_int(to, length as i32), length)
                        }
                    });
                }
                Values::Encoded(column) => {
                    let value = with_slack(column, tile, padded);
                    each(cursors, union, first, |to, at| {
                        let (from, length) = value(at);
                        copy(from, to, length)
                    });
                }
            }
        }
    }
}

/// Finds the values of a tile by their place in it, each with `SLACK` readable bytes after it.
///
/// # Safety
/// The offsets must be sound, and the result called only with places in the tile.
#[inline(always)]
unsafe fn with_slack<'a>(
    column: &'a Column,
    tile: Range<usize>,
    padded: &'a mut Vec<u8>,
) -> impl Fn(usize) -> (*const u8, usize) + 'a {
    let offsets = &column.offsets[tile.start..=tile.end];
    let (start, end) = (offsets[0] as usize, offsets[tile.len()] as usize);
    let base = if end + SLACK <= column.values.len() {
        column.values.as_ptr()
    } else {
        pad(&column.values[start..end], padded).wrapping_sub(start)
    };
    move |at| {
        // SAFETY: `offsets` has one entry more than the tile has rows.
        let (start, end) = unsafe { (*offsets.get_unchecked(at), *offsets.get_unchecked(at + 1)) };
        (base.wrapping_add(start as usize), (end - start) as usize)
    }
}

fn pad(bytes: &[u8], padded: &mut Vec<u8>) -> *const u8 {
    padded.clear();
    padded.extend_from_slice(bytes);
    padded.extend_from_slice(&[0; SLACK]);
    padded.as_ptr()
}

/// Calls `write` with the cursor and the place in the tile of each row that has a value.
///
/// # Safety
/// With a union, each cursor must have room for a byte more than `write` needs.
#[inline(always)]
unsafe fn each(
    cursors: &mut [*mut u8],
    union: Option<Union>,
    first: usize,
    write: impl Fn(*mut u8, usize) -> *mut u8,
) {
    let Some(Union { validity, null, value }) = union else {
        // Four at a time, since the sandbox checks its deadline in every turn of a loop.
        let (fours, rest) = cursors.as_chunks_mut::<4>();
        let mut at = 0;
        for [a, b, c, d] in fours {
            *a = write(*a, at);
            *b = write(*b, at + 1);
            *c = write(*c, at + 2);
            *d = write(*d, at + 3);
            at += 4;
        }
        for (cursor, at) in rest.iter_mut().zip(at..) {
            *cursor = write(*cursor, at);
        }
        return;
    };
    for (at, cursor) in cursors.iter_mut().enumerate() {
        let is_null = validity.is_some_and(|bits| bit(bits, first + at) == 0);
        // SAFETY: the caller vouches for this byte.
        let after = unsafe { put(*cursor, [if is_null { null } else { value }]) };
        *cursor = if is_null { after } else { write(after, at) };
    }
}

#[inline(always)]
fn bit(bits: &[u8], index: usize) -> u8 {
    bits[index / 8] >> (index % 8) & 1
}

/// # Safety
/// `to` must have room for `N` bytes.
#[inline(always)]
unsafe fn put<const N: usize>(to: *mut u8, bytes: [u8; N]) -> *mut u8 {
    // SAFETY: the caller vouches for the room.
    unsafe {
        to.cast::<[u8; N]>().write(bytes);
        to.add(N)
    }
}

/// # Safety
/// `from` must be readable and `to` writable for `length + SLACK` bytes, without overlap.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, length: usize) -> *mut u8 {
    // SAFETY: no step starts past `length`, and none is longer than `SLACK`.
    unsafe {
        copy_short(from, to);
        if length > 16 * SLACK {
            from.copy_to_nonoverlapping(to, length);
        } else {
            let mut done = SLACK;
            while done < length {
                copy_short(from.add(done), to.add(done));
                done += SLACK;
            }
        }
        to.add(length)
    }
}

/// # Safety
/// `to` must have room for 8 bytes.
#[inline(always)]
unsafe fn put_int(to: *mut u8, value: i32) -> *mut u8 {
    // SAFETY: the caller vouches for the room, and 32 bits are under 56.
    unsafe { put_varint(to, u64::from(((value << 1) ^ (value >> 31)) as u32)) }
}

/// # Safety
/// `to` must have room for 16 bytes.
#[inline(always)]
unsafe fn put_long(to: *mut u8, value: i64) -> *mut u8 {
    let bits = zigzag(value);
    // SAFETY: the caller vouches for two stores of 8 bytes.
    unsafe {
        if bits < 1 << 56 {
            return put_varint(to, bits);
        }
        put_varint(put(to, (septets(bits) | CONTINUED).to_le_bytes()), bits >> 56)
    }
}

const CONTINUED: u64 = 0x8080_8080_8080_8080;

/// Writes a number under 2^56 without a branch.
///
/// # Safety
/// `to` must have room for 8 bytes.
#[inline(always)]
unsafe fn put_varint(to: *mut u8, bits: u64) -> *mut u8 {
    let spread = septets(bits);
    let unused_bits = (spread | 1).leading_zeros() & !7;
    // SAFETY: the caller vouches for the room, and the cursor moves by 8 at most.
    unsafe {
        put(to, (spread | CONTINUED >> 8 >> unused_bits).to_le_bytes());
        to.add(8 - unused_bits as usize / 8)
    }
}

/// The low 56 bits, seven to a byte.
#[inline(always)]
fn septets(bits: u64) -> u64 {
    let halves = bits & 0x0fff_ffff | (bits & 0x00ff_ffff_f000_0000) << 4;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    quarters + (quarters & 0x3f80_3f80_3f80_3f80)
}
