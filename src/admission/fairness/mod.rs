//! Fairness among the keys of one class.
//!
//! While a class has room for everyone, keys are not weighed. From the first request that finds none, a
//! [`Sketch`] counts the tokens that each key is admitted, and a table the places that it holds. The queue orders
//! waiters by those places. An arrival has a [`Standing`], which says how much room it must leave to others.
//!
//! Tokens are counted for this period and the last. Each period places the keys anew, so a collision does not
//! last, and a key that calms down is forgotten.

mod sketch;
mod standing;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, RandomState};

use self::sketch::{Sketch, Usage};
pub(super) use self::standing::Standing;
use crate::scatter::mix;
use crate::sync::{Acquire, AtomicBool, AtomicU16, AtomicU32, Relaxed, RelaxedCell, Release};
use crate::time::{Nanos, Timestamp};

/// Long enough to tell ten requests a second from twenty, and two of them are over within five seconds.
const PERIOD: Nanos = Nanos::from_millis(1500);

/// A key is light up to this share of the heaviest key's count.
const LIGHT_SHARE: f32 = 0.6;

/// While no key has had this share of the admissions, the light keys are themselves the flood.
const HOG_SHARE: f32 = 0.025;

/// Under a low limit a period lasts until it has this many admissions to tell keys by, or this long.
const PERIOD_ADMISSIONS: u32 = 16;
const LONGEST_PERIOD: Nanos = Nanos::from_secs(60);

/// Heavy keys leave room for this long after a light one was seen, so that a key may ask once in minutes.
const RIVAL_MEMORY: Nanos = Nanos::from_secs(600);

/// Keys share this many lanes. With ten heavy keys, one light key in 400 is in the lane of one.
const LANES: usize = if cfg!(tidegate_loom) { 2 } else { 4096 };

/// Where a key waits, and where its places are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane(pub(super) u16);

impl Lane {
    /// For requests with no key, whose places are not counted.
    pub(super) const NONE: Self = Self(0);
}

#[derive(Debug, Default)]
struct Period {
    admitted: Sketch,
    admissions: AtomicU32,
    lacked_room: AtomicBool,
}

impl Period {
    fn clear(&self) {
        self.admitted.clear();
        self.admissions.store(0, Relaxed);
        self.lacked_room.store(false, Relaxed);
    }
}

