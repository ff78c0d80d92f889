//! One record's bytes, laid out so that a scan needs no test for their end.

use std::marker::PhantomData;
use std::ops::Range;

use wide::u8x16;

use super::fault::{Parsed, expected};

/// The most that is read at once.
const PADDING: usize = 32;

/// Bytes with room behind them, of which any stretch can be a [`Text`].
pub struct Padded {
    /// Always ends in `PADDING` bytes that are not content.
    bytes: Vec<u8>,
    /// The byte that the last text's end mark replaced, and its place.
    covered: Option<(usize, u8)>,
}

impl Default for Padded {
    fn default() -> Self {
        Self { bytes: vec![0; PADDING], covered: None }
    }
}

impl Padded {
    pub fn size(&self) -> usize {
        self.bytes.len() - PADDING
    }

    pub fn set(&mut self, content: &[u8]) {
        self.discard(self.size());
        self.append(content);
    }

    pub fn append(&mut self, content: &[u8]) {
        self.uncover();
        self.bytes.reserve(content.len());
        self.bytes.truncate(self.size());
        self.bytes.extend_from_slice(content);
        self.bytes.extend_from_slice(&[0; PADDING]);
    }

    /// Drops the first bytes.
    pub fn discard(&mut self, count: usize) {
        self.uncover();
        self.bytes.drain(..count.min(self.size()));
    }

    pub fn content(&mut self) -> &[u8] {
        self.uncover();
        &self.bytes[..self.size()]
    }

    #[inline]
    pub fn text(&mut self, range: Range<usize>) -> Text<'_> {
        self.uncover();
        self.covered = Some((range.end, std::mem::take(&mut self.bytes[range.end])));
        let end = self.bytes[range.clone()].len();
        let start = self.bytes[range.start..range.end + PADDING].as_ptr();
        Text { start, end, bytes: PhantomData }
    }

    pub fn whole(&mut self) -> Text<'_> {
        self.text(0..self.size())
    }

    #[inline]
    fn uncover(&mut self) {
        if let Some((at, byte)) = self.covered.take() {
            self.bytes[at] = byte;
        }
    }
}

/// A record, and behind it a zero byte. JSON allows that byte nowhere, so every scan stops there.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// Points to `end + PADDING` bytes.
    start: *const u8,
    end: usize,
    bytes: PhantomData<&'a [u8]>,
}

/// What follows a bracket or an item.
pub enum Next {
    /// Where an item starts.
    Item(usize),
    /// The position after the closing bracket.
    End(usize),
}

impl<'a> Text<'a> {
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: `start` points to more than `end` bytes, which are borrowed for `'a`.
        unsafe { std::slice::from_raw_parts(self.start, self.end) }
    }

    #[inline(always)]
    fn read<const N: usize>(self, at: usize) -> [u8; N] {
        const { assert!(N <= PADDING) };
        assert!(at <= self.end);
        // SAFETY: `at + N` is at most `end + PADDING`, and an array of bytes needs no alignment.
        unsafe { self.start.add(at).cast::<[u8; N]>().read() }
    }

    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        self.read::<1>(at)[0]
    }

    /// Eight bytes, the first of them lowest.
    #[inline(always)]
    pub fn word(self, at: usize) -> u64 {
        u64::from_le_bytes(self.read(at))
    }

    #[inline(always)]
    pub fn block(self, at: usize) -> u8x16 {
        u8x16::from_array(self.read(at))
    }

    #[inline(always)]
    pub fn two_blocks(self, at: usize) -> [u8x16; 2] {
        wide::bytemuck::cast(self.read::<32>(at))
    }

    /// The position after `literal`, if that stands here.
    #[inline(always)]
    pub fn after<const N: usize>(self, at: usize, literal: &[u8; N]) -> Option<usize> {
        let mut wanted = [0; 8];
        wanted[..N].copy_from_slice(literal);
        (self.word(at) & (u64::MAX >> (64 - 8 * N)) == u64::from_le_bytes(wanted)).then_some(at + N)
    }

    #[inline(always)]
    pub fn skip_space(self, at: usize) -> usize {
        match self.byte(at) {
            b'!'.. => at,
            b' ' if self.byte(at + 1) > b' ' => at + 1,
            _ => self.skip_much_space(at),
        }
    }

    #[inline(never)]
    fn skip_much_space(self, mut at: usize) -> usize {
        while is_space(self.byte(at)) {
            let spaces = self.block(at + 1).simd_eq(u8x16::splat(b' ')).to_bitmask();
            at += 1 + spaces.trailing_ones() as usize;
        }
        at
    }

    /// `at` is on an opening bracket, which `close` matches.
    #[inline(always)]
    pub fn first_item(self, at: usize, close: u8) -> Next {
        let at = self.skip_space(at + 1);
        if self.byte(at) == close { Next::End(at + 1) } else { Next::Item(at) }
    }

    /// `at` is just after an item.
    #[inline(always)]
    pub fn next_item(self, at: usize, close: u8) -> Parsed<Next> {
        let at = if self.byte(at) > b' ' { at } else { self.skip_much_space(at) };
        match self.byte(at) {
            b',' => Ok(Next::Item(self.skip_space(at + 1))),
            byte if byte == close => Ok(Next::End(at + 1)),
            _ => Err(expected(if close == b'}' { "`,` or `}`" } else { "`,` or `]`" }, at)),
        }
    }

    /// From the end of a key to the start of its value.
    #[inline]
    pub fn skip_colon(self, at: usize) -> Parsed {
        let at = self.skip_space(at);
        if self.byte(at) == b':' { Ok(self.skip_space(at + 1)) } else { Err(expected("`:`", at)) }
    }

    /// Where the record's value starts. Joining files leaves a byte-order mark before some records.
    #[inline(always)]
    pub fn value_start(self) -> usize {
        self.skip_space(self.after(0, b"\xef\xbb\xbf").unwrap_or(0))
    }

    #[inline(always)]
    pub fn ends_at(self, at: usize) -> bool {
        at == self.end || self.skip_space(at) == self.end
    }
}

#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}
