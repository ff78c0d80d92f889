//! Numbers the distinct values of a column. A general hash table waits for the cache at each value in turn, which took
//! most of the time of the benchmark "weblog to Parquet". Here a pass without branches guesses a whole stretch first.

const FIRST_SLOTS: usize = 64;
const GROWTH: usize = 4;
const UNKNOWN: u32 = u32::MAX;

/// Equal values have equal keys.
pub type Key<const WORDS: usize> = [u64; WORDS];

/// The values that a stretch of keys stands for, and those that the dictionary has.
pub trait Entries {
    /// Whether the value at this place in the stretch is the entry of this index, given that their keys are equal.
    fn is(&self, place: usize, index: u32) -> bool;
    fn add(&mut self, place: usize);
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// 0 while it is vacant.
    code: u32,
    index: u32,
}

pub struct Dictionary<const WORDS: usize> {
    /// By index.
    keys: Vec<Key<WORDS>>,
    /// A power of two of them, at most half taken. A code's high bits say where the search begins.
    slots: Vec<Slot>,
}

impl<const WORDS: usize> Default for Dictionary<WORDS> {
    fn default() -> Self {
        Self { keys: Vec::new(), slots: vec![Slot::default(); FIRST_SLOTS] }
    }
}

impl<const WORDS: usize> Dictionary<WORDS> {
    /// Appends each key's index, and adds the values that are new.
    pub fn index(&mut self, keys: &[Key<WORDS>], entries: &mut impl Entries, indexes: &mut Vec<u32>) {
        let first = indexes.len();
        indexes.resize(first + keys.len(), UNKNOWN);
        self.guess(keys, &mut indexes[first..]);
        self.confirm(keys, &mut indexes[first..]);
        for (place, index) in indexes[first..].iter_mut().enumerate() {
            if *index == UNKNOWN || !entries.is(place, *index) {
                *index = self.find_or_add(&keys[place], place, entries);
            }
        }
    }

    fn home(&self, code: u32) -> usize {
        ((u64::from(code) * self.slots.len() as u64) >> u32::BITS) as usize
    }

    fn next(&self, at: usize) -> usize {
        (at + 1) & (self.slots.len() - 1)
    }

    /// Right for most values that are known.
    #[inline(never)]
    fn guess(&self, keys: &[Key<WORDS>], guesses: &mut [u32]) {
        for (code, guess) in keys.iter().map(code_of).zip(guesses) {
            let home = self.home(code);
            let (first, second) = (self.slots[home], self.slots[self.next(home)]);
            *guess = std::hint::select_unpredictable(first.code == code, first.index, second.index);
        }
    }

    #[inline(never)]
    fn confirm(&self, keys: &[Key<WORDS>], guesses: &mut [u32]) {
        for (key, guess) in keys.iter().zip(guesses) {
            let is_right = self.keys.get(*guess as usize).is_some_and(|known| equal(known, key));
            *guess = std::hint::select_unpredictable(is_right, *guess, UNKNOWN);
        }
    }

    #[inline(never)]
    fn find_or_add(&mut self, key: &Key<WORDS>, place: usize, entries: &mut impl Entries) -> u32 {
        let code = code_of(key);
        let mut at = self.home(code);
        while let Slot { code: known @ 1.., index } = self.slots[at] {
            if known == code && equal(&self.keys[index as usize], key) && entries.is(place, index) {
                return index;
            }
            at = self.next(at);
        }
        let index = self.keys.len() as u32;
        self.slots[at] = Slot { code, index };
        self.keys.push(*key);
        entries.add(place);
        if self.keys.len() * 2 > self.slots.len() {
            self.grow();
        }
        index
    }

    fn grow(&mut self) {
        let larger = vec![Slot::default(); self.slots.len() * GROWTH];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.code != 0) {
            let mut at = self.home(slot.code);
            while self.slots[at].code != 0 {
                at = self.next(at);
            }
            self.slots[at] = slot;
        }
    }
}

/// The usual hashes multiply to 128 bits, which WebAssembly cannot.
#[inline(always)]
pub fn mix(state: u64, word: u64) -> u64 {
    let product = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

#[inline(always)]
fn code_of<const WORDS: usize>(key: &Key<WORDS>) -> u32 {
    (key.iter().copied().fold(0, mix) >> 32) as u32 | 1
}

/// `==` would call `memcmp`, which in WebAssembly goes byte by byte.
#[inline(always)]
fn equal<const WORDS: usize>(one: &Key<WORDS>, other: &Key<WORDS>) -> bool {
    one.iter().zip(other).fold(0, |difference, (a, b)| difference | a ^ b) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Numbers<'a> {
        stretch: &'a [u64],
        known: &'a mut Vec<u64>,
    }

    impl Entries for Numbers<'_> {
        fn is(&self, place: usize, index: u32) -> bool {
            self.known[index as usize] == self.stretch[place]
        }

        fn add(&mut self, place: usize) {
            self.known.push(self.stretch[place]);
        }
    }

    #[test]
    fn values_that_share_a_key_stay_apart_and_none_is_entered_twice() {
        let values: Vec<u64> = (0..20_000).map(|number| number * number % 3001).collect();
        let (mut dictionary, mut known, mut indexes) = (Dictionary::default(), Vec::new(), Vec::new());
        for stretch in values.chunks(300) {
            let keys: Vec<Key<1>> = stretch.iter().map(|value| [value / 4]).collect();
            dictionary.index(&keys, &mut Numbers { stretch, known: &mut known }, &mut indexes);
        }
        assert_eq!(indexes.iter().map(|&index| known[index as usize]).collect::<Vec<_>>(), values);
        assert_eq!(known.len(), values.iter().collect::<std::collections::HashSet<_>>().len());
    }
}
