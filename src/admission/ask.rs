//! What a caller asks of a class, and the answers.

use super::fairness::Lane;
use super::shard::Full;
use crate::time::{Nanos, Reading};
use crate::{Reason, Rejected};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ask {
    /// One request of this cost, in flight from the moment it is granted.
    Permit(u32),
    /// A reservation of one request or more, up to this many.
    UpTo(u32),
    /// A reservation of one request whose token is already paid for.
    Place,
}

impl Ask {
    /// The tokens without which it cannot be granted.
    #[inline]
    pub(super) fn cost(self) -> u32 {
        match self {
            Ask::Permit(cost) => cost,
            Ask::UpTo(most) => most.min(1),
            Ask::Place => 0,
        }
    }

    /// The most places in flight that it wants.
    pub(super) fn places(self) -> u32 {
        if let Ask::UpTo(most) = self { most } else { 1 }
    }

    /// The most tokens that it wants, if there are `room` places.
    pub(super) fn tokens(self, room: u32) -> u32 {
        if let Ask::UpTo(most) = self { most.min(room) } else { self.cost() }
    }

    pub(super) fn is_reservation(self) -> bool {
        !matches!(self, Ask::Permit(_))
    }
}

/// Whose turn a request comes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// It has just come, and cannot wait.
    Try,
    /// It has just come, and can wait.
    Arrival,
    /// It is its class's first waiter, while others come first in the queue.
    First,
    /// It is the first of the whole queue.
    Next,
    /// The same, as its priority has gone without for too long. It may use what is kept for critical work.
    Starved,
}

/// What a caller was given. Each place is either started or handed back.
#[derive(Debug, Default)]
#[must_use]
pub(super) struct Grant {
    pub(super) places: u32,
    /// Whether they are held ahead of the work.
    pub(super) is_reserved: bool,
    /// Whose count of places it has raised.
    pub(super) lane: Lane,
    /// Tokens taken from the bucket, and so owed back to it if they are not used.
    pub(super) paid: u32,
    /// The places that only shadow mode gave. They are started last.
    pub(super) shadow_admitted: u32,
    /// When its clock began to run, unless that is when its caller starts it.
    pub(super) taken_at: Option<Reading>,
}

/// A refusal that is not counted yet, as its caller may wait or be in shadow mode.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal {
    pub(super) rejected: Rejected,
    /// The limit behind it, unless that is the class's rate or a pause.
    pub(super) full: Option<Full>,
    /// When time alone could change the answer. Forever if it takes an ending permit, a tick or a sensor.
    pub(super) passes_in: Nanos,
}

impl Refusal {
    pub(super) fn by_rate(wait: Nanos) -> Self {
        Rejected::after(Reason::Rate, wait).into()
    }

    pub(super) fn by_limit(full: Full, retry_after: Nanos) -> Self {
        let reason = match full {
            Full::Shut => Reason::Sensor,
            Full::Quota => Reason::Rate,
            _ => Reason::InFlight,
        };
        Self { rejected: Rejected::after(reason, retry_after), full: Some(full), passes_in: Nanos::FOREVER }
    }

    /// Whether it holds every class of the priority, and so the whole queue from there on.
    pub(super) fn is_engines(&self) -> bool {
        self.full.is_some_and(|full| !full.is_own())
    }

    pub(super) fn is_worth_waiting(&self) -> bool {
        matches!(self.rejected.reason(), Reason::Rate | Reason::InFlight | Reason::Sensor | Reason::Paused)
    }
}

impl From<Rejected> for Refusal {
    fn from(rejected: Rejected) -> Self {
        Self { rejected, full: None, passes_in: rejected.wait() }
    }
}

pub(super) type Answer = Result<Grant, Rejected>;
