//! What was seen between two ticks: the whole input of a law.

use std::cmp::Reverse;

use hdrhistogram::Histogram;

use crate::Priority;
use crate::time::NANOS_PER_SECOND;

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
        if let Some(histogram) = &mut self.0 {
            histogram.saturating_record_n(nanos as u64, (weight * COUNTS_PER_REQUEST).round() as u64);
        }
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

/// All classes together. Times are in seconds.
#[derive(Debug)]
pub(super) struct Window<'a> {
    pub(super) length: f64,
    /// Seconds since a moment that replicas agree on.
    pub(super) time_of_day: f64,
    pub(super) total: Traffic,
    pub(super) latencies: &'a Latencies,
    pub(super) target: Option<f64>,
    pub(super) outside: Outside,
}

/// Counts of requests in one window.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traffic {
    pub(super) admitted: f64,
    /// What the admitted requests cost.
    pub(super) tokens: f64,
    pub(super) ended: f64,
    pub(super) succeeded: f64,
    pub(super) overloaded: f64,
    /// Refusals of any kind that the law could end, those that shadow mode waived included.
    pub(super) refused: f64,
    /// Those by one of the law's concurrency limits.
    pub(super) limited: f64,
    /// The refusals by the class's own `max_in_flight`, which are not among them.
    pub(super) capped: f64,
    /// The refusals that shadow mode waived.
    pub(super) shadow_admitted: f64,
}

impl Traffic {
    pub(super) fn add(&mut self, other: &Self) {
        self.admitted += other.admitted;
        self.tokens += other.tokens;
        self.ended += other.ended;
        self.succeeded += other.succeeded;
        self.overloaded += other.overloaded;
        self.refused += other.refused;
        self.limited += other.limited;
        self.capped += other.capped;
        self.shadow_admitted += other.shadow_admitted;
    }
}

/// One class in one window.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClassWindow {
    pub(super) priority: Priority,
    pub(super) traffic: Traffic,
    /// The law's rate, in tokens a second.
    pub(super) rate: f64,
    /// Whether the law could raise that rate.
    pub(super) can_grow: bool,
    pub(super) waiters: f64,
    pub(super) in_flight: f64,
}

impl ClassWindow {
    /// The requests that the law refused or kept waiting. What a user's own rate refuses is no demand.
    pub(super) fn unmet(&self) -> f64 {
        match self.traffic {
            Traffic { refused, .. } if self.can_grow => refused + self.waiters,
            Traffic { limited, .. } if limited > 0.0 => limited + self.waiters,
            _ => 0.0,
        }
    }
}
