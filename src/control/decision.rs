//! What a law makes of one window.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::adaptive::Member;
use super::window::Window;
use crate::admission::Limits;

/// A control law: from what was seen in a tick to what is allowed in the next.
pub(super) trait ControlLaw: fmt::Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn first_tick(&self) -> Duration;

    /// The precision that the law needs of latency percentiles, in decimal digits.
    fn latency_digits(&self) -> u8;

    /// `members` are the classes that are awake. The law may change the decision that each one carries.
    fn decide(&mut self, window: &Window<'_>, members: &mut [Member<'_>]) -> Decision;
}

/// What the default law is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Mode {
    /// No baseline is known yet. The concurrency limits grow while latency allows.
    Learning,
    /// The resource keeps up, and the concurrency limits are only a backstop.
    Healthy,
    /// Demand is over capacity or over a quota, and the least important work is refused.
    Shedding,
    /// Shedding a little more for a moment, to measure latency without a queue.
    Probing,
    /// Nearly every call fails, and only a few are let through.
    Outage,
}

impl Mode {
    #[cfg(feature = "metrics")]
    pub(crate) const ALL: [Mode; 5] =
        [Mode::Learning, Mode::Healthy, Mode::Shedding, Mode::Probing, Mode::Outage];

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Mode::Learning => "learning",
            Mode::Healthy => "healthy",
            Mode::Shedding => "shedding",
            Mode::Probing => "probing",
            Mode::Outage => "outage",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What rates do in a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Verdict {
    /// Classes that are asked for tokens gain their increase.
    Grow,
    /// Rates stay as they are.
    Hold,
    /// Rates are multiplied by their decrease. The default law starts with the least important.
    Cut,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Grow => "grow",
            Verdict::Hold => "hold",
            Verdict::Cut => "cut",
        })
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
#[allow(dead_code)]
pub(super) struct Decision {
    pub(super) verdict: Verdict,
    pub(super) cause: Cause,
    pub(super) mode: Option<Mode>,
    pub(super) level: f64,
    /// By priority, what an increase is multiplied by.
    pub(super) scales: [f64; 3],
    pub(super) released: bool,
    /// Whether every class is cut by its factor, also those that sleep.
    pub(super) cuts_every_class: bool,
    pub(super) limits: Limits,
    pub(super) tick: Duration,
    /// In seconds.
    pub(super) baseline: Option<f64>,
    /// In requests that are worked on at once.
    pub(super) capacity: Option<f64>,
}
