//! A dip lowers the limit for a moment, to see whether latency follows the work in flight. Behind a queue it does.
//! With none it stays, and is the baseline.

use super::tally::Tally;

/// A dip is measured once this many latencies have passed at its limit, or after the second figure in any case.
const SETTLING: (f64, f64) = (0.88, 5.4);

/// It is measured for this many latencies at least and at most, and else until the third figure of requests have
/// ended for each unit of variation.
const MEASURE: (f64, f64, f64) = (1.0, 6.5, 41.0);

/// Baselines between dips: after one that has moved the baseline, and at most. Each other one doubles it.
const PERIOD: (f64, f64) = (12.0, 190.0);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dip {
    pub(super) limit: f64,
    seen: Tally,
    /// Latencies since it began, since the work in flight came to its limit, and that were measured.
    age: f64,
    settled: f64,
    measured: f64,
}

#[derive(Debug, Default)]
pub(super) struct Probe {
    pub(super) dip: Option<Dip>,
    /// The time of day of the next, and the dips in a row that have left the baseline as it was.
    pub(super) due: Option<f64>,
    pub(super) in_vain: f64,
    /// The rounds since the last, and whether latency was already far off before it.
    rounds: u32,
    was_far_off: bool,
}

impl Probe {
    /// Dips are due on multiples of a power of two seconds, so that those of replicas coincide.
    pub(super) fn is_due(&mut self, time_of_day: f64, span: f64) -> bool {
        let period = ((PERIOD.0 * self.in_vain.exp2()).min(PERIOD.1) * span.max(0.005)).log2().ceil().exp2();
        let next = ((time_of_day / period).floor() + 1.0) * period;
        // A system clock may step back.
        self.due = Some(self.due.map_or(next, |due| due.min(next)));
        self.due.take_if(|due| time_of_day >= *due).is_some() && self.dip.is_none() && self.rounds > 1
    }

    /// Latency that the limit does not explain calls for a dip at once, and then for frequent ones.
    pub(super) fn after_round(&mut self, is_far_off: bool) {
        self.rounds = self.rounds.saturating_add(1);
        self.in_vain = if is_far_off { self.in_vain.min(1.0) } else { self.in_vain };
        self.due = if is_far_off && !self.was_far_off { Some(0.0) } else { self.due };
        self.was_far_off = is_far_off;
    }

    pub(super) fn begin(&mut self, limit: f64) {
        self.dip = Some(Dip { limit, ..Dip::default() });
        (self.rounds, self.in_vain) = (0, self.in_vain + 1.0);
    }

    /// Gives what the dip saw, once it is over. A latency has passed when the work in flight has been replaced.
    pub(super) fn step(&mut self, tick: &Tally, variation: f64, pace: f64) -> Option<Tally> {
        let dip = self.dip.as_mut()?;
        let latencies = tick.ended() / tick.moving.max(1.0) / variation.sqrt().max(1.0);
        let is_measured = f64::from(dip.settled > SETTLING.0 || dip.age > SETTLING.1);
        dip.seen.add(tick, is_measured);
        (dip.age, dip.measured) = (dip.age + latencies, dip.measured + is_measured * latencies);
        dip.settled += latencies * f64::from(dip.settled > 0.0 || tick.moving <= (1.4 * dip.limit).ceil());
        let usual = if dip.measured > MEASURE.1 { 20.0 } else { (MEASURE.2 * variation).max(20.0) };
        let enough = if dip.seen.pace() > 4.0 * pace { 7.0 } else { usual };
        let is_over = dip.measured > MEASURE.0 && dip.seen.ended() > enough || dip.seen.is_losing();
        self.dip.take_if(|_| is_over).map(|dip| dip.seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_plan_their_dips_for_one_moment() {
        let due = [(100.1, 0.13), (101.7, 0.14)].map(|(time_of_day, span)| {
            let mut probe = Probe::default();
            probe.is_due(time_of_day, span);
            probe.due
        });
        assert_eq!(due[0], due[1]);
    }

    #[test]
    fn what_ends_before_the_queue_has_drained_is_not_measured() {
        let mut probe = Probe::default();
        probe.begin(50.0);
        let tick = |moving, took| Tally { moving, served: 50.0, work: 50.0, took, ..Tally::default() };
        let ticks = [tick(200.0, 200.0), tick(100.0, 200.0), tick(50.0, 100.0)].into_iter();
        let seen = ticks.chain([tick(50.0, 50.0); 9]).find_map(|tick| probe.step(&tick, 1.0, 1.0));
        assert_eq!(seen.map(|seen| seen.pace()), Some(1.0));
    }
}
