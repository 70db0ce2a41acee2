//! Everything that is scheduled, other than arrivals, answers and deadlines.

use std::collections::BTreeMap;

use super::calls::Call;
use super::scenario::values::{MILLISECOND, Nanos};
use super::traffic::Request;

/// The latest that a waiter notices its token. It is the resolution of tokio's timer.
pub const WAKE_INTERVAL: Nanos = MILLISECOND;

pub enum Timer<Pass> {
    /// Of this replica.
    Tick(usize),
    /// Index into the backend's changes.
    Change(usize),
    /// Index into the backend's stalls.
    Stall(usize),
    Retry(Request),
    /// The end of an untimed call, and how long it has lasted.
    Untimed(Call<Pass>, Nanos),
    /// Lets the clock reach waiters when nothing else happens.
    Wake,
}

/// Timers of the same instant fire in the order they were set.
pub struct Timers<Pass> {
    due: BTreeMap<(Nanos, u64), Timer<Pass>>,
    set_so_far: u64,
}

impl<Pass> Timers<Pass> {
    pub fn new() -> Self {
        Self { due: BTreeMap::new(), set_so_far: 0 }
    }

    pub fn next_time(&self) -> Nanos {
        self.due.first_key_value().map_or(Nanos::MAX, |((at, _), _)| *at)
    }

    pub fn set(&mut self, at: Nanos, timer: Timer<Pass>) {
        self.set_so_far += 1;
        self.due.insert((at, self.set_so_far), timer);
    }

    pub fn pop(&mut self) -> Option<Timer<Pass>> {
        self.due.pop_first().map(|(_, timer)| timer)
    }
}
