//! A request that has started, and so holds a place.

use std::num::NonZeroU64;

use super::fairness::Lane;
use crate::time::{Nanos, Reading};

/// When work began, and what its end has to do. It is two words, so it travels in registers.
#[derive(Debug)]
#[must_use]
pub(super) struct Work {
    pub(super) started: Reading,
    /// From the low end: a bit that is always set, `ASIDE`, the key's lane, and the weight.
    marks: NonZeroU64,
}

const ASIDE: u64 = 2;
const LANE_SHIFT: u32 = 16;
const WEIGHT_SHIFT: u32 = 32;

impl Work {
    /// A request that sampling passed over, and that has no key. Its end has only to be counted.
    pub(super) const PLAIN: Self = Self { started: Reading::new(0), marks: NonZeroU64::MIN };

    /// `weight` is the number of requests that its latency stands for.
    #[inline]
    pub(super) fn timed(started: Reading, weight: u32, lane: Lane) -> Self {
        let marks = u64::from(weight) << WEIGHT_SHIFT | u64::from(lane.0) << LANE_SHIFT;
        Self { started, marks: NonZeroU64::MIN | marks }
    }

    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.marks == Self::PLAIN.marks
    }

    /// Zero if it is not timed.
    pub(super) fn weight(&self) -> u32 {
        (self.marks.get() >> WEIGHT_SHIFT) as u32
    }

    pub(super) fn is_aside(&self) -> bool {
        self.marks.get() & ASIDE != 0
    }

    pub(super) fn lane(&self) -> Lane {
        Lane((self.marks.get() >> LANE_SHIFT) as u16)
    }

    /// Stops its clock for good.
    pub(super) fn set_aside(&mut self) {
        self.marks = Self::timed(self.started, 0, self.lane()).marks | ASIDE;
    }

    /// Leaves `time` out of the latency, but never more than has passed by `now`.
    pub(super) fn exclude(&mut self, time: Nanos, now: Reading) {
        self.started = (self.started + time).min(now.max(self.started));
    }
}
