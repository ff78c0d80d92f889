//! Reads Avro's primitives with loads of a fixed width.

use std::marker::PhantomData;
use std::ops::Range;

use super::fault::Fault;
use crate::wire::{SLACK, unzigzag};

/// Bytes with [`SLACK`] more after them, so that a load may run past the end of a value.
pub struct Padded(Vec<u8>);

impl Default for Padded {
    fn default() -> Self {
        Self(vec![0; SLACK])
    }
}

impl Padded {
    pub fn set(&mut self, bytes: &[u8]) {
        self.0.clear();
        self.0.reserve(bytes.len() + SLACK);
        self.0.extend_from_slice(bytes);
        self.0.extend_from_slice(&[0; SLACK]);
    }

    #[inline(always)]
    pub fn cursor(&self, range: Range<usize>) -> Cursor<'_> {
        let start = self.0[range.start..range.end + SLACK].as_ptr();
        Cursor { at: start, end: start.wrapping_add(range.len()), bytes: PhantomData }
    }
}

/// `at` never passes `end`, and `SLACK` bytes after `end` are readable.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    at: *const u8,
    end: *const u8,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn remaining(&self) -> usize {
        self.end.addr() - self.at.addr()
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        if length > self.remaining() {
            return Err(Fault::Truncated);
        }
        // SAFETY: the bytes lie before `end`.
        let taken = unsafe { std::slice::from_raw_parts(self.at, length) };
        self.at = self.at.wrapping_add(length);
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take(N)?.try_into().map_err(|_| Fault::Truncated)
    }

    /// The next bytes, of which those past the end mean nothing.
    #[inline(always)]
    pub fn peek<const N: usize>(&self) -> &'a [u8; N] {
        const { assert!(N <= SLACK) };
        // SAFETY: `at` is at most `end`, and `N` bytes are within the slack.
        unsafe { &*self.at.cast() }
    }

    #[inline(always)]
    pub fn advanced(self, length: usize) -> Option<Self> {
        (length <= self.remaining()).then_some(Self { at: self.at.wrapping_add(length), ..self })
    }

    /// A varint of at most 8 bytes, and the cursor after it.
    #[inline(always)]
    pub fn short_varint(self) -> Option<(u64, Self)> {
        let word = u64::from_le_bytes(*self.peek());
        if word & 0x80 == 0 {
            return Some((word & 0x7f, self.advanced(1)?));
        }
        let last_bytes = !word & 0x8080_8080_8080_8080;
        if last_bytes == 0 {
            return None;
        }
        let after = self.advanced(last_bytes.trailing_zeros() as usize / 8 + 1)?;
        Some((join_septets(word & (last_bytes ^ (last_bytes - 1))), after))
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Fault> {
        if let Some((bits, after)) = self.short_varint() {
            *self = after;
            return Ok(bits);
        }
        // With 8 bytes at hand, it is a long one.
        let low = join_septets(u64::from_le_bytes(self.array()?));
        let [ninth] = self.array()?;
        let [tenth] = if ninth < 0x80 { [0] } else { self.array()? };
        if tenth > 1 {
            return Err(Fault::LongVarint);
        }
        Ok(low | u64::from(ninth & 0x7f) << 56 | u64::from(tenth) << 63)
    }

    #[inline(always)]
    pub fn long(&mut self) -> Result<i64, Fault> {
        self.varint().map(unzigzag)
    }

    #[inline(always)]
    pub fn int(&mut self) -> Result<i32, Fault> {
        let long = self.long()?;
        i32::try_from(long).map_err(|_| Fault::NotAnInt(long))
    }

    /// A number from 0 up to, but not including, `limit`. `fault` is given any other.
    #[inline(always)]
    pub fn index(&mut self, limit: usize, fault: impl FnOnce(i64) -> Fault) -> Result<usize, Fault> {
        let bits = self.varint()?;
        // The sign is the lowest bit, so a negative number rotates into a huge one.
        let index = bits.rotate_right(1);
        if index < limit as u64 { Ok(index as usize) } else { Err(fault(unzigzag(bits))) }
    }

    #[inline(always)]
    pub fn length(&mut self) -> Result<usize, Fault> {
        self.index(i32::MAX as usize, Fault::Length)
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.length()?;
        self.take(length)
    }

    /// How many entries the next block of an array or a map has. After the last block, 0.
    #[inline(always)]
    pub fn block_count(&mut self) -> Result<u32, Fault> {
        let count = self.long()?;
        if count < 0 {
            self.length()?;
        }
        u32::try_from(count.unsigned_abs()).map_err(|_| Fault::Length(count))
    }
}

/// The low seven bits of each byte, side by side.
#[inline(always)]
fn join_septets(word: u64) -> u64 {
    let pairs = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let quads = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    quads & 0x0fff_ffff | (quads & 0x0fff_ffff_0000_0000) >> 4
}
