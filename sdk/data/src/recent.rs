//! A cache for what is worked out from each schema.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// For how many look-ups an entry may go unused, at first and at most.
const FIRST_PATIENCE: u64 = 8;
const MAX_PATIENCE: u64 = 4096;

/// A small map that forgets what has gone out of use. A stream's schema may change for as long as a pipeline runs,
/// and a `HashMap` would grow with it. When a forgotten key comes back, the map learns to wait longer.
pub struct Recent<K, V> {
    /// Each with the look-up that last found it.
    entries: Vec<(K, V, u64)>,
    /// The digests of keys, likewise.
    forgotten: Vec<(u64, u64)>,
    look_ups: u64,
    patience: u64,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), forgotten: Vec::new(), look_ups: 0, patience: FIRST_PATIENCE }
    }
}

fn digest(key: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

impl<K: PartialEq + Hash, V> Recent<K, V> {
    pub fn get(&mut self, key: &K) -> Option<&mut V> {
        self.find(|known, _| known == key).map(|(_, value)| value)
    }

    pub fn find(&mut self, is_wanted: impl Fn(&K, &V) -> bool) -> Option<(&K, &mut V)> {
        self.look_ups += 1;
        let (key, value, used) = self.entries.iter_mut().find(|(key, value, _)| is_wanted(key, value))?;
        *used = self.look_ups;
        Some((key, value))
    }

    pub fn insert(&mut self, key: K, value: V) -> &mut V {
        let (now, wanted) = (self.look_ups, digest(&key));
        self.forgotten.retain(|&(known, used)| {
            if known == wanted {
                self.patience = self.patience.max(2 * (now - used)).min(MAX_PATIENCE);
            }
            known != wanted && now - used <= MAX_PATIENCE
        });
        self.entries.retain(|(known, _, used)| {
            let is_stale = now - used > self.patience;
            if is_stale {
                self.forgotten.push((digest(known), *used));
            }
            !is_stale && *known != key
        });
        &mut self.entries.push_mut((key, value, self.look_ups)).1
    }

    pub fn get_or_make<E>(&mut self, key: K, make: impl FnOnce(&K) -> Result<V, E>) -> Result<&mut V, E> {
        self.look_ups += 1;
        let Some(index) = self.entries.iter().position(|(known, ..)| *known == key) else {
            let value = make(&key)?;
            return Ok(self.insert(key, value));
        };
        let (_, value, used) = &mut self.entries[index];
        *used = self.look_ups;
        Ok(value)
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many values were made, and how many are kept.
    fn after(keys: impl Iterator<Item = u32>) -> (usize, usize) {
        let (mut recent, mut made) = (Recent::default(), 0);
        for key in keys {
            let make = |&key: &u32| {
                made += 1;
                Ok::<_, ()>(key * 2)
            };
            assert_eq!(recent.get_or_make(key, make), Ok(&mut (key * 2)));
        }
        (made, recent.entries.len())
    }

    #[test]
    fn versions_that_have_passed_are_forgotten() {
        assert_eq!(after((0..100_000).map(|call| call / 100)), (1000, 2));
    }

    #[test]
    fn so_are_those_that_were_hardly_used() {
        assert_eq!(after(0..6000), (6000, 9));
    }

    #[test]
    fn many_schemas_in_turn_are_all_kept_from_their_second_turn_on() {
        let (made, kept) = after((0..5000).map(|call| call % 200));
        assert!(made <= 400, "{made}");
        assert_eq!(kept, 200);
    }

    #[test]
    fn patience_has_a_limit() {
        assert_eq!(after((0..3000).chain(0..9000)).1, 4097);
    }
}
