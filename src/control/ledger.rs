//! The congestion thread's record of each class.

use super::window::{ClassWindow, Traffic};
use crate::admission::{ClassReading, Count, Full, Stamp, Steering};
use crate::{Outcome, Reason};

/// A class sleeps after this many ticks without a request, and then costs a tick one bit.
const TICKS_TO_SLEEP: u8 = 2;

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) class: Steering,
    last_asked: Stamp,
    quiet_ticks: u8,
    /// Until the next tick, a sample with this slot may be of the class that had it before.
    pub(super) shares_slot: bool,
    /// The sums since the class was made. Apart, so that a pass over sleeping classes stays within few cache lines.
    seen: Box<Traffic>,
}

impl Ledger {
    pub(crate) fn new(class: Steering, is_slot_reused: bool) -> Self {
        let last_asked = class.read().last_asked;
        Self { class, last_asked, quiet_ticks: 0, shares_slot: is_slot_reused, seen: Box::default() }
    }

    /// Whether no handle or permit of the class is left.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.class.core().is_only_reference()
    }

    /// A class with nothing in flight has nothing to report until a request wakes it.
    pub(super) fn is_asleep(&self) -> bool {
        self.quiet_ticks >= TICKS_TO_SLEEP
    }

    /// What the class did since the last call.
    pub(super) fn close_window(&mut self) -> ClassWindow {
        let reading = self.class.read();
        let (totals, in_flight) = (totals(&reading), reading.counts.in_flight());
        let quiet = reading.last_asked == self.last_asked && totals == *self.seen;
        let idle = quiet && in_flight == 0 && reading.waiters == 0;
        self.quiet_ticks = if idle { self.quiet_ticks.saturating_add(1) } else { 0 };
        let mut traffic = totals;
        traffic.add(&self.seen, -1.0);
        (self.last_asked, *self.seen, self.shares_slot) = (reading.last_asked, totals, false);
        // A line that a limit holds counts as one more arrival that it has held.
        match reading.held_by {
            Some(Full::Shared) => traffic.held += 1.0,
            Some(Full::Alone) => traffic.held_alone += 1.0,
            Some(Full::MaxInFlight) => traffic.capped += 1.0,
            Some(Full::Stated | Full::Quota) => traffic.rationed += 1.0,
            Some(Full::Shut) | None => {}
        }
        let identity = &self.class.core().identity;
        ClassWindow {
            slot: identity.slot as usize,
            id: identity.id,
            priority: reading.priority,
            traffic,
            rate: reading.rate,
            can_grow: reading.can_grow,
            waiters: reading.waiters.into(),
            backlog: reading.backlog.into(),
            in_flight: in_flight as f64,
            aside: totals.aside,
        }
    }
}

fn totals(reading: &ClassReading) -> Traffic {
    let of = |count: Count| reading.counts[count] as f64;
    let is_users = |reason| matches!(reason, Reason::Paused | Reason::Closed | Reason::CostTooLarge);
    let refused = Reason::ALL.iter().filter(|&&reason| !is_users(reason));
    Traffic {
        admitted: of(Count::Admitted),
        tokens: of(Count::Admitted) + of(Count::ExtraTokens),
        ended: reading.counts.ended() as f64,
        succeeded: of(Count::Ended(Outcome::Success)) + of(Count::LateSuccesses),
        overloaded: of(Count::Ended(Outcome::Overload)) + of(Count::LateOverloads),
        refused: refused.map(|&reason| of(Count::Rejected(reason))).sum::<f64>() + of(Count::WouldReject),
        waived: of(Count::WouldReject) + of(Count::WouldWait),
        held: of(Count::Held(Full::Shared)),
        held_alone: of(Count::Held(Full::Alone)),
        capped: of(Count::Held(Full::MaxInFlight)),
        rationed: of(Count::Held(Full::Stated)) + of(Count::Held(Full::Quota)),
        waited: of(Count::Waited),
        wait_time: of(Count::WaitMicros) / 1e6,
        expired: of(Count::Expired),
        abandoned: of(Count::Abandoned),
        abandoned_time: of(Count::AbandonedMicros) / 1e6,
        aside: of(Count::Aside) - of(Count::AsideEnded),
        more_waiters: f64::from(reading.waiters) + of(Count::WouldWait),
    }
}
