//! The limit: a little over the capacity behind a queue, and well over it with none.

use super::tally::{Tally, follow};

/// The limit over the capacity: with a queue, and with none.
const GAIN: (f64, f64) = (1.15, 1.9);

/// Places that are added in a flood, and in a calm. The first is small, as the shares of many replicas add up.
const SLACK: (f64, f64) = (0.41, 1.5);

/// The least limit, unless over the second share of callers are giving up.
const FLOOR: (f64, f64) = (2.2, 0.033);

/// Errors over the usual share by this much are an overflow. The ceiling then falls to the second share of the work
/// in flight, and else it rises by the third figure.
const OVERFLOW: (f64, f64, f64) = (0.051, 0.79, 1.02);

#[derive(Debug, Default)]
pub(super) struct Limit {
    /// Work a second.
    pub(super) capacity: f64,
    /// A queue that overflows answers at once, so latency shows too little of it. This keeps the work in flight under it.
    pub(super) ceiling: Option<f64>,
    /// The share of requests that fail in a dip too.
    usual_errors: f64,
}

impl Limit {
    /// Takes a throughput. A lower one counts only if the resource `is_full`.
    pub(super) fn learn(&mut self, throughput: f64, is_full: bool) {
        follow(&mut self.capacity, throughput, f64::from(is_full), 0.87);
        self.capacity = self.capacity.max(throughput);
    }

    /// Returns whether the round's errors are an overflow. `usual` is a share that is known not to be one, or
    /// `None` if latency shows no queue.
    pub(super) fn overflows(&mut self, round: &Tally, smooth: &Tally, usual: Option<f64>, pace: f64) -> bool {
        let (share, busy) = (self.usual_errors.max(usual.unwrap_or(1.0)) + OVERFLOW.0, self.capacity * pace);
        let expected = share * round.ended();
        let overflows = smooth.failing() > 1.5 * share && round.failed > expected + 1.8 * expected.sqrt();
        let rise = OVERFLOW.2.powi(if smooth.failed > 0.01 * smooth.ended() { 1 } else { 4 });
        let risen = self.ceiling.map(|ceiling| ceiling * rise + 0.5 * f64::from(round.failed == 0.0));
        let risen = risen.filter(|&risen| risen < 10.0 * (busy + 1.0));
        self.ceiling = if overflows { Some((OVERFLOW.1 * round.in_flight()).max(busy / 2.0)) } else { risen };
        overflows
    }

    /// Takes the requests of a dip. Errors that it has not stopped are no overflow.
    pub(super) fn after_dip(&mut self, dip: &Tally, smooth: &Tally) {
        follow(&mut self.usual_errors, dip.failing(), dip.ended(), 5.3);
        self.ceiling.take_if(|_| (OVERFLOW.0..1.9 * self.usual_errors).contains(&smooth.failing()));
    }

    pub(super) fn floor(smooth: &Tally) -> f64 {
        if smooth.lost > FLOOR.1 * smooth.ended() { SLACK.0 } else { FLOOR.0 }
    }

    /// `pace` is the baseline's, or what the user's target makes of it.
    pub(super) fn places(&self, pace: f64, is_tight: bool, variation: f64) -> f64 {
        let (busy, gain) = (self.capacity * pace, GAIN.0 + 0.089 * variation.min(2.0));
        if is_tight { gain * busy + SLACK.0 } else { GAIN.1 * busy + SLACK.1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lull_does_not_lower_the_capacity_and_a_full_resource_does() {
        let mut limit = Limit::default();
        limit.learn(1000.0, false);
        limit.learn(10.0, false);
        assert!(limit.places(0.01, false, 1.0) > 18.0);
        assert!((11.0..15.0).contains(&limit.places(0.01, true, 1.0)));
        limit.learn(500.0, true);
        assert!((600.0..800.0).contains(&limit.capacity));
    }

    #[test]
    fn errors_are_an_overflow_only_beside_a_queue() {
        let round = Tally { length: 1.0, area: 20.0, served: 70.0, failed: 30.0, ..Tally::default() };
        let mut limit = Limit::default();
        assert!(!limit.overflows(&round, &round, None, 0.01));
        assert!(limit.overflows(&round, &round, Some(0.0), 0.01));
        assert_eq!(limit.ceiling, Some(OVERFLOW.1 * 20.0));
    }
}
