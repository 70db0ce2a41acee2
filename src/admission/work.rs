//! A request that has started: its place in flight, and its clock.

use super::concurrency::Place;
use crate::time::{Nanos, Reading};

/// When work began, and how many requests its latency stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    started: Reading,
    weight: u32,
    /// Whether it is one of its class's first few in a tick, whose samples are kept apart.
    is_among_first: bool,
}

impl Timing {
    /// For a request that sampling passed over.
    pub(super) const NONE: Self = Self::new(Reading::new(0), 0, false);

    #[inline]
    pub(super) const fn new(started: Reading, weight: u32, is_among_first: bool) -> Self {
        Self { started, weight, is_among_first }
    }

    #[inline]
    pub(super) fn is_timed(self) -> bool {
        self.weight > 0
    }

    #[inline]
    pub(super) fn started(self) -> Reading {
        self.started
    }

    #[inline]
    pub(super) fn weight(self) -> u32 {
        self.weight
    }

    #[inline]
    pub(super) fn is_among_first(self) -> bool {
        self.is_among_first
    }
}

#[derive(Debug)]
#[must_use]
pub(super) struct Work {
    place: Place,
    timing: Timing,
}

impl Work {
    #[inline]
    pub(super) fn new(place: Place, timing: Timing) -> Self {
        Self { place, timing }
    }

    #[inline]
    pub(super) fn is_timed(&self) -> bool {
        self.timing.is_timed()
    }

    /// Leaves `time` out of the latency, but never more than has passed by `now`.
    pub(super) fn exclude(&mut self, time: Nanos, now: Reading) {
        self.timing.started = (self.timing.started + time).min(now.max(self.timing.started));
    }

    #[inline]
    pub(super) fn into_parts(self) -> (Place, Timing) {
        (self.place, self.timing)
    }
}
