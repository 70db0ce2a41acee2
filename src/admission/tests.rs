//! The arithmetic of the words that pass between request threads and the congestion thread.

use super::counters::Outcome;
use super::growth::{Growth, Stamp};
use super::lease::Lane;
use super::samples::{Sample, Samples};
use crate::{Engine, Priority};

#[test]
fn the_growth_word_keeps_each_priority_s_scale_to_a_hundredth() {
    for (stamp, released) in [(0, true), (Stamp::MAX, false)] {
        let scales = [1.0, 1.234e-9, 5.678e12];
        let growth = Growth::new(stamp, scales, released);
        assert_eq!((growth.stamp(), growth.scale(Priority::Critical)), (stamp, 1.0));
        for (priority, scale) in Priority::ALL.into_iter().zip(scales) {
            assert!((0.99..=1.0).contains(&(growth.scale(priority) / scale)));
            assert_eq!(growth.released(priority), released);
        }
    }
}

#[test]
fn a_senseless_scale_neither_releases_a_class_nor_makes_its_rate_nan() {
    let growth = Growth::new(0, [f64::NAN, -1.0, f64::INFINITY], false);
    let [nan, negative, infinite] = Priority::ALL.map(|priority| growth.scale(priority));
    assert!(nan == 0.0 && negative == 0.0 && infinite.is_finite());
    assert!(!Priority::ALL.into_iter().any(|priority| growth.released(priority)));
}

#[test]
fn a_sample_keeps_the_largest_slot_and_weight() {
    let (samples, slot) = (Samples::new(), Engine::MAX_CLASSES as u32 - 1);
    Outcome::ALL
        .into_iter()
        .for_each(|outcome| samples.push(Sample { nanos: 9e18, slot, weight: 256, outcome }));
    let mut drained = Vec::new();
    samples.drain(|sample, weight| drained.push((sample.nanos, sample.slot, sample.outcome, weight)));
    assert_eq!(drained, Outcome::ALL.map(|outcome| (9e18, slot, outcome, 256.0)));
}

#[test]
fn a_ring_that_overflows_stays_a_fair_sample_of_the_whole_tick() {
    let (samples, mut by_tenth) = (Samples::new(), [0.0; 10]);
    for _ in 0..40 {
        for index in 0..10_000 {
            samples.push(Sample { nanos: 1.0, slot: index / 1000, weight: 1, outcome: Outcome::Success });
        }
        samples.drain(|sample, weight| by_tenth[sample.slot as usize] += weight);
    }
    assert_eq!(by_tenth.iter().sum::<f64>(), 400_000.0);
    assert!(by_tenth.iter().all(|weight| (38_000.0..42_000.0).contains(weight)), "{by_tenth:?}");
}

#[test]
fn each_token_of_a_lease_is_as_likely_to_be_the_timed_one() {
    let (lane, mut by_token) = (Lane::new(), [0; 8]);
    for _ in 0..40_000 {
        lane.grant(8, lane.admitted());
        by_token.iter_mut().for_each(|weight| *weight += lane.spend().unwrap());
        assert_eq!(lane.spend(), None);
    }
    assert_eq!(by_token.iter().sum::<u32>(), 8 * 40_000);
    assert!(by_token.iter().all(|weight| (38_000..42_000).contains(weight)), "{by_token:?}");
}
