//! Fairness among the keys of one class.
//!
//! While a class refuses nothing, keys are not even hashed. From its first refusal on, a [`Sketch`] counts
//! what each key is admitted, and the key's share of the heaviest key's count gives its [`Standing`].
//!
//! Counts are kept for this period and the last. Each period places the keys anew, so a collision does not
//! last, and a key that calms down is forgotten.

pub(super) mod hasher;
mod sketch;
mod standing;

use std::hash::Hash;

use self::hasher::KeyHasher;
use self::sketch::{Sketch, Usage};
pub(super) use self::standing::Standing;
use crate::sync::{Acquire, AtomicBool, AtomicU32, Relaxed, RelaxedCell, Release};
use crate::time::{Nanos, Timestamp};

/// Long enough to tell ten requests a second from twenty, and two of them are over within five seconds.
const PERIOD: Nanos = Nanos::from_millis(1500);

/// A key is light up to this share of the heaviest key's count.
const LIGHT_SHARE: f32 = 0.6;

/// Light keys are themselves the flood once their refusals pass this share of what the heaviest key got, and
/// this many. Then passing the law's limit would only lengthen the queue.
const CROWDED_SHARE: f32 = 1.0;
const CROWDED_REFUSALS: f32 = 50.0;

#[derive(Debug)]
struct Period {
    admitted: Sketch,
    had_refusal: AtomicBool,
    had_light_key: AtomicBool,
    light_refusals: AtomicU32,
}

impl Period {
    fn new() -> Self {
        Self {
            admitted: Sketch::new(),
            had_refusal: AtomicBool::new(false),
            had_light_key: AtomicBool::new(false),
            light_refusals: AtomicU32::new(0),
        }
    }

    fn clear(&self) {
        self.admitted.clear();
        self.had_refusal.store(false, Relaxed);
        self.had_light_key.store(false, Relaxed);
        self.light_refusals.store(0, Relaxed);
    }
}

/// One request's key, as it stands now. It holds a keyed hash, and never the key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    hash: u64,
    is_light: bool,
    pub(super) standing: Standing,
}

#[derive(Debug)]
pub(super) struct Fairness {
    periods: [Period; 2],
    /// Counts the periods. Its lowest bit picks the current one.
    number: AtomicU32,
    began: RelaxedCell<Timestamp>,
    /// The highest count of any key, over both periods.
    heaviest: Usage,
    hasher: KeyHasher,
}

impl Fairness {
    pub(super) fn new(now: Timestamp, is_repeatable: bool) -> Self {
        Self {
            periods: [Period::new(), Period::new()],
            number: AtomicU32::new(0),
            began: RelaxedCell::new(now),
            heaviest: Usage::default(),
            hasher: KeyHasher::new(is_repeatable),
        }
    }

    /// Whether a keyed request was refused in this period or the last.
    #[inline]
    pub(super) fn is_limited(&self) -> bool {
        self.either(|period| &period.had_refusal)
    }

    #[inline]
    fn either(&self, flag: impl Fn(&Period) -> &AtomicBool) -> bool {
        self.periods.iter().any(|period| flag(period).load(Relaxed))
    }

    #[inline]
    fn period(&self, number: u32) -> &Period {
        &self.periods[number as usize % 2]
    }

    #[inline]
    fn current(&self) -> &Period {
        self.period(self.number.load(Acquire))
    }

    #[inline]
    pub(super) fn hash(&self, key: &(impl Hash + ?Sized)) -> u64 {
        self.hasher.hash(key)
    }

