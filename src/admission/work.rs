//! A request that has started: its place in flight, and its clock.

use std::num::NonZeroU64;

use super::concurrency::Place;
use crate::time::{Nanos, Reading};

/// When work began, and how many requests its latency stands for. It is two words, so it travels in registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    started: Reading,
    /// From the low end: a bit that is always set, `RARE`, and the weight.
    sampling: NonZeroU64,
}

/// The request is of a class that is rare on its thread, whose samples are kept apart.
const RARE: u64 = 2;
const WEIGHT_SHIFT: u32 = 2;

impl Timing {
    /// For a request that sampling passed over.
    pub(super) const NONE: Self = Self { started: Reading::new(0), sampling: NonZeroU64::MIN };

    #[inline]
    pub(super) fn new(started: Reading, weight: u32, is_rare: bool) -> Self {
        Self {
            started,
            sampling: NonZeroU64::MIN | (u64::from(weight) << WEIGHT_SHIFT) | (RARE * u64::from(is_rare)),
        }
    }

    #[inline]
    pub(super) fn is_timed(self) -> bool {
        self.sampling != Self::NONE.sampling
    }

    #[inline]
    pub(super) fn started(self) -> Reading {
        self.started
    }

    #[inline]
    pub(super) fn weight(self) -> u32 {
        (self.sampling.get() >> WEIGHT_SHIFT) as u32
    }

    #[inline]
    pub(super) fn is_rare(self) -> bool {
        self.sampling.get() & RARE != 0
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

    pub(super) fn take_timing(&mut self) -> Timing {
        std::mem::replace(&mut self.timing, Timing::NONE)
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
