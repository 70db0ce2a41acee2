//! A seeded hash for keys.
//!
//! Each word is multiplied by a secret, and the product's halves are folded together, as in wyhash. Nobody
//! sees a hash, so without the secrets no key can be made to collide with another. SipHash would cost as much
//! as all the rest of a refusal.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use crate::scatter::mix;

#[inline]
fn fold(word: u64, by: u64) -> u64 {
    let product = u128::from(word) * u128::from(by);
    product as u64 ^ (product >> 64) as u64
}

#[derive(Clone, Copy)]
pub(crate) struct KeyHasher {
    state: u64,
    multiplier: u64,
}

impl KeyHasher {
    /// The secrets come from the operating system, unless runs must repeat.
    pub(crate) fn new(is_repeatable: bool) -> Self {
        let random = RandomState::new();
        let secret = |index: u64| if is_repeatable { mix(index) } else { random.hash_one(index) };
        Self { state: secret(1), multiplier: secret(2) | 1 }
    }

    #[inline]
    pub(crate) fn hash(mut self, key: &(impl Hash + ?Sized)) -> u64 {
        key.hash(&mut self);
        self.finish()
    }

    /// Where a key is in the sketch of one period.
    #[inline]
    pub(crate) fn place(&self, hash: u64, period: u32) -> u64 {
        /// The golden ratio's bits, which make neighbouring periods differ all over.
        const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;
        fold(hash ^ SPREAD.wrapping_mul(period.into()), self.multiplier)
    }
}

impl Hasher for KeyHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.write_u64(u64::from_le_bytes(word)));
        // The length is part of the last word, or trailing zeros would not count.
        self.write_u64(rest.iter().fold(rest.len() as u64, |word, &byte| word << 8 | u64::from(byte)));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.state = fold(self.state ^ word, self.multiplier);
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.state
    }
}

/// Shows no secret.
impl std::fmt::Debug for KeyHasher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("KeyHasher")
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn only_a_repeatable_hasher_gives_the_same_hash_twice() {
        let hash = |is_repeatable| KeyHasher::new(is_repeatable).hash("tenant");
        assert_eq!(hash(true), hash(true));
        assert_ne!(hash(false), hash(false));
    }

    #[test]
    fn keys_that_differ_little_differ_in_hash_and_spread_evenly() {
        let hasher = KeyHasher::new(true);
        let zeros: HashSet<u64> = (0..40).map(|length| hasher.hash(&"\0".repeat(length))).collect();
        assert_eq!(zeros.len(), 40);
        let numbered: [fn(KeyHasher, u32) -> u64; 2] =
            [|hasher, key| hasher.hash(&key), |hasher, key| hasher.hash(&format!("tenant-{key}"))];
        for (hash, shift) in numbered.into_iter().flat_map(|hash| [0, 11, 22].map(|shift| (hash, shift))) {
            let mut columns = [0; 2048];
            (0..204_800)
                .for_each(|key| columns[(hasher.place(hash(hasher, key), 3) >> shift) as usize % 2048] += 1);
            assert!(columns.iter().all(|keys| (55..150).contains(keys)));
        }
    }
}
