//! What became of a set of requests, in constant memory.

use std::ops::Range;

use hdrhistogram::Histogram;

use super::scenario::values::{Nanos, seconds};
use super::traffic::Request;

/// Percentiles are right to 1 %.
const SIGNIFICANT_DIGITS: u8 = 2;
const MICROSECOND: Nanos = 1000;

/// The fate of a request's last attempt.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Succeeded,
    Rejected,
    Failed,
    TimedOut,
}

/// A request that is over.
pub struct Ended {
    pub request: Request,
    pub outcome: Outcome,
    pub at: Nanos,
    /// `None` if it was refused, or its caller gave up while it waited.
    pub admitted: Option<Nanos>,
    /// The worker time that it put to use.
    pub useful_work: Nanos,
}

/// Requests by `Outcome`.
#[derive(Clone, Copy, Default)]
pub struct Counts(pub [u64; 4]);

impl Counts {
    pub fn count(&mut self, outcome: Outcome) {
        self.0[outcome as usize] += 1;
    }

    pub fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn percent(&self, outcome: Outcome) -> Option<f64> {
        (self.total() > 0).then(|| 100.0 * self.of(outcome) as f64 / self.total() as f64)
    }
}

/// A distribution of times.
#[derive(Clone)]
pub struct Times {
    /// Grows to fit.
    micros: Histogram<u32>,
    longest: Nanos,
}

impl Default for Times {
    fn default() -> Self {
        Self { micros: Histogram::new(SIGNIFICANT_DIGITS).expect("the precision is valid"), longest: 0 }
    }
}

impl Times {
    pub fn record(&mut self, time: Nanos) {
        self.micros.record(time / MICROSECOND).expect("the histogram grows to fit");
        self.longest = self.longest.max(time);
    }

    pub fn percentile(&self, percent: f64) -> Option<Nanos> {
        (!self.micros.is_empty())
            .then(|| self.longest.min(self.micros.value_at_percentile(percent) * MICROSECOND))
    }

    fn merge(&mut self, other: &Self) {
        self.micros.add(&other.micros).expect("the histogram grows to fit");
        self.longest = self.longest.max(other.longest);
    }
}

/// The requests that arrived in a window, and the useful work that was finished in it.
#[derive(Clone)]
pub struct Tally {
    pub window: Range<Nanos>,
    pub counts: Counts,
    /// From admission to the answer or the deadline.
    pub latency: Times,
    /// From arrival to admission, or until the caller gave up waiting.
    pub wait: Times,
    useful_seconds: f64,
}

impl Tally {
    pub fn new(window: Range<Nanos>) -> Self {
        let (latency, wait) = Default::default();
        Self { window, counts: Counts::default(), latency, wait, useful_seconds: 0.0 }
    }

    #[inline]
    pub fn record(&mut self, ended: &Ended) {
        if self.window.contains(&ended.request.arrived) {
            self.counts.count(ended.outcome);
            if let Some(admitted) = ended.admitted {
                self.latency.record(ended.at - admitted);
            }
            if ended.outcome != Outcome::Rejected {
                self.wait.record(ended.admitted.unwrap_or(ended.at) - ended.request.arrived);
            }
        }
        if ended.useful_work > 0 && self.window.contains(&ended.at) {
            self.useful_seconds += seconds(ended.useful_work);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.counts.0.iter_mut().zip(other.counts.0).for_each(|(count, more)| *count += more);
        self.latency.merge(&other.latency);
        self.wait.merge(&other.wait);
        self.useful_seconds += other.useful_seconds;
    }

    /// The share of worker time that went to requests that succeeded, in percent.
    pub fn goodput(&self, backend: &super::scenario::Backend) -> Option<f64> {
        let available = super::backend::worker_seconds(backend, &self.window);
        // Work that began before the window counts whole, and can tip the sum over.
        (available > 0.0).then(|| (100.0 * self.useful_seconds / available).min(100.0))
    }
}
