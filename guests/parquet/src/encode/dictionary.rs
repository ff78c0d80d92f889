//! The distinct values of a column of text or bytes, laid out as its dictionary page.

use hashbrown::HashTable;

const WORD: usize = 8;

#[derive(Default)]
pub struct Dictionary {
    /// Each value behind its length.
    pub page: Vec<u8>,
    entries: HashTable<Entry>,
}

struct Entry {
    index: u32,
    start: u32,
    length: u32,
}

impl Entry {
    fn value<'a>(&self, page: &'a [u8]) -> &'a [u8] {
        &page[self.start as usize..][..self.length as usize]
    }
}

impl Dictionary {
    pub fn count(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().map(|entry| entry.value(&self.page))
    }

    /// Adds the value if it is new.
    #[inline]
    pub fn index_of(&mut self, value: &[u8]) -> u32 {
        let (code, index, Self { page, entries }) = (hash(value), self.count(), self);
        if let Some(entry) = entries.find(code, |entry| same(entry.value(page), value)) {
            return entry.index;
        }
        put_plain(value, page);
        let entry = Entry { index, start: (page.len() - value.len()) as u32, length: value.len() as u32 };
        entries.insert_unique(code, entry, |entry| hash(entry.value(page)));
        index
    }
}

pub fn put_plain(value: &[u8], page: &mut Vec<u8>) {
    page.extend_from_slice(&(value.len() as u32).to_le_bytes());
    page.extend_from_slice(value);
}

/// The last eight bytes, or all of a shorter value.
#[inline]
fn tail(value: &[u8]) -> u64 {
    let gathered = || value.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    value.last_chunk().map_or_else(gathered, |word| u64::from_le_bytes(*word))
}

#[inline]
fn words(value: &[u8]) -> impl Iterator<Item = u64> {
    value.as_chunks::<WORD>().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The usual hashes multiply to 128 bits, which WebAssembly cannot.
#[inline]
fn hash(value: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 32
    };
    mix(mix(words(value).fold(value.len() as u64, mix), tail(value)), 0)
}

/// WebAssembly's `memcmp` goes byte by byte.
#[inline]
fn same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && tail(one) == tail(other) && words(one).zip(words(other)).all(|(a, b)| a == b)
}
