//! The limit: a little over the capacity in a flood, and well over it in a calm, so that a burst meets no delay.

use super::tally::follow;

/// In a calm the limit is this many times the most that the resource has been seen to work on, and some places more.
const CALM: (f64, f64) = (3.0, 4.0);

/// In a flood it is over the capacity by this share, which losses shrink to the second figure at least.
const MARGIN: (f64, f64) = (0.4, 0.1);

/// Added in a flood. It is small, as the shares of many replicas add up.
const SLACK: f64 = 0.45;

/// The least limit, unless callers are giving up.
const FLOOR: f64 = 2.0;

#[derive(Debug, Default)]
pub(super) struct Limit {
    /// Work a second.
    capacity: f64,
    /// How much of the margin losses have taken, from 0 to 1.
    strain: f64,
    /// Whether the last round met the limit with no queue behind it.
    is_in_the_way: bool,
    /// Only a probe or a loss takes the limit below this.
    guard: f64,
}

/// What a round has shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    /// Work a second, smoothed, and at least.
    pub(super) throughput: f64,
    pub(super) proven: f64,
    pub(super) is_held: bool,
    pub(super) is_clear: bool,
    pub(super) is_shedding: bool,
    pub(super) is_losing: bool,
    pub(super) is_overflowing: bool,
}

impl Limit {
    pub(super) fn capacity(&self) -> f64 {
        self.capacity
    }

    pub(super) fn set_capacity(&mut self, capacity: f64) {
        self.capacity = capacity;
    }

    pub(super) fn guard(&mut self, places: f64) {
        self.guard = places;
    }

    pub(super) fn learn(&mut self, round: Evidence) {
        let is_strained = round.is_losing || round.is_overflowing;
        follow(&mut self.strain, f64::from(is_strained), 1.0, if is_strained { 2.0 } else { 30.0 });
        self.is_in_the_way = round.is_held && round.is_clear;
        if round.is_losing {
            (self.capacity, self.guard) = (round.throughput, 0.0);
        } else if round.is_shedding && !round.is_clear && round.is_held && round.throughput < self.capacity {
            follow(&mut self.capacity, round.throughput, 1.0, 1.0);
        } else {
            self.capacity = self.capacity.max(round.throughput).max(round.proven);
        }
    }

    /// `pace` is the baseline's, or what the user's target makes of it.
    pub(super) fn calm(&self, pace: f64) -> f64 {
        CALM.0 * self.capacity * pace + CALM.1
    }

    pub(super) fn in_flood(&self, pace: f64) -> f64 {
        let margin = if self.is_in_the_way { 1.0 } else { MARGIN.0 + self.strain * (MARGIN.1 - MARGIN.0) };
        let floor = if self.strain > 0.2 { SLACK } else { FLOOR };
        ((1.0 + margin) * self.capacity * pace + SLACK).max(floor).max(self.guard)
    }
}
