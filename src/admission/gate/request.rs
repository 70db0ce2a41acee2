//! What a waiter wants, and how long it stays.

use crate::Reason;
use crate::admission::ask::Ask;
use crate::admission::fairness::KeyHash;
use crate::admission::lines::Patience;
use crate::time::{Nanos, Timestamp};

/// What ends a wait that no permit ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::admission) enum Kind {
    /// The engine's patience, or a shorter time of its own.
    Patient,
    /// Its own timeout.
    Timed,
    /// Nothing. It keeps its order.
    Backlog,
}

/// How long a caller will wait.
#[derive(Clone, Copy, Debug)]
pub(in crate::admission) struct Bound {
    pub(in crate::admission) kind: Kind,
    pub(in crate::admission) longest: Nanos,
    /// Why it is refused when that time is over.
    pub(in crate::admission) late: Reason,
}

impl Bound {
    pub(in crate::admission) fn of(timeout: Option<std::time::Duration>) -> Self {
        let longest = timeout.map_or(Nanos::FOREVER, Nanos::from);
        let kind = if longest == Nanos::FOREVER { Kind::Backlog } else { Kind::Timed };
        Self { kind, longest, late: Reason::Timeout }
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::admission) struct Request {
    pub(in crate::admission) ask: Ask,
    pub(in crate::admission) key: Option<KeyHash>,
    pub(in crate::admission) bound: Bound,
    pub(in crate::admission) since: Timestamp,
}

impl Request {
    pub(super) fn is_over(&self, now: Timestamp, patience: &Patience) -> bool {
        let waited = now.since(self.since);
        waited > self.bound.longest || self.bound.kind == Kind::Patient && waited >= patience.longest.get()
    }

    /// With half of its time gone, its caller may not be there to see the work end.
    pub(super) fn is_stale(&self, now: Timestamp, patience: &Patience) -> bool {
        let (waited, Bound { kind, longest, .. }) = (now.since(self.since), self.bound);
        let after = if kind == Kind::Patient { &patience.stale_after } else { &patience.gone_after };
        kind != Kind::Backlog && (waited + waited > longest || waited > after.get())
    }
}
