//! What a law makes of one window.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::window::Window;
use crate::admission::{ClassDecision, Growth, Limits};

/// A control law: from what was seen in a tick to what is allowed in the next.
pub(super) trait ControlLaw: fmt::Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// `classes` has a decision to fill in for each of the window's classes.
    fn decide(&mut self, window: &Window<'_>, classes: &mut [ClassDecision]) -> Decision;
}

/// What the default law is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Mode {
    /// No baseline is known yet, and nothing is refused.
    Learning,
    /// Nothing is refused, and critical work succeeds. Requests may wait out a burst.
    Healthy,
    /// Demand is over the capacity or over a quota, and the least important work waits or is refused.
    Shedding,
    /// Shedding with another limit for a moment, to see whether latency follows it.
    Probing,
    /// Nearly every call fails, and only a few are let through.
    Outage,
    /// Nothing is refused, but critical work fails, or its callers give up.
    Failing,
}

impl Mode {
    #[cfg(feature = "metrics")]
    pub(crate) const ALL: [Mode; 6] =
        [Mode::Learning, Mode::Healthy, Mode::Shedding, Mode::Probing, Mode::Outage, Mode::Failing];

    pub(crate) const fn as_str(self) -> &'static str {
        ["learning", "healthy", "shedding", "probing", "outage", "failing"][self as usize]
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Why work is held back, or that it is not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Cause {
    /// Nothing shows congestion.
    Clear,
    /// No work ended, so there was nothing to judge.
    Idle,
    /// Work is slower than it should be.
    Latency,
    /// Too many permits end in `overload`.
    Errors,
    /// A concurrency limit has refused work, although no lasting queue has been found: a burst, or a start.
    InFlight,
    /// The [`Sensor`](crate::Sensor) of this name is over its limit.
    Sensor(String),
    /// The congestion is over, but rates that it cut are still refusing work.
    Recovering,
}

impl Cause {
    /// The name of each kind of cause, in the order of [`Cause::index`].
    pub(crate) const NAMES: [&str; 7] =
        ["clear", "idle", "latency", "errors", "in_flight", "sensor", "recovering"];

    pub(crate) const fn index(&self) -> usize {
        match self {
            Cause::Clear => 0,
            Cause::Idle => 1,
            Cause::Latency => 2,
            Cause::Errors => 3,
            Cause::InFlight => 4,
            Cause::Sensor(_) => 5,
            Cause::Recovering => 6,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::InFlight => f.pad("in flight"),
            Cause::Sensor(name) => f.pad(&format!("sensor {name:?}")),
            _ => f.pad(Self::NAMES[self.index()]),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Decision {
    pub(super) cause: Cause,
    pub(super) mode: Option<Mode>,
    /// The slot of the most important class that is refused or fails, if any is.
    pub(super) troubled: Option<usize>,
    pub(super) growth: Growth,
    /// Whether every class is cut by its factor, also those that sleep.
    pub(super) cuts_every_class: bool,
    pub(super) limits: Limits,
    pub(super) tick: Duration,
    /// In seconds.
    pub(super) baseline: Option<f64>,
    /// In requests that are worked on at once.
    pub(super) capacity: Option<f64>,
}
