//! What a law makes of one window.

use std::fmt;
use std::time::Duration;

use crate::admission::Limits;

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

/// The reason for a [`Verdict`].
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
    /// The guard is doing the refusing, as rates have grown far past what the resource can take.
    InFlight,
    /// The [`Sensor`](crate::Sensor) of this name is over its limit.
    Sensor(String),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Clear => f.pad("clear"),
            Cause::Idle => f.pad("idle"),
            Cause::Latency => f.pad("latency"),
            Cause::Errors => f.pad("errors"),
            Cause::InFlight => f.pad("in flight"),
            Cause::Sensor(name) => f.pad(&format!("sensor {name:?}")),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Decision {
    pub(super) verdict: Verdict,
    pub(super) cause: Cause,
    pub(super) level: f64,
    /// By priority, what an increase is multiplied by.
    pub(super) scales: [f64; 3],
    pub(super) released: bool,
    pub(super) limits: Limits,
    pub(super) tick: Duration,
    /// In seconds.
    pub(super) baseline: Option<f64>,
}
