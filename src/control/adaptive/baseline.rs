//! The pace of work when nothing queues. It is learned at the start. After that it rises only on evidence, or it
//! would creep up with any queue that grows slowly.

use super::tally::follow;

/// It stands on this many requests for each unit of variation, and on the second figure after a change.
const MEMORY: (f64, f64) = (110.0, 7.0);

/// The most that one measure moves it, and the slowdown up to which a dip is timed by the latency.
pub(super) const STEP: f64 = 4.3;

/// A measure shows a change beyond this many standard errors, and this logarithm of a ratio.
const CHANGE: (f64, f64) = (6.0, 0.42);

/// Callers allow this many latencies, so a baseline nearer to their deadline was learned in a queue. It then falls
/// by the second figure in each round that loses requests.
const DEADLINE: (f64, f64) = (8.0, 0.7);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Baseline {
    /// Zero until it is known.
    pub(super) pace: f64,
    requests: f64,
    is_settled: bool,
}

impl Baseline {
    pub(super) fn new(pace: f64, requests: f64) -> Self {
        Self { pace, requests, is_settled: false }
    }

    fn take(&mut self, pace: f64, requests: f64) {
        let before = self.pace;
        follow(&mut self.pace, pace, requests, self.requests);
        (self.pace, self.requests) =
            (self.pace.clamp(before / STEP, before * STEP * STEP), self.requests + requests);
    }

    /// Takes a round that the limit had no part in. At the start the slowest requests have not ended, so it goes on
    /// learning while it `is_young`.
    pub(super) fn learn(&mut self, pace: f64, requests: f64, variation: f64, is_young: bool) {
        self.is_settled |= self.requests > MEMORY.0 * variation.max(1.0) && !is_young;
        if !self.is_settled {
            self.requests = self.requests.min((MEMORY.0 * variation.max(1.0)).max(2.0 * requests));
            self.take(pace.min(STEP * self.pace), requests);
        }
    }

    /// Takes the pace of requests that met no queue. Returns whether it confirms the baseline.
    pub(super) fn revise(&mut self, pace: f64, requests: f64, variation: f64) -> bool {
        let differs = (pace / self.pace).ln().abs()
            > (CHANGE.0 * (variation / requests).sqrt()).clamp(CHANGE.1, STEP.ln());
        self.requests =
            self.requests.min(if differs { MEMORY.1 * variation.min(1.0) } else { MEMORY.0 * variation });
        self.take(pace, requests);
        self.is_settled = true;
        !differs
    }

    /// Callers have given up at this pace.
    pub(super) fn back_off(&mut self, deadline: f64) {
        let most = deadline / DEADLINE.0;
        self.pace = if self.pace == 0.0 {
            most
        } else {
            self.pace.min((DEADLINE.1 * self.pace).clamp(most, 2.0 * most))
        };
        self.is_settled = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_change_but_not_noise_or_a_slow_rise() {
        let mut baseline = Baseline::new(0.01, 200.0);
        baseline.learn(0.05, 100.0, 1.0, false);
        assert_eq!(baseline.pace, 0.01);
        assert!(baseline.revise(0.014, 10.0, 1.0));
        assert!(baseline.pace < 0.0105);
        assert!(!baseline.revise(0.04, 100.0, 1.0));
        assert!(baseline.pace > 0.035);
    }

    #[test]
    fn one_that_was_learned_in_a_queue_gives_way_to_the_callers_deadline() {
        let mut baseline = Baseline::new(0.9, 200.0);
        (0..3).for_each(|_| baseline.back_off(1.0));
        assert_eq!(baseline.pace, 0.125);
    }
}
