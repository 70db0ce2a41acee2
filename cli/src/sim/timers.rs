//! Everything that is scheduled, other than arrivals, answers and deadlines.

use std::collections::BTreeMap;

use super::scenario::values::{MILLISECOND, Nanos};
use super::traffic::Request;

/// The latest that a waiter notices its token. It is the resolution of tokio's timer.
pub const WAKE_INTERVAL: Nanos = MILLISECOND;

pub enum Timer {
    /// Of this replica.
    Tick(usize),
    /// Index into the backend's changes.
    Change(usize),
    /// Index into the backend's stalls.
    Stall(usize),
    Retry(Request),
    /// Lets the clock reach waiters when nothing else happens.
    Wake,
}

/// Timers of the same instant fire in the order they were set.
pub struct Timers {
    due: BTreeMap<(Nanos, u64), Timer>,
    set_so_far: u64,
    next_time: Nanos,
}

impl Timers {
    pub fn new() -> Self {
        Self { due: BTreeMap::new(), set_so_far: 0, next_time: Nanos::MAX }
    }

    pub fn next_time(&self) -> Nanos {
        self.next_time
    }

    pub fn set(&mut self, at: Nanos, timer: Timer) {
        self.set_so_far += 1;
        self.due.insert((at, self.set_so_far), timer);
        self.next_time = self.next_time.min(at);
    }

    pub fn pop(&mut self) -> Option<Timer> {
        let (_, timer) = self.due.pop_first()?;
        self.next_time = self.due.first_key_value().map_or(Nanos::MAX, |((at, _), _)| *at);
        Some(timer)
    }
}
