//! What was seen between two ticks: the whole input of a law.

use std::cmp::Reverse;

use hdrhistogram::Histogram;

use crate::time::NANOS_PER_SECOND;
use crate::{Outcome, Priority};

/// Longer latencies count as this: a day, in nanoseconds.
const LONGEST: u64 = 86_400_000_000_000;

/// Weights are fractions when a ring overflowed. The histogram counts in this fraction of a request.
const COUNTS_PER_REQUEST: f64 = 16.0;

/// The latencies of a window, in seconds.
#[derive(Debug)]
pub(super) struct Latencies(Option<Histogram<u64>>);

impl Latencies {
    pub(super) fn new(digits: u8) -> Self {
        // The bounds are constants that the tests exercise, so this is never `None`.
        Self(Histogram::new_with_bounds(1, LONGEST, digits).ok())
    }

    pub(super) fn clear(&mut self) {
        self.0.iter_mut().filter(|histogram| !histogram.is_empty()).for_each(Histogram::reset);
    }

    pub(super) fn record(&mut self, nanos: f32, weight: f64) {
        let count = (weight * COUNTS_PER_REQUEST).round() as u64;
        self.0.iter_mut().for_each(|histogram| histogram.saturating_record_n(nanos as u64, count));
    }

    /// The low edge of the percentile's bucket, so a latency exactly on a target is not over it.
    pub(super) fn percentile(&self, percentile: f64) -> Option<f64> {
        let histogram = self.0.as_ref().filter(|histogram| !histogram.is_empty())?;
        Some(histogram.lowest_equivalent(histogram.value_at_percentile(percentile)) as f64 / NANOS_PER_SECOND)
    }
}

/// What the sensors say together.
#[derive(Clone, Debug, Default)]
pub(crate) enum Outside {
    /// None is over its limit.
    #[default]
    Clear,
    /// This one was over lately, and has not reported since the last step.
    Awaited(String),
    /// This one is over its limit, but falling or already answered with a cut.
    Easing(String),
    /// This one is over its limit and not falling. The number is how many priorities stay open.
    Over(String, u8),
}

impl Outside {
    /// Orders what sensors say: the greatest is acted on.
    pub(crate) fn gravity(&self) -> impl Ord + use<> {
        match self {
            Outside::Clear => (0, Reverse(0)),
            Outside::Awaited(_) => (1, Reverse(0)),
            Outside::Easing(_) => (2, Reverse(0)),
            Outside::Over(_, open) => (3, Reverse(*open)),
        }
    }
}

/// Times are in seconds.
#[derive(Debug)]
pub(super) struct Window<'a> {
    pub(super) length: f64,
    /// Seconds since a moment that replicas agree on.
    pub(super) time_of_day: f64,
    pub(super) total: Traffic,
    /// The classes that are awake.
    pub(super) classes: &'a [ClassWindow],
    pub(super) samples: &'a [Sample],
    pub(super) latencies: &'a Latencies,
    pub(super) target: Option<f64>,
    /// The engine's `max_in_flight`.
    pub(super) stated: Option<f64>,
    pub(super) outside: Outside,
}

/// One timed request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// Its position among the window's classes.
    pub(super) class: usize,
    pub(super) seconds: f64,
    /// The requests that it stands for.
    pub(super) weight: f64,
    pub(super) outcome: Outcome,
}

/// Declares a struct of numbers that add up field by field.
macro_rules! sums {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub(in crate::control) struct $name { $($(#[$field_doc])* pub(in crate::control) $field: f64,)* }

        impl $name {
            pub(in crate::control) fn add(&mut self, other: &Self, times: f64) {
                $(self.$field += times * other.$field;)*
            }
        }
    };
}
pub(super) use sums;

sums! {
    /// Counts of requests in one window.
    Traffic {
        admitted,
        /// What the admitted requests cost.
        tokens,
        ended,
        succeeded,
        overloaded,
        /// Refusals for lack of room, those that shadow mode waived included.
        refused,
        /// Those of the admitted that only shadow mode let in.
        waived,
        /// Arrivals that found no room: under the law's limit for all classes, its limit for this one, the class's
        /// own `max_in_flight`, and the figures stated for the engine.
        held,
        held_alone,
        capped,
        rationed,
        /// Waits that ended, and the time that they took.
        waited,
        wait_time,
        /// Those that ran out of time.
        expired,
        /// Those whose callers hung up, and the time that they took.
        abandoned,
        abandoned_time,
        /// Permits that stood aside, less those of them that ended.
        aside,
        /// How many more wait than before.
        more_waiters,
    }
}

impl Traffic {
    /// The requests that came.
    pub(super) fn asked(&self) -> f64 {
        (self.admitted - self.waived + self.refused + self.abandoned + self.more_waiters).max(0.0)
    }
}

/// One class in one window.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClassWindow {
    pub(super) slot: usize,
    /// Tells it from an earlier class in the same slot.
    pub(super) id: u64,
    pub(super) priority: Priority,
    pub(super) traffic: Traffic,
    /// The law's rate, in tokens a second.
    pub(super) rate: f64,
    /// Whether the law could raise that rate.
    pub(super) can_grow: bool,
    pub(super) waiters: f64,
    /// Those of them that have no timeout.
    pub(super) backlog: f64,
    /// Permits that have not ended, and those of them that stand aside.
    pub(super) in_flight: f64,
    pub(super) aside: f64,
}
