//! What a class, or all that share a limit, did in some stretch of time.
//!
//! Times are in seconds. Work is a count of requests, each weighted by what its class costs beside the others, so
//! that cheap and costly requests add up. A pace is seconds of latency for each unit of work.

use crate::control::window::sums;

sums! {
    Tally {
        length,
        /// The requests that came, their work, and that work weighted by its cost once more.
        asked, demand, demand_by_cost,
        admitted, refused,
        /// Arrivals that the limit held, and those of them that shadow mode let in all the same.
        held, waived,
        /// The work in flight, summed over time.
        area,
        /// The successes that were timed, their latencies, their work, and the squares of their paces by that work.
        served, took, work, squares,
        /// Quick overloads, the time in flight of all that ended with no lesson about latency, and parked ones that ended.
        failed, idle_time, released,
        /// Requests that timed out or were given up, their latencies, and about how long they had waited before.
        lost, lost_time, lost_wait,
        /// At the end of one tick: the work in flight, the waiters, and those of them that have no timeout.
        moving, waiters, backlog,
    }
}

impl Tally {
    pub(super) fn ended(&self) -> f64 {
        self.served + self.failed + self.lost
    }

    /// The share of those that were quick overloads.
    pub(super) fn failing(&self) -> f64 {
        ratio(self.failed, self.ended())
    }

    pub(super) fn in_flight(&self) -> f64 {
        ratio(self.area, self.length)
    }

    /// Work a second. What failed has taken its share of the resource too.
    pub(super) fn throughput(&self) -> f64 {
        ratio(self.work, self.length) * (1.0 + ratio(self.idle_time, self.took).min(3.0))
    }

    /// A request's mean time in flight, by Little's law.
    pub(super) fn stay(&self) -> f64 {
        self.area / (self.ended() + 1.0)
    }

    pub(super) fn pace(&self) -> f64 {
        ratio(self.took, self.work)
    }

    /// The same by Little's law, which also sees what has not ended: a stall, or a queue behind a cache.
    pub(super) fn pace_in_flight(&self, parked: f64) -> f64 {
        ratio((self.area - self.idle_time - parked * self.length).max(self.took / 2.0), self.work)
    }

    /// Whether over one request in 15 has timed out or was given up.
    pub(super) fn is_losing(&self) -> bool {
        self.lost > 1.0 && 15.0 * self.lost > self.ended()
    }

    /// One step of a moving sum, which keeps this share of its past.
    pub(super) fn roll(&mut self, kept: f64, new: &Self) {
        let past = std::mem::replace(self, *new);
        self.add(&past, kept);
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
