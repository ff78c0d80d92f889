//! Which rows have a value: those that are not null, nor inside a struct that is.

use std::borrow::Cow;

/// A set bit for each row that has a value. `None`: all do. Bits past the last row mean nothing.
pub type Mask<'a> = Option<&'a [u8]>;

pub fn both<'a>(one: Mask<'a>, other: Mask<'a>) -> Option<Cow<'a, [u8]>> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.iter().zip(other).map(|(one, other)| one & other).collect()),
        _ => one.or(other).map(Cow::Borrowed),
    }
}

#[inline(always)]
pub fn has(mask: Mask, row: usize) -> bool {
    mask.is_none_or(|bits| bits[row / 8] >> (row % 8) & 1 == 1)
}

#[inline(always)]
pub fn for_each_absent(mask: Mask, rows: usize, mut visit: impl FnMut(usize)) {
    for (index, bits) in mask.unwrap_or_default().iter().enumerate() {
        let mut absent = !bits;
        while absent != 0 {
            let row = index * 8 + absent.trailing_zeros() as usize;
            if row < rows {
                visit(row);
            }
            absent &= absent - 1;
        }
    }
}

/// A byte a row, which is 1 for null.
pub fn write_null_map(mask: Mask, rows: usize, out: &mut Vec<u8>) {
    const ONES: u64 = u64::MAX / 0xff;
    let end = out.len() + rows;
    for bits in mask.unwrap_or_default() {
        // Byte n keeps bit n alone, and the addition carries that to the byte's top.
        let spread = (u64::from(!bits) * ONES) & 0x8040_2010_0804_0201;
        out.extend_from_slice(&((spread + 0x7f * ONES) >> 7 & ONES).to_le_bytes());
    }
    out.resize(end, 0);
}
