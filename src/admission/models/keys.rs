//! The counts that keys are ranked by.

use std::sync::Arc;

use loom::thread;

use super::explore;
use crate::admission::fairness::Fairness;
use crate::admission::fairness::hasher::KeyHasher;
use crate::time::{Nanos, Timestamp};

/// Hashes that have different cells in the first two periods.
fn two_keys() -> [u64; 2] {
    let hasher = KeyHasher::new(true);
    let differs =
        |&other: &u64| (0..2).all(|period| (hasher.place(1, period) ^ hasher.place(other, period)) % 2 == 1);
    [1, (2..).find(differs).unwrap()]
}

fn limited() -> Arc<Fairness> {
    let fairness = Fairness::new(Timestamp::ORIGIN, true);
    fairness.note_refusal(None);
    Arc::new(fairness)
}

fn charge(fairness: &Fairness, hash: u64, cost: u32) {
    fairness.charge(fairness.claim(hash), cost);
}

#[test]
fn a_small_charge_never_undoes_a_large_one_that_races_it() {
    explore(|| {
        let fairness = limited();
        let ([heavy, light], shared) = (two_keys(), Arc::clone(&fairness));
        charge(&fairness, light, 10);
        let other = thread::spawn(move || charge(&shared, heavy, 100));
        charge(&fairness, heavy, 1);
        other.join().unwrap();
        let is_heavy = [heavy, light, heavy].map(|key| fairness.claim(key).standing.is_heavy());
        assert_eq!(is_heavy[1..], [false, true]);
    });
}

#[test]
fn a_charge_and_a_refusal_that_race_a_new_period_are_not_cleared() {
    explore(|| {
        let fairness = limited();
        let ([heavy, light], shared) = (two_keys(), Arc::clone(&fairness));
        let tick = thread::spawn(move || shared.age(Timestamp::ORIGIN + Nanos::from_secs(2)));
        charge(&fairness, heavy, 100);
        fairness.note_refusal(None);
        tick.join().unwrap();
        let is_heavy = [heavy, light, heavy].map(|key| fairness.claim(key).standing.is_heavy());
        assert_eq!((fairness.is_limited(), &is_heavy[1..]), (true, &[false, true][..]));
    });
}

#[test]
fn a_light_key_that_races_a_new_period_is_not_forgotten() {
    explore(|| {
        let fairness = limited();
        let ([heavy, light], shared) = (two_keys(), Arc::clone(&fairness));
        charge(&fairness, heavy, 100);
        fairness.claim(heavy);
        let request = thread::spawn(move || shared.claim(light));
        fairness.age(Timestamp::ORIGIN + Nanos::from_secs(2));
        request.join().unwrap();
        assert!(fairness.claim(heavy).standing.is_heavy());
    });
}

#[test]
fn racing_refusals_of_light_keys_all_count_toward_a_crowd() {
    explore(|| {
        let fairness = limited();
        let ([heavy, light], shared) = (two_keys(), Arc::clone(&fairness));
        charge(&fairness, heavy, 1);
        let claim = [heavy, light].map(|key| fairness.claim(key))[1];
        // Two short of a crowd.
        (0..50).for_each(|_| fairness.note_refusal(Some(claim)));
        let other = thread::spawn(move || shared.note_refusal(Some(claim)));
        fairness.note_refusal(Some(claim));
        other.join().unwrap();
        assert_eq!(fairness.claim(light).standing.around(10, || 10), 10);
    });
}
