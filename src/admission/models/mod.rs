//! Loom models of the request path. They run the production code, through [`crate::sync`].
//!
//! ```sh
//! RUSTFLAGS="--cfg tidegate_loom" cargo test --lib --target-dir target/loom
//! ```

mod feedback;
mod keys;
mod pacing;
mod places;
mod tokens;
mod waiting;

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

pub(crate) use self::waiting::is_admitted_after;
use super::admit::{admit, start_on_lease, start_on_loan};
use super::settings::{Coefficients, Defaults, MAX_RATE, Settings};
use super::shard::thread_index::INDEX;
use super::work::Work;
use super::{
    ClassCore, ClassState, Gate, Growth, Headroom, Identity, Limits, PriorityLimits, Shared, Steering,
};
use crate::time::Timestamp;
use crate::{Class, ManualClock, Outcome, Priority};

/// Explores `scenario`, switching away from a thread that could go on at most three times in a run.
/// `LOOM_MAX_PREEMPTIONS` sets another bound.
pub(crate) fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.max_branches = 10_000;
    builder.check(scenario);
}

/// Classes that share an engine's state and a manual clock.
fn classes<const N: usize>(rate: f64, settings: [Settings; N]) -> [Arc<Class>; N] {
    let defaults = Defaults { coefficients: Coefficients::TABLE, initial_rate: rate };
    let shared = Arc::new(Shared::new(ManualClock::new().into(), defaults, &Limits::NONE, false));
    let gate = Arc::new(Gate::new());
    std::array::from_fn(|slot| {
        let identity = Identity { name: "model".into(), id: 0, slot: slot as u32 };
        let state = ClassState::new(identity, Arc::clone(&shared), settings[slot], None, false);
        Arc::new(Class::new(ClassCore::new(state, Arc::clone(&gate))))
    })
}

fn class(rate: f64, edit: impl FnOnce(Settings) -> Settings) -> Arc<Class> {
    let [class] = classes(rate, [edit(Settings::new(Priority::Normal))]);
    class
}

fn class_with_burst(rate: f64, burst: u32) -> Arc<Class> {
    class(rate, |settings| Settings { burst: Some(burst), ..settings })
}

fn unthrottled() -> Arc<Class> {
    class(MAX_RATE, |settings| settings)
}

fn steering(class: &Class) -> Steering {
    Steering::new(class.core().clone())
}

fn now(class: &Class) -> Timestamp {
    class.core().shared.time.now()
}

fn advance(class: &Class, millis: u64) {
    class.core().shared.time.manual().unwrap().advance(std::time::Duration::from_millis(millis));
}

fn limit_in_flight(class: &Class, limit: f64) {
    let by_priority = Limits::NONE.by_priority.map(|none| PriorityLimits { limit, overdraft: limit, ..none });
    class.core().shared.publish(
        &Limits { by_priority, ..Limits::NONE },
        Headroom::default(),
        0,
        Growth::Hold,
    );
}

fn in_flight(class: &Class) -> u64 {
    class.core().shared.limit.in_flight()
}

fn spawn<T: 'static>(class: &Arc<Class>, work: impl FnOnce(&Class) -> T + 'static) -> JoinHandle<T> {
    let class = Arc::clone(class);
    thread::spawn(move || work(&class))
}

/// Work that stays in flight unless it is ended.
fn start(class: &Class) -> Option<Work> {
    let (core, local) = (class.core(), class.core().shards.mine());
    let leased = local.filter(|local| local.is_leased());
    let work = leased
        .and_then(|local| start_on_loan(core, local, 1).or_else(|| start_on_lease(core, local, 1, false)));
    work.or_else(|| admit(core, local, 1).ok())
}

fn end(class: &Class, work: Work) {
    class.core().complete(work, Outcome::Success, class.core().shards.mine());
}

fn admits(class: &Class) -> usize {
    usize::from(start(class).is_some())
}

/// Admits until the first refusal, ten times at most.
fn drain(class: &Class) -> usize {
    (0..10).take_while(|_| start(class).is_some()).count()
}

/// Gives the calling thread an index.
pub(crate) fn become_thread(index: usize) {
    INDEX.with(|mine| mine.set(index));
}

/// Makes the shards of the first threads, and leaves the caller as thread 0. It must come before the threads
/// start, as loom cannot see the `OnceLock` that publishes each.
pub(crate) fn make_shards(class: &Class, threads: usize) {
    for index in (0..threads).rev() {
        become_thread(index);
        class.core().local_or_new();
    }
}

/// Makes the calling thread busy. Where there is room, it then has a lease and lent places.
pub(crate) fn make_busy(class: &Class) {
    (0..8).for_each(|_| end(class, start(class).unwrap()));
}
