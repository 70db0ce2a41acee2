//! A dip lowers the limit for a moment, and times the requests that start meanwhile.
//!
//! Behind a queue, latency follows the work in flight. With none it stays, and is the baseline.

use super::tally::{Tally, ratio};

/// A dip admits its requests for this many latencies, or until it has this many for each unit of variation.
const COHORT: (f64, f64) = (2.7, 110.0);

/// It holds until only this share of them is out, as those would be slowed by what starts after it.
const STRAGGLERS: f64 = 0.3;

/// They are followed for this many latencies. Leaving out the slowest would halve a heavy-tailed mean.
const FOLLOW: f64 = 7.7;

/// Baselines between dips: before the first, and at most. Each that confirms the baseline doubles it.
const PERIOD: (f64, f64) = (14.0, 200.0);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dip {
    limit: f64,
    age: f64,
    /// The requests that start from the one age to the other are its cohort.
    from: Option<f64>,
    to: Option<f64>,
    is_over: bool,
    passed: f64,
    pub(super) has_drained: bool,
    pub(super) pace_before: f64,
    /// Those that are still out, and what the rest did.
    pub(super) out: f64,
    pub(super) cohort: Tally,
}

#[derive(Debug, Default)]
pub(super) struct Probe {
    pub(super) dip: Option<Dip>,
    /// The time of day of the next dip, and the dips in a row that have confirmed the baseline.
    pub(super) due: Option<f64>,
    pub(super) confirmed: i32,
}

impl Probe {
    pub(super) fn limit(&self) -> Option<f64> {
        self.dip.filter(|dip| !dip.is_over).map(|dip| dip.limit)
    }

    /// Plans a dip on a multiple of a power of two seconds, so that those of replicas coincide.
    pub(super) fn plan(&mut self, time_of_day: f64, span: f64) {
        let spans = (PERIOD.0 * f64::from(self.confirmed).exp2()).min(PERIOD.1);
        let period = (spans * span.max(0.005)).log2().ceil().exp2();
        let next = ((time_of_day / period).floor() + 1.0) * period;
        // A system clock may step back.
        self.due = Some(self.due.map_or(next, |due| due.min(next))).filter(|_| self.dip.is_none());
    }

    pub(super) fn begin(&mut self, limit: f64, pace_before: f64) {
        (self.dip, self.due) = (Some(Dip { limit, pace_before, ..Dip::default() }), None);
    }

    /// Takes requests that began this long before the last tick, and what they have added to the next.
    pub(super) fn observe(&mut self, before: f64, requests: f64, tally: &Tally) {
        let Some(dip) = self.dip.as_mut() else { return };
        if dip.from.is_some_and(|from| from < dip.age - before)
            && dip.to.is_none_or(|to| dip.age - before < to)
        {
            dip.cohort.add(tally, 1.0);
            dip.out -= requests;
        }
    }

    /// Gives the dip once its requests have ended. The time of those that have not is added to the lost ones'.
    pub(super) fn step(&mut self, tick: &Tally, latency: f64, variation: f64) -> Option<Dip> {
        let (dip, long) = (self.dip.as_mut()?, COHORT.0 * latency);
        dip.age += tick.length;
        let Some(from) = dip.from else {
            // Floors may admit more than the dip would. Then it is enough that the work in flight has been replaced.
            dip.passed += tick.admitted;
            dip.has_drained =
                tick.moving <= (1.3 * dip.limit).ceil() || dip.age > long && dip.passed > 2.0 * tick.moving;
            dip.from = (dip.has_drained || dip.age > 2.0 * long).then_some(dip.age);
            return None;
        };
        let Some(to) = dip.to else {
            (dip.out, dip.cohort.admitted) = (dip.out + tick.admitted, dip.cohort.admitted + tick.admitted);
            let is_enough = dip.cohort.admitted >= COHORT.1 * variation && dip.age - from > latency / 4.0;
            let is_late = dip.age - from > long * if dip.cohort.admitted >= 2.0 { 1.0 } else { 4.0 };
            dip.to = (is_enough || is_late).then_some(dip.age);
            return None;
        };
        // Which tick a request began in is known only roughly, so a few never show up.
        let latencies = ratio(dip.age - to, latency);
        dip.out = dip.out.min(tick.moving);
        dip.is_over |= dip.out <= STRAGGLERS * dip.cohort.admitted || latencies > COHORT.0;
        let has_ended = dip.out < 0.5 && latencies > 1.0 || latencies > FOLLOW;
        let mut dip = self.dip.take_if(|_| has_ended)?;
        dip.out = (dip.out - (2.0 * dip.cohort.ended() * tick.length / (to - from)).sqrt()).max(0.0);
        dip.cohort.lost_time += dip.out * (dip.age - (from + to) / 2.0);
        Some(dip)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_plan_their_dips_for_one_moment() {
        let due = [(100.1, 0.1), (101.7, 0.13)].map(|(time_of_day, span)| {
            let mut probe = Probe::default();
            probe.plan(time_of_day, span);
            probe.due
        });
        assert_eq!(due, [Some(102.0); 2]);
    }

    #[test]
    fn requests_from_before_the_queue_drained_are_not_timed() {
        let (mut probe, one) = (Probe::default(), Tally { served: 1.0, ..Tally::default() });
        probe.begin(5.0, 0.1);
        for moving in [20.0, 5.0, 5.0] {
            probe.step(&Tally { length: 0.01, moving, ..Tally::default() }, 0.1, 1.0);
        }
        [0.025, 0.005].into_iter().for_each(|before| probe.observe(before, 1.0, &one));
        assert_eq!(probe.dip.unwrap().cohort.served, 1.0);
    }
}
