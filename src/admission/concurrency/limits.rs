//! What the law sets for all classes, and which of its limits a request is under.

use crate::Priority;
use crate::admission::fairness::Standing;
use crate::time::Nanos;

/// What holds for one priority until the next tick.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PriorityLimits {
    /// A request waits while this much work is in flight.
    pub(crate) limit: f64,
    /// One that cannot wait may go on up to this much.
    pub(crate) overdraft: f64,
    /// The longest wait of a request that names none.
    pub(crate) patience: Nanos,
    /// Once the oldest such request has waited this long, the newest goes first.
    pub(crate) stale_after: Nanos,
    /// The same for any request with a timeout, as callers have been seen to hang up.
    pub(crate) gone_after: Nanos,
    /// If it waits and holds no place, it goes first after this long.
    pub(crate) starved_after: Nanos,
    /// A line this short may be joined without a token, so that a cut rate never leaves a place unused.
    pub(crate) short_line: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) by_priority: [PriorityLimits; 3],
    /// When a refused caller should try again if nobody waits.
    pub(crate) retry_after: Nanos,
    /// What each waiter adds to that.
    pub(crate) time_per_waiter: Nanos,
}

impl Limits {
    /// Only a user's figures hold work back then. With no latency to go by, the times are short ones.
    pub(crate) const NONE: Self = Self {
        by_priority: [PriorityLimits {
            limit: f64::INFINITY,
            overdraft: f64::INFINITY,
            patience: Nanos::from_secs(1),
            stale_after: Nanos::from_millis(500),
            gone_after: Nanos::FOREVER,
            starved_after: Nanos::from_secs(1),
            short_line: u32::MAX,
        }; 3],
        retry_after: Nanos::from_millis(100),
        time_per_waiter: Nanos::from_millis(1),
    };
}

/// How a request stands to the law's limit and to the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Under the limit, and behind the waiters of its priority.
    Plain,
    /// It cannot wait, and its class is not the flood.
    Overdraft,
    /// The user has asked for it whatever the load: a floor, a fixed rate or an override.
    Exempt,
}

/// Which limit a request is under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tier {
    pub(crate) priority: Priority,
    pub(crate) access: Access,
    /// Whether the queue has picked it, so that it is behind nobody.
    pub(crate) is_next: bool,
    pub(crate) standing: Standing,
}

impl Tier {
    /// For an arrival, in the byte that a lease has for it.
    pub(crate) fn pack(self) -> u8 {
        self.priority as u8 | (self.access as u8) << 2
    }

    #[inline]
    pub(crate) fn unpack(byte: u8, can_wait: bool) -> Self {
        let access = match byte >> 2 {
            2 => Access::Exempt,
            1 if !can_wait => Access::Overdraft,
            _ => Access::Plain,
        };
        Self { priority: Priority::from_index(byte & 3), access, is_next: false, standing: Standing::NEUTRAL }
    }
}
