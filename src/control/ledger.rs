//! The congestion thread's record of each class.

use super::adaptive::Memory;
use super::window::{ClassWindow, Traffic};
use crate::admission::{ClassReading, Count, Counts, Stamp, Steering};
use crate::{Outcome, Reason};

/// A class sleeps after this many ticks without a request, and then costs a tick one bit.
const TICKS_TO_SLEEP: u8 = 2;

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) class: Steering,
    last_asked: Stamp,
    quiet_ticks: u8,
    /// Until the next tick, a sample with this slot may be of the class that had it before.
    shares_slot: bool,
    /// Apart, so that a pass over sleeping classes stays within few cache lines.
    pub(super) books: Box<Books>,
}

#[derive(Debug, Default)]
pub(super) struct Books {
    seen: Totals,
    pub(super) memory: Memory,
}

impl Ledger {
    pub(crate) fn new(class: Steering, is_slot_reused: bool) -> Self {
        let last_asked = class.read().last_asked;
        Self { class, last_asked, quiet_ticks: 0, shares_slot: is_slot_reused, books: Box::default() }
    }

    /// Whether no handle or permit of the class is left.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.class.core().is_only_reference()
    }

    /// A class with nothing in flight has nothing to report until a request wakes it.
    pub(super) fn is_asleep(&self) -> bool {
        self.quiet_ticks >= TICKS_TO_SLEEP
    }

    /// Whether this tick's samples with the class's slot are surely its own. Ask before closing its window.
    pub(super) fn owns_samples(&self) -> bool {
        !self.shares_slot
    }

    /// What the class did since the last call.
    pub(super) fn close_window(&mut self) -> ClassWindow {
        let reading = self.class.read();
        let (totals, in_flight) = (Totals::of(&reading.counts), reading.counts.in_flight());
        let quiet = reading.last_asked == self.last_asked && totals == self.books.seen;
        let idle = quiet && in_flight == 0 && reading.waiters == 0;
        self.quiet_ticks = if idle { self.quiet_ticks.saturating_add(1) } else { 0 };
        let traffic = totals.since(&self.books.seen, &reading);
        (self.last_asked, self.books.seen, self.shares_slot) = (reading.last_asked, totals, false);
        ClassWindow {
            priority: reading.priority,
            traffic,
            rate: reading.rate,
            can_grow: reading.can_grow,
            waiters: f64::from(reading.waiters),
            in_flight: in_flight as f64,
        }
    }
}

/// The sums that a law goes by, since the class was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Totals {
    admitted: u64,
    extra_tokens: u64,
    ended: u64,
    succeeded: u64,
    overloaded: u64,
    rejected: u64,
    by_concurrency_limit: u64,
    by_max_in_flight: u64,
    shadow_admitted: u64,
}

impl Totals {
    fn of(counts: &Counts) -> Self {
        let by_law = [
            Reason::Rate,
            Reason::InFlight,
            Reason::Sensor,
            Reason::QueueFull,
            Reason::Timeout,
            Reason::Fairness,
        ];
        let rejected: u64 = by_law.into_iter().map(|reason| counts[Count::Rejected(reason)]).sum();
        let succeeded = counts[Count::Ended(Outcome::Success)] + counts[Count::LateSuccesses];
        Self {
            admitted: counts[Count::Admitted],
            extra_tokens: counts[Count::ExtraTokens],
            ended: counts.ended(),
            succeeded: succeeded.wrapping_sub(counts[Count::RetractedSuccesses]),
            overloaded: counts[Count::Ended(Outcome::Overload)] + counts[Count::LateOverloads],
            // No law could end the refusals by a user's own limit.
            rejected: rejected.wrapping_sub(counts[Count::ByMaxInFlight]),
            by_concurrency_limit: counts[Count::BySharedLimit] + counts[Count::ByAloneLimit],
            by_max_in_flight: counts[Count::ByMaxInFlight],
            shadow_admitted: counts[Count::WouldReject],
        }
    }

    /// Waiters that a concurrency limit has held count as one refusal by it.
    fn since(&self, earlier: &Self, reading: &ClassReading) -> Traffic {
        let new = |total: fn(&Self) -> u64| (total(self).wrapping_sub(total(earlier)) as i64).max(0) as f64;
        let held = f64::from(reading.waited_for_shared_limit || reading.waited_for_alone_limit);
        let (admitted, waived) = (new(|totals| totals.admitted), new(|totals| totals.shadow_admitted));
        // Shadow mode does not count by reason, but a class with no rate can only have met a limit.
        let waived_by_limit = if reading.rate >= crate::admission::settings::MAX_RATE { waived } else { 0.0 };
        Traffic {
            admitted,
            tokens: admitted + new(|totals| totals.extra_tokens),
            ended: new(|totals| totals.ended),
            succeeded: new(|totals| totals.succeeded),
            overloaded: new(|totals| totals.overloaded),
            refused: new(|totals| totals.rejected) + held + waived,
            limited: new(|totals| totals.by_concurrency_limit) + held + waived_by_limit,
            capped: new(|totals| totals.by_max_in_flight),
            shadow_admitted: waived,
        }
    }
}
