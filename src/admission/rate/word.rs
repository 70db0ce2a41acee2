//! A class's rate and the tick it belongs to, in one word.
//!
//! Request threads add to the rate and the congestion thread multiplies it. With the tick in the same
//! word, one CAS both applies an increase and records that this tick's increase is spent.

use super::growth::Stamp;
use crate::sync::{Acquire, AtomicWord, Relaxed, Release};

/// The stamp replaces the low bits of the `f64`, which leaves the rate eleven digits.
const STAMP_MASK: u64 = Stamp::MAX as u64;

fn pack(rate: f64, stamp: Stamp) -> u64 {
    let rounded = (rate.to_bits() + STAMP_MASK / 2) & !STAMP_MASK;
    rounded | u64::from(stamp)
}

#[inline]
fn unpack(word: u64) -> (f64, Stamp) {
    (f64::from_bits(word & !STAMP_MASK), word as Stamp)
}

/// The rate before and after a change.
pub(crate) type Step = (f64, f64);

#[derive(Debug)]
pub(crate) struct RateWord(AtomicWord);

impl RateWord {
    pub(crate) fn new(rate: f64, stamp: Stamp) -> Self {
        Self(AtomicWord::new(pack(rate, stamp)))
    }

    /// The rate, and the last tick in which the class was asked for a token.
    #[inline]
    pub(crate) fn load(&self) -> (f64, Stamp) {
        unpack(self.0.load(Acquire))
    }

    /// Moves the word from the tick `seen` to `stamp`. Of the threads that race to, one succeeds.
    pub(crate) fn grow(&self, seen: Stamp, stamp: Stamp, grown: impl Fn(f64) -> f64) -> Option<Step> {
        self.update(|rate, current| (current == seen).then(|| (grown(rate), stamp)))
    }

    /// Changes the rate within its tick.
    pub(crate) fn change(&self, changed: impl Fn(f64) -> f64) -> Option<Step> {
        self.update(|rate, stamp| Some((changed(rate), stamp)))
    }

    fn update(&self, next: impl Fn(f64, Stamp) -> Option<(f64, Stamp)>) -> Option<Step> {
        let changed = |word: u64| {
            let (rate, stamp) = unpack(word);
            next(rate, stamp).map(|(rate, stamp)| pack(rate, stamp)).filter(|&changed| changed != word)
        };
        // Whoever sees this stamp then sees the growth word that it came from, or a later one.
        let mut after = None;
        let before = self.0.fetch_update(Release, Relaxed, |word| *after.insert(changed(word))).ok()?;
        Some((unpack(before).0, unpack(after??).0))
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_word_keeps_the_stamp_and_eleven_digits_of_the_rate() {
        for rate in [1e-6, 0.1, 25.0 / 3.0, 2.0 - f64::EPSILON, 1e10] {
            for stamp in [0, 1, Stamp::MAX] {
                let (read, read_stamp) = unpack(pack(rate, stamp));
                assert!((read / rate - 1.0).abs() < 1e-11, "{rate} became {read}");
                assert_eq!((read_stamp, unpack(pack(read, 0)).0), (stamp, read));
            }
        }
    }

    #[test]
    fn a_tick_s_increase_is_spent_once_also_across_a_cut_and_a_wrap() {
        let rate = RateWord::new(100.0, Stamp::MAX);
        assert_eq!(rate.grow(Stamp::MAX, 0, |rate| rate + 10.0), Some((100.0, 110.0)));
        assert_eq!(rate.change(|rate| rate / 2.0), Some((110.0, 55.0)));
        assert_eq!(rate.grow(Stamp::MAX, 0, |rate| rate + 10.0), None);
        assert_eq!(rate.load(), (55.0, 0));
    }
}
