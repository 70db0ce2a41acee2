//! The counts that keys are ranked by.

use std::sync::Arc;

use loom::thread;

use super::explore;
use crate::admission::fairness::{Fairness, KeyHash};
use crate::time::{Nanos, Timestamp};

/// A limited class's counts, and two keys that have different cells in the first two periods.
fn limited() -> (Arc<Fairness>, [KeyHash; 2]) {
    let fairness = Fairness::new(Timestamp::ORIGIN, true);
    fairness.note_lack_of_room();
    let first = fairness.hash(&0);
    let differs = |other: &KeyHash| (0..2).all(|period| (first.place(period) ^ other.place(period)) % 2 == 1);
    let second = (1..).map(|key| fairness.hash(&key)).find(differs).unwrap();
    (Arc::new(fairness), [first, second])
}

#[test]
fn a_small_charge_never_undoes_a_large_one_that_races_it() {
    explore(|| {
        let (fairness, [heavy, light]) = limited();
        let shared = Arc::clone(&fairness);
        fairness.charge(light, 10);
        let other = thread::spawn(move || shared.charge(heavy, 100));
        fairness.charge(heavy, 1);
        other.join().unwrap();
        let is_heavy = [heavy, light, heavy].map(|key| fairness.standing(key).is_heavy());
        assert_eq!((&is_heavy[1..], fairness.places(heavy.lane())), (&[false, true][..], 3));
    });
}

#[test]
fn a_charge_and_a_refusal_that_race_a_new_period_are_not_cleared() {
    explore(|| {
        let (fairness, [heavy, light]) = limited();
        let shared = Arc::clone(&fairness);
        let tick = thread::spawn(move || shared.age(Timestamp::ORIGIN + Nanos::from_secs(100)));
        fairness.charge(heavy, 100);
        fairness.note_lack_of_room();
        tick.join().unwrap();
        let is_heavy = [heavy, light, heavy].map(|key| fairness.standing(key).is_heavy());
        assert_eq!((fairness.is_limited(), &is_heavy[1..]), (true, &[false, true][..]));
    });
}
