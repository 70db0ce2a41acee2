//! The pace of work when nothing queues. It is learned at the start. After that it rises only on evidence, or it
//! would creep up with any queue that grows slowly.

use super::tally::{Tally, follow};

/// For each unit of variation, it is vague up to this many requests, and settled after the second figure.
const REQUESTS: (f64, f64) = (45.0, 110.0);

/// A dip shows a change beyond this ratio, and this many standard errors more.
const CHANGE: (f64, f64) = (1.1, 1.3);

/// Callers allow this many latencies, so a baseline nearer to their deadline was learned in a queue. It then falls
/// by the second figure in each round that loses requests.
const DEADLINE: (f64, f64) = (9.0, 0.59);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Baseline {
    /// Zero until it is known.
    pub(super) pace: f64,
    requests: f64,
    /// Whether it was learned in a calm, or a dip has found it no higher. Until then plain traffic moves it.
    pub(super) is_settled: bool,
}

impl Baseline {
    /// One that goes on learning.
    pub(super) fn new(pace: f64, requests: f64) -> Self {
        Self { pace, requests: requests.min(36.0), ..Self::default() }
    }

    pub(super) fn known(pace: f64) -> Self {
        Self { pace, requests: f64::MAX, is_settled: true }
    }

    /// Whether it stands on too few requests to tell a queue by.
    pub(super) fn is_vague(&self, variation: f64) -> bool {
        self.requests < REQUESTS.0 * variation.max(1.0)
    }

    /// Takes a round with no sign of a queue. At the start the slowest requests have not ended, so it goes on
    /// learning while it `is_young`.
    pub(super) fn learn(&mut self, pace: f64, requests: f64, variation: f64, is_young: bool) {
        let memory = REQUESTS.1 * variation.max(1.0);
        self.is_settled |= self.requests > memory && !is_young;
        if !self.is_settled {
            let (pace, before) = (pace.min(3.9 * self.pace), self.requests.min(memory.max(2.1 * requests)));
            follow(&mut self.pace, pace, requests, before);
            self.requests = before + requests;
        }
    }

    /// Takes what a dip saw, with this standard error. It rises to `most` at most. Returns whether it is confirmed.
    pub(super) fn revise(&mut self, dip: &Tally, error: f64, most: f64) -> bool {
        let (by_count, band) = (dip.pace_in_flight(0.0), CHANGE.0 + CHANGE.1 * error);
        let (low, high) = (by_count.min(1.3 * dip.pace()), by_count.max(dip.pace()));
        if high * band < self.pace && dip.lost == 0.0 {
            (self.pace, self.is_settled) = (high * (1.03 + 0.76 * error), true);
        } else if low < band * self.pace {
            follow(&mut self.pace, low, dip.served * f64::from(most > 0.0), self.requests);
            self.requests += dip.served;
            self.is_settled |= self.requests > REQUESTS.1;
            return true;
        } else if most > self.pace && !dip.is_losing() {
            // Replicas that took one another's queue for the baseline in full would drive it up in turn.
            *self = Self { pace: low.min(most) / 1.14, requests: dip.served.min(44.0), ..*self };
        }
        false
    }

    /// Takes a round whose callers have given up. Those who spent their time at the gate say nothing of the baseline.
    pub(super) fn back_off(&mut self, round: &Tally, cost: f64) {
        if round.lost_time < round.lost_wait && self.pace > 0.0 {
            return;
        }
        let most = (round.lost_time + round.lost_wait) / round.lost / cost / DEADLINE.0;
        let pace = if self.pace == 0.0 { most } else { self.pace };
        let pace = pace.min((DEADLINE.1 * pace).clamp(most, 2.9 * most));
        *self = Self { pace, requests: self.requests * f64::from(pace == self.pace), is_settled: true };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_dip_but_not_noise_or_a_slow_rise() {
        let dip = |pace| Tally {
            served: 100.0,
            work: 100.0,
            took: 100.0 * pace,
            area: 100.0 * pace,
            ..Tally::default()
        };
        let mut baseline = Baseline::known(0.01);
        baseline.learn(0.05, 100.0, 1.0, false);
        assert!(baseline.revise(&dip(0.012), 0.2, 0.0));
        assert!(!baseline.revise(&dip(0.04), 0.1, 0.0));
        assert_eq!(baseline.pace, 0.01);
        baseline.revise(&dip(0.04), 0.1, 1.0);
        assert!((0.03..0.04).contains(&baseline.pace));
        baseline.revise(&dip(0.01), 0.1, 0.0);
        assert!((0.01..0.013).contains(&baseline.pace));
    }

    #[test]
    fn one_that_was_learned_in_a_queue_gives_way_to_the_callers_deadline() {
        let mut baseline = Baseline::new(0.9, 200.0);
        (0..20)
            .for_each(|_| baseline.back_off(&Tally { lost: 1.0, lost_time: 1.0, ..Tally::default() }, 1.0));
        assert_eq!(baseline.pace, 1.0 / DEADLINE.0);
    }
}
