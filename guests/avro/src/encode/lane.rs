//! One field of a record, in a form that a tight loop spreads over the slots of a tile.

use std::borrow::Cow;
use std::ops::Range;

use cofferdam_sdk::{Column, Reject};

use super::store::{COPY_SLACK, copy, put, put_int, put_long};
use super::tile::{Datums, Tiler};
use super::value::{Part, Writer};
use crate::wire::{MAX_VARINT_BYTES, SLACK, copy_short};

pub struct Lane<'a> {
    values: Values<'a>,
    union: Option<Union<'a>>,
}

enum Values<'a> {
    Constant(&'a [u8]),
    Booleans(&'a [u8]),
    Ints(Cow<'a, [[u8; 4]]>),
    Longs(&'a [[u8; 8]]),
    Floats(&'a [[u8; 4]]),
    Doubles(&'a [[u8; 8]]),
    Strings(&'a Column),
    /// Each row's value, ready to be copied.
    Encoded(Column),
    /// Arrays or maps: `offsets` count each row's entries, and `encoded` holds them.
    Entries {
        offsets: &'a [u32],
        encoded: Column,
    },
}

/// The encoded branch numbers that stand for a null, and before a value.
#[derive(Clone, Copy)]
struct Union<'a> {
    validity: Option<&'a [u8]>,
    null: u8,
    value: u8,
}

impl<'a> Lane<'a> {
    pub fn for_part(
        part: &'a Part,
        columns: &'a [Column],
        tiler: &mut Tiler,
        rejects: &mut Vec<Reject>,
    ) -> Self {
        match part {
            Part::Constant(bytes) => Self { values: Values::Constant(bytes), union: None },
            Part::Column { index, name, writer } => Self::new(writer, &columns[*index], name, tiler, rejects),
        }
    }

    fn new(
        writer: &'a Writer,
        column: &'a Column,
        name: &str,
        tiler: &mut Tiler,
        rejects: &mut Vec<Reject>,
    ) -> Self {
        Self::whole(writer, column, tiler).unwrap_or_else(|| {
            let mut encoded = Column { offsets: Vec::with_capacity(column.len + 1), ..Column::default() };
            encoded.offsets.push(0);
            encoded.values.reserve(column.size());
            for row in 0..column.len {
                if let Err(misfit) = writer.write(&mut encoded.values, column, row) {
                    let misfit = misfit.within(name);
                    rejects.push(Reject::new(row, &misfit.reason).in_column(misfit.column()));
                }
                encoded.end_bytes();
            }
            Self { values: Values::Encoded(encoded), union: None }
        })
    }

    /// `None` for a column that must be written value by value: because of its type, or because
    /// something in it may not fit, and only that way finds out whether a row is to blame.
    fn whole(writer: &'a Writer, column: &'a Column, tiler: &mut Tiler) -> Option<Self> {
        let one_byte = |branch: usize| (branch < 64).then_some(branch as u8 * 2);
        let (validity, children, mut rejects) = (column.validity.as_deref(), &column.children, Vec::new());
        let values = match writer {
            Writer::Required(inner) if validity.is_none() => return Self::whole(inner, column, tiler),
            Writer::Nullable(null, inner) => {
                let lane = Self::whole(inner, column, tiler)?;
                return Some(Self {
                    union: Some(Union { validity, null: one_byte(*null)?, ..lane.union? }),
                    ..lane
                });
            }
            Writer::Branch(branch, inner) => {
                let union = Some(Union { validity: None, null: 0, value: one_byte(*branch)? });
                return Some(Self { union, ..Self::whole(inner, column, tiler)? });
            }
            Writer::Boolean => Values::Booleans(&column.values),
            Writer::Int => Values::Ints(column.values.as_chunks().0.into()),
            Writer::Long => Values::Longs(column.values.as_chunks().0),
            Writer::Verbatim(4) => Values::Floats(column.values.as_chunks().0),
            Writer::Verbatim(8) => Values::Doubles(column.values.as_chunks().0),
            Writer::Bytes => Values::Strings(column),
            Writer::Dictionary(inner) => Values::Ints(symbol_indexes(inner, column)?.into()),
            Writer::Record(parts) => {
                let lanes: Vec<_> =
                    parts.iter().map(|part| Self::for_part(part, children, tiler, &mut rejects)).collect();
                Values::Encoded(join(&lanes, column.len, tiler, &rejects)?)
            }
            Writer::Repeated(writers) => {
                let lanes = writers
                    .iter()
                    .map(|(child, writer)| Self::new(writer, &children[*child], "", tiler, &mut rejects));
                let entries = join(&lanes.collect::<Vec<_>>(), children[0].len, tiler, &rejects)?;
                let by_row = column.offsets.iter().map(|&entry| entries.offsets[entry as usize]).collect();
                Values::Entries {
                    offsets: &column.offsets,
                    encoded: Column { len: column.len, offsets: by_row, ..entries },
                }
            }
            _ => return None,
        };
        Some(Self { values, union: None })
    }

    /// The most that a row takes, beside its share of [`Self::variable`].
    pub fn most_fixed_bytes(&self) -> u64 {
        let value = match self.values {
            Values::Constant(bytes) => bytes.len(),
            Values::Booleans(_) => 1,
            Values::Ints(_) | Values::Strings(_) => 5,
            Values::Longs(_) => MAX_VARINT_BYTES,
            Values::Floats(_) => 4,
            Values::Doubles(_) => 8,
            Values::Encoded(_) => 0,
            Values::Entries { .. } => 6,
        };
        value as u64 + u64::from(self.union.is_some())
    }

    pub fn variable(&self) -> Option<&Column> {
        match &self.values {
            Values::Strings(column) => Some(column),
            Values::Encoded(column) | Values::Entries { encoded: column, .. } => Some(column),
            _ => None,
        }
    }

    /// Appends each row's value at its cursor.
    ///
    /// # Safety
    /// Each cursor must have room for the most that its row takes in this lane, and `COPY_SLACK` more.
    /// The offsets must ascend within their values.
    #[inline(never)]
    pub unsafe fn spread(&self, cursors: &mut [*mut u8], tile: Range<usize>, padded: &mut Vec<u8>) {
        let (union, first) = (self.union, tile.start);
        // SAFETY: no closure advances by more than `most_fixed_bytes` and the value's own length, or
        // stores over `COPY_SLACK` bytes past that. `with_slack` makes the same overrun safe to read.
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
                Values::Entries { offsets, encoded } => {
                    let (value, offsets) = (with_slack(encoded, tile, padded), &offsets[first..]);
                    each(cursors, union, first, |mut to, at| {
                        if let count @ 1.. = offsets[at + 1] - offsets[at] {
                            let (from, length) = value(at);
                            to = copy(from, put_int(to, count as i32), length);
                        }
                        put(to, [0])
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

/// The lanes' values side by side, for each of `len` rows, unless one did not fit.
fn join(lanes: &[Lane], len: usize, tiler: &mut Tiler, rejects: &[Reject]) -> Option<Column> {
    let mut joined = rejects.is_empty().then(Datums::default)?;
    tiler.pack(lanes, len, &mut joined).ok()?;
    Some(Column { len, offsets: joined.offsets, values: joined.bytes, ..Column::default() })
}

/// Looks up each entry of a dictionary once, where it is written as an enum.
fn symbol_indexes(writer: &Writer, dictionary: &Column) -> Option<Vec<[u8; 4]>> {
    let (Writer::Symbol(indexes), entries) = (writer, &dictionary.children[0]) else { return None };
    let index = |entry| Some((*indexes.get(entries.bytes(entry))? as i32).to_le_bytes());
    let by_entry = (0..entries.len).map(index).collect::<Option<Vec<_>>>()?;
    // Only a null has an entry past the dictionary.
    let by_row =
        dictionary.values.as_chunks().0.iter().map(|&entry| by_entry.get(u32::from_le_bytes(entry) as usize));
    Some(by_row.map(|index| index.copied().unwrap_or_default()).collect())
}

/// Finds the values of a tile by their place in it, each with `COPY_SLACK` readable bytes after it.
///
/// # Safety
/// The offsets must ascend within their values, and the result called only with places in the tile.
#[inline(always)]
unsafe fn with_slack<'a>(
    column: &'a Column,
    tile: Range<usize>,
    padded: &'a mut Vec<u8>,
) -> impl Fn(usize) -> (*const u8, usize) + 'a {
    let offsets = &column.offsets[tile.start..=tile.end];
    let (start, end) = (offsets[0] as usize, offsets[tile.len()] as usize);
    let base = if end + COPY_SLACK <= column.values.len() {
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
    padded.extend_from_slice(&[0; COPY_SLACK]);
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
