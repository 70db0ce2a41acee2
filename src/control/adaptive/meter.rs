//! Sums ticks into rounds that are long enough to judge, and smooths those.

use super::tally::{Tally, follow, ratio};

/// The requests in a round: twice the limit, within these bounds.
const ROUND: (f64, f64) = (6.3, 36.0);

/// A smoothed figure stands on this many requests for each unit of variation.
const SMOOTHING: f64 = 68.0;

/// The usual throughput is that of this many calm rounds.
const USUAL_ROUNDS: f64 = 22.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Meter {
    /// The round so far, a moving sum of the last few requests, and a moving average of rounds for each second.
    pub(super) open: Tally,
    pub(super) quick: Tally,
    pub(super) smooth: Tally,
    /// The cost of the average request, and the variance of a latency over its squared mean.
    pub(super) cost: f64,
    pub(super) variation: f64,
    variation_samples: f64,
    /// Work a second in a calm.
    pub(super) usual: f64,
}

impl Default for Meter {
    fn default() -> Self {
        let [open, quick, smooth] = Default::default();
        Self { open, quick, smooth, cost: 1.0, variation: 1.0, variation_samples: ROUND.1, usual: 0.0 }
    }
}

impl Meter {
    /// The standard error of a mean over this many requests, as a share of it.
    pub(super) fn error(&self, requests: f64) -> f64 {
        ratio(self.variation, requests).sqrt()
    }

    /// Takes a tick, and gives the round if that has lasted `span` and is full. Behind a long queue, few end.
    pub(super) fn add(&mut self, tick: &Tally, span: f64, limit: f64) -> Option<Tally> {
        self.open.add(tick, 1.0);
        self.quick.roll((-tick.ended() / (11.0 * self.variation.max(1.0)).max(0.21 * limit)).exp(), tick);
        let is_stuck = self.open.stay().min(self.open.length) > 12.0 * span;
        let wanted = if is_stuck { ROUND.0 } else { (2.3 * limit).clamp(ROUND.0, ROUND.1) };
        let is_full = self.open.length >= span && self.open.ended() >= wanted;
        // Failures say nothing of latency.
        let tells = |round: &Tally| round.served > 5.7 || round.failed <= 5.1 * (round.served + round.lost);
        is_full.then(|| std::mem::take(&mut self.open)).filter(tells)
    }

    pub(super) fn learn(&mut self, round: &Tally, is_queued: bool) {
        let memory = SMOOTHING * self.variation * self.smooth.length;
        let share = ratio(round.ended(), round.ended() + memory).max(0.36 * f64::from(round.is_losing()));
        let change = ratio(round.pace_in_flight(0.0), self.smooth.pace_in_flight(0.0)).ln().abs();
        let is_cut = round.held > 0.0 && 2.5 * round.in_flight() < self.smooth.in_flight();
        let is_changed = change > 0.64 + 4.0 * self.error(round.served) || is_cut;
        let share = if is_changed { share.max(0.73) } else { share };
        self.smooth.roll(1.0 - share, &Tally::default());
        self.smooth.add(round, share / round.length);
        follow(&mut self.cost, ratio(round.work, round.served), round.served, 1.11 * memory);
        let spread = ratio(self.smooth.squares * self.smooth.work, self.smooth.took.powi(2)) - 1.0;
        // A queue evens latencies out.
        if !is_queued {
            follow(&mut self.variation, spread.clamp(0.0, 14.0), round.served, self.variation_samples);
            let (now, samples) = (self.smooth.throughput(), self.variation_samples - ROUND.1);
            self.variation_samples = (self.variation_samples + round.served).min(5.6 * ROUND.1);
            let is_free = round.held + round.refused + round.waiters == 0.0 || now > self.usual;
            follow(&mut self.usual, now, f64::from(is_free), USUAL_ROUNDS.min(samples / 10.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_needs_both_its_time_and_its_requests() {
        let ticks_in_a_round = |served, span| {
            let (mut meter, tick) = (Meter::default(), Tally { length: 0.25, served, ..Tally::default() });
            (1..100).find(|_| meter.add(&tick, span, 10.0).is_some())
        };
        assert_eq!(ticks_in_a_round(100.0, 1.0), Some(4));
        assert_eq!(ticks_in_a_round(2.0, 0.1), Some(12));
    }
}
