//! The concurrency limits that the law sets for all classes, and which of them a class is under.

use crate::Priority;
use crate::time::Nanos;

/// By priority. A request is admitted while the work in flight is below its limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// For a class that asks for less than its rate.
    pub(crate) app_limited: [f64; 3],
    /// For a class that asks for more.
    pub(crate) backlogged: [f64; 3],
    /// When a refused caller should try again.
    pub(crate) retry_after: Nanos,
}

impl Limits {
    /// Only a user's `max_in_flight` can refuse then. With no latency to go by, its hint is a short wait.
    pub(crate) const NONE: Self = Self {
        app_limited: [f64::INFINITY; 3],
        backlogged: [f64::INFINITY; 3],
        retry_after: Nanos::from_millis(100),
    };
}

/// Which of the law's limits a class is under. Sorting puts the most important first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tier(u8);

impl Tier {
    /// The tiers that have a limit.
    pub(crate) const COUNT: usize = 2 * Priority::ALL.len();

    /// For work that the user has asked for whatever the load: a floor, a fixed rate or an override.
    pub(crate) const EXEMPT: Self = Self(Self::COUNT as u8);

    #[inline]
    pub(crate) fn new(priority: Priority, backlogged: bool) -> Self {
        Self(2 * priority as u8 + u8::from(backlogged))
    }

    #[inline]
    pub(crate) fn from_index(index: u8) -> Self {
        Self(index)
    }

    #[inline]
    pub(crate) fn index(self) -> u8 {
        self.0
    }

    /// Whether it belongs to one of the `count` most important priorities, or to none.
    #[inline]
    pub(super) fn is_within(self, count: u8) -> bool {
        self.0 / 2 < count || self == Self::EXEMPT
    }
}
