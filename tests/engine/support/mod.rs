//! What the tests share.

pub mod backend;
#[cfg(feature = "tokio")]
pub mod crowd;
mod rig;
#[cfg(feature = "tokio")]
pub mod task;

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

pub use rig::{Rig, TARGET};
use tidegate::{Class, Entry, OwnedPermit, Reason, Rejected, Terms};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Admits until the first refusal, and tells the law nothing. Gives the number admitted.
pub fn drain(class: &Class) -> u64 {
    let admitted = (0..10_000_000).find(|_| class.try_admit().map(|permit| permit.ignore()).is_err());
    admitted.expect("the class refuses nothing")
}

/// Admits until the first refusal, and keeps the permits in flight.
pub fn hold_all(class: &Class) -> Vec<OwnedPermit> {
    std::iter::from_fn(|| Some(class.try_admit().ok()?.into_owned())).take(1_000_000).collect()
}

/// Admits until a caller who can wait would have to. One who cannot wait might overdraw the limit further.
pub fn fill(class: &Class) -> Vec<OwnedPermit> {
    let admit = || match class.enter(None, Terms::default) {
        Entry::Admitted(permit) => Some(permit),
        _ => None,
    };
    std::iter::from_fn(admit).take(1_000_000).collect()
}

/// The reason for a refusal, or `None` for an admission.
pub fn reason<T>(answer: Result<T, Rejected>) -> Option<Reason> {
    answer.err().map(|rejected| rejected.reason())
}

/// Runs `work` on threads that start together.
pub fn race<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    let start = Barrier::new(threads);
    let run = || {
        start.wait();
        work()
    };
    thread::scope(|scope| {
        let racers: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

/// Waits for another thread, with patience enough for a loaded machine.
#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(ms(1));
    }
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}
