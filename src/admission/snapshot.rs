//! A class's settings and counts at one moment.

use std::time::Duration;

use super::class::Class;
use super::core::ClassCore;
use super::settings::as_reported;
use super::shard::{Count, Full};
use crate::sync::Relaxed;
use crate::{Outcome, Priority, Reason};

/// A class's settings and counts. Counts run from the class's creation.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ClassSnapshot {
    /// Tells this class from an earlier one of the same name.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) id: u64,
    /// The class's name.
    pub name: String,
    /// The priority in force.
    pub priority: Priority,
    /// The rate in force, in tokens a second. It is infinite while nothing limits it, which JSON shows as `null`.
    pub rate: f64,
    /// The floor, in tokens a second.
    pub min_rate: f64,
    /// The ceiling, in tokens a second, if one is set.
    pub max_rate: Option<f64>,
    /// How many tokens the bucket holds when full.
    pub burst: u32,
    /// The most work that the class may have in flight, if the user has set it.
    pub max_in_flight: Option<u32>,
    /// The concurrency limit that the law has given this class alone, if it has.
    pub limited_alone: Option<u32>,
    /// Whether an override sets the rate.
    pub overridden: bool,
    /// What is left of a pause that a downstream asked for. An override wins over it.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "paused_for_seconds", serialize_with = "crate::time::some_seconds")
    )]
    pub paused_for: Option<Duration>,
    /// Whether the class, or its engine, is in shadow mode.
    pub shadow: bool,
    /// Whether the class is closed.
    pub closed: bool,
    /// Permits given out. It equals the four kinds of end plus `in_flight`.
    pub admitted: u64,
    /// Permits ended with `success`.
    pub succeeded: u64,
    /// Permits ended with `overload`.
    pub overloaded: u64,
    /// Permits ended with `ignore`.
    pub ignored: u64,
    /// Permits that were just dropped.
    pub cancelled: u64,
    /// Permits that have not ended.
    pub in_flight: u64,
    /// Permits that reservations hold, and have not started.
    pub reserved: u64,
    /// Callers waiting now.
    pub waiters: u64,
    /// Waits that have ended, with a permit or without.
    pub waited: u64,
    /// The time that those waits took, added up.
    #[cfg_attr(feature = "serde", serde(rename = "wait_seconds", serialize_with = "crate::time::seconds"))]
    pub wait_time: Duration,
    /// Requests that would have waited, but for shadow mode. They count as admitted too.
    pub would_wait: u64,
    /// Requests that only shadow mode let in. They count as admitted too.
    pub would_reject: u64,
    /// Requests refused.
    pub rejected: Rejections,
}

/// Refusals, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rejections([u64; Reason::ALL.len()]);

impl Rejections {
    /// The refusals for one reason.
    pub fn get(&self, reason: Reason) -> u64 {
        self.0[reason as usize]
    }

    /// The refusals for all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Rejections {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Reason::ALL.iter().map(|&reason| (reason.as_str(), self.get(reason))))
    }
}

impl Class {
    /// The class's settings and counts.
    pub fn snapshot(&self) -> ClassSnapshot {
        ClassSnapshot::of(self.core())
    }
}

impl ClassSnapshot {
    pub(crate) fn of(core: &ClassCore) -> Self {
        let (controls, now) = (&core.controls, core.shared.time.now());
        let (settings, rate, counts) =
            (controls.settings(), core.rate.current(now), core.counts().reported());
        Self {
            id: core.identity.id,
            name: core.identity.name.to_string(),
            priority: settings.priority,
            rate: as_reported(rate),
            min_rate: settings.floor(),
            max_rate: settings.max_rate,
            burst: core.rate.burst_at(rate),
            max_in_flight: settings.max_in_flight,
            limited_alone: core.own_limit.get(Full::Alone),
            overridden: core.rate.overriding(now).is_some(),
            paused_for: controls.pause_left(now).map(Duration::from),
            shadow: core.in_shadow(),
            closed: controls.check_open().is_err(),
            admitted: counts[Count::Admitted],
            succeeded: counts[Count::Ended(Outcome::Success)],
            overloaded: counts[Count::Ended(Outcome::Overload)],
            ignored: counts[Count::Ended(Outcome::Ignored)],
            cancelled: counts[Count::Ended(Outcome::Cancelled)],
            in_flight: counts.in_flight(),
            reserved: core.own_limit.reserved.load(Relaxed).max(0) as u64,
            waiters: core.line.len().into(),
            waited: counts[Count::Waited],
            wait_time: Duration::from_micros(counts[Count::WaitMicros]),
            would_wait: counts[Count::WouldWait],
            would_reject: counts[Count::WouldReject],
            rejected: Rejections(std::array::from_fn(|index| counts[Count::Rejected(Reason::ALL[index])])),
        }
    }
}
