//! Loom models of the request path. They run the production code, through [`crate::sync`].
//!
//! ```sh
//! RUSTFLAGS="--cfg tidegate_loom" cargo test --lib --target-dir target/loom
//! ```

mod feedback;
mod pacing;
mod tokens;
mod waiting;

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use super::counters::Outcome;
use super::gate::{Defaults, Gate};
use super::guard::Limits;
use super::lease::Lane;
use super::samples::{Sample, Timing};
use super::seat::claims::SEAT;
use super::settings::{Coefficients, Settings};
use super::state::ClassState;
use crate::{ManualClock, Priority};

/// Explores `scenario`, switching away from a thread that could go on at most three times in a run.
/// `LOOM_MAX_PREEMPTIONS` sets another bound.
pub(crate) fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.max_branches = 10_000;
    builder.check(scenario);
}

/// A normal class with its own gate and manual clock.
fn class(rate: f64, edit: impl FnOnce(Settings) -> Settings) -> Arc<ClassState> {
    let defaults = Defaults { coefficients: Coefficients::TABLE, initial_rate: rate };
    let gate = Arc::new(Gate::new(ManualClock::new().into(), defaults, Limits::NONE, false));
    let settings = edit(Settings::new(Priority::Normal));
    Arc::new(ClassState::new("model".into(), gate, (0, 0), settings, None, false))
}

fn class_with_burst(rate: f64, burst: u32) -> Arc<ClassState> {
    class(rate, |settings| Settings { burst: Some(burst), ..settings })
}

fn advance(state: &ClassState, millis: u64) {
    state.gate.clock.manual().unwrap().advance(std::time::Duration::from_millis(millis));
}

fn limit_in_flight(state: &ClassState, limit: f64) {
    state.gate.guard.set(Limits { modest: [limit; 3], greedy: [limit; 3], retry_after: 1_000_000 });
}

fn spawn<T: 'static>(
    state: &Arc<ClassState>,
    work: impl FnOnce(&ClassState) -> T + 'static,
) -> JoinHandle<T> {
    let state = Arc::clone(state);
    thread::spawn(move || work(&state))
}

/// Admits until the first refusal, ten times at most.
fn drain(state: &ClassState) -> usize {
    (0..10).take_while(|_| state.admit_one().is_ok()).count()
}

/// Puts the calling thread on a seat.
pub(crate) fn sit(seat: usize) {
    SEAT.with(|mine| mine.set(seat));
}

/// Makes the lanes and rings of the first seats, and leaves the caller on seat 0. It must come before the
/// threads start, as loom cannot see the `OnceLock` that publishes each.
pub(crate) fn furnish(state: &ClassState, seats: usize) {
    for seat in (0..seats).rev() {
        sit(seat);
        state.lanes.mine_or(Lane::new);
        state.gate.samples.push(Sample { nanos: 0.0, slot: 0, weight: 1, outcome: Outcome::Ignored });
    }
    state.gate.samples.drain(|_, _| {});
}

/// Admits four requests of a fast class. Leases double, so three tokens of the last are left.
fn start_a_lease(state: &ClassState) -> [Timing; 4] {
    [(); 4].map(|()| state.admit_one().unwrap())
}
