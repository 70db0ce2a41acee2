//! The rate word, the growth word, settings, overrides, and the epoch that revokes leases.

use super::{advance, class, class_with_burst, drain, explore, furnish, spawn, start_a_lease};
use crate::admission::growth::{Growth, Stamp};
use crate::admission::settings::Settings;
use crate::admission::state::ClassState;
use crate::clock::Nanos;

fn publish_clear_tick(state: &ClassState, stamp: Stamp) {
    state.gate.publish(Growth::new(stamp, [1.0; 3], false));
}

fn refill(state: &ClassState) {
    state.refill(state.gate.now());
}

fn rate(state: &ClassState) -> f64 {
    state.rate_at(state.gate.now())
}

#[test]
fn an_increase_racing_a_decrease_loses_neither_and_applies_each_once() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        publish_clear_tick(&state, 1);
        let askers = [spawn(&state, refill), spawn(&state, refill)];
        state.cut(state.gate.now(), f64::INFINITY);
        askers.into_iter().for_each(|asker| asker.join().unwrap());
        assert!([(100.0 + 10.0) * 0.6, 100.0 * 0.6 + 10.0].contains(&rate(&state)), "{}", rate(&state));
    });
}

#[test]
fn a_slow_asker_cannot_take_the_rate_back_to_an_earlier_tick() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        publish_clear_tick(&state, 1);
        let slow = spawn(&state, refill);
        publish_clear_tick(&state, 2);
        refill(&state);
        slow.join().unwrap();
        refill(&state);
        assert!([110.0, 120.0].contains(&rate(&state)), "{}", rate(&state));
    });
}

#[test]
fn an_increase_uses_what_the_law_left_for_its_tick() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        let tick = spawn(&state, |state| {
            state.increase_unit.set(3.0);
            publish_clear_tick(state, 1);
        });
        refill(&state);
        tick.join().unwrap();
        refill(&state);
        assert_eq!(rate(&state), 130.0);
    });
}

#[test]
fn a_new_ceiling_holds_against_a_racing_increase() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        publish_clear_tick(&state, 1);
        let asker = spawn(&state, refill);
        state.edit(|settings| Settings { max_rate: Some(100.0), ..settings }).unwrap();
        asker.join().unwrap();
        assert_eq!(rate(&state), 100.0);
    });
}

#[test]
fn an_override_is_seen_whole_or_not_at_all() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        let reader = spawn(&state, rate);
        state.pin(5.0, Nanos::MAX);
        assert!([100.0, 5.0].contains(&reader.join().unwrap()));
    });
}

#[test]
fn the_expiry_of_an_old_override_spares_a_new_one() {
    explore(|| {
        let state = class_with_burst(100.0, 1);
        state.pin(5.0, 1);
        advance(&state, 1);
        let reader = spawn(&state, rate);
        state.pin(7.0, Nanos::MAX);
        reader.join().unwrap();
        assert_eq!(rate(&state), 7.0);
    });
}

#[test]
fn a_cut_revokes_a_lease_also_one_that_is_being_renewed() {
    explore(|| {
        let state = class(1e6, |settings| settings);
        furnish(&state, 1);
        start_a_lease(&state);
        (0..3).for_each(|_| _ = state.admit_one().unwrap());
        let tick = spawn(&state, |state| state.cut(state.gate.now(), 10.0));
        let _ = state.admit_one();
        tick.join().unwrap();
        assert!(drain(&state) <= 2, "the burst at the new rate");
    });
}
