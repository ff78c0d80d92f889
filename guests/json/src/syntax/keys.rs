//! Finds an object's keys by number. Writers keep to one order, so the key that came next last time is
//! tried first, with one comparison.

use std::collections::HashMap;

use cofferdam_sdk::text::write_json_string;
use foldhash::fast::FixedState;
use wide::u8x16;

use super::{Parsed, Text, string};

#[derive(Default)]
pub struct Keys {
    spellings: Vec<Spelling>,
    names: Vec<String>,
    by_name: HashMap<Box<[u8]>, usize, FixedState>,
    /// The key that last opened an object.
    first: usize,
}

/// A key with its quotes and its colon.
struct Spelling {
    blocks: [u8x16; 2],
    /// A bit for each byte of `blocks` that counts.
    mask: u32,
    length: usize,
    /// The key that last followed this one.
    next: usize,
}

impl Keys {
    /// For `previous`, at the start of an object.
    pub const NONE: usize = usize::MAX;

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn index_of(&self, name: &[u8]) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn add(&mut self, name: &str) -> usize {
        let (index, mut spelt) = (self.names.len(), Vec::new());
        write_json_string(&mut spelt, name.as_bytes());
        spelt.push(b':');
        // A key that is too long is spelt as what no UTF-8 holds, and so is always found by its hash.
        let (mut bytes, length) = ([0xff; 32], spelt.len().min(32));
        if let Some(room) = bytes.get_mut(..spelt.len()) {
            room.copy_from_slice(&spelt);
        }
        let (blocks, mask) = (wide::bytemuck::cast(bytes), u32::MAX >> (32 - length));
        self.spellings.push(Spelling { blocks, mask, length, next: index + 1 });
        self.names.push(name.to_owned());
        self.by_name.insert(name.as_bytes().into(), index);
        index
    }

    /// Reads the key at `at`, which follows the key `previous`. Gives its number, if it has one, and the start
    /// of its value.
    #[inline(always)]
    pub fn find(
        &mut self,
        text: Text,
        at: usize,
        previous: usize,
        scratch: &mut Vec<u8>,
    ) -> Parsed<(Option<usize>, usize)> {
        let guess = self.spellings.get(previous).map_or(self.first, |spelling| spelling.next);
        if let Some(Spelling { blocks, mask, length, .. }) = self.spellings.get(guess) {
            let [low, high] = text.two_blocks(at);
            let equal = low.simd_eq(blocks[0]).to_bitmask() | high.simd_eq(blocks[1]).to_bitmask() << 16;
            if equal & mask == *mask {
                return Ok((Some(guess), text.skip_space(at + length)));
            }
        }
        self.look_up(text, at, previous, scratch)
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        text: Text,
        at: usize,
        previous: usize,
        scratch: &mut Vec<u8>,
    ) -> Parsed<(Option<usize>, usize)> {
        let (name, end) = string::key(text, at, scratch)?;
        let found = self.index_of(name);
        if let Some(index) = found {
            *self.spellings.get_mut(previous).map_or(&mut self.first, |spelling| &mut spelling.next) = index;
        }
        Ok((found, text.skip_colon(end)?))
    }
}
