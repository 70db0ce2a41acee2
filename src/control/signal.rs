//! The shared signal as users see it.

use std::time::Duration;

use super::{Cause, Mode};
#[cfg(feature = "serde")]
use crate::time::{seconds, some_seconds};

/// The engine's judgement of the protected resource, as of the last tick.
///
/// When serialised, each duration is a number of seconds, and its name ends in `_seconds`.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Signal {
    /// Why work is held back. Under the default law it is `Clear` or `Idle` only while the law refuses nothing.
    pub cause: Cause,
    /// The time spent under each cause so far.
    #[cfg_attr(feature = "serde", serde(rename = "cause_seconds"))]
    pub cause_times: CauseTimes,
    /// What the default law is doing. `None` under the classic law, and before the first tick.
    pub mode: Option<Mode>,
    /// The requests that the resource works on at once, as the default law has learned it. While nothing is shed
    /// it is the most seen lately, and the resource may well take more.
    pub capacity: Option<f64>,
    /// In the order of [`Priority::ALL`](crate::Priority::ALL), the work in flight from which that priority's
    /// requests wait. `None` if there is no limit.
    pub concurrency_limits: [Option<u64>; 3],
    /// How long a request in a layer may now wait for a place, of the priority that waits longest. `None` before the first tick.
    #[cfg_attr(feature = "serde", serde(rename = "patience_seconds", serialize_with = "some_seconds"))]
    pub patience: Option<Duration>,
    /// Ticks so far.
    pub ticks: u64,
    /// The time from one tick to the next.
    #[cfg_attr(feature = "serde", serde(rename = "tick_seconds", serialize_with = "seconds"))]
    pub tick: Duration,
    /// The time since the last tick, or since the engine was built.
    #[cfg_attr(feature = "serde", serde(rename = "last_tick_age_seconds", serialize_with = "seconds"))]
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
    #[cfg_attr(feature = "serde", serde(rename = "latency_p50_seconds", serialize_with = "some_seconds"))]
    pub latency_p50: Option<Duration>,
    /// The 90th percentile of the same.
    #[cfg_attr(feature = "serde", serde(rename = "latency_p90_seconds", serialize_with = "some_seconds"))]
    pub latency_p90: Option<Duration>,
    /// The 99th percentile of the same.
    #[cfg_attr(feature = "serde", serde(rename = "latency_p99_seconds", serialize_with = "some_seconds"))]
    pub latency_p99: Option<Duration>,
    /// The mean latency that the default law expects of today's mix of work when nothing queues.
    #[cfg_attr(feature = "serde", serde(rename = "baseline_seconds", serialize_with = "some_seconds"))]
    pub baseline: Option<Duration>,
    /// The user's latency target.
    #[cfg_attr(feature = "serde", serde(rename = "latency_target_seconds", serialize_with = "some_seconds"))]
    pub latency_target: Option<Duration>,
}

/// The time that an engine has spent under each [`Cause`]. All sensors count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CauseTimes(pub(crate) [Duration; Cause::NAMES.len()]);

impl CauseTimes {
    /// The time spent under this cause.
    pub fn get(&self, cause: &Cause) -> Duration {
        self.0[cause.index()]
    }

    pub(super) fn add(&mut self, cause: &Cause, time: Duration) {
        self.0[cause.index()] = self.get(cause).saturating_add(time);
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for CauseTimes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Cause::NAMES.into_iter().zip(self.0.map(|time| time.as_secs_f64())))
    }
}

impl Signal {
    pub(crate) fn before_first_tick(tick: Duration, latency_target: Option<Duration>) -> Self {
        Self {
            cause: Cause::Idle,
            cause_times: CauseTimes::default(),
            mode: None,
            capacity: None,
            concurrency_limits: [None; 3],
            patience: None,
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
