//! What a class, or all that share a limit, did in some stretch of time.
//!
//! Times are in seconds. Work is a count of requests, each weighted by what its class costs beside the others, so
//! that cheap and costly requests add up. A pace is seconds of latency for each unit of work.

use crate::control::window::sums;

sums! {
    Tally {
        length,
        /// The requests that came, and their work.
        asked,
        demand,
        refused,
        /// Arrivals that the limit held, and those of them that shadow mode let in all the same.
        held,
        waived,
        /// The work in flight, summed over time.
        area,
        /// The successes that were timed, their latencies, their work, and the squares of their paces by that work.
        served,
        took,
        work,
        squares,
        /// Quick overloads, and the time in flight of all that ended with no lesson about latency.
        failed,
        idle_time,
        /// Requests that timed out or were given up, and their latencies.
        lost,
        lost_time,
    }
}

impl Tally {
    pub(super) fn ended(&self) -> f64 {
        self.served + self.failed + self.lost
    }

    pub(super) fn in_flight(&self) -> f64 {
        ratio(self.area, self.length)
    }

    /// Work a second.
    pub(super) fn throughput(&self) -> f64 {
        ratio(self.work, self.length)
    }

    pub(super) fn pace(&self) -> f64 {
        ratio(self.took, self.work)
    }

    /// The same by Little's law, which also sees what has not ended: a stall, or a queue behind a cache.
    pub(super) fn pace_in_flight(&self, parked: f64) -> f64 {
        ratio((self.area - self.idle_time - parked * self.length).max(self.took / 2.0), self.work)
    }
}

/// A quotient that stays finite when nothing was measured.
pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    part / whole.max(1e-12)
}

/// One step of a moving average that takes in `new` and remembers `memory` of the same.
pub(super) fn follow(average: &mut f64, value: f64, new: f64, memory: f64) {
    *average += ratio(new, new + memory) * (value - *average);
}
