//! One field of one record, and the SIMD scans over it.

use std::marker::PhantomData;

use wide::i8x16;

/// How many bytes are loaded or stored at once.
pub const BLOCK: usize = 32;

/// A field's bytes, after which at least [`BLOCK`] more can be read. So a short field is one load and
/// a mask, where a slice would need a loop or a call to `memcpy`.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    start: *const u8,
    len: usize,
    text: PhantomData<&'a [u8]>,
}

impl<'a> Cell<'a> {
    /// # Safety
    /// `len + BLOCK` bytes from `start` must be readable, and stay unchanged, for `'a`.
    #[inline(always)]
    pub unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self { start, len, text: PhantomData }
    }

    /// The first `len` bytes of `text`, if a block follows them.
    #[inline(always)]
    pub fn new(text: &'a [u8], len: usize) -> Option<Self> {
        // SAFETY: the condition puts `len + BLOCK` bytes within `text`.
        (len <= text.len().checked_sub(BLOCK)?).then(|| unsafe { Self::from_raw(text.as_ptr(), len) })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn start(self) -> *const u8 {
        self.start
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: `len` bytes are readable for `'a`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// The block at its start, which may run past its end.
    #[inline(always)]
    pub fn block(self) -> &'a [u8; BLOCK] {
        // SAFETY: a block is readable even after an empty cell.
        unsafe { &*self.start.cast() }
    }

    /// Eight bytes of [`Self::block`], the first of them lowest.
    #[inline(always)]
    pub fn word(self, at: usize) -> u64 {
        let mut word = [0; 8];
        word.copy_from_slice(&self.block()[at..at + 8]);
        u64::from_le_bytes(word)
    }

    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        let count = count.min(self.len);
        Self { start: self.start.wrapping_add(count), len: self.len - count, ..self }
    }

    #[inline(always)]
    pub fn take(self, count: usize) -> Self {
        Self { len: count.min(self.len), ..self }
    }

    /// A bit for each of its bytes in the first block that passes the test.
    #[inline(always)]
    fn bits(self, test: impl Fn(i8x16) -> u32) -> u32 {
        let halves = self.block().as_chunks().0;
        let all = test(lanes(&halves[0])) | test(lanes(&halves[1])) << 16;
        all & ((1_u64 << self.len.min(BLOCK)) - 1) as u32
    }

    #[inline(always)]
    fn non_spaces(self) -> u32 {
        self.bits(|lanes| lanes.simd_eq(i8x16::splat(b' ' as i8)).to_bitmask() ^ 0xffff)
    }

    #[inline(always)]
    pub fn trim_end(mut self) -> Self {
        while self.len > BLOCK {
            let kept = self.len - BLOCK;
            match self.skip(kept).non_spaces() {
                0 => self.len = kept,
                bits => return self.take(self.len - bits.leading_zeros() as usize),
            }
        }
        self.trim_block(false, true)
    }

    #[inline(always)]
    pub fn trim_start(mut self) -> Self {
        while self.len > BLOCK && self.non_spaces() == 0 {
            self = self.skip(BLOCK);
        }
        self.trim_block(true, false)
    }

    /// Trims a cell of at most a block, without a loop.
    #[inline(always)]
    pub fn trim_block(self, start: bool, end: bool) -> Self {
        let bits = self.non_spaces();
        // No bit is set past the end, so this cannot lengthen the cell.
        let cell = if end { Self { len: BLOCK - bits.leading_zeros() as usize, ..self } } else { self };
        if start { cell.skip(bits.trailing_zeros() as usize) } else { cell }
    }

    #[inline(always)]
    pub fn trim(self) -> Self {
        if self.len <= BLOCK { self.trim_block(true, true) } else { self.trim_start().trim_end() }
    }

    #[inline(always)]
    fn chars_in_block(self) -> usize {
        let continues = |lanes: i8x16| (lanes & i8x16::splat(-0x40)).simd_eq(i8x16::splat(-0x80));
        self.bits(|lanes| continues(lanes).to_bitmask() ^ 0xffff).count_ones() as usize
    }

    /// How many characters it has, as UTF-8.
    pub fn count_chars(self) -> usize {
        (0..self.len).step_by(BLOCK).map(|at| self.skip(at).chars_in_block()).sum()
    }

    /// What follows the first `count` characters of UTF-8, or nothing if there are no more.
    #[inline(always)]
    pub fn skip_chars(mut self, mut count: usize) -> Self {
        while count > 0 && self.len > 0 {
            let step = count.min(BLOCK);
            count -= self.take(step).chars_in_block();
            self = self.skip(step);
        }
        while self.bytes().first().is_some_and(|byte| byte & 0xc0 == 0x80) {
            self = self.skip(1);
        }
        self
    }

    /// As [`is_plain`].
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        if self.len >= STRIDE {
            return is_plain(self.bytes());
        }
        let block_is_plain = |block: usize| self.skip(block * BLOCK).bits(unusual_bytes) == 0;
        block_is_plain(0) && (1..self.len.div_ceil(BLOCK)).all(block_is_plain)
    }
}

/// A long step, because the sandbox checks its deadline on every turn of a loop.
const STRIDE: usize = 128;

const LEAST_PLAIN: i8 = b'\r' as i8 + 1;

/// Whether every byte is ASCII, and none is a line break or a control character below those.
#[inline(always)]
pub fn is_plain(bytes: &[u8]) -> bool {
    // Bytes above 0x7F are negative, so the least byte answers both questions.
    let Some(last) = bytes.last_chunk() else {
        return bytes.iter().fold(i8::MAX, |least, &byte| least.min(byte as i8)) >= LEAST_PLAIN;
    };
    let mut least = least_of(last);
    for stride in bytes[..bytes.len() - 1].as_chunks().0 {
        least = least.min(least_of(stride));
    }
    unusual_bytes(least) == 0
}

#[inline(always)]
fn unusual_bytes(lanes: i8x16) -> u32 {
    lanes.saturating_sub(i8x16::splat(LEAST_PLAIN)).to_bitmask()
}

#[inline(always)]
fn least_of(bytes: &[u8; STRIDE]) -> i8x16 {
    let at = |index: usize| lanes(&bytes.as_chunks().0[index]);
    (at(0).min(at(1)).min(at(2).min(at(3)))).min(at(4).min(at(5)).min(at(6).min(at(7))))
}

#[inline(always)]
fn lanes(bytes: &[u8; 16]) -> i8x16 {
    wide::bytemuck::cast(*bytes)
}

/// Digits follow the cell, as they do when the next field is a number.
#[cfg(test)]
pub fn with_cell<T>(text: &[u8], read: impl Fn(Cell) -> T) -> T {
    read(Cell::new(&[text, &[b'7'; BLOCK]].concat(), text.len()).unwrap())
}
