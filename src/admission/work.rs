//! A request that has started: its place in flight, and its clock.

use std::num::NonZeroU64;

use super::concurrency::Place;
use super::fairness::Lane;
use crate::time::{Nanos, Reading};

/// When work began, and what its end has to do. It is two words, so it travels in registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    started: Reading,
    /// From the low end: a bit that is always set, `RARE`, `ASIDE`, the key's lane, and the weight.
    marks: NonZeroU64,
}

/// The request is of a class that is rare on its thread, whose samples are kept apart.
const RARE: u64 = 2;
const ASIDE: u64 = 4;
const LANE_SHIFT: u32 = 16;
const WEIGHT_SHIFT: u32 = 32;

impl Timing {
    /// For a request that sampling passed over.
    pub(super) const NONE: Self = Self { started: Reading::new(0), marks: NonZeroU64::MIN };

    /// `weight` is the number of requests that its latency stands for.
    #[inline]
    pub(super) fn new(started: Reading, weight: u32, is_rare: bool) -> Self {
        Self {
            started,
            marks: NonZeroU64::MIN | (u64::from(weight) << WEIGHT_SHIFT) | (RARE * u64::from(is_rare)),
        }
    }

    /// Whether its end has only to be counted.
    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self.marks == Self::NONE.marks
    }

    #[inline]
    pub(super) fn started(self) -> Reading {
        self.started
    }

    /// Zero if it is not timed.
    #[inline]
    pub(super) fn weight(self) -> u32 {
        (self.marks.get() >> WEIGHT_SHIFT) as u32
    }

    #[inline]
    pub(super) fn is_rare(self) -> bool {
        self.marks.get() & RARE != 0
    }

    #[inline]
    pub(super) fn is_aside(self) -> bool {
        self.marks.get() & ASIDE != 0
    }

    #[inline]
    pub(super) fn lane(self) -> Lane {
        Lane((self.marks.get() >> LANE_SHIFT) as u16)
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
    pub(super) fn timing(&self) -> Timing {
        self.timing
    }

    /// Notes whose count of places its end has to lower.
    pub(super) fn in_lane(mut self, lane: Lane) -> Self {
        self.timing.marks |= u64::from(lane.0) << LANE_SHIFT;
        self
    }

    /// Stops its clock for good.
    pub(super) fn set_aside(&mut self) {
        self.timing.marks = NonZeroU64::MIN | ASIDE | u64::from(self.timing.lane().0) << LANE_SHIFT;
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