    #[inline]
    pub(super) fn claim(&self, hash: u64) -> Claim {
        let number = self.number.load(Acquire);
        let used_in = |number: u32| self.period(number).admitted.estimate(self.hasher.place(hash, number));
        let used = used_in(number) + used_in(number.wrapping_sub(1));
        self.heaviest.raise_to(used);
        let heaviest = self.heaviest.get();
        let over = used - LIGHT_SHARE * heaviest;
        let is_light = over <= 0.0;
        // In this order, as whether a key is light is a branch that no processor can predict.
        let had_light_key = &self.period(number).had_light_key;
        if !had_light_key.load(Relaxed) && over < 0.0 {
            had_light_key.store(true, Relaxed);
        }
        // A key with no lighter rival has nobody to leave room for.
        let standing = if self.either(|period| &period.had_light_key) {
            let weight = (over / ((1.0 - LIGHT_SHARE) * heaviest).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
            Standing::new(weight, !self.is_crowded())
        } else {
            Standing::NEUTRAL
        };
        Claim { hash, is_light, standing }
    }

    #[inline]
    fn is_crowded(&self) -> bool {
        let refusals: u32 = self.periods.iter().map(|period| period.light_refusals.load(Relaxed)).sum();
        refusals as f32 > self.most_light_refusals()
    }

    #[inline]
    fn most_light_refusals(&self) -> f32 {
        CROWDED_REFUSALS + CROWDED_SHARE * self.heaviest.get().min(u16::MAX.into())
    }

    #[inline]
    pub(super) fn charge(&self, claim: Claim, cost: u32) {
        let number = self.number.load(Acquire);
        // A request that costs no token still takes a place.
        self.period(number).admitted.add(self.hasher.place(claim.hash, number), cost.max(1) as f32);
    }

    /// `claim` is `None` for the refusal that starts the counting.
    #[inline]
    pub(super) fn note_refusal(&self, claim: Option<Claim>) {
        let period = self.current();
        // Written only the first time, so that a flood does not fight over it.
        if !period.had_refusal.load(Relaxed) {
            period.had_refusal.store(true, Relaxed);
        }
        if period.light_refusals.load(Relaxed) as f32 <= self.most_light_refusals()
            && claim.is_some_and(|claim| claim.is_light)
        {
            period.light_refusals.fetch_add(1, Relaxed);
        }
    }

    /// Starts a new period if one is due. One caller at a time.
    pub(super) fn age(&self, now: Timestamp) {
        let age = now.since(self.began.get());
        if !self.is_limited() {
            self.began.set(now);
        } else if age >= PERIOD {
            let number = self.number.load(Relaxed);
            let (ending, next) = (self.period(number), self.period(number.wrapping_add(1)));
            next.clear();
            // The class has slept through the period after it, or is no longer limited.
            if age >= PERIOD + PERIOD || !ending.had_refusal.load(Relaxed) {
                ending.clear();
            }
            self.heaviest.set(ending.admitted.largest());
            // Whoever counts in the new period finds it cleared.
            self.number.store(number.wrapping_add(1), Release);
            self.began.set(now);
        }
    }
}

#[cfg(all(test, not(tidegate_loom)))]
mod tests {
    use super::*;

    fn limited() -> Fairness {
        let fairness = Fairness::new(Timestamp::ORIGIN, true);
        fairness.note_refusal(None);
        fairness
    }

    #[test]
    fn a_key_that_collides_with_a_heavy_one_is_free_of_it_once_that_period_is_forgotten() {
        let (fairness, cells) = (limited(), |hash| KeyHasher::new(true).place(hash, 0) & ((1 << 33) - 1));
        // Among 400,000 keys, some two share every cell.
        let mut seen = std::collections::HashMap::new();
        let (heavy, light) = (0..400_000)
            .map(crate::scatter::mix)
            .find_map(|hash| Some((seen.insert(cells(hash), hash)?, hash)))
            .unwrap();
        let mut now = Timestamp::ORIGIN;
        let is_light = [(); 3].map(|()| {
            fairness.charge(fairness.claim(heavy), 1000);
            fairness.note_refusal(None);
            let is_light = fairness.claim(light).is_light;
            now = now + PERIOD;
            fairness.age(now);
            is_light
        });
        assert_eq!(is_light, [false, false, true]);
    }

    #[test]
    fn counting_stops_two_periods_after_the_last_refusal() {
        let (fairness, mut now) = (limited(), Timestamp::ORIGIN);
        fairness.charge(fairness.claim(7), 5);
        let is_limited = [(); 2].map(|()| {
            now = now + PERIOD;
            fairness.age(now);
            fairness.is_limited()
        });
        assert_eq!((is_limited, fairness.heaviest.get()), ([true, false], 0.0));
    }
}
