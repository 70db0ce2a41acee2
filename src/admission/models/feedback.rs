//! Counters, samples, and the count of work in flight.

use super::{class, explore, furnish, sit, spawn, start_a_lease};
use crate::admission::counters::{Count, Outcome};
use crate::admission::samples::{Sample, Timing};
use crate::admission::state::ClassState;

const UNTIMED: Timing = Timing { started: 0, weight: 0 };

fn push(state: &ClassState, slot: u32) {
    state.gate.samples.push(Sample { nanos: 1.0, slot, weight: 1, outcome: Outcome::Success });
}

fn drain_slots(state: &ClassState) -> Vec<u32> {
    let mut slots = Vec::new();
    state.gate.samples.drain(|sample, _| slots.push(sample.slot));
    slots
}

#[test]
fn threads_that_share_counters_lose_no_outcome() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        (0..2).for_each(|_| _ = state.admit_one().unwrap());
        let other = spawn(&state, |state| state.end(UNTIMED, Outcome::Overload));
        state.end(UNTIMED, Outcome::Overload);
        other.join().unwrap();
        assert_eq!((state.counts()[Count::Ended(Outcome::Overload)], state.gate.guard.in_flight()), (2, 0));
    });
}

#[test]
fn a_reader_never_sees_more_ended_than_admitted() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        furnish(&state, 2);
        let reader = spawn(&state, ClassState::counts);
        state.admit_one().unwrap();
        // The permit ends in a lane that is read later than the one that admitted it.
        sit(1);
        state.end(UNTIMED, Outcome::Success);
        let counts = reader.join().unwrap();
        assert!(counts.ended() <= counts[Count::Admitted]);
    });
}

#[test]
fn the_guard_is_exact_after_a_tick_and_a_lease_s_holder_both_report() {
    explore(|| {
        let state = class(1e6, |settings| settings);
        furnish(&state, 1);
        start_a_lease(&state);
        state.admit_one().unwrap();
        let tick = spawn(&state, ClassState::settle_leases);
        state.end(UNTIMED, Outcome::Success);
        state.admit(2).unwrap();
        tick.join().unwrap();
        state.settle_leases();
        assert_eq!((state.gate.guard.in_flight(), state.counts().in_flight()), (5, 5));
    });
}

#[test]
fn a_drain_racing_a_thread_s_samples_sees_each_once() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        furnish(&state, 1);
        // The drain is the spawned thread, as loom does not explore this race the other way round.
        let tick = spawn(&state, drain_slots);
        (1..=2).for_each(|slot| push(&state, slot));
        assert_eq!([tick.join().unwrap(), drain_slots(&state)].concat(), [1, 2]);
    });
}

#[test]
fn threads_with_no_seat_overwrite_no_sample_of_each_other() {
    explore(|| {
        let state = class(100.0, |settings| settings);
        let other = spawn(&state, |state| push(state, 1));
        push(&state, 2);
        other.join().unwrap();
        let mut slots = drain_slots(&state);
        slots.sort_unstable();
        assert_eq!(slots, [1, 2]);
    });
}
