//! Why work was refused, and when to try again.

use std::fmt;
use std::time::Duration;

use crate::time::Nanos;

/// Why work was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
// A byte would share a word with the permit in a `Result`, which stalls every move of that permit.
#[repr(u64)]
pub enum Reason {
    /// The class has used up its rate, or its next tokens belong to waiters.
    Rate,
    /// A concurrency limit is reached: that of the class's priority, or the class's own.
    InFlight,
    /// A [`Sensor`](crate::Sensor) reads more than this priority may add to.
    Sensor,
    /// The class's rate is overridden to zero, or its downstream asked for a pause.
    Paused,
    /// The class is closed for good.
    Closed,
    /// The cost is above the burst set for the class, so no wait would help.
    CostTooLarge,
    /// The engine has [`Engine::MAX_WAITERS`](crate::Engine::MAX_WAITERS) waiters, or a waiter's body cannot be held.
    QueueFull,
    /// The wait outlasted its timeout, or would have at the current rate.
    Timeout,
    /// The class is limited, and the request's key has had more of it lately than other keys have.
    Fairness,
    /// The caller had too little time left for the work to end in time.
    Deadline,
}

impl Reason {
    /// Every reason.
    pub const ALL: &'static [Reason] = &[
        Reason::Rate,
        Reason::InFlight,
        Reason::Sensor,
        Reason::Paused,
        Reason::Closed,
        Reason::CostTooLarge,
        Reason::QueueFull,
        Reason::Timeout,
        Reason::Fairness,
        Reason::Deadline,
    ];

    /// The name in snake case, fit for a metric label.
    pub const fn as_str(self) -> &'static str {
        match self {
            Reason::Rate => "rate",
            Reason::InFlight => "in_flight",
            Reason::Sensor => "sensor",
            Reason::Paused => "paused",
            Reason::Closed => "closed",
            Reason::CostTooLarge => "cost_too_large",
            Reason::QueueFull => "queue_full",
            Reason::Timeout => "timeout",
            Reason::Fairness => "fairness",
            Reason::Deadline => "deadline",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A refusal to admit work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejected {
    reason: Reason,
    wait: Nanos,
}

/// The hint when only a person can change the answer.
const UNKNOWN_WAIT: Nanos = Nanos::from_secs(1);

impl Rejected {
    /// A refusal that no class made, to test the code that handles one.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tidegate::{Reason, Rejected};
    ///
    /// let rejected = Rejected::new(Reason::Rate, Duration::from_millis(3));
    /// assert_eq!(rejected.to_string(), "rejected: the class is over its rate; retry after 3ms");
    /// ```
    pub fn new(reason: Reason, retry_after: Duration) -> Self {
        Self::after(reason, retry_after.into())
    }

    #[inline]
    pub(crate) fn after(reason: Reason, wait: Nanos) -> Self {
        Self { reason, wait }
    }

    pub(crate) fn indefinitely(reason: Reason) -> Self {
        Self::after(reason, UNKNOWN_WAIT)
    }

    /// Why the work was refused.
    #[inline]
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// When a retry could first succeed if nothing else changes. Never zero.
    ///
    /// It is one second when no wait is known to help: for a closed class, a pause with no expiry, or a
    /// cost that never fits.
    #[inline]
    pub fn retry_after(&self) -> Duration {
        self.wait().into()
    }

    #[inline]
    pub(crate) fn wait(&self) -> Nanos {
        self.wait.max(Nanos::new(1))
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.reason {
            Reason::Rate => "the class is over its rate",
            Reason::InFlight => "too much work is in flight",
            Reason::Sensor => "a sensor is over its limit",
            Reason::Paused => "the class is paused",
            Reason::QueueFull => "too many callers are waiting",
            Reason::Timeout => "no permit within the timeout",
            Reason::Fairness => "the key is over its fair share",
            Reason::Deadline => "too little of the caller's time is left",
            Reason::Closed => return f.write_str("rejected: the class is closed"),
            Reason::CostTooLarge => return f.write_str("rejected: the cost is above the class's burst"),
        };
        write!(f, "rejected: {cause}; retry after {:?}", self.retry_after())
    }
}

impl std::error::Error for Rejected {}
