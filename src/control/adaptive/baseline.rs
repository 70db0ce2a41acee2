//! The pace of work when nothing queues. Nothing else writes it.

use super::tally::follow;

/// The baseline is learned from this many requests for each unit of variation, and stands on as many against a probe.
const MEMORY: f64 = 110.0;

/// The most that one lesson moves it, unless a probe has shown that there is no queue.
const STEP: f64 = 4.3;

/// A pace differs from it beyond this many standard errors, and this logarithm of a ratio.
const SIGNIFICANT: f64 = 4.0;
const SAME: f64 = 0.4;

/// Callers allow this many latencies, so a baseline nearer to their deadline was learned in a queue. It then falls
/// by the second figure in each round that loses requests.
const DEADLINE_BASELINES: f64 = 8.0;
const BACK_OFF: f64 = 0.7;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Baseline {
    /// Zero until it is known.
    pace: f64,
    /// The requests behind it, for each unit of variation.
    weight: f64,
    /// Whether ordinary traffic no longer adds to it.
    is_settled: bool,
}

impl Baseline {
    pub(super) fn settled(pace: f64) -> Self {
        Self { pace, weight: MEMORY, is_settled: true }
    }

    pub(super) fn pace(&self) -> f64 {
        self.pace
    }

    pub(super) fn is_young(&self) -> bool {
        !self.is_settled
    }

    /// Takes the pace of `weight` requests that no limit held.
    pub(super) fn learn(&mut self, pace: f64, weight: f64) {
        let pace = if self.pace > 0.0 { pace.min(STEP * self.pace) } else { pace };
        if !self.is_settled {
            follow(&mut self.pace, pace, weight, self.weight);
            self.weight += weight;
            self.is_settled = self.weight >= MEMORY;
        }
    }

    /// Takes a pace that a probe has measured. Returns whether it confirms the baseline.
    pub(super) fn revise(&mut self, pace: f64, weight: f64, is_proven: bool) -> bool {
        let differs = (pace / self.pace).ln().abs() > (SIGNIFICANT / weight.sqrt()).max(SAME);
        let memory =
            if differs || is_proven { self.weight.min(MEMORY / 16.0) } else { self.weight.min(MEMORY) };
        let pace = if is_proven { pace } else { pace.clamp(self.pace / STEP, self.pace * STEP) };
        follow(&mut self.pace, pace, weight, memory);
        (self.weight, self.is_settled) = (memory + weight, true);
        !differs
    }

    /// Callers have given up at this pace.
    pub(super) fn back_off(&mut self, deadline: f64) {
        if self.pace == 0.0 {
            self.pace = deadline / DEADLINE_BASELINES;
        } else if deadline < DEADLINE_BASELINES * self.pace {
            (self.pace, self.is_settled) = (self.pace * BACK_OFF, true);
        }
    }
}
