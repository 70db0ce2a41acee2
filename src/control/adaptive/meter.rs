//! Sums ticks into rounds that are long enough to judge, and smooths those.

use super::tally::{Tally, follow, ratio};

/// The requests in a round, or as many as the limit if that is less.
const ROUND: (f64, f64) = (8.0, 32.0);

/// A smoothed figure stands on this many requests for each unit of variation.
const SMOOTHING: f64 = 23.0;

/// The usual throughput is that of this many calm rounds, and the highest is forgotten in the second figure.
const USUAL_ROUNDS: f64 = 16.0;
const PEAK_ROUNDS: f64 = 200.0;

/// A round is losing when over this share of its requests time out or are given up.
const LOSING: f64 = 0.067;

#[derive(Debug, Default)]
pub(super) struct Meter {
    open: Tally,
    /// A moving average of rounds, for each second.
    smooth: Tally,
    /// The cost of the average request, less one, and the variance of a latency over its squared mean.
    extra_cost: f64,
    variation: f64,
    variation_samples: f64,
    /// Work a second: in a calm, and the most of late.
    usual: f64,
    peak: f64,
}

pub(super) fn is_losing(tally: &Tally) -> bool {
    tally.lost > 1.0 && tally.lost > LOSING * tally.ended()
}

impl Meter {
    pub(super) fn for_class(throughput: f64, cost: f64) -> Self {
        Self { extra_cost: cost - 1.0, usual: throughput, peak: throughput, ..Self::default() }
    }

    pub(super) fn open(&self) -> &Tally {
        &self.open
    }

    pub(super) fn smooth(&self) -> &Tally {
        &self.smooth
    }

    pub(super) fn usual_cost(&self) -> f64 {
        1.0 + self.extra_cost
    }

    /// It is taken for 1 until it is measured.
    pub(super) fn variation(&self) -> f64 {
        ratio(self.variation * self.variation_samples + ROUND.0, self.variation_samples + ROUND.0)
    }

    pub(super) fn usual(&self) -> f64 {
        self.usual
    }

    pub(super) fn peak(&self) -> f64 {
        self.peak
    }

    /// The standard error of a mean over this many requests, as a share of it.
    pub(super) fn error(&self, requests: f64) -> f64 {
        ratio(self.variation(), requests).sqrt()
    }

    /// How long it takes to see a change. Where latency varies, the slow requests set that.
    pub(super) fn span(&self, baseline: f64) -> f64 {
        baseline * self.usual_cost() * ((1.0 + self.variation()) / 2.0).max(1.0)
    }

    /// Takes a tick, and gives the round if that has lasted `span` and is full.
    pub(super) fn add(&mut self, tick: &Tally, span: f64, limit: f64) -> Option<Tally> {
        self.open.add(tick, 1.0);
        let is_full = self.open.length >= span && self.open.ended() >= limit.clamp(ROUND.0, ROUND.1);
        is_full.then(|| self.restart())
    }

    pub(super) fn restart(&mut self) -> Tally {
        std::mem::take(&mut self.open)
    }

    pub(super) fn learn(&mut self, round: &Tally, is_queued: bool) {
        let memory = SMOOTHING * self.variation() * self.smooth.length;
        let share =
            ratio(round.ended(), round.ended() + memory).max(if is_losing(round) { 0.5 } else { 0.0 });
        let before = self.smooth;
        self.smooth.add(&before, -share);
        self.smooth.add(round, share / round.length);
        self.peak = self.smooth.throughput().max(self.peak * (1.0 - 1.0 / PEAK_ROUNDS));
        if round.served > 0.0 {
            follow(&mut self.extra_cost, round.work / round.served - 1.0, round.served, 2.0 * memory);
        }
        if !is_queued && round.served > 1.0 {
            let spread = ratio(round.squares * round.work, round.took.powi(2)) - 1.0;
            follow(&mut self.variation, spread.max(0.0), round.served, self.variation_samples);
            self.variation_samples = (self.variation_samples + round.served).min(ROUND.1 * ROUND.0);
            let memory = if self.usual > 0.0 { USUAL_ROUNDS } else { 0.0 };
            follow(&mut self.usual, self.smooth.work, 1.0, memory);
        }
    }
}
