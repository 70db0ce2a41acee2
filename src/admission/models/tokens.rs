//! The buckets and the guard.

use super::{advance, class, class_with_burst, drain, explore, limit_in_flight, spawn};
use crate::admission::line::Ask;
use crate::admission::settings::Settings;
use crate::admission::state::ClassState;

fn admits(state: &ClassState) -> usize {
    usize::from(state.admit_one().is_ok())
}

#[test]
fn racing_takes_never_exceed_the_bucket() {
    explore(|| {
        let state = class_with_burst(1.0, 2);
        let (now, pace) = (state.gate.now(), state.pace(1.0));
        let take = move |state: &ClassState, most| state.bucket.take(now, pace, 1, most).unwrap_or(0);
        let others = [1, 2].map(|most| spawn(&state, move |state| take(state, most)));
        assert_eq!(take(&state, 1) + others.into_iter().map(|other| other.join().unwrap()).sum::<u32>(), 2);
    });
}

#[test]
fn a_refund_racing_a_take_loses_neither() {
    explore(|| {
        let state = class_with_burst(1.0, 4);
        state.grant_now(Ask::UpTo(3)).unwrap();
        let refund = spawn(&state, |state| state.take_back(Ask::UpTo(2), 2));
        assert_eq!(admits(&state), 1);
        refund.join().unwrap();
        assert_eq!(drain(&state), 2);
    });
}

#[test]
fn a_change_with_an_old_reading_sells_no_time_twice() {
    explore(|| {
        let state = class_with_burst(1.0, 1);
        let (old_reading, pace) = (state.gate.now(), state.pace(1.0));
        advance(&state, 1000);
        let change = spawn(&state, move |state| state.bucket.convert(old_reading, pace, pace));
        let admitted = admits(&state);
        change.join().unwrap();
        assert_eq!(admitted + drain(&state), 1);
    });
}

#[test]
fn making_up_for_a_step_back_counts_the_lost_time_once() {
    explore(|| {
        let state = class_with_burst(1.0, 3);
        advance(&state, 5000);
        assert_eq!(admits(&state), 1);
        state.gate.clock.manual().unwrap().rewind(std::time::Duration::from_secs(5));
        let tick = spawn(&state, |state| state.gate.make_up_for(5_000_000_000));
        assert_eq!(admits(&state), 1);
        tick.join().unwrap();
        advance(&state, 1000);
        assert_eq!(drain(&state), 2);
    });
}

#[test]
fn of_two_costly_racers_the_one_that_is_paid_for_gets_in() {
    explore(|| {
        let state = class(1.0, |settings| settings);
        advance(&state, 10_000);
        let other = spawn(&state, |state| state.admit(10).is_ok());
        assert_ne!(state.admit(10).is_ok(), other.join().unwrap());
    });
}

#[test]
fn racers_never_pass_the_guard_and_the_loser_keeps_its_token() {
    explore(|| {
        let state = class_with_burst(1.0, 3);
        limit_in_flight(&state, 1.0);
        let other = spawn(&state, admits);
        assert_eq!(admits(&state) + other.join().unwrap(), 1);
        assert_eq!(state.gate.guard.in_flight(), 1);
        limit_in_flight(&state, 10.0);
        assert_eq!(drain(&state), 2);
    });
}

#[test]
fn racers_pass_a_shut_guard_only_on_the_floor_s_tokens() {
    explore(|| {
        let state = class(100.0, |settings| Settings { min_rate: Some(1.0), ..settings });
        state.gate.guard.keep_open(0);
        assert_eq!(admits(&state), 1);
        let other = spawn(&state, admits);
        assert_eq!(admits(&state) + other.join().unwrap(), 1);
        assert_eq!(state.gate.guard.in_flight(), 2);
    });
}
