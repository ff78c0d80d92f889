//! `LowCardinality`: keys, and for each row the index of its key. Key 0 is a filler, which in a nullable
//! column means null. The server builds its own dictionary from these, so a key may occur twice.

use cofferdam_sdk::Column;

use super::mask::{Mask, for_each_absent};
use super::{write_string, write_u64};

/// "The keys follow" and "they replace the earlier ones". The lowest byte gives the width of an index.
const FLAGS: usize = 0x600;
/// After this many collisions a key is simply repeated, so no input makes the search slow.
const MAX_PROBES: usize = 8;
const MAX_SLOTS: usize = 1 << 16;
const SHORT: usize = 16;

/// For each length, the bits of 16 bytes that belong to a value so long.
const OWN_BITS: [[u64; 2]; SHORT + 1] = {
    let mut masks = [[0; 2]; SHORT + 1];
    let mut length = 1;
    while length <= SHORT {
        let bits = u128::MAX >> (128 - 8 * length);
        masks[length] = [bits as u64, (bits >> 64) as u64];
        length += 1;
    }
    masks
};

pub fn write(key_count: usize, keys: &[u8], indexes: &[u32], out: &mut Vec<u8>) {
    fn narrowed<const WIDTH: usize>(indexes: &[u32], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + indexes.len() * WIDTH, 0);
        for (to, index) in out[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(indexes) {
            to.copy_from_slice(&index.to_le_bytes()[..WIDTH]);
        }
    }
    // The items of arrays that are all empty have no dictionary.
    if indexes.is_empty() {
        return;
    }
    let log_width = usize::from(key_count > 1 << 8) + usize::from(key_count > 1 << 16);
    write_u64(out, FLAGS | log_width);
    write_u64(out, key_count);
    out.extend_from_slice(keys);
    write_u64(out, indexes.len());
    [narrowed::<1>, narrowed::<2>, narrowed::<4>][log_width](indexes, out);
}

/// Finds the distinct values of a column of text or bytes.
pub fn write_strings(column: &Column, mask: Mask, out: &mut Vec<u8>) {
    let mut keys = Keys::new(&column.values, column.len);
    let mut indexes = vec![0; column.len];
    // Each turn of a loop checks the deadline, so it does four rows.
    let (fours, rest) = indexes.as_chunks_mut::<4>();
    for (four, &[a, b, c, d, end]) in fours.iter_mut().zip(column.offsets.array_windows().step_by(4)) {
        *four = [keys.index_of(a, b), keys.index_of(b, c), keys.index_of(c, d), keys.index_of(d, end)];
    }
    for (index, &[start, end]) in rest.iter_mut().zip(column.offsets[fours.len() * 4..].array_windows()) {
        *index = keys.index_of(start, end);
    }
    for_each_absent(mask, column.len, |row| indexes[row] = 0);
    write(keys.entries.len(), &keys.encoded, &indexes, out);
}

struct Keys<'a> {
    values: &'a [u8],
    /// Indexes of entries, by hash. 0 is a free slot.
    slots: Vec<u32>,
    entries: Vec<Entry>,
    encoded: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// A short value itself, or a long one's digest.
    words: [u64; 2],
    start: u32,
    length: u32,
}

impl<'a> Keys<'a> {
    fn new(values: &'a [u8], rows: usize) -> Self {
        let slots = vec![0; (rows * 2).next_power_of_two().min(MAX_SLOTS)];
        Self { values, slots, entries: vec![Entry::default()], encoded: vec![0] }
    }

    #[inline(always)]
    fn index_of(&mut self, start: u32, end: u32) -> u32 {
        let length = end - start;
        // Reading past a short value, and masking, takes neither a loop nor a call.
        let window = self.values.get(start as usize..).and_then(<[u8]>::first_chunk);
        let words = match (window, OWN_BITS.get(length as usize)) {
            (Some(window), Some(own)) => {
                let [low, high] = words_of(window);
                [low & own[0], high & own[1]]
            }
            _ => digest(&self.values[start as usize..end as usize]),
        };
        let wanted = Entry { words, start, length };
        let slot = (mix(mix(length.into(), words[0]), words[1]) >> 48) as usize & (self.slots.len() - 1);
        let index = self.slots[slot];
        if index != 0 && self.matches(index, &wanted) { index } else { self.search(slot, wanted) }
    }

    #[inline(always)]
    fn matches(&self, index: u32, wanted: &Entry) -> bool {
        let entry = &self.entries[index as usize];
        let differences = (entry.words[0] ^ wanted.words[0]) | (entry.words[1] ^ wanted.words[1]);
        differences == 0
            && entry.length == wanted.length
            && (wanted.length as usize <= SHORT || self.bytes(entry) == self.bytes(wanted))
    }

    #[inline(never)]
    fn search(&mut self, first_slot: usize, wanted: Entry) -> u32 {
        let new = self.entries.len() as u32;
        for probe in 0..MAX_PROBES {
            let slot = (first_slot + probe) & (self.slots.len() - 1);
            match self.slots[slot] {
                0 => {
                    self.slots[slot] = new;
                    break;
                }
                index if self.matches(index, &wanted) => return index,
                _ => {}
            }
        }
        self.entries.push(wanted);
        let bytes = self.bytes(&wanted);
        write_string(&mut self.encoded, bytes);
        new
    }

    #[inline(always)]
    fn bytes(&self, entry: &Entry) -> &'a [u8] {
        &self.values[entry.start as usize..][..entry.length as usize]
    }
}

#[inline(always)]
fn words_of(bytes: &[u8; SHORT]) -> [u64; 2] {
    let both = u128::from_le_bytes(*bytes);
    [both as u64, (both >> 64) as u64]
}

#[inline(always)]
fn mix(state: u64, word: u64) -> u64 {
    (state.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// For a short value, the same words as the masked window gives.
#[inline(never)]
fn digest(value: &[u8]) -> [u64; 2] {
    match value.last_chunk().filter(|_| value.len() > SHORT) {
        Some(last) => value
            .as_chunks()
            .0
            .iter()
            .map(words_of)
            .fold(words_of(last), |state, words| [mix(state[0], words[0]), mix(state[1], words[1])]),
        None => {
            let mut padded = [0; SHORT];
            padded[..value.len()].copy_from_slice(value);
            words_of(&padded)
        }
    }
}
