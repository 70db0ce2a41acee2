//! The congestion thread's record of each class.

use super::adaptive::Memory;
use super::window::{ClassWindow, Traffic};
use crate::Reason;
use crate::admission::counters::{Count, Counts, Outcome};
use crate::admission::growth::Stamp;
use crate::admission::state::ClassState;
use crate::sync::{Acquire, Counted, fence};

/// A class sleeps after this many ticks without a request, and then costs a tick one bit.
const TICKS_TO_SLEEP: u8 = 2;

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) state: Counted<ClassState>,
    last_asked: Stamp,
    quiet_ticks: u8,
    /// Apart, so that a pass over sleeping classes stays within few cache lines.
    pub(super) books: Box<Books>,
}

#[derive(Debug, Default)]
pub(super) struct Books {
    seen: Counts,
    pub(super) memory: Memory,
}

impl Ledger {
    pub(crate) fn new(state: Counted<ClassState>) -> Self {
        Self { last_asked: state.last_asked(), state, quiet_ticks: 0, books: Box::default() }
    }

    /// Whether no handle or permit of the class is left.
    pub(crate) fn is_abandoned(&self) -> bool {
        let abandoned = Counted::strong_count(&self.state) == 1;
        // Pairs with the release in the last handle's drop, so that its final counts are seen.
        fence(Acquire);
        abandoned
    }

    /// A class with nothing in flight has nothing to report until a request wakes it.
    pub(super) fn is_asleep(&self) -> bool {
        self.quiet_ticks >= TICKS_TO_SLEEP
    }

    /// What the class did since the last call.
    pub(super) fn close_window(&mut self) -> ClassWindow {
        let state = &self.state;
        state.settle_leases();
        let (asked, counts) = (state.last_asked(), state.counts());
        let new = counts.since(&self.books.seen);
        let quiet = asked == self.last_asked && counts == self.books.seen;
        let idle = quiet && counts.in_flight() == 0 && state.waiters() == 0;
        self.quiet_ticks = if idle { self.quiet_ticks.saturating_add(1) } else { 0 };
        (self.last_asked, self.books.seen) = (asked, counts);
        ClassWindow {
            priority: state.live.priority(),
            traffic: traffic(&new, state.take_guarded_waits()),
            rate: state.learned_rate(),
            can_grow: state.can_grow(),
            waiters: f64::from(state.waiters()),
            in_flight: counts.in_flight() as f64,
        }
    }
}

fn traffic(counts: &Counts, held_by_guard: bool) -> Traffic {
    let sum = |kinds: &[Count]| kinds.iter().map(|&kind| counts[kind] as f64).sum::<f64>();
    let guarded = sum(&[Count::Rejected(Reason::InFlight)]) + f64::from(u8::from(held_by_guard));
    let others = [Reason::Rate, Reason::Sensor, Reason::QueueFull, Reason::Timeout].map(Count::Rejected);
    let waived = sum(&[Count::WouldReject]);
    Traffic {
        admitted: sum(&[Count::Admitted]),
        tokens: sum(&[Count::Admitted, Count::ExtraTokens]),
        ended: counts.ended() as f64,
        succeeded: sum(&[Count::Ended(Outcome::Success)]),
        overloaded: sum(&[Count::Ended(Outcome::Overload), Count::LateOverloads]),
        refused: sum(&others) + guarded + waived,
        guarded,
        waived,
    }
}
