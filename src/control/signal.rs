//! The shared signal as users see it.

use std::time::Duration;

use super::{Cause, Verdict};

/// The engine's judgement of the protected resource, as of the last tick.
///
/// When serialised, each duration is a number of seconds, and its name ends in `_seconds`.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Signal {
    /// What rates did.
    pub verdict: Verdict,
    /// Why.
    pub cause: Cause,
    /// How stubborn the congestion is, from 0 to 10. The higher it is, the more important the work that is
    /// cut. Always 0 under the classic law, which cuts every class.
    pub level: f64,
    /// Ticks so far.
    pub ticks: u64,
    /// The time from one tick to the next.
    #[cfg_attr(feature = "serde", serde(rename = "tick_seconds", serialize_with = "crate::time::seconds"))]
    pub tick: Duration,
    /// The time since the last tick, or since the engine was built.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "last_tick_age_seconds", serialize_with = "crate::time::seconds")
    )]
    pub last_tick_age: Duration,
    /// Whether ticks have stopped: the congestion thread has died, or is three ticks and a second behind.
    /// Rates are frozen until they resume.
    pub stalled: bool,
    /// Permits that have not ended, in all classes. Once the engine is closed, it also counts reserved permits
    /// and untimed work, so a drain can wait for zero.
    pub in_flight: u64,
    /// Successes a second.
    pub throughput: f64,
    /// The median latency in the last tick that measured any.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "latency_p50_seconds", serialize_with = "crate::time::some_seconds")
    )]
    pub latency_p50: Option<Duration>,
    /// The 90th percentile of the same.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "latency_p90_seconds", serialize_with = "crate::time::some_seconds")
    )]
    pub latency_p90: Option<Duration>,
    /// The 99th percentile of the same.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "latency_p99_seconds", serialize_with = "crate::time::some_seconds")
    )]
    pub latency_p99: Option<Duration>,
    /// The mean latency that the default law expects of today's mix of work when nothing queues.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "baseline_seconds", serialize_with = "crate::time::some_seconds")
    )]
    pub baseline: Option<Duration>,
    /// The user's latency target.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "latency_target_seconds", serialize_with = "crate::time::some_seconds")
    )]
    pub latency_target: Option<Duration>,
}

impl Signal {
    pub(crate) fn before_first_tick(tick: Duration, latency_target: Option<Duration>) -> Self {
        Self {
            verdict: Verdict::Hold,
            cause: Cause::Idle,
            level: 0.0,
            ticks: 0,
            tick,
            last_tick_age: Duration::ZERO,
            stalled: false,
            in_flight: 0,
            throughput: 0.0,
            latency_p50: None,
            latency_p90: None,
            latency_p99: None,
            baseline: None,
            latency_target,
        }
    }
}
