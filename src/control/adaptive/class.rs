//! What a class's requests cost beside the others', and what each of their ends says.

use super::tally::{Tally, follow, ratio};
use crate::Outcome;
use crate::control::window::{ClassWindow, Sample};

/// A class's cost is known after this many samples, and stands on the second figure at most.
const SAMPLES: (f64, f64) = (25.0, 200.0);

/// An overload that took this share of the slowest recent success may be a timeout, and from the second it is one.
const NEAR_SLOWEST: (f64, f64) = (0.97, 1.3);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Costs {
    /// Its requests' weight as work, and the samples behind that.
    cost: f64,
    samples: f64,
    /// Latencies: the slowest of the last few hundred successes, a typical one of the last few, and the last slow failure.
    pub(super) slowest: f64,
    pub(super) typical: f64,
    last_failure: f64,
    /// The mean wait at the gate.
    wait: f64,
    /// Since its cost was last learned.
    served: f64,
    took: f64,
}

/// What a sleeping class keeps, at half the size.
pub(super) type PackedCosts = [f32; 7];

impl Costs {
    pub(super) fn pack(self) -> PackedCosts {
        let Self { cost, samples, slowest, typical, wait, served, took, last_failure: _ } = self;
        [cost, samples, slowest, typical, wait, served, took].map(|figure| figure as f32)
    }

    pub(super) fn unpack(packed: PackedCosts) -> Self {
        let [cost, samples, slowest, typical, wait, served, took] = packed.map(f64::from);
        Self { cost, samples, slowest, typical, wait, served, took, last_failure: 0.0 }
    }

    pub(super) fn is_known(&self) -> bool {
        self.samples >= SAMPLES.0
    }

    /// `usual` is the cost of the average request, for a class that has none yet.
    pub(super) fn cost(&self, usual: f64) -> f64 {
        if self.samples > 0.0 { self.cost } else { usual }
    }

    /// `pace` is the baseline, or zero. Returns what the sample adds to the tick.
    pub(super) fn observe(&mut self, sample: &Sample, usual: f64, pace: f64) -> Tally {
        // A clock too coarse for the work must not give a baseline of zero.
        let (latency, weight, cost) = (sample.seconds.max(1e-9), sample.weight, self.cost(usual));
        let (time, is_first) = (latency * weight, self.slowest == 0.0);
        if sample.outcome == Outcome::Success {
            let typical = if is_first { latency } else { self.typical };
            self.typical = typical * (latency / typical).powf(0.25);
            self.slowest = latency.max(0.997 * self.slowest);
            (self.served, self.took) = (self.served + weight, self.took + time);
            let (work, squares) = (weight * cost, time * latency / cost);
            return Tally { served: weight, took: time, work, squares, ..Tally::default() };
        }
        // Where they are no slower than successes, timeouts are known by their all taking the same time.
        let is_same = latency > 0.05 && (latency / self.last_failure - 1.0).abs() < 0.01;
        let is_late = !is_first && latency > (NEAR_SLOWEST.1 * self.slowest).max(0.01);
        self.last_failure = if latency > self.slowest / 2.0 { latency } else { self.last_failure };
        let is_lost = match sample.outcome {
            Outcome::Cancelled => is_first || is_same || latency + self.wait / 2.0 > cost * pace,
            Outcome::Overload => is_late || is_same && latency > NEAR_SLOWEST.0 * self.slowest,
            _ => false,
        };
        let lost = Tally { lost: weight, lost_time: time, lost_wait: weight * self.wait, ..Tally::default() };
        // An error that took far longer than the work does has waited in a queue, and used none of the resource.
        let most = (pace > 0.0 && sample.outcome == Outcome::Overload).then_some(3.0 * weight * cost * pace);
        if is_lost { lost } else { Tally { idle_time: time.min(most.unwrap_or(time)), ..Tally::default() } }
    }

    /// Adds a tick's counts to the `tick` of its samples. `before` is the work in flight when it began.
    pub(super) fn close(&mut self, tick: &mut Tally, class: &ClassWindow, before: f64, usual: f64) {
        let (traffic, cost, length) = (&class.traffic, self.cost(usual), tick.length);
        let stayed = (traffic.waited - traffic.abandoned).max(traffic.admitted);
        let wait = ratio(traffic.wait_time - traffic.abandoned_time, stayed);
        follow(&mut self.wait, wait, traffic.admitted, SAMPLES.0);
        tick.moving = (class.in_flight - class.aside).max(0.0);
        (tick.waiters, tick.backlog) = (class.waiters, class.backlog);
        // Requests that are far shorter than a tick are seldom in flight at one.
        let by_latency = tick.took + tick.idle_time + tick.lost_time;
        let by_count = length * (before + tick.moving) / 2.0;
        let is_quick = by_latency < tick.ended() * length / 2.0 && by_count < 2.0 * (by_latency + length);
        tick.area = if is_quick { by_latency } else { by_count };
        tick.failed = (traffic.overloaded - tick.lost).max(0.0);
        (tick.asked, tick.demand) = (traffic.asked() - tick.released, traffic.asked() * cost);
        (tick.demand_by_cost, tick.admitted) = (tick.demand * cost, traffic.admitted);
        (tick.refused, tick.waived) = (traffic.refused + traffic.abandoned, traffic.waived);
    }

    /// Gives the latency and the work since the last lesson, if its cost is known. While a class's work in flight
    /// grows, its quickest requests end, and while it shrinks, its slowest. Those are left out.
    pub(super) fn settle(&mut self, recent: &Tally) -> Tally {
        let is_steady = f64::from((recent.admitted - recent.ended()).abs() <= 0.2 * recent.ended() + 2.0);
        (self.served, self.took) = (is_steady * self.served, is_steady * self.took);
        let known = f64::from(self.is_known());
        Tally { took: known * self.took, work: known * self.served * self.cost, ..Tally::default() }
    }

    /// Learns how the class compares with others that went at this `pace`.
    pub(super) fn learn(&mut self, pace: f64, usual: f64) {
        let mean = ratio(std::mem::take(&mut self.took), self.served);
        let served = std::mem::take(&mut self.served);
        self.cost = self.cost(usual);
        follow(&mut self.cost, ratio(mean, pace), served, self.samples + 1.0);
        self.samples = (self.samples + served).min(SAMPLES.1.max(4.0 * served));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_from_a_queue_counts_as_no_more_than_a_few_requests_work() {
        let mut costs = Costs { slowest: 2.0, ..Costs::default() };
        let error = Sample { class: 0, seconds: 0.5, weight: 1.0, outcome: Outcome::Overload };
        assert_eq!(costs.observe(&error, 1.0, 0.01).idle_time, 0.03);
    }

    #[test]
    fn a_cost_is_what_a_class_takes_beside_the_others_pace() {
        let mut costs = Costs { served: 100.0, took: 5.0, ..Costs::default() };
        assert_eq!((costs.cost(1.0), costs.is_known()), (1.0, false));
        costs.learn(0.01, 1.0);
        assert!(costs.is_known() && (4.9..5.0).contains(&costs.cost(1.0)));
    }
}