/// Written only the first time, so that a flood does not fight over it.
fn raise(flag: &AtomicBool) {
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

/// A seeded hash of a key, and never the key.
#[derive(Clone, Copy, Debug)]
pub(super) struct KeyHash(u64);

impl KeyHash {
    pub(super) fn lane(self) -> Lane {
        Lane(1 + (self.0 % (LANES as u64 - 1)) as u16)
    }

    /// Where the key is in the sketch of one period.
    pub(super) fn place(self, period: u32) -> u64 {
        mix(self.0.wrapping_add(period.into()))
    }
}

#[derive(Debug)]
pub(super) struct Fairness {
    periods: [Period; 2],
    /// Counts the periods. Its lowest bit picks the current one.
    number: AtomicU32,
    began: RelaxedCell<Timestamp>,
    /// The highest count of any key, over both periods.
    heaviest: Usage,
    /// The most places that any key was seen to hold in this period.
    most_places: Usage,
    /// Whether a light key has asked, and whether one has since `rival_checked`.
    has_rival: AtomicBool,
    saw_rival: AtomicBool,
    rival_checked: RelaxedCell<Timestamp>,
    /// By lane. A count that wraps misjudges its key only until it is back.
    places: Box<[AtomicU16]>,
    /// Its secret comes from the operating system. `None` if runs must repeat.
    hasher: Option<RandomState>,
}

impl Fairness {
    pub(super) fn new(now: Timestamp, is_repeatable: bool) -> Self {
        Self {
            periods: Default::default(),
            number: AtomicU32::new(0),
            began: RelaxedCell::new(now),
            heaviest: Usage::default(),
            most_places: Usage::default(),
            has_rival: AtomicBool::new(false),
            saw_rival: AtomicBool::new(false),
            rival_checked: RelaxedCell::new(now),
            places: (0..LANES).map(|_| AtomicU16::new(0)).collect(),
            hasher: (!is_repeatable).then(RandomState::new),
        }
    }

    /// Whether a keyed request has found no room in this period or the last.
    #[inline]
    pub(super) fn is_limited(&self) -> bool {
        self.periods.iter().any(|period| period.lacked_room.load(Relaxed))
    }

    fn period(&self, number: u32) -> &Period {
        &self.periods[number as usize % 2]
    }

    pub(super) fn hash(&self, key: &(impl Hash + ?Sized)) -> KeyHash {
        let repeatable = || BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        KeyHash(self.hasher.as_ref().map_or_else(repeatable, |hasher| hasher.hash_one(key)))
    }

    pub(super) fn places(&self, lane: Lane) -> u32 {
        self.places[usize::from(lane.0)].load(Relaxed).into()
    }

    pub(super) fn standing(&self, key: KeyHash) -> Standing {
        if !self.is_limited() {
            return Standing::NEUTRAL;
        }
        let number = self.number.load(Acquire);
        let used_in = |number: u32| self.period(number).admitted.estimate(key.place(number));
        let used = used_in(number) + used_in(number.wrapping_sub(1));
        self.heaviest.raise_to(used);
        let heaviest = self.heaviest.get();
        let over = used - LIGHT_SHARE * heaviest;
        // In this order, as whether a key is light is a branch that no processor can predict.
        if !self.saw_rival.load(Relaxed) && over < 0.0 {
            raise(&self.saw_rival);
            raise(&self.has_rival);
        }
        // A key with no lighter rival has nobody to leave room for.
        if !self.has_rival.load(Relaxed) {
            return Standing::NEUTRAL;
        }
        let weight = over / ((1.0 - LIGHT_SHARE) * heaviest).max(f32::MIN_POSITIVE);
        let admissions: f32 = self.periods.iter().map(|period| period.admissions.load(Relaxed) as f32).sum();
        let places = self.places(key.lane());
        self.most_places.raise_to(places as f32);
        Standing::new(
            weight.clamp(0.0, 1.0),
            places,
            self.most_places.get(),
            heaviest > HOG_SHARE * admissions,
        )
    }

    /// Counts a grant, and gives the lane that is to be [vacated](Self::vacate) at its end.
    pub(super) fn charge(&self, key: KeyHash, cost: u32) -> Lane {
        if self.is_limited() {
            let number = self.number.load(Acquire);
            // A request that costs no token still takes a place.
            self.period(number).admitted.add(key.place(number), cost.max(1) as f32);
            self.period(number).admissions.fetch_add(1, Relaxed);
        }
        self.places[usize::from(key.lane().0)].fetch_add(1, Relaxed);
        key.lane()
    }

    pub(super) fn vacate(&self, lane: Lane) {
        self.places[usize::from(lane.0)].fetch_sub(1, Relaxed);
    }

    /// Starts the counting, or keeps it going.
    pub(super) fn note_lack_of_room(&self) {
        raise(&self.period(self.number.load(Acquire)).lacked_room);
    }

    /// Starts a new period if one is due. One caller at a time.
    pub(super) fn age(&self, now: Timestamp) {
        if now.since(self.rival_checked.get()) >= RIVAL_MEMORY {
            self.has_rival.store(self.saw_rival.swap(false, Relaxed), Relaxed);
            self.rival_checked.set(now);
        }
        let (age, number) = (now.since(self.began.get()), self.number.load(Relaxed));
        let (ending, next) = (self.period(number), self.period(number.wrapping_add(1)));
        let is_full = ending.admissions.load(Relaxed) >= PERIOD_ADMISSIONS;
        if !self.is_limited() {
            self.began.set(now);
        } else if age >= if is_full { PERIOD } else { LONGEST_PERIOD } {
            next.clear();
            if !ending.lacked_room.load(Relaxed) {
                ending.clear();
            }
            self.most_places.set(0.0);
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
        fairness.note_lack_of_room();
        fairness
    }

    #[test]
    fn a_key_that_collides_with_a_heavy_one_is_free_of_it_from_the_next_period_on() {
        let (fairness, cells) = (limited(), |hash| KeyHash(hash).place(0) & ((1 << 33) - 1));
        // Among 400,000 keys, some two share every cell.
        let mut seen = std::collections::HashMap::new();
        let (heavy, light) =
            (0..400_000).map(mix).find_map(|hash| Some((seen.insert(cells(hash), hash)?, hash))).unwrap();
        let mut now = Timestamp::ORIGIN;
        let is_light = [(); 3].map(|()| {
            (0..100).for_each(|_| _ = fairness.charge(KeyHash(heavy), 10));
            fairness.standing(KeyHash(heavy));
            fairness.note_lack_of_room();
            let is_light = fairness.standing(KeyHash(light)).is_light();
            now = now + PERIOD;
            fairness.age(now);
            is_light
        });
        // In the second period it has half of the heavy key's count, which is already light.
        assert_eq!(is_light, [false, true, true]);
    }

    #[test]
    fn counting_stops_two_periods_after_the_last_refusal() {
        let (fairness, mut now) = (limited(), Timestamp::ORIGIN);
        let is_limited = [(); 2].map(|()| {
            (0..100).for_each(|_| _ = fairness.charge(KeyHash(7), 5));
            now = now + PERIOD;
            fairness.age(now);
            fairness.is_limited()
        });
        assert_eq!((is_limited, fairness.heaviest.get()), ([true, false], 0.0));
    }
}
