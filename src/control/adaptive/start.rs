//! The limits until the first requests have ended, and the first baseline.

use super::baseline::Baseline;
use super::tally::{Tally, ratio};

/// By priority, how fast the limit grows, in places a second, until a request ends.
const GROWTH: [f64; 3] = [400.0, 180.0, 45.0];

/// By priority, what may be overdrawn before the first tick. After it, a quarter of that over what is in flight.
const OVERDRAFT: [f64; 3] = [512.0, 128.0, 32.0];

#[derive(Debug, Default)]
pub(super) struct Start {
    /// All since the first request.
    pub(super) seen: Tally,
    /// The time and the work in flight: now, or when the first request ended.
    height: (f64, f64),
    has_ended: bool,
    /// By priority, the arrivals until then. A heap that came at once counts for little, as it says nothing of a rate.
    arrivals: [f64; 3],
}

impl Start {
    /// Gives the baseline once enough requests have ended, or enough to set a slow class apart.
    pub(super) fn step(&mut self, tick: &Tally, asked: [f64; 3], has_slow: bool) -> Option<Baseline> {
        self.seen.add(tick, f64::from(self.seen.length + tick.moving + tick.asked > 0.0));
        self.arrivals = [0, 1, 2].map(|at| self.arrivals[at] + asked[at].min(3.0 * GROWTH[at] * tick.length));
        if has_slow && self.seen.served > 1.0 {
            self.seen.area = self.seen.took + self.seen.idle_time;
            return Some(Baseline::new(self.seen.pace(), self.seen.served));
        }
        let (seen, age, time) = (&self.seen, self.seen.length, self.seen.area - self.seen.idle_time);
        self.height = if self.has_ended { self.height } else { (age, tick.moving) };
        // Cache hits end at once, and say nothing of the rest.
        self.has_ended |= ratio(tick.squares, tick.took) > 0.3 * age.max(0.025) || tick.lost > 0.0;
        let is_old = age > if tick.waiters > 0.0 { 0.08 } else { 0.02 };
        let is_typical = self.has_ended || is_old && seen.took > 0.3 * time.max(0.5 * tick.moving * age);
        // The first to end are the quickest. But beyond the limit, those that have not ended may be queued.
        let (share, most) = if tick.moving > self.limits(0).0 + 1.0 { (0.2, 1.4) } else { (0.6, 2.0) };
        let enough = if is_typical { (share * tick.moving).clamp(4.0, 100.0) } else { 300.0 };
        let ended = seen.served + (seen.lost - seen.failed).max(0.0);
        if (ended < enough || !is_typical && age < 0.8) && !self.is_losing() {
            return None;
        }
        let unseen = if self.is_flood() { 1.0 } else { ratio(time, seen.took).clamp(1.0, most) };
        let mut baseline = Baseline::new(seen.pace() * unseen, seen.served);
        if seen.lost > 1.0 + seen.failed || seen.served == 0.0 {
            baseline.back_off(seen, 1.0);
        }
        Some(baseline)
    }

    pub(super) fn is_losing(&self) -> bool {
        self.seen.is_losing() && self.seen.lost > 2.0 + self.seen.failed
    }

    pub(super) fn is_flood(&self) -> bool {
        self.seen.refused > 0.3 * self.seen.admitted || self.is_losing()
    }

    /// The limit and the overdraft of a priority.
    pub(super) fn limits(&self, rank: usize) -> (f64, f64) {
        let ((age, height), grown) = (self.height, GROWTH[rank] * self.height.0);
        let most = if self.has_ended { 1.4 * height } else { self.arrivals[rank] + 0.15 * grown };
        let overdraft = OVERDRAFT[rank] / if age > 0.0 { 4.0 } else { 1.0 };
        (4.0 + grown.min(most), overdraft + 2.5 * height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_hits_beside_requests_that_have_not_ended_are_no_baseline() {
        let mut start = Start::default();
        let hits = Tally {
            length: 0.1,
            moving: 20.0,
            area: 2.0,
            served: 100.0,
            work: 100.0,
            took: 0.01,
            ..Tally::default()
        };
        assert!((0..5).all(|_| start.step(&hits, [0.0; 3], false).is_none()));
        let misses = Tally { served: 20.0, work: 20.0, took: 10.0, squares: 5.0, ..hits };
        assert!(start.step(&misses, [0.0; 3], false).is_some_and(|baseline| baseline.pace > 0.02));
    }
}
